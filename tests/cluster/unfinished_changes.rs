//! What goes on beside a change of seats that is waiting, or that was interrupted.

use std::fs;
use std::path::Path;

use recipe_replica::{SignedCharter, Stored};

use crate::harness::files::{restore, snapshot};
use crate::harness::{Cluster, Process, run};
use crate::members::begin_adding;

#[track_caller]
fn change_client(cluster: &Cluster, verb: &str, name: &str) {
    run(cluster.owner_command("client", verb).arg(name)).succeeds();
}

#[track_caller]
fn revoke(cluster: &Cluster, name: &str) {
    change_client(cluster, "revoke", name);
    run(cluster.client_command("set").args(["k", "v", "--client", name])).fails_with("revoked");
}

fn owners_charter(cluster: &Cluster) -> SignedCharter {
    SignedCharter::from_bytes(&fs::read(cluster.directory.join("owner/charter")).unwrap()).unwrap()
}

#[test]
fn a_client_and_a_host_are_locked_out_while_an_addition_waits() {
    let mut cluster = Cluster::serving();
    change_client(&cluster, "add", "leaked");
    let add = begin_adding(&cluster);
    revoke(&cluster, "leaked");
    run(cluster.member_command("replace").arg("3")).succeeds();
    cluster.nodes.remove(&3).unwrap().finish().ends_with_error("new ticket");
    [3, 4, 5].into_iter().for_each(|seat| cluster.launch(seat));
    assert!(add.finish().succeeds().contains("seats 1, 2, 3, 4, 5."));
    assert!(!cluster.directory.join("owner/change").exists());
}

#[test]
fn an_addition_is_resumed_after_any_number_of_revocations_and_a_cold_start() {
    let mut cluster = Cluster::serving();
    drop(begin_adding(&cluster));
    for _ in 0..10 {
        change_client(&cluster, "add", "leaked");
        change_client(&cluster, "revoke", "leaked");
    }
    assert_eq!(owners_charter(&cluster).charter().earlier.len(), 3);
    cluster.kill_all();
    (1..=5).for_each(|seat| cluster.launch(seat));
    cluster.start();
    assert!(run(&mut cluster.member_command("add")).succeeds().contains("seats 1, 2, 3, 4, 5."));
    run(cluster.client_command("get").args(["k", "--client", "leaked"])).fails_with("revoked");
}

#[test]
fn revocations_at_the_same_moment_are_all_made() {
    let (cluster, names) = (Cluster::serving(), ["a", "b", "c", "d"]);
    names.iter().for_each(|name| change_client(&cluster, "add", name));
    let begun =
        names.map(|name| Process::spawn(cluster.owner_command("client", "revoke").arg(name)));
    begun.into_iter().for_each(|command| drop(command.finish().succeeds()));
    let list = run(&mut cluster.owner_command("client", "list")).succeeds();
    assert_eq!(list.lines().count(), 2, "{list}");
}

#[test]
fn a_charter_that_is_over_its_limit_takes_a_revocation() {
    let cluster = Cluster::serving();
    change_client(&cluster, "add", "a");
    // The prefix fills the charter to within a few bytes, and the tickets of new seats overfill it.
    let held = fs::metadata(cluster.directory.join("owner/charter")).unwrap().len() as usize;
    let add_large = |bytes: &usize| {
        let prefix = "p".repeat(*bytes);
        run(cluster.owner_command("client", "add").args(["large", "--prefix", &prefix])).code
            == Some(0)
    };
    let fitting = (0..(48 << 10) - held).rev().step_by(16).take(20).find(add_large);
    assert!(fitting.is_some());
    let hosts = ["localhost"; 8].join(",");
    let mut add = Process::spawn(cluster.member_command("add").args(["--hosts", &hosts]));
    add.wait_to_say("Waiting for seats");
    drop(add);
    revoke(&cluster, "a");
    run(cluster.owner_command("client", "add").arg("b")).fails_with("would be longer");
}

/// A stopped cluster, as if the power had failed while `member replace` wrote seat 2's new directory.
fn power_failure_in_a_replacement() -> Cluster {
    let mut cluster = Cluster::serving();
    cluster.set("key", "value");
    cluster.kill_all();
    let before = snapshot(&cluster.directory);
    cluster.power_cycle();
    // The change stays on file only until the cluster has made it, so its command must not see that.
    let config = fs::File::open(cluster.config()).unwrap();
    config.lock().unwrap();
    let replace = Process::spawn(cluster.member_command("replace").arg("2"));
    let change = crate::harness::wait_for("the change to be stored", || {
        fs::read(cluster.directory.join("owner/change")).ok()
    });
    drop((replace, config));
    cluster.kill_all();
    restore(&cluster.directory, &before);
    fs::write(cluster.directory.join("owner/change"), change).unwrap();
    fs::rename(cluster.directory.join("node-2"), cluster.directory.join("node-2.old-1")).unwrap();
    fs::create_dir_all(cluster.data(2)).unwrap();
    cluster
}

#[test]
fn after_a_power_failure_in_a_replacement_any_command_writes_the_rest() {
    for first in ["node", "start", "replace"] {
        let mut cluster = power_failure_in_a_replacement();
        match first {
            "node" => cluster.launch(2),
            "start" => {
                Process::spawn(&mut cluster.command("start")).wait_to_say("Waiting for seats")
            }
            _ => run(cluster.member_command("replace").arg("2")).fails_with("run `recipe start`"),
        }
        let files = snapshot(&cluster.directory);
        assert!(files.contains_key(Path::new("node-2/ticket")), "after {first}");
        assert!(!cluster.directory.join("node-2.old-2").exists());
        cluster.power_cycle();
        let resumed = run(cluster.member_command("replace").arg("2"));
        assert!(resumed.stderr.contains("Resuming"), "{}", resumed.stderr);
        resumed.succeeds();
        assert_eq!(cluster.get("key"), "value");
    }
}
