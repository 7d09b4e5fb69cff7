//! The MAC addresses that ARP has found.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use crate::datagram::packet::Mac;

const MAX_NEIGHBOURS: usize = 256;
const ASK_AGAIN: Duration = Duration::from_millis(100);
const WARN_AT_REQUEST: u64 = 50;
/// How long a neighbour's new card goes unnoticed, if its announcement is lost.
const CONFIRM_AFTER: Duration = Duration::from_secs(2);

/// Only those that we send to are listed, so unasked ARP packets take no room.
#[derive(Default)]
pub struct Neighbours(BTreeMap<Ipv4Addr, Neighbour>);

struct Neighbour {
    mac: Option<Mac>,
    ask_at: Instant,
    requests: u64,
}

impl Neighbours {
    /// The MAC address last heard for `ip`. Calls `ask` when it is time for a request.
    pub fn find(&mut self, ip: Ipv4Addr, now: Instant, ask: impl FnOnce()) -> Option<Mac> {
        if self.0.len() == MAX_NEIGHBOURS && !self.0.contains_key(&ip) {
            let worth = |ip: &&Ipv4Addr| (self.0[ip].mac.is_some(), self.0[ip].ask_at);
            let least = *self.0.keys().min_by_key(worth)?;
            self.0.remove(&least);
        }
        let neighbour =
            self.0.entry(ip).or_insert(Neighbour { mac: None, ask_at: now, requests: 0 });
        if now >= neighbour.ask_at {
            neighbour.ask_at =
                now + if neighbour.mac.is_some() { CONFIRM_AFTER } else { ASK_AGAIN };
            neighbour.requests += 1;
            if neighbour.mac.is_none() && neighbour.requests == WARN_AT_REQUEST {
                tracing::warn!(
                    "{ip} does not answer ARP; if it is up, check the device and the gateway"
                );
            }
            ask();
        }
        neighbour.mac
    }

    /// Returns whether this is the first that is known of a neighbour.
    pub fn learn(&mut self, ip: Ipv4Addr, mac: Mac) -> bool {
        self.0.get_mut(&ip).is_some_and(|neighbour| neighbour.mac.replace(mac).is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowd_that_does_not_answer_displaces_no_neighbour_that_did() {
        let (mut neighbours, now, peer) =
            (Neighbours::default(), Instant::now(), Ipv4Addr::from(0));
        assert!(!neighbours.learn(peer, [2; 6]));
        assert_eq!(neighbours.find(peer, now, || ()), None);
        assert!(neighbours.learn(peer, [2; 6]));
        for stranger in 1..1000 {
            neighbours.find(stranger.into(), now + ASK_AGAIN, || ());
        }
        assert_eq!(neighbours.0.len(), MAX_NEIGHBOURS);
        assert_eq!(neighbours.find(peer, now, || panic!("it has just asked")), Some([2; 6]));
    }
}
