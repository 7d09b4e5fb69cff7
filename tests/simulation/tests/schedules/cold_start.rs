//! A cold start keeps every acknowledged write, or is refused.

use recipe_core::{ProtocolKind, Seat, Seats};
use recipe_replica::owner::{Amendment, Progress, Refusal};
use recipe_replica::{Durability, SeatState};
use recipe_sim::{ClockRate, Cluster, Lane, Op, Settings, Weather};

use crate::stage::{Meter, OWNER, Stage, is_active, is_protocol_to, millis, start};

for_each_protocol!(
    a_disk_hidden_since_an_aborted_cold_start_does_not_outrank_a_later_write,
    a_write_survives_power_loss_in_mid_transfer_and_a_rollback,
    the_old_seats_cannot_start_a_cluster_that_has_grown,
    a_new_seat_is_not_taken_on_while_its_disk_is_empty,
    a_new_seat_has_not_caught_up_by_being_as_empty_as_a_wiped_one,
    a_rollback_of_all_disks_is_refused_by_name,
    two_wiped_disks_beside_a_live_survivor_are_refused,
    an_owner_who_remembers_nothing_does_not_start_from_empty_disks_beside_a_missing_one,
    a_backup_holds_a_write_that_one_seat_has_not_heard_of,
    a_cluster_in_memory_survives_a_rolling_restart,
    a_cluster_in_memory_says_that_its_data_is_gone_with_its_majority,
);

fn await_owner_missing(cluster: &mut Cluster, seats: &[Seat]) {
    let waiting = Some(Progress::Waiting { missing: seats.iter().copied().collect() });
    cluster.until("the owner waits for them", |cluster| cluster.owner_progress() == waiting);
}

fn a_disk_hidden_since_an_aborted_cold_start_does_not_outrank_a_later_write(
    protocol: ProtocolKind,
) {
    /// The order to halt is shorter than this, and the first view is longer.
    const VIEW_BYTES: usize = 200;
    let (mut cluster, [a, b, c]) = start(protocol);
    cluster.write(a, "k", "old");
    // A handover would need the link that a is about to lose.
    cluster.rest();
    cluster.run_for(millis(100));
    let generation = cluster.of(a).generation;
    cluster.cut_all_power();
    let (shown, stale_owner) = (cluster.disk(a).clone(), cluster.owner_files().clone());

    cluster.restart(b);
    cluster.restart(c);
    cluster.start_owner(&[]);
    await_owner_missing(&mut cluster, &[a]);
    cluster.lose(move |it| it.from == OWNER && it.to != a.number() && it.bytes.len() > VIEW_BYTES);
    cluster.isolate(a);
    cluster.restart(a);
    cluster.until("a begins", |cluster| cluster.of(a).generation > generation);
    cluster.run_for(millis(100));
    assert!([b, c].iter().all(|&seat| cluster.of(seat).generation <= generation));
    cluster.cut_all_power();
    let hidden = std::mem::replace(cluster.disk(a), shown.clone());
    assert_ne!(hidden, shown);

    // Not even the owner remembers the generation on the hidden disk.
    cluster.stop_owner();
    *cluster.owner_files() = stale_owner;
    cluster.cold_start().unwrap();
    cluster.await_all_active();
    cluster.isolate(c);
    cluster.write(a, "k", "new");

    cluster.cut_all_power();
    *cluster.disk(a) = hidden;
    cluster.cold_start().unwrap();
    cluster.assert_all_hold("k", "new");
}

fn a_write_survives_power_loss_in_mid_transfer_and_a_rollback(protocol: ProtocolKind) {
    const PASSED_BYTES: usize = 10_000;
    let (mut cluster, [a, b, c]) = start(protocol);
    let (old_disk, value) = (cluster.disk(a).clone(), "v".repeat(5 * PASSED_BYTES));
    cluster.isolate(c);
    cluster.await_next_view(a);
    cluster.write(a, "k", &value);
    // b has synced the write, and its disk never learns that it is final.
    cluster.lose(move |frame| is_protocol_to(frame, b));
    cluster.until("a applies it", |cluster| cluster.of(a).keys == 1);

    // c is heard again, so that b sees a live majority to catch up with. It gets no data.
    cluster.restart(b);
    cluster.heal_network();
    let to_b = Meter::default();
    let sent = to_b.clone();
    cluster.filter_frames(move |frame| match frame.lane {
        Lane::Bulk if frame.to == b.number() => {
            sent.replace(sent.get() + frame.bytes.len()) < PASSED_BYTES
        }
        Lane::Bulk | Lane::Protocol => frame.to != c.number(),
        _ => true,
    });
    cluster.until("b is fetching", |_| to_b.get() > 2 * PASSED_BYTES);
    cluster.run_for(millis(50));
    assert!(cluster.of(b).keys == 0 && cluster.is_blank(c));

    cluster.cut_all_power();
    *cluster.disk(a) = old_disk;
    cluster.cold_start().unwrap();
    cluster.assert_all_hold("k", &value);
}

