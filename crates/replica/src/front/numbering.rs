//! The numbers that a client with a session gives its commands.

use recipe_core::{Access, Command, Internal};

use crate::state::{Holder, Label, SessionId};
use crate::wire;
use crate::words::is;

/// Where a connection stands since its last `RECIPE.NUMBER`. The default refuses every write.
#[derive(Default)]
pub(super) struct Numbering {
    session: Option<SessionId>,
    next: u64,
    answered: u64,
    /// Reads go through the log too, so that a repeat cannot see the writes behind it.
    logs_reads: bool,
    scratch: Vec<u8>,
}

pub(super) fn number(word: &[u8]) -> Option<u64> {
    str::from_utf8(word).ok()?.parse().ok()
}

impl Numbering {
    /// Reads `RECIPE.NUMBER session next answered WRITES|ALL`, where `-` stands for no session.
    pub fn parse(command: Command, may_write: bool) -> Option<Self> {
        let [session, next, answered, logged] = command.exactly()?;
        let session = if session == b"-" { None } else { Some(SessionId::parse(session)?) };
        let (next, answered, logs_reads) = (number(next)?, number(answered)?, is(logged, "ALL"));
        let session = session.filter(|_| may_write);
        (logs_reads || is(logged, "WRITES")).then(|| Numbering {
            session,
            next,
            answered,
            logs_reads,
            scratch: Vec::new(),
        })
    }

    pub fn has_session(&self) -> bool {
        self.session.is_some()
    }

    pub fn advance(&mut self) {
        self.next = self.next.saturating_add(1);
    }

    /// Labels the last of `commands`, which is at `start`, if it goes through the log. Returns the
    /// access that it then has.
    pub fn label(
        &mut self,
        holder: Holder,
        access: Access,
        commands: &mut Vec<u8>,
        start: usize,
    ) -> Access {
        let reads = access == Access::Read;
        let is_logged = access == Access::Write || reads && self.logs_reads;
        let Some(session) = self.session.filter(|_| is_logged) else { return access };
        let label = Label { holder, session, number: self.next, answered: self.answered, reads };
        self.scratch.clear();
        wire::encode_into(&label, &mut self.scratch);
        Internal::label_last(&self.scratch, commands, start);
        Access::Write
    }
}
