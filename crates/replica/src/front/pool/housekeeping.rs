//! Which connections give way: for being slow, or for holding memory that others need.

use std::cmp::Reverse;
use std::time::Duration;

use recipe_core::store::Store;

use super::budget::Budget;
use super::{ConnectionId, Pool};
use crate::TICK;
use crate::front::connection::Connection;
use crate::front::pace::HARMLESS_BYTES;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a closed connection may go without reading any of its last replies.
const LINGER: Duration = Duration::from_secs(10);
/// And how long in all, or a trickle would keep a revoked client's place for ever.
const LONGEST_LINGER: Duration = Duration::from_secs(60);
/// How long a connection may sit on its buffers while memory is short.
const STALL_TIMEOUT: Duration = Duration::from_secs(1);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

const NO_MEMORY: &str =
    "TRYAGAIN this seat is out of memory for its clients, and this connection held much of it";
const UNREAD: &str = "TRYAGAIN too many replies are unread; read them while you send a pipeline";

impl Pool {
    pub fn tick(&mut self, now: Duration) {
        self.now = now;
        while let Some(id) = self.strangers.oldest()
            && now - self.connections[&id].pace.opened_at >= HANDSHAKE_TIMEOUT
        {
            self.shed(id, Connection::abort);
        }
        self.expire_turns();
        if self.budget.is_tight() || now - self.swept_at >= SWEEP_INTERVAL {
            self.swept_at = now;
            self.sweep();
        }
        if self.budget.is_half_used() {
            self.evict_while(Budget::is_half_used, |connection| {
                !connection.awaits_us() && now - connection.pace.brisk_at >= STALL_TIMEOUT
            });
        }
        if self.budget.relax() {
            self.queued.extend(self.connections.keys());
            self.announced.extend(self.connections.keys());
        }
    }

    /// Fits what clients may hold to how full the store is.
    pub fn follow_store(&mut self, store: &Store) {
        self.budget.follow_store(&self.limits, self.limits.capacity.percent_used_by(store));
    }

    /// Frees spare memory, and ends the connections whose clients have stopped reading.
    fn sweep(&mut self) {
        let (limits, allowance) = (self.limits, self.budget.allowance());
        for id in self.ids() {
            self.note(id, |Connection { stream, .. }| {
                stream.input.trim();
                stream.output.trim();
            });
            let connection = &self.connections[&id];
            let unread_for = self.now - connection.pace.read_at;
            let closed_for = self.now - connection.pace.open_at;
            if connection.stream.is_closed && (unread_for >= LINGER || closed_for >= LONGEST_LINGER)
            {
                self.shed(id, Connection::abort);
            } else if connection.is_clogged(allowance)
                && !connection.is_busy
                && unread_for >= limits.request_timeout
            {
                // A client that sends all before it reads would wait for ever.
                self.shed(id, |connection| connection.fail_the_rest(UNREAD, limits.command_bytes));
            }
        }
    }

    /// The budget is exceeded, and `id` has just changed. If that one is harmless, the search would be
    /// in vain.
    pub(super) fn make_room_for(&mut self, id: ConnectionId) {
        if self.connections.get(&id).is_some_and(|it| it.memory_bytes() > 2 * HARMLESS_BYTES) {
            self.sweep();
            self.evict_while(Budget::is_nearly_used, |_| true);
        }
    }

    /// Closes those first that have held the most for the longest.
    fn evict_while(&mut self, is_short: fn(&Budget) -> bool, may_go: impl Fn(&Connection) -> bool) {
        let candidates = self.connections.iter().filter(|(_, connection)| {
            connection.buffered_bytes() > HARMLESS_BYTES && may_go(connection)
        });
        let mut victims: Vec<_> = candidates
            .map(|(&id, connection)| {
                let held_for = self.now - connection.pace.brisk_at + TICK;
                (Reverse(connection.buffered_bytes() as u128 * held_for.as_millis()), id)
            })
            .collect();
        victims.sort_unstable();
        for (_, id) in victims {
            if !is_short(&self.budget) {
                break;
            }
            self.shed(id, |connection| connection.give_way(NO_MEMORY));
        }
    }
}