fn the_old_seats_cannot_start_a_cluster_that_has_grown(protocol: ProtocolKind) {
    for is_owner_stale in [false, true] {
        let (mut cluster, _) = start(protocol);
        let [a, b, c, d, e] = cluster.seats();
        let old_c = (cluster.disk(c).clone(), cluster.host_files(c).clone());
        let old_owner = cluster.owner_files().clone();
        cluster.sign(Amendment::Add(Seats::from_iter([d, e])));
        cluster.restart_stopped();
        cluster.until("five seats serve", |it| it.is_settled() && it.is_all_active());
        cluster.stop_owner();
        cluster.isolate(a);
        cluster.isolate(b);
        cluster.write(c, "k", "v");
        assert!(cluster.is_blank(a) && cluster.is_blank(b));

        cluster.cut_all_power();
        cluster.heal_network();
        *cluster.disk(c) = old_c.0;
        *cluster.host_files(c) = old_c.1;
        if is_owner_stale {
            *cluster.owner_files() = old_owner;
        }
        [a, b, c].into_iter().for_each(|seat| _ = cluster.restart(seat));
        cluster.start_owner(&[]);
        await_owner_missing(&mut cluster, &[d, e]);
        cluster.run_for(millis(20_000));
        assert!(![a, b, c].iter().any(|&seat| is_active(cluster.status(seat))));

        cluster.cold_start().unwrap();
        cluster.assert_all_hold("k", "v");
    }
}

/// Its host is honest, so the disk must not use up one of the faults that a cold start tolerates.
fn a_new_seat_is_not_taken_on_while_its_disk_is_empty(protocol: ProtocolKind) {
    let (mut cluster, _) = start(protocol);
    let [a, _, _, d, e] = cluster.seats();
    cluster.write(a, "k", "v");
    cluster.sign(Amendment::Add(Seats::from_iter([d, e])));
    cluster.restart_stopped();
    cluster.until_just("it has read its disk", |it| it.of(e).epoch > 0);
    cluster.stall_disk(e, millis(3000));
    cluster.run_for(millis(2500));
    assert!(cluster.of(e).applied > 0 && !cluster.is_settled());
    cluster.until("five seats serve", |it| it.is_settled() && it.is_all_active());
}

fn a_new_seat_has_not_caught_up_by_being_as_empty_as_a_wiped_one(protocol: ProtocolKind) {
    let (mut cluster, _) = start(protocol);
    let [a, _, c, d, e] = cluster.seats();
    cluster.write(a, "k", "v");
    cluster.sign(Amendment::Add(Seats::from_iter([d, e])));
    cluster.run_for(millis(1000));
    cluster.cut_all_power();
    *cluster.disk(c) = Default::default();
    for seat in [c, e] {
        cluster.set_weather(seat, Weather { starve: Some(Lane::Bulk), ..Weather::default() });
    }
    cluster.restart_stopped();
    cluster.until("two seats serve", |it| is_active(it.status(a)));
    cluster.run_for(millis(2000));
    assert_eq!((cluster.of(e).applied, cluster.of(e).state), (0, SeatState::Joining));
    cluster.heal_network();
    cluster.until("five seats serve", |it| it.is_settled() && it.is_all_active());
}

