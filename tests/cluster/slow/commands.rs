//! Commands from a machine that is far from the seats.

use std::path::PathBuf;
use std::time::Duration;

use super::relay::{Relay, Shape};
use crate::harness::files::edit;
use crate::harness::{Cluster, SEATS, recipe, run};

const FAR: Shape = Shape { round_trip: Duration::from_millis(600), megabits_per_second: Some(20) };

/// The owner's directory on a machine that is far from these seats, and its links to them.
fn owner_far_from(cluster: &Cluster, seats: &[u16]) -> (PathBuf, Vec<Relay>) {
    let relays: Vec<_> = seats.iter().map(|&it| Relay::new(cluster.peer_port(it), FAR)).collect();
    let detours = seats.iter().zip(&relays).map(|(&seat, relay)| (seat, relay.port));
    (cluster.provision("owner", detours), relays)
}

#[test]
fn the_largest_value_is_backed_up_and_a_client_is_revoked() {
    let cluster = Cluster::serving();
    cluster.fill(0..1, 16 << 20);
    let (owner, _relays) = owner_far_from(&cluster, &SEATS);
    let backup = cluster.scratch().join("backup");
    run(recipe().arg("backup").arg(&owner).arg(&backup)).succeeds();
    assert!(backup.metadata().unwrap().len() > 16 << 20);
    run(recipe().args(["client", "revoke"]).arg(&owner).arg("default")).succeeds();
    run(cluster.client_command("set").args(["key", "value"])).fails_with("revoked");
}

#[test]
fn a_seat_that_is_further_than_the_others_does_not_count_as_absent() {
    let cluster = Cluster::serving();
    // Without seat 3, seat 2 alone would be left.
    let (owner, _relays) = owner_far_from(&cluster, &[3]);
    run(recipe().args(["member", "replace"]).arg(&owner).arg("1")).succeeds();
}

#[test]
fn get_waits_for_as_long_as_its_value_keeps_coming() {
    let cluster = Cluster::serving();
    cluster.fill(0..1, 4 << 20);
    let _relays = SEATS.map(|seat| {
        let port = cluster.client_port(seat);
        let relay = Relay::new(port, Shape { megabits_per_second: Some(2), ..FAR });
        let line = |port| format!("client_port = {port}\n");
        edit(&cluster.config(), &line(port), &line(relay.port));
        relay
    });
    assert_eq!(cluster.get("filler:0").len(), 4 << 20);
}
