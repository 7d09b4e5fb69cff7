//! Whose commands are taken next, when too many are under way to take all.

use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use super::{ConnectionId, Pool};
use crate::front::unit::MODEST_BYTES;

const OVERLOADED: &str = "TRYAGAIN this seat has too many commands under way";

/// Each has its own room and its own queue, so that neither starves the other.
#[derive(Clone, Copy)]
pub(super) enum Size {
    Modest,
    Large,
}

/// A connection's turn to have its commands taken.
#[derive(Clone, Copy)]
pub(in crate::front) struct Turn {
    pub id: ConnectionId,
    /// When they were first ready, by the stall clock.
    pub since: Duration,
    pub(super) size: Size,
}

impl Pool {
    /// A size for which a connection waits, and that has room again.
    fn size_with_room(&self) -> Option<Size> {
        [Size::Modest, Size::Large].into_iter().find(|&size| {
            !self.deferred[size as usize].is_empty() && self.budget.has_room_for_unit(size)
        })
    }

    pub fn set_stall_time(&mut self, time: Duration) {
        self.stall_time = time;
    }

    pub fn has_work(&self) -> bool {
        !self.queued.is_empty() || self.size_with_room().is_some()
    }

    fn pop_queued(&mut self) -> Option<ConnectionId> {
        let mut later = self.queued.range((Excluded(self.last_turn), Unbounded));
        self.last_turn = *later.next().or(self.queued.first())?;
        self.queued.take(&self.last_turn)
    }

    pub(in crate::front) fn next_turn(&mut self) -> Option<Turn> {
        let allowance = self.budget.allowance();
        while let Some(size) = self.size_with_room()
            && let Some(turn) = self.deferred[size as usize].pop_front()
        {
            self.note(turn.id, |connection| connection.is_deferred = false);
            if self.connections.get(&turn.id).is_some_and(|it| it.has_work(allowance)) {
                return Some(turn);
            }
        }
        while let Some(id) = self.pop_queued() {
            let Some(connection) = self.connections.get_mut(&id) else { continue };
            if connection.has_work(allowance) && !connection.is_deferred {
                let is_modest = connection.buffered_bytes() <= MODEST_BYTES;
                let size = if is_modest { Size::Modest } else { Size::Large };
                let turn = Turn { id, since: self.stall_time, size };
                // A part of a command makes no unit, and must not wait for each further read.
                if self.budget.has_room_for_unit(size)
                    || !connection.has_whole_command(self.limits.command_bytes)
                {
                    return Some(turn);
                }
                connection.is_deferred = true;
                self.deferred[size as usize].push_back(turn);
            }
        }
        None
    }

    pub(super) fn expire_turns(&mut self) {
        let (now, limits) = (self.stall_time, self.limits);
        for size in [Size::Modest, Size::Large] {
            let queue = &mut self.deferred[size as usize];
            let late = queue.partition_point(|turn| now - turn.since >= limits.wait_for_memory());
            for turn in queue.drain(..late).collect::<Vec<_>>() {
                self.shed(turn.id, |it| it.fail_the_rest(OVERLOADED, limits.command_bytes));
            }
        }
    }
}
