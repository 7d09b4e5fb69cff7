//! Frames over TCP.

mod connection;
mod dial;
mod framing;

use std::collections::BTreeMap;
use std::io;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use recipe_core::Seat;
use recipe_core::transport::{Route, Transport};
use tokio::net::TcpStream;
use tokio::sync::watch;

use self::connection::Connection;
use self::dial::{Dial, RETRY_DELAY};
use self::framing::{MAX_FRAME_BYTES, PREAMBLE};
use crate::net::{Address, Listener, Socket, SocketSet};

const MAX_UNSENT_BYTES: usize = 16 * 1024 * 1024;
const READ_BYTES: usize = 256 * 1024;
/// Well under the bound on connections, so that a newcomer is read before a flood can evict it.
const ACCEPTS_PER_POLL: usize = 8;

/// Where each seat is dialled.
pub type Addresses = BTreeMap<Seat, Address>;

/// Carries frames over TCP, inside a tokio runtime with I/O and timers.
///
/// The first frame for a seat dials it, and from then on the transport keeps that connection up.
/// Connections work in both directions: frames that arrive on a dialled one carry
/// [`Route::Seat`], and those on an accepted one [`Route::Return`].
///
/// ```
/// use std::task::Poll;
///
/// use recipe_core::Seat;
/// use recipe_core::transport::{Route, Transport};
/// use recipe_transport::TcpTransport;
/// use recipe_transport::net::{Address, Listener};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let listener = Listener::bind("127.0.0.1:0".parse()?)?;
/// let address = Address { host: "127.0.0.1".into(), port: listener.local_address()?.port() };
/// let seat = Seat::try_from(1)?;
/// let mut ends = [TcpTransport::new([(seat, address)], None), TcpTransport::new([], Some(listener))];
///
/// ends[0].send(Route::Seat(seat), b"a sealed frame");
/// let mut arrived = None;
/// let frame = std::future::poll_fn(|cx| {
///     for end in &mut ends {
///         if end.poll_receive(cx, &mut |_, frame| arrived = Some(frame.to_vec())).is_ready() {
///             cx.waker().wake_by_ref();
///         }
///         end.flush();
///     }
///     arrived.take().map_or(Poll::Pending, Poll::Ready)
/// });
/// assert_eq!(frame.await, b"a sealed frame");
/// # Ok(())
/// # }
/// ```
pub struct TcpTransport {
    addresses: Addresses,
    updates: Option<watch::Receiver<Addresses>>,
    listener: Option<Listener>,
    sockets: SocketSet<Route, Connection>,
    dials: BTreeMap<Seat, Dial>,
    accepted_ever: u64,
    to_flush: Vec<Route>,
    read_buffer: Box<[u8]>,
    /// Woken for a new dial, which has to be polled to begin.
    task: Waker,
}

impl TcpTransport {
    /// The most accepted connections that it keeps. One more evicts the one that looks least like
    /// a peer.
    pub const MAX_ACCEPTED: usize = 64;

    /// A transport that dials seats at `addresses`, and is reached through `listener` if it has one.
    pub fn new(
        addresses: impl IntoIterator<Item = (Seat, Address)>,
        listener: Option<Listener>,
    ) -> Self {
        TcpTransport {
            addresses: addresses.into_iter().collect(),
            updates: None,
            listener,
            sockets: SocketSet::default(),
            dials: BTreeMap::new(),
            accepted_ever: 0,
            to_flush: Vec::new(),
            read_buffer: vec![0; READ_BYTES].into(),
            task: Waker::noop().clone(),
        }
    }

    /// Like [`new`](Self::new), with addresses that may change. A seat that moves is dialled
    /// afresh. One that is no longer listed keeps its connection, but is not dialled again.
    pub fn following(
        mut addresses: watch::Receiver<Addresses>,
        listener: Option<Listener>,
    ) -> Self {
        let first = addresses.borrow_and_update().clone();
        TcpTransport { updates: Some(addresses), ..TcpTransport::new(first, listener) }
    }

    fn follow_addresses(&mut self) {
        let changed =
            self.updates.as_mut().filter(|updates| updates.has_changed().unwrap_or(false));
        let Some(new) = changed.map(|updates| updates.borrow_and_update().clone()) else { return };
        let old = std::mem::replace(&mut self.addresses, new.clone());
        self.dials.retain(|seat, _| new.get(seat) == old.get(seat));
        for (&seat, _) in new.iter().filter(|&(seat, address)| old.get(seat) != Some(address)) {
            self.sockets.remove(Route::Seat(seat));
        }
    }

