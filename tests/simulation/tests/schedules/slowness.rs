//! Slow links and disks, which are no faults, and disks that stop, which are.

use std::time::Duration;

use recipe_core::{ProtocolKind, Seat};
use recipe_replica::{Hindrance, Limits};
use recipe_sim::{ClockRate, Cluster, Lane, Op, Outcome, Settings};

use crate::stage::{Stage, millis, start};

for_each_protocol!(
    three_seats_outlast_slow_links_and_disks,
    seven_seats_outlast_slow_links_and_disks,
    one_slow_disk_changes_no_view,
    a_backlog_of_small_writes_changes_no_view,
    a_disk_that_stops_shows_in_the_status,
heartbeats_are_no_progress_however_many[raft],
    a_seat_whose_requests_stall_is_not_ready,
    syncs_beyond_the_envelope_still_get_through,
    views_change_ever_more_slowly_whatever_the_cause[chain, allconcur],
);

/// Bytes and bandwidth are an eighth of 16 MiB and 20 Mbit/s, so all times are as they would be.
const LARGE_BYTES: usize = 2 << 20;
const SLOW_BYTES_PER_SECOND: u64 = 2_500_000 / 8;
const FAST_BYTES_PER_SECOND: u64 = 1 << 30;

fn scaled_limits() -> Limits {
    let usual = Limits::default();
    Limits { window_bytes: usual.window_bytes / 8, message_bytes: usual.message_bytes / 8, ..usual }
}

/// The views that the seats have entered, and the elections that they have won.
fn changes(cluster: &Cluster) -> (u64, u64) {
    let statuses = || cluster.chartered_seats().iter().filter_map(|seat| cluster.status(seat));
    let epoch = statuses().map(|it| it.epoch).max().unwrap_or(0);
    (epoch, statuses().map(|it| it.counters.elections).sum())
}

#[track_caller]
fn serve_at(cluster: &mut Cluster, seats: &[Seat], value: &str) {
    let tickets: Vec<_> =
        seats.iter().map(|&seat| cluster.send(seat, Op::set("k", value))).collect();
    tickets.into_iter().for_each(|ticket| assert_eq!(cluster.wait(ticket), Outcome::Ok));
    let tickets: Vec<_> = seats.iter().map(|&seat| cluster.send(seat, Op::get("k"))).collect();
    tickets.into_iter().for_each(|it| assert_eq!(cluster.wait(it), Outcome::value(value)));
}

fn outlast<const N: usize>(
    protocol: ProtocolKind,
    round_trip: Duration,
    rate: u64,
    sync: Duration,
) {
    let case = format!("{round_trip:?}, {rate} bytes a second, syncs of {sync:?}");
    let mut cluster = Cluster::new(
        protocol,
        Settings { seats: N, limits: scaled_limits(), ..Settings::default() },
    );
    let seats = cluster.seats::<N>();
    for seat in seats {
        cluster.slow_links(seat, round_trip, rate);
        cluster.slow_disk(seat, sync);
    }
    cluster.start_owner(&[]);
    cluster.await_all_active();
    serve_at(&mut cluster, &seats, "small");

    let follower = *seats.iter().rfind(|&&it| Some(it) != cluster.coordinator()).unwrap();
    let large = cluster.send(follower, Op::set("large", &".".repeat(LARGE_BYTES)));
    cluster.run_for(millis(500));
    let behind = seats.map(|seat| cluster.send(seat, Op::set("behind", "1")));
    for ticket in behind.into_iter().chain([large]) {
        // On seven slow links in a row, that takes more than a minute.
        _ = cluster.run_until(|cluster| cluster.outcome(ticket).is_some());
        assert_eq!(cluster.wait(ticket), Outcome::Ok, "{case}");
    }
    cluster.rest();
    assert_eq!(changes(&cluster), (1, 0), "{case}");

    cluster.crash(follower);
    cluster.until("the view does without it", |cluster| changes(cluster).0 == 2);
    let others: Vec<_> = seats.into_iter().filter(|&seat| seat != follower).collect();
    serve_at(&mut cluster, &others, "without");
    *cluster.disk(follower) = Default::default();
    cluster.restart(follower);
    cluster.await_all_active();
    serve_at(&mut cluster, &seats, "back");
    cluster.run_for(millis(10_000));
    assert_eq!(changes(&cluster), (3, 0), "{case}");
    cluster.assert_guarantees();
}

fn outlast_each<const N: usize>(protocol: ProtocolKind) {
    for (round_trip, rate, sync) in [
        (600, FAST_BYTES_PER_SECOND, 0),
        (0, SLOW_BYTES_PER_SECOND, 0),
        (0, FAST_BYTES_PER_SECOND, 1500),
        (600, SLOW_BYTES_PER_SECOND, 1500),
    ] {
        outlast::<N>(protocol, millis(round_trip), rate, millis(sync));
    }
}

fn three_seats_outlast_slow_links_and_disks(protocol: ProtocolKind) {
    outlast_each::<3>(protocol);
}

fn seven_seats_outlast_slow_links_and_disks(protocol: ProtocolKind) {
    outlast_each::<7>(protocol);
}

