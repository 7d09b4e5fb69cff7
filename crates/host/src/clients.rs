//! Client sockets. They carry TLS, which ends inside the replica.

use std::collections::VecDeque;
use std::io;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use recipe_replica::{ConnectionId, Flow, Replica};
use recipe_transport::net::{Listener, Socket, SocketSet, Stream};
use socket2::{SockRef, TcpKeepalive};

const READ_BYTES: usize = 256 * 1024;
// These keep a turn short, so that ticks and peers are served under any load.
const ACCEPTS_PER_TURN: usize = 32;
const SOCKETS_PER_TURN: usize = 256;
const BYTES_PER_TURN: usize = 1024 * 1024;
/// How long a client has to hang up after its last reply.
const LINGER: Duration = Duration::from_secs(10);
/// Finds clients whose machines vanished.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(60));

/// The client connections of one replica.
pub(crate) struct Clients {
    listener: Listener,
    max_sockets: usize,
    sockets: SocketSet<ConnectionId, Client>,
    to_write: Vec<ConnectionId>,
    /// When to give up on each connection that has lingered, earliest first.
    deadlines: VecDeque<(Instant, ConnectionId)>,
    read_buffer: Box<[u8]>,
}

#[derive(Default)]
struct Client {
    /// The replica has forgotten it. Input is discarded until the client hangs up, since closing
    /// over unread input would send a reset, which can destroy the last reply.
    lingers: bool,
    /// The client has sent all that it will.
    input_ended: bool,
    /// Input may be waiting, which the replica did not want.
    paused: bool,
    /// It is in `to_write`.
    listed: bool,
}

impl Clients {
    pub fn new(listener: Listener, max_sockets: usize, replica: &mut Replica) -> Self {
        // The rest is for handshakes, without which a client that took every socket would keep them.
        replica.limit_connections(
            max_sockets - max_sockets.div_ceil(8).min(replica.limits().handshakes),
        );
        Clients {
            listener,
            max_sockets,
            sockets: SocketSet::default(),
            to_write: Vec::new(),
            deadlines: VecDeque::new(),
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
                list(&mut self.to_write, id, &mut socket.state);
            }
        }
        let mut has_freed = false;
        let mut to_write = std::mem::take(&mut self.to_write);
        for id in to_write.drain(..) {
            let Some(socket) = self.sockets.get_mut(id) else {
                continue;
            };
            socket.state.listed = false;
            let lingered = socket.state.lingers;
            let written = if lingered { Ok(0) } else { write(id, socket, replica) };
            has_freed |= !matches!(written, Ok(0));
            if written.is_err() || socket.state.lingers && socket.state.input_ended {
                self.close(id, replica);
            } else if socket.state.lingers && !lingered {
                self.deadlines.push_back((Instant::now() + LINGER, id));
            }
        }
        self.to_write = to_write;
        has_freed || replica.has_client_work()
    }

    /// Drops the lingering connections that have run out of time.
    pub fn expire(&mut self) {
        let now = Instant::now();
        let due = self.deadlines.partition_point(|&(deadline, _)| deadline <= now);
        self.deadlines.drain(..due).for_each(|(_, id)| _ = self.sockets.remove(id));
    }

    fn accept(&mut self, cx: &mut Context<'_>, replica: &mut Replica) {
        for _ in 0..ACCEPTS_PER_TURN {
            let Poll::Ready(stream) = self.listener.poll_accept(cx) else {
                return;
            };
            let origin = stream.origin().number();
            if let Some(id) =
                self.make_room(replica).and_then(|()| replica.handle_connect_from(origin))
            {
                let _ = SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE);
                self.sockets.insert(id, stream, Client::default());
            } else {
                tracing::debug!("turned a client away");
            }
        }
        cx.waker().wake_by_ref();
    }

    /// Closes a socket that serves no client, if there is no descriptor to spare.
    fn make_room(&mut self, replica: &mut Replica) -> Option<()> {
        while self.sockets.states().len() >= self.max_sockets {
            let lingering = self.deadlines.pop_front().map(|(_, id)| id);
            self.close(lingering.or_else(|| replica.oldest_stranger())?, replica);
        }
        Some(())
    }

    fn close(&mut self, id: ConnectionId, replica: &mut Replica) {
        self.sockets.remove(id);
        replica.handle_disconnect(id);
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
    client.paused = !client.lingers && !client.input_ended && !replica.wants_client_bytes(id);
    if client.paused || client.input_ended {
        return Ok(0);
    }
    let Poll::Ready(bytes) = socket.read(buffer)? else {
        return Ok(0);
    };
    socket.state.input_ended = bytes.is_empty();
    match bytes {
        [] => replica.handle_client_eof(id),
        _ => replica.handle_client_bytes(id, bytes),
    }
    Ok(bytes.len())
}

/// Writes once, and returns how many bytes left.
fn write(
    id: ConnectionId,
    socket: &mut Socket<Client>,
    replica: &mut Replica,
) -> io::Result<usize> {
    let mut written = Ok(0);
    let flow = replica.write_client(id, |bytes| {
        written = socket.write_from(bytes);
        *written.as_ref().unwrap_or(&0)
    });
    if flow == Flow::Closed {
        socket.state.lingers = true;
        socket.finish_writing()?;
    }
    if socket.state.paused && (socket.state.lingers || replica.wants_client_bytes(id)) {
        socket.revisit();
    }
    written
}
