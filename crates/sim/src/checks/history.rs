//! Everything that clients asked and were told, and where replicas ran it.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use recipe_core::audit::IssuedWrite;
use recipe_core::{Index, Seat, Slot, ViewId};

use super::witness::{Execution, digest, number};
use super::{Guarantee, Violation, linearizability, marked, sequential};
use crate::operation::filler;
use crate::trace::stamp;
use crate::{Op, Outcome, ServiceKind};

/// One operation.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub op: Op,
    pub seat: Seat,
    pub connection: usize,
    pub called_at: Duration,
    pub answer: Option<(Duration, Outcome)>,
    pub applied: Option<Applied>,
    /// On registers: the slot that a write was last given, and its turn among all writes.
    pub issued: Option<(ViewId, Slot, usize)>,
    /// It got `OOM`, `NOPERM` or `NOAUTH`, and so must have had no effect.
    pub is_refused: bool,
    /// Its client had no right to it.
    pub is_forbidden: bool,
}

/// The first time that any replica applied a write.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Applied {
    pub index: Index,
    /// Later for each write, if only by a nanosecond.
    pub at: Duration,
    /// How many cold starts had happened by then.
    pub cold_starts: u64,
}

impl Record {
    pub fn new(op: Op, seat: Seat, connection: usize, called_at: Duration) -> Self {
        Record {
            op,
            seat,
            connection,
            called_at,
            answer: None,
            applied: None,
            issued: None,
            is_refused: false,
            is_forbidden: false,
        }
    }

    /// When and how it succeeded, if it did.
    pub fn success(&self) -> Option<&(Duration, Outcome)> {
        self.answer.as_ref().filter(|(_, outcome)| outcome.is_ok() && !self.is_refused)
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Record { op, seat, connection, called_at, answer, applied, .. } = self;
        write!(f, "{}: connection {connection} to seat {seat} sends {op}", stamp(*called_at))?;
        match answer {
            Some((at, outcome)) => write!(f, ", and gets {outcome} at {}", stamp(*at))?,
            None => write!(f, ", and gets no answer")?,
        }
        applied.map_or(Ok(()), |Applied { index, .. }| write!(f, " (entry {index})"))
    }
}

#[derive(Default)]
pub(crate) struct History {
    pub records: Vec<Record>,
    service: Option<ServiceKind>,
    pub cold_starts: u64,
    issues: usize,
    /// When the latest execution happened.
    executed_at: Duration,
    /// The operations in each entry, in order.
    entries: BTreeMap<Index, Vec<usize>>,
    /// For each process: the entry that it is applying, and how many of its writes have run.
    applying: BTreeMap<usize, (Index, usize)>,
    /// For each process and connection: the last operation that ran.
    latest: BTreeMap<(usize, usize), usize>,
}

impl History {
    pub fn new(service: Option<ServiceKind>) -> Self {
        History { service, ..History::default() }
    }

    /// The first of `operations` is the offending one.
    fn violation(&self, guarantee: Guarantee, summary: String, operations: &[usize]) -> Violation {
        let others = operations[1..].iter().map(|&number| self.records[number].to_string());
        let evidence = others.chain([marked(&self.records[operations[0]])]).collect();
        Violation { evidence, ..Violation::new(guarantee, summary) }
    }

    /// A disagreement with what was applied before a cold start means that the cold start lost it.
    fn disagreement(&self, summary: String, earlier: usize, operations: &[usize]) -> Violation {
        let is_older = self.records[earlier]
            .applied
            .is_some_and(|applied| applied.cold_starts < self.cold_starts);
        self.violation(
            if is_older { Guarantee::Durable } else { Guarantee::Linearizable },
            summary,
            operations,
        )
    }

    /// Whether a write runs in an entry that is known without it.
    pub fn is_disputed(&self, execution: &Execution) -> bool {
        let entry = execution.index.and_then(|index| self.entries.get(&index));
        entry.is_some_and(|operations| !operations.contains(&execution.operation))
    }