/// Nothing has been measured when the disk turns slow.
fn one_slow_disk_changes_no_view(protocol: ProtocolKind) {
    for slow in 0..3 {
        let (mut cluster, seats) = start(protocol);
        cluster.slow_disk(seats[slow], millis(1500));
        (0..4).for_each(|round| serve_at(&mut cluster, &seats, &round.to_string()));
        cluster.rest();
        assert_eq!(changes(&cluster), (1, 0));
    }
}

/// No message is large, but together they fill the links for many seconds.
fn a_backlog_of_small_writes_changes_no_view(protocol: ProtocolKind) {
    let limits = Limits { message_bytes: 1000, ..scaled_limits() };
    let (mut cluster, seats @ [_, b, c]) = crate::stage::start_with(protocol, limits);
    seats
        .into_iter()
        .for_each(|seat| cluster.slow_links(seat, Duration::ZERO, SLOW_BYTES_PER_SECOND));
    let value = ".".repeat(8000);
    let mut tickets: Vec<_> =
        (0..200).map(|key| cluster.send(b, Op::set(&key.to_string(), &value))).collect();
    cluster.run_for(millis(100));
    tickets.extend([Op::set("k", "v"), Op::get("0")].map(|op| cluster.send(c, op)));
    assert!(tickets.into_iter().all(|ticket| cluster.wait(ticket).is_ok()));
    assert!(cluster.now() > millis(5000));
    assert_eq!(changes(&cluster), (1, 0));
}

fn a_disk_that_stops_shows_in_the_status(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start(protocol);
    cluster.stall_disk(c, millis(40_000));
    cluster.write(a, "k", "1");
    cluster.run_for(millis(5000));
    let hindrances = |cluster: &Cluster| [a, b, c].map(|seat| cluster.of(seat).hindrance);
    assert_eq!(hindrances(&cluster), [None, None, Some(Hindrance::DiskStalled)]);

    cluster.stall_disk(b, millis(20_000));
    assert_eq!(cluster.call(a, Op::set("k", "2")), Outcome::Unknown);
    assert_eq!(hindrances(&cluster)[0], Some(Hindrance::MajorityDoesNotSync));
    cluster.until("all are ready again", |cluster| hindrances(cluster) == [None; 3]);
    cluster.write(c, "k", "3");
    cluster.assert_all_hold("k", "3");
}

fn a_seat_whose_requests_stall_is_not_ready(protocol: ProtocolKind) {
    let (mut cluster, [a, ..]) = start(protocol);
    cluster.lose(|frame| frame.lane == Lane::Protocol);
    assert!(!cluster.call(a, Op::set("k", "1")).is_ok());
    assert!(cluster.of(a).hindrance.is_some());
    cluster.heal_network();
    cluster.until("it is ready again", |cluster| cluster.of(a).hindrance.is_none());
    cluster.assert_serving(&[a]);
}

fn syncs_beyond_the_envelope_still_get_through(protocol: ProtocolKind) {
    let (mut cluster, seats) = start(protocol);
    seats.into_iter().for_each(|seat| cluster.slow_disk(seat, millis(5000)));
    cluster.write(seats[1], "k", "1");
    cluster.await_all_active();
    let before = changes(&cluster);
    serve_at(&mut cluster, &seats, "2");
    assert_eq!(changes(&cluster), before);
}

/// With links cut one way, one seat asks for a member back that the proposer keeps leaving out.
fn views_change_ever_more_slowly_whatever_the_cause(protocol: ProtocolKind) {
    let pairs: Vec<_> = (0..3)
        .flat_map(|from| (0..3).map(move |to| (from, to)))
        .filter(|(from, to)| from != to)
        .collect();
    let cuts = pairs
        .iter()
        .enumerate()
        .flat_map(|(at, &one)| pairs[..at].iter().map(move |&other| [one, other]));
    for (cuts, leaving) in cuts.flat_map(|cuts| (0..3).map(move |leaving| (cuts, leaving))) {
        let (mut cluster, seats) = start(protocol);
        cuts.iter().for_each(|&(from, to)| cluster.cut_one_way(seats[from], seats[to]));
        seats.into_iter().for_each(|seat| _ = cluster.send(seat, Op::set("k", "v")));
        cluster.run_for(millis(1200));
        cluster.shut_down(seats[leaving]);
        cluster.run_for(millis(5000));
        let (views, _) = changes(&cluster);
        assert!(views <= 25, "{views} views with {cuts:?} cut and seat {leaving} leaving");
    }
}

/// The leader's host lets no follower's message in, and races its clock to keep the links busy.
fn heartbeats_are_no_progress_however_many(protocol: ProtocolKind) {
    let (mut cluster, [leader, follower, _]) = start(protocol);
    cluster.set_clock(leader, ClockRate::Fast(1000));
    cluster.lose(move |frame| crate::stage::is_protocol_to(frame, leader));
    let write = cluster.send(follower, Op::set("k", "v"));
    let epoch = cluster.of(follower).epoch;
    let deadline = cluster.now() + millis(10_000);
    cluster.until("time is up", |it| it.outcome(write).is_some() || it.now() > deadline);
    assert!(cluster.of(follower).epoch > epoch && cluster.outcome(write) == Some(Outcome::Ok));
}
