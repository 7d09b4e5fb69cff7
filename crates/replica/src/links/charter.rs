//! Keeps the charter that links are admitted by up to date, and passes it on.

use recipe_attestation::{Charter, Party, SignedCharter};
use recipe_core::Seats;

use super::{Links, Peer};
use crate::wire::{Control, Edition};

impl Links {
    pub fn charter(&self) -> &Charter {
        self.admission().charter()
    }

    pub fn edition(&self) -> Edition {
        Edition { version: self.charter().version, is_announced: self.greeter.is_announced }
    }

    pub fn listed_seats(&self) -> Seats {
        self.charter().listed_seats()
    }

    /// Takes on a charter unless ours is later, and drops the links that it does not admit.
    pub fn adopt_charter(&mut self, charter: SignedCharter, is_announced: bool) {
        let old = self.charter().clone();
        let edition = Edition { version: charter.charter().version, is_announced };
        let is_later = edition > self.edition() || is_announced && edition == self.edition();
        if !is_later || !self.greeter.admission.amend(charter) {
            return;
        }
        self.greeter.is_announced = is_announced;
        let admission = &self.greeter.admission;
        let new = admission.charter();
        self.charter_changes += u64::from(*new != old);
        self.is_superseded |= self.has_met_anyone
            && admission.party() != Party::Owner
            && new.rotation() != old.rotation()
            && !new.rotation().survivors.contains(&admission.incarnation());
        if new.admits_like(&old) {
            self.links.retain(|link| new.key_of(link.peer) == old.key_of(link.peer));
        } else {
            self.end_all_links();
        }
    }

    /// Everyone has to be admitted again. Each is told why, so that it does not wait to find out.
    fn end_all_links(&mut self) {
        let farewell = self.charter_message();
        self.greeter.start_over();
        for mut link in self.links.drain(..) {
            link.send(&farewell);
            self.greeter.frames.extend(link.frames.pop_back());
        }
    }

    fn charter_message(&self) -> Control {
        let charter = Box::new(self.admission().signed_charter().clone());
        Control::Charter { charter, is_announced: self.greeter.is_announced }
    }

    /// Sends our charter to a peer that has an earlier one.
    pub fn share_charter(&mut self, with: Peer, theirs: Edition) {
        if theirs < self.edition() {
            self.reply(with, &self.charter_message());
        }
    }

    /// The charter, if it has changed since the last call.
    pub fn poll_charter(&mut self) -> Option<SignedCharter> {
        let polled = std::mem::replace(&mut self.changes_polled, self.charter_changes);
        (polled != self.charter_changes).then(|| self.admission().signed_charter().clone())
    }
}
