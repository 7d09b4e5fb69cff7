//! A unit while it is being taken, and when it is full.

use recipe_core::store::{Store, Value};
use recipe_core::{Access, Command, Service};

use super::bulletin::Bulletin;
use crate::Limits;
use crate::state::bytes_read;

/// The most commands in one unit.
pub(super) const UNIT_COMMANDS: usize = 4096;
/// While no value is as long as this, each is taken to be as long as the longest.
const WORTH_A_LOOKUP: usize = 16 << 10;
/// After this many writes in a unit, they are taken to have all been added to one value.
const WRITES_THAT_MAY_ADD_UP: usize = 128;

pub(super) struct Draft<'a> {
    pub service: &'a dyn Service,
    pub store: &'a Store,
    pub limits: &'a Limits,
    pub bulletin: &'a Bulletin,
    pub commands: Vec<u8>,
    pub accesses: Vec<Access>,
    pub forecast: Forecast<'a>,
}

impl<'a> Draft<'a> {
    pub fn new(
        service: &'a dyn Service,
        store: &'a Store,
        limits: &'a Limits,
        bulletin: &'a Bulletin,
        input_bytes: usize,
    ) -> Self {
        let commands = Vec::with_capacity(input_bytes.min(limits.unit_bytes));
        let (longest, room) = (store.longest_value_bytes(), (limits.output_bytes / 16).max(1));
        let forecast = Forecast {
            service,
            store,
            longest,
            longest_write: 0,
            writes: 0,
            written_bytes: 0,
            room,
        };
        Draft { service, store, limits, bulletin, commands, accesses: Vec::new(), forecast }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.commands.len() >= self.limits.unit_bytes
            || self.accesses.len() >= UNIT_COMMANDS
            || self.forecast.room == 0
    }
}

/// Guesses how much a unit reads. It runs all at once, so a pipeline that reads large values has to
/// be cut into several units.
pub(super) struct Forecast<'a> {
    service: &'a dyn Service,
    store: &'a Store,
    /// Of all values, stored or written by the unit.
    longest: usize,
    longest_write: usize,
    writes: usize,
    written_bytes: usize,
    room: usize,
}

impl Forecast<'_> {
    fn note_write(&mut self, length: usize) {
        (self.writes, self.written_bytes) = (self.writes + 1, self.written_bytes + length);
        let length = if self.writes > WRITES_THAT_MAY_ADD_UP { self.written_bytes } else { length };
        self.longest_write = self.longest_write.max(length);
        self.longest = self.longest.max(length);
    }

    fn size_of(&self, key: &[u8]) -> usize {
        match self.longest < WORTH_A_LOOKUP {
            true => self.longest,
            false => self.store.get(key).map_or(0, Value::size).max(self.longest_write),
        }
    }

    #[inline]
    pub fn add(&mut self, command: Command, access: Access) {
        let is_small = self.longest < WORTH_A_LOOKUP;
        let bytes = match access {
            Access::None => 0,
            Access::Write if is_small => 0,
            Access::Read if is_small && command.exactly::<1>().is_some() => self.longest,
            _ => self.ask_service(command),
        };
        self.room = self.room.saturating_sub(bytes);
        if access == Access::Write {
            self.note_write(command.encoded_bytes());
        }
    }

    #[inline(never)]
    fn ask_service(&self, command: Command) -> usize {
        self.service.bytes_read(&mut std::iter::once(command), &|key| self.size_of(key))
    }

    pub fn add_transaction(&mut self, commands: &[u8], access: Access) {
        let bytes = bytes_read(self.service, commands, &|key| self.size_of(key));
        self.room = self.room.saturating_sub(bytes);
        if access == Access::Write {
            self.note_write(commands.len());
        }
    }
}
