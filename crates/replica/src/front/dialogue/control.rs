//! `MULTI`, `EXEC` and the other commands that shape a transaction.

use recipe_core::{Access, Command};

use super::{Dialogue, Step, not_in_transaction};
use crate::front::classify::{Control, STORE_IS_FULL};
use crate::front::draft::Draft;
use crate::front::transaction::Transaction;
use crate::limits::MAX_WORDS;
use crate::state::NO_SESSION;

impl Dialogue {
    /// Counts a command towards the transaction's limits, if it is within them.
    pub(super) fn check_room(&mut self, command: Command, draft: &Draft) -> Result<(), String> {
        self.check_size(command.encoded_bytes(), 1 + command.arguments().count(), draft)
    }

    fn check_size(&mut self, bytes: usize, words: usize, draft: &Draft) -> Result<(), String> {
        let most_bytes = draft.limits.command_bytes;
        let limit = if self.transaction.held_bytes() + bytes > most_bytes {
            format!("{most_bytes} bytes")
        } else if self.transaction.words + words > MAX_WORDS {
            format!("{MAX_WORDS} words")
        } else {
            self.transaction.words += words;
            return Ok(());
        };
        Err(format!(
            "ERR a transaction may have at most {limit}, with its watched keys; split it up"
        ))
    }

    pub(super) fn queue_reply(&mut self, reply: &[u8], draft: &Draft) -> Result<Step, String> {
        self.check_size(reply.len(), 1, draft)?;
        self.transaction.queue_reply(reply);
        Ok(self.say("QUEUED", draft))
    }

    pub(super) fn control(
        &mut self,
        control: Control,
        command: Command,
        draft: &Draft,
    ) -> Result<Step, String> {
        Ok(match (control, self.transaction.is_open) {
            (Control::Multi | Control::Watch, true) => return Err(not_in_transaction(command)),
            (Control::Multi, false) => {
                self.transaction.is_open = true;
                self.say("OK", draft)
            }
            // A position lies between entries, so it has to come before all that its unit does.
            (Control::Watch, false) if !draft.accesses.is_empty() => Step::Wait,
            (Control::Watch, false) => {
                self.check_room(command, draft)?;
                self.transaction.watch(command);
                Step::AskPosition
            }
            (Control::Unwatch, true) => self.queue_reply(b"+OK\r\n", draft)?,
            (Control::Unwatch, false) | (Control::Discard, true) => {
                self.transaction = Transaction::default();
                self.say("OK", draft)
            }
            (Control::Discard, false) => self.complain("ERR DISCARD without MULTI", draft),
            (Control::Exec, false) => self.complain("ERR EXEC without MULTI", draft),
            (Control::Exec, true) if self.transaction.is_spoilt => {
                self.transaction = Transaction::default();
                self.complain("EXECABORT Transaction discarded because of previous errors.", draft)
            }
            (Control::Exec, true) if self.transaction.awaits_position() => Step::Wait,
            (Control::Exec, true) if self.transaction.writes() && !self.may_log(Access::Write) => {
                self.transaction = Transaction::default();
                self.complain(NO_SESSION, draft)
            }
            (Control::Exec, true) if draft.is_store_full && self.transaction.may_grow => {
                return Err(STORE_IS_FULL.into());
            }
            (Control::Exec, true) => Step::Execute,
        })
    }
}
