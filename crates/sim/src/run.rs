//! One random run, from its seed to its result.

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
    let mut dice = Dice::new(!seed);
    let mut plan = Plan::draw(protocol, seed, &mut dice);
    adjust(&mut plan.settings);
    let mut director = Director::new(protocol, plan, dice);

    let outcome = catch_unwind(AssertUnwindSafe(|| {
        match director.play() {
            Err(loss) if loss.guarantee == Guarantee::Durable => Err(loss),
            // A wrong answer is worse than the stall that may have followed it.
            outcome => director.cluster.check().and(outcome),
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
    Run { violation, reach: director.cluster.reach(), trace: director.cluster.trace }
}
