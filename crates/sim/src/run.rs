//! One random run, from its seed to its result.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use recipe_core::ProtocolKind;

use crate::dice::Dice;
use crate::director::Director;
use crate::plan::Plan;
use crate::{Guarantee, Reach, Settings, Trace, Violation};

/// The result of one seed.
pub struct Run {
    /// The first guarantee that did not hold.
    pub violation: Option<Violation>,
    /// What it reached.
    pub reach: Reach,
    /// What happened. Only [`run_traced`] keeps more than its digest.
    pub trace: Trace,
    /// The faults that happened, each with its number.
    pub(crate) faults: Vec<(usize, String)>,
}

/// Runs one seed.
pub fn run(protocol: ProtocolKind, seed: u64) -> Run {
    run_with(protocol, seed, |_| {})
}

/// Runs one seed exactly as [`run`] does, and keeps a readable trace.
pub fn run_traced(protocol: ProtocolKind, seed: u64) -> Run {
    run_with(protocol, seed, |settings| settings.is_traced = true)
}

/// Runs one seed, after `adjust` has changed the settings that it drew.
pub fn run_with(protocol: ProtocolKind, seed: u64, adjust: impl FnOnce(&mut Settings)) -> Run {
    run_without(protocol, seed, BTreeSet::new(), adjust)
}

/// Runs one seed, and if it fails, again with as few of its faults as still break the same guarantee. Their
/// list is added to the evidence.
pub(crate) fn run_shrunk(protocol: ProtocolKind, seed: u64, adjust: impl Fn(&mut Settings)) -> Run {
    let (mut run, mut skipped) = (run_with(protocol, seed, &adjust), BTreeSet::new());
    let Some(guarantee) = run.violation.as_ref().map(|it| it.guarantee) else { return run };
    let all = run.faults.len();
    // Halves first, since most faults do not matter. Single ones get two turns.
    let mut sizes: Vec<_> =
        std::iter::successors(Some(all.max(1)), |&it| (it > 1).then_some(it.div_ceil(2))).collect();
    sizes.push(1);
    for size in sizes {
        let numbers: Vec<_> = run.faults.iter().map(|&(number, _)| number).collect();
        for chunk in numbers.chunks(size).rev() {
            let fewer: BTreeSet<_> = skipped.iter().chain(chunk).copied().collect();
            let attempt = run_without(protocol, seed, fewer.clone(), &adjust);
            let is_same = attempt.violation.as_ref().is_some_and(|it| it.guarantee == guarantee);
            if is_same && attempt.faults.len() < run.faults.len() {
                (run, skipped) = (attempt, fewer);
            }
        }
    }
    if let Some(violation) = &mut run.violation {
        violation
            .evidence
            .push(format!("it takes {} of the seed's {all} faults", run.faults.len()));
        violation.evidence.extend(run.faults.iter().map(|(_, fault)| format!("  {fault}")));
    }
    run
}

fn run_without(
    protocol: ProtocolKind,
    seed: u64,
    skipped: BTreeSet<usize>,
    adjust: impl FnOnce(&mut Settings),
) -> Run {
    let mut dice = Dice::new(!seed);
    let mut plan = Plan::draw(protocol, seed, &mut dice);
    plan.skipped = skipped;
    adjust(&mut plan.settings);
    if plan.settings.service.is_some() {
        plan.keep_to_own_service();
    }
    let mut director = Director::new(protocol, plan, dice);

    let outcome = catch_unwind(AssertUnwindSafe(|| {
        match director.play() {
            Err(loss) if loss.guarantee == Guarantee::Durable => Err(loss),
            // A wrong answer is worse than the stall that may have followed it.
            outcome => director.check().and(outcome),
        }
    }));
    let outcome = outcome.unwrap_or_else(|panic| {
        let text = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Err(Violation::new(
            Guarantee::Bounded,
            format!("a panic: {}", text.unwrap_or("with no message")),
        ))
    });
    let violation = outcome.err();
    director.cluster.trace.drawn_until = violation.as_ref().and_then(|violation| violation.at);
    let now = director.cluster.now;
    if let Some(violation) = &violation {
        director.cluster.trace.note(0, now, || format!("VIOLATION: {violation}"));
    }
    let (reach, faults) = (director.cluster.reach(), director.nemesis.used);
    Run { violation, reach, trace: director.cluster.trace, faults }
}
