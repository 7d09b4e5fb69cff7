//! Seats that die or stall while the rest carry on.

use rustix::process::Signal;

use crate::harness::{Cluster, Load, SEATS, run};

fn ports(cluster: &Cluster, except: Option<u16>) -> Vec<u16> {
    let seats = SEATS.into_iter().filter(|&seat| Some(seat) != except);
    seats.map(|seat| cluster.client_port(seat)).collect()
}

#[test]
fn killing_the_leader_under_load_loses_no_write() {
    let mut cluster = Cluster::serving();
    let load = Load::start(cluster.endpoints());
    load.wait_for_progress(ports(&cluster, None));

    let leader = cluster.coordinator();
    cluster.kill(leader);
    load.wait_for_progress(ports(&cluster, Some(leader)));
    assert_ne!(cluster.coordinator(), leader);

    let ledger = load.finish();
    for &seat in cluster.nodes.keys() {
        ledger.check(&cluster.endpoint(seat));
    }
}

#[test]
fn each_killed_seat_rejoins_without_the_owner() {
    let mut cluster = Cluster::serving();
    let load = Load::start(cluster.endpoints());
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

#[test]
fn a_wiped_seat_rejoins_a_live_cluster() {
    let mut cluster = Cluster::serving();
    cluster.set("key", "value");
    cluster.kill(2);
    std::fs::remove_dir_all(cluster.data(2)).unwrap();
    cluster.launch(2);
    cluster.wait_until_active();
    let (value,): (String,) = cluster.endpoint(2).read(redis::pipe().get("key"));
    assert_eq!(value, "value");
}

#[test]
fn a_paused_leader_is_replaced_and_comes_back() {
    let mut cluster = Cluster::serving();
    let load = Load::start(cluster.endpoints());
    load.wait_for_progress(ports(&cluster, None));

    let leader = cluster.coordinator();
    cluster.nodes[&leader].signal(Signal::STOP);
    load.wait_for_progress(ports(&cluster, Some(leader)));
    cluster.set("key", "written during the pause");
    cluster.nodes[&leader].signal(Signal::CONT);

    let (value,): (String,) = cluster.endpoint(leader).read(redis::pipe().get("key"));
    assert_eq!(value, "written during the pause");
    cluster.wait_until_active();
    load.wait_for_progress(ports(&cluster, None));
    load.finish().check(&cluster.endpoint(leader));
}

#[test]
fn without_a_majority_a_write_is_not_acknowledged() {
    let mut cluster = Cluster::serving();
    let mut connection = cluster.endpoint(1).connect();
    cluster.kill(2);
    cluster.kill(3);
    let error = redis::cmd("INCR").arg("n").exec(&mut connection).unwrap_err();
    assert!(matches!(error.code(), Some("TRYAGAIN" | "UNKNOWN")), "{error}");
    run(cluster.client_command("set").args(["key", "value"])).fails_with("seat ");
}
