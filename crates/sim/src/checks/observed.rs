//! Checks a history that was recorded outside the simulator, where only clients can be watched.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::linearizability::has_order;
use super::{Guarantee, Violation, marked};
use crate::trace::stamp;
use crate::{Op, Outcome};

/// Nothing tells when a write took effect, so the search is far wider than in a simulation.
const STEPS_PER_OPERATION: usize = 10_000;
const EVIDENCE_LINES: usize = 12;

/// One operation on a key, as its client saw it. All times are by one clock.
#[derive(Clone, Debug)]
pub struct Observation {
    /// What was asked.
    pub op: Op,
    /// A time before it was sent.
    pub called_at: Duration,
    /// A time after it had ended.
    pub ended_at: Duration,
    /// How it ended.
    pub outcome: Outcome,
}

impl fmt::Display for Observation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Observation { op, called_at, ended_at, outcome } = self;
        write!(f, "{}: {op} gets {outcome} at {}", stamp(*called_at), stamp(*ended_at))
    }
}

/// Checks that a history of keys that began absent is linearizable, and that no write took effect
/// twice or despite `TRYAGAIN`.
///
/// Each write of unknown outcome doubles the search for its key, so give a key only a few. A search
/// that grows too long counts as a violation.
pub fn check_observations(history: &[Observation]) -> Result<(), Violation> {
    let mut by_key: BTreeMap<&str, Vec<&Observation>> = BTreeMap::new();
    for seen in history {
        let may_matter =
            seen.outcome.is_ok() || seen.outcome == Outcome::Unknown && seen.op.writes();
        if let Some(key) = seen.op.key().filter(|_| may_matter) {
            by_key.entry(key).or_default().push(seen);
        }
    }
    match by_key.into_iter().find(|(_, history)| !holds_until(history, Duration::MAX)) {
        Some((key, history)) => Err(explain(key, history)),
        None => Ok(()),
    }
}

fn holds_until(history: &[&Observation], until: Duration) -> bool {
    let operations = history.iter().filter(|seen| seen.called_at <= until).filter_map(|seen| {
        let Observation { op, called_at, ended_at, outcome } = Observation::clone(seen);
        match outcome.is_ok() && ended_at <= until {
            true => Some((called_at..ended_at, op, Some(outcome))),
            false => op.writes().then_some((called_at..Duration::MAX, op, None)),
        }
    });
    has_order(operations, STEPS_PER_OPERATION)
}

/// Shows the first reply that no order explains, after those that led up to it.
fn explain(key: &str, mut history: Vec<&Observation>) -> Violation {
    history.sort_by_key(|seen| seen.ended_at);
    let wrong = history.partition_point(|seen| holds_until(&history, seen.ended_at));
    let shown = &history[wrong.saturating_sub(EVIDENCE_LINES)..=wrong];
    let summary =
        format!("found no order of the operations on {key} that explains the marked reply");
    Violation {
        evidence: shown[..shown.len() - 1]
            .iter()
            .map(ToString::to_string)
            .chain([marked(history[wrong])])
            .collect(),
        at: Some(history[wrong].ended_at),
        ..Violation::new(Guarantee::Linearizable, summary)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each operation ends before the next is called.
    fn in_turn(steps: &[(Op, Outcome)]) -> Result<(), Violation> {
        let observe = |((op, outcome), turn): (&(Op, Outcome), u64)| Observation {
            op: op.clone(),
            called_at: Duration::from_millis(2 * turn),
            ended_at: Duration::from_millis(2 * turn + 1),
            outcome: outcome.clone(),
        };
        check_observations(&steps.iter().zip(0..).map(observe).collect::<Vec<_>>())
    }

    #[test]
    fn a_write_is_seen_as_its_outcome_allows() {
        let read = |value| (Op::get("k"), Outcome::value(value));
        for (outcome, reads, holds) in [
            (Outcome::Ok, ["2", "2"], true),
            (Outcome::Ok, ["1", "2"], false),
            (Outcome::TryAgain, ["1", "1"], true),
            (Outcome::TryAgain, ["1", "2"], false),
            (Outcome::Unknown, ["1", "1"], true),
            (Outcome::Unknown, ["1", "2"], true),
            (Outcome::Unknown, ["2", "1"], false),
        ] {
            let writes = [(Op::set("k", "1"), Outcome::Ok), (Op::set("k", "2"), outcome)];
            let history = [writes, reads.map(read)].concat();
            assert_eq!(in_turn(&history).is_ok(), holds, "{history:?}");
        }
    }

    #[test]
    fn a_write_that_took_effect_twice_is_shown_last() {
        let read = |value| (Op::get("k"), Outcome::value(value));
        let history = [(Op::incr("k"), Outcome::Unknown), read("1"), read("2"), read("2")];
        let evidence = in_turn(&history).unwrap_err().evidence;
        assert_eq!(evidence.len(), 3);
        assert!(evidence[2].contains("GET k gets 2"), "{evidence:?}");
    }
}
