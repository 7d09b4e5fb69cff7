//! Leases with a real term, for platforms whose clock the host cannot bend.
//!
//! A member that backs the asker of a round also *promises* to do so for [`PROMISE`], by its own
//! clock. The holder counts on a quorum's promises for [`TERM`] from before it asked, by its own. So
//! the promises outlast the term as long as no clock runs a tenth faster than another.

use std::collections::VecDeque;
use std::time::Duration;

/// How long a holder answers reads by itself after it started a round that a quorum confirmed.
pub const TERM: Duration = Duration::from_millis(200);

/// How long a member that granted the lease helps nobody else to commit.
pub const PROMISE: Duration = Duration::from_millis(220);

/// The holder's side. A `stance` is [`Lease::stance`](super::Lease::stance), and `now` is read from
/// the trusted clock.
#[derive(Default)]
pub struct Tenure {
    /// The rounds that could still extend it, and when each was started.
    rounds: VecDeque<(u64, Duration)>,
    stance: u64,
    until: Duration,
}

impl Tenure {
    /// Notes a round, before any member is asked.
    pub fn note_round(&mut self, round: u64, stance: u64, now: Duration) {
        if stance != self.stance {
            *self = Tenure { stance, ..Tenure::default() };
        }
        self.rounds.retain(|&(_, started)| now < started + TERM);
        self.rounds.push_back((round, now));
    }

    /// Whether any round could still extend it.
    pub fn awaits_round(&self) -> bool {
        !self.rounds.is_empty()
    }

    /// Notes that a quorum has confirmed this member as the holder, up to `round`.
    pub fn confirm(&mut self, round: u64) {
        let confirmed = self.rounds.partition_point(|&(number, _)| number <= round);
        if let Some((_, started)) = self.rounds.drain(..confirmed).next_back() {
            self.until = started + TERM;
        }
    }

    /// Whether reads that arrived before `now` need no round.
    pub fn covers(&self, stance: u64, now: Duration) -> bool {
        stance == self.stance && now < self.until
    }

    /// Whether it is time for a round, so that the term does not run out under reads.
    pub fn is_renewal_due(&self, now: Duration) -> bool {
        let is_asking = self.rounds.back().is_some_and(|&(_, started)| now < started + TERM / 4);
        now + TERM / 2 >= self.until && !is_asking
    }
}

/// A granter's side.
#[derive(Clone, Copy, Default)]
pub struct Promise {
    stance: u64,
    until: Duration,
}

impl Promise {
    /// A promise that is made after a round's question arrived.
    pub fn new(stance: u64, now: Duration) -> Self {
        Promise { stance, until: now + PROMISE }
    }

    /// Whether a holder may still be counting on it.
    pub fn binds(self, now: Duration) -> bool {
        now < self.until
    }

    /// Whether the member has turned from the holder too soon, and so has to keep silent for now.
    pub fn silences(self, stance: u64, now: Duration) -> bool {
        stance != self.stance && self.binds(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn the_term_counts_from_before_the_round_and_ends_with_the_stance() {
        let mut tenure = Tenure::default();
        tenure.note_round(1, 7, 10 * MS);
        tenure.note_round(2, 7, 50 * MS);
        assert!(!tenure.covers(7, 60 * MS));
        tenure.confirm(1);
        assert!(tenure.covers(7, 9 * MS + TERM) && !tenure.covers(7, 10 * MS + TERM));
        assert!(!tenure.covers(8, 60 * MS));

        tenure.note_round(3, 8, 70 * MS);
        tenure.confirm(2);
        assert!(!tenure.covers(8, 80 * MS), "a round from the earlier stance counted");
    }

    #[test]
    fn a_promise_outlasts_the_term_on_a_clock_that_runs_a_tenth_faster() {
        let promise = Promise::new(1, Duration::ZERO);
        let just_inside = (TERM - Duration::from_nanos(1)) * 11 / 10;
        assert!(promise.silences(2, just_inside) && !promise.silences(1, just_inside));
        assert!(!promise.silences(2, PROMISE));
    }
}
