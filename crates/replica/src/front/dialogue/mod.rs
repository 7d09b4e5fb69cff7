//! What a connection's commands mean after those before them.
//!
//! The front answers some itself and queues some for a transaction. The rest join the unit.

mod control;
mod native;

use std::borrow::Cow;
use std::sync::Arc;

use recipe_core::{Access, Command, Internal, Reply};

use super::classify::{Class, Errand, Native, ask, classify, may_grow};
use super::draft::{Draft, UNIT_COMMANDS};
use super::errands::Profile;
use super::numbering::Numbering;
use super::replies::{OwnReplies, in_resp3, take_reply};
use super::resp;
use super::transaction::Transaction;
use crate::Rights;
use crate::state::{Holder, NO_SESSION};
use crate::words::{integer, quoted};

pub(super) enum Taken {
    Yes,
    /// It has to wait for the replies to the commands before it.
    InNextUnit,
}

/// What becomes of a command that does not join the unit as it is.
enum Step {
    Answered,
    Wait,
    AskPosition,
    Execute,
    TellPosition,
    OpenSession,
}

pub(super) struct Dialogue {
    profile: Profile,
    transaction: Transaction,
    own: OwnReplies,
    /// `None` for a client that may do everything.
    rights: Option<Arc<Rights>>,
    pub holder: Holder,
    /// `None` for a stock client.
    numbering: Option<Numbering>,
    /// The unit starts with a `WATCH`.
    asks_position: bool,
    pub has_quit: bool,
    /// Its client has asked for signs of life while it waits.
    pub wants_pulses: bool,
}

impl Dialogue {
    pub fn new(id: u64) -> Self {
        let (transaction, own, rights, holder, numbering) = Default::default();
        let profile = Profile::new(id);
        Dialogue {
            profile,
            transaction,
            own,
            rights,
            holder,
            numbering,
            asks_position: false,
            has_quit: false,
            wants_pulses: false,
        }
    }

    pub fn confine(&mut self, rights: Arc<Rights>) {
        self.rights = Some(rights).filter(|rights| **rights != Rights::default());
    }

    pub fn held_bytes(&self) -> usize {
        self.transaction.held_bytes() + self.own.bytes()
    }

    /// Takes a command that the parser has found.
    #[inline]
    pub fn take(&mut self, scanned: &[u8], draft: &mut Draft) -> Taken {
        if self.has_quit {
            return Taken::InNextUnit;
        }
        let start = draft.commands.len();
        let Some(command) = resp::translate(scanned, &mut draft.commands) else {
            return Taken::Yes;
        };
        let mut class = classify(command, draft.service, draft.store);
        if let Some(rights) = &self.rights {
            class = class.within(rights, command, draft.service);
        }
        if self.profile.has_no_database {
            class = class.without_store();
        }
        if draft.is_store_full {
            class = class.without_growth(command, draft.service);
        }
        match class {
            Class::Service(access) if !self.transaction.is_open && self.may_log(access) => {
                draft.forecast.add(command, access);
                self.join(access, start, draft);
                self.numbering.iter_mut().for_each(Numbering::advance);
                Taken::Yes
            }
            class => self.take_back(class, start, draft),
        }
    }

    /// A client that numbers its commands would send a write again, so it needs a session for one.
    #[inline]
    fn may_log(&self, access: Access) -> bool {
        access != Access::Write || self.numbering.as_ref().is_none_or(Numbering::has_session)
    }

    /// Has the draft's last command, which is at `start`, join the unit.
    #[inline]
    fn join(&self, mut access: Access, start: usize, draft: &mut Draft) {
        if let Some(numbering) = &self.numbering {
            access = numbering.label(self.holder, access, &mut draft.commands, start);
        }
        draft.accesses.push(access);
    }

    /// Takes the draft's last command, which is at `start`, out of it again, and deals with it.
    #[inline(never)]
    fn take_back(&mut self, class: Class, start: usize, draft: &mut Draft) -> Taken {
        let command = Command::all_in(&draft.commands[start..]).next().unwrap_or_default();
        let is_full =
            self.own.count() >= UNIT_COMMANDS || self.own.bytes() >= draft.limits.unit_bytes;
        let has_number = class != Class::Native(Native::Number);
        let step = if is_full { Step::Wait } else { self.step(class, command, draft) };
        draft.commands.truncate(start);
        match step {
            Step::Answered => {}
            Step::Wait => return Taken::InNextUnit,
            Step::AskPosition => {
                Internal::Position.append_to(&mut draft.commands);
                draft.accesses.push(Access::Read);
                self.asks_position = true;
            }
            Step::Execute => {
                let transaction = std::mem::take(&mut self.transaction);
                let access = transaction.append_to(&mut draft.commands);
                draft.forecast.add_transaction(transaction.commands(), access);
                self.join(access, start, draft);
            }
            Step::TellPosition => {
                Internal::Position.append_to(&mut draft.commands);
                draft.accesses.push(Access::Read);
            }
            Step::OpenSession => {
                Internal::Open(&self.holder).append_to(&mut draft.commands);
                draft.accesses.push(Access::Write);
            }
        }
        self.numbering.iter_mut().filter(|_| has_number).for_each(Numbering::advance);
        Taken::Yes
    }

