//! Checks clients' histories one key at a time, with Porcupine where the protocol has a total order.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use porcupine_rs::{Model, Operation};

use super::{Guarantee, Record, Violation, marked, registers};
use crate::{Op, Outcome};

/// How many operations a report shows.
const EVIDENCE_LINES: usize = 6;

/// The search is exponential when there is no order to find. It is cut off by a count and not by a
/// clock, so that a seed's verdict is the same everywhere; a search that is cut off has failed.
const STEPS_PER_OPERATION: usize = 300;

thread_local! {
    static STEPS_LEFT: Cell<usize> = const { Cell::new(0) };
}

#[derive(Clone, Debug)]
struct Register;

impl Model for Register {
    type State = Option<String>;
    /// Without an outcome, any will do.
    type Op = (Op, Option<Outcome>);
    type Metadata = ();

    fn init() -> Self::State {
        None
    }

    fn step(state: &Self::State, (op, outcome): &Self::Op) -> (bool, Self::State) {
        let Some(left) = STEPS_LEFT.get().checked_sub(1) else { return (false, None) };
        STEPS_LEFT.set(left);
        let mut state = state.clone();
        let expected = op.apply_to(&mut state);
        (outcome.as_ref().is_none_or(|outcome| *outcome == expected), state)
    }
}

/// When a write may take effect.
#[derive(Clone, Copy)]
enum Window {
    /// At the moment when a replica first applied it. This is only stricter, and spares the search
    /// all the orders of writes that waited together, so it is tried first.
    Pinned,
    /// Between its call and its reply, or at any later time if it had none.
    Open,
}

/// Whether an order was found for the history as it stood at `until`. Writes that no replica ever
/// applied are left out, which also only makes the check stricter.
fn holds_until(records: &[&Record], until: Duration, window: Window) -> bool {
    let operations =
        records.iter().filter(|record| record.called_at <= until).filter_map(|record| {
            let success = record.success().filter(|&&(at, _)| at <= until);
            let (call_time, return_time) = match (record.applied, success, window) {
                (Some(applied), _, Window::Pinned) => (applied.at, applied.at),
                (_, Some(&(at, _)), _) => (record.called_at, at),
                (Some(_), None, Window::Open) => (record.called_at, Duration::MAX),
                (None, None, _) => return None,
            };
            let outcome = success.map(|(_, outcome)| outcome.clone());
            Some((call_time..return_time, record.op.clone(), outcome))
        });
    has_order(operations, STEPS_PER_OPERATION)
}

/// Searches for an order of one key's operations, in which each takes effect within its times.
pub(super) fn has_order(
    operations: impl Iterator<Item = (Range<Duration>, Op, Option<Outcome>)>,
    steps_per_operation: usize,
) -> bool {
    let nanos = |time: Duration| time.as_nanos().try_into().unwrap_or(i64::MAX);
    let operations = operations.map(|(times, op, outcome)| Operation::<Register> {
        client_id: None,
        call_time: nanos(times.start),
        return_time: nanos(times.end),
        op: (op, outcome),
        metadata: None,
    });
    let operations: Vec<_> = operations.collect();
    STEPS_LEFT.set(steps_per_operation * (operations.len() + 100));
    porcupine_rs::check_operations(&operations)
}

pub(super) fn check(records: &[Record], has_registers: bool) -> Result<(), Violation> {
    let mut by_key: BTreeMap<&str, Vec<&Record>> = BTreeMap::new();
    for (key, record) in records.iter().filter_map(|record| Some((record.op.key()?, record))) {
        by_key.entry(key).or_default().push(record);
    }
    if has_registers {
        return by_key.into_iter().try_for_each(|(key, records)| {
            let misfit = registers::first_misfit(&records);
            let ended =
                |record: &Record| record.answer.as_ref().map_or(record.called_at, |it| it.0);
            misfit.map_or(Ok(()), |record| Err(show(key, &records, ended(record))))
        });
    }
    // Keys that were only ever set have no outcome that could be wrong.
    by_key.retain(|_, records| records.iter().any(|record| !matches!(record.op, Op::Set(..))));
    let holds = |records: &[&Record]| {
        [Window::Pinned, Window::Open]
            .into_iter()
            .any(|window| holds_until(records, Duration::MAX, window))
    };
    match by_key.into_iter().find(|(_, records)| !holds(records)) {
        Some((key, records)) => Err(explain(key, &records)),
        None => Ok(()),
    }
}

