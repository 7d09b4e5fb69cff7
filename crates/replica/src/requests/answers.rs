//! Turns units into replies, and hands those to the front.

use std::collections::BTreeMap;
use std::time::Duration;

use recipe_core::registers::Write;
use recipe_core::store::{StoreError, Value};
use recipe_core::{Access, Command, Internal, Register, Reply};

use crate::Limits;
use crate::front::{Front, Unit};
use crate::state::{Reader, Replies, Run, State};
use crate::words::quoted;

/// The buffer for replies keeps room for the longest value, but not for the longest reply.
const KEPT_BYTES: usize = 32 << 20;

/// Why a unit's commands get errors for replies.
#[derive(Clone, Copy)]
pub(super) enum Setback {
    TimedOut,
    /// This replica skipped over the unit's place in the log, or was readmitted without it.
    PlaceLost,
    Interrupted,
    RepliesTooLong,
    CrowdedOut,
}

impl Setback {
    fn write_reply(self, may_take_effect: bool, out: &mut Vec<u8>) {
        let cause = match self {
            Setback::TimedOut => "this replica could not reach a quorum in time",
            Setback::PlaceLost => "this replica fell behind",
            Setback::Interrupted => "the cluster changed its members",
            Setback::RepliesTooLong => "the replies to this pipeline are too long",
            Setback::CrowdedOut => "this seat is out of memory for replies",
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
    Store(Reader<'a>),
    /// Its batch is being applied.
    Run(&'a mut Run<'b>),
}

/// The replies to one unit.
#[derive(Default)]
pub(super) struct Finished {
    bytes: Vec<u8>,
    has_failed: bool,
}

impl Finished {
    pub fn deliver(&self, unit: &Unit, front: &mut Front) {
        match self.has_failed {
            true => front.answer_and_close(unit.connection, &self.bytes),
            false => front.answer(unit.connection, &self.bytes),
        }
    }
}

pub(super) struct Answers {
    replies: Finished,
    max_bytes: usize,
}

fn refuse_on_registers(command: Command, reply: Reply) {
    let name = match Internal::read(command) {
        Some(Internal::Position) => b"WATCH",
        Some(_) => &b"EXEC"[..],
        None => command.name(),
    };
    reply.error(&format!(
        "ERR {} with these arguments is not one read or write of one key, which is all that this cluster's protocol can do atomically; use a protocol with a total order: raft, chain or allconcur",
        quoted(name)
    ));
}

impl Answers {
    pub fn new(limits: &Limits) -> Self {
        Answers { replies: Finished::default(), max_bytes: 2 * limits.output_bytes }
    }

    fn deliver(&mut self, unit: &Unit, front: &mut Front) {
        self.replies.deliver(unit, front);
        self.replies.bytes.clear();
        self.replies.bytes.shrink_to(KEPT_BYTES);
        self.replies.has_failed = false;
    }

    /// Runs the unit's commands in order: each read sees exactly the writes before it.
    pub fn run(
        &mut self,
        unit: &Unit,
        mut source: Source,
        front: &mut Front,
    ) -> Result<(), StoreError> {
        let Finished { bytes: out, has_failed } = &mut self.replies;
        for (command, access) in unit.iter() {
            *has_failed |= out.len() > self.max_bytes;
            match (&mut source, access) {
                (Source::Run(run), Access::Write) => match run.next_write()? {
                    Some(reply) if !*has_failed => out.extend_from_slice(reply),
                    _ => Setback::RepliesTooLong.write_reply(true, out),
                },
                _ if *has_failed => Setback::RepliesTooLong.write_reply(false, out),
                (Source::Run(run), _) => run.reader().answer(command, out)?,
                (Source::Store(reader), _) => reader.answer(command, out)?,
            }
        }
        self.deliver(unit, front);
        Ok(())
    }

    /// Makes a unit's replies, to be delivered later. A read sees the unit's own last write to its
    /// key, or else the unsettled write that `next_read` returns for it, or else the store.
    pub fn run_on_registers<'a>(
        &mut self,
        unit: &Unit,
        State { service, store, .. }: &State,
        mut next_read: impl FnMut() -> Option<&'a Write>,
    ) -> Result<Finished, StoreError> {
        let (out, mut has_failed) = (&mut self.replies.bytes, false);
        let mut own = BTreeMap::new();
        for ((command, operation), &access) in unit.registers(&**service).zip(&unit.accesses) {
            let reads = !matches!(operation, None | Some(Register::Set(..)));
            let found = reads.then(&mut next_read).flatten();
            let recent = |key| {
                own.get(key).copied().or_else(|| match service.register(found?.command())? {
                    Register::Set(_, value) => Some(Some(value)),
                    _ => Some(None),
                })
            };
            let length = |key| {
                recent(key).map_or_else(|| store.get(key).map(Value::size), |it| it.map(<[_]>::len))
            };
            has_failed |= out.len() > self.max_bytes;
            let reply = Reply::new(out);
            match operation {
                _ if has_failed => {
                    Setback::RepliesTooLong.write_reply(access == Access::Write, out)
                }
                Some(Register::Get(key)) => match recent(key) {
                    Some(Some(value)) => reply.bytes(value),
                    None => match store.get(key) {
                        Some(value) => reply.value(value)?,
                        None => reply.nil(),
                    },
                    Some(None) => reply.nil(),
                },
                Some(Register::Exists(key) | Register::Del(key)) => {
                    reply.integer(length(key).is_some().into())
                }
                Some(Register::Length(key)) => reply.integer(length(key).unwrap_or(0) as i64),
                Some(Register::Type(key)) => reply.status(length(key).map_or("none", |_| "string")),
                Some(Register::Set(..)) => reply.status("OK"),
                None if access == Access::None => {
                    Reply::collect(out, |reply| service.read(command, store, reply))?
                }
                None => refuse_on_registers(command, reply),
            }
            match operation {
                Some(Register::Set(key, value)) => _ = own.insert(key, Some(value)),
                Some(Register::Del(key)) => _ = own.insert(key, None),
                _ => {}
            }
        }
        let bytes = out.clone();
        out.clear();
        Ok(Finished { bytes, has_failed })
    }

    /// Answers the units of a batch that was applied elsewhere. Their writes' replies may have been
    /// kept, but their reads have lost their places.
    pub fn recall(&mut self, units: &[Unit], kept: Option<&Replies>, front: &mut Front) {
        let mut kept = kept.into_iter().flat_map(Replies::iter);
        for unit in units {
            let Finished { bytes: out, has_failed } = &mut self.replies;
            for &access in &unit.accesses {
                match (access == Access::Write).then(|| kept.next()).flatten() {
                    Some(reply) if !*has_failed => out.extend_from_slice(reply),
                    _ => {
                        *has_failed = true;
                        Setback::PlaceLost.write_reply(access == Access::Write, out);
                    }
                }
            }
            self.deliver(unit, front);
        }
    }

    /// Fails a unit that cannot have taken effect, if its time is up. Returns whether it still waits.
    pub fn lets_wait(&mut self, unit: &Unit, now: Duration, front: &mut Front) -> bool {
        if now >= unit.deadline {
            self.fail(unit, Setback::TimedOut, false, front);
        }
        now < unit.deadline
    }

    /// Fails every command. Writes may still take effect if they were ever `submitted`.
    pub fn fail(&mut self, unit: &Unit, setback: Setback, submitted: bool, front: &mut Front) {
        for &access in &unit.accesses {
            setback.write_reply(submitted && access == Access::Write, &mut self.replies.bytes);
        }
        self.replies.has_failed = true;
        self.deliver(unit, front);
    }
}
