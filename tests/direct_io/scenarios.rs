//! What a cluster must survive over either transport.

use std::fs;

use recipe_core::ProtocolKind;
use rustix::process::Signal;

use crate::harness::{Cluster, Process, SEATS, run, wait_until};

pub const DIRECT_HOSTS: [&str; 2] = ["--direct-hosts", "192.0.2.1,192.0.2.2,192.0.2.3"];

/// A cluster whose clients and owner are on loopback, after `init`.
pub fn initialised(protocol: ProtocolKind, transport: &str) -> Cluster {
    let cluster = Cluster::planned_with(protocol);
    let mut init = cluster.founding_command("init");
    run(init.args(["--transport", transport]).args(DIRECT_HOSTS)).succeeds();
    cluster
}

/// Kills the coordinator under load, and brings it back to a value of `missed_bytes`.
pub fn kill_and_rejoin(
    cluster: &mut Cluster,
    launch: impl Fn(&mut Cluster, u16),
    missed_bytes: usize,
) {
    SEATS.into_iter().for_each(|seat| launch(cluster, seat));
    cluster.start();
    let load = cluster.load();
    load.wait_for_all();

    let victim = cluster.coordinator();
    cluster.kill(victim);
    let survivors: Vec<_> = cluster.nodes.keys().copied().collect();
    load.wait_for_progress(survivors.iter().map(|&seat| cluster.client_port(seat)));
    let ledger = load.finish();
    let large: Vec<u8> = (0..missed_bytes).map(|at| (at % 251) as u8).collect();
    cluster.endpoint(survivors[0]).read::<()>(redis::pipe().set("large", &large).ignore());

    launch(cluster, victim);
    cluster.wait_until_active();
    // The seat that came back is now needed for a majority.
    cluster.kill(survivors[0]);
    ledger.check(&cluster.endpoint(victim));
    assert!(cluster.endpoint(victim).read::<(Vec<u8>,)>(redis::pipe().get("large")).0 == large);
    assert_eq!(tcp_connections_to_peer_ports(cluster), 0);
}

fn tcp_connections_to_peer_ports(cluster: &Cluster) -> usize {
    const ESTABLISHED: &str = "01";
    let ports = SEATS.map(|seat| format!(":{:04X}", cluster.peer_port(seat)));
    let table = fs::read_to_string("/proc/net/tcp").unwrap();
    let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let at_peer_ports: Vec<_> =
        rows.filter(|row| ports.iter().any(|port| row[1].ends_with(port))).collect();
    assert!(!at_peer_ports.is_empty(), "the owner's listeners should be there");
    at_peer_ports.iter().filter(|row| row[3] == ESTABLISHED).count()
}

/// Runs `recipe up` with these flags, and the owner's commands against it.
pub fn up_and_be_owned(flags: &[&str]) {
    let cluster = Cluster::planned();
    let mut up = Process::spawn(cluster.founding_command("up").args(flags));
    up.wait_to_say("is serving");
    cluster.set("key", "value");
    assert!(fs::metadata(cluster.back_up("backup")).unwrap().len() > 0);

    // Each seat makes a new incarnation, and with it a new transport, in the same process.
    run(crate::harness::recipe().args(["owner", "rotate"]).arg(&cluster.directory)).succeeds();
    wait_until("every seat to be back", || cluster.states() == ["active"; 3]);
    assert_eq!(up.stderr().matches("starting a new incarnation").count(), 3);
    assert_eq!(cluster.get("key"), "value");

    up.signal(Signal::INT);
    up.finish().succeeds();
    run(cluster.command("up").args(["--transport", "tcp"])).fails_with("--transport contradicts");
}