/// Finds the first reply that no order explains.
fn explain(key: &str, records: &[&Record]) -> Violation {
    let mut replies: Vec<_> =
        records.iter().filter_map(|&record| Some((record.success()?.0, record))).collect();
    replies.sort_by_key(|&(at, _)| at);
    let (at, _) =
        replies[replies.partition_point(|&(at, _)| holds_until(records, at, Window::Pinned))];
    show(key, records, at)
}

/// Shows the reply that came at `at`, and the writes that led up to it.
fn show(key: &str, records: &[&Record], at: Duration) -> Violation {
    let is_wrong = |record: &Record| record.success().is_some_and(|&(answered, _)| answered == at);
    let has_bearing = |record: &&&Record| {
        record.called_at <= at
            && (record.applied.is_some() || record.issued.is_some() || is_wrong(record))
    };
    let mut evidence: Vec<_> = records.iter().filter(has_bearing).collect();
    evidence.sort_by_key(|record| is_wrong(record));
    let evidence = evidence[evidence.len().saturating_sub(EVIDENCE_LINES)..]
        .iter()
        .map(|record| if is_wrong(record) { marked(record) } else { record.to_string() })
        .collect();
    let summary =
        format!("found no order of the operations on {key} that explains the marked reply");
    Violation { guarantee: Guarantee::Linearizable, summary, evidence, at: Some(at) }
}

#[cfg(test)]
mod tests {
    use recipe_core::Seat;

    use super::super::history::Applied;
    use super::*;

    fn check(records: &[Record]) -> Result<(), Violation> {
        super::check(records, false)
    }

    fn record(op: Op, called_ms: u64, answered_ms: u64, outcome: Outcome) -> Record {
        let [called_at, answered_at] = [called_ms, answered_ms].map(Duration::from_millis);
        let applied =
            op.writes().then_some(Applied { index: called_ms, at: called_at, cold_starts: 0 });
        Record {
            answer: Some((answered_at, outcome)),
            applied,
            ..Record::new(op, Seat::try_from(1).unwrap(), 0, called_at)
        }
    }

    #[test]
    fn a_stale_read_is_found_and_shown_last() {
        let history = |read_called_ms| {
            [
                record(Op::set("k", "old"), 0, 1, Outcome::Ok),
                record(Op::set("k", "new"), 2, 5, Outcome::Ok),
                record(Op::get("k"), read_called_ms, 7, Outcome::value("old")),
                record(Op::set("k", "later"), 8, 9, Outcome::Ok),
            ]
        };
        assert_eq!(check(&history(4)), Ok(()));
        let evidence = check(&history(6)).unwrap_err().evidence;
        assert_eq!(evidence.len(), 3);
        assert!(evidence[2].contains("GET k, and gets old"), "{evidence:?}");
    }

    #[test]
    fn an_unknown_write_may_take_effect_late_but_only_once() {
        let unknown = record(Op::incr("k"), 0, 1, Outcome::Unknown);
        let read = |at_ms, outcome| record(Op::get("k"), at_ms, at_ms + 1, outcome);
        assert_eq!(
            check(&[unknown.clone(), read(2, Outcome::Nil), read(4, Outcome::value("1"))]),
            Ok(())
        );
        assert!(check(&[unknown, read(2, Outcome::value("2"))]).is_err());
    }
}
