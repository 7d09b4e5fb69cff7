//! What a protocol on registers cannot do.

use redis::Commands;

use crate::harness::Cluster;
use crate::protocols;

#[test]
fn what_is_not_one_read_or_write_is_refused_by_name_and_the_connection_stays_usable() {
    let cluster = Cluster::serving_with(protocols::abd());
    let mut connection = cluster.endpoint(2).connect();
    let () = connection.set("n", 1).unwrap();
    for (name, keys) in [("INCR", &["n"][..]), ("DEL", &["n", "m"]), ("EXISTS", &["n", "m"])] {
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