fn a_rollback_of_all_disks_is_refused_by_name(protocol: ProtocolKind) {
    let (mut cluster, seats) = start(protocol);
    cluster.write(seats[0], "k", "old");
    cluster.run_for(millis(100));
    let old_disks = seats.map(|seat| cluster.disk(seat).clone());
    cluster.write(seats[0], "k", "new");
    cluster.start_owner(&[]);
    cluster.run_for(millis(2000));
    cluster.stop_owner();

    cluster.cut_all_power();
    let latest = seats.map(|seat| cluster.disk(seat).clone());
    seats.iter().zip(&old_disks).for_each(|(&seat, old)| *cluster.disk(seat) = old.clone());
    let refusal = cluster.cold_start().unwrap_err();
    assert!(matches!(refusal, Refusal::Rollback { .. }), "{refusal}");
    assert!(refusal.to_string().contains("rollback"));
    let sizes = seats.map(|seat| cluster.disk(seat).bytes());
    assert_eq!(sizes, old_disks.map(|disk| disk.bytes()), "a refusal changed a file");

    cluster.cut_all_power();
    seats.iter().zip(latest).for_each(|(&seat, disk)| *cluster.disk(seat) = disk);
    cluster.cold_start().unwrap();
    cluster.assert_all_hold("k", "new");
}

fn two_wiped_disks_beside_a_live_survivor_are_refused(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start(protocol);
    cluster.isolate(a);
    cluster.write(b, "k", "v");
    cluster.wipe(b);
    cluster.wipe(c);
    cluster.heal_network();
    // Time enough to copy the survivor's state, which would hide that the disks were empty.
    cluster.run_for(millis(3000));

    let refusal = cluster.cold_start().unwrap_err();
    assert!(matches!(refusal, Refusal::TooManyFaults { tolerated: 1, .. }), "{refusal}");
    assert!(!cluster.call(a, Op::get("k")).is_ok());
    cluster.assert_guarantees();
}

fn start_in_memory(protocol: ProtocolKind) -> (Cluster, [Seat; 3]) {
    let settings = Settings { durability: Durability::Memory, ..Settings::default() };
    let mut cluster = Cluster::start(protocol, settings);
    let seats = cluster.seats();
    cluster.write(seats[0], "k", "v");
    (cluster, seats)
}

fn a_cluster_in_memory_survives_a_rolling_restart(protocol: ProtocolKind) {
    let (mut cluster, seats) = start_in_memory(protocol);
    for seat in seats {
        cluster.restart(seat);
        cluster.assert_all_hold("k", "v");
    }
    assert!(seats.iter().all(|&seat| cluster.disk(seat).files().is_empty()));
}

fn a_cluster_in_memory_says_that_its_data_is_gone_with_its_majority(protocol: ProtocolKind) {
    for lost in [2, 3] {
        let (mut cluster, seats) = start_in_memory(protocol);
        seats[..lost].iter().for_each(|&seat| cluster.crash(seat));
        assert_eq!(cluster.cold_start(), Err(Refusal::DataGone));
        assert!(seats.iter().all(|&seat| !cluster.call(seat, Op::get("k")).is_ok()));
        cluster.assert_guarantees();
    }
}

fn an_owner_who_remembers_nothing_does_not_start_from_empty_disks_beside_a_missing_one(
    protocol: ProtocolKind,
) {
    let from_init = Cluster::new(protocol, Settings::default()).owner_files().clone();
    let (mut cluster, [a, b, c]) = start(protocol);
    cluster.write(a, "k", "v");
    cluster.cut_all_power();
    *cluster.owner_files() = from_init;
    [a, b].into_iter().for_each(|seat| cluster.wipe(seat));
    cluster.start_owner(&[c]);
    cluster.until("the owner refuses", |cluster| {
        matches!(cluster.owner_progress(), Some(Progress::Refused(Refusal::TooManyFaults { .. })))
    });
}

fn a_backup_holds_a_write_that_one_seat_has_not_heard_of(protocol: ProtocolKind) {
    const VALUE_BYTES: usize = 20_000;
    for behind in 1..3 {
        let (mut cluster, seats) = start(protocol);
        // So that it still takes itself for active if the write has to wait for a view without it.
        cluster.set_clock(seats[behind], ClockRate::Frozen);
        cluster.isolate(seats[behind]);
        cluster.write(seats[0], "k", &"v".repeat(VALUE_BYTES));
        assert!(is_active(cluster.status(seats[behind])) && cluster.is_blank(seats[behind]));
        assert!(cluster.backup().unwrap().len() > VALUE_BYTES);
        cluster.assert_guarantees();
    }
}
