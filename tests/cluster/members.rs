//! `recipe member`.

use std::fs;
use std::path::Path;

use recipe_core::ProtocolKind;
use recipe_replica::{SignedCharter, Stored};
use rustix::process::Signal;

use crate::harness::files::{edit, restore, snapshot};
use crate::harness::{Cluster, Load, Process, SEATS, recipe, run, wait_until};
use crate::up::up;

for_each_protocol!(
    three_seats_become_five_and_then_another_three_under_load,
    an_add_whose_seats_never_come_is_undone_by_removing_them,
    replacing_under_load_keeps_the_old_data_and_locks_the_old_host_out,
    up_follows_every_change,
);

pub fn begin_adding(cluster: &Cluster) -> Process {
    let mut add = Process::spawn(&mut cluster.member_command("add"));
    add.wait_to_say("Waiting for seats 4, 5");
    add
}

fn three_seats_become_five_and_then_another_three_under_load(protocol: ProtocolKind) {
    let mut cluster = Cluster::serving_with(protocol);
    let owner = cluster.directory.join("owner");
    let founding_owner = snapshot(&owner);
    edit(&cluster.config(), "id = 3\n", "id = 3 # the one by the window\n");
    let load = Load::start(protocol, (1..=5).map(|seat| cluster.endpoint(seat)).collect());
    let add = begin_adding(&cluster);
    cluster.launch(4);
    cluster.launch(5);
    assert!(add.finish().succeeds().contains("seats 1, 2, 3, 4, 5"));
    load.wait_for_all();

    run(cluster.member_command("remove").args(["1", "2"])).succeeds();
    for seat in [1, 2] {
        assert!(cluster.nodes.remove(&seat).unwrap().finish().succeeds().contains("removed"));
    }
    let charter = SignedCharter::from_bytes(&fs::read(owner.join("charter")).unwrap()).unwrap();
    assert_eq!(charter.charter().tickets.len(), 3, "the removed seats' tickets have ended");
    let kept = [3, 4, 5];
    load.wait_for_progress(kept.map(|seat| cluster.client_port(seat)));
    assert_eq!(cluster.states().len(), 3);
    assert!(fs::read_to_string(cluster.config()).unwrap().contains("# the one by the window"));

    // Seat 3 was founded without its present peers, so it must have stored the later charter,
    // and an owner that knows only of seats 1, 2 and 3 learns it there.
    cluster.kill_all();
    restore(&owner, &founding_owner);
    kept.into_iter().for_each(|seat| cluster.launch(seat));
    cluster.start();
    assert_ne!(snapshot(&owner)[Path::new("charter")], founding_owner[Path::new("charter")]);
    load.finish().check(&cluster.endpoint(5));
}

#[test]
fn an_interrupted_add_is_resumed_and_never_repeated() {
    let mut cluster = Cluster::serving();
    let charter = cluster.directory.join("owner/charter");
    let first_charter = fs::read(&charter).unwrap();
    let add = begin_adding(&cluster);
    run(&mut cluster.member_command("add")).fails_with("another command is changing");
    add.signal(Signal::INT);
    add.finish();
    let ticket = fs::read(cluster.directory.join("node-4/ticket")).unwrap();

    // As if it had crashed with half of its files written.
    fs::write(&charter, first_charter).unwrap();
    let again = begin_adding(&cluster);
    assert!(again.stderr().contains("Resuming"));
    wait_until("seat 1 to store the charter", || {
        fs::read(cluster.directory.join("node-1/charter")).ok() == fs::read(&charter).ok()
    });
    drop(again);

    cluster.launch(4);
    cluster.launch(5);
    cluster.wait_until_active();
    assert!(run(&mut cluster.member_command("add")).succeeds().contains("seats 1, 2, 3, 4, 5."));
    assert_eq!(fs::read(cluster.directory.join("node-4/ticket")).unwrap(), ticket);
    assert!(!cluster.directory.join("owner/change").exists());
}

fn an_add_whose_seats_never_come_is_undone_by_removing_them(protocol: ProtocolKind) {
    let mut cluster = Cluster::serving_with(protocol);
    cluster.set("key", "value");
    drop(begin_adding(&cluster));
    run(cluster.member_command("remove").args(["4", "5"])).succeeds();
    cluster.power_cycle();
    assert_eq!(cluster.states(), ["active"; 3]);
    assert_eq!(cluster.get("key"), "value");
}

#[test]
fn a_change_that_another_copy_overtakes_says_so() {
    let cluster = Cluster::serving();
    let add = begin_adding(&cluster);
    let copy = cluster.copy_for_owner("copy");
    run(recipe().args(["member", "remove"]).arg(&copy).args(["4", "5"])).succeeds();
    add.finish().ends_with_error("another copy of the owner's directory");
    assert_eq!(cluster.states().len(), 3);
}

