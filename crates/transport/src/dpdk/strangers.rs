//! Rations what comes in clear from addresses that are no seat's.
//!
//! Datagrams can claim any number of senders, and a replica looks at the handshakes of only so many
//! routes in one tick. Unless strangers get just a part of those, a flood takes them all.

use std::net::SocketAddrV4;
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_millis(40);
const ADDRESSES_PER_PERIOD: usize = 16;

pub struct Strangers {
    heard: Vec<SocketAddrV4>,
    since: Instant,
}

impl Strangers {
    pub fn new(now: Instant) -> Self {
        Strangers { heard: Vec::new(), since: now }
    }

    pub fn may_hear(&mut self, from: SocketAddrV4, now: Instant) -> bool {
        if now - self.since >= PERIOD {
            *self = Strangers::new(now);
        }
        if self.heard.len() < ADDRESSES_PER_PERIOD && !self.heard.contains(&from) {
            self.heard.push(from);
        }
        self.heard.contains(&from)
    }
}
