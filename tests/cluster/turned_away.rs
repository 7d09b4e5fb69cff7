//! Clients that a seat turns away, and those that it must not.

use std::fs;
use std::io::{Read, Write};
use std::process::Command;

use recipe_host::DataDirectory;
use recipe_replica::Limits;
use rustls::AlertDescription as Alert;

use crate::harness::in_process::ThreadNode;
use crate::harness::wire::Wire;
use crate::harness::{Cluster, Endpoint, read_until_closed, run};
use crate::protocols::raft;

fn single() -> Cluster {
    let cluster = Cluster::plan(raft(), 1);
    cluster.init();
    cluster
}

/// Gives the cluster's client a certificate from elsewhere, which lasts until this year.
fn replace_certificate(cluster: &Cluster, year: i32) {
    let (mut params, key) =
        (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
    params.not_after = rcgen::date_time_ymd(year, 1, 1);
    let client = cluster.directory.join("client");
    fs::write(client.join("cert.pem"), params.self_signed(&key).unwrap().pem()).unwrap();
    fs::write(client.join("key.pem"), key.serialize_pem()).unwrap();
}

#[test]
fn a_bad_certificate_gets_its_alert_one_log_line_and_a_message_that_leads_with_the_cause() {
    let mut cluster = single();
    cluster.power_cycle();
    for (year, alert, logged, told) in [
        (None, Alert::CertificateRequired, "showed no certificate", ""),
        (Some(4000), Alert::UnknownCA, "is not from this cluster", "is not from the cluster"),
        (Some(2001), Alert::CertificateExpired, "has expired", "has expired"),
    ] {
        let endpoint = cluster.endpoint(1);
        if let Some(year) = year {
            replace_certificate(&cluster, year);
            run(cluster.client_command("get").arg("key"))
                .fails_with(&format!("error: the client certificate {told}"));
        }
        for _ in 0..3 {
            let mut stream = endpoint.tls_as(year.and(Some(&endpoint)));
            let error = stream.read(&mut [0]).unwrap_err();
            let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
            assert_eq!(cause, Some(&rustls::Error::AlertReceived(alert)), "{error}");
        }
        cluster.nodes.get_mut(&1).unwrap().wait_to_say(logged);
    }
    assert_eq!(cluster.terminate(1).stderr.matches("refused a client").count(), 3);
}

#[test]
fn a_client_that_has_taken_every_socket_gives_way_to_another() {
    let mut cluster = single();
    let (node, mut shell) = (cluster.node_command(1), Command::new("sh"));
    shell.args(["-c", r#"ulimit -n 200 && exec "$@""#, "sh"]).env_remove("RECIPE_LOG");
    cluster.launch_as(1, shell.arg(node.get_program()).args(node.get_args()));
    cluster.start();
    run(cluster.owner_command("client", "add").arg("other")).succeeds();

    let mut hoard = Vec::new();
    let refusal = loop {
        let mut wire = Wire::new(cluster.endpoint(1).tls());
        match wire.ask("PING") {
            reply if reply == "+PONG" => hoard.push(wire),
            reply => break reply,
        }
    };
    assert_eq!(refusal, "-ERR max number of clients reached");
    let credentials = cluster.directory.join("clients/other");
    let other = Endpoint { credentials, ..cluster.endpoint(1) };
    let mut wires = [(); 5].map(|()| Wire::new(other.tls()));
    wires.iter_mut().for_each(|wire| assert_eq!(wire.ask("SET key value"), "+OK"));
    assert!(format!("{:?}", hoard[0].receive()).contains("this client held the most"));
    assert_eq!(Wire::new(cluster.endpoint(1).tls()).ask("PING"), refusal);
}

#[test]
fn a_crowd_of_handshakes_displaces_only_its_own() {
    let cluster = single();
    let disk = DataDirectory::try_lock(&cluster.data(1)).unwrap().unwrap();
    let _node =
        ThreadNode::launch(&cluster, 1, disk, Limits { handshakes: 4, ..Limits::default() });
    run(&mut cluster.command("start")).succeeds();

    let mut distant = cluster.endpoint(1).tls();
    distant.conn.write_tls(&mut distant.sock).unwrap();
    distant.sock.peek(&mut [0]).unwrap();
    let mut crowd = [(); 20].map(|()| Endpoint::tcp(cluster.client_port(1)));
    assert_eq!(read_until_closed(&mut crowd[10]), "");
    distant.write_all(b"PING\r\nQUIT\r\n").unwrap();
    assert_eq!(read_until_closed(&mut distant), "+PONG\r\n+OK\r\n");
}
