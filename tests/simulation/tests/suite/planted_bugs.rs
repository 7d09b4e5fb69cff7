//! Each planted bug is caught within the suite's budget, as a breach of the guarantee it attacks.
//!
//! The ignored `margin` tests list every seed that catches each. Run them after changing the plans.

use std::time::Duration;

use recipe_core::ProtocolKind;
use recipe_sim::{
    CONFORMANCE_RUNS, Cluster, Guarantee, MOST_DRIFT_PERCENT, Op, Outcome, Run, Settings, run,
};
use recipe_simulation_tests as mutants;

/// Fewer catches than this are luck, which the next change to the plans would lose.
const MARGIN: usize = 3;

/// The seeds that show `expected` to be violated.
fn catches(run: impl Fn(u64) -> Run, expected: Guarantee) -> impl Iterator<Item = u64> {
    let is_caught = move |run: Run| run.violation.is_some_and(|found| found.guarantee == expected);
    (0..CONFORMANCE_RUNS).filter(move |&seed| is_caught(run(seed)))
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

planted! {
    abd_without_a_query_before_a_write: mutant::<mutants::ignores_counters::Abd> => Linearizable;
    a_chain_that_acknowledges_at_the_head:
        mutant::<mutants::acknowledges_at_the_head::Chain> => Linearizable;
    allconcur_applying_a_round_early: mutant::<mutants::applies_early::AllConcur> => Linearizable;
    a_commit_without_a_quorum: mutant::<mutants::commits_without_quorum::Raft> => Linearizable;
    a_vote_given_twice: mutant::<mutants::votes_twice::Raft> => Linearizable;
    an_old_term_commit: mutant::<mutants::commits_old_terms::Raft> => Linearizable;
    a_read_before_the_leaders_first_entry:
        mutant::<mutants::reads_before_first_entry::Raft> => Linearizable;
}

/// Random runs too seldom cut a lease's holder off for as long as replacing it takes. Each seed here
/// draws which clocks run at a tenth of their speed, and which nearly twice as fast as they should.
fn assert_broken_clocks_are_caught(protocol: ProtocolKind) {
    let is_caught = |drift, seed| {
        let settings = Settings { seed, trusted_clock: Some(drift), ..Settings::default() };
        let mut cluster = Cluster::start(protocol, settings);
        let mut seats: [_; 3] = cluster.seats();
        // A chain's holder is its tail.
        seats.sort_by_key(|&seat| (Some(seat) == cluster.coordinator()) != protocol.needs_all());
        let [writer, _, holder] = seats;
        assert!(cluster.call(writer, Op::set("k", "old")).is_ok());
        assert_eq!(cluster.call(holder, Op::get("k")), Outcome::value("old"));
        cluster.isolate(holder);
        cluster.call(writer, Op::set("k", "new"));
        // A read that begins at the very moment of the reply would count as concurrent.
        cluster.run_for(Duration::from_millis(1));
        cluster.call(holder, Op::get("k"));
        cluster.check().is_err_and(|found| found.guarantee == Guarantee::Linearizable)
    };
    let caught = (0..96).filter(|&seed| is_caught(90, seed)).count();
    assert!(caught >= MARGIN, "{caught} seeds caught it");
    assert!(!(0..32).any(|seed| is_caught(MOST_DRIFT_PERCENT, seed)));
}

#[test]
fn a_leaders_clock_that_breaks_its_bound_is_caught() {
    assert_broken_clocks_are_caught(ProtocolKind::of::<recipe_raft::Raft>());
}

#[test]
fn a_tails_clock_that_breaks_its_bound_is_caught() {
    assert_broken_clocks_are_caught(ProtocolKind::of::<recipe_chain::Chain>());
}

/// Lanes keep their order, so this takes five seats and a write that reaches just one other. Random
/// runs too seldom bring that about.
#[test]
fn abd_without_write_back_is_caught() {
    let is_caught = |protocol| {
        let mut cluster = Cluster::start(protocol, Settings { seats: 5, ..Settings::default() });
        let [a, b, c, d, e] = cluster.seats();
        assert!(cluster.call(a, Op::set("k", "old")).is_ok());
        assert!(cluster.run_until(|cluster| cluster.is_at_rest()));
        cluster.run_for(Duration::from_millis(100));
        let syncs = |cluster: &Cluster| cluster.status(a).unwrap().counters.syncs;
        let before = syncs(&cluster);
        cluster.send(a, Op::set("k", "new"));
        // Its first phase is over once the writer stores it.
        while syncs(&cluster) == before {
            cluster.run_for(Duration::from_micros(1));
        }
        [c, d, e].into_iter().for_each(|seat| cluster.cut(a, seat));
        cluster.run_for(Duration::from_millis(20));
        cluster.cut(a, b);
        assert_eq!(cluster.call(b, Op::get("k")), Outcome::value("new"));
        cluster.isolate(b);
        cluster.run_for(Duration::from_millis(1));
        cluster.call(c, Op::get("k"));
        cluster.check().is_err_and(|found| found.guarantee == Guarantee::Linearizable)
    };
    assert!(is_caught(ProtocolKind::of::<mutants::never_writes_back::Abd>()));
    assert!(!is_caught(ProtocolKind::of::<recipe_abd::Abd>()));
}

#[cfg(debug_assertions)]
mod framework {
    use recipe_core::planted::Fault;

    use super::*;

    fn raft_with(fault: Fault) -> impl Fn(u64) -> Run {
        move |seed| fault.dangerous_plant(|| mutant::<recipe_raft::Raft>(seed))
    }

    fn abd_without_handover(seed: u64) -> Run {
        Fault::NoHandover.dangerous_plant(|| mutant::<recipe_abd::Abd>(seed))
    }

    planted! {
        a_view_that_leaves_records_behind: abd_without_handover => Linearizable;
        an_acknowledgement_before_the_sync: raft_with(Fault::AckBeforeSync) => Durable;
        no_deduplication: raft_with(Fault::NoDeduplication) => ExactlyOnce;
        a_vote_after_a_restart: raft_with(Fault::VoteAfterRestart) => Linearizable;
        a_read_without_the_lease: raft_with(Fault::ReadWithoutLease) => Linearizable;
        no_shield: raft_with(Fault::NoShield) => Confidential;
    }
}
