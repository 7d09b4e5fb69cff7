//! Writes that are ordered by key, and settle into the log only later.

use std::cell::Cell;
use std::rc::Rc;

use recipe_core::{ProtocolKind, Seat};
use recipe_sim::{Cluster, Lane, Op, Outcome};

use crate::stage::{
    Stage, is_protocol_from, is_protocol_to, millis, small_limits, start, start_with,
};

for_each_protocol!(
    three_keys_on_three_pairs_of_seats_survive_a_cold_start[abd],
    a_write_that_was_read_and_overwritten_does_not_come_back[abd],
    a_deleted_key_stays_deleted_when_an_old_disk_returns,
    a_read_takes_one_round_when_its_quorum_agrees[abd],
    the_others_serve_without_a_pause_when_a_seat_dies[abd],
    a_backup_holds_a_write_that_has_not_settled[abd],
);

/// Loses the protocol's frames on these ways, each from one seat to another.
fn starve<const N: usize>(cluster: &mut Cluster, ways: [(Seat, Seat); N]) {
    cluster.lose(move |frame| {
        ways.iter().any(|&(from, to)| is_protocol_from(frame, from) && is_protocol_to(frame, to))
    });
}

fn three_keys_on_three_pairs_of_seats_survive_a_cold_start(protocol: ProtocolKind) {
    const VALUE_BYTES: u64 = 1000;
    let value = "v".repeat(VALUE_BYTES as usize);
    for wiped in [None, Some(0), Some(1), Some(2)] {
        let (mut cluster, seats @ [a, b, c]) = start(protocol);
        starve(&mut cluster, [(a, c)]);
        cluster.write(a, "ab", &value);
        starve(&mut cluster, [(a, c), (b, a)]);
        cluster.write(b, "bc", &value);
        // Lanes keep their order, so a cannot acknowledge this one without giving c the first.
        cluster.send_until_stored(c, Op::set("ac", &value));
        cluster.cut(b, c);
        cluster.run_for(millis(20));
        assert_eq!(seats.map(|seat| cluster.of(seat).unsettled_bytes / VALUE_BYTES), [2; 3]);

        cluster.cut_all_power();
        wiped.into_iter().for_each(|place| cluster.wipe(seats[place]));
        cluster.cold_start().unwrap();
        ["ab", "bc", "ac"].into_iter().for_each(|key| cluster.assert_all_hold(key, &value));
    }
}

fn a_write_that_was_read_and_overwritten_does_not_come_back(protocol: ProtocolKind) {
    // Its seat learns what became of it from the handover, or else skips that by a transfer.
    for skips_handover in [false, true] {
        let (mut cluster, [a, b, c]) = start_with(protocol, small_limits());
        let first = cluster.send_until_stored(a, Op::set("k", "1"));
        starve(&mut cluster, [(b, a), (c, a)]);
        cluster.run_for(millis(5));
        assert_eq!(cluster.call(b, Op::get("k")), Outcome::value("1"));
        cluster.write(c, "k", "2");
        assert_eq!(cluster.outcome(first), None);

        if skips_handover {
            cluster.isolate(a);
        }
        cluster.await_next_view(b);
        if skips_handover {
            (0..40).for_each(|_| cluster.write(b, "hot", &"h".repeat(2000)));
        }
        cluster.heal_network();
        let outcome = if skips_handover { Outcome::Unknown } else { Outcome::Ok };
        assert_eq!(cluster.wait(first), outcome);
        cluster.assert_all_hold("k", "2");
        assert_eq!(cluster.of(a).counters.page_transfers > 0, skips_handover);
    }
}

fn a_deleted_key_stays_deleted_when_an_old_disk_returns(protocol: ProtocolKind) {
    for (has_settled, is_cold) in [(false, false), (false, true), (true, false), (true, true)] {
        let (mut cluster, seats @ [a, _, c]) = start(protocol);
        cluster.write(c, "gone", "v");
        cluster.run_for(millis(if has_settled { 500 } else { 3 }));
        assert!(!cluster.is_blank(c));
        assert_eq!(cluster.of(c).unsettled_bytes > 0, protocol.registers() && !has_settled);
        let old_disk = cluster.disk(c).clone();
        assert_eq!(cluster.insist(a, Op::Del("gone".into())), Outcome::Integer(1));
        cluster.until("no trace is left", |it| seats.iter().all(|&seat| it.is_blank(seat)));

        match is_cold {
            true => cluster.cut_all_power(),
            false => cluster.crash(c),
        }
        *cluster.disk(c) = old_disk;
        cluster.cold_start().unwrap();
        cluster.rest();
        for seat in seats {
            assert_eq!(cluster.insist(seat, Op::get("gone")), Outcome::Nil);
            assert!(cluster.is_blank(seat));
        }
        cluster.assert_guarantees();
    }
}

fn a_read_takes_one_round_when_its_quorum_agrees(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start(protocol);
    // b is in every quorum, and c misses a's write, which therefore cannot settle.
    let to_b = Rc::new(Cell::new(0));
    let frames = to_b.clone();
    cluster.filter_frames(move |frame| {
        frames.set(frames.get() + usize::from(is_protocol_to(frame, b)));
        frame.lane != Lane::Protocol || [frame.from, frame.to].contains(&b.number())
    });
    let mut rounds = |seat, op, outcome| {
        // Word of how far each seat has got is then no longer under way.
        cluster.run_for(millis(150));
        to_b.set(0);
        assert_eq!(cluster.call(seat, op), outcome);
        to_b.get()
    };
    assert_eq!(rounds(a, Op::get("k"), Outcome::Nil), 1);
    assert_eq!(rounds(a, Op::set("k", "v"), Outcome::Ok), 2);
    assert_eq!(rounds(a, Op::get("k"), Outcome::value("v")), 1);
    assert_eq!(rounds(c, Op::get("k"), Outcome::value("v")), 2, "it did not write back");
    assert_eq!(rounds(c, Op::get("k"), Outcome::value("v")), 1);
    cluster.assert_guarantees();
}

fn the_others_serve_without_a_pause_when_a_seat_dies(protocol: ProtocolKind) {
    for dying in 0..3 {
        let (mut cluster, mut seats) = start(protocol);
        seats.swap(0, dying);
        let [a, b, c] = seats;
        let (epoch, until) = (cluster.of(b).epoch, cluster.now() + millis(2000));
        cluster.assert_serving(&seats);
        cluster.crash(a);
        while cluster.now() < until {
            let began_at = cluster.now();
            cluster.assert_serving(&[b, c]);
            let took = cluster.now() - began_at;
            assert!(took < millis(40), "four operations took {took:?} at {began_at:?}");
        }
        assert!(cluster.of(b).epoch > epoch, "the change of view was not among it");
        cluster.assert_guarantees();
    }
}

fn a_backup_holds_a_write_that_has_not_settled(protocol: ProtocolKind) {
    const VALUE_BYTES: usize = 20_000;
    let (mut cluster, seats @ [a, _, c]) = start(protocol);
    starve(&mut cluster, [(a, c)]);
    cluster.write(a, "k", &"v".repeat(VALUE_BYTES));
    cluster.run_for(millis(200));
    assert_eq!(seats.map(|seat| cluster.of(seat).keys), [0; 3]);
    assert!(cluster.backup().unwrap().len() > VALUE_BYTES);
    assert!(
        seats.iter().any(|&seat| cluster.of(seat).counters.handovers > 0),
        "it settled by itself"
    );
    cluster.assert_guarantees();
}
