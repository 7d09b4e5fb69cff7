//! A change of coordinator shows clients nothing stale, lost, repeated or out of order.

use std::time::Duration;

use recipe_core::ProtocolKind;
use recipe_core::shield::Rejection;
use recipe_replica::{Limits, SeatState};
use recipe_sim::{Event, Lane, Op, Outcome};

use crate::stage::{Stage, holder_first, is_protocol_from, millis, start, start_with};

for_each_protocol!(
    grants_from_before_a_pause_do_not_confirm_a_later_read,
    a_new_coordinator_reads_the_last_acknowledged_write,
    a_connections_writes_keep_their_order_when_the_first_is_lost,
    // Registers have no INCR. A member of a round offers nothing twice, unless it has been left out.
    an_increment_that_is_retried_across_a_failover_runs_once [raft, chain],
    an_increment_that_is_relayed_again_runs_once [chain, allconcur],
    // The others refuse no entry, and change roles only with the view.
    late_refusals_and_role_changes_cut_no_acknowledged_entry [raft],
    late_messages_from_the_last_view_cut_no_acknowledged_write,
);

fn grants_from_before_a_pause_do_not_confirm_a_later_read(protocol: ProtocolKind) {
    let (mut cluster, seats) = start(protocol);
    let [a, b, _] = holder_first(protocol, seats);
    // Opens two connections, so that the second read needs no handshake when a wakes.
    for ticket in [(); 2].map(|()| cluster.send(a, Op::set("k", "old"))) {
        assert_eq!(cluster.wait(ticket), Outcome::Ok);
    }
    let early = cluster.send(a, Op::get("k"));
    let asked = cluster.meter(move |frame| frame.from == a.number());
    cluster.until_just("a asks its peers", |_| asked.get() > 0);
    cluster.pause(a);
    let granted = cluster.meter(move |frame| frame.to == a.number());
    cluster.run_for(millis(5));
    assert!(granted.get() > 0 && cluster.outcome(early).is_none());

    cluster.isolate(a);
    cluster.write(b, "k", "new");
    let late = cluster.send(a, Op::get("k"));
    cluster.run_for(millis(1));
    cluster.resume(a);
    assert_eq!(cluster.wait(early), Outcome::value("old"), "the old grants did not arrive");
    assert_eq!(cluster.wait(late), Outcome::TryAgain);
    cluster.assert_guarantees();
}

fn a_new_coordinator_reads_the_last_acknowledged_write(protocol: ProtocolKind) {
    let (mut cluster, seats) = start(protocol);
    let [a, b, c] = holder_first(protocol, seats);
    if protocol.needs_all() && !protocol.leases() {
        // Each member of a round counts the syncs itself, and so only a hears of two.
        cluster.cut(b, c);
        cluster.stall_disk(a, millis(60_000));
    }
    let applied = cluster.of(a).applied;
    let write = cluster.send(a, Op::set("k", "v"));
    cluster.until_just("a commits", |cluster| {
        cluster.of(a).applied > applied || cluster.outcome(write).is_some()
    });
    cluster.isolate(a);
    assert_eq!(cluster.wait(write), Outcome::Ok);
    assert_eq!([b, c].map(|seat| cluster.of(seat).keys), [0, 0], "they heard of the commit");
    cluster.mend(b, c);

    for read in [b, c].map(|seat| cluster.send(seat, Op::get("k"))) {
        assert_eq!(cluster.wait(read), Outcome::value("v"));
    }
    cluster.assert_guarantees();
}

fn a_connections_writes_keep_their_order_when_the_first_is_lost(protocol: ProtocolKind) {
    for is_second_early in [false, true] {
        let (mut cluster, [a, b, _]) = start(protocol);
        cluster.write(b, "k", "none");
        // On registers, b coordinates its own writes and can do without a.
        let loser = if protocol.registers() { b } else { a };
        let lost = cluster.lose(move |frame| is_protocol_from(frame, loser));
        let first = cluster.send(b, Op::set("k", "first"));
        cluster.run_for(millis(10));
        assert!(lost.get() > 0 && cluster.outcome(first).is_none());
        cluster.crash(a);
        match (is_second_early, protocol.elects()) {
            (true, _) => {}
            (false, true) => cluster.until("another takes over", |it| it.coordinator().is_some()),
            (false, false) => cluster.await_next_view(b),
        }

        let second = cluster.send_behind(first, Op::set("k", "second")).expect("it is still open");
        cluster.heal_network();
        assert_eq!([first, second].map(|ticket| cluster.wait(ticket)), [Outcome::Ok, Outcome::Ok]);
        cluster.restart(a);
        cluster.assert_all_hold("k", "second");
    }
}