    pub fn note_execution(
        &mut self,
        Execution { process, operation, index }: Execution,
        now: Duration,
    ) -> Result<(), Violation> {
        self.executed_at = self.executed_at.max(now) + Duration::from_nanos(1);
        let Some(record) = self.records.get(operation) else {
            return Err(Violation::new(
                Guarantee::Linearizable,
                "a replica ran a command that nobody sent",
            ));
        };
        match self.latest.insert((process, record.connection), operation) {
            Some(last) if last == operation && index.is_some() => Err(self.violation(
                Guarantee::ExactlyOnce,
                "a replica ran a write twice".into(),
                &[operation],
            )),
            Some(last) if last > operation && record.applied.is_some() => Err(self.violation(
                Guarantee::ExactlyOnce,
                "a replica ran a write again, after later ones".into(),
                &[operation, last],
            )),
            Some(last) if last >= operation => {
                let summary = "a replica ran a connection's commands out of order".into();
                Err(self.violation(Guarantee::Linearizable, summary, &[operation, last]))
            }
            _ => index.map_or(Ok(()), |index| self.note_write(process, operation, index)),
        }
    }

    pub fn note_issue(&mut self, write: &IssuedWrite) -> Result<(), Violation> {
        let operation = number(&write.name);
        let Some(record) = self.records.get_mut(operation) else { return Ok(()) };
        self.issues += 1;
        record.issued = Some((write.view, write.slot, self.issues));
        if record.applied.is_some() {
            let summary = "a write that had taken effect was sent again".into();
            return Err(self.violation(Guarantee::ExactlyOnce, summary, &[operation]));
        }
        Ok(())
    }

    fn note_write(
        &mut self,
        process: usize,
        operation: usize,
        index: Index,
    ) -> Result<(), Violation> {
        let applying = self.applying.entry(process).or_default();
        let place = if applying.0 == index { applying.1 } else { 0 };
        *applying = (index, place + 1);

        let applied = Applied { index, at: self.executed_at, cold_starts: self.cold_starts };
        let first_index = self.records[operation].applied.get_or_insert(applied).index;
        if first_index != index {
            let summary = format!(
                "replicas disagree: one applied a write at entry {first_index}, another at entry {index}"
            );
            return Err(self.disagreement(summary, operation, &[operation]));
        }
        let entry = self.entries.entry(index).or_default();
        match entry.get(place) {
            None => entry.push(operation),
            Some(&other) if other == operation => {}
            Some(&other) => {
                return Err(self.disagreement(
                    format!("replicas disagree about entry {index}"),
                    other,
                    &[operation, other],
                ));
            }
        }
        self.check_refusal(operation)
    }

    fn check_refusal(&self, operation: usize) -> Result<(), Violation> {
        let record = &self.records[operation];
        let (guarantee, summary) = match (&record.answer, record.applied) {
            _ if record.is_forbidden
                && (record.applied.is_some() || record.success().is_some()) =>
            {
                (Guarantee::Rights, "a command ran that its client had no right to")
            }
            (Some((_, Outcome::TryAgain)), Some(_)) => {
                (Guarantee::ExactlyOnce, "a write took effect despite TRYAGAIN")
            }
            (_, Some(_)) if record.is_refused => {
                (Guarantee::ExactlyOnce, "a write took effect though it was refused")
            }
            _ => return Ok(()),
        };
        Err(self.violation(guarantee, summary.into(), &[operation]))
    }

    /// `previous` is the operation before it on its connection.
    pub fn note_answer(
        &mut self,
        operation: usize,
        previous: Option<usize>,
        at: Duration,
        outcome: Outcome,
    ) -> Result<(), Violation> {
        // `MULTI` and what it queues keep their replies in front of an `EXEC` that is in doubt.
        let record = &self.records[operation];
        let has_run =
            outcome.is_ok() && !record.is_refused && !matches!(record.op, Op::Unchecked(_));
        let has_failed =
            |it: &Record| it.answer.as_ref().is_none_or(|(_, outcome)| !outcome.is_ok());
        let failed_before =
            previous.filter(|&previous| has_run && has_failed(&self.records[previous]));
        self.records[operation].answer = Some((at, outcome));
        match failed_before {
            Some(previous) => {
                let summary = "a command succeeded behind one that failed".into();
                Err(self.violation(Guarantee::Linearizable, summary, &[operation, previous]))
            }
            None => self.check_refusal(operation),
        }
    }

