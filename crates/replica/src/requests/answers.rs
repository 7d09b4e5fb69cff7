//! Turns units into replies, and hands those to the front.

use std::collections::BTreeMap;
use std::time::Duration;

use recipe_core::registers::Write;
use recipe_core::store::{StoreError, Value};
use recipe_core::{Access, Command, Internal, Register, Reply};

use crate::Limits;
use crate::front::{Front, Shortfall, Unit};
use crate::state::{REVOKED, Reader, Replies, Run, State};
use crate::words::quoted;

/// The buffer for replies keeps room for the longest value, but not for the longest reply.
const KEPT_BYTES: usize = 32 << 20;

/// A key of a few bytes costs a look-up, which takes as long as copying many more.
const COST_OF_A_COMMAND_BYTE: usize = 4;

/// Why a unit's commands get errors for replies.
#[derive(Clone, Copy, Debug)]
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
    Store(&'a State),
    /// Its batch is being applied.
    Run(&'a mut Run<'b>),
}

/// The replies to one unit.
#[derive(Default)]
pub(super) struct Finished {
    bytes: Vec<u8>,
    has_failed: bool,
    shortfall: Option<Shortfall>,
}

impl Finished {
    pub fn deliver(&self, unit: &Unit, front: &mut Front) {
        match self.has_failed {
            true => front.answer_and_close(unit.connection, &self.bytes),
            false => front.answer(unit, &self.bytes, self.shortfall),
        }
    }
}

impl Source<'_, '_> {
    fn reader(&self) -> Reader<'_> {
        match self {
            Source::Store(state) => state.reader(),
            Source::Run(run) => run.reader(),
        }
    }
}

