//! A seat that is cut off reads nothing stale, whether or not its lease has a real term.

use std::time::Duration;

use recipe_core::{ProtocolKind, Seat};
use recipe_replica::Limits;
use recipe_replica::owner::Progress;
use recipe_sim::{ClockRate, Cluster, Lane, MOST_DRIFT_PERCENT, Op, Outcome, Settings, Ticket};

use crate::stage::{OWNER, Stage, holder_first, is_active, millis, start_as};

for_each_protocol!(
    a_deposed_holder_with_a_frozen_clock_serves_no_stale_value,
    // The others have no leases, and so no use for a trusted clock.
    a_deposed_holder_with_a_frozen_host_clock_serves_no_stale_value_on_a_trusted_one [raft, chain],
    with_a_trusted_clock_the_holders_reads_send_no_frame [raft, chain],
    no_election_lets_a_write_complete_inside_the_term [raft],
    no_view_change_lets_a_write_complete_inside_the_term [raft, chain],
    no_cold_start_lets_a_write_complete_inside_the_term [raft, chain],
);

fn trusting() -> Settings {
    Settings { trusted_clock: Some(MOST_DRIFT_PERCENT), ..Settings::default() }
}

/// A cluster whose holder, the first of the seats, has just read the value "old".
fn start_reading(protocol: ProtocolKind, settings: Settings) -> (Cluster, [Seat; 3]) {
    let (mut cluster, seats) = start_as(protocol, settings);
    let seats @ [holder, ..] = holder_first(protocol, seats);
    cluster.write(holder, "k", "old");
    for _ in 0..2 {
        assert_eq!(cluster.call(holder, Op::get("k")), Outcome::value("old"));
    }
    assert_eq!(cluster.of(holder).counters.local_reads > 0, settings.trusted_clock.is_some());
    (cluster, seats)
}

fn a_deposed_holder_with_a_frozen_clock_serves_no_stale_value(protocol: ProtocolKind) {
    read_at_a_deposed_holder(protocol, Settings::default());
}

fn a_deposed_holder_with_a_frozen_host_clock_serves_no_stale_value_on_a_trusted_one(
    protocol: ProtocolKind,
) {
    read_at_a_deposed_holder(protocol, trusting());
}

fn read_at_a_deposed_holder(protocol: ProtocolKind, settings: Settings) {
    let (mut cluster, [a, b, _]) = start_reading(protocol, settings);
    let coordinates = cluster.of(a).coordinator;
    cluster.set_clock(a, ClockRate::Frozen);
    cluster.isolate(a);
    cluster.write(b, "k", "new");

    let read = cluster.send(a, Op::get("k"));
    cluster.run_for(millis(6000));
    let is_unaware = is_active(cluster.status(a)) && cluster.of(a).coordinator == coordinates;
    assert!(is_unaware, "it has noticed");
    assert_eq!(cluster.outcome(read), None);

    cluster.heal_network();
    cluster.set_clock(a, ClockRate::True);
    assert_ne!(cluster.wait(read), Outcome::value("old"));
    cluster.assert_all_hold("k", "new");
}

fn with_a_trusted_clock_the_holders_reads_send_no_frame(protocol: ProtocolKind) {
    const READS: usize = 2000;
    let [trusted, untrusted] = [trusting(), Settings::default()].map(|settings| {
        let (mut cluster, [holder, ..]) = start_reading(protocol, settings);
        let sent = cluster.meter(move |frame| frame.from == holder.number());
        let is_silent = |_: &usize| {
            assert_eq!(cluster.call(holder, Op::get("k")), Outcome::value("old"));
            sent.take() == 0
        };
        (0..READS).filter(is_silent).count()
    });
    // The rest meet a renewal, a report or a heartbeat.
    assert!(trusted > READS * 9 / 10 && untrusted == 0, "{trusted} and {untrusted} were silent");
}

/// Keeps one operation under way at a seat. Returns whether the last has just succeeded.
fn keep_asking(cluster: &mut Cluster, seat: Seat, op: Op, last: &mut Option<Ticket>) -> bool {
    match last.map(|ticket| cluster.outcome(ticket)) {
        Some(None) => false,
        Some(Some(outcome)) if outcome.is_ok() => last.take().is_some(),
        _ => {
            *last = Some(cluster.send(seat, op));
            false
        }
    }
}

