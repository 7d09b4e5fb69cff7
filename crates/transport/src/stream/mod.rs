//! Frames over reliable connections, whichever network makes them.

mod connection;
mod dial;
pub(crate) mod framing;
mod silence;
mod standing;

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use recipe_core::Seat;
use recipe_core::transport::{Dropped, Route, Transport};
use tokio::sync::watch;

use self::connection::Connection;
use self::dial::{Dial, RETRY_DELAY};
use self::framing::{MAX_FRAME_BYTES, PREAMBLE};
use self::silence::Patience;
use self::standing::{READ_BYTES, Standing, UNSENT_BYTES};
use crate::addresses::{AddressBook, Addresses};
use crate::junk::is_sendable;
use crate::net::{Address, Socket, SocketSet, Stream};

/// Well under the bound on connections, so that a newcomer is read before a flood can evict it.
const ACCEPTS_PER_POLL: usize = 8;

/// A network of reliable connections. The type itself is what listens on it.
pub trait Network: 'static {
    /// One connection.
    type Stream: Stream;

    /// The next connection that someone has made to the listener.
    fn poll_accept(&mut self, cx: &mut Context<'_>) -> Poll<Self::Stream>;

    /// Makes one attempt to connect.
    fn connect(address: SocketAddr) -> impl Future<Output = io::Result<Self::Stream>> + Send;
}

/// Carries frames over connections, inside a tokio runtime with I/O and timers.
///
/// The first frame for a seat dials it, and from then on the transport keeps that connection up. One
/// that is used for seconds, and brings no sealed frame from its seat, is replaced.
/// Connections work in both directions: frames that arrive on a dialled one carry
/// [`Route::Seat`], and those on an accepted one [`Route::Return`].
pub struct StreamTransport<N: Network> {
    addresses: AddressBook,
    listener: Option<N>,
    sockets: SocketSet<Route, Connection, N::Stream>,
    dials: BTreeMap<Seat, Dial<N>>,
    /// How often each seat was connected to. That picks which of its name's addresses is tried first.
    connected_ever: BTreeMap<Seat, usize>,
    patience: BTreeMap<Seat, Patience>,
    unsent_bytes: usize,
    accepted_ever: u64,
    sent_ever: u64,
    to_flush: Vec<Route>,
    read_buffer: Box<[u8]>,
    dropped: Dropped,
    /// Woken for a new dial, which has to be polled to begin.
    task: Waker,
}

impl<N: Network> StreamTransport<N> {
    /// The most accepted connections that it keeps. One more evicts a stranger's, and never the
    /// one by which a seat was last sent a sealed frame.
    pub const MAX_ACCEPTED: usize = 64;

    /// A transport that dials seats at `addresses`, and is reached through `listener` if it has one.
    pub fn new(addresses: impl IntoIterator<Item = (Seat, Address)>, listener: Option<N>) -> Self {
        Self::following(watch::channel(addresses.into_iter().collect()).1, listener)
    }

    /// Like [`new`](Self::new), with addresses that may change. A seat that moves is dialled
    /// afresh. One that is no longer listed keeps its connection, but is not dialled again.
    pub fn following(addresses: watch::Receiver<Addresses>, listener: Option<N>) -> Self {
        StreamTransport {
            addresses: AddressBook::new(addresses),
            listener,
            sockets: SocketSet::default(),
            dials: BTreeMap::new(),
            connected_ever: BTreeMap::new(),
            patience: BTreeMap::new(),
            unsent_bytes: UNSENT_BYTES,
            accepted_ever: 0,
            sent_ever: 0,
            to_flush: Vec::new(),
            read_buffer: vec![0; READ_BYTES].into(),
            dropped: Dropped::default(),
            task: Waker::noop().clone(),
        }
    }

    /// Lets so much wait for each party, in place of 16 MiB, and as much for all strangers together.
    pub fn with_unsent_bytes(self, unsent_bytes: usize) -> Self {
        StreamTransport { unsent_bytes, ..self }
    }

