//! All of a replica's client connections, and which of them need attention.

mod admission;
mod budget;
mod crowds;
mod housekeeping;
mod pulses;
mod turns;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use self::admission::{ClientKey, Stranger};
use self::budget::{Budget, Holding};
use self::crowds::Crowds;
use self::turns::Turn;
use super::connection::Connection;
use super::refusals::Refusals;
use crate::Limits;
use crate::front::Unit;

/// Names one client connection. It is never used for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(u64);

/// Whether a connection goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// It does.
    Open,
    /// The host has all of its output, and the replica has forgotten it.
    Closed,
}

pub(crate) struct Pool {
    limits: Limits,
    now: Duration,
    /// By the stall clock, on which requests wait.
    stall_time: Duration,
    connections: BTreeMap<ConnectionId, Connection>,
    next_id: u64,
    /// Connections that have not finished their handshakes.
    strangers: Crowds<Stranger>,
    /// Connections that count against the limit.
    clients: Crowds<ClientKey>,
    /// The client of each certificate that the charter lists.
    names: BTreeMap<[u8; 32], ClientKey>,
    refusals: Refusals,
    /// Connections that may have commands to take.
    queued: BTreeSet<ConnectionId>,
    /// Whose turn it was last. A step may end before all have had one, and the next goes on from there.
    last_turn: ConnectionId,
    /// Those whose commands found no room, by size, oldest first.
    deferred: [VecDeque<Turn>; 2],
    /// Connections that the host should attend to.
    announced: BTreeSet<ConnectionId>,
    budget: Budget,
    swept_at: Duration,
    pulsed_at: Duration,
    /// Connections that were closed for one of the limits.
    pub shed: u64,
}

impl Pool {
    pub(super) fn new(limits: Limits) -> Self {
        let (now, connections, queued, announced) = Default::default();
        Pool {
            limits,
            now,
            stall_time: now,
            connections,
            next_id: 0,
            strangers: Crowds::new(),
            clients: Crowds::new(),
            names: BTreeMap::new(),
            refusals: Refusals::default(),
            queued,
            last_turn: ConnectionId(0),
            deferred: Default::default(),
            announced,
            budget: Budget::new(&limits),
            swept_at: now,
            pulsed_at: now,
            shed: 0,
        }
    }

    pub(super) fn ids(&self) -> Vec<ConnectionId> {
        self.connections.keys().copied().collect()
    }

    /// Changes a connection, and notes what that calls for.
    fn note<T>(
        &mut self,
        id: ConnectionId,
        change: impl FnOnce(&mut Connection) -> T,
    ) -> Option<T> {
        let (connection, allowance) = (self.connections.get_mut(&id)?, self.budget.allowance());
        let before = Holding::of(connection);
        let (wanted_bytes, was_closed) =
            (connection.wants_bytes(allowance), connection.stream.is_closed);
        let outcome = change(connection);
        let after = Holding::of(connection);
        self.budget.replace(before, after);

        let taken = before.output_bytes.saturating_sub(after.output_bytes);
        let moved = taken + before.input_bytes.abs_diff(after.input_bytes);
        connection.pace.note(
            if before.awaits_us { 0 } else { before.buffered_bytes },
            moved,
            self.now,
        );
        if taken > 0 || before.output_bytes == 0 || connection.stream.is_closed && !was_closed {
            connection.pace.read_at = self.now;
        }
        if !was_closed {
            connection.pace.open_at = self.now;
        }
        let has_news = after.output_bytes > before.output_bytes
            || connection.stream.is_closed && (!was_closed || after.output_bytes == 0)
            || connection.wants_bytes(allowance) && !wanted_bytes;
        if has_news {
            self.announced.insert(id);
        }
        if connection.has_work(allowance) {
            self.queued.insert(id);
        }
        Some(outcome)
    }

    /// Changes a connection, and keeps all of them within the budget.
    pub(super) fn change<T>(
        &mut self,
        id: ConnectionId,
        change: impl FnOnce(&mut Connection) -> T,
    ) -> Option<T> {
        let outcome = self.note(id, change);
        if self.budget.is_exceeded() {
            self.make_room_for(id);
        }
        outcome
    }

