//! Client sockets. They carry TLS, which ends inside the replica.

use std::collections::BTreeMap;
use std::io;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use recipe_replica::{ConnectionId, Flow, Replica};
use recipe_transport::net::{Listener, Socket, SocketSet};
use socket2::{SockRef, TcpKeepalive};

const READ_BYTES: usize = 256 * 1024;
// These keep a turn short, so that ticks and peers are served under any load.
const ACCEPTS_PER_TURN: usize = 32;
const SOCKETS_PER_TURN: usize = 256;
const BYTES_PER_TURN: usize = 1024 * 1024;
/// More output is taken from the replica only below this, which holds back a client that does not
/// read its replies.
const NEARLY_WRITTEN_BYTES: usize = 16 * 1024;
/// How long a closing connection may go without taking any of its last output.
const LINGER: Duration = Duration::from_secs(10);
/// Finds clients whose machines vanished.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(60));

/// The client connections of one replica.
pub(crate) struct Clients {
    listener: Listener,
    max_sockets: usize,
    sockets: SocketSet<ConnectionId, Client>,
    to_write: Vec<ConnectionId>,
    /// When to give up on each connection that is closing.
    deadlines: BTreeMap<ConnectionId, Instant>,
    read_buffer: Box<[u8]>,
}

#[derive(Default)]
struct Client {
    phase: Phase,
    /// The client has sent all that it will.
    input_ended: bool,
    /// Input may be waiting, which the replica did not want.
    paused: bool,
    /// The replica has named it, and its output has not been taken since.
    owed: bool,
    /// It is in `to_write`.
    listed: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Open,
    /// The replica has forgotten it, and its last output is on its way.
    Flushing,
    /// Input is discarded until the client hangs up. Closing over unread input would send a reset,
    /// which can destroy the last reply before the client reads it.
    Lingering,
}

impl Clients {
    pub fn new(listener: Listener, max_sockets: usize) -> Self {
        Clients {
            listener,
            max_sockets,
            sockets: SocketSet::default(),
            to_write: Vec::new(),
            deadlines: BTreeMap::new(),
            read_buffer: vec![0; READ_BYTES].into(),
        }
    }

    /// Gives the replica a bounded share of the connections and bytes that have arrived.
    pub fn receive(&mut self, cx: &mut Context<'_>, replica: &mut Replica) {
        self.accept(cx, replica);
        let mut received = 0;
        for _ in 0..self.sockets.count_ready(cx).min(SOCKETS_PER_TURN) {
            let Some((id, socket)) = self.sockets.pop_ready() else {
                continue;
            };
            list(&mut self.to_write, id, &mut socket.state);
            match read(id, socket, &mut self.read_buffer, replica) {
                Ok(count) => received += count,
                Err(_) => self.close(id, replica),
            }
            if received >= BYTES_PER_TURN {
                break;
            }
        }
        if self.sockets.count_ready(cx) > 0 {
            cx.waker().wake_by_ref();
        }
    }

    /// Writes once to each socket that has output. Returns whether the replica needs a step.
    pub fn send(&mut self, replica: &mut Replica) -> bool {
        while let Some(id) = replica.poll_client() {
            if let Some(socket) = self.sockets.get_mut(id) {
                socket.state.owed = socket.state.phase == Phase::Open;
                list(&mut self.to_write, id, &mut socket.state);
            }
        }
        let mut needs_step = false;
        let mut to_write = std::mem::take(&mut self.to_write);
        for id in to_write.drain(..) {
            let Some(socket) = self.sockets.get_mut(id) else {
                continue;
            };
            socket.state.listed = false;
            let taken = take_output(id, socket, replica);
            needs_step |= taken;
            match write(socket) {
                Ok(_) if socket.state.phase == Phase::Open => {}
                Ok(_) if socket.state.phase == Phase::Lingering && socket.state.input_ended => {
                    self.close(id, replica);
                }
                Ok(0) if !taken => {}
                Ok(_) => {
                    self.deadlines.insert(id, Instant::now() + LINGER);
                }
                Err(_) => {
                    self.close(id, replica);
                    needs_step = true;
                }
            }
        }
        self.to_write = to_write;
        needs_step
    }

    /// Drops the closing connections that have run out of time.
    pub fn expire(&mut self) {
        let now = Instant::now();
        self.deadlines.retain(|&id, &mut deadline| {
            if deadline <= now {
                self.sockets.remove(id);
            }
            deadline > now
        });
    }

    fn accept(&mut self, cx: &mut Context<'_>, replica: &mut Replica) {
        for _ in 0..ACCEPTS_PER_TURN {
            let Poll::Ready(stream) = self.listener.poll_accept(cx) else {
                return;
            };
            if self.sockets.states().len() < self.max_sockets
                && let Some(id) = replica.handle_connect()
            {
                let _ = SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE);
                self.sockets.insert(id, stream, Client::default());
            } else {
                tracing::debug!("turned a client away");
            }
        }
        cx.waker().wake_by_ref();
    }

    fn close(&mut self, id: ConnectionId, replica: &mut Replica) {
        self.deadlines.remove(&id);
        let client = self.sockets.remove(id);
        if client.is_some_and(|client| client.phase == Phase::Open) {
            replica.handle_disconnect(id);
        }
    }
}

fn list(to_write: &mut Vec<ConnectionId>, id: ConnectionId, client: &mut Client) {
    if !std::mem::replace(&mut client.listed, true) {
        to_write.push(id);
    }
}

/// Reads once, unless the replica wants no more for now, and returns how many bytes came.
fn read(
    id: ConnectionId,
    socket: &mut Socket<Client>,
    buffer: &mut [u8],
    replica: &mut Replica,
) -> io::Result<usize> {
    let client = &mut socket.state;
    let open = client.phase == Phase::Open;
    client.paused = open && !client.input_ended && !replica.wants_client_bytes(id);
    if client.paused || client.input_ended {
        return Ok(0);
    }
    let Poll::Ready(bytes) = socket.read(buffer)? else {
        return Ok(0);
    };
    socket.state.input_ended = bytes.is_empty();
    match bytes {
        _ if !open => {}
        [] => replica.handle_client_eof(id),
        _ => replica.handle_client_bytes(id, bytes),
    }
    Ok(bytes.len())
}

/// Collects what the replica has for a connection, if there is room, and returns whether it did.
fn take_output(id: ConnectionId, socket: &mut Socket<Client>, replica: &mut Replica) -> bool {
    let taken = can_take_output(socket);
    if taken {
        socket.state.owed = false;
        if let Flow::Closed = replica.take_client_bytes(id, socket.output()) {
            socket.state.phase = Phase::Flushing;
        }
    }
    // A client may send its whole pipeline before it reads, so this must not wait for room.
    let client = &socket.state;
    if client.paused && (client.phase != Phase::Open || replica.wants_client_bytes(id)) {
        socket.revisit();
    }
    taken
}

fn can_take_output(socket: &Socket<Client>) -> bool {
    socket.state.owed && socket.unsent_bytes() <= NEARLY_WRITTEN_BYTES
}

/// Writes once, and returns how many bytes left.
fn write(socket: &mut Socket<Client>) -> io::Result<usize> {
    let written = socket.write()?;
    if can_take_output(socket) {
        socket.revisit();
    }
    if socket.state.phase == Phase::Flushing && socket.unsent_bytes() == 0 {
        socket.finish_writing()?;
        socket.state.phase = Phase::Lingering;
    }
    Ok(written)
}