    fn follow_addresses(&mut self) {
        let Some(moved) = self.addresses.take_moved() else { return };
        self.dials.retain(|&seat, _| !moved.contains(seat) && self.addresses.get(seat).is_some());
        for seat in moved.iter() {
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

    fn accepted(&self) -> Vec<(Route, &Standing)> {
        let states = self.sockets.states().filter(|(route, _)| matches!(route, Route::Return(_)));
        states.map(|(route, state)| (route, &state.standing)).collect()
    }

    /// Closes the connections with most unsent, among those that no party needs, until they hold no
    /// more together than one party may.
    fn shed_unsent(&mut self) {
        let routes = standing::dispensable(self.accepted()).into_iter().map(|(route, _)| route);
        let mut held: Vec<_> = (routes.collect::<Vec<_>>().into_iter())
            .filter_map(|route| Some((self.sockets.get_mut(route)?.unsent_bytes(), route)))
            .collect();
        held.sort_unstable();
        let mut total = 0;
        for (bytes, route) in held {
            total += bytes;
            if total > self.unsent_bytes {
                self.close(route, &io::Error::other("too much is unread"));
            }
        }
    }

    fn make_room(&mut self) {
        let accepted = self.accepted();
        if accepted.len() >= Self::MAX_ACCEPTED
            && let Some(route) = standing::to_evict(accepted)
        {
            self.close(route, &io::Error::other("too many connections"));
        }
    }

    fn dial(&mut self, seat: Seat, delay: Duration) -> Option<&mut Dial<N>> {
        let address = self.addresses.get(seat)?;
        Some(self.dials.entry(seat).or_insert_with(|| {
            self.task.wake_by_ref();
            Dial::new(address.clone(), self.connected_ever.get(&seat).copied().unwrap_or(0), delay)
        }))
    }

    fn advance_dials(&mut self, cx: &mut Context<'_>) {
        let mut connected = Vec::new();
        self.dials.retain(|&seat, dial| {
            let poll = dial.poll(cx);
            poll.map(|result| connected.push((seat, result))).is_pending()
        });
        for (seat, (stream, queued)) in connected {
            *self.connected_ever.entry(seat).or_default() += 1;
            self.open(Route::Seat(seat), stream).output().extend(queued);
        }
    }

    fn open(&mut self, route: Route, stream: N::Stream) -> &mut Socket<Connection, N::Stream> {
        tracing::debug!(?route, "peer connection opened");
        let connection = Connection::new(Standing::new(route, stream.origin()));
        let socket = self.sockets.insert(route, stream, connection);
        socket.output().extend_from_slice(PREAMBLE);
        socket
    }

    fn close(&mut self, route: Route, reason: &io::Error) {
        tracing::debug!(?route, %reason, "peer connection closed");
        if self.sockets.remove(route).is_some_and(|connection| connection.is_within_frame()) {
            self.dropped.truncated += 1;
        }
        if let Route::Seat(seat) = route {
            self.dial(seat, RETRY_DELAY);
        }
    }
}

impl<N: Network> Transport for StreamTransport<N> {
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
            let (buffer, dropped) = (&mut self.read_buffer, &mut self.dropped);
            match connection::receive(socket, buffer, dropped, |frame| deliver(route, frame)) {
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
        if !is_sendable(frame, MAX_FRAME_BYTES, &mut self.dropped) {
            return;
        }
        if let Some(socket) = self.sockets.get_mut(to) {
            self.sent_ever += 1;
            socket.state.standing.note_sent(self.sent_ever, frame);
            if socket.unsent_bytes() + frame.len()
                <= socket.state.standing.unsent_bytes(self.unsent_bytes)
            {
                framing::encode(frame, socket.output());
            } else {
                self.dropped.overflowed += 1;
            }
            // Also when it is full, since that is where its silence is judged.
            list_for_flush(&mut self.to_flush, to, socket);
        } else if let Route::Seat(seat) = to
            && let Some(dial) = self.dial(seat, Duration::ZERO)
            && !dial.queue(frame)
        {
            self.dropped.overflowed += 1;
        }
    }

    fn flush(&mut self) {
        if self.to_flush.is_empty() {
            return;
        }
        let (now, mut has_backlog) = (Instant::now(), false);
        while let Some(route) = self.to_flush.pop() {
            let Some(socket) = self.sockets.get_mut(route) else { continue };
            socket.state.listed = false;
            if let Some(seat) = socket.state.standing.seat()
                && let silence = socket.state.silence.note_use(now)
                && self.patience.entry(seat).or_default().runs_out(silence, now)
            {
                tracing::info!("replacing a connection that brings nothing from seat {seat}");
                self.close(route, &io::ErrorKind::TimedOut.into());
            } else if let Err(error) = socket.write() {
                self.close(route, &error);
            } else {
                has_backlog |= socket.unsent_bytes() > 0 && matches!(route, Route::Return(_));
            }
        }
        if has_backlog {
            self.shed_unsent();
        }
    }

    fn dropped(&self) -> Dropped {
        self.dropped
    }
}

fn list_for_flush(
    to_flush: &mut Vec<Route>,
    route: Route,
    socket: &mut Socket<Connection, impl Stream>,
) {
    if socket.unsent_bytes() > 0 && !socket.state.listed {
        socket.state.listed = true;
        to_flush.push(route);
    }
}
