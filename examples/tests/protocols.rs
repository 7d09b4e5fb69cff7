//! Each example protocol runs its own tests, and serves real clusters.

use crate::harness::{Cluster, run};

/// Takes each example's name and its source.
macro_rules! example_protocols {
    ($($name:ident: $source:literal,)*) => {
        $(
            #[path = $source]
            #[allow(dead_code, reason = "its `main` runs in the example's own binary")]
            mod $name;
        )*

        mod serves_real_clusters {
            $(
                #[test]
                fn $name() {
                    super::three_seats_outlive_crashes(stringify!($name));
                    super::one_seat_serves(stringify!($name));
                }
            )*
        }
    };
}

example_protocols! {
    multi_paxos: "../multi_paxos.rs",
    omni_paxos: "../omni_paxos/main.rs",
    primary_backup: "../primary_backup.rs",
}

fn three_seats_outlive_crashes(example: &'static str) {
    let mut cluster = Cluster::serving(example, 3);
    assert_eq!(cluster.ask(&["set", "colour", "red"]), "OK\n");
    let load = ["bench", "--keys", "100", "--duration", "0.2", "--warmup", "0", "--runs", "1"];
    run(cluster.client().args(load)).succeeds();

    let coordinator = cluster.coordinator();
    cluster.kill(coordinator);
    assert_eq!(cluster.ask(&["get", "colour"]), "red\n");
    assert_eq!(cluster.ask(&["set", "colour", "blue"]), "OK\n");

    cluster.kill_all();
    cluster.start();
    assert_eq!(cluster.ask(&["get", "colour"]), "blue\n");
}

fn one_seat_serves(example: &'static str) {
    let cluster = Cluster::serving(example, 1);
    assert_eq!(cluster.ask(&["call", "INCR", "visits"]), "1\n");
}
