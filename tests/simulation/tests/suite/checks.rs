//! The checks that no planted bug needs can fail too, and say why.

use recipe_core::{Protocol, ProtocolKind};
use recipe_raft::Raft;
use recipe_sim::{Campaign, CampaignError, Event, Guarantee, run, run_traced};
use recipe_simulation_tests as mutants;

fn failure<P: Protocol>() -> CampaignError {
    Campaign::new(ProtocolKind::of::<P>(), 0..1).run(|_| {}).expect_err("it passed")
}

fn assert_violates<P: Protocol>(guarantee: Guarantee, words: &str) {
    let CampaignError::Violated { violation, .. } = failure::<P>() else { panic!("no violation") };
    assert_eq!(violation.guarantee, guarantee, "{violation}");
    assert!(violation.summary.contains(words), "{violation}");
}

#[test]
fn a_broken_duty_is_named() {
    let duty = "it committed an entry that it never appended";
    assert_violates::<mutants::commits_past_end::Raft>(Guarantee::Duty, duty);
    assert_violates::<mutants::answers_twice::Abd>(Guarantee::Duty, "it answered a request twice");
    assert_violates::<mutants::decides_twice::Raft>(Guarantee::Duty, "it decided a slot twice");
    assert_violates::<mutants::mixes_storage::Raft>(
        Guarantee::Duty,
        "more than one of the log, records",
    );
}

#[test]
fn a_protocol_with_randomness_of_its_own_is_caught() {
    assert_violates::<mutants::draws_own_randomness::Raft>(Guarantee::Duty, "determinism");
}

#[test]
fn a_panic_is_a_violation() {
    assert_violates::<mutants::panics::Raft>(Guarantee::Bounded, "a planted panic");
}

#[test]
fn a_report_names_the_guarantee_and_the_command_that_replays_it() {
    let report = failure::<mutants::panics::Raft>().report("./mine");
    assert!(report.starts_with("seed 0: G7"), "{report}");
    assert!(report.contains("./mine sim --protocol raft --seed 0 --runs 1"), "{report}");
}

#[test]
fn a_campaign_that_reaches_too_little_fails() {
    let campaign = Campaign::new(ProtocolKind::of::<Raft>(), 0..0);
    let unreached = vec![Event::Read, Event::Write, Event::Seal];
    assert_eq!(campaign.run(|_| {}), Err(CampaignError::Unreached(unreached)));
}

#[test]
fn tracing_does_not_change_a_run() {
    let raft = ProtocolKind::of::<Raft>();
    for seed in 0..3 {
        assert_eq!(run(raft, seed).trace.digest(), run_traced(raft, seed).trace.digest());
    }
}
