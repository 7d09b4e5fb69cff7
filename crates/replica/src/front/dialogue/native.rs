//! The commands that `recipe-client` sends on its own behalf.

use recipe_core::{Access, Command};

use super::{Dialogue, Step, not_in_transaction};
use crate::front::classify::Native;
use crate::front::draft::Draft;
use crate::front::numbering::{Numbering, number};
use crate::state::NO_SESSION;
use crate::words::{SYNTAX_ERROR, is};

impl Dialogue {
    pub(super) fn native(
        &mut self,
        native: Native,
        command: Command,
        draft: &Draft,
    ) -> Result<Step, String> {
        let bulletin = draft.bulletin;
        let may_write = self.rights.as_ref().is_none_or(|rights| !rights.read_only);
        match native {
            _ if self.transaction.is_open => return Err(not_in_transaction(command)),
            Native::Hello => {
                self.wants_pulses = command.arguments().any(|word| is(word, "PULSE"));
                bulletin.greet(draft, self.own.after(draft.accesses.len()));
            }
            Native::Evidence => bulletin.show_evidence(self.reply(draft)),
            Native::Number | Native::Open if !bulletin.is_ordered => {
                return Err("ERR sessions need a protocol with a total order".into());
            }
            Native::Number => {
                let parsed = Numbering::parse(command, may_write);
                // Or one unit could have every replica copy a large kept reply thousands of times.
                let continues = parsed.as_ref().zip(self.numbering.as_ref());
                if !draft.accesses.is_empty()
                    && !continues.is_some_and(|(new, old)| new.continues(old))
                {
                    return Ok(Step::Wait);
                }
                // The commands behind a bad one must not run under the numbers of an earlier one.
                self.numbering = Some(Numbering::default());
                self.numbering = Some(parsed.ok_or(SYNTAX_ERROR)?);
                bulletin.name_coordinator(self.reply(draft));
            }
            Native::Open => return Ok(Step::OpenSession),
            // The loss of its session is how a client learns that positions may have started over.
            Native::Position if may_write && !self.may_log(Access::Write) => {
                return Err(NO_SESSION.into());
            }
            Native::Position => return Ok(Step::TellPosition),
            Native::Watch => {
                let mut arguments = command.arguments();
                let position = arguments.next().and_then(number).ok_or(SYNTAX_ERROR)?;
                self.check_room(command, draft)?;
                self.transaction.watch_since(position, arguments);
                self.reply(draft).status("OK");
            }
        }
        Ok(Step::Answered)
    }
}
