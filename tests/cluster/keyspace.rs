//! Commands on many keys at once.

use std::collections::BTreeSet;

use redis::Commands;

use crate::harness::wire::Wire;
use crate::harness::{Cluster, wait_for};

#[test]
fn a_scan_moves_between_seats_and_meets_each_key_once_while_the_store_grows() {
    const KEYS: usize = 3000;
    let cluster = Cluster::serving();
    cluster.fill(0..KEYS, 1);
    let mut connections: Vec<_> = cluster.endpoints().iter().map(|it| it.connect()).collect();
    let (mut cursor, mut met) = (0u64, BTreeSet::new());
    for turn in 0.. {
        let connection = &mut connections[turn % 3];
        let growth: Vec<_> = (0..50).map(|n| (format!("other:{turn}:{n}"), "")).collect();
        let () = connection.mset(&growth).unwrap();
        let mut scan = redis::cmd("SCAN");
        scan.arg(cursor).arg(&["MATCH", "f[h-j]ller:*", "COUNT", "100"]);
        let (next, keys): (u64, Vec<String>) = scan.query(connection).unwrap();
        assert!(keys.len() <= 100 && keys.into_iter().all(|key| met.insert(key)));
        cursor = next;
        if cursor == 0 {
            break;
        }
    }
    assert_eq!(met, (0..KEYS).map(|number| format!("filler:{number}")).collect());
}

#[test]
fn a_flush_outlasts_a_power_cycle_and_reaches_a_seat_that_missed_it() {
    let mut cluster = Cluster::serving();
    cluster.fill(0..3000, 1);
    cluster.kill(3);
    wait_for("a flush", || {
        redis::cmd("FLUSHDB").exec(&mut cluster.endpoint(1).try_connect().ok()?).ok()
    });
    cluster.set("after", "it");
    cluster.power_cycle();
    for endpoint in cluster.endpoints() {
        assert_eq!(Wire::new(endpoint.tls()).ask("DBSIZE; SCAN 0"), ":1; *2 [$0, *1 [$after]]");
    }
}

#[test]
fn replies_are_bounded_however_often_a_large_value_is_named() {
    let cluster = Cluster::serving();
    let mut wire = Wire::new(cluster.endpoint(2).tls());
    let () = cluster.endpoint(2).connect().set("v", "v".repeat(1 << 20)).unwrap();
    let refusal = wire.ask(&format!("MGET{}", " v".repeat(20_000)));
    assert!(refusal.starts_with("-ERR these values have more than"), "{refusal}");

    // Together these are more than one unit may be answered with, so they have to be cut.
    wire.send("SET v other NX GET\r\n".repeat(150).as_bytes());
    (0..150).for_each(|_| assert_eq!(wire.receive().head.len(), 1 + (1 << 20)));

    let () = cluster.endpoint(2).connect().set("v", "v".repeat((16 << 20) - 1)).unwrap();
    assert!(wire.ask("APPEND v 1; APPEND v 2").starts_with(":16777216; -ERR string exceeds"));
    assert!(wire.ask(&format!("SCAN 0 MATCH {}", "*".repeat(1025))).starts_with("-ERR a pattern"));
}

#[test]
fn a_key_past_the_limit_is_refused_and_stores_nothing() {
    let cluster = Cluster::serving();
    let mut connection = cluster.endpoint(1).connect();
    let mut set_two = |length| {
        redis::cmd("MSET")
            .arg("short")
            .arg(length)
            .arg(vec![b'k'; length])
            .arg(1)
            .exec(&mut connection)
    };
    set_two(64 << 10).unwrap();
    assert!(set_two((64 << 10) + 1).unwrap_err().to_string().contains("at most 65536 bytes"));
    assert_eq!(cluster.get("short"), "65536");
}

#[test]
fn a_pipeline_that_reads_the_value_that_it_builds_is_cut_into_many_entries() {
    let cluster = Cluster::serving();
    let applied = || cluster.status_of(1)["applied"].as_u64().unwrap();
    let (before, mut commands) = (applied(), redis::pipe());
    for _ in 0..1000 {
        commands.append("log", &[b'x'; 100][..]).get("log").ignore();
    }
    let lengths: Vec<usize> = commands.query(&mut cluster.endpoint(1).connect()).unwrap();
    assert_eq!(lengths.last(), Some(&100_000));
    // An entry holds the replica's only thread while all its replies are made.
    assert!(applied() - before > 6, "{} entries", applied() - before);
}
