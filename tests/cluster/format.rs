//! A cluster directory that was written in format 1, which every later release must open.

use std::fs;
use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, value};

use crate::backup::restored;
use crate::harness::files::{restore, snapshot};
use crate::harness::{Cluster, SEATS};

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/format-1")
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

#[test]
fn its_disks_and_its_backup_are_read_back() {
    let mut cluster = Cluster::planned();
    restore(&cluster.directory, &snapshot(&fixture().join("cluster")));
    move_to_ports(&cluster, cluster.base_port());
    cluster.power_cycle();
    assert_holds_the_data(&cluster);
    for node in cluster.nodes.values() {
        assert!(!node.stderr().contains("damaged"), "{}", node.stderr());
    }
    assert_holds_the_data(&restored(&fixture().join("backup"), &cluster.directory));
}

/// It needs the variable too, so that running every ignored test cannot bless a changed format.
#[test]
#[ignore = "rewrites the fixture, if RECIPE_REWRITE_FIXTURE is set"]
fn regenerate() {
    if std::env::var_os("RECIPE_REWRITE_FIXTURE").is_none() {
        return;
    }
    let first = Cluster::serving();
    first.set("in the checkpoint", "first");
    let mut cluster = restored(&first.back_up("backup"), &first.directory);
    cluster.set("in the journal", "second");
    fs::create_dir_all(fixture()).unwrap();
    fs::copy(cluster.back_up("backup"), fixture().join("backup")).unwrap();
    cluster.kill_all();
    move_to_ports(&cluster, 7400);

    for seat in SEATS {
        let mut files = snapshot(&cluster.data(seat));
        for bytes in files.values_mut() {
            // A few zeros stay, because the last record's tag may end in some.
            bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).unwrap() + 17);
        }
        restore(&cluster.data(seat), &files);
    }
    restore(&fixture().join("cluster"), &snapshot(&cluster.directory));
}
