//! Many runs, and the conformance suite.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc;

use recipe_core::shield::Rejection;
use recipe_core::{Protocol, ProtocolKind};
use strum::IntoEnumIterator;

use crate::director::Plot;
use crate::nemesis::Power;
use crate::run::run_shrunk;
use crate::{Event, Guarantee, Reach, Run, ServiceKind, Specification, Violation, run_with};

/// How many seeds [`conformance`] runs. A campaign of this size must reach every [`Event`] that its
/// protocol can.
pub const CONFORMANCE_RUNS: u64 = 500;

/// One seed in this many is run twice, to see that it comes out the same.
const REPLAY_ONE_IN: u64 = 50;

/// Checks a protocol against all the guarantees, under hostile hosts. Call it from a test.
///
/// # Panics
/// If a guarantee is violated, or the runs never reach something that they should. The message
/// names the seed, the guarantee, and the operations that show it.
#[track_caller]
pub fn conformance<P: Protocol>() {
    Campaign::new(ProtocolKind::of::<P>(), 0..CONFORMANCE_RUNS).assert_passes();
}

/// Checks a service of your own against its [`Specification`], replicated by `P` under hostile hosts.
/// Call it from a test.
///
/// # Panics
/// As [`conformance`] does, and if `P` has no total order.
#[track_caller]
pub fn service_conformance<P: Protocol, S: Specification>() {
    let usual = Campaign::new(ProtocolKind::of::<P>(), 0..CONFORMANCE_RUNS);
    Campaign { service: Some(ServiceKind::of::<S>()), ..usual }.assert_passes();
}

/// Why a campaign failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CampaignError {
    /// A guarantee did not hold. All earlier seeds passed.
    Violated {
        /// The name of the protocol.
        protocol: &'static str,
        /// The seed that shows it.
        seed: u64,
        /// What went wrong.
        violation: Violation,
    },
    /// These never happened, so the checks that need them proved nothing.
    Unreached(Vec<Event>),
}

/// The command that runs `seeds`, where `program` is `recipe` or a binary built on `recipe-cli`.
pub fn command_line(program: &str, protocol: &str, seeds: Range<u64>) -> String {
    let (seed, runs) = (seeds.start, seeds.end - seeds.start);
    format!("{program} sim --protocol {protocol} --seed {seed} --runs {runs}")
}

impl CampaignError {
    /// What went wrong, and how to replay it with `program`.
    pub fn report(&self, program: &str) -> String {
        let &CampaignError::Violated { protocol, seed, .. } = self else { return self.to_string() };
        let replay = command_line(program, protocol, seed..seed + 1);
        format!("{self}\nreplay it with: {replay} --trace trace.txt --diagram trace.svg")
    }
}

impl fmt::Display for CampaignError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            CampaignError::Violated { seed, violation, .. } => {
                write!(f, "seed {seed}: {violation}")
            }
            CampaignError::Unreached(events) => {
                let names: Vec<_> = events.iter().map(Event::to_string).collect();
                write!(f, "no run reached: {}", names.join("; "))
            }
        }
    }
}

impl std::error::Error for CampaignError {}

/// A range of seeds for one protocol.
#[derive(Clone)]
pub struct Campaign {
    /// The protocol.
    pub protocol: ProtocolKind,
    /// A user's service, to run in place of the key-value service.
    pub service: Option<ServiceKind>,
    /// The seeds.
    pub seeds: Range<u64>,
    /// How many run at once. The result does not depend on it.
    pub threads: NonZeroUsize,
}

impl Campaign {
    /// A campaign on all cores.
    pub fn new(protocol: ProtocolKind, seeds: Range<u64>) -> Self {
        Campaign {
            protocol,
            service: None,
            seeds,
            threads: std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
        }
    }

    #[track_caller]
    fn assert_passes(&self) {
        if let Err(error) = self.run(|_| {}) {
            panic!("{}", error.report("cargo run --release --"));
        }
    }

    /// Runs one seed as the campaign does, and keeps a readable trace if `is_traced`. A seed that fails is
    /// shrunk to the few faults that matter.
    pub fn run_one(&self, seed: u64, is_traced: bool) -> Run {
        run_shrunk(self.protocol, seed, |settings| {
            (settings.service, settings.is_traced) = (self.service, is_traced)
        })
    }

