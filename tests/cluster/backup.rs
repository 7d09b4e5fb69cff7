//! `recipe backup` and `recipe restore`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use recipe_core::ProtocolKind;
use rustix::process::Signal;

use crate::harness::files::{restore, snapshot};
use crate::harness::{Cluster, Process, contains, run, wait_until};

for_each_protocol!(a_backup_taken_under_load_is_restored_with_the_oldest_copy_of_the_owner,);

/// A serving cluster made from a backup.
pub fn restored(protocol: ProtocolKind, backup: &Path, old: &Path) -> Cluster {
    let mut cluster = Cluster::planned_with(protocol);
    run(&mut cluster.restore_command(backup, old)).succeeds();
    cluster.power_cycle();
    cluster
}

fn a_backup_taken_under_load_is_restored_with_the_oldest_copy_of_the_owner(protocol: ProtocolKind) {
    let mut cluster = Cluster::initialised_with(protocol);
    let old = cluster.scratch().join("old");
    restore(&old.join("owner"), &snapshot(&cluster.directory.join("owner")));
    cluster.power_cycle();
    cluster.power_cycle();
    cluster.set("key", "a secret marker");
    cluster.fill(0..3000, 1024);
    let load = cluster.load();
    load.wait_for_all();
    let ledger = load.finish();

    let load = cluster.load();
    load.wait_for_all();
    let backup = cluster.back_up("backup");
    drop(load);
    cluster.set("key", "too late");
    cluster.kill_all();
    assert_eq!(backup.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!contains(&fs::read(&backup).unwrap(), b"secret marker"));

    let mut new = restored(protocol, &backup, &old);
    assert_ne!(new.status()["cluster"], cluster.status()["cluster"]);
    assert_eq!(new.get("key"), "a secret marker");
    new.set("key", "newer");
    new.power_cycle();
    assert_eq!(new.get("key"), "newer");
    assert_eq!(new.get("filler:2999").len(), 1024);
    ledger.check(&new.endpoint(1));
}

#[test]
fn a_backup_never_overwrites_and_leaves_no_part() {
    let cluster = Cluster::initialised();
    let before = snapshot(cluster.scratch());
    run(cluster.command("backup").arg(cluster.config())).fails_with("never overwritten");
    run(cluster.command("backup").arg(cluster.scratch().join("no/such")))
        .fails_with("cannot write");
    let backup = Process::spawn(cluster.command("backup").arg(cluster.scratch().join("backup")));
    wait_until("it to begin", || fs::read_dir(cluster.scratch()).unwrap().count() > 1);
    backup.signal(Signal::INT);
    backup.finish().fails_with("no backup was written");
    assert!(snapshot(cluster.scratch()) == before);
}

#[test]
fn a_bad_restore_is_refused_by_name_and_writes_nothing() {
    let (old, stranger, new) = (Cluster::serving(), Cluster::initialised(), Cluster::planned());
    old.set("key", "value");
    let backup = old.back_up("backup");
    let whole = fs::read(&backup).unwrap();
    let flipped = |offset: usize| {
        let mut bytes = whole.clone();
        bytes[offset] ^= 2;
        bytes
    };
    let bad = old.scratch().join("bad");
    for (bytes, cause) in [
        (Vec::new(), "not a backup"),
        (whole[..whole.len() - 1].to_vec(), "cut short"),
        (flipped(whole.len() / 2), "damaged"),
        (crate::bad_disks::with_format_version(&whole, 99), "format version 99"),
    ] {
        fs::write(&bad, bytes).unwrap();
        run(&mut new.restore_command(&bad, &old.directory)).fails_with(cause);
    }
    run(&mut new.restore_command(&backup, &stranger.directory)).fails_with("another cluster");
    run(&mut new.restore_command(&backup, old.scratch())).fails_with("owner/keys");
    run(new.restore_command(&backup, &old.directory).arg("--durability=memory"))
        .fails_with("memory");
    run(&mut stranger.restore_command(&backup, &old.directory)).fails_with("never overwritten");
    assert_eq!(fs::read_dir(new.scratch()).unwrap().count(), 0);
}

#[test]
fn named_clients_carry_over_with_their_rights_and_revoked_ones_do_not() {
    let old = Cluster::serving();
    let client = |verb, words: &str| run(old.owner_command("client", verb).args(words.split(' ')));
    let founding_copy = old.copy_for_owner("copy");
    old.set("orders/1", "tea");
    client("add", "reports --read-only --prefix orders/ --days 10").succeeds();
    client("add", "leaked").succeeds();
    let backup = old.back_up("backup");
    client("revoke", "leaked").succeeds();

    let mut new = Cluster::planned();
    let said = run(&mut new.restore_command(&backup, &old.directory)).succeeds();
    assert!(said.contains("clients/reports") && !said.contains("leaked"), "{said}");
    new.power_cycle();
    let call = |words: &str| {
        run(new.client_command("call").args(["--client", "reports"]).args(words.split(' ')))
    };
    assert_eq!(call("GET orders/1").succeeds(), "tea\n");
    call("GET other").fails_with("NOPERM");
    call("DEL orders/1").fails_with("NOPERM");
    let list = run(&mut new.owner_command("client", "list")).succeeds();
    assert!(list.contains("reports          9  read") && !list.contains("leaked"), "{list}");

    // A copy from before any client was added learns of them from the backup.
    let said = run(&mut Cluster::planned().restore_command(&backup, &founding_copy)).succeeds();
    assert!(said.contains("clients/reports"), "{said}");
}
