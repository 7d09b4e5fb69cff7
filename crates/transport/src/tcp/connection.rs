//! One connection between peers.

use std::io::{self, ErrorKind};
use std::task::Poll;
use std::time::{Duration, Instant};

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

use super::framing::Decoder;
use crate::net::Socket;

/// Real peers send several frames a second.
const TALKATIVE_WITHIN: Duration = Duration::from_secs(2);
const KEEPALIVE_PERIOD: Duration = Duration::from_secs(1);

/// What the transport keeps about a socket.
pub struct Connection {
    decoder: Decoder,
    opened: Instant,
    last_frame: Option<Instant>,
    /// Whether the layer above has ever sent a frame on it.
    pub answered: bool,
    /// Whether it is listed for the next flush.
    pub listed: bool,
}

impl Connection {
    pub fn new() -> Self {
        Connection {
            decoder: Decoder::default(),
            opened: Instant::now(),
            last_frame: None,
            answered: false,
            listed: false,
        }
    }

    /// Orders connections by how much they look like a real peer. The lowest makes room.
    pub fn standing(&self, now: Instant) -> impl Ord + use<> {
        let talkative = self.last_frame.is_some_and(|at| now - at < TALKATIVE_WITHIN);
        let last_sign_of_life = self.last_frame.unwrap_or(self.opened);
        (talkative, talkative && self.answered, last_sign_of_life)
    }
}

/// Reads once and delivers the frames that are now whole. An error ends the connection.
pub fn receive(
    socket: &mut Socket<Connection>,
    buffer: &mut [u8],
    mut deliver: impl FnMut(&[u8]),
) -> io::Result<()> {
    let Poll::Ready(bytes) = socket.read(buffer)? else {
        return Ok(());
    };
    if bytes.is_empty() {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    let now = Instant::now();
    let connection = &mut socket.state;
    connection.decoder.feed(bytes, |frame| {
        connection.last_frame = Some(now);
        deliver(frame);
    })
}

/// Has the kernel end a connection whose packets vanish. Left alone it would retransmit ever more
/// slowly for a quarter of an hour, where a fresh connection would get through.
pub fn detect_black_hole(stream: &TcpStream) -> io::Result<()> {
    let socket = SockRef::from(stream);
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(2 * KEEPALIVE_PERIOD))?;
    let keepalive = TcpKeepalive::new().with_time(KEEPALIVE_PERIOD).with_interval(KEEPALIVE_PERIOD);
    socket.set_tcp_keepalive(&keepalive)
}
