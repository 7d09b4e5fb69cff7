//! One host cannot hold the others up by answering slowly, in part, or again and again.

use std::cell::Cell;
use std::rc::Rc;

use recipe_core::{ProtocolKind, Seat, Seats};
use recipe_replica::Limits;
use recipe_replica::owner::{Amendment, Progress};
use recipe_sim::{Cluster, Lane, Op, Outcome, Settings, Weather};

use crate::stage::{
    OWNER, Stage, is_active, is_protocol_from, millis, raise, small_limits, start, start_with,
    withhold_at_each_seat,
};

for_each_protocol!(
    a_source_that_trickles_is_given_up_for_another,
    a_source_that_cannot_even_be_asked_is_given_up_for_another,
    relinking_in_a_loop_does_not_keep_views_changing,
    one_cut_link_does_not_keep_views_changing,
    reads_go_on_while_the_holder_hears_no_lease_round[chain],
    a_seat_that_is_kept_out_gets_its_stalled_requests_heard[chain],
    a_seat_that_keeps_everyone_from_settling_is_left_out[abd],
    a_cold_start_goes_on_without_a_seat_that_withholds_its_log,
    a_cold_start_goes_on_without_a_seat_that_withholds_its_records[abd],
    a_cold_start_takes_a_new_generation_when_a_seat_restarts_under_it,
    seats_are_removed_while_the_coordinator_withholds_its_log,
);

/// A cut link to a member could otherwise cost the coordinator its place.
fn leave_out(cluster: &mut Cluster, seat: Seat, coordinator: Seat) {
    cluster.crash(seat);
    cluster.await_next_view(coordinator);
}

fn a_source_that_trickles_is_given_up_for_another(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start_with(protocol, small_limits());
    cluster.insist(a, Op::Fill(20_000));
    (0..20).for_each(|_| cluster.write(a, "k", &"v".repeat(2000)));
    let (permit, passed) = (Rc::new(Cell::new(true)), Rc::new(Cell::new(0)));
    leave_out(&mut cluster, c, a);
    // Hearing only from b at first, c takes that as its source.
    cluster.cut(a, c);
    let (may_pass, count) = (permit.clone(), passed.clone());
    cluster.filter_frames(move |frame| {
        (frame.lane, frame.from, frame.to) != (Lane::Bulk, b.number(), c.number())
            || may_pass.take() && count.replace(count.get() + 1) < u32::MAX
    });
    cluster.wipe(c);
    cluster.run_for(millis(300));
    cluster.mend(a, c);
    for _ in 0..15 {
        cluster.run_for(millis(700));
        permit.set(true);
    }
    assert!(passed.get() > 2, "b was never the source");
    assert!(is_active(cluster.status(c)));
    cluster.heal_network();
    cluster.assert_all_hold("k", &"v".repeat(2000));
}

fn a_source_that_cannot_even_be_asked_is_given_up_for_another(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) =
        start_with(protocol, Limits { window_bytes: 2000, ..small_limits() });
    (0..10).for_each(|key| cluster.write(a, &key.to_string(), &"v".repeat(3000)));
    leave_out(&mut cluster, c, a);
    // What b has for c now piles up, and b's own requests to c would wait behind it.
    cluster.cut(a, c);
    let lost =
        cluster.lose(move |it| (it.lane, it.from, it.to) == (Lane::Bulk, b.number(), c.number()));
    cluster.wipe(c);
    cluster.run_for(millis(400));
    cluster.mend(a, c);
    cluster.await_all_active();
    assert!(lost.get() > 0);

    let epoch = cluster.of(a).epoch;
    cluster.isolate(b);
    cluster.until("b is deactivated", |cluster| cluster.of(a).epoch > epoch);
    cluster.write(a, "k", "v");
    // Hearing from c first, b prefers it as a source.
    cluster.mend(b, c);
    cluster.run_for(millis(300));
    cluster.mend(a, b);
    cluster.assert_all_hold("k", "v");
}

fn relinking_in_a_loop_does_not_keep_views_changing(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start(protocol);
    let epoch = cluster.of(b).epoch;
    let mut noise = Vec::new();
    for round in 1..=100 {
        // The spare's handshakes get through, and nothing that would show it to be another replica.
        cluster.lose(move |it| it.from == a.number() && it.lane != Lane::Greeting);
        let spare = cluster.start_twin(a);
        cluster.run_for(millis(10));
        cluster.kill(spare);
        cluster.heal_network();
        noise.push(cluster.send(a, raise(protocol, "noise", round)));
        cluster.run_for(millis(100));
    }
    assert!([a, b, c].iter().any(|&seat| cluster.of(seat).counters.broken_lanes > 0));
    let views = cluster.of(b).epoch - epoch;
    assert!(views < 25, "{views} views in 11 s");
    noise.into_iter().for_each(|write| _ = cluster.wait(write));
    cluster.write(b, "k", "v");
    cluster.assert_all_hold("k", "v");
}

/// Its two ends suspect each other, and are a majority.
fn one_cut_link_does_not_keep_views_changing(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start(protocol);
    let epoch = cluster.of(c).epoch;
    cluster.cut(a, b);
    for _ in 0..2 {
        cluster.run_for(millis(5000));
        [a, b, c].into_iter().for_each(|seat| cluster.write(seat, "k", "v"));
    }
    let views = cluster.of(c).epoch - epoch;
    assert!(views < 5, "{views} views");
    cluster.heal_network();
    cluster.assert_all_hold("k", "v");
}

