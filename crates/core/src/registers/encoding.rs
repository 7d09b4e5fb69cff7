//! Versions, writes and requests, as they lie in messages, records and the log.

use bytes::{BufMut, Bytes};
use serde::{Deserialize, Serialize};

use super::Counter;
use crate::command::take;
use crate::{Batch, Command, Commands, Seat, Slot};

const KEPT_BYTES: usize = 1 << 20;

/// A slot is a counter and then the writer's seat, so no two requests share one.
const SEAT_BITS: u32 = 4;

pub(super) fn slot(counter: Counter, seat: Seat) -> Slot {
    counter << SEAT_BITS | Slot::from(seat.number())
}

pub(super) fn counter_of(slot: Slot) -> Counter {
    slot >> SEAT_BITS
}

pub(super) fn seat_of(slot: Slot) -> Option<Seat> {
    Seat::try_from(slot as u8 & ((1 << SEAT_BITS) - 1)).ok()
}

/// Orders the writes of one view: by counter, by the writer's seat, and by place in their request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version {
    pub(super) slot: Slot,
    /// From 1. Place 0 stands for all that came before the slot.
    pub(super) place: u32,
}

impl Version {
    /// Whether it stands for a write that has settled, which every member therefore has.
    pub fn is_settled(self) -> bool {
        self.place == 0
    }
}

/// A key's new value or its deletion, with its version. It is cheap to clone.
#[derive(Clone, Serialize, Deserialize)]
pub struct Write {
    pub(super) version: Version,
    /// One encoded command.
    pub(super) command: Bytes,
}

impl Write {
    /// Its version.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The command that made it.
    pub fn command(&self) -> Command<'_> {
        Command::all_in(&self.command).next().unwrap_or_default()
    }
}

/// All the writes of one request. It is cheap to clone.
#[derive(Clone, Serialize, Deserialize)]
pub struct Update {
    /// How many updates its writer had made before it.
    pub(super) serial: u64,
    /// A whole [`Written`].
    pub(super) bytes: Bytes,
}

/// Writes of one slot, as a record or as an entry of the log: a zero byte, which starts no other
/// entry; the slot; the place of the first write, or 0 if all are there; and the commands.
pub struct Written<'a> {
    /// The slot.
    pub slot: Slot,
    pub(super) place: u32,
    /// The commands that write.
    pub commands: Commands<'a>,
}

impl<'a> Written<'a> {
    pub(super) const HEADER_BYTES: usize = 13;

    pub(super) fn encode(slot: Slot, place: u32, commands: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(Self::HEADER_BYTES + commands.len());
        bytes.put_u8(0);
        bytes.put_u64_le(slot);
        bytes.put_u32_le(place);
        bytes.put_slice(commands);
        bytes
    }

    /// `None` for any other entry.
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let (slot, rest) = bytes.strip_prefix(&[0])?.split_first_chunk()?;
        let (place, commands) = rest.split_first_chunk()?;
        let (slot, place) = (u64::from_le_bytes(*slot), u32::from_le_bytes(*place));
        Some(Written { slot, place, commands: Command::all_in(commands) })
    }

    /// The member whose request it was.
    pub fn writer(&self) -> Option<Seat> {
        seat_of(self.slot)
    }

    /// Whether it has all the writes of its request. A handover may find only some.
    pub fn is_whole(&self) -> bool {
        self.place == 0
    }
}

/// The keys that a request reads, in order and with repeats. It is cheap to clone.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Keys(Bytes);

impl Keys {
    /// The keys.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || take(&mut rest))
    }
}

/// Makes a request to registers. This is for the replica.
#[derive(Default)]
pub struct RequestWriter {
    keys: Vec<u8>,
    writes: Vec<u8>,
}

impl RequestWriter {
    /// Adds a key to read.
    #[inline]
    pub fn read(&mut self, key: &[u8]) {
        self.keys.put_u32_le(key.len() as u32);
        self.keys.put_slice(key);
    }

    /// Adds a command that writes one key.
    pub fn write(&mut self, command: Command<'_>) {
        command.append_to(&mut self.writes);
    }

    /// Returns the request, and starts another.
    pub fn finish(&mut self, id: u64) -> Batch {
        let length = (self.keys.len() as u32).to_le_bytes();
        let bytes = [&id.to_le_bytes()[..], &length, &self.keys, &self.writes].concat();
        // One large value must not cost its memory for ever.
        for buffer in [&mut self.keys, &mut self.writes] {
            buffer.clear();
            buffer.shrink_to(KEPT_BYTES);
        }
        Batch::new(bytes.into())
    }
}

#[derive(Default)]
pub(super) struct Request<'a> {
    pub id: Option<u64>,
    pub keys: Keys,
    pub writes: &'a [u8],
}

impl<'a> Request<'a> {
    pub fn read(batch: &'a Batch) -> Self {
        let Some((id, mut rest)) = batch.bytes().split_first_chunk() else {
            return Self::default();
        };
        let keys = Keys(batch.bytes().slice_ref(take(&mut rest).unwrap_or_default()));
        Request { id: Some(u64::from_le_bytes(*id)), keys, writes: rest }
    }
}
