//! Signs of life for clients that wait, so that they can tell a slow seat from a dead one.
//!
//! A client asks for them with `RECIPE.HELLO PULSE`. A pulse is a line between two replies, and names
//! the seat's generation.

use std::time::Duration;

use super::{ConnectionId, Pool};

/// A quarter of the silence after which the Rust client leaves a seat.
const INTERVAL: Duration = Duration::from_millis(500);
/// A seat that is cut off finds that out within this many intervals. Pulses before then would only
/// keep its clients from failing over.
const QUIET_INTERVALS: u8 = 2;

impl Pool {
    /// Tells waiting clients that their commands are still being worked on.
    pub(in crate::front) fn pulse_waiting(&mut self, generation: u64) {
        if self.now - self.pulsed_at < INTERVAL {
            return;
        }
        self.pulsed_at = self.now;
        let owed = self.connections.iter_mut().filter_map(|(&id, connection)| {
            (connection.count_wait() > QUIET_INTERVALS).then_some(id)
        });
        let owed = owed.collect();
        self.pulse(owed, generation);
    }

    /// Tells these clients the generation, as far as they have asked for pulses.
    pub(in crate::front) fn pulse(&mut self, ids: Vec<ConnectionId>, generation: u64) {
        let line = format!(">{generation}\r\n");
        for id in ids {
            self.note(id, |connection| connection.pulse(line.as_bytes()));
        }
    }
}
