//! The owner's way to a seat that bypasses the kernel.

use std::task::{Context, Poll};

use recipe_core::Seat;
use recipe_core::shield::Header;
use recipe_core::transport::{Dropped, Route, Transport};

use crate::TcpTransport;
use crate::net::Listener;

/// The lowest bit of a return route tells which transport it belongs to.
const DIRECT: u64 = 0;
const TCP: u64 = 1;

/// A transport between seats, beside a TCP port for the owner, whose machine has no special card.
///
/// Nothing is ever dialled over TCP, and no frame that one seat sealed for another passes the port
/// in either direction. A seat that was left on TCP therefore stays out of the cluster.
pub struct WithOwnerPort<T> {
    direct: T,
    tcp: TcpTransport,
    frames_of_seats: u64,
}

impl<T: Transport> WithOwnerPort<T> {
    /// Reaches the seats through `direct`, and lets the owner in through `listener`.
    pub fn new(direct: T, listener: Listener) -> Self {
        WithOwnerPort { direct, tcp: TcpTransport::new([], Some(listener)), frames_of_seats: 0 }
    }
}

impl<T: Transport> Transport for WithOwnerPort<T> {
    fn max_frame_bytes(&self) -> usize {
        self.direct.max_frame_bytes().min(self.tcp.max_frame_bytes())
    }

    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        deliver: &mut dyn FnMut(Route, &[u8]),
    ) -> Poll<()> {
        let direct =
            self.direct.poll_receive(cx, &mut |route, frame| deliver(marked(route, DIRECT), frame));
        let tcp = self.tcp.poll_receive(cx, &mut |route, frame| {
            if !is_between_seats(frame) {
                return deliver(marked(route, TCP), frame);
            }
            if self.frames_of_seats == 0 {
                tracing::warn!(
                    "ignoring a seat that came over TCP; give it the same transport in cluster.toml"
                );
            }
            self.frames_of_seats += 1;
        });
        if direct.is_ready() { direct } else { tcp }
    }

    fn send(&mut self, to: Route, frame: &[u8]) {
        match to {
            Route::Seat(_) => self.direct.send(to, frame),
            Route::Return(number) if number & 1 == DIRECT => {
                self.direct.send(Route::Return(number >> 1), frame)
            }
            Route::Return(_) if is_between_seats(frame) => {}
            Route::Return(number) => self.tcp.send(Route::Return(number >> 1), frame),
        }
    }

    fn flush(&mut self) {
        self.direct.flush();
        self.tcp.flush();
    }

    fn dropped(&self) -> Dropped {
        let (direct, tcp) = (self.direct.dropped(), self.tcp.dropped());
        Dropped {
            truncated: direct.truncated + tcp.truncated,
            oversized: direct.oversized + tcp.oversized,
            duplicated: direct.duplicated + tcp.duplicated,
            foreign: direct.foreign + tcp.foreign + self.frames_of_seats,
            overflowed: direct.overflowed + tcp.overflowed,
        }
    }
}

fn marked(route: Route, side: u64) -> Route {
    match route {
        Route::Seat(_) => route,
        Route::Return(number) => Route::Return(number << 1 | side),
    }
}

fn is_between_seats(frame: &[u8]) -> bool {
    Header::peek(frame).is_some_and(|Header { channel, .. }| {
        Seat::try_from(channel.from).and(Seat::try_from(channel.to)).is_ok()
    })
}
