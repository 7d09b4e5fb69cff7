//! `recipe start`: first starts, power cuts, and disks that lie.

use std::fs;

use recipe_core::ProtocolKind;

use crate::harness::files::{restore, snapshot};
use crate::harness::{Cluster, Process, SEATS, recipe, run, wait_until};

for_each_protocol!(
    killing_everything_under_load_loses_no_write,
    a_lone_survivor_takes_part_in_the_next_start,
    one_rolled_back_or_wiped_disk_loses_nothing,
    disks_older_than_the_owner_last_saw_are_refused,
    more_wiped_disks_than_it_tolerates_are_refused,
    without_starts_a_majority_and_the_rest_join_later,
    without_and_watch_lose_no_write_under_load,
    a_copy_of_the_owner_many_generations_old_still_starts_it,
    a_cluster_in_memory_survives_one_seat_and_says_when_its_data_is_gone,
);

#[test]
fn it_waits_for_every_seat_and_says_which() {
    let mut cluster = Cluster::initialised();
    cluster.launch(1);
    cluster.launch(3);
    let mut start = Process::spawn(&mut cluster.command("start"));
    start.wait_to_say("Waiting for seat 2;");
    assert_eq!(cluster.states(), ["waiting", "unreachable", "waiting"]);
    cluster.launch(2);
    assert!(start.finish().succeeds().contains("serving"));
    cluster.set("key", "value");
}

#[test]
fn it_is_harmless_on_a_live_cluster() {
    let mut cluster = Cluster::serving();
    cluster.set("key", "value");
    let generation = cluster.status()["generation"].clone();
    cluster.start();
    cluster.kill(3);
    cluster.start();
    assert_eq!(cluster.status()["generation"], generation);
    assert_eq!(cluster.get("key"), "value");
}

fn killing_everything_under_load_loses_no_write(protocol: ProtocolKind) {
    kill_everything_under_load(protocol, 3);
}

pub fn kill_everything_under_load(protocol: ProtocolKind, rounds: usize) {
    let mut cluster = Cluster::serving_with(protocol);
    let load = cluster.load();
    for _ in 0..rounds {
        load.wait_for_progress(SEATS.map(|seat| cluster.client_port(seat)));
        cluster.kill_all();
        cluster.launch_all();
        assert_eq!(cluster.states(), ["waiting"; 3], "a disk is no licence to serve");
        cluster.start();
    }
    let ledger = load.finish();
    cluster.endpoints().iter().for_each(|endpoint| ledger.check(endpoint));
}

fn a_lone_survivor_takes_part_in_the_next_start(protocol: ProtocolKind) {
    let mut cluster = Cluster::serving_with(protocol);
    cluster.set("key", "value");
    cluster.kill(1);
    cluster.kill(2);
    cluster.launch(1);
    cluster.launch(2);
    cluster.start();
    assert_eq!(cluster.get("key"), "value");
}

fn one_rolled_back_or_wiped_disk_loses_nothing(protocol: ProtocolKind) {
    let mut cluster = Cluster::serving_with(protocol);
    cluster.set("key", "old");
    cluster.kill_all();
    let old = snapshot(&cluster.data(1));
    cluster.power_cycle();
    for (value, disk) in [("rolled back", old), ("wiped", Default::default())] {
        cluster.set("key", value);
        cluster.kill_all();
        restore(&cluster.data(1), &disk);
        cluster.power_cycle();
        assert_eq!(cluster.get("key"), value);
    }
}

fn disks_older_than_the_owner_last_saw_are_refused(protocol: ProtocolKind) {
    let mut cluster = Cluster::serving_with(protocol);
    cluster.set("key", "old");
    cluster.kill_all();
    let old = SEATS.map(|seat| snapshot(&cluster.data(seat)));
    cluster.power_cycle();
    cluster.set("key", "new");
    cluster.power_cycle();
    cluster.kill_all();
    let current = SEATS.map(|seat| snapshot(&cluster.data(seat)));
    let install = |cluster: &Cluster, disks| {
        for (seat, disk) in SEATS.into_iter().zip(disks) {
            restore(&cluster.data(seat), &disk);
        }
    };

    install(&cluster, old);
    cluster.assert_start_is_refused("rollback");

    cluster.kill_all();
    install(&cluster, current);
    cluster.power_cycle();
    assert_eq!(cluster.get("key"), "new");
}

