//! What a seat tells `recipe-client` about itself.

use recipe_core::{Command, Reply, Seat};

use super::classify::{Class, Errand, classify};
use super::draft::Draft;
use super::evidence::Evidence;

/// The commands that change what later ones on their connection mean, unless a service has them.
const STATEFUL: [&str; 7] = ["MULTI", "EXEC", "DISCARD", "WATCH", "UNWATCH", "HELLO", "QUIT"];

pub(super) struct Bulletin {
    /// The protocol has a total order, and so has sessions.
    pub is_ordered: bool,
    pub is_active: bool,
    pub coordinator: Option<Seat>,
    /// 0 until the seat has a view.
    pub generation: u64,
    pub evidence: Evidence,
}

impl Bulletin {
    pub fn name_coordinator(&self, reply: Reply) {
        reply.integer(self.coordinator.map_or(0, |seat| seat.number().into()));
    }

    /// Answers `RECIPE.HELLO`. Later releases may add to the end of the list.
    pub fn greet(&self, draft: &Draft, out: &mut Vec<u8>) {
        Reply::new(out).start_list(6);
        Reply::new(out).integer(self.is_ordered.into());
        Reply::new(out).integer(self.is_active.into());
        self.name_coordinator(Reply::new(out));
        Reply::new(out).integer(draft.limits.command_bytes as i64);
        let is_ours = |name: &&str| {
            let bytes = Command::encode(&[name.as_bytes()]);
            Command::all_in(&bytes).any(|command| {
                matches!(
                    classify(command, draft.service, draft.store),
                    Class::Control(_)
                        | Class::Errand(Errand::Hello | Errand::Quit)
                        | Class::Refused(_)
                )
            })
        };
        Reply::new(out).status(&STATEFUL.into_iter().filter(is_ours).collect::<Vec<_>>().join(" "));
        Reply::new(out).integer(self.generation.cast_signed());
    }

    /// Answers `RECIPE.EVIDENCE`.
    pub fn show_evidence(&self, reply: Reply) {
        match self.evidence.get() {
            Ok(evidence) => reply.bytes(evidence),
            Err(error) => reply.error(&format!("ERR this seat cannot make evidence: {error}")),
        }
    }
}