    pub fn check_linearizable(&self, has_registers: bool) -> Result<(), Violation> {
        linearizability::check(&self.records, has_registers)?;
        self.service.map_or(Ok(()), |kind| sequential::check(&self.records, kind).map(drop))
    }

    /// Checks, at rest, that every acknowledged write has been applied.
    pub fn check_applied(&self) -> Result<(), Violation> {
        let is_lost = |record: &Record| {
            let is_acknowledged = record.success().is_some_and(|(_, it)| *it != Outcome::Error);
            record.op.writes() && is_acknowledged && record.applied.is_none()
        };
        self.records.iter().position(is_lost).map_or(Ok(()), |operation| {
            Err(self.violation(
                Guarantee::Durable,
                "an acknowledged write is lost".into(),
                &[operation],
            ))
        })
    }

    /// Each key that a client wrote, with the last write that was applied to it.
    pub fn last_writes(&self) -> BTreeMap<String, usize> {
        let keyed = |&number: &usize| Some((self.records[number].op.key()?.to_owned(), number));
        self.entries.values().flatten().filter_map(keyed).collect()
    }

    /// The evidence, if a `read` at rest does not find what its key's last `write` left.
    pub fn contradiction(&self, write: usize, read: usize) -> Option<Vec<String>> {
        let mut value = self.key_values(Index::MAX).remove(self.records[read].op.key()?).flatten();
        let (_, found) = self.records[read].success()?;
        (*found != self.records[read].op.apply_to(&mut value))
            .then(|| [write, read].map(|number| self.records[number].to_string()).into())
    }

    fn key_values(&self, last_entry: Index) -> BTreeMap<String, Option<String>> {
        let mut store: BTreeMap<String, Option<String>> = BTreeMap::new();
        for op in self
            .entries
            .range(..=last_entry)
            .flat_map(|(_, numbers)| numbers)
            .map(|&number| &self.records[number].op)
        {
            match (op, op.key()) {
                (Op::Fill(count), _) => {
                    store.extend((0..*count).map(|number| (filler(number), Some(filler(number)))))
                }
                (_, Some(key)) => drop(op.apply_to(store.entry(key.to_owned()).or_default())),
                _ => {}
            }
        }
        store
    }

    /// Checks that a backup that was begun at this time, and whose store has this digest, is the state after
    /// one entry, with every write that was acknowledged before.
    pub fn check_backup(&self, begun_at: Duration, found: i64) -> Result<(), Violation> {
        let earlier =
            self.records.iter().filter(|it| it.success().is_some_and(|&(at, _)| at < begun_at));
        let least = earlier.filter_map(|record| Some(record.applied?.index)).max().unwrap_or(0);
        let mut later =
            [least].into_iter().chain(self.entries.range(least + 1..).map(|(&index, _)| index));
        match later.any(|index| self.key_value_digest(index) == found) {
            true => Ok(()),
            false => Err(Violation::new(
                Guarantee::Durable,
                format!(
                    "a restored backup is not the state after entry {least}, or after any later one"
                ),
            )),
        }
    }

    fn key_value_digest(&self, last_entry: Index) -> i64 {
        let store = self.key_values(last_entry);
        let entries = store
            .iter()
            .filter_map(|(key, value)| Some((key.as_bytes(), value.as_ref()?.as_bytes())));
        digest(entries)
    }

    /// Checks that an operation, a digest taken at rest, is that of all the applied writes.
    pub fn check_digest(&self, operation: usize) -> Result<(), Violation> {
        let (expected, guarantee, advice) = match self.service {
            Some(kind) => (
                sequential::check(&self.records, kind)?,
                Guarantee::Sequential,
                "; a service has to be deterministic",
            ),
            None if self.cold_starts > 1 => {
                (self.key_value_digest(Index::MAX), Guarantee::Durable, "")
            }
            None => (self.key_value_digest(Index::MAX), Guarantee::Linearizable, ""),
        };
        match self.records[operation].success() {
            Some((_, Outcome::Integer(found))) if *found == expected => Ok(()),
            _ => {
                let summary = "a replica's store is not the sum of the writes that took effect";
                Err(self.violation(guarantee, format!("{summary}{advice}"), &[operation]))
            }
        }
    }
}
