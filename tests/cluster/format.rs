//! Cluster directories that were written in each released format, which every later release must open.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use recipe_core::ProtocolKind;
use recipe_host::DataDirectory;
use recipe_replica::Limits;
use toml_edit::{DocumentMut, value};

use crate::backup::restored;
use crate::harness::files::{restore, snapshot};
use crate::harness::in_process::ThreadNode;
use crate::harness::wire::Wire;
use crate::harness::{Cluster, SEATS, run, wait_until};
use crate::protocols::{abd, raft};
use crate::rust_client::sessions::ask;

/// Only the present format's fixtures can be rewritten.
const ORDERED: &str = "format-3";
const UNSETTLED: &str = "format-3-unsettled";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(name)
}

fn move_to_ports(cluster: &Cluster, base: u16) {
    let mut config: DocumentMut = fs::read_to_string(cluster.config()).unwrap().parse().unwrap();
    for seat in config["seat"].as_array_of_tables_mut().unwrap().iter_mut() {
        let first = i64::from(base) + seat["id"].as_integer().unwrap();
        for (key, offset) in [("client_port", 0), ("peer_port", 100), ("metrics_port", 200)] {
            seat[key] = value(first + offset);
        }
    }
    fs::write(cluster.config(), config.to_string()).unwrap();
}

#[track_caller]
fn assert_holds_the_data(cluster: &Cluster) {
    assert_eq!(cluster.get("in the checkpoint"), "first");
    assert_eq!(cluster.get("in the journal"), "second");
}

fn start_from(name: &str, protocol: ProtocolKind) -> Cluster {
    let mut cluster = Cluster::planned_with(protocol);
    restore(&cluster.directory, &snapshot(&fixture(name).join("cluster")));
    move_to_ports(&cluster, cluster.base_port());
    cluster.power_cycle();
    for node in cluster.nodes.values() {
        assert!(!node.stderr().contains("damaged"), "{}", node.stderr());
    }
    cluster
}

#[test]
fn its_disks_and_its_backup_are_read_back() {
    let mut cluster = start_from(ORDERED, raft());
    assert_holds_the_data(&cluster);
    assert_holds_the_data(&restored(raft(), &fixture(ORDERED).join("backup"), &cluster.directory));
    // The disks now hold files of both the release that wrote them and this one.
    let replies = Wire::new(cluster.endpoint(2).tls())
        .ask("WATCH later 'in the checkpoint'; MULTI; SET later third; EXEC");
    assert_eq!(replies, "+OK; +OK; +QUEUED; *1 [+OK]");
    cluster.power_cycle();
    assert_holds_the_data(&cluster);
    assert_eq!(cluster.get("later"), "third");
}

const SESSIONS: [&str; 2] = ["checkpointed", "journaled"];

#[test]
fn its_sessions_still_know_a_repeat() {
    let cluster = start_from(ORDERED, raft());
    for key in SESSIONS {
        let commands = format!("0 0 WRITES; INCR {key}-count; INCR {key}-count; GET {key}-count");
        assert_eq!(ask(&cluster.endpoint(2), &cluster.get(key), &commands), ":1 :2 $2");
        assert_eq!(ask(&cluster.endpoint(3), &cluster.get(key), &commands), ":1 :2 $2");
    }
}

/// Opens a session that counts to 1, and keeps its id under `key`.
fn count_in_a_session(cluster: &Cluster, key: &str) {
    let session = &Wire::new(cluster.endpoint(1).tls()).ask("RECIPE.OPEN")[1..];
    assert_eq!(ask(&cluster.endpoint(1), session, &format!("0 0 WRITES; INCR {key}-count")), ":1");
    cluster.set(key, session);
}

fn count(cluster: &Cluster, seat: u16, counter: &str) -> u64 {
    cluster.status_of(seat)["counters"][counter].as_u64().unwrap()
}

#[test]
fn writes_that_had_not_settled_are_read_back() {
    let cluster = start_from(UNSETTLED, abd());
    assert!(SEATS.into_iter().any(|seat| count(&cluster, seat, "handovers") > 0));
    // Its charter has no list of clients, so it serves none until the owner begins one.
    run(cluster.owner_command("client", "add").arg("default")).succeeds();
    assert_holds_the_data(&cluster);
    assert_eq!(cluster.get("settled"), "before");
}

