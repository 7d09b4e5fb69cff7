//! Upgrading from one build to the next, after which the old one knows nothing of use.

use recipe_core::cipher::TAG_BYTES;
use recipe_core::shield::Header;
use recipe_core::{ProtocolKind, Seat};
use recipe_replica::owner::TermsChange;
use recipe_replica::{Failure, SeatState};
use recipe_sim::{Build, Cluster, Lane, Op, Outcome};

use crate::stage::{Stage, is_active, millis, start};

for_each_protocol!(
    no_request_fails_during_a_revocation,
    a_revoked_build_is_cut_off_and_stays_out,
    a_revocation_that_would_cost_the_quorum_is_not_signed,
    data_survives_power_loss_at_any_point_of_a_revocation,
    old_disks_no_longer_open_but_an_old_copy_of_the_owners_files_does,
    a_seat_that_missed_the_new_policy_meets_the_new_build,
    a_replica_that_has_met_a_revoked_build_must_restart,
    a_policy_that_prevents_a_cold_start_can_be_changed,
    the_old_key_is_retired_only_when_no_seat_writes_under_it,
    a_replica_that_is_held_before_its_disk_does_not_outlive_a_revocation,
    a_survivor_of_a_power_cut_in_mid_rotation_spoils_no_disk,
);

const OLD: Build = Build { number: 0, is_gullible: false };
const NEW: Build = Build { number: 1, is_gullible: false };
const REVOKE: TermsChange = TermsChange::Policy { rotates_keys: true };

fn sign(cluster: &mut Cluster, change: TermsChange) {
    cluster.until("the owner signs", |cluster| cluster.change_terms(change.clone()).is_ok());
}

fn allow_new(cluster: &mut Cluster) {
    cluster.try_policy(&[], |policy| _ = policy.measurements.insert(NEW.measurement()));
    sign(cluster, TermsChange::Policy { rotates_keys: false });
}

fn try_without_old(cluster: &mut Cluster) {
    try_without_old_and(cluster, &[]);
}

fn try_without_old_and(cluster: &mut Cluster, seats: &[Seat]) {
    cluster.try_policy(seats, |policy| _ = policy.measurements.remove(&OLD.measurement()));
    cluster.run_for(millis(500));
}

fn revoke_old(cluster: &mut Cluster) {
    try_without_old(cluster);
    sign(cluster, REVOKE);
    sign(cluster, TermsChange::RetireKeys);
    cluster.until("the old key is retired", |cluster| cluster.is_settled());
    cluster.stop_owner();
}

fn upgrade(cluster: &mut Cluster, seat: Seat) {
    cluster.host_files(seat).build = NEW;
    cluster.restart(seat);
    cluster.until("it is back", |cluster| is_active(cluster.status(seat)));
}

/// A cluster with data, of which the first `upgraded` seats run the new build.
fn start_upgrading(protocol: ProtocolKind, upgraded: usize) -> (Cluster, [Seat; 3]) {
    let (mut cluster, seats) = start(protocol);
    cluster.write(seats[0], "k", "v");
    allow_new(&mut cluster);
    cluster.until("it is allowed", |cluster| cluster.is_settled() && cluster.is_all_active());
    seats[..upgraded].iter().for_each(|&seat| upgrade(&mut cluster, seat));
    cluster.rest();
    (cluster, seats)
}

fn no_request_fails_during_a_revocation(protocol: ProtocolKind) {
    let (mut cluster, seats) = start_upgrading(protocol, 3);
    let processes = seats.map(|seat| cluster.process(seat));
    try_without_old(&mut cluster);
    for change in [REVOKE, TermsChange::RetireKeys] {
        sign(&mut cluster, change);
        cluster.until("it is made", |cluster| {
            cluster.assert_serving(&seats);
            cluster.is_settled()
        });
    }
    assert_eq!(seats.map(|seat| cluster.process(seat)), processes);
    cluster.write(seats[0], "k", "last");
    cluster.cut_all_power();
    cluster.cold_start().unwrap();
    cluster.assert_all_hold("k", "last");
}