fn an_increment_that_is_retried_across_a_failover_runs_once(protocol: ProtocolKind) {
    let (mut cluster, seats) = start(protocol);
    let [a, b, _] = holder_first(protocol, seats);
    cluster.cut_one_way(a, b);
    let increment = cluster.send(b, Op::incr("n"));
    cluster.until("a commits it", |cluster| cluster.of(a).keys == 1);
    cluster.crash(a);
    assert_eq!(cluster.outcome(increment), None);

    assert_eq!(cluster.wait(increment), Outcome::Integer(1));
    cluster.heal_network();
    cluster.restart(a);
    cluster.assert_all_hold("n", "1");
    assert!(cluster.reach().count(Event::Deduplication) > 0, "it was not retried");
}

fn an_increment_that_is_relayed_again_runs_once(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start(protocol);
    cluster.lose(move |frame| is_protocol_from(frame, c));
    // Each time that it holds a write up, c is left out for longer.
    cluster.until("c stays left out", |cluster| {
        cluster.write(a, "k", "v");
        let epoch = cluster.of(a).epoch;
        cluster.run_for(millis(2500));
        (cluster.of(c).state, cluster.of(c).epoch) == (SeatState::Inactive, epoch)
    });
    let ignored = cluster.of(b).counters.ignored_batches;

    cluster.lose(move |frame| frame.lane == Lane::Bulk && frame.to == c.number());
    let increment = cluster.send(c, Op::incr("n"));
    cluster
        .until("it is committed twice", |cluster| cluster.of(b).counters.ignored_batches > ignored);
    assert!(cluster.of(c).counters.relayed_batches > 1 && cluster.outcome(increment).is_none());
    cluster.heal_network();
    cluster.crash(a);

    assert_eq!(cluster.wait(increment), Outcome::Integer(1));
    cluster.restart(a);
    cluster.assert_all_hold("n", "1");
}

fn late_refusals_and_role_changes_cut_no_acknowledged_entry(protocol: ProtocolKind) {
    // A new view would replace the instance whose logs are at stake.
    let limits = Limits { suspect_after: Duration::from_secs(3600), ..Limits::default() };
    let (mut cluster, [a, b, c]) = start_with(protocol, limits);
    cluster.cut(a, c);
    (0..5).for_each(|_| _ = cluster.insist(a, Op::incr("n")));
    assert_eq!(cluster.of(c).keys, 0);

    // b takes over, and c's refusals of the entries that it lacks are held up.
    cluster.isolate(a);
    cluster.until_just("b takes over", |cluster| cluster.of(b).coordinator);
    let held = cluster.lose(move |frame| is_protocol_from(frame, c));
    let sixth = cluster.send(b, Op::incr("n"));
    cluster.run_for(millis(180));
    assert!(held.get() > 0 && cluster.outcome(sixth).is_none());

    // They arrive all at once, and so does what a sent as the coordinator.
    cluster.heal_network();
    assert_eq!(cluster.wait(sixth), Outcome::Integer(6));
    cluster.isolate(b);
    assert_eq!(cluster.insist(c, Op::get("n")), Outcome::value("6"));
    cluster.heal_network();
    cluster.assert_all_hold("n", "6");
    assert!(cluster.reach().count(Event::Retransmission) > 0);
}

fn late_messages_from_the_last_view_cut_no_acknowledged_write(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start(protocol);
    cluster.strand_write(protocol, [a, b, c], "rival");
    cluster.pause(a);
    cluster.isolate(a);
    cluster.await_next_view(b);
    cluster.write(b, "k", "v");

    // a is heard again, but does not learn of the new view.
    cluster.heal_network();
    cluster.lose(move |frame| frame.to == a.number() && frame.lane != Lane::Greeting);
    cluster.send(a, Op::set("rival", "late"));
    cluster.resume(a);
    cluster.until("its messages arrive", |cluster| {
        let rejected = |seat| cluster.of(seat).counters.rejected_frames;
        [b, c].into_iter().any(|seat| rejected(seat).contains_key(&Rejection::OldView))
    });
    cluster.heal_network();
    cluster.isolate(b);
    assert_eq!(cluster.insist(c, Op::get("k")), Outcome::value("v"));
    cluster.heal_network();
    cluster.assert_all_hold("k", "v");
}
