//! One connection between peers.

use std::io::{self, ErrorKind};
use std::task::Poll;
use std::time::{Duration, Instant};

use recipe_core::transport::Dropped;

use super::framing::Decoder;
use crate::net::{Socket, Stream};

/// Real peers send several frames a second.
const TALKATIVE_WITHIN: Duration = Duration::from_secs(2);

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

    pub fn is_within_frame(&self) -> bool {
        self.decoder.is_within_frame()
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
    socket: &mut Socket<Connection, impl Stream>,
    buffer: &mut [u8],
    dropped: &mut Dropped,
    mut deliver: impl FnMut(&[u8]),
) -> io::Result<()> {
    let read = socket.read(buffer).map_err(|error| {
        dropped.oversized += u64::from(error.kind() == ErrorKind::FileTooLarge);
        error
    });
    let Poll::Ready(bytes) = read? else {
        return Ok(());
    };
    if bytes.is_empty() {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    let now = Instant::now();
    let connection = &mut socket.state;
    let fed = connection.decoder.feed(bytes, |frame| {
        connection.last_frame = Some(now);
        deliver(frame);
    });
    fed.map_err(|junk| {
        junk.count(dropped);
        io::Error::new(ErrorKind::InvalidData, format!("{junk:?} input"))
    })
}