fn reads_go_on_while_the_holder_hears_no_lease_round(protocol: ProtocolKind) {
    const LONGEST_QUESTION_BYTES: usize = 74;
    let (mut cluster, [a, _, tail]) = start(protocol);
    cluster.write(a, "k", "v");
    let epoch = cluster.of(a).epoch;
    let lost = cluster.lose(move |frame| {
        (frame.to, frame.lane) == (tail.number(), Lane::Control)
            && frame.bytes.len() <= LONGEST_QUESTION_BYTES
    });
    assert_eq!(cluster.call(a, Op::get("k")), Outcome::value("v"));
    assert!(lost.get() > 0 && cluster.of(a).epoch == epoch);
    cluster.assert_guarantees();
}

fn a_seat_that_is_kept_out_gets_its_stalled_requests_heard(protocol: ProtocolKind) {
    let (mut cluster, [a, b, _]) = start(protocol);
    cluster.cut(a, b);
    cluster.write(a, "k", "1");
    cluster.write(b, "k", "2");
    cluster.run_for(millis(2000));
    assert!(is_active(cluster.status(a)) && !is_active(cluster.status(b)));

    cluster.stall_disk(a, millis(600_000));
    cluster.write(b, "k", "3");
    assert!(is_active(cluster.status(b)));
    cluster.assert_guarantees();
}

fn a_seat_that_keeps_everyone_from_settling_is_left_out(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start(protocol);
    cluster.lose(move |frame| is_protocol_from(frame, a));
    cluster.write(b, "k", "v");
    cluster.until("a is left out", |it| !is_active(it.status(a)) && is_active(it.status(b)));
    let epoch = cluster.of(b).epoch;
    cluster.write(c, "later", "v");
    cluster.until("it settles", |cluster| cluster.of(b).keys == 2);
    assert_eq!(cluster.of(b).epoch, epoch);
    cluster.heal_network();
    cluster.assert_all_hold("k", "v");
}

fn is_serving(cluster: &mut Cluster) -> bool {
    matches!(cluster.owner_progress(), Some(Progress::Serving { .. }))
}

fn a_cold_start_goes_on_without_a_seat_that_withholds_its_log(protocol: ProtocolKind) {
    withhold_in_a_cold_start(protocol, start(protocol));
}

fn a_cold_start_goes_on_without_a_seat_that_withholds_its_records(protocol: ProtocolKind) {
    withhold_at_each_seat(protocol, withhold_in_a_cold_start);
}

/// Returns how many handovers the hostile seat made itself before it was left out.
fn withhold_in_a_cold_start(
    protocol: ProtocolKind,
    (mut cluster, [a, b, c]): (Cluster, [Seat; 3]),
) -> u64 {
    cluster.write(a, "k", "v");
    cluster.strand_write(protocol, [a, b, c], "uncommitted");
    cluster.cut_all_power();
    let withheld = cluster.lose(move |it| it.lane == Lane::Bulk && it.from == a.number());
    cluster.restart_stopped();
    cluster.start_owner(&[]);
    cluster.run_for(millis(20_000));
    assert!(withheld.get() > 0 && !is_serving(&mut cluster), "it may hold an acknowledged write");
    let own_handovers = cluster.of(a).counters.handovers;

    // It answers the owner sooner than the others do.
    cluster.set_weather(b, Weather { delay: 100, longest_delay: millis(30), ..Weather::default() });
    cluster.start_owner(&[a]);
    let left_out_at = cluster.now();
    cluster.until("the others serve", is_serving);
    assert!(cluster.now() - left_out_at < millis(20_000));
    cluster.heal_network();
    cluster.assert_all_hold("k", "v");
    own_handovers
}

/// Otherwise it could begin after a later generation, which the restart made the seats forget.
fn a_cold_start_takes_a_new_generation_when_a_seat_restarts_under_it(protocol: ProtocolKind) {
    let (mut cluster, [a, _, c]) = start(protocol);
    cluster.write(a, "k", "v");
    let first = cluster.of(a).generation;
    cluster.cut_all_power();
    cluster.lose(move |it| (it.lane, it.from, it.to) == (Lane::Control, OWNER, c.number()));
    cluster.restart_stopped();
    cluster.start_owner(&[]);
    cluster.run_for(millis(3000));
    assert_eq!(cluster.owner_progress(), Some(Progress::Starting));

    cluster.restart(c);
    cluster.heal_network();
    cluster.assert_all_hold("k", "v");
    assert!(cluster.of(a).generation - first >= 3000, "generations are dates, in milliseconds");
}

fn seats_are_removed_while_the_coordinator_withholds_its_log(protocol: ProtocolKind) {
    let mut cluster = Cluster::start(protocol, Settings { seats: 5, ..Settings::default() });
    let [a, b, c, d, e] = cluster.seats();
    cluster.write(a, "k", "v");
    cluster.sign(Amendment::Remove(Seats::from_iter([d, e])));
    // b and c get no entries in the view that announces the change, and a gives them none later.
    let epoch = cluster.of(a).epoch;
    let is_cut =
        move |from: u8, to: u8| from == a.number() && [b, c].map(Seat::number).contains(&to);
    let withheld = cluster
        .lose(move |it| matches!(it.lane, Lane::Protocol | Lane::Bulk) && is_cut(it.from, it.to));
    cluster.until("the seats change", |cluster| cluster.of(b).epoch >= epoch + 2);
    cluster.write(b, "k", "w");
    assert!(withheld.get() > 0);
    cluster.heal_network();
    cluster.assert_all_hold("k", "w");
}
