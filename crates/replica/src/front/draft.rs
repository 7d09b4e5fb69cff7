//! A unit while it is being taken, and when it is full.

use std::time::Duration;

use recipe_core::store::{Store, Value};
use recipe_core::{Access, Command, Internal, Service};

use super::ConnectionId;
use super::bulletin::Bulletin;
use crate::Limits;
use crate::capacity::KEY_OVERHEAD_BYTES;
use crate::front::Unit;
use crate::limits::MAX_READ_BYTES;
use crate::state::{Holder, State, bytes_read};

/// The most commands in one unit.
pub(super) const UNIT_COMMANDS: usize = 4096;
/// While no value is as long as this, each is taken to be as long as the longest.
const WORTH_A_LOOKUP: usize = 16 << 10;
/// After this many writes in a unit, they are taken to have all been added to one value.
const WRITES_THAT_MAY_ADD_UP: usize = 128;

pub(super) struct Draft<'a> {
    pub service: &'a dyn Service,
    pub store: &'a Store,
    pub is_store_full: bool,
    pub limits: &'a Limits,
    pub bulletin: &'a Bulletin,
    pub commands: Vec<u8>,
    pub accesses: Vec<Access>,
    pub forecast: Forecast<'a>,
    /// Its commands were part of an earlier unit.
    pub is_resumed: bool,
}

impl<'a> Draft<'a> {
    pub fn new(
        State { service, store, .. }: &'a State,
        is_store_full: bool,
        limits: &'a Limits,
        bulletin: &'a Bulletin,
    ) -> Self {
        let (service, commands, accesses) = (&**service, Vec::new(), Vec::new());
        let forecast = Forecast {
            service,
            store,
            longest: store.longest_value_bytes(),
            longest_write: 0,
            writes: 0,
            written_bytes: 0,
            read_bytes: 0,
            new_keys: 0,
        };
        Draft {
            service,
            store,
            is_store_full,
            limits,
            bulletin,
            commands,
            accesses,
            forecast,
            is_resumed: false,
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.commands.len() >= self.limits.unit_bytes
            || self.accesses.len() >= UNIT_COMMANDS
            || self.forecast.read_bytes >= self.limits.step_reply_bytes()
    }

    /// `None` if no command has joined it.
    pub fn finish(
        self,
        connection: ConnectionId,
        holder: Holder,
        deadline: Duration,
    ) -> Option<Unit> {
        let Draft { commands, accesses, forecast, .. } = self;
        // A command that would read more is refused.
        let reply_bytes = forecast.read_bytes.min(MAX_READ_BYTES);
        let index_bytes = forecast.new_keys * KEY_OVERHEAD_BYTES;
        let unit =
            Unit { connection, holder, commands, accesses, deadline, reply_bytes, index_bytes };
        Some(unit).filter(|unit| !unit.accesses.is_empty())
    }
}

/// Guesses how much a unit reads and adds. It runs all at once, so a pipeline that reads large values
/// has to be cut into several units.
pub(super) struct Forecast<'a> {
    service: &'a dyn Service,
    store: &'a Store,
    /// Of all values, stored or written by the unit.
    longest: usize,
    longest_write: usize,
    writes: usize,
    written_bytes: usize,
    read_bytes: usize,
    new_keys: usize,
}

impl Forecast<'_> {
    fn note_write(&mut self, length: usize) {
        (self.writes, self.written_bytes) = (self.writes + 1, self.written_bytes + length);
        let length = if self.writes > WRITES_THAT_MAY_ADD_UP { self.written_bytes } else { length };
        self.longest_write = self.longest_write.max(length);
        self.longest = self.longest.max(length);
    }

    /// As many as it has pairs of arguments.
    #[inline]
    fn most_new_keys(&self, command: Command) -> usize {
        let pairs = command.arguments().count().div_ceil(2);
        if pairs > 1 && self.service.only_removes(command) { 0 } else { pairs }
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
        self.read_bytes = self.read_bytes.saturating_add(bytes);
        if access == Access::Write {
            self.note_write(command.encoded_bytes());
            self.new_keys += self.most_new_keys(command);
        }
    }

    #[inline(never)]
    fn ask_service(&self, command: Command) -> usize {
        self.service.bytes_read(&mut std::iter::once(command), &|key| self.size_of(key))
    }

    /// Takes every value to be at least this long.
    pub fn expect_values_of(&mut self, bytes: usize) {
        (self.longest, self.longest_write) = (self.longest.max(bytes), bytes);
        self.read_bytes = bytes;
    }

    /// Adds a command in the form that it has in a unit.
    pub fn add_resumed(&mut self, command: Command, access: Access) {
        match Internal::read(command) {
            None => self.add(command, access),
            Some(Internal::Labelled { command, .. }) => self.add_resumed(command, access),
            Some(Internal::Transaction { commands, .. }) => self.add_transaction(commands, access),
            Some(_) => {}
        }
    }

    pub fn add_transaction(&mut self, commands: &[u8], access: Access) {
        let bytes = bytes_read(self.service, commands, &|key| self.size_of(key));
        self.read_bytes = self.read_bytes.saturating_add(bytes);
        if access == Access::Write {
            self.note_write(commands.len());
            let each = Command::all_in(commands).map(|command| self.most_new_keys(command));
            self.new_keys += each.sum::<usize>();
        }
    }
}
