//! Clusters over RDMA.

use std::process::Command;

use recipe_core::ProtocolKind;

use crate::harness::{Cluster, run};
use crate::protocols::raft;
use crate::refusals::under;
use crate::scenarios::{DIRECT_HOSTS, initialised, kill_and_rejoin, up_and_be_owned};

for_each_protocol!(a_killed_replica_is_survived);

fn a_killed_replica_is_survived(protocol: ProtocolKind) {
    kill_and_rejoin(&mut initialised(protocol, "rdma"), Cluster::launch, 100_000);
}

#[test]
fn up_serves_and_the_owner_needs_only_tcp() {
    up_and_be_owned(&[&["--transport", "rdma"], &DIRECT_HOSTS[..]].concat());
}

#[test]
fn a_low_limit_on_locked_memory_is_named() {
    let cluster = initialised(raft(), "rdma");
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        r#"ulimit -l 64; exec /usr/bin/setpriv --bounding-set=-ipc_lock "$@""#,
        "sh",
    ]);
    run(under(&mut limited, &cluster.node_command(1))).fails_with("raise `ulimit -l`");
}
