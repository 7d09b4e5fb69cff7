//! Selective acknowledgements.

use recipe_core::ViewId;
use recipe_core::shield::Receiver;
use serde::{Deserialize, Serialize};

/// How many frames past a missing one an acknowledgement tells about.
const ACKED_AHEAD: u64 = u128::BITS as u64;

/// What has arrived on a lane.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Ack {
    pub view: ViewId,
    /// Every frame before this one.
    next: u64,
    /// Bit n: frame `next + n`.
    early: u128,
    /// The latest frame that came early, which may be past those bits; or 0.
    latest: u64,
}

impl Ack {
    pub fn of(receiver: &Receiver) -> Self {
        let next = receiver.counter();
        let ahead = receiver.early().map(|counter| counter - next);
        let early = ahead.take_while(|&ahead| ahead < ACKED_AHEAD).map(|ahead| 1 << ahead).sum();
        let latest = receiver.early().last().unwrap_or(0);
        Ack { view: receiver.view(), next, early, latest }
    }

    pub fn covers(&self, counter: u64) -> bool {
        counter
            .checked_sub(self.next)
            .is_none_or(|ahead| ahead < ACKED_AHEAD && self.early >> ahead & 1 == 1)
    }

    /// The frames before this one that it does not cover were overtaken. Of those past its bits it
    /// says nothing, and most of them have probably arrived.
    pub fn overtaken_before(&self) -> u64 {
        self.latest.min(self.next.saturating_add(ACKED_AHEAD))
    }
}
