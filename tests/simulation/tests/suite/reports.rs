//! The simulator blames nothing that is right, and its reports lead to what is wrong.

use recipe_core::ProtocolKind;
use recipe_sim::{CONFORMANCE_RUNS, Campaign, CampaignError, Cluster, Op, Outcome, Settings};
use recipe_simulation_tests::{commits_without_quorum, runs_unasked};

#[test]
fn a_write_that_failed_with_an_old_version_need_not_be_seen() {
    let mut cluster = Cluster::start(ProtocolKind::of::<runs_unasked::Abd>(), Settings::default());
    let [a, b, _] = cluster.seats();
    cluster.isolate(a);
    assert_eq!(cluster.call(b, Op::set("k", "1")), Outcome::Ok);
    cluster.run_for(std::time::Duration::from_millis(1));
    assert_eq!(cluster.call(a, Op::set("k", "2")), Outcome::Unknown);
    assert_eq!(cluster.call(b, Op::get("k")), Outcome::value("1"));
    cluster.assert_guarantees();
}

#[test]
fn a_failure_is_shrunk_and_marked_and_its_trace_shows_what_the_protocol_said() {
    let campaign =
        Campaign::new(ProtocolKind::of::<commits_without_quorum::Raft>(), 0..CONFORMANCE_RUNS);
    let Err(CampaignError::Violated { seed, violation, .. }) = campaign.run(|_| {}) else {
        panic!("the bug was not caught");
    };
    let report = violation.to_string();
    assert_eq!(report.matches("==> ").count(), 1, "{report}");
    let counts = report.split_once("it takes ").expect("it was shrunk").1.split(' ');
    let counts: Vec<usize> = counts.filter_map(|word| word.parse().ok()).take(2).collect();
    assert!(counts[0] <= 3 && counts[0] < counts[1], "{report}");

    let run = campaign.run_one(seed, true);
    assert_eq!(run.violation, Some(violation));
    let trace = run.trace.to_string();
    assert!(
        trace.contains("leads in term 1") && trace.contains("{Append: {") && trace.contains("==> ")
    );
    assert!(run.trace.diagram().contains("Append"));
}
