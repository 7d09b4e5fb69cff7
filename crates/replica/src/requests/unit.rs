//! What one connection has sent: the unit that is ordered, answered or failed as one.

use std::time::Duration;

use recipe_core::store::{Contents, StoreError};
use recipe_core::{Access, Command, Reply, Service};

use crate::Limits;
use crate::front::{ConnectionId, Front};
use crate::state::{Replies, Run};

pub(crate) struct Unit {
    pub connection: ConnectionId,
    pub commands: Vec<u8>,
    pub accesses: Vec<Access>,
    pub deadline: Duration,
}

impl Unit {
    fn iter(&self) -> impl Iterator<Item = (Command<'_>, Access)> {
        Command::all_in(&self.commands).zip(self.accesses.iter().copied())
    }

    pub fn has(&self, access: Access) -> bool {
        self.accesses.contains(&access)
    }

    pub fn writes(&self) -> impl Iterator<Item = Command<'_>> {
        self.iter().filter(|&(_, access)| access == Access::Write).map(|(command, _)| command)
    }
}

/// Why a unit's commands get errors for replies.
#[derive(Clone, Copy)]
pub(super) enum Setback {
    TimedOut,
    /// This replica skipped over the unit's place in the log, or was readmitted without it.
    PlaceLost,
    RepliesTooLong,
}

impl Setback {
    fn write_reply(self, may_take_effect: bool, out: &mut Vec<u8>) {
        let cause = match self {
            Setback::TimedOut => "this replica could not reach a quorum in time",
            Setback::PlaceLost => "this replica fell behind",
            Setback::RepliesTooLong => "the replies to this pipeline are too long",
        };
        Reply::new(out).error(&match may_take_effect {
            true => format!("UNKNOWN {cause}; the write may or may not take effect"),
            false => format!("TRYAGAIN {cause}"),
        });
    }
}

/// Where a unit's commands get their replies.
pub(super) enum Source<'a, 'b> {
    /// The unit only reads.
    Store(&'a Contents),
    /// Its batch is being applied.
    Run(&'a mut Run<'b>),
}

/// Turns units into replies, and hands those to the front.
pub(super) struct Answers {
    replies: Vec<u8>,
    max_bytes: usize,
}

impl Answers {
    pub fn new(limits: &Limits) -> Self {
        Answers { replies: Vec::new(), max_bytes: 2 * limits.output_bytes }
    }

    fn deliver(&mut self, unit: &Unit, has_failed: bool, front: &mut Front) {
        match has_failed {
            true => front.answer_and_close(unit.connection, &self.replies),
            false => front.answer(unit.connection, &self.replies),
        }
        self.replies.clear();
    }

    /// Runs the unit's commands in order: each read sees exactly the writes before it.
    pub fn run(
        &mut self,
        unit: &Unit,
        service: &dyn Service,
        mut source: Source,
        front: &mut Front,
    ) -> Result<(), StoreError> {
        let mut has_failed = false;
        for (command, access) in unit.iter() {
            has_failed |= self.replies.len() > self.max_bytes;
            let out = &mut self.replies;
            match (&mut source, access) {
                (Source::Run(run), Access::Write) => match run.next_write()? {
                    Some(reply) if !has_failed => out.extend_from_slice(reply),
                    _ => Setback::RepliesTooLong.write_reply(true, out),
                },
                _ if has_failed => Setback::RepliesTooLong.write_reply(false, out),
                (Source::Run(run), _) => service.read(command, run.contents(), Reply::new(out))?,
                (Source::Store(contents), _) => service.read(command, contents, Reply::new(out))?,
            }
        }
        self.deliver(unit, has_failed, front);
        Ok(())
    }

    /// Answers the units of a batch that was applied elsewhere. Their writes' replies may have been
    /// kept, but their reads have lost their places.
    pub fn recall(&mut self, units: &[Unit], kept: Option<&Replies>, front: &mut Front) {
        let mut kept = kept.into_iter().flat_map(Replies::iter);
        for unit in units {
            let mut has_failed = false;
            for &access in &unit.accesses {
                match (access == Access::Write).then(|| kept.next()).flatten() {
                    Some(reply) if !has_failed => self.replies.extend_from_slice(reply),
                    _ => {
                        has_failed = true;
                        Setback::PlaceLost.write_reply(access == Access::Write, &mut self.replies);
                    }
                }
            }
            self.deliver(unit, has_failed, front);
        }
    }

    /// Fails every command. Writes may still take effect if they were ever `submitted`.
    pub fn fail(&mut self, unit: &Unit, setback: Setback, submitted: bool, front: &mut Front) {
        for &access in &unit.accesses {
            setback.write_reply(submitted && access == Access::Write, &mut self.replies);
        }
        self.deliver(unit, true, front);
    }
}