    /// Closes a connection for one of the limits.
    fn shed(&mut self, id: ConnectionId, close: impl FnOnce(&mut Connection)) {
        self.shed += 1;
        self.strangers.remove(id);
        self.note(id, close);
    }

    /// Takes a client's bytes. Returns whether they ended its handshake.
    pub(super) fn receive(&mut self, id: ConnectionId, bytes: &[u8]) -> bool {
        // Only a host that ignores `wants_bytes` gets this far.
        let flood_bytes = self.limits.command_bytes + self.limits.unit_bytes + (1 << 20);
        let now = self.now;
        let is_proven = self.change(id, |connection| {
            // It may not read its last replies before it has sent all.
            if connection.stream.is_closed {
                connection.pace.read_at = now;
            }
            match connection.stream.input.len() > flood_bytes {
                true => connection.close(),
                false => connection.receive(bytes),
            }
            connection.stream.certificate().is_some()
        });
        let Some(stranger) = self.strangers.remove(id) else { return false };
        if let Some(cause) = self.connections.get_mut(&id).and_then(|it| it.stream.refusal.take()) {
            self.refusals.note(cause, now);
        }
        if is_proven != Some(true) {
            self.strangers.insert(id, Stranger { has_spoken: true, ..stranger });
        }
        is_proven == Some(true)
    }

    pub fn wants_bytes(&self, id: ConnectionId) -> bool {
        let allowance = self.budget.allowance();
        self.connections.get(&id).is_some_and(|connection| connection.wants_bytes(allowance))
    }

    pub fn end_input(&mut self, id: ConnectionId) {
        self.note(id, |connection| connection.stream.input_ended = true);
    }

    /// Offers a connection's output to `write`, which returns how much it took.
    pub fn write(&mut self, id: ConnectionId, write: impl FnOnce(&[u8]) -> usize) -> Flow {
        let is_open = self.note(id, |Connection { stream, .. }| {
            if !stream.output.is_empty() {
                let taken = write(&stream.output);
                stream.output.advance(taken);
            }
            !stream.is_closed || !stream.output.is_empty()
        });
        if is_open == Some(true) {
            return Flow::Open;
        }
        self.forget(id);
        Flow::Closed
    }

    pub fn forget(&mut self, id: ConnectionId) {
        if let Some(connection) = self.connections.remove(&id) {
            self.budget.replace(Holding::of(&connection), Holding::default());
        }
        self.strangers.remove(id);
        self.clients.remove(id);
        self.queued.remove(&id);
        self.announced.remove(&id);
    }

    /// Counts a unit against the budget until it is [settled](Self::settle).
    pub(super) fn charge(&mut self, turn: Turn, unit: &Unit, stamp: Option<Duration>) {
        self.budget.charge(unit, turn.size, stamp);
    }

    /// Sets memory aside for a unit's replies, or returns `false` if that has to wait.
    pub fn reserve(&mut self, unit: &Unit) -> bool {
        self.budget.reserve(unit)
    }

    /// Whether replies that nothing was set aside for still fit.
    pub fn has_room_for_replies(&self) -> bool {
        self.budget.has_room_for_replies()
    }

    /// Counts replies that are held for a unit in place of what was set aside, if they are longer.
    pub fn hold_replies(&mut self, unit: &Unit, bytes: usize) {
        self.budget.hold_replies(unit, bytes);
    }

    /// A connection's unit is being answered. Returns the host's stamp on it.
    pub(super) fn settle(&mut self, id: ConnectionId) -> Option<Duration> {
        self.budget.settle(id)
    }

    pub fn poll(&mut self) -> Option<ConnectionId> {
        self.announced.pop_first()
    }

    /// Whether every command that has arrived is answered, and the host has been offered the replies.
    pub fn is_drained(&self) -> bool {
        self.queued.is_empty()
            && self.deferred.iter().all(VecDeque::is_empty)
            && self.announced.is_empty()
            && !self.connections.values().any(|it| it.is_busy && !it.stream.is_closed)
    }

    pub fn count(&self) -> usize {
        self.connections.len()
    }

    pub fn buffered_bytes(&self) -> usize {
        self.connections.values().map(Connection::buffered_bytes).sum()
    }

    pub fn memory_bytes(&self) -> usize {
        self.budget.total_bytes()
    }
}
