//! Each planted bug is caught within the suite's budget, as a breach of the guarantee it attacks.
//!
//! The ignored `margin` tests list every seed that catches each. Run them after changing the plans.

use std::time::Duration;

use recipe_core::ProtocolKind;
use recipe_sim::{
    CONFORMANCE_RUNS, Cluster, Guarantee, MOST_DRIFT_PERCENT, Op, Outcome, Run, Settings, run,
    run_with,
};
use recipe_simulation_tests as mutants;

/// Fewer catches than this are luck, which the next change to the plans would lose.
const MARGIN: usize = 3;

/// The seeds that show `expected` to be violated.
fn catches<R: Into<Option<Run>>>(
    run: impl Fn(u64) -> R,
    expected: Guarantee,
) -> impl Iterator<Item = u64> {
    let is_caught = move |run: Run| run.violation.is_some_and(|found| found.guarantee == expected);
    (0..CONFORMANCE_RUNS).filter(move |&seed| run(seed).into().is_some_and(is_caught))
}

macro_rules! planted {
    ($($name:ident: $run:expr => $guarantee:ident;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn is_caught() {
                assert!(catches($run, Guarantee::$guarantee).next().is_some());
            }

            #[test]
            #[ignore = "runs the whole budget"]
            fn margin() {
                let seeds: Vec<_> = catches($run, Guarantee::$guarantee).collect();
                println!("{} seeds catch {}: {seeds:?}", seeds.len(), stringify!($name));
                assert!(seeds.len() >= MARGIN);
            }
        }
    )*};
}

fn mutant<P: recipe_core::Protocol>(seed: u64) -> Run {
    run(ProtocolKind::of::<P>(), seed)
}

/// In the seeds that trust a clock, one runs at a tenth of its speed and the rest nearly twice as fast.
fn raft_with_broken_clocks(seed: u64) -> Option<Run> {
    let break_bound = |settings: &mut Settings| {
        settings.trusted_clock.replace(90).expect("every fourth seed trusts a clock");
    };
    (seed % 4 == 3).then(|| run_with(ProtocolKind::of::<recipe_raft::Raft>(), seed, break_bound))
}

planted! {
    abd_without_write_back: mutant::<mutants::never_writes_back::Abd> => Linearizable;
    abd_without_a_query_before_a_write: mutant::<mutants::ignores_counters::Abd> => Linearizable;
    a_chain_that_acknowledges_at_the_head:
        mutant::<mutants::acknowledges_at_the_head::Chain> => Linearizable;
    allconcur_applying_a_round_early: mutant::<mutants::applies_early::AllConcur> => Linearizable;
    a_commit_without_a_quorum: mutant::<mutants::commits_without_quorum::Raft> => Linearizable;
    a_vote_given_twice: mutant::<mutants::votes_twice::Raft> => Linearizable;
    an_old_term_commit: mutant::<mutants::commits_old_terms::Raft> => Linearizable;
    a_read_before_the_leaders_first_entry:
        mutant::<mutants::reads_before_first_entry::Raft> => Linearizable;
    a_leaders_clock_that_breaks_its_bound: raft_with_broken_clocks => Linearizable;
}

/// Random runs too seldom cut a tail off for as long as a change of view takes. Each seed here
/// slows another seat's clock.
#[test]
fn a_tails_clock_that_breaks_its_bound_is_caught() {
    let is_caught = |drift, seed| {
        let settings = Settings { seed, trusted_clock: Some(drift), ..Settings::default() };
        let mut cluster = Cluster::start(ProtocolKind::of::<recipe_chain::Chain>(), settings);
        let mut seats: [_; 3] = cluster.seats();
        seats.sort_by_key(|&seat| Some(seat) != cluster.coordinator());
        let [head, _, tail] = seats;
        assert!(cluster.call(head, Op::set("k", "old")).is_ok());
        assert_eq!(cluster.call(tail, Op::get("k")), Outcome::value("old"));
        cluster.isolate(tail);
        cluster.call(head, Op::set("k", "new"));
        // A read that begins at the very moment of the reply would count as concurrent.
        cluster.run_for(Duration::from_millis(1));
        cluster.call(tail, Op::get("k"));
        cluster.check().is_err_and(|found| found.guarantee == Guarantee::Linearizable)
    };
    let caught = (0..12).filter(|&seed| is_caught(90, seed)).count();
    assert!(caught >= MARGIN, "{caught} seeds caught it");
    assert!(!(0..12).any(|seed| is_caught(MOST_DRIFT_PERCENT, seed)));
}

#[cfg(debug_assertions)]
mod framework {
    use recipe_core::planted::Fault;

    use super::*;

    fn raft_with(fault: Fault) -> impl Fn(u64) -> Run {
        move |seed| fault.dangerous_plant(|| mutant::<recipe_raft::Raft>(seed))
    }

    fn abd_with(fault: Fault) -> impl Fn(u64) -> Run {
        move |seed| fault.dangerous_plant(|| mutant::<recipe_abd::Abd>(seed))
    }

    planted! {
        a_view_that_leaves_records_behind: abd_with(Fault::NoHandover) => Linearizable;
        an_acknowledgement_before_the_sync: raft_with(Fault::AckBeforeSync) => Durable;
        no_deduplication: raft_with(Fault::NoDeduplication) => ExactlyOnce;
        a_vote_after_a_restart: raft_with(Fault::VoteAfterRestart) => Linearizable;
        a_read_without_the_lease: raft_with(Fault::ReadWithoutLease) => Linearizable;
        no_shield: raft_with(Fault::NoShield) => Confidential;
        a_cold_start_that_ignores_ranks: raft_with(Fault::HighestLogByIndex) => Durable;
        a_write_that_runs_again_after_a_partial_handover: abd_with(Fault::RerunAfterPartialHandover) => ExactlyOnce;
        sessions_that_a_transfer_leaves_stale: raft_with(Fault::StaleSessionsAfterTransfer) => ExactlyOnce;
        a_watch_that_is_placed_too_late: raft_with(Fault::WatchPlacedTooLate) => Linearizable;
        rights_that_are_judged_only_at_the_entry: raft_with(Fault::RightsOnlyAtEntry) => Rights;
        an_owner_that_takes_any_later_generation: raft_with(Fault::AnyLaterGeneration) => Durable;
        silence_that_counts_as_room: raft_with(Fault::SilenceIsRoom) => Bounded;
        a_log_as_long_as_the_store: raft_with(Fault::EndlessCatchUpLog) => Bounded;
        bytes_that_are_no_progress: raft_with(Fault::BytesAreNoProgress) => Live;
        timeouts_that_ignore_syncs: raft_with(Fault::FixedTimeouts) => Live;
    }
}
