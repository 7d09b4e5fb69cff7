//! The real host over disks that forget what was not synced, fill up, or fail.
//!
//! `kill -9` cannot show a missing sync, because the page cache outlives the process.

use std::panic::{AssertUnwindSafe, catch_unwind};

use recipe_core::ProtocolKind;
use recipe_replica::{FileKind, Limits};

use crate::harness::in_process::ThreadNode;
use crate::harness::volatile::{Defect, VolatileDisk};
use crate::harness::{Cluster, SEATS, run, wait_until};
use crate::protocols::raft;

for_each_protocol!(
    power_cuts_under_load_lose_no_write,
    a_full_disk_or_a_failed_sync_stops_that_replica_alone,
);

fn launch(cluster: &Cluster, disks: &[VolatileDisk; 3], limits: Limits) -> [ThreadNode; 3] {
    SEATS
        .map(|seat| ThreadNode::launch(cluster, seat, disks[usize::from(seat) - 1].clone(), limits))
}

/// Fails if the cluster refuses to start after a cut, or has lost an acknowledged write.
pub fn cut_power_under_load(
    protocol: ProtocolKind,
    rounds: usize,
    defect: Option<Defect>,
) -> Result<(), String> {
    let cluster = Cluster::initialised_with(protocol);
    let mut disks: [VolatileDisk; 3] = Default::default();
    disks.iter().for_each(|disk| disk.set_defect(defect));
    // Checkpoints are then so frequent that cuts fall within them. They could also make up for
    // a journal that is not synced, so that defect is shown without them.
    let has_checkpoints = defect != Some(Defect::SkipsSyncsOf(FileKind::Journal));
    let journal_bytes = if has_checkpoints { 16 << 10 } else { u64::MAX };
    let start = |disks: &_| {
        let nodes = launch(&cluster, disks, Limits { journal_bytes, ..Limits::default() });
        let start = run(&mut cluster.command("start"));
        if start.code == Some(0) { Ok(nodes) } else { Err(start.stderr) }
    };
    let has_checkpointed =
        |seat| cluster.status_of(seat)["counters"]["checkpoints"].as_u64() > Some(0);

    let mut nodes = start(&disks).unwrap();
    let load = cluster.load();
    for round in 0..rounds {
        load.wait_for_all();
        if round == 0 && has_checkpoints {
            wait_until("checkpoints", || SEATS.into_iter().all(has_checkpointed));
        }
        disks = disks.each_ref().map(VolatileDisk::cut_power);
        drop(nodes);
        nodes = start(&disks)?;
    }
    let ledger = load.finish();
    let check = || cluster.endpoints().iter().for_each(|endpoint| ledger.check(endpoint));
    catch_unwind(AssertUnwindSafe(check)).map_err(|_| "writes were lost".into())
}

fn power_cuts_under_load_lose_no_write(protocol: ProtocolKind) {
    cut_power_under_load(protocol, 3, None).unwrap();
}

#[test]
fn leaving_out_any_kind_of_sync_is_noticed() {
    for defect in [
        Defect::SkipsSyncsOf(FileKind::Journal),
        Defect::SkipsSyncsOf(FileKind::Draft),
        Defect::SkipsSyncsOfNames,
    ] {
        let loss = cut_power_under_load(raft(), 1, Some(defect)).expect_err(&format!("{defect:?}"));
        assert!(loss.contains("refusing to start") || loss.contains("lost"), "{loss}");
    }
}

fn a_full_disk_or_a_failed_sync_stops_that_replica_alone(protocol: ProtocolKind) {
    for (defect, cause) in [(Defect::Full, "No space left"), (Defect::FailsSyncs, "output error")] {
        let cluster = Cluster::initialised_with(protocol);
        let disks: [VolatileDisk; 3] = Default::default();
        let mut nodes = Vec::from(launch(&cluster, &disks, Limits::default()));
        run(&mut cluster.command("start")).succeeds();
        let load = cluster.load();
        load.wait_for_all();

        let victim = cluster.coordinator();
        let place = usize::from(victim) - 1;
        disks[place].set_defect(Some(defect));
        let failure = nodes.remove(place).failure();
        assert!(failure.contains("cannot write volatile/journal-"), "{failure}");
        assert!(failure.contains(cause), "{failure}");
        let others = SEATS.into_iter().filter(|&seat| seat != victim);
        load.wait_for_progress(others.map(|seat| cluster.client_port(seat)));

        let _mended =
            ThreadNode::launch(&cluster, victim, disks[place].cut_power(), Limits::default());
        load.wait_for_all();
        load.finish().check(&cluster.endpoint(victim));
    }
}
