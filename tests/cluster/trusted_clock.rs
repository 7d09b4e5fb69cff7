//! `--trusted-clock`: leases with a real term.

use recipe_core::ProtocolKind;
use redis::Commands;

use crate::harness::files::edit;
use crate::harness::{Cluster, SEATS, run, wait_until};

for_each_protocol!(
    it_is_shown_and_the_holder_reads_by_itself_and_may_die [raft, chain],
    it_is_refused_without_leases [abd, allconcur],
);

fn initialised(protocol: ProtocolKind) -> Cluster {
    let cluster = Cluster::planned_with(protocol);
    run(cluster.founding_command("init").arg("--trusted-clock")).succeeds();
    cluster
}

fn it_is_shown_and_the_holder_reads_by_itself_and_may_die(protocol: ProtocolKind) {
    let mut cluster = initialised(protocol);
    cluster.power_cycle();
    assert_eq!(SEATS.map(|seat| cluster.status_of(seat)["trusted_clock"].clone()), [true; 3]);

    cluster.set("key", "old");
    let mut holder = None;
    wait_until("a read without a round", || {
        holder = SEATS.into_iter().find(|&seat| {
            let mut connection = cluster.endpoint(seat).connect();
            let mut values = (0..10).flat_map(|_| connection.get::<_, String>("key"));
            assert!(values.all(|value| value == "old"));
            cluster.status_of(seat)["counters"]["local_reads"].as_u64() > Some(0)
        });
        holder.is_some()
    });

    cluster.kill(holder.unwrap());
    cluster.set("key", "new");
    assert_eq!(cluster.get("key"), "new");
    cluster.power_cycle();
    assert_eq!(cluster.get("key"), "new");
}

fn it_is_refused_without_leases(protocol: ProtocolKind) {
    let cluster = Cluster::planned_with(protocol);
    run(cluster.founding_command("init").arg("--trusted-clock"))
        .fails_with(&format!("{} has no leases", protocol.name()));
    assert!(!cluster.directory.exists());
}

#[test]
fn it_is_off_unless_asked_for() {
    let cluster = Cluster::serving();
    assert_eq!(SEATS.map(|seat| cluster.status_of(seat)["trusted_clock"].clone()), [false; 3]);
}

#[test]
fn an_edit_does_not_turn_it_on_or_off() {
    let trusting = initialised(crate::protocols::raft());
    for (cluster, edited) in [(Cluster::initialised(), true), (trusting, false)] {
        let [old, new] = [!edited, edited].map(|value| format!("trusted_clock = {value}"));
        edit(&cluster.config(), &old, &new);
        for mut command in [cluster.node_command(1), cluster.command("start")] {
            run(&mut command)
                .fails_with(&format!("trusted_clock is {edited}, which the owner did not sign"));
        }
    }
}
