//! The part of a frame that travels in clear, under its seal.

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use crate::ViewId;

/// Every sealed frame starts with this byte, so other messages can share its transport.
pub const FIRST_BYTE: u8 = 0xF1;

/// Names one direction of one lane between two parties.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Channel {
    /// Tells this meeting of the two parties from their others.
    pub link: u64,
    /// The party that seals.
    pub from: u8,
    /// The party that verifies.
    pub to: u8,
    /// Tells channels of one link and direction apart.
    pub lane: u8,
}

/// What a frame claims about itself. Only [`verify`](super::Receiver::verify) proves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The channel that it belongs to.
    pub channel: Channel,
    /// The view that it was sealed in.
    pub view: ViewId,
    /// How many frames came before it on that channel in that view.
    pub counter: u64,
}

impl Header {
    /// Its encoded size.
    pub const BYTES: usize = 36;

    /// Reads a frame's header, to find the receiver that should verify it.
    pub fn peek(frame: &[u8]) -> Option<Header> {
        let [FIRST_BYTE, from, to, lane, ref rest @ ..] =
            *frame.first_chunk::<{ Self::BYTES }>()?
        else {
            return None;
        };
        let mut rest = &rest[..];
        Some(Header {
            channel: Channel { link: rest.get_u64_le(), from, to, lane },
            view: ViewId { generation: rest.get_u64_le(), epoch: rest.get_u64_le() },
            counter: rest.get_u64_le(),
        })
    }

    pub(super) fn write(&self, frame: &mut Vec<u8>) {
        let Channel { link, from, to, lane } = self.channel;
        frame.extend([FIRST_BYTE, from, to, lane]);
        for word in [link, self.view.generation, self.view.epoch, self.counter] {
            frame.put_u64_le(word);
        }
    }
}
