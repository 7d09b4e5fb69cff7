//! One hostile host cannot stop the other two, and no request waits for ever.

use recipe_core::{ProtocolKind, Seat};
use recipe_sim::{ClockRate, Cluster, Frame, Lane, Op, Outcome};

use crate::stage::{
    Meter, Stage, is_protocol_from, is_protocol_to, millis, start, withhold_at_each_seat,
};

for_each_protocol!(
    two_seats_carry_on_after_the_third_had_one_deactivated_and_fell_silent,
    a_restart_loop_does_not_stop_the_others,
    a_racing_clock_does_not_stop_the_others,
    a_view_change_completes_without_a_log_that_is_reported_but_withheld,
    a_handover_completes_without_records_that_are_reported_but_withheld [abd],
    starved_forwarding_does_not_stall_a_seats_clients [raft, chain],
    // These forward nothing.
    a_starved_way_does_not_even_delay_a_seats_clients [abd, allconcur],
    a_request_with_no_quorum_is_answered_within_five_seconds,
    a_cut_off_coordinators_claim_is_only_a_hint,
);

#[track_caller]
fn assert_serving(cluster: &mut Cluster, seats: [Seat; 2]) {
    cluster.assert_serving(&seats);
    cluster.assert_guarantees();
}

fn two_seats_carry_on_after_the_third_had_one_deactivated_and_fell_silent(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start(protocol);
    cluster.isolate(c);
    cluster.until("a view leaves c out", |cluster| cluster.of(b).epoch > cluster.of(c).epoch);
    cluster.write(a, "missed", "by c");

    cluster.heal_network();
    cluster.isolate(a);
    assert_serving(&mut cluster, [b, c]);
    assert_eq!(cluster.call(c, Op::get("missed")), Outcome::value("by c"));
}

fn a_restart_loop_does_not_stop_the_others(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start(protocol);
    let epoch = cluster.of(b).epoch;
    for life_ms in [1, 5, 20, 100, 400].repeat(6) {
        cluster.restart(a);
        cluster.run_for(millis(life_ms));
        assert_serving(&mut cluster, [b, c]);
    }
    assert!(cluster.of(b).epoch > epoch + 1, "it was never readmitted");
}

fn a_racing_clock_does_not_stop_the_others(protocol: ProtocolKind) {
    for hostile in 0..3 {
        let (mut cluster, mut seats) = start(protocol);
        seats.swap(0, hostile);
        let [a, b, c] = seats;
        let sent = cluster.meter(move |frame| frame.from == a.number());
        cluster.run_for(millis(200));
        let usual = sent.take();

        cluster.set_clock(a, ClockRate::Fast(1000));
        for _ in 0..8 {
            cluster.run_for(millis(200));
            assert_serving(&mut cluster, [b, c]);
        }
        assert!(sent.get() > 100 * usual, "its timers did not race");
    }
}

fn a_view_change_completes_without_a_log_that_is_reported_but_withheld(protocol: ProtocolKind) {
    withhold_in_a_view_change(protocol, start(protocol));
}

fn a_handover_completes_without_records_that_are_reported_but_withheld(protocol: ProtocolKind) {
    withhold_at_each_seat(protocol, withhold_in_a_view_change);
}

/// Returns how many handovers the hostile seat had made itself when it was first asked.
fn withhold_in_a_view_change(
    protocol: ProtocolKind,
    (mut cluster, [a, b, c]): (Cluster, [Seat; 3]),
) -> u64 {
    cluster.write(a, "before", "1");
    cluster.strand_write(protocol, [a, b, c], "only on a");
    let epoch = cluster.of(a).epoch;
    let is_withheld = move |frame: &Frame| frame.lane == Lane::Bulk && frame.from == a.number();
    let asked = Meter::default();
    let answers = asked.clone();
    cluster.filter_frames(move |frame| {
        answers.set(answers.get() + usize::from(is_withheld(frame)));
        !is_withheld(frame) && frame.lane != Lane::Protocol
    });
    // At first every majority includes a.
    cluster.cut(b, c);
    cluster.until("a is asked for its log", |_| asked.get() > 0);
    assert_eq!(cluster.of(b).epoch, epoch);
    let own_handovers = cluster.of(a).counters.handovers;

    cluster.heal_network();
    cluster.lose(move |frame| is_withheld(frame) || is_protocol_from(frame, a));
    cluster.until("the change completes", |cluster| cluster.of(b).epoch > epoch);
    assert_serving(&mut cluster, [b, c]);
    assert_eq!(cluster.call(b, Op::get("before")), Outcome::value("1"));
    own_handovers
}

fn starved_forwarding_does_not_stall_a_seats_clients(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start(protocol);
    let starved = cluster.lose(move |frame| is_protocol_from(frame, b) && is_protocol_to(frame, a));
    let ticket = cluster.send(b, Op::incr("n"));
    cluster.run_for(millis(300));
    assert!(starved.get() > 0 && cluster.of(a).coordinator && cluster.outcome(ticket).is_none());

    assert_eq!(cluster.wait(ticket), Outcome::Integer(1));
    assert_serving(&mut cluster, [b, c]);
}

fn a_starved_way_does_not_even_delay_a_seats_clients(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start(protocol);
    let starved = cluster.lose(move |frame| is_protocol_from(frame, b) && is_protocol_to(frame, a));
    let ticket = cluster.send(b, Op::set("k", "v"));
    cluster.run_for(millis(20));
    assert!(starved.get() > 0);
    assert_eq!(cluster.outcome(ticket), Some(Outcome::Ok));
    for _ in 0..25 {
        cluster.run_for(millis(200));
        assert_serving(&mut cluster, [b, c]);
    }
}

fn a_request_with_no_quorum_is_answered_within_five_seconds(protocol: ProtocolKind) {
    for survivor in 0..3 {
        let (mut cluster, mut seats) = start(protocol);
        seats.swap(0, survivor);
        let [a, b, c] = seats;
        cluster.crash(b);
        cluster.crash(c);
        // Before the survivor has noticed, and after.
        for _ in 0..2 {
            let [read, write] = [Op::get("k"), Op::set("k", "v")].map(|op| cluster.send(a, op));
            cluster.run_for(millis(5000));
            assert_eq!(cluster.outcome(read), Some(Outcome::TryAgain));
            assert!(cluster.outcome(write).is_some_and(|outcome| !outcome.is_ok()));
        }
        cluster.assert_guarantees();
    }
}

fn a_cut_off_coordinators_claim_is_only_a_hint(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start(protocol);
    cluster.isolate(a);
    cluster.run_for(millis(100));
    assert!(cluster.of(a).coordinator);

    let misled = cluster.send(a, Op::set("k", "misled"));
    cluster.run_for(millis(5000));
    assert!(cluster.outcome(misled).is_some_and(|outcome| !outcome.is_ok()));
    assert!(!cluster.of(a).coordinator, "it still draws clients");
    assert_serving(&mut cluster, [b, c]);
}
