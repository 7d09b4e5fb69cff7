//! What a seat tells a client between replies: that it is alive, and its generation.

use std::time::Duration;

use recipe_client::{CallError, Error};

use super::{options, wait};
use crate::harness::files::{edit, restore, snapshot};
use crate::harness::{Cluster, Detour, SEATS, wait_for};
use crate::protocols::raft;

fn set_client_port(cluster: &Cluster, old: u16, new: u16) {
    let line = |port| format!("client_port = {port}\n");
    edit(&cluster.config(), &line(old), &line(new));
}

#[test]
fn a_client_stays_with_a_seat_while_a_long_command_arrives() {
    let mut cluster = Cluster::plan(raft(), 1);
    cluster.init();
    cluster.power_cycle();
    let detour = Detour::to(cluster.client_port(1), Duration::from_millis(50));
    set_client_port(&cluster, cluster.client_port(1), detour.port);
    let client = wait(options(&cluster).connect()).unwrap();
    wait(client.set("session", "open")).unwrap();
    wait(client.set("key", vec![0; 1 << 20])).unwrap();
    assert_eq!(detour.connections(), 1);
}

#[test]
fn a_client_that_stays_connected_through_a_cold_start_refuses_the_earlier_generation() {
    let (mut cluster, mut twins) = (Cluster::initialised(), Cluster::planned());
    restore(&twins.directory, &snapshot(&cluster.directory));
    for seat in SEATS {
        for port in [Cluster::client_port, Cluster::peer_port, Cluster::metrics_port] {
            let line = |of| format!("_port = {}\n", port(of, seat));
            edit(&twins.config(), &line(&cluster), &line(&twins));
        }
    }
    let generation = |of: &Cluster| of.status_of(1)["generation"].as_u64().unwrap();
    cluster.power_cycle();
    twins.power_cycle();
    let client = options(&cluster).timeout(Duration::from_secs(1)).first_seat(1);
    let client = wait(client.connect()).unwrap();

    // Seat 1 lives through it, and the client is idle, so only a pulse can tell the client.
    while generation(&cluster) <= generation(&twins) {
        [2, 3].into_iter().for_each(|seat| cluster.kill(seat));
        [2, 3].into_iter().for_each(|seat| cluster.launch(seat));
        cluster.start();
    }
    cluster.kill_all();
    std::fs::copy(twins.config(), cluster.config()).unwrap();
    let refusal = wait_for("a refusal", || match wait(client.set("key", "value")) {
        Err(CallError::Unavailable(it)) if matches!(*it, Error::Superseded { .. }) => Some(it),
        outcome => outcome.map(|()| panic!("a twin took the write")).ok(),
    });
    assert!(refusal.to_string().contains("is still in generation"));
    assert_eq!(twins.status_of(1)["keys"], 0);
}
