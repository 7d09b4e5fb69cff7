//! Seats that die or stall while the rest carry on.

use recipe_core::ProtocolKind;
use rustix::process::Signal;

use crate::harness::files::{Snapshot, edit, restore, snapshot};
use crate::harness::{Cluster, SEATS, run};

for_each_protocol!(
    killing_the_coordinator_under_load_loses_no_write,
    each_killed_seat_rejoins_without_the_owner,
    a_seat_rejoins_under_load_from_an_old_copy_or_an_empty_disk,
    a_paused_coordinator_is_replaced_and_comes_back,
    without_a_majority_a_write_is_not_acknowledged,
);

fn ports(cluster: &Cluster, except: Option<u16>) -> Vec<u16> {
    let seats = SEATS.into_iter().filter(|&seat| Some(seat) != except);
    seats.map(|seat| cluster.client_port(seat)).collect()
}

fn killing_the_coordinator_under_load_loses_no_write(protocol: ProtocolKind) {
    let mut cluster = Cluster::serving_with(protocol);
    let load = cluster.load();
    load.wait_for_progress(ports(&cluster, None));

    let coordinator = cluster.coordinator();
    cluster.kill(coordinator);
    load.wait_for_progress(ports(&cluster, Some(coordinator)));
    assert_ne!(cluster.coordinator(), coordinator);

    let ledger = load.finish();
    for &seat in cluster.nodes.keys() {
        ledger.check(&cluster.endpoint(seat));
    }
}

fn each_killed_seat_rejoins_without_the_owner(protocol: ProtocolKind) {
    let mut cluster = Cluster::serving_with(protocol);
    let load = cluster.load();
    // By the end no process is left that the owner started, so each has really been readmitted.
    for seat in SEATS {
        cluster.kill(seat);
        load.wait_for_progress(ports(&cluster, Some(seat)));
        cluster.launch(seat);
        cluster.wait_until_active();
        load.wait_for_progress(ports(&cluster, None));
    }
    let ledger = load.finish();
    cluster.endpoints().iter().for_each(|endpoint| ledger.check(endpoint));
}

fn a_seat_rejoins_under_load_from_an_old_copy_or_an_empty_disk(protocol: ProtocolKind) {
    let mut cluster = Cluster::serving_with(protocol);
    let load = cluster.load();
    load.wait_for_all();
    let mut old = None;
    for is_wiped in [false, false, true] {
        cluster.kill(2);
        let old = old.get_or_insert_with(|| snapshot(&cluster.data(2)));
        restore(&cluster.data(2), &if is_wiped { Snapshot::new() } else { old.clone() });
        cluster.launch(2);
        cluster.wait_until_active();
        load.wait_for_all();
    }
    cluster.kill(1);
    load.finish().check(&cluster.endpoint(2));
}

#[test]
fn running_nodes_follow_a_seat_that_moves_and_ignore_a_broken_edit() {
    let mut cluster = Cluster::serving();
    edit(&cluster.config(), "platform =", "platfrom =");
    cluster.nodes.get_mut(&1).unwrap().wait_to_say("ignoring an edit");
    edit(&cluster.config(), "platfrom =", "platform =");

    // Lower seats dial higher ones, so seat 3 is found only at its new port.
    cluster.kill(3);
    let [old, new] = [3, 4].map(|seat| format!("= {}", cluster.peer_port(seat)));
    edit(&cluster.config(), &old, &new);
    cluster.launch(3);
    cluster.wait_until_active();
    assert_eq!(cluster.nodes[&1].stderr().matches("platfrom").count(), 1);
}

fn a_paused_coordinator_is_replaced_and_comes_back(protocol: ProtocolKind) {
    let mut cluster = Cluster::serving_with(protocol);
    let load = cluster.load();
    load.wait_for_progress(ports(&cluster, None));

    let coordinator = cluster.coordinator();
    cluster.nodes[&coordinator].signal(Signal::STOP);
    load.wait_for_progress(ports(&cluster, Some(coordinator)));
    cluster.set("key", "written during the pause");
    cluster.nodes[&coordinator].signal(Signal::CONT);

    let (value,): (String,) = cluster.endpoint(coordinator).read(redis::pipe().get("key"));
    assert_eq!(value, "written during the pause");
    cluster.wait_until_active();
    load.wait_for_progress(ports(&cluster, None));
    load.finish().check(&cluster.endpoint(coordinator));
}

fn without_a_majority_a_write_is_not_acknowledged(protocol: ProtocolKind) {
    let mut cluster = Cluster::serving_with(protocol);
    let mut connection = cluster.endpoint(1).connect();
    cluster.kill(2);
    cluster.kill(3);
    let error = redis::cmd("SET").arg("n").arg(1).exec(&mut connection).unwrap_err();
    assert!(matches!(error.code(), Some("TRYAGAIN" | "UNKNOWN")), "{error}");
    let set = run(cluster.client_command("set").args(["key", "value"]));
    let is_in_doubt = set.stderr.contains("may or may not take effect");
    set.fails_with(if is_in_doubt { "read the key" } else { "no seat is serving" });
}