fn a_revoked_build_is_cut_off_and_stays_out(protocol: ProtocolKind) {
    let (mut cluster, [a, _, c]) = start_upgrading(protocol, 2);
    let (old_files, old_process) = (cluster.host_files(c).clone(), cluster.process(c).unwrap());
    revoke_old(&mut cluster);
    assert_eq!(cluster.failure_of(old_process), Some(&Failure::Superseded));

    cluster.write(a, "k", "secret");
    let stranger = cluster.start_stranger(c, old_files).unwrap();
    cluster.run_for(millis(3000));
    let status = cluster.status_of(stranger).unwrap();
    assert_eq!((status.state, status.certificate_expires_at), (SeatState::Waiting, None));
    upgrade(&mut cluster, c);
    cluster.assert_all_hold("k", "secret");
}

fn a_revocation_that_would_cost_the_quorum_is_not_signed(protocol: ProtocolKind) {
    let (mut cluster, _) = start_upgrading(protocol, 1);
    try_without_old(&mut cluster);
    assert!(!cluster.run_until(|cluster| cluster.change_terms(REVOKE).is_ok()));
    cluster.assert_all_hold("k", "v");
}

fn data_survives_power_loss_at_any_point_of_a_revocation(protocol: ProtocolKind) {
    for changes in (0..).step_by(2) {
        let (mut cluster, seats) = start_upgrading(protocol, 3);
        try_without_old(&mut cluster);
        sign(&mut cluster, REVOKE);
        let (mut is_retired, mut seen) = (false, 0);
        let mut disks = seats.map(|seat| cluster.disk(seat).clone());
        while seen < changes && !(is_retired && cluster.is_settled()) {
            cluster.run_for(millis(1) / 10);
            is_retired = is_retired || cluster.change_terms(TermsChange::RetireKeys).is_ok();
            let now = seats.map(|seat| cluster.disk(seat).clone());
            seen += u32::from(std::mem::replace(&mut disks, now) != disks);
        }
        cluster.cut_all_power();
        assert_eq!(cluster.cold_start(), Ok(()), "after {changes} changes");
        cluster.assert_all_hold("k", "v");
        if seen < changes {
            return assert!(changes > 6, "the revocation was never interrupted");
        }
    }
}

fn old_disks_no_longer_open_but_an_old_copy_of_the_owners_files_does(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start(protocol);
    let copy = cluster.owner_files().clone();
    cluster.write(a, "k", "v");
    allow_new(&mut cluster);
    cluster.until("it is allowed", |cluster| cluster.is_settled() && cluster.is_all_active());
    [a, b, c].into_iter().for_each(|seat| upgrade(&mut cluster, seat));
    let old_disks = [b, c].map(|seat| (seat, cluster.disk(seat).clone()));
    revoke_old(&mut cluster);

    cluster.cut_all_power();
    *cluster.owner_files() = copy;
    cluster.cold_start().unwrap();
    cluster.assert_all_hold("k", "v");
    cluster.assert_disks_are_retired(old_disks);
}

fn a_seat_that_missed_the_new_policy_meets_the_new_build(protocol: ProtocolKind) {
    for place in 0..3 {
        let (mut cluster, seats) = start(protocol);
        let mut first_files = cluster.host_files(seats[place]).clone();
        cluster.write(seats[0], "k", "v");
        allow_new(&mut cluster);
        cluster.until("it is allowed", |cluster| cluster.is_settled() && cluster.is_all_active());
        seats.into_iter().for_each(|seat| upgrade(&mut cluster, seat));
        revoke_old(&mut cluster);

        cluster.crash(seats[place]);
        first_files.build = NEW;
        *cluster.host_files(seats[place]) = first_files;
        cluster.restart(seats[place]);
        cluster.assert_all_hold("k", "v");
    }
}