fn more_wiped_disks_than_it_tolerates_are_refused(protocol: ProtocolKind) {
    let mut cluster = Cluster::serving_with(protocol);
    cluster.set("key", "value");
    for wiped in [&SEATS[..2], &SEATS] {
        cluster.kill_all();
        for &seat in wiped {
            fs::remove_dir_all(cluster.data(seat)).unwrap();
        }
        cluster.assert_start_is_refused("disk is empty");
    }
}

fn without_starts_a_majority_and_the_rest_join_later(protocol: ProtocolKind) {
    let mut cluster = Cluster::serving_with(protocol);
    cluster.set("key", "value");
    cluster.kill_all();
    cluster.launch(1);
    run(cluster.command("start").args(["--without", "4"])).fails_with("no seat 4");
    run(cluster.command("start").args(["--without", "2,3"])).ends_with_error("left out");
    cluster.launch(3);
    run(cluster.command("start").args(["--without", "2"])).succeeds();
    assert_eq!(cluster.get("key"), "value");
    cluster.launch(2);
    cluster.wait_until_active();
}

#[test]
fn a_watcher_starts_the_cluster_again_and_tolerates_another_start() {
    let mut cluster = Cluster::initialised();
    cluster.launch_all();
    let mut watcher = Process::spawn(cluster.command("start").arg("--watch"));
    watcher.wait_to_say("serving");
    cluster.start();
    cluster.set("key", "value");

    cluster.kill_all();
    cluster.launch_all();
    wait_until("the watcher to act", || cluster.states() == ["active"; 3]);
    assert_eq!(cluster.get("key"), "value");
    assert!(watcher.is_running());
}

fn without_and_watch_lose_no_write_under_load(protocol: ProtocolKind) {
    let mut cluster = Cluster::serving_with(protocol);
    let load = cluster.load();
    load.wait_for_all();
    cluster.kill_all();
    cluster.launch(1);
    cluster.launch(3);
    let mut watcher = Process::spawn(cluster.command("start").args(["--watch", "--without", "2"]));
    load.wait_for_progress([1, 3].map(|seat| cluster.client_port(seat)));
    watcher.wait_to_say("without seat 2");

    cluster.kill_all();
    cluster.launch(1);
    cluster.launch(3);
    watcher.wait_to_say("Waiting for seat 2;");
    cluster.launch(2);
    load.wait_for_all();
    load.finish().check(&cluster.endpoint(2));
}

fn a_copy_of_the_owner_many_generations_old_still_starts_it(protocol: ProtocolKind) {
    let mut cluster = Cluster::initialised_with(protocol);
    let owner = cluster.directory.join("owner");
    let old = snapshot(&owner);
    let load = cluster.load();
    for _ in 0..4 {
        cluster.power_cycle();
        load.wait_for_all();
    }
    let generation = cluster.status()["generation"].as_u64();
    restore(&owner, &old);
    cluster.power_cycle();
    assert!(cluster.status()["generation"].as_u64() > generation);
    load.wait_for_all();
    load.finish().check(&cluster.endpoint(1));
}

fn a_cluster_in_memory_survives_one_seat_and_says_when_its_data_is_gone(protocol: ProtocolKind) {
    let mut cluster = Cluster::planned_with(protocol);
    run(cluster.founding_command("init").args(["--durability", "memory"])).succeeds();
    cluster.power_cycle();
    cluster.set("key", "value");
    assert_eq!(cluster.status()["durability"], "memory");
    assert!(run(&mut cluster.client_command("status")).succeeds().contains("Durability is memory"));
    for seat in SEATS {
        cluster.kill(seat);
        cluster.launch(seat);
        cluster.wait_until_active();
        assert!(snapshot(&cluster.data(seat)).is_empty());
    }
    run(recipe().args(["owner", "rotate"]).arg(&cluster.directory)).fails_with("would lose");
    assert_eq!(cluster.get("key"), "value");

    cluster.kill(1);
    cluster.kill(2);
    cluster.launch(1);
    cluster.launch(2);
    run(&mut cluster.command("start")).ends_with_error("its data is gone");
    cluster.kill_all();
    run(&mut cluster.command("up")).ends_with_error("its data is gone");
}
