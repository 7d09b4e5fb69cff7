//! Files that are deleted, moved or replaced under running seats.

use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::{Cluster, SEATS, wait_until};

fn files(data: &Path, kind: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(data).into_iter().flatten().flatten();
    entries
        .filter(|it| it.file_name().to_string_lossy().starts_with(kind))
        .map(|it| it.path())
        .collect()
}

/// Each seat has an accident while the cluster is idle, so none can count on the others' disks.
fn survives(accidents: [fn(&Path); 3]) {
    let mut cluster = Cluster::serving();
    cluster.set("before", "1");
    for (seat, accident) in SEATS.into_iter().zip(accidents) {
        accident(&cluster.data(seat));
    }
    for seat in SEATS {
        cluster.nodes.get_mut(&seat).unwrap().wait_to_say("writing this seat's state again");
        let data = cluster.data(seat);
        wait_until("a checkpoint", || !files(&data, "checkpoint").is_empty());
        let damage = cluster.status_of(seat)["damage"].to_string();
        assert!(damage.contains("while this seat ran"), "{damage}");
    }
    for seat in SEATS {
        wait_until("a ticket", || cluster.data(seat).with_file_name("ticket").exists());
    }
    cluster.set("after", "2");
    cluster.power_cycle();
    assert_eq!([cluster.get("before"), cluster.get("after")], ["1", "2"]);
    for status in SEATS.map(|seat| cluster.status_of(seat)) {
        assert!(
            status["damage"].is_null() && status["counters"]["page_transfers"] == 0,
            "{status}"
        );
    }
}

#[test]
fn deleted_or_replaced_files_are_reported_and_written_again() {
    survives([
        |data| files(data, "").iter().for_each(|file| fs::remove_file(file).unwrap()),
        |data| fs::write(&files(data, "journal")[0], "").unwrap(),
        |data| {
            let (journal, copy) = (&files(data, "journal")[0], data.with_file_name("copy"));
            fs::copy(journal, &copy).unwrap();
            fs::rename(copy, journal).unwrap();
        },
    ]);
}

#[test]
fn a_directory_that_is_removed_or_moved_is_made_again() {
    survives([
        |data| fs::remove_dir_all(data).unwrap(),
        |data| fs::rename(data, data.with_file_name("aside")).unwrap(),
        |data| fs::remove_dir_all(data.parent().unwrap()).unwrap(),
    ]);
}