/// Cuts the holder off, and has it read for as long as it will while another seat tries to write.
/// `on_read` follows each read that it answers before that write completes.
fn race(cluster: &mut Cluster, [holder, b, _]: [Seat; 3], mut on_read: impl FnMut(&mut Cluster)) {
    cluster.set_clock(holder, ClockRate::Frozen);
    cluster.isolate(holder);
    let (mut read, mut write, mut reads) = (None, None, 0);
    cluster.until("the write completes", |cluster| {
        if keep_asking(cluster, holder, Op::get("k"), &mut read) {
            reads += 1;
            on_read(cluster);
        }
        keep_asking(cluster, b, Op::set("k", "new"), &mut write)
    });
    assert!(reads > 0, "the holder had no term");
    let late = cluster.send(holder, Op::get("k"));
    cluster.run_for(millis(100));
    assert_eq!(cluster.outcome(late), None, "{STALE}");
    cluster.assert_guarantees();
}

const STALE: &str = "the holder read after the write had completed";

/// Has the hosts of the other two run their timers out well inside the term.
fn hurry(cluster: &mut Cluster, [_, b, c]: [Seat; 3]) {
    [b, c].into_iter().for_each(|seat| cluster.set_clock(seat, ClockRate::Fast(20)));
}

fn no_election_lets_a_write_complete_inside_the_term(protocol: ProtocolKind) {
    let limits = Limits { suspect_after: Duration::from_secs(3600), ..Limits::default() };
    let (mut cluster, seats @ [a, b, c]) =
        start_reading(protocol, Settings { limits, ..trusting() });
    hurry(&mut cluster, seats);
    race(&mut cluster, seats, |_| {});
    assert!([b, c].iter().any(|&seat| cluster.of(seat).counters.elections > 0));
    assert_eq!(cluster.of(b).epoch, cluster.of(a).epoch);
}

fn no_view_change_lets_a_write_complete_inside_the_term(protocol: ProtocolKind) {
    let (mut cluster, seats @ [a, b, _]) = start_reading(protocol, trusting());
    let view = cluster.of(a).epoch;
    // No election can get in first.
    cluster.lose(move |frame| {
        let header = recipe_core::shield::Header::peek(&frame.bytes);
        frame.lane == Lane::Protocol && header.is_some_and(|header| header.view.epoch == view)
    });
    hurry(&mut cluster, seats);
    race(&mut cluster, seats, |_| {});
    assert!(cluster.of(b).epoch > view);
}

fn no_cold_start_lets_a_write_complete_inside_the_term(protocol: ProtocolKind) {
    let (mut cluster, seats @ [a, b, c]) = start_reading(protocol, trusting());
    cluster.lose(move |frame| (frame.from, frame.to) == (OWNER, a.number()));
    // These forget their promises.
    [b, c].into_iter().for_each(|seat| _ = cluster.restart(seat));
    cluster.start_owner(&[a]);
    let mut has_begun_in_term = false;
    race(&mut cluster, seats, |cluster| {
        has_begun_in_term |= cluster.owner_progress() == Some(Progress::Starting);
    });
    assert!(has_begun_in_term, "the term was over before the cold start");
    assert!(cluster.of(b).generation > cluster.of(a).generation);
}

/// The schedules above do reach inside the term: only the granters' promises keep the write out.
#[cfg(debug_assertions)]
mod with_broken_promises {
    use recipe_core::planted::Fault;

    use super::*;

    for_each_protocol!(an_election_is_caught [raft], a_view_change_is_caught [raft, chain]);

    fn assert_caught(schedule: fn(ProtocolKind), protocol: ProtocolKind) {
        let run = std::panic::AssertUnwindSafe(|| schedule(protocol));
        let outcome = Fault::BrokenPromise.dangerous_plant(|| std::panic::catch_unwind(run));
        let message = outcome.expect_err("it passed").downcast::<String>().unwrap();
        assert!(message.contains(STALE), "{message}");
    }

    fn an_election_is_caught(protocol: ProtocolKind) {
        assert_caught(no_election_lets_a_write_complete_inside_the_term, protocol);
    }

    fn a_view_change_is_caught(protocol: ProtocolKind) {
        assert_caught(no_view_change_lets_a_write_complete_inside_the_term, protocol);
    }
}
