//! The way to one other member, for one view.

use recipe_attestation::Incarnation;
use recipe_core::Seat;

use crate::Limits;
use crate::links::{Link, Links, Outbox};
use crate::surroundings::Surroundings;

pub(super) struct Way {
    seat: Seat,
    incarnation: Incarnation,
    /// `None` once something was lost on the way. Nothing more is sent then, so that to the
    /// protocol this member has merely fallen silent, and only a new view mends it.
    outbox: Option<Outbox>,
    /// The link that has carried this view's messages.
    link: Option<u64>,
}

impl Way {
    pub fn new(seat: Seat, incarnation: Incarnation) -> Self {
        Way { seat, incarnation, outbox: Some(Outbox::default()), link: None }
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

    pub fn push(&mut self, parts: &[&[u8]]) {
        if let Some(outbox) = &mut self.outbox {
            outbox.push(parts);
        }
    }

    /// Seals what the link takes. Returns whether that has made room where there was none.
    pub fn flush(&mut self, max_bytes: usize, env: &mut Surroundings) -> bool {
        let was_full = self.room(&env.limits) == 0;
        let link = self.link(&mut env.links);
        let Some(outbox) = &mut self.outbox else { return false };
        let is_relinked = self.link.is_some() && self.link != link.as_ref().map(|link| link.id);
        if is_relinked || outbox.bytes() > max_bytes {
            env.counters.broken_lanes += 1;
            self.outbox = None;
        } else if let Some(link) = link.filter(|_| outbox.bytes() > 0) {
            self.link = Some(link.id);
            link.send_protocol(outbox, env.now);
        }
        was_full && self.room(&env.limits) > 0
    }
}
