//! Files other than its data never hold up a replica.

use std::fs::File;
use std::io::Write;
use std::process::Command;

use rustix::fs::{Mode, OFlags};

use crate::harness::{Cluster, Process, run};
use crate::protocols::raft;

fn make_pipe(path: &std::path::Path) {
    run(Command::new("mkfifo").arg(path)).succeeds();
}

#[test]
fn a_seat_serves_and_ends_while_nothing_reads_its_log() {
    let mut cluster = Cluster::plan(raft(), 1);
    cluster.init();
    let log = cluster.scratch().join("log");
    make_pipe(&log);
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut pipe = File::from(rustix::fs::open(&log, flags, Mode::empty()).unwrap());
    while pipe.write(b"x").is_ok() {}

    let (node, mut shell) = (cluster.node_command(1), Command::new("sh"));
    shell.args(["-c", r#"exec "$@" >"$0" 2>&1"#]).arg(log).env_remove("RECIPE_LOG");
    cluster.nodes.insert(1, Process::spawn(shell.arg(node.get_program()).args(node.get_args())));
    cluster.start();
    cluster.set("key", "value");
    cluster.terminate(1);
}

#[test]
fn a_seat_serves_while_its_charter_cannot_be_written_or_its_settings_read() {
    let mut cluster = Cluster::plan(raft(), 1);
    cluster.init();
    let home = cluster.provision("node-1", [].into_iter());
    cluster.launch_as(1, crate::harness::recipe().arg("node").arg(&home).args(["--id", "1"]));
    cluster.start();

    let charter = File::open(home.join("node-1/charter")).unwrap();
    charter.lock().unwrap();
    make_pipe(&home.join("pipe"));
    std::fs::rename(home.join("pipe"), home.join("cluster.toml")).unwrap();
    run(cluster.owner_command("client", "add").arg("other")).succeeds();
    cluster.set("key", "value");
}
