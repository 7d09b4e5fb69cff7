//! The way to one other member, for one view.

use std::time::Duration;

use bytes::Bytes;
use recipe_attestation::Incarnation;
use recipe_core::Seat;

use crate::Limits;
use crate::clock::time_unchanged;
use crate::links::{Link, Links, Outbox, Traffic};
use crate::surroundings::Surroundings;

/// A frame of 64 KiB takes this long when seven seats share 20 Mbit/s, with time to spare.
const TIME_FOR_A_FRAME: Duration = Duration::from_millis(400);

pub(super) struct Way {
    seat: Seat,
    incarnation: Incarnation,
    /// `None` once something was lost on the way. Nothing more is sent then, so that to the
    /// protocol this member has merely fallen silent, and only a new view mends it.
    outbox: Option<Outbox>,
    /// The link that has carried this view's messages.
    link: Option<u64>,
    /// How much has arrived by that link, and the tick at which that last changed.
    received: (u64, Duration),
}

impl Way {
    pub fn new(seat: Seat, incarnation: Incarnation) -> Self {
        Way {
            seat,
            incarnation,
            outbox: Some(Outbox::default()),
            link: None,
            received: (0, Duration::ZERO),
        }
    }

    pub fn link<'a>(&self, links: &'a mut Links) -> Option<&'a mut Link> {
        links.seat(self.seat).filter(|link| link.incarnation == self.incarnation)
    }

    pub fn is_broken(&self) -> bool {
        self.outbox.is_none()
    }

    pub fn buffered_bytes(&self) -> usize {
        self.outbox.as_ref().map_or(0, Outbox::bytes)
    }

    pub fn room(&self, limits: &Limits) -> usize {
        self.outbox.as_ref().map_or(0, |outbox| limits.window_bytes.saturating_sub(outbox.bytes()))
    }

    /// Sends the message that is `head` followed by `body`.
    pub fn push(&mut self, head: &[u8], body: &Bytes) {
        if let Some(outbox) = &mut self.outbox {
            outbox.push_shared(head, body);
        }
    }

    /// Whether a message from the member is on its way in. Call it once a tick.
    pub fn is_arriving(&mut self, env: &mut Surroundings) -> bool {
        let traffic = self.link(&mut env.links).map(|link| link.protocol_traffic());
        let Traffic { received_bytes, has_message, has_input, is_within_large_message, .. } =
            traffic.unwrap_or_default();
        let quiet_for = time_unchanged(&mut self.received, received_bytes, env.now);
        let pause = if is_within_large_message { TIME_FOR_A_FRAME } else { Duration::ZERO };
        has_message || has_input && quiet_for <= pause
    }

    /// Seals what the link takes. Returns whether that has made room where there was none.
    pub fn flush(&mut self, max_bytes: usize, env: &mut Surroundings) -> bool {
        let was_full = self.room(&env.limits) == 0;
        let link = self.link(&mut env.links);
        let Some(outbox) = &mut self.outbox else { return false };
        let is_relinked = self.link.is_some() && self.link != link.as_ref().map(|link| link.id);
        if is_relinked || outbox.bytes() > max_bytes {
            let cause = if is_relinked { "its link was replaced" } else { "too much waits for it" };
            tracing::info!("gave up on reaching seat {} in this view: {cause}", self.seat);
            env.counters.broken_lanes += 1;
            self.outbox = None;
        } else if let Some(link) = link.filter(|_| outbox.bytes() > 0) {
            self.link = Some(link.id);
            link.send_protocol(outbox, env.now);
        }
        was_full && self.room(&env.limits) > 0
    }
}