    fn accept(&mut self, cx: &mut Context<'_>) {
        for _ in 0..ACCEPTS_PER_POLL {
            let Some(Poll::Ready(stream)) = self.listener.as_mut().map(|l| l.poll_accept(cx))
            else {
                return;
            };
            self.make_room();
            self.accepted_ever += 1;
            self.open(Route::Return(self.accepted_ever), stream);
        }
        cx.waker().wake_by_ref();
    }

    fn make_room(&mut self) {
        let now = Instant::now();
        let accepted = || {
            let states = self.sockets.states();
            states.filter(|(route, _)| matches!(route, Route::Return(_)))
        };
        if accepted().count() >= Self::MAX_ACCEPTED
            && let Some((route, _)) = accepted().min_by_key(|(_, state)| state.standing(now))
        {
            self.close(route, &io::Error::other("too many connections"));
        }
    }

    fn dial(&mut self, seat: Seat, delay: Duration) -> Option<&mut Dial> {
        let address = self.addresses.get(&seat)?;
        Some(self.dials.entry(seat).or_insert_with(|| {
            self.task.wake_by_ref();
            Dial::new(address.clone(), delay)
        }))
    }

    fn advance_dials(&mut self, cx: &mut Context<'_>) {
        let mut connected = Vec::new();
        self.dials.retain(|&seat, dial| {
            let poll = dial.poll(cx);
            poll.map(|result| connected.push((seat, result))).is_pending()
        });
        for (seat, (stream, queued)) in connected {
            self.open(Route::Seat(seat), stream).output().extend(queued);
        }
    }

    fn open(&mut self, route: Route, stream: TcpStream) -> &mut Socket<Connection> {
        tracing::debug!(?route, "peer connection opened");
        if let Err(error) = connection::detect_black_hole(&stream) {
            tracing::debug!(?route, %error, "cannot set TCP timeouts");
        }
        let socket = self.sockets.insert(route, stream, Connection::new());
        socket.output().extend_from_slice(PREAMBLE);
        socket
    }

    fn close(&mut self, route: Route, reason: &io::Error) {
        tracing::debug!(?route, %reason, "peer connection closed");
        self.sockets.remove(route);
        if let Route::Seat(seat) = route {
            self.dial(seat, RETRY_DELAY);
        }
    }
}

impl Transport for TcpTransport {
    fn max_frame_bytes(&self) -> usize {
        MAX_FRAME_BYTES
    }

    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        deliver: &mut dyn FnMut(Route, &[u8]),
    ) -> Poll<()> {
        self.task.clone_from(cx.waker());
        self.follow_addresses();
        self.accept(cx);
        self.advance_dials(cx);
        for _ in 0..self.sockets.count_ready(cx) {
            let Some((route, socket)) = self.sockets.pop_ready() else {
                continue;
            };
            let buffer = &mut self.read_buffer;
            match connection::receive(socket, buffer, |frame| deliver(route, frame)) {
                Ok(()) => list_for_flush(&mut self.to_flush, route, socket),
                Err(error) => self.close(route, &error),
            }
        }
        match self.sockets.count_ready(cx) {
            0 => Poll::Pending,
            _ => Poll::Ready(()),
        }
    }

    fn send(&mut self, to: Route, frame: &[u8]) {
        if !(1..=MAX_FRAME_BYTES).contains(&frame.len()) {
            tracing::warn!(bytes = frame.len(), "dropped a frame of impossible size");
        } else if let Some(socket) = self.sockets.get_mut(to) {
            socket.state.answered = true;
            if socket.unsent_bytes() + frame.len() <= MAX_UNSENT_BYTES {
                framing::encode(frame, socket.output());
                list_for_flush(&mut self.to_flush, to, socket);
            }
        } else if let Route::Seat(seat) = to
            && let Some(dial) = self.dial(seat, Duration::ZERO)
        {
            dial.queue(frame);
        }
    }

    fn flush(&mut self) {
        while let Some(route) = self.to_flush.pop() {
            if let Some(socket) = self.sockets.get_mut(route) {
                socket.state.listed = false;
                if let Err(error) = socket.write() {
                    self.close(route, &error);
                }
            }
        }
    }
}

fn list_for_flush(to_flush: &mut Vec<Route>, route: Route, socket: &mut Socket<Connection>) {
    if socket.unsent_bytes() > 0 && !socket.state.listed {
        socket.state.listed = true;
        to_flush.push(route);
    }
}