    fn step(&mut self, class: Class, command: Command, draft: &Draft) -> Step {
        let outcome = match class {
            Class::Refused(text) => Err(text),
            Class::Control(control) => self.control(control, command, draft),
            Class::Errand(errand) => self.errand(errand, command, draft),
            Class::Native(native) => self.native(native, command, draft),
            Class::Service(_) if !self.transaction.is_open => Err(NO_SESSION.into()),
            Class::Service(Access::None) => ask(draft.service, command, draft.store)
                .and_then(|reply| self.queue_reply(&reply, draft)),
            Class::Service(access) => self.check_room(command, draft).map(|()| {
                self.transaction.queue(command, access);
                self.transaction.may_grow |= may_grow(command, access, draft.service);
                self.say("QUEUED", draft)
            }),
        };
        outcome.unwrap_or_else(|text| self.refuse(command, text, draft))
    }

    fn reply(&mut self, draft: &Draft) -> Reply<'_> {
        Reply::new(self.own.after(draft.accesses.len()))
    }

    fn say(&mut self, status: &str, draft: &Draft) -> Step {
        self.reply(draft).status(status);
        Step::Answered
    }

    fn complain(&mut self, text: &str, draft: &Draft) -> Step {
        self.reply(draft).error(text);
        Step::Answered
    }

    fn refuse(&mut self, command: Command, mut text: String, draft: &Draft) -> Step {
        if command.is("EXEC") {
            self.transaction = Transaction::default();
            let cause = text.strip_prefix("ERR ").unwrap_or(&text);
            text = format!("EXECABORT Transaction discarded because of: {cause}");
        }
        // A client that pipelines has sent the transaction that relies on these keys already.
        let is_lost_watch =
            command.is("WATCH") && command.exactly::<0>().is_none() || command.is("RECIPE.WATCH");
        self.transaction.is_spoilt |= self.transaction.is_open || is_lost_watch;
        self.complain(&text, draft)
    }

    fn errand(&mut self, errand: Errand, command: Command, draft: &Draft) -> Result<Step, String> {
        if self.transaction.is_open && errand != Errand::Quit {
            // Its reply is made now, so it may change nothing.
            if matches!(errand, Errand::Hello | Errand::Client) {
                return Err(not_in_transaction(command));
            }
            let mut reply = Vec::new();
            self.profile.run(errand, command, draft.service, &mut reply);
            self.transaction.is_spoilt |= self.profile.has_no_database;
            return self.queue_reply(&reply, draft);
        }
        let is_first = draft.accesses.is_empty() && self.own.count() == 0;
        if matches!(errand, Errand::Hello | Errand::Quit) && !is_first {
            return Ok(Step::Wait);
        }
        self.profile.run(errand, command, draft.service, self.own.after(draft.accesses.len()));
        self.has_quit = errand == Errand::Quit;
        Ok(Step::Answered)
    }

    /// Like [`complete`](Self::complete), for the replies to only the first `count` of the commands.
    pub fn complete_part<'a>(&mut self, replies: &'a [u8], count: usize) -> Cow<'a, [u8]> {
        if count == 0 {
            return replies.into();
        }
        let later = self.own.split_off(count);
        let replies = self.complete(replies, false);
        self.own = later;
        replies
    }

    /// Turns the replies to a unit into those to all the commands that were taken with it.
    #[inline]
    pub fn complete<'a>(&mut self, replies: &'a [u8], has_failed: bool) -> Cow<'a, [u8]> {
        let mut replies = Cow::from(replies);
        if std::mem::take(&mut self.asks_position) {
            let mut rest = &*replies;
            let position = take_reply(&mut rest).trim_ascii_end().strip_prefix(b":");
            let position = position.and_then(integer).map(i64::cast_unsigned);
            self.transaction.place(position);
            if position.is_some() {
                replies = [b"+OK\r\n", rest].concat().into();
            }
        }
        if self.own.count() > 0 {
            replies = std::mem::take(&mut self.own).weave(&replies, has_failed).into();
        }
        match self.profile.speaks_resp3.then(|| in_resp3(&replies)).flatten() {
            Some(translated) => translated.into(),
            None => replies,
        }
    }
}

fn not_in_transaction(command: Command) -> String {
    let name = quoted(&command.name().to_ascii_lowercase());
    format!("ERR Command {name} not allowed inside a transaction")
}
