//! Leaderless rounds, in which every member speaks.

use recipe_core::ProtocolKind;
use recipe_sim::{Lane, Op, Outcome, Settings};

use crate::stage::{Stage, millis, start, start_as};

for_each_protocol!(
    a_round_that_only_one_member_has_whole_is_not_applied[allconcur],
    an_idle_cluster_runs_no_rounds[allconcur],
    rounds_go_on_over_a_cut_link_by_relay[allconcur],
);

fn a_round_that_only_one_member_has_whole_is_not_applied(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start(protocol);
    let write = cluster.strand_write(protocol, [a, b, c], "stranded");
    cluster.run_for(millis(500));
    assert!(cluster.is_blank(a) && cluster.outcome(write).is_none());

    cluster.crash(a);
    cluster.heal_network();
    assert_eq!(cluster.insist(b, Op::get("stranded")), Outcome::Nil);
    cluster.write(c, "k", "v");
    cluster.restart(a);
    cluster.assert_all_hold("k", "v");
    assert_eq!(cluster.insist(a, Op::get("stranded")), Outcome::Nil);
}

/// The bytes on protocol lanes in the ten seconds after a write, with this many reads in each.
fn traffic(protocol: ProtocolKind, reads: usize) -> usize {
    let (mut cluster, [a, ..]) = start(protocol);
    cluster.write(a, "k", "v");
    cluster.run_for(millis(100));
    let sent = cluster.meter(|frame| frame.lane == Lane::Protocol);
    for _ in 0..10 {
        (0..reads).for_each(|_| _ = cluster.send(a, Op::get("k")));
        cluster.run_for(millis(1000));
    }
    sent.get()
}

fn an_idle_cluster_runs_no_rounds(protocol: ProtocolKind) {
    // An idle chain says nothing, so this is what the framework's own probes take.
    let probes = traffic(ProtocolKind::of::<recipe_chain::Chain>(), 0);
    let most = probes + probes / 20;
    let [idle, round_a_second] = [0, 1].map(|reads| traffic(protocol, reads));
    assert!(idle <= most && most < round_a_second, "{idle}, {most} and {round_a_second} bytes");
}

fn rounds_go_on_over_a_cut_link_by_relay(protocol: ProtocolKind) {
    serve_over_a_cut_link::<3>(protocol);
    serve_over_a_cut_link::<5>(protocol);
}

fn serve_over_a_cut_link<const N: usize>(protocol: ProtocolKind) {
    let (mut cluster, seats) = start_as::<N>(protocol, Settings::default());
    let epoch = cluster.of(seats[0]).epoch;
    // They are neighbours in the overlay.
    cluster.cut(seats[1], seats[2]);
    for _ in 0..25 {
        cluster.assert_serving(&seats);
        cluster.run_for(millis(200));
    }
    assert!(cluster.is_all_active());
    assert_eq!(cluster.of(seats[0]).epoch, epoch, "it took a new view");
    cluster.assert_guarantees();
}
