//! `recipe owner rotate`.

use std::fs;
use std::process::Command;

use recipe_core::ProtocolKind;
use recipe_host::DirectoryLock;

use crate::harness::files::{restore, snapshot};
use crate::harness::{Cluster, Endpoint, Process, recipe, run, wait_until};
use crate::up::up;

for_each_protocol!(
    the_old_keys_are_locked_out_and_the_data_and_backups_survive,
    it_does_without_a_seat_which_joins_later,
);

fn rotate(cluster: &Cluster) -> Command {
    let mut command = recipe();
    command.args(["owner", "rotate"]).arg(&cluster.directory);
    command
}

fn the_old_keys_are_locked_out_and_the_data_and_backups_survive(protocol: ProtocolKind) {
    let mut cluster = Cluster::serving_with(protocol);
    cluster.set("key", "value");
    let (backup, stolen) = (cluster.back_up("backup"), cluster.copy_for_owner("stolen"));
    let load = cluster.load();
    load.wait_for_all();
    run(&mut rotate(&cluster)).succeeds();
    load.wait_for_all();
    let ledger = load.finish();

    let old_client = Endpoint { port: cluster.client_port(1), credentials: stolen.join("client") };
    let mut tls = cluster.endpoint(1).tls_as(Some(&old_client));
    let _ = std::io::Write::write_all(&mut tls, b"PING\r\n");
    assert!(!crate::harness::read_until_closed(&mut tls).contains("PONG"));
    let attempts = [
        Process::spawn(recipe().arg("backup").arg(&stolen).arg(stolen.join("loot"))),
        Process::spawn(recipe().args(["member", "add"]).arg(&stolen)),
    ];
    attempts.into_iter().for_each(|attempt| attempt.finish().ends_with_error("no longer accepts"));

    cluster.kill_all();
    cluster.launch_all();
    let mut start = Process::spawn(recipe().arg("start").arg(&stolen));
    start.wait_to_say("Waiting for seats 1, 2, 3");
    assert_eq!(cluster.states(), ["waiting"; 3]);
    cluster.start();
    ledger.check(&cluster.endpoint(1));

    let later = cluster.back_up("later backup");
    run(&mut Cluster::planned_with(protocol).restore_command(&later, &stolen))
        .fails_with("use a later copy");
    let mut revived = Cluster::planned_with(protocol);
    let mut restore = revived.restore_command(&backup, &cluster.directory);
    run(&mut restore).fails_with("--trust-retired-key");
    run(restore.arg("--trust-retired-key")).succeeds();
    revived.power_cycle();
    assert_eq!(revived.get("key"), "value");
}

#[test]
fn a_watcher_carries_on_under_the_new_keys() {
    let cluster = Cluster::planned();
    let mut up = up(&mut cluster.founding_command("up"));
    cluster.set("key", "value");
    for _ in 0..2 {
        let keys = fs::read(cluster.directory.join("owner/keys")).unwrap();
        run(&mut rotate(&cluster)).succeeds();
        assert_ne!(fs::read(cluster.directory.join("owner/keys")).unwrap(), keys);
        assert_eq!(cluster.get("key"), "value");
    }
    assert!(up.is_running());
    assert!(!up.stderr().contains("stopped"), "{}", up.stderr());
}

fn it_does_without_a_seat_which_joins_later(protocol: ProtocolKind) {
    let mut cluster = Cluster::serving_with(protocol);
    cluster.set("key", "value");
    cluster.kill(3);
    let keys = fs::read(cluster.directory.join("owner/keys")).unwrap();
    run(&mut rotate(&cluster)).fails_with("could not start again without seat 3");
    run(rotate(&cluster).args(["--without", "2,3"])).fails_with("leaves out a majority");
    assert_eq!(fs::read(cluster.directory.join("owner/keys")).unwrap(), keys);
    run(rotate(&cluster).args(["--without", "3"])).succeeds();
    cluster.launch(3);
    cluster.wait_until_active();
    cluster.power_cycle();
    assert_eq!(cluster.get("key"), "value");
}

/// Leaves a rotation with its files written, and no cold start begun.
fn crash_a_rotation(cluster: &Cluster) {
    let _lock = DirectoryLock::try_acquire(&cluster.directory.join("owner")).unwrap().unwrap();
    Process::spawn(&mut rotate(cluster)).wait_to_say("are new");
}

#[test]
fn a_rotation_that_got_through_unseen_is_not_passed_off_as_a_new_one() {
    let cluster = Cluster::serving();
    crash_a_rotation(&cluster);
    let [keys, change] = ["owner/keys", "owner/change"].map(|name| cluster.directory.join(name));
    let (stolen, unfinished) = (fs::read(&keys).unwrap(), fs::read(&change).unwrap());
    run(&mut rotate(&cluster)).succeeds();
    fs::write(&change, unfinished).unwrap();
    run(&mut rotate(&cluster)).succeeds();
    assert_ne!(fs::read(&keys).unwrap(), stolen);
}

#[test]
fn a_rotation_that_crashed_is_finished_by_the_next_command() {
    // What had not been written yet, going back through the order of writing.
    let unwritten = ["owner/charter", "node-3/charter", "client/key.pem", "owner/keys"];
    for (count, is_rerun) in [(1, true), (3, false), (4, true)] {
        let mut cluster = Cluster::serving();
        cluster.set("key", "value");
        let before = snapshot(&cluster.directory);
        crash_a_rotation(&cluster);
        cluster.kill_all();
        let mut files = snapshot(&cluster.directory);
        let keys = files[std::path::Path::new("owner/keys")].clone();
        let is_unwritten = |name: &std::path::Path| unwritten[..count].iter().any(|it| name == *it);
        files.extend(before.into_iter().filter(|(name, _)| is_unwritten(name)));
        restore(&cluster.directory, &files);

        cluster.launch_all();
        run(&mut if is_rerun { rotate(&cluster) } else { cluster.command("start") }).succeeds();
        wait_until("the seats to be active", || cluster.states() == ["active"; 3]);
        assert_eq!(cluster.get("key"), "value");
        assert_eq!(fs::read(cluster.directory.join("owner/keys")).unwrap(), keys);
        assert!(!cluster.directory.join("owner/change").exists());
    }
}
