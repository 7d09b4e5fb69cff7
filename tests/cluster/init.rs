//! `recipe init`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::harness::files::snapshot;
use crate::harness::{Cluster, recipe, run};

#[test]
fn it_writes_the_documented_directory_with_its_secrets_private() {
    let cluster = Cluster::planned();
    let said = run(&mut cluster.command("init")).succeeds();
    assert!(said.contains("Keep a copy") && said.contains("no hardware"), "{said}");
    let files = snapshot(&cluster.directory);
    for name in ["client/ca.pem", "client/cert.pem", "client/key.pem", "owner/keys", "node-3/data"]
    {
        assert!(cluster.directory.join(name).exists(), "{name}");
    }
    for name in files.keys().filter(|name| !name.ends_with("cluster.toml")) {
        let mode = cluster.directory.join(name).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{name:?}");
    }
    let config = fs::read_to_string(cluster.config()).unwrap();
    assert!(config.contains("protocol = \"raft\"\nplatform = \"software\"\n"));
    assert!(config.ends_with(
        "id = 3\nhost = \"127.0.0.1\"\nclient_port = 7403\npeer_port = 7503\nmetrics_port = 7603\n"
    ));
    assert_eq!(fs::read_dir(cluster.scratch()).unwrap().count(), 1);
}

#[test]
fn it_never_overwrites() {
    let cluster = Cluster::initialised();
    let before = snapshot(cluster.scratch());
    for path in [cluster.directory.clone(), cluster.config(), cluster.scratch().into()] {
        run(recipe().arg("init").arg(path)).fails_with("never overwritten");
    }
    assert_eq!(snapshot(cluster.scratch()), before);
}

#[test]
fn it_fills_an_empty_directory_and_makes_missing_parents() {
    let cluster = Cluster::planned();
    for path in [".", "deep/er/"] {
        run(recipe().args(["init", path]).current_dir(cluster.scratch())).succeeds();
        assert_eq!(fs::read_dir(cluster.scratch().join(path)).unwrap().count(), 6);
    }
}

#[test]
fn bad_options_are_refused_by_name_and_nothing_is_written() {
    let cluster = Cluster::planned();
    for (flags, cause) in [
        ("--nodes 0", "0"),
        ("--nodes 2", "odd"),
        ("--nodes 1000000001", "1000000001"),
        ("--nodes -3", "'-3'"),
        ("--nodes three", "'three'"),
        ("--base-port 65400", "65400"),
        ("--base-port 70000", "70000"),
        ("--protocol paxos", "paxos"),
        ("--durability tape", "tape"),
        ("--transport rdma", "rdma"),
        ("--platform abacus", "abacus"),
        ("--hosts localhost,localhost", "odd"),
        ("--hosts localhost --nodes 3", "one host for each seat"),
        ("--hosts localhost:7401", "without a port"),
        ("--hosts localhost,b.example,localhost", "name one with --platform"),
    ] {
        run(cluster.command("init").args(flags.split(' '))).fails_with(cause);
        assert_eq!(fs::read_dir(cluster.scratch()).unwrap().count(), 0, "{flags}");
    }
}

#[test]
fn other_hosts_are_accepted_with_a_named_platform() {
    let cluster = Cluster::planned();
    let hosts = "a.example.,192.0.2.1,2001:db8::1,[2001:db8::2],e.example";
    run(cluster.command("init").args(["--hosts", hosts, "--platform", "software"])).succeeds();
    let config = fs::read_to_string(cluster.config()).unwrap();
    assert!(config.contains("id = 5\nhost = \"e.example\""));
}
