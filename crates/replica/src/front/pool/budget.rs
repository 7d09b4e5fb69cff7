//! The books of the memory that all clients share.
//!
//! Past half of it, connections are read and served only as far as they must be, and large replies
//! wait their turns. Only past all of it does a client that keeps up lose its connection. Units that
//! are under way have half as much again: closing a connection would not free them, so past that the
//! next ones wait.

use std::collections::BTreeMap;
use std::time::Duration;

use super::ConnectionId;
use super::turns::Size;
use crate::Limits;
use crate::front::Unit;
use crate::front::connection::{Allowance, Connection};

/// What one connection holds at one moment.
#[derive(Clone, Copy, Default)]
pub(super) struct Holding {
    pub input_bytes: usize,
    pub output_bytes: usize,
    pub buffered_bytes: usize,
    memory_bytes: usize,
    pub awaits_us: bool,
}

impl Holding {
    #[inline]
    pub fn of(connection: &Connection) -> Self {
        Holding {
            input_bytes: connection.stream.input.len(),
            output_bytes: connection.stream.output.len(),
            buffered_bytes: connection.buffered_bytes(),
            memory_bytes: connection.memory_bytes(),
            awaits_us: connection.awaits_us(),
        }
    }
}

/// A unit that is with the replica. It is charged even if its client has left.
struct Flight {
    stamp: Option<Duration>,
    size: Size,
    bytes: usize,
    reserved_bytes: usize,
}

pub(super) struct Budget {
    limit_bytes: usize,
    usual: Allowance,
    /// Of connections.
    used_bytes: usize,
    /// By size.
    flight_bytes: [usize; 2],
    /// Replies that are unread, or reserved.
    reply_bytes: usize,
    flights: BTreeMap<ConnectionId, Flight>,
    /// Stays set until [`relax`](Self::relax), since its end concerns every connection.
    is_tight: bool,
}

impl Budget {
    pub fn new(limits: &Limits) -> Self {
        Budget {
            limit_bytes: limits.client_memory_bytes,
            usual: Allowance { input_bytes: limits.unit_bytes, output_bytes: limits.output_bytes },
            used_bytes: 0,
            flight_bytes: [0; 2],
            reply_bytes: 0,
            flights: BTreeMap::new(),
            is_tight: false,
        }
    }

    pub fn total_bytes(&self) -> usize {
        self.used_bytes + self.flight_bytes.iter().sum::<usize>()
    }

    pub fn has_room_for_unit(&self, size: Size) -> bool {
        self.flight_bytes[size as usize] < self.limit_bytes / 4
    }

    /// The store is `percent` full. It never gives back the memory that it has once taken, so the
    /// limit only falls.
    pub fn follow_store(&mut self, limits: &Limits, percent: u64) {
        let taken_back = limits.lent_memory_bytes / 100 * percent.min(100) as usize;
        let left = limits.client_memory_bytes.saturating_sub(taken_back);
        self.limit_bytes = self.limit_bytes.min(left);
    }

    pub fn is_tight(&self) -> bool {
        self.is_tight
    }

    pub fn is_half_used(&self) -> bool {
        self.used_bytes >= self.limit_bytes / 2
    }

    pub fn is_nearly_used(&self) -> bool {
        self.used_bytes > self.limit_bytes - self.limit_bytes / 8
    }

    pub fn is_exceeded(&self) -> bool {
        self.used_bytes > self.limit_bytes
    }

    pub fn allowance(&self) -> Allowance {
        if self.is_tight { Allowance { input_bytes: 0, output_bytes: 1 } } else { self.usual }
    }

    /// Returns whether the allowance has grown.
    pub fn relax(&mut self) -> bool {
        !self.is_half_used() && std::mem::take(&mut self.is_tight)
    }

    #[inline]
    pub fn replace(&mut self, before: Holding, after: Holding) {
        self.used_bytes = self.used_bytes + after.memory_bytes - before.memory_bytes;
        self.reply_bytes = self.reply_bytes + after.output_bytes - before.output_bytes;
        self.is_tight |= self.is_half_used();
    }

    pub fn charge(&mut self, unit: &Unit, size: Size, stamp: Option<Duration>) {
        let bytes = unit.commands.capacity() + unit.index_bytes;
        self.flight_bytes[size as usize] += bytes;
        self.flights.insert(unit.connection, Flight { stamp, size, bytes, reserved_bytes: 0 });
    }

    pub fn has_room_for_replies(&self) -> bool {
        self.reply_bytes < self.limit_bytes / 2
    }

    pub fn reserve(&mut self, unit: &Unit) -> bool {
        let has_room = unit.has_modest_replies() || self.has_room_for_replies();
        if has_room {
            self.hold_replies(unit, unit.reply_bytes);
        }
        has_room
    }

    pub fn hold_replies(&mut self, unit: &Unit, bytes: usize) {
        if let Some(flight) = self.flights.get_mut(&unit.connection) {
            let more = bytes.saturating_sub(flight.reserved_bytes);
            flight.reserved_bytes += more;
            self.reply_bytes += more;
        }
    }

    pub fn settle(&mut self, id: ConnectionId) -> Option<Duration> {
        let flight = self.flights.remove(&id)?;
        self.flight_bytes[flight.size as usize] -= flight.bytes;
        self.reply_bytes -= flight.reserved_bytes;
        flight.stamp
    }
}
