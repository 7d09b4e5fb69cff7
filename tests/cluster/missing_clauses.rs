//! What a charter leaves out is not allowed.

use std::fs;

use recipe_attestation::{Clause, SigningKey};
use recipe_replica::{SignedCharter, Stored};

use crate::harness::{Cluster, run};

/// A cluster after `init`, whose owner has signed the charter again without these clauses.
fn founded_without(is_dropped: fn(&Clause) -> bool) -> Cluster {
    let cluster = Cluster::initialised();
    let read = |name| fs::read(cluster.directory.join("owner").join(name)).unwrap();
    let mut charter = SignedCharter::from_bytes(&read("charter")).unwrap().charter().clone();
    charter.clauses.retain(|clause| !is_dropped(clause));

    // The signing key comes first among the owner's keys, encoded as a ticket is.
    let keys = read("keys");
    let signing = &keys[b"recipe owner-keys 1\n".len()..][..32];
    let mut ticket = [b"recipe ticket 1\n", signing].concat();
    ticket.extend(ring::digest::digest(&ring::digest::SHA256, &ticket).as_ref());
    let signed = SignedCharter::new(charter, &SigningKey::from_bytes(&ticket).unwrap()).unwrap();
    for holder in ["owner", "node-1", "node-2", "node-3"] {
        fs::write(cluster.directory.join(holder).join("charter"), signed.to_bytes()).unwrap();
    }
    cluster
}

#[test]
fn without_a_list_of_clients_nobody_is_served_until_one_is_added() {
    let mut cluster = founded_without(|clause| matches!(clause, Clause::Clients(_)));
    cluster.power_cycle();
    run(cluster.client_command("set").args(["key", "value"])).fails_with("`recipe client add`");
    run(cluster.owner_command("client", "add").arg("default")).succeeds();
    cluster.set("key", "value");
}

#[test]
fn without_a_service_no_node_runs() {
    let cluster = founded_without(|clause| matches!(clause, Clause::Service(_)));
    run(&mut cluster.node_command(1)).fails_with("names no service");
}