/// Otherwise it could carry a state that the revoked build had forged into the cluster.
fn a_replica_that_has_met_a_revoked_build_must_restart(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start_upgrading(protocol, 3);
    let [mut revoked, unaware] = [b, c].map(|seat| cluster.host_files(seat).clone());
    revoked.build = OLD;
    revoke_old(&mut cluster);

    cluster.isolate(a);
    [b, c].into_iter().for_each(|seat| cluster.crash(seat));
    cluster.start_stranger(b, revoked).unwrap();
    let go_between = cluster.start_stranger(c, unaware).unwrap();
    cluster.run_for(millis(500));
    assert_eq!(cluster.failure_of(go_between), None);
    cluster.heal_network();
    cluster.until("it ends", |it| it.failure_of(go_between) == Some(&Failure::Superseded));
}

fn a_policy_that_prevents_a_cold_start_can_be_changed(protocol: ProtocolKind) {
    let (mut cluster, seats) = start(protocol);
    cluster.write(seats[0], "k", "v");
    cluster.cut_all_power();
    seats.into_iter().for_each(|seat| cluster.host_files(seat).build = NEW);
    cluster.restart_stopped();
    cluster.start_owner(&[]);
    cluster.run_for(millis(3000));
    assert_eq!(cluster.call(seats[0], Op::get("k")), Outcome::Unknown);

    allow_new(&mut cluster);
    cluster.run_for(millis(100));
    cluster.cold_start().unwrap();
    cluster.assert_all_hold("k", "v");
}

fn the_old_key_is_retired_only_when_no_seat_writes_under_it(protocol: ProtocolKind) {
    let (mut cluster, [_, _, c]) = start_upgrading(protocol, 3);
    // The shortest message of all is the one that asks for new secrets.
    let shortest = Header::BYTES + 10 + TAG_BYTES;
    let asked = cluster.lose(move |frame| {
        (frame.from, frame.lane, frame.bytes.len()) == (c.number(), Lane::Control, shortest)
    });
    try_without_old(&mut cluster);
    sign(&mut cluster, REVOKE);
    assert!(!cluster.run_until(|it| it.change_terms(TermsChange::RetireKeys).is_ok()));
    assert!(asked.get() > 0 && is_active(cluster.status(c)));

    let unsealed = cluster.process(c).unwrap();
    try_without_old_and(&mut cluster, &[c]);
    sign(&mut cluster, TermsChange::RetireKeys);
    cluster.until("it ends", |it| it.failure_of(unsealed) == Some(&Failure::Superseded));
    cluster.restart(c);
    cluster.assert_all_hold("k", "v");
}

/// Otherwise its host could afterwards give it a disk that was forged under the old key.
fn a_replica_that_is_held_before_its_disk_does_not_outlive_a_revocation(protocol: ProtocolKind) {
    let (mut cluster, [_, _, c]) = start_upgrading(protocol, 3);
    cluster.crash(c);
    let held = cluster.restart(c);
    cluster.stall_disk(c, millis(3_600_000));
    cluster.until("it has the old secrets", |it| it.of(c).certificate_expires_at.is_some());
    revoke_old(&mut cluster);
    assert_eq!(cluster.failure_of(held), Some(&Failure::Superseded));
}

fn a_survivor_of_a_power_cut_in_mid_rotation_spoils_no_disk(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start_upgrading(protocol, 3);
    let checkpoints = cluster.of(c).counters.checkpoints;
    let old_disks = [a, b].map(|seat| (seat, cluster.disk(seat).clone()));
    try_without_old(&mut cluster);
    sign(&mut cluster, REVOKE);
    cluster.until("c has sealed its disk", |it| it.of(c).counters.checkpoints > checkpoints);
    cluster.run_for(millis(500));
    cluster.stop_owner();
    for (seat, disk) in old_disks {
        cluster.crash(seat);
        *cluster.disk(seat) = disk;
        cluster.restart(seat);
    }
    cluster
        .until("c gives them the secrets", |it| [a, b].iter().all(|&seat| it.of(seat).applied > 0));
    assert_eq!([a, b].map(|seat| cluster.of(seat).damage), [None, None]);
    cluster.cold_start().unwrap();
    cluster.assert_all_hold("k", "v");
}
