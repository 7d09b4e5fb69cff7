//! When a connection that is open has to be replaced all the same.
//!
//! A relay can lose its far side, and a name can lead to the wrong machine. Neither shows as an error.
//! But linked parties tell each other something several times a second, so a connection that is used,
//! and brings no sealed frame from its seat, leads nowhere.

use std::time::{Duration, Instant};

use recipe_core::Seat;
use recipe_core::shield::Header;

/// Enough for a handshake at a round trip of 600 ms, or for a peer that stalls for two seconds.
const FIRST_PATIENCE: Duration = Duration::from_secs(3);
/// Twice the time in which 20 Mbit/s drain a full queue.
const LONGEST_PATIENCE: Duration = Duration::from_secs(15);
/// A longer pause between two writes is this side's, which may have stalled itself.
const LONGEST_STEP: Duration = Duration::from_millis(500);
/// A seat whose connections have needed no replacing for so long gets the first patience again.
const FORGET_AFTER: Duration = Duration::from_secs(120);

/// How long one connection has been used without an answer.
#[derive(Default)]
pub struct Silence {
    length: Duration,
    used_at: Option<Instant>,
}

impl Silence {
    /// Ends it if `seat` has sealed the frame, as far as its header shows.
    pub fn note_received(&mut self, frame: &[u8], seat: Option<Seat>) {
        let from = Header::peek(frame).map(|header| header.channel.from);
        if from.is_some() && from == seat.map(Seat::number) {
            *self = Silence::default();
        }
    }

    /// Returns how long it has lasted.
    pub fn note_use(&mut self, now: Instant) -> Duration {
        if let Some(before) = self.used_at.replace(now) {
            self.length += (now - before).min(LONGEST_STEP);
        }
        self.length
    }
}

/// How much silence one seat is allowed.
#[derive(Default)]
pub struct Patience(Option<(Duration, Instant)>);

impl Patience {
    /// Whether a connection with this much silence has to go. If so the next gets longer, in case this
    /// one was merely slow. That soon grows gently, since it also delays the end of a real outage.
    pub fn runs_out(&mut self, silence: Duration, now: Instant) -> bool {
        let raised = self.0.filter(|&(_, at)| now - at < FORGET_AFTER);
        let allowed = raised.map_or(FIRST_PATIENCE, |(allowed, _)| allowed);
        if silence >= allowed {
            let next = (allowed + allowed / 8).clamp(2 * FIRST_PATIENCE, LONGEST_PATIENCE);
            self.0 = Some((next, now));
        }
        silence >= allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_that_is_merely_slow_is_not_given_up_for_ever() {
        let (mut patience, now) = (Patience::default(), Instant::now());
        let slow = Duration::from_secs(8);
        assert_eq!((0..100).take_while(|_| patience.runs_out(slow, now)).count(), 4);
        assert!(patience.runs_out(FIRST_PATIENCE, now + FORGET_AFTER));
    }

    #[test]
    fn a_stall_of_this_side_is_not_the_peers_silence() {
        let (mut silence, now) = (Silence::default(), Instant::now());
        silence.note_use(now);
        assert_eq!(silence.note_use(now + Duration::from_secs(60)), LONGEST_STEP);
    }
}
