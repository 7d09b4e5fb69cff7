//! One connection between peers.

use std::io::{self, ErrorKind};
use std::task::Poll;

use recipe_core::transport::Dropped;

use super::framing::Decoder;
use super::silence::Silence;
use super::standing::Standing;
use crate::net::{Socket, Stream};

/// What the transport keeps about a socket.
pub struct Connection {
    decoder: Decoder,
    pub standing: Standing,
    pub silence: Silence,
    /// Whether it is listed for the next flush.
    pub listed: bool,
}

impl Connection {
    pub fn new(standing: Standing) -> Self {
        Connection {
            decoder: Decoder::default(),
            standing,
            silence: Silence::default(),
            listed: false,
        }
    }

    pub fn is_within_frame(&self) -> bool {
        self.decoder.is_within_frame()
    }
}

/// Reads once and delivers the frames that are now whole. An error ends the connection.
pub fn receive(
    socket: &mut Socket<Connection, impl Stream>,
    buffer: &mut [u8],
    dropped: &mut Dropped,
    mut deliver: impl FnMut(&[u8]),
) -> io::Result<()> {
    let buffer = &mut buffer[..socket.state.standing.read_bytes()];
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
    let Connection { decoder, standing, silence, .. } = &mut socket.state;
    let fed = decoder.feed(bytes, |frame| {
        silence.note_received(frame, standing.seat());
        deliver(frame);
    });
    fed.map_err(|junk| {
        junk.count(dropped);
        io::Error::new(ErrorKind::InvalidData, format!("{junk:?} input"))
    })
}
