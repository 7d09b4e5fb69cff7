//! Messages on their way out of an instance.

use std::collections::VecDeque;

use bytes::Bytes;
use serde::Serialize;

use crate::log::{Log, Mark};
use crate::{MAX_SEATS, Seat, Seats};

/// The first byte of what members send each other.
pub mod tag {
    /// The protocol's own message.
    pub const MESSAGE: u8 = 0;
    /// A batch for the coordinator. The replica deals with these itself.
    pub const FORWARDED: u8 = 1;
    pub(crate) const SETTLING: u8 = 2;
    pub(crate) const PROBE: u8 = 3;
    pub(crate) const ECHO: u8 = 4;
    pub(crate) const GROUP_KEY: u8 = 5;
    pub(crate) const GROUP_FRAME: u8 = crate::shield::FIRST_BYTE;
}

/// `value` in postcard, after `prefix`.
pub(crate) fn encode(prefix: &[u8], value: &impl Serialize) -> Option<Bytes> {
    let size = postcard::serialized_size(value).ok()?;
    let mut bytes = Vec::with_capacity(prefix.len() + size);
    bytes.extend_from_slice(prefix);
    postcard::to_extend(value, &mut bytes).ok().map(|()| bytes.into())
}

#[derive(Default)]
pub(crate) struct Post {
    pub room: [usize; MAX_SEATS as usize],
    pub bytes: usize,
    ready: VecDeque<(Seat, Bytes)>,
    pub held: VecDeque<(Mark, Seat, Bytes)>,
}

impl Post {
    pub fn send(&mut self, to: Seats, message: &Bytes, after_sync: Option<Mark>) {
        for to in to.iter() {
            self.room[to.index()] = self.room[to.index()].saturating_sub(message.len());
            self.bytes += message.len();
            match after_sync {
                Some(mark) => self.held.push_back((mark, to, message.clone())),
                None => self.ready.push_back((to, message.clone())),
            }
        }
    }

    /// What was posted without waiting leaves first, so nothing overtakes it.
    pub fn poll(&mut self, log: &Log) -> Option<(Seat, Bytes)> {
        let next = self.ready.pop_front().or_else(|| {
            self.held.front().filter(|&&(mark, ..)| log.is_synced(mark))?;
            self.held.pop_front().map(|(_, to, message)| (to, message))
        });
        next.inspect(|(_, message)| self.bytes -= message.len())
    }
}
