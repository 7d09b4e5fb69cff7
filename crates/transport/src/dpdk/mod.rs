//! Frames over DPDK, as UDP over IPv4 with ARP, so that they cross ordinary switches and routers.
//!
//! A frame is split to the MTU, and is lost if any of its packets is. The lanes above send it again.

#[allow(unsafe_code)]
mod device;
mod location;
mod neighbours;
mod settings;
mod strangers;
mod wire;

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv6Addr, SocketAddrV4};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use recipe_core::shield::{Header, OVERHEAD_BYTES};
use recipe_core::transport::{Dropped, Route, Transport};
use recipe_core::{Seat, Seats};
use tokio::sync::watch;
use tokio::time::{Sleep, sleep};

use self::device::Port;
use self::location::Location;
pub use self::settings::{Device, Gateway, Settings};
use self::strangers::Strangers;
use self::wire::Wire;
use crate::addresses::{AddressBook, Addresses};
use crate::datagram::packet;
use crate::junk::is_sendable;
use crate::net::Address;
use crate::spin::Spin;

/// Frames are the fewest whole packets that hold this, since a lost packet costs its whole frame.
const LEAST_FRAME_BYTES: usize = 4096 + OVERHEAD_BYTES;
/// Tokio rounds this up to its next millisecond.
const NAP: Duration = Duration::from_micros(1);

/// Carries frames over a DPDK port, inside a tokio runtime with timers.
///
/// Frames from a seat that it has sent to carry [`Route::Seat`], and all others [`Route::Return`].
/// A process may open any number of them, one after another, on the same device.
pub struct DpdkTransport {
    wire: Wire,
    max_frame_bytes: usize,
    /// Our own name, until it has resolved. It is not followed further: a name that moves on would
    /// make us claim another machine's address.
    unclaimed: Option<Location>,
    addresses: AddressBook,
    /// Where each seat is, or was when it was last listed.
    locations: BTreeMap<Seat, Location>,
    dialled: Seats,
    strangers: Strangers,
    now: Instant,
    spin: Spin,
    nap: Pin<Box<Sleep>>,
    /// The task, while it naps.
    sleeper: Option<Waker>,
}

impl DpdkTransport {
    /// Opens a port with the address `own`, that reaches seats at `addresses` as they change. An
    /// error says what to do.
    pub fn open(
        settings: &Settings,
        own: &Address,
        addresses: watch::Receiver<Addresses>,
    ) -> io::Result<Self> {
        let (mtu, least, most) = (settings.mtu, Settings::MTUS.start(), Settings::MTUS.end());
        if !Settings::MTUS.contains(&mtu) {
            let problem =
                format!("DPDK cannot use an MTU of {mtu}; give one from {least} to {most}");
            return Err(io::Error::other(problem));
        }
        if own.host.parse::<Ipv6Addr>().is_ok() {
            let problem = format!("DPDK cannot use {}; give the seat an IPv4 address", own.host);
            return Err(io::Error::other(problem));
        }
        let addresses = AddressBook::new(addresses);
        let mut transport = DpdkTransport {
            wire: Wire::new(Port::open(settings)?, settings),
            max_frame_bytes: LEAST_FRAME_BYTES.next_multiple_of(packet::piece_bytes(mtu)),
            unclaimed: Some(Location::new(own)),
            locations: addresses.iter().map(|(seat, it)| (seat, Location::new(it))).collect(),
            addresses,
            dialled: Seats::default(),
            strangers: Strangers::new(Instant::now()),
            now: Instant::now(),
            spin: Spin::new(settings.spin),
            nap: Box::pin(sleep(NAP)),
            sleeper: None,
        };
        transport.follow_addresses();
        Ok(transport)
    }

    fn follow_addresses(&mut self) {
        if let Some(own) = self.unclaimed.as_ref().and_then(Location::get) {
            self.wire.claim(own);
            self.unclaimed = None;
        }
        if let Some(moved) = self.addresses.take_moved() {
            self.dialled = self.dialled - moved;
            let moved = self.addresses.iter().filter(|&(seat, _)| moved.contains(seat));
            self.locations.extend(moved.map(|(seat, address)| (seat, Location::new(address))));
        }
    }

    fn locate(&mut self, route: Route) -> Option<SocketAddrV4> {
        match route {
            Route::Seat(seat) => {
                self.dialled.insert(seat);
                self.locations.get(&seat)?.get()
            }
            Route::Return(number) => {
                Some(SocketAddrV4::new(((number >> 16) as u32).into(), number as u16))
            }
        }
    }
}

/// A return route spells out the address, so strangers cost no state.
fn return_route(address: SocketAddrV4) -> Route {
    Route::Return(u64::from(address.ip().to_bits()) << 16 | u64::from(address.port()))
}

impl Transport for DpdkTransport {
    fn max_frame_bytes(&self) -> usize {
        self.max_frame_bytes
    }

    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        deliver: &mut dyn FnMut(Route, &[u8]),
    ) -> Poll<()> {
        (self.now, self.sleeper) = (Instant::now(), None);
        self.follow_addresses();
        let mut unheard = 0;
        let intake = self.wire.receive(|from, frame| {
            let here = self.locations.iter().filter(|(_, location)| location.get() == Some(from));
            let seats: Seats = here.map(|(&seat, _)| seat).collect();
            if seats.is_empty()
                && Header::peek(frame).is_none()
                && !self.strangers.may_hear(from, self.now)
            {
                unheard += 1;
            } else {
                deliver(
                    (seats & self.dialled).first().map_or(return_route(from), Route::Seat),
                    frame,
                );
            }
        });
        self.wire.dropped.foreign += unheard;
        if intake.had_pieces {
            self.spin.note_traffic();
        }
        if intake.has_more || intake.had_pieces || self.spin.goes_on() {
            return Poll::Ready(());
        }
        while self.nap.as_mut().poll(cx).is_ready() {
            self.nap.as_mut().reset((Instant::now() + NAP).into());
        }
        self.sleeper = Some(cx.waker().clone());
        Poll::Pending
    }

    fn send(&mut self, to: Route, frame: &[u8]) {
        if is_sendable(frame, self.max_frame_bytes, &mut self.wire.dropped)
            && let Some(address) = self.locate(to)
        {
            self.wire.send(address, frame, self.now);
        }
    }

    fn flush(&mut self) {
        if self.wire.transmit() {
            self.spin.note_traffic();
            if let Some(task) = self.sleeper.take() {
                task.wake();
            }
        }
    }

    fn dropped(&self) -> Dropped {
        self.wire.dropped
    }
}
