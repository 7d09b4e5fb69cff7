//! What a protocol on registers cannot do.

use redis::Commands;

use crate::harness::Cluster;
use crate::harness::wire::Wire;
use crate::protocols;

#[test]
fn what_is_not_one_read_or_write_is_refused_by_name_and_the_connection_stays_usable() {
    let cluster = Cluster::serving_with(protocols::abd());
    let mut connection = cluster.endpoint(2).connect();
    let () = connection.set("n", 1).unwrap();
    for (name, keys) in [
        ("INCR", &["n"][..]),
        ("DEL", &["n", "m"]),
        ("EXISTS", &["n", "m"]),
        ("SET", &["n", "2", "XX"]),
        ("SET", &["n", "2", "GET"]),
        ("SETNX", &["m", "2"]),
        ("GETDEL", &["n"]),
        ("APPEND", &["n", "2"]),
        ("MGET", &["n", "m"]),
        ("MSET", &["n", "2", "m", "2"]),
        ("SCAN", &["0"]),
        ("DBSIZE", &[]),
        ("FLUSHDB", &[]),
        ("WATCH", &["n"]),
    ] {
        let error = redis::cmd(name).arg(keys).exec(&mut connection).unwrap_err();
        assert_eq!(error.code(), Some("ERR"), "{error}");
        let detail = error.detail().unwrap();
        assert!(detail.starts_with(&format!("'{name}'")), "{detail}");
        for protocol in protocols::all() {
            assert_eq!(detail.contains(protocol.name()), !protocol.registers(), "{detail}");
        }
        assert_eq!(connection.get::<_, u64>("n").unwrap(), 1, "after {name}");
    }
}

#[test]
fn no_part_of_a_transaction_runs() {
    let cluster = Cluster::serving_with(protocols::abd());
    let replies = Wire::new(cluster.endpoint(2).tls()).ask("MULTI; SET n 1; EXEC; GET n");
    assert!(replies.starts_with("+OK; +QUEUED; -ERR 'EXEC' ") && replies.ends_with("; $-1"));
}
