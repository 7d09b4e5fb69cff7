//! Rations handshakes. Hardware takes tens of milliseconds to make evidence, during which a replica
//! does nothing else, and a hostile host can ask for a handshake whenever it likes.

use std::collections::BTreeMap;
use std::time::Duration;

use recipe_attestation::Party;

const INTERVAL: Duration = Duration::from_millis(500);
/// Enough for several changes of policy, or commands of the owner's, in a row.
const BURST: u32 = 12;

/// When each party's ration is full again. `None` where evidence is free.
pub(super) struct Rations(Option<BTreeMap<Party, Duration>>);

impl Rations {
    pub fn new(is_evidence_dear: bool) -> Self {
        Rations(is_evidence_dear.then(BTreeMap::new))
    }

    pub fn has(&self, party: Party, now: Duration) -> bool {
        let full_at = self.0.as_ref().and_then(|rations| rations.get(&party));
        full_at.is_none_or(|&full_at| full_at + INTERVAL <= now + BURST * INTERVAL)
    }

    pub fn take(&mut self, party: Party, now: Duration) {
        if let Some(rations) = &mut self.0 {
            let full_at = rations.entry(party).or_default();
            *full_at = now.max(*full_at) + INTERVAL;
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
