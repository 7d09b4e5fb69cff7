//! `recipe client`.

use std::fs;
use std::io::Write;

use crate::harness::wire::Wire;
use crate::harness::{Cluster, Endpoint, SEATS, contains, read_until_closed, run};

fn client(cluster: &Cluster, verb: &str, arguments: &[&str]) -> crate::harness::Finished {
    run(cluster.owner_command("client", verb).args(arguments))
}

fn endpoint(cluster: &Cluster, name: &str, seat: u16) -> Endpoint {
    Endpoint { credentials: cluster.directory.join("clients").join(name), ..cluster.endpoint(seat) }
}

#[test]
fn a_client_does_only_what_its_rights_allow() {
    let mut cluster = Cluster::serving();
    cluster.set("secret", "1");
    client(&cluster, "add", &["reader", "--read-only"]).succeeds();
    client(&cluster, "add", &["shop", "--prefix", "orders/", "--prefix", "carts/"]).succeeds();
    cluster.power_cycle();

    let codes = |wire: &mut Wire, commands: &str| {
        let replies = wire.ask(commands);
        replies
            .split("; ")
            .map(|reply| reply.split(' ').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let mut reader = Wire::new(endpoint(&cluster, "reader", 1).tls());
    let replies = codes(&mut reader, "GET secret; DBSIZE; SET a b; GETDEL secret; FLUSHDB");
    assert_eq!(replies, ["$1", ":1", "-NOPERM", "-NOPERM", "-NOPERM"]);
    assert_eq!(codes(&mut reader, "MULTI; DEL secret; EXEC"), ["+OK", "-NOPERM", "-EXECABORT"]);

    let mut shop = Wire::new(endpoint(&cluster, "shop", 2).tls());
    let replies = codes(&mut shop, "MSET orders/1 secret carts/1 b; GET orders/1; PING");
    assert_eq!(replies, ["+OK", "$secret", "+PONG"]);
    for beyond in [
        "GET secret",
        "GET orders",
        "MGET orders/1 secret",
        "MSET orders/1 a secret b",
        "MSETNX orders/2 a other b",
        "DEL orders/1 secret",
        "EXISTS orders/1 secret",
        "SCAN 0",
        "DBSIZE",
        "FLUSHDB",
        "WATCH orders/1 secret",
    ] {
        assert_eq!(codes(&mut shop, beyond), ["-NOPERM"], "{beyond}");
    }
    assert_eq!(codes(&mut shop, "MULTI; GET secret; EXEC"), ["+OK", "-NOPERM", "-EXECABORT"]);
    assert_eq!(cluster.get("secret"), "1");
    run(cluster.client_command("get").args(["secret", "--client", "shop"])).fails_with("NOPERM");

    let list = client(&cluster, "list", &[]).succeeds();
    assert!(list.contains("reader         729  read   all\n"), "{list}");
    assert!(list.contains("write  \"orders/\" \"carts/\"\n"), "{list}");
    assert!(!contains(&fs::read(cluster.directory.join("node-1/charter")).unwrap(), b"orders"));
}

#[test]
fn renewing_keeps_the_last_certificate_and_revoking_ends_them_all() {
    let mut cluster = Cluster::serving();
    client(&cluster, "add", &["app", "--days", "10"]).succeeds();
    let table = run(&mut cluster.client_command("status")).succeeds();
    assert!(table.contains("A client's certificate has 9 days left"), "{table}");
    let first = cluster.scratch().join("first");
    fs::rename(cluster.directory.join("clients/app"), &first).unwrap();
    client(&cluster, "renew", &["app"]).succeeds();

    let both = |seat| {
        [
            endpoint(&cluster, "app", seat),
            Endpoint { credentials: first.clone(), ..cluster.endpoint(seat) },
        ]
    };
    let endpoints = SEATS.into_iter().flat_map(both).collect::<Vec<_>>();
    let mut open: Vec<_> = endpoints.iter().map(Endpoint::tls).collect();
    for stream in &mut open {
        stream.write_all(b"PING\r\n").unwrap();
        let mut reply = [0; 7];
        std::io::Read::read_exact(stream, &mut reply).unwrap();
        assert_eq!(&reply, b"+PONG\r\n");
    }
    let mut bystander = Wire::new(cluster.endpoint(1).tls());
    assert_eq!(bystander.ask("SET k v"), "+OK");

    client(&cluster, "revoke", &["app"]).succeeds();
    open.iter_mut().for_each(|stream| assert!(read_until_closed(stream).starts_with("-NOAUTH")));
    assert_eq!(bystander.ask("GET k"), "$v");
    cluster.power_cycle();
    for endpoint in endpoints {
        let mut stream = endpoint.tls();
        stream.write_all(b"SET k other\r\n").unwrap();
        assert!(read_until_closed(&mut stream).starts_with("-NOAUTH"));
    }
    assert_eq!(cluster.get("k"), "v");
    run(cluster.client_command("get").args(["k", "--client", "app"])).fails_with("revoked");

    client(&cluster, "revoke", &["app"]).fails_with("no client \"app\"");
    client(&cluster, "add", &["default"]).fails_with("already");
    client(&cluster, "add", &["../up"]).fails_with("a client's name");
    client(&cluster, "add", &["app", "--prefix", ""]).fails_with("empty --prefix");
}
