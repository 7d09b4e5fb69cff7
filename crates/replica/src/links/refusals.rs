//! Which refused handshakes are logged. Anyone can claim to be any party, and fail in many ways.

use std::collections::BTreeMap;
use std::time::Duration;

use recipe_attestation::{AdmissionError, Party};

const LEAST_INTERVAL: Duration = Duration::from_secs(1);

/// The refusal that was last logged for each party, and when.
#[derive(Default)]
pub(super) struct LoggedRefusals(BTreeMap<Party, (AdmissionError, Duration)>);

impl LoggedRefusals {
    /// Returns whether to log this one.
    pub fn note(&mut self, party: Party, error: &AdmissionError, now: Duration) -> bool {
        let last = self.0.get(&party);
        let is_due = last.is_none_or(|(last, at)| last != error && now - *at >= LEAST_INTERVAL);
        if is_due {
            self.0.insert(party, (error.clone(), now));
        }
        is_due
    }

    pub fn forget(&mut self, party: Party) {
        self.0.remove(&party);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_reason_is_logged_once_and_changing_ones_once_a_second() {
        let errors = [AdmissionError::Handshake, AdmissionError::WrongKey(Party::Owner)];
        for (reasons, lines) in [(1, 1), (2, 10)] {
            let mut logged = LoggedRefusals::default();
            let attempts =
                (0..10_000).map(Duration::from_millis).zip(errors[..reasons].iter().cycle());
            let due = attempts.filter(|&(now, error)| logged.note(Party::Owner, error, now));
            assert_eq!(due.count(), lines);
        }
    }
}
