//! `--arena file`.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::process::Command;

use crate::harness::{Cluster, run, wait_until};
use crate::up::up;

/// The nameless file that a node has open in its data directory.
fn arena_of(cluster: &Cluster, seat: u16) -> File {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", cluster.nodes[&seat].id())).unwrap();
    let data = cluster.data(seat).canonicalize().unwrap();
    let arena = descriptors.map(|entry| entry.unwrap().path()).find(|descriptor| {
        fs::read_link(descriptor).is_ok_and(|target| target.starts_with(&data))
            && descriptor.metadata().is_ok_and(|file| file.nlink() == 0)
    });
    File::options().write(true).open(arena.unwrap()).unwrap()
}

#[test]
fn a_replica_whose_arena_is_altered_rejoins_in_the_same_process() {
    let mut cluster = Cluster::serving();
    cluster.kill(2);
    cluster.launch_as(2, cluster.node_command(2).args(["--arena", "file"]));
    cluster.wait_until_active();
    cluster.set("key", "value");
    let read =
        |cluster: &Cluster| cluster.endpoint(2).read::<(String,)>(redis::pipe().get("key")).0;
    assert_eq!(read(&cluster), "value");

    let arena = arena_of(&cluster, 2);
    let file = arena.metadata().unwrap();
    assert!(file.len() > 0 && file.blocks() * 512 >= file.len(), "it has holes");
    arena.write_all_at(&vec![0xff; 1 << 20], 0).unwrap();
    assert_eq!(read(&cluster), "value");
    cluster.nodes.get_mut(&2).unwrap().wait_to_say("was altered; starting a new incarnation");
    cluster.wait_until_active();
}

#[test]
fn an_arena_that_cannot_grow_is_an_error_and_not_a_crash() {
    let mut cluster = Cluster::serving();
    cluster.set("key", "value");
    cluster.kill(2);
    // A limit on the size of files stands in for a full disk.
    let node = cluster.node_command(2);
    let mut limited = Command::new("/bin/sh");
    limited.args(["-c", r#"trap '' XFSZ; ulimit -f 16384; exec "$@" --arena file"#, "sh"]);
    let finished = run(limited.arg(node.get_program()).args(node.get_args()));
    assert!(finished.stderr.contains("cannot grow the arena"), "{}", finished.stderr);
    finished.ends_with_error("no more");
    assert_eq!(cluster.get("key"), "value");
}

#[test]
fn up_passes_it_on() {
    let cluster = Cluster::planned();
    let up = up(cluster.founding_command("up").args(["--arena", "file"]));
    cluster.set("key", "value");
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", up.id())).unwrap();
    for child in children.split_whitespace() {
        let maps = || fs::read_to_string(format!("/proc/{child}/maps")).unwrap();
        wait_until("a mapped file", || maps().contains("/data/"));
    }
}