/// Rewriting needs a variable too, so that running every ignored test cannot bless a changed format.
fn may_rewrite() -> bool {
    std::env::var_os("RECIPE_REWRITE_FIXTURE").is_some()
}

/// Makes a stopped cluster the fixture.
fn store(cluster: &Cluster, name: &str) {
    move_to_ports(cluster, 7400);
    for seat in SEATS {
        let mut files = snapshot(&cluster.data(seat));
        for bytes in files.values_mut() {
            // A few zeros stay, because the last record's tag may end in some.
            bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).unwrap() + 17);
        }
        restore(&cluster.data(seat), &files);
    }
    restore(&fixture(name).join("cluster"), &snapshot(&cluster.directory));
}

#[test]
#[ignore = "rewrites the fixture, if RECIPE_REWRITE_FIXTURE is set"]
fn regenerate() {
    if !may_rewrite() {
        return;
    }
    let first = Cluster::serving();
    Wire::new(first.endpoint(1).tls()).ask("MSET 'in the checkpoint' first gone 1; DEL gone");
    let mut cluster = restored(raft(), &first.back_up("backup"), &first.directory);
    // The fixture has to open for much longer than a certificate usually lasts.
    run(cluster.owner_command("client", "renew").args(["default", "--days", "36500"])).succeeds();
    count_in_a_session(&cluster, SESSIONS[0]);
    cluster.kill_all();
    // With so short a journal, each seat checkpoints as soon as it runs.
    let limits = Limits { journal_bytes: 0, ..Limits::default() };
    let nodes = SEATS.map(|seat| {
        let disk = DataDirectory::try_lock(&cluster.data(seat)).unwrap().unwrap();
        ThreadNode::launch(&cluster, seat, disk, limits)
    });
    run(&mut cluster.command("start")).succeeds();
    wait_until("checkpoints", || {
        cluster.set("padding", "p");
        SEATS.into_iter().all(|seat| count(&cluster, seat, "checkpoints") > 1)
    });
    drop(nodes);
    cluster.power_cycle();
    count_in_a_session(&cluster, SESSIONS[1]);
    // Replayed, the first of these transactions has to commit and the second to abort.
    let replies = Wire::new(cluster.endpoint(1).tls()).ask(
        "WATCH gone; MULTI; SET 'in the journal' second; ECHO e; EXEC; \
         WATCH gone; SET gone 1; DEL gone; MULTI; FLUSHDB; EXEC",
    );
    assert!(replies.contains("*2 [+OK, $e]") && replies.ends_with("*-1"), "{replies}");
    fs::create_dir_all(fixture(ORDERED)).unwrap();
    fs::copy(cluster.back_up("backup"), fixture(ORDERED).join("backup")).unwrap();
    cluster.kill_all();
    store(&cluster, ORDERED);
}

#[test]
#[ignore = "rewrites the fixture, if RECIPE_REWRITE_FIXTURE is set"]
fn unsettled_regenerate() {
    const JOURNAL_BYTES: usize = 2000;
    if !may_rewrite() {
        return;
    }
    // With a seat gone that is never suspected, nothing settles and nothing is handed over.
    let (journal_bytes, suspect_after) = (JOURNAL_BYTES as u64, Duration::from_secs(3600));
    let limits = Limits { journal_bytes, suspect_after, ..Limits::default() };
    let cluster = Cluster::initialised_with(abd());
    let [first, second, third] = SEATS.map(|seat| {
        let disk = DataDirectory::try_lock(&cluster.data(seat)).unwrap().unwrap();
        ThreadNode::launch(&cluster, seat, disk, limits)
    });
    run(&mut cluster.command("start")).succeeds();
    cluster.set("settled", "before");
    let holds_one_key = |seat| cluster.status_of(seat)["keys"] == 1;
    wait_until("it to settle", || SEATS.into_iter().all(holds_one_key));
    drop(third);

    let checkpoints = || [1, 2].map(|seat| count(&cluster, seat, "checkpoints"));
    assert_eq!(checkpoints(), [0, 0]);
    cluster.set("in the checkpoint", "first");
    cluster.set("padding", &"p".repeat(JOURNAL_BYTES));
    wait_until("checkpoints", || checkpoints() == [1, 1]);
    cluster.set("in the journal", "second");
    assert!(checkpoints() == [1, 1] && [1, 2].into_iter().all(holds_one_key));
    drop((first, second));
    store(&cluster, UNSETTLED);
}