pub(super) struct Answers {
    replies: Finished,
    limits: Limits,
    /// The work of the present share of this step, in bytes of replies.
    share_bytes: usize,
    /// How much of this step's replies was not foreseen.
    excess_bytes: usize,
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
        Answers { replies: Finished::default(), limits: *limits, share_bytes: 0, excess_bytes: 0 }
    }

    pub fn begin_step(&mut self) {
        self.excess_bytes = 0;
    }

    /// Entries and reads each have a share of a step to themselves, so that nothing can starve them.
    pub fn begin_share(&mut self) {
        self.share_bytes = 0;
    }

    /// Whether this share has had so many times the work that is enough for one step.
    pub fn has_filled_share(&self, times: usize) -> bool {
        self.share_bytes >= times * self.limits.step_reply_bytes()
    }

    /// Counts the replies that were made for a unit, and returns them.
    fn count(&mut self, unit: &Unit) -> &mut Finished {
        self.share_bytes += self.replies.bytes.len() + COST_OF_A_COMMAND_BYTE * unit.commands.len();
        self.excess_bytes += self.replies.bytes.len().saturating_sub(unit.foreseen_bytes());
        &mut self.replies
    }

    fn deliver(&mut self, unit: &Unit, front: &mut Front) {
        self.count(unit).deliver(unit, front);
        self.replies.bytes.clear();
        self.replies.bytes.shrink_to(KEPT_BYTES);
        (self.replies.has_failed, self.replies.shortfall) = (false, None);
    }

    /// Decides about the read at `place`, before which the unit's replies have outgrown the forecast, or
    /// which would make them, with its `value_bytes`. Values can grow while a unit waits.
    ///
    /// Reads after the unit's last write can as well run later. Those before it have to run in their
    /// places, and fail if this step or the clients' memory cannot take them.
    #[cold]
    fn judge_excess(&mut self, unit: &Unit, place: usize, value_bytes: usize, front: &Front) {
        let excess = self.replies.bytes.len() + value_bytes - unit.foreseen_bytes();
        if !unit.accesses[place..].contains(&Access::Write) {
            tracing::trace!(
                place,
                "handing reads back, since the replies are longer than foreseen"
            );
            self.replies.shortfall = Some(Shortfall { done: place, value_bytes });
        } else {
            let fits_step = self.excess_bytes + excess <= self.limits.output_bytes;
            self.replies.has_failed = !fits_step || !front.pool.has_room_for_replies();
        }
    }

    /// Whether to learn a value's length before reading it. That costs a second look-up for each key, so it
    /// waits for a sign of trouble.
    fn looks_ahead(&self, front: &Front) -> bool {
        self.excess_bytes > 0 || !front.pool.has_room_for_replies()
    }

    /// Returns whether the read at `place`, of about `value_bytes`, runs now.
    #[inline]
    fn may_read(&mut self, unit: &Unit, place: usize, value_bytes: usize, front: &Front) -> bool {
        let is_stopped = |replies: &Finished| replies.has_failed || replies.shortfall.is_some();
        if self.replies.bytes.len() + value_bytes > unit.foreseen_bytes()
            && !is_stopped(&self.replies)
        {
            self.judge_excess(unit, place, value_bytes, front);
        }
        !is_stopped(&self.replies)
    }

    /// Refuses a unit whose client the log's charter does not list. Returns whether it is listed.
    pub fn lets_in(&mut self, unit: &Unit, state: &State, front: &mut Front) -> bool {
        let is_listed = state.serves(&unit.holder);
        if !is_listed {
            unit.accesses.iter().for_each(|_| Reply::new(&mut self.replies.bytes).error(REVOKED));
            self.deliver(unit, front);
        }
        is_listed
    }

    /// Runs the unit's commands in order: each read sees exactly the writes before it.
    pub fn run(
        &mut self,
        unit: &Unit,
        mut source: Source,
        front: &mut Front,
    ) -> Result<(), StoreError> {
        let is_listed = match &source {
            Source::Store(state) => state.serves(&unit.holder),
            Source::Run(run) => run.serves(&unit.holder),
        };
        let looks_ahead = self.looks_ahead(front);
        for (place, (command, access)) in unit.iter().enumerate() {
            if let (Source::Run(run), Access::Write) = (&mut source, access) {
                let Finished { bytes: out, has_failed, shortfall } = &mut self.replies;
                match run.next_write()? {
                    reply if *has_failed => {
                        Setback::RepliesTooLong.write_reply(reply.is_some(), out)
                    }
                    Some(reply) => out.extend_from_slice(reply),
                    None => *shortfall = Some(Shortfall { done: place, value_bytes: 0 }),
                }
            } else if access == Access::Read && !is_listed {
                Reply::new(&mut self.replies.bytes).error(REVOKED);
            } else {
                let reader = source.reader();
                let value_bytes = if looks_ahead && access == Access::Read {
                    reader.bytes_read(command)
                } else {
                    0
                };
                if self.may_read(unit, place, value_bytes, front) {
                    reader.answer(command, &mut self.replies.bytes)?;
                } else if self.replies.has_failed {
                    Setback::RepliesTooLong.write_reply(false, &mut self.replies.bytes);
                }
            }
            if self.replies.shortfall.is_some() {
                break;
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
        state @ State { service, store, .. }: &State,
        front: &mut Front,
        mut next_read: impl FnMut() -> Option<&'a Write>,
    ) -> Result<Finished, StoreError> {
        let mut own = BTreeMap::new();
        let looks_ahead = self.looks_ahead(front);
        for (place, ((command, operation), &access)) in
            unit.registers(&**service).zip(&unit.accesses).enumerate()
        {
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
            // The forecast knew only the store, so an unsettled value is always looked at first.
            let value_bytes = match operation {
                Some(Register::Get(key)) if looks_ahead || found.is_some() => {
                    length(key).unwrap_or(0)
                }
                _ => 0,
            };
            let runs = access == Access::Write || self.may_read(unit, place, value_bytes, front);
            let Finished { bytes: out, has_failed, .. } = &mut self.replies;
            let reply = Reply::new(out);
            match operation {
                // The loop goes on, since `next_read` counts all the request's reads.
                _ if !runs && !*has_failed => {}
                _ if *has_failed => {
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
                None if access == Access::None => state.reader().answer(command, out)?,
                None => refuse_on_registers(command, reply),
            }
            match operation {
                Some(Register::Set(key, value)) => _ = own.insert(key, Some(value)),
                Some(Register::Del(key)) => _ = own.insert(key, None),
                _ => {}
            }
        }
        let Finished { bytes: out, has_failed, shortfall } = self.count(unit);
        front.pool.hold_replies(unit, out.len());
        let bytes = out.clone();
        out.clear();
        out.shrink_to(KEPT_BYTES);
        Ok(Finished { bytes, has_failed: std::mem::take(has_failed), shortfall: shortfall.take() })
    }

    /// Answers the units of a batch that was applied elsewhere. Their writes' replies may have been
    /// kept, but their reads have lost their places.
    pub fn recall(&mut self, units: &[Unit], kept: Option<&Replies>, front: &mut Front) {
        let mut kept = kept.into_iter().flat_map(Replies::iter);
        for unit in units {
            let Finished { bytes: out, has_failed, .. } = &mut self.replies;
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
        tracing::debug!(cause = ?setback, submitted, "failing a connection's {} commands", unit.accesses.len());
        for &access in &unit.accesses {
            setback.write_reply(submitted && access == Access::Write, &mut self.replies.bytes);
        }
        self.replies.has_failed = true;
        self.deliver(unit, front);
    }
}
