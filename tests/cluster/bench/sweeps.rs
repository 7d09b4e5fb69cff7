//! Sweeps over clusters that the benchmark starts itself.

use std::fs;
use std::path::Path;

use rustix::process::Signal;
use tempfile::tempdir;

use super::{bench, column, results};
use crate::harness::{Cluster, Process, recipe, run, wait_until};

/// The processes that work in `directory`, even if it has been removed.
fn processes_in(directory: &Path) -> usize {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let places = processes.filter_map(|process| fs::read_link(process.path().join("cwd")).ok());
    places.filter(|place| place.starts_with(directory)).count()
}

fn is_left_clean(directory: &Path) -> bool {
    processes_in(directory) == 0 && fs::read_dir(directory).unwrap().count() == 0
}

#[test]
fn a_sweep_finds_each_best_concurrency_and_saves_its_results() {
    let (data, out) = (tempdir().unwrap(), tempdir().unwrap());
    let mut sweep = bench("--durability memory --reads 50,99 --pipeline 1,8");
    let results = results(sweep.arg("--data-dir").arg(data.path()).arg("--out").arg(out.path()));

    assert_eq!(column(&results, "rows", "/system"), ["raft memory"; 6]);
    assert_eq!(column(&results, "rows", "/best"), ["false", "false", "true"].repeat(2));
    for rows in results["rows"].as_array().unwrap().chunks(3) {
        let rate = |row: usize| rows[row]["throughput"]["median"].as_f64().unwrap();
        let faster = usize::from(rate(1) >= rate(0));
        assert_eq!(rows[2]["options"]["pipeline"], rows[faster]["options"]["pipeline"]);
        assert_eq!(rows[2]["server_cpu_us"].is_object(), rows[2]["operations"] != 0);
    }
    let saved = |name| fs::read_to_string(out.path().join(name)).unwrap();
    assert_eq!(saved("results.csv").lines().count(), 7);
    assert!(saved("results.json").contains("raft memory"));
    assert!(is_left_clean(data.path()));
}

#[test]
fn entries_choose_the_seats_of_a_running_cluster() {
    let cluster = Cluster::serving();
    let mut sweep = bench("--entry coordinator,follower,all --rate 500 --cluster");
    let results = results(sweep.arg(&cluster.directory));
    assert_eq!(column(&results, "rows", "/entry"), ["coordinator", "follower", "all"]);
    let seats = |row: usize| results["rows"][row]["addresses"].as_array().unwrap().len();
    assert_eq!([0, 1, 2].map(seats), [1, 1, 3]);
    assert_eq!(column(&results, "rows", "/server_cpu_us"), ["null"; 3]);
}

#[test]
fn a_leaders_death_is_charted() {
    let out = tempdir().unwrap();
    let results = results(bench("--protocol raft --failover --out").arg(out.path()));
    let timeline = results["failovers"][0]["timeline"].as_array().unwrap();
    let before_the_death = timeline.iter().filter(|point| point[0].as_f64().unwrap() <= 0.0);
    assert_eq!((before_the_death.count(), timeline.len()), (6, 24));
    assert!(fs::read_to_string(out.path().join("failover.svg")).unwrap().contains("raft disk"));
}

#[test]
fn a_missing_peer_is_skipped_and_a_broken_one_fails() {
    let path = tempdir().unwrap();
    let results = results(bench("--peers etcd,valkey").env("PATH", path.path()));
    assert_eq!(column(&results, "skipped", "/system"), ["etcd", "valkey"]);
    assert!(column(&results, "rows", "/system").is_empty());

    std::os::unix::fs::symlink("/bin/false", path.path().join("valkey-server")).unwrap();
    run(bench("--peers valkey").env("PATH", path.path())).ends_with_error("valkey-server ended");
}

#[test]
fn nothing_outlives_a_sweep_that_is_stopped() {
    for signal in [Signal::INT, Signal::KILL] {
        let data = tempdir().unwrap();
        let mut command = recipe();
        command.args([
            "bench",
            "--protocol",
            "raft",
            "--rate",
            "10",
            "--duration",
            "600",
            "--data-dir",
        ]);
        let mut sweep = Process::spawn(command.arg(data.path()));
        sweep.wait_to_say("ops/s");
        assert_eq!(processes_in(data.path()), 3);
        sweep.signal(signal);
        wait_until("the processes and files to go", || is_left_clean(data.path()));
    }
}

#[test]
fn bad_options_are_refused_before_anything_starts() {
    for (line, cause) in [
        ("--protocol raft,paxos", "paxos"),
        ("--nodes 3,4", "--nodes"),
        ("--compare --reads 50,101", "--reads"),
        ("--compare --bft-smart /dev/null", "installDist"),
        ("--peers zookeeper", "zookeeper"),
        ("--remote etcd", "SYSTEM=WHERE"),
        ("--remote zookeeper=localhost:1", "zookeeper"),
        ("--protocol raft --out /dev/null/out", "/dev/null/out"),
        ("--unsealed /dev/null", "--unsealed"),
    ] {
        run(&mut bench(line)).fails_with(cause);
    }
    run(bench("--unsealed").arg(recipe().get_program())).fails_with("not a build without sealing");
}
