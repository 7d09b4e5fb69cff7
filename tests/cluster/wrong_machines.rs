//! A connection between seats that is open, and leads nowhere.

use std::time::Duration;

use crate::harness::wire::Wire;
use crate::harness::{Cluster, Detour, recipe, wait_until};

/// Launches seat 1, which reaches seat 3 through `detour`.
fn launch_behind(cluster: &mut Cluster, detour: &Detour) {
    let home = cluster.provision("node-1", [(3, detour.port)].into_iter());
    cluster.launch_as(1, recipe().arg("node").arg(home).args(["--id", "1"]));
}

#[test]
fn a_connection_whose_far_side_is_lost_is_replaced() {
    let mut cluster = Cluster::initialised();
    let detour = Detour::to(cluster.peer_port(3), Duration::ZERO);
    launch_behind(&mut cluster, &detour);
    [2, 3].into_iter().for_each(|seat| cluster.launch(seat));
    cluster.start();
    cluster.kill(2);
    detour.strand();
    wait_until("a write", || Wire::new(cluster.endpoint(1).tls()).ask("SET key value") == "+OK");
}

#[test]
fn a_connection_to_the_wrong_seat_or_cluster_is_replaced() {
    let (mut cluster, mut other) = (Cluster::initialised(), Cluster::initialised());
    other.launch(3);
    let detour = Detour::to(cluster.peer_port(2), Duration::ZERO);
    [2, 3].into_iter().for_each(|seat| cluster.launch(seat));
    launch_behind(&mut cluster, &detour);
    for (made, next_port) in [(1, other.peer_port(3)), (2, cluster.peer_port(3))] {
        wait_until("a connection", || detour.connections() >= made);
        detour.lead_to(next_port);
    }
    wait_until("a connection to seat 3", || detour.connections() >= 3);
    cluster.start();
    cluster.kill(2);
    cluster.set("key", "value");
}
