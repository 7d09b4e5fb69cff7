//! Data directories that are damaged, foreign, or from another release.

use std::fs;
use std::path::PathBuf;

use ring::digest::{SHA256, digest};

use crate::harness::files::{flip, restore, snapshot};
use crate::harness::{Cluster, run, wait_until};

const CHECKPOINT: &str = "checkpoint-0000000001";

/// A journal, checkpoint or backup, with the well-formed header of another release.
pub fn with_format_version(file: &[u8], version: u32) -> Vec<u8> {
    let mut bytes = file.to_vec();
    bytes[8..12].copy_from_slice(&version.to_le_bytes());
    let checksum = digest(&SHA256, &bytes[..60]);
    bytes[60..68].copy_from_slice(&checksum.as_ref()[..8]);
    bytes
}

/// A stopped cluster whose seats each have a checkpoint of many pages, and a journal.
fn checkpointed() -> Cluster {
    let old = Cluster::serving();
    old.fill(0..2000, 1024);
    let mut cluster = crate::backup::restored(old.protocol, &old.back_up("backup"), &old.directory);
    cluster.set("key", "value");
    cluster.kill_all();
    cluster
}

fn damage_checkpoint(cluster: &Cluster, seat: u16) -> PathBuf {
    let path = cluster.data(seat).join(CHECKPOINT);
    flip(&path, path.metadata().unwrap().len() as usize / 2);
    path
}

#[test]
fn one_damaged_checkpoint_is_reported_and_repaired_but_two_are_refused() {
    let mut cluster = checkpointed();
    let good = snapshot(&cluster.data(1));
    damage_checkpoint(&cluster, 1);
    let damaged = damage_checkpoint(&cluster, 2);
    cluster.assert_start_is_refused(&format!("on seat 2 {CHECKPOINT} is damaged"));
    let damage = cluster.status_of(2)["damage"].to_string();
    assert!(damage.contains(CHECKPOINT) && damage.contains("in page"), "{damage}");
    assert!(run(&mut cluster.client_command("status")).succeeds().contains("Seat 2 has damage"));

    cluster.kill_all();
    restore(&cluster.data(1), &good);
    cluster.power_cycle();
    wait_until("the repair", || cluster.status_of(2)["damage"].is_null() && !damaged.exists());

    // Only a repaired disk leaves room for another fault.
    cluster.kill_all();
    fs::remove_dir_all(cluster.data(3)).unwrap();
    cluster.power_cycle();
    assert_eq!(cluster.status_of(2)["keys"], 2001);
    assert_eq!(cluster.get("key"), "value");
}

#[test]
fn a_foreign_directory_or_an_unknown_format_is_refused_unchanged() {
    let (mut cluster, mut other) = (Cluster::serving(), Cluster::serving());
    cluster.set("key", "value");
    other.kill_all();
    cluster.kill(3);
    let mut future = snapshot(&cluster.data(3));
    future.values_mut().for_each(|bytes| *bytes = with_format_version(bytes, 99));
    for (files, cause) in
        [(snapshot(&other.data(3)), "belongs to another cluster"), (future, "format version 99")]
    {
        restore(&cluster.data(3), &files);
        run(&mut cluster.node_command(3)).ends_with_error(cause);
        assert!(snapshot(&cluster.data(3)) == files);
    }
    assert_eq!(cluster.get("key"), "value");
}

#[test]
fn an_owner_file_of_an_unknown_format_is_refused_unchanged() {
    let cluster = Cluster::initialised();
    for name in ["keys", "record", "charter"] {
        let path = cluster.directory.join("owner").join(name);
        let good = fs::read(&path).unwrap();
        let mut future = good.clone();
        future[good.iter().position(|&byte| byte == b'\n').unwrap() - 1] = b'9';
        fs::write(&path, future).unwrap();
        let before = snapshot(&cluster.directory);
        run(&mut cluster.command("start")).fails_with(&format!("{name}: it has format version 9"));
        assert!(snapshot(&cluster.directory) == before);
        fs::write(&path, good).unwrap();
    }
}

#[test]
fn a_file_that_looks_obsolete_is_not_removed_if_it_is_foreign_or_of_an_unknown_format() {
    let mut old = Cluster::serving();
    let backup = old.back_up("backup");
    old.kill_all();
    let foreign = snapshot(&old.data(3)).pop_first().unwrap().1;
    let mut cluster = crate::backup::restored(old.protocol, &backup, &old.directory);
    cluster.kill(3);
    let own = snapshot(&cluster.data(3));
    let future = with_format_version(own.values().next().unwrap(), 99);
    for (name, bytes, cause) in [
        ("journal-0000000001", &foreign, "belongs to another cluster"),
        ("draft-0000000009", &foreign, "belongs to another cluster"),
        ("journal-0000000001", &future, "has format version 99"),
    ] {
        let mut files = own.clone();
        files.insert(name.into(), bytes.clone());
        restore(&cluster.data(3), &files);
        run(&mut cluster.node_command(3)).ends_with_error(&format!("{name} {cause}"));
        assert!(snapshot(&cluster.data(3)) == files);
    }
}
