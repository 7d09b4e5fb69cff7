//! Finds out who holds up a protocol that needs every member.
//!
//! A probe takes the same lane as the protocol's messages, and its echo waits for the same sync. So
//! a host cannot delay the protocol without delaying these.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::{Seat, Seats};

const INTERVAL: Duration = Duration::from_millis(200);

#[derive(Default)]
struct Probe {
    sent_at: Option<Duration>,
    last_took: Duration,
}

#[derive(Default)]
pub(crate) struct Probes {
    peers: BTreeMap<Seat, Probe>,
    next_at: Duration,
}

impl Probes {
    pub fn of(peers: Seats) -> Self {
        let peers = peers.iter().map(|seat| (seat, Probe::default())).collect();
        Probes { peers, next_at: Duration::ZERO }
    }

    /// The peers to probe now.
    pub fn take_due(&mut self, now: Duration) -> Seats {
        let mut due = Seats::default();
        if now >= self.next_at {
            self.next_at = now + INTERVAL;
            for (&seat, probe) in self.peers.iter_mut().filter(|(_, it)| it.sent_at.is_none()) {
                probe.sent_at = Some(now);
                due.insert(seat);
            }
        }
        due
    }

    pub fn handle_echo(&mut self, from: Seat, now: Duration) {
        if let Some(probe) = self.peers.get_mut(&from) {
            probe.last_took = now - probe.sent_at.take().unwrap_or(now);
        }
    }

    pub fn slower_than(&self, bound: Duration, now: Duration) -> Seats {
        let is_slow =
            |probe: &Probe| probe.last_took.max(now - probe.sent_at.unwrap_or(now)) > bound;
        self.peers.iter().filter(|(_, probe)| is_slow(probe)).map(|(&seat, _)| seat).collect()
    }
}
