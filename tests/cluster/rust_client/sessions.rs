//! The table of sessions, as a client's own commands show it.

use super::{connect, wait};
use crate::harness::wire::Wire;
use crate::harness::{Cluster, Endpoint, run};

/// The first word of each reply after that to `RECIPE.NUMBER`.
pub fn ask(endpoint: &Endpoint, session: &str, commands: &str) -> String {
    let replies = Wire::new(endpoint.tls()).ask(&format!("RECIPE.NUMBER {session} {commands}"));
    let words = replies.split("; ").skip(1).map(|reply| reply.split(' ').next().unwrap());
    // An error's text may have the divider in it.
    words.filter(|word| !word.starts_with(char::is_alphabetic)).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_session_belongs_to_one_certificate() {
    let mut cluster = Cluster::serving();
    run(cluster.owner_command("client", "add").arg("other")).succeeds();
    run(cluster.owner_command("client", "add").args(["reader", "--read-only"])).succeeds();
    let own = cluster.endpoint(1);
    let session = &Wire::new(own.tls()).ask("RECIPE.OPEN")[1..];
    assert_eq!(ask(&own, session, "0 0 ALL; INCR n; GET n; INCR n"), ":1 $1 :2");
    cluster.power_cycle();

    let [other, reader] = ["other", "reader"].map(|name| Endpoint {
        credentials: cluster.directory.join("clients").join(name),
        ..cluster.endpoint(2)
    });
    assert_eq!(ask(&other, session, "0 0 ALL; INCR n; GET n"), "-NOSESSION -NOSESSION");
    assert_eq!(ask(&other, session, "99 99 WRITES; INCR n"), "-NOSESSION");
    assert_eq!(ask(&reader, session, "0 0 ALL; RECIPE.OPEN; GET n; INCR n"), "-NOPERM $2 -NOPERM");
    assert_eq!(ask(&own, session, "x 0 ALL; INCR n"), "-NOSESSION");
    assert_eq!(ask(&cluster.endpoint(3), session, "1 0 ALL; GET n; INCR n; INCR n"), "$1 :2 :3");
}

#[test]
fn an_evicted_client_goes_on_in_a_new_session() {
    let cluster = Cluster::serving();
    let (client, seat) = (connect(&cluster), cluster.endpoint(1));
    assert_eq!(wait(client.incr("n")).unwrap(), 1);
    let mut wire = Wire::new(seat.tls());
    let session = &wire.ask("RECIPE.OPEN")[1..];
    assert_eq!(ask(&seat, session, "0 0 WRITES; INCR n"), ":2");
    (0..17).for_each(|_| _ = wire.ask(&["RECIPE.OPEN"; 1000].join("; ")));
    assert!(cluster.status_of(1)["counters"]["evictions"].as_u64() >= Some(2));
    assert_eq!(ask(&seat, session, "0 0 WRITES; INCR n"), "-NOSESSION");
    assert_eq!(wait(client.incr("n")).unwrap(), 3);
}

#[test]
fn a_command_that_only_reads_adds_nothing_to_the_log() {
    let cluster = Cluster::serving();
    assert_eq!(run(cluster.client_command("call").args(["GET", "n"])).succeeds(), "\n");
    let writes = |seat| cluster.status_of(seat)["counters"]["writes"].as_u64().unwrap();
    assert_eq!((1..=3).map(writes).sum::<u64>(), 0);
    run(cluster.client_command("call").args(["INCR", "n"])).succeeds();
    assert!((1..=3).map(writes).sum::<u64>() >= 2);
}