#[test]
fn of_two_copies_that_sign_the_same_version_the_loser_is_told() {
    let mut cluster = Cluster::serving();
    cluster.kill_all();
    let before = snapshot(&cluster.directory);
    cluster.power_cycle();
    drop(begin_adding(&cluster));
    let [loser, witness] = ["loser", "witness"].map(|name| cluster.copy_for_owner(name));
    // Winding the rest back leaves that copy with a change that never reached the cluster.
    cluster.kill_all();
    restore(&cluster.directory, &before);
    cluster.power_cycle();

    run(cluster.member_command("replace").arg("3")).succeeds();
    // A copy's record shows that the cluster was wound back, which no command may overlook.
    run(recipe().args(["member", "add"]).arg(&witness)).ends_with_error("forked");
    fs::copy(cluster.directory.join("owner/record"), loser.join("owner/record")).unwrap();
    run(recipe().args(["member", "add"]).arg(&loser)).ends_with_error("got its change in first");
    run(recipe().arg("start").arg(&loser)).succeeds();
}

fn replacing_under_load_keeps_the_old_data_and_locks_the_old_host_out(protocol: ProtocolKind) {
    let mut cluster = Cluster::serving_with(protocol);
    let load = cluster.load();
    load.wait_for_all();
    run(cluster.member_command("replace").args(["2", "--host", "localhost"])).succeeds();
    cluster.nodes.remove(&2).unwrap().finish().ends_with_error("new ticket");
    assert!(fs::read_to_string(cluster.config()).unwrap().contains("id = 2\nhost = \"localhost\""));
    let old = snapshot(&cluster.directory.join("node-2.old-1"));
    assert!(old.keys().any(|name| name.starts_with("data")));
    assert!(snapshot(&cluster.data(2)).is_empty());

    let old_host = cluster.copy_for_owner("old host");
    restore(&old_host.join("node-2"), &old);
    cluster.launch_as(2, recipe().arg("node").arg(&old_host).args(["--id", "2"]));
    wait_until("a refusal", || {
        let refusals = |seat| cluster.status_of(seat)["counters"]["refused_handshakes"].as_u64();
        [1, 3].into_iter().any(|seat| refusals(seat) > Some(0))
    });
    assert_ne!(cluster.status_of(2)["state"], "active");
    cluster.kill(2);

    cluster.launch(2);
    load.wait_for_all();
    cluster.kill(1);
    load.finish().check(&cluster.endpoint(2));
}

#[test]
fn an_owner_that_knows_none_of_the_tickets_takes_a_hosts_charter() {
    let mut cluster = Cluster::serving();
    cluster.set("key", "value");
    let owner = cluster.directory.join("owner");
    let founding_owner = snapshot(&owner);
    for seat in SEATS {
        cluster.kill(seat);
        run(cluster.member_command("replace").arg(seat.to_string())).succeeds();
        cluster.launch(seat);
        cluster.wait_until_active();
    }
    restore(&owner, &founding_owner);
    fs::copy(cluster.directory.join("node-1/charter"), owner.join("charter")).unwrap();
    cluster.power_cycle();
    assert_eq!(cluster.get("key"), "value");
}

fn up_follows_every_change(protocol: ProtocolKind) {
    let cluster = Cluster::planned_with(protocol);
    let mut first = up(&mut cluster.founding_command("up"));
    cluster.set("key", "value");
    run(&mut cluster.member_command("add")).succeeds();
    run(cluster.member_command("replace").arg("3")).succeeds();
    first.wait_to_say("Launched seat 3");
    wait_until("five seats", || cluster.states() == ["active"; 5]);
    run(cluster.member_command("remove").args(["2", "4"])).succeeds();
    cluster.back_up("backup");
    assert!(!first.stderr().contains("stopped"), "{}", first.stderr());
    first.signal(Signal::INT);
    first.finish().succeeds();

    let _second = up(&mut cluster.command("up"));
    assert_eq!(cluster.get("key"), "value");
    assert_eq!(cluster.states().len(), 3);
}

#[test]
fn an_impossible_change_is_refused_and_writes_nothing() {
    let mut cluster = Cluster::serving();
    let files = |cluster: &Cluster| {
        let mut files = snapshot(&cluster.directory);
        files
            .retain(|name, _| !name.ends_with("record") && !name.iter().any(|part| part == "data"));
        files
    };
    let before = files(&cluster);
    let clash = format!("--base-port {}", cluster.base_port() - 2);
    for (verb, rest, cause) in [
        ("remove", "3", "in pairs"),
        ("remove", "3 4", "no seat 4"),
        ("replace", "7", "no seat 7"),
        ("add", "--hosts localhost", "in pairs"),
        ("add", &clash, "used twice"),
    ] {
        run(cluster.member_command(verb).args(rest.split(' '))).fails_with(cause);
    }
    cluster.kill(3);
    run(cluster.member_command("replace").arg("1")).fails_with("too few serving seats");
    assert!(files(&cluster) == before);
}

#[test]
fn a_cluster_that_is_not_serving_is_not_changed_or_started() {
    let mut cluster = Cluster::initialised();
    cluster.launch_all();
    let before = snapshot(&cluster.directory);
    run(&mut cluster.member_command("add")).fails_with("not serving");
    assert!(snapshot(&cluster.directory) == before);
}