    fn run_seed(&self, seed: u64) -> Result<(Reach, u64), Violation> {
        let run = || run_with(self.protocol, seed, |settings| settings.service = self.service);
        let first = run();
        let digest = first.trace.digest();
        match first.violation {
            Some(violation) => Err(violation),
            None if seed.is_multiple_of(REPLAY_ONE_IN) && run().trace.digest() != digest => {
                Err(Violation::new(
                    Guarantee::Duty,
                    "determinism: one seed gave two different runs; take time and randomness from the Context alone, and iterate over no HashMap",
                ))
            }
            None => Ok((first.reach, digest)),
        }
    }

    /// Runs the seeds, and returns what they reached and a digest of their traces. `passed` is told
    /// each seed, in order, once it and all before it have passed.
    pub fn run(&self, mut passed: impl FnMut(u64)) -> Result<(Reach, u64), CampaignError> {
        let (mut total, mut digests) = (Reach::default(), 0u64);
        let taken = AtomicU64::new(0);
        std::thread::scope(|scope| {
            let (results, finished) = mpsc::channel();
            for _ in 0..self.threads.get() {
                let (results, taken) = (results.clone(), &taken);
                scope.spawn(move || {
                    let next = || {
                        self.seeds
                            .start
                            .checked_add(taken.fetch_add(1, Relaxed))
                            .filter(|seed| self.seeds.contains(seed))
                    };
                    std::iter::from_fn(next)
                        .try_for_each(|seed| results.send((seed, self.run_seed(seed))).ok())
                });
            }
            drop(results);
            let (mut early, mut seed) = (BTreeMap::new(), self.seeds.start);
            for (number, result) in finished {
                early.insert(number, result);
                while let Some(result) = early.remove(&seed) {
                    let protocol = self.protocol.name();
                    let (reach, digest) = result.map_err(|violation| CampaignError::Violated {
                        protocol,
                        seed,
                        violation,
                    })?;
                    total.merge(&reach);
                    digests = digests.rotate_left(1) ^ digest;
                    passed(seed);
                    seed += 1;
                }
            }
            Ok(())
        })
        .map_err(|mut error| {
            if let CampaignError::Violated { seed, violation, .. } = &mut error {
                self.run_one(*seed, false)
                    .violation
                    .into_iter()
                    .for_each(|shrunk| *violation = shrunk);
            }
            error
        })?;
        let unreached: Vec<_> =
            self.expected().into_iter().filter(|&event| total.count(event) == 0).collect();
        if unreached.is_empty() {
            Ok((total, digests))
        } else {
            Err(CampaignError::Unreached(unreached))
        }
    }

    fn expected(&self) -> Vec<Event> {
        use Event::*;
        use Rejection::*;
        let mut events = vec![Read, Write, Seal];
        if self.seeds.end.saturating_sub(self.seeds.start) >= CONFORMANCE_RUNS {
            events.extend([
                TryAgain,
                Unknown,
                ViewChange,
                ColdStart,
                Retransmission,
                RefusedHandshake,
                Rekey,
            ]);
            events.extend([
                BrokenLane,
                LogTransfer,
                PageTransfer,
                Checkpoint,
                TamperingCaught,
                Removal,
            ]);
            events.extend(
                [
                    Malformed,
                    Reflected,
                    Misdirected,
                    OldView,
                    FutureView,
                    Replayed,
                    BeyondWindow,
                    Forged,
                ]
                .map(Rejected),
            );
            events.extend(Power::iter().map(|power| Fault(power.name())));
            events.extend(if self.protocol.registers() {
                &[Handover][..]
            } else {
                &[Deduplication, Eviction]
            });
            events.extend([LeaseRound, LocalRead].iter().filter(|_| self.protocol.leases()));
            // A seat that is left out of a protocol on registers serves nobody.
            let is_ordered = !self.protocol.registers();
            events.extend((self.protocol.needs_all() && is_ordered).then_some(Relay));
            events.push(NewTerms);
            if self.service.is_none() {
                events.extend([Refusal, Restore, ForkRefused]);
                events.extend([Plot::Revoke, Plot::Overfill].map(|plot| Fault(plot.name())));
                events.extend([Transaction, Abort, Repeat, Scan].iter().filter(|_| is_ordered));
            }
            events.extend(self.protocol.elects().then_some(Election));
        }
        events
    }
}
