//! A change of coordinator shows clients nothing stale, lost, repeated or out of order.

use std::time::Duration;

use recipe_core::ProtocolKind;
use recipe_replica::Limits;
use recipe_sim::{ClockRate, Event, Lane, Op, Outcome};

use crate::stage::{Stage, millis, start, start_with};

for_each_protocol!(
    a_deposed_coordinator_with_a_frozen_clock_serves_no_stale_value,
    grants_from_before_a_pause_do_not_confirm_a_later_read,
    a_new_coordinator_reads_the_last_acknowledged_write,
    a_connections_writes_keep_their_order_when_the_first_is_lost,
    an_increment_that_is_retried_across_a_failover_runs_once,
    late_refusals_and_role_changes_cut_no_acknowledged_entry,
);

fn a_deposed_coordinator_with_a_frozen_clock_serves_no_stale_value(protocol: ProtocolKind) {
    let (mut cluster, [a, b, _]) = start(protocol);
    cluster.write(a, "k", "old");
    assert_eq!(cluster.call(a, Op::get("k")), Outcome::value("old"));
    cluster.set_clock(a, ClockRate::Frozen);
    cluster.isolate(a);
    cluster.write(b, "k", "new");

    let read = cluster.send(a, Op::get("k"));
    cluster.run_for(millis(6000));
    assert!(cluster.of(a).coordinator, "it has noticed");
    assert_eq!(cluster.outcome(read), None);

    cluster.heal_network();
    cluster.set_clock(a, ClockRate::True);
    assert_ne!(cluster.wait(read), Outcome::value("old"));
    cluster.assert_all_hold("k", "new");
}

fn grants_from_before_a_pause_do_not_confirm_a_later_read(protocol: ProtocolKind) {
    let (mut cluster, [a, b, _]) = start(protocol);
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
    let (mut cluster, [a, b, c]) = start(protocol);
    let applied = cluster.of(a).applied;
    let write = cluster.send(a, Op::set("k", "v"));
    cluster.until_just("a commits", |cluster| cluster.of(a).applied > applied);
    cluster.isolate(a);
    assert_eq!(cluster.wait(write), Outcome::Ok);
    assert_eq!([b, c].map(|seat| cluster.of(seat).keys), [0, 0], "they heard of the commit");

    for read in [b, c].map(|seat| cluster.send(seat, Op::get("k"))) {
        assert_eq!(cluster.wait(read), Outcome::value("v"));
    }
    cluster.assert_guarantees();
}

fn a_connections_writes_keep_their_order_when_the_first_is_lost(protocol: ProtocolKind) {
    let (mut cluster, [a, b, _]) = start(protocol);
    cluster.write(b, "k", "none");
    let lost = cluster.lose(move |frame| frame.lane == Lane::Protocol && frame.from == a.number());
    let first = cluster.send(b, Op::set("k", "first"));
    cluster.until_just("a passes the write on", |_| lost.get() > 0);
    cluster.crash(a);
    cluster.until("another takes over", |cluster| cluster.coordinator().is_some());

    let second = cluster.send_behind(first, Op::set("k", "second")).expect("it is still open");
    assert_eq!([first, second].map(|ticket| cluster.wait(ticket)), [Outcome::Ok, Outcome::Ok]);
    cluster.heal_network();
    cluster.restart(a);
    cluster.assert_all_hold("k", "second");
}

fn an_increment_that_is_retried_across_a_failover_runs_once(protocol: ProtocolKind) {
    let (mut cluster, [a, b, _]) = start(protocol);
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

fn late_refusals_and_role_changes_cut_no_acknowledged_entry(protocol: ProtocolKind) {
    let mut limits = Limits::default();
    if protocol.elects() {
        // A new view would replace the instance whose logs are at stake.
        limits.suspect_after = Duration::from_secs(3600);
    }
    let (mut cluster, [a, b, c]) = start_with(protocol, limits);
    cluster.cut(a, c);
    (0..5).for_each(|_| _ = cluster.insist(a, Op::incr("n")));
    assert_eq!(cluster.of(c).keys, 0);

    // b takes over, and c's refusals of the entries that it lacks are held up.
    cluster.isolate(a);
    cluster.until_just("b takes over", |cluster| cluster.of(b).coordinator);
    let held = cluster.lose(move |frame| frame.lane == Lane::Protocol && frame.from == c.number());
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
