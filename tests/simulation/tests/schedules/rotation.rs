//! Rotating the owner's keys keeps the data, and leaves the old keys and disks useless.

use recipe_core::{ProtocolKind, Seat};
use recipe_replica::owner::{Amendment, Progress};
use recipe_sim::{Cluster, Event};

use crate::stage::{Stage, is_active, millis, start};

for_each_protocol!(
    data_survives_a_rotation,
    data_survives_power_loss_at_any_point_of_a_rotation,
    the_old_owners_files_achieve_nothing,
    a_disk_from_before_a_rotation_counts_as_damaged,
);

fn start_with_data(protocol: ProtocolKind) -> (Cluster, [Seat; 3]) {
    let (mut cluster, seats) = start(protocol);
    cluster.write(seats[0], "k", "v");
    (cluster, seats)
}

fn begin_rotation(cluster: &mut Cluster) {
    cluster.sign(Amendment::RotateKeys);
    cluster.chartered_seats().iter().for_each(|seat| _ = cluster.restart(seat));
}

fn is_rotated(cluster: &mut Cluster) -> bool {
    cluster.is_all_active() && matches!(cluster.owner_progress(), Some(Progress::Serving { .. }))
}

fn rotate(cluster: &mut Cluster) {
    begin_rotation(cluster);
    cluster.until("it serves under the new keys", is_rotated);
    cluster.stop_owner();
}

fn data_survives_a_rotation(protocol: ProtocolKind) {
    let (mut cluster, _) = start_with_data(protocol);
    for _ in 0..2 {
        rotate(&mut cluster);
        cluster.assert_all_hold("k", "v");
        cluster.cut_all_power();
        cluster.cold_start().unwrap();
        cluster.assert_all_hold("k", "v");
    }
}

fn data_survives_power_loss_at_any_point_of_a_rotation(protocol: ProtocolKind) {
    // The power fails after the first change to any disk, then after the second, and so on.
    for changes in 0.. {
        let (mut cluster, seats) = start_with_data(protocol);
        begin_rotation(&mut cluster);
        for _ in 0..changes {
            let disks = seats.map(|seat| cluster.disk(seat).clone());
            cluster.until_just("a disk changes", |cluster| {
                is_rotated(cluster)
                    || seats.iter().zip(&disks).any(|(&at, old)| cluster.disk(at) != old)
            });
        }
        let was_over = is_rotated(&mut cluster);
        cluster.cut_all_power();
        assert_eq!(cluster.cold_start(), Ok(()), "after {changes} changes");
        cluster.assert_all_hold("k", "v");
        if was_over {
            return assert!(changes > 3, "the rotation was never interrupted");
        }
    }
}

fn the_old_owners_files_achieve_nothing(protocol: ProtocolKind) {
    let (mut cluster, seats) = start_with_data(protocol);
    let stolen = cluster.owner_files().clone();
    rotate(&mut cluster);
    let present = std::mem::replace(cluster.owner_files(), stolen);

    cluster.start_owner(&[]);
    cluster.run_for(millis(2000));
    assert!(cluster.reach().count(Event::RefusedHandshake) > 0, "the thief never tried");
    assert!(cluster.amend(Amendment::Replace(seats[0])).is_err());
    cluster.assert_all_hold("k", "v");

    cluster.cut_all_power();
    cluster.restart_stopped();
    cluster.run_for(millis(20_000));
    let missing = cluster.chartered_seats();
    assert_eq!(cluster.owner_progress(), Some(Progress::Waiting { missing }));
    assert!(!seats.iter().any(|&seat| is_active(cluster.status(seat))));

    cluster.stop_owner();
    *cluster.owner_files() = present;
    cluster.cold_start().unwrap();
    cluster.assert_all_hold("k", "v");
}

fn a_disk_from_before_a_rotation_counts_as_damaged(protocol: ProtocolKind) {
    let (mut cluster, [_, b, c]) = start_with_data(protocol);
    let old_disks = [b, c].map(|seat| (seat, cluster.disk(seat).clone()));
    rotate(&mut cluster);
    cluster.run_for(millis(200));

    cluster.crash(b);
    *cluster.disk(b) = old_disks[0].1.clone();
    cluster.restart(b);
    cluster.until_just("b reports the damage", |cluster| {
        cluster.of(b).damage.is_some_and(|damage| damage.contains("no longer in use"))
    });
    cluster.assert_all_hold("k", "v");
    cluster.assert_disks_are_retired(old_disks);
}
