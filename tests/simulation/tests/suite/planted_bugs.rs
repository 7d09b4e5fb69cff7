//! Each planted bug is caught within the suite's budget, as a breach of the guarantee it attacks.
//!
//! The ignored `margin` tests list every seed that catches each. Run them after changing the plans.

use recipe_core::ProtocolKind;
use recipe_sim::{CONFORMANCE_RUNS, Guarantee, Run, Violation, run};
use recipe_simulation_tests as mutants;

/// Fewer catches than this are luck, which the next change to the plans would lose.
const MARGIN: usize = 3;

fn catches(run: impl Fn(u64) -> Run) -> impl Iterator<Item = (u64, Violation)> {
    (0..CONFORMANCE_RUNS).filter_map(move |seed| Some((seed, run(seed).violation?)))
}

fn assert_caught(run: impl Fn(u64) -> Run, expected: &[Guarantee]) {
    let (seed, violation) = catches(run).next().expect("no seed caught it");
    assert!(expected.contains(&violation.guarantee), "seed {seed}: {violation}");
}

fn assert_margin(run: impl Fn(u64) -> Run) {
    let found: Vec<_> = catches(run).map(|(seed, violation)| (seed, violation.guarantee)).collect();
    println!("{} seeds catch it: {found:?}", found.len());
    assert!(found.len() >= MARGIN);
}

macro_rules! planted {
    ($($name:ident: $run:expr => $($guarantee:ident)|+;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn is_caught() {
                assert_caught($run, &[$(Guarantee::$guarantee),+]);
            }

            #[test]
            #[ignore = "runs the whole budget"]
            fn margin() {
                assert_margin($run);
            }
        }
    )*};
}

fn mutant<P: recipe_core::Protocol>(seed: u64) -> Run {
    run(ProtocolKind::of::<P>(), seed)
}

planted! {
    a_commit_without_a_quorum: mutant::<mutants::commits_without_quorum::Raft> => Linearizable;
    a_vote_given_twice: mutant::<mutants::votes_twice::Raft> => Linearizable;
    an_old_term_commit: mutant::<mutants::commits_old_terms::Raft> => Linearizable;
    a_read_before_the_leaders_first_entry:
        mutant::<mutants::reads_before_first_entry::Raft> => Linearizable;
}

#[cfg(debug_assertions)]
mod framework {
    use recipe_core::planted::Fault;

    use super::*;

    fn raft_with(fault: Fault) -> impl Fn(u64) -> Run {
        move |seed| fault.dangerous_plant(|| mutant::<recipe_raft::Raft>(seed))
    }

    planted! {
        an_acknowledgement_before_the_sync: raft_with(Fault::AckBeforeSync) => Durable;
        no_deduplication: raft_with(Fault::NoDeduplication) => ExactlyOnce;
        a_vote_after_a_restart: raft_with(Fault::VoteAfterRestart) => Linearizable;
        a_read_without_the_lease: raft_with(Fault::ReadWithoutLease) => Linearizable;
        no_shield: raft_with(Fault::NoShield) => Confidential;
    }
}
