//! Rations handshakes. Hardware takes tens of milliseconds to make evidence, during which a replica
//! does nothing else, and a hostile host can ask for a handshake whenever it likes.

use std::collections::BTreeMap;
use std::time::Duration;

use recipe_attestation::Party;
use recipe_core::Entropy;

const INTERVAL: Duration = Duration::from_millis(500);
/// Enough for several changes of policy, or commands of the owner's, in a row.
const BURST: u32 = 12;

#[derive(Default)]
struct Ration {
    full_at: Duration,
    /// What the party's next hello has to be signed over, so that no replay is charged to it.
    cookie: Option<u64>,
}

/// `None` where evidence is free.
pub(super) struct Rations(Option<BTreeMap<Party, Ration>>);

impl Rations {
    pub fn new(is_evidence_dear: bool) -> Self {
        Rations(is_evidence_dear.then(BTreeMap::new))
    }

    fn of(&mut self, party: Party) -> Option<&mut Ration> {
        Some(self.0.as_mut()?.entry(party).or_default())
    }

    pub fn has(&mut self, party: Party, now: Duration) -> bool {
        self.of(party).is_none_or(|ration| ration.full_at + INTERVAL <= now + BURST * INTERVAL)
    }

    pub fn cookie(&mut self, party: Party, entropy: &mut Entropy) -> Option<u64> {
        Some(*self.of(party)?.cookie.get_or_insert_with(|| u64::from_le_bytes(entropy.bytes())))
    }

    pub fn take(&mut self, party: Party, now: Duration) {
        if let Some(ration) = self.of(party) {
            *ration = Ration { full_at: now.max(ration.full_at) + INTERVAL, cookie: None };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_party_gets_a_burst_and_then_a_trickle_whatever_the_others_do() {
        let (mut rations, greedy) = (Rations::new(true), Party::try_from(1).unwrap());
        let mut granted = 0;
        for now in (0..=10_000).map(Duration::from_millis) {
            if rations.has(greedy, now) {
                rations.take(greedy, now);
                granted += 1;
            }
            assert!(rations.has(Party::Owner, now));
        }
        assert_eq!(granted, BURST + 20);
    }
}
