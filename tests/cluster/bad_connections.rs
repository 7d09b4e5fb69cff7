//! A bad connection costs that connection, and nothing else.

use std::io::Write;
use std::process::Command;

use redis::{Commands, Connection};

use crate::harness::{Cluster, Endpoint, SEATS, read_until_closed, wait_for, wait_until};

const PING: &[u8] = b"*1\r\n$4\r\nPING\r\n";
const PEER_PREAMBLE: &[u8] = b"\0recipe\x01";

fn noise(length: usize) -> Vec<u8> {
    (1..=length as u64).map(|n| (n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8).collect()
}

/// `bystander` was connected before the trouble began.
#[track_caller]
fn assert_unharmed(cluster: &mut Cluster, bystander: &mut Connection) {
    let () = bystander.set("key", "value").unwrap();
    assert_eq!(cluster.get("key"), "value");
    cluster.wait_until_active();
}

#[test]
fn malformed_resp_gets_an_error_and_is_closed() {
    let mut cluster = Cluster::serving();
    let mut bystander = cluster.endpoint(1).connect();
    for junk in ["*x\r\n", "*1\r\n:5\r\n", "*1\r\n$-7\r\n", "*1\r\n$99999999999999999999\r\n"] {
        let mut stream = cluster.endpoint(1).tls();
        stream.write_all(&[PING, junk.as_bytes(), PING].concat()).unwrap();
        let replies = read_until_closed(&mut stream);
        assert!(replies.starts_with("+PONG\r\n-ERR"), "{junk:?}: {replies:?}");
        assert_eq!(replies.lines().count(), 2, "{junk:?}: {replies:?}");
    }
    assert_unharmed(&mut cluster, &mut bystander);
}

#[test]
fn the_last_error_reaches_a_client_that_is_still_sending() {
    let cluster = Cluster::serving();
    let mut stream = cluster.endpoint(1).tls();
    stream.write_all(b"*x\r\n").unwrap();
    stream.write_all(&PING.repeat(1_000_000)).unwrap();
    assert!(read_until_closed(&mut stream).starts_with("-ERR"));
}

#[test]
fn a_client_without_this_clusters_certificate_is_refused() {
    let mut cluster = Cluster::serving();
    let mut bystander = cluster.endpoint(1).connect();
    let other_cluster = Cluster::initialised();
    let write = redis::cmd("SET").arg("intruder").arg(1).get_packed_command();
    for identity in [None, Some(&other_cluster.endpoint(1))] {
        let mut stream = cluster.endpoint(1).tls_as(identity);
        let _ = stream.write_all(&write);
        assert_eq!(read_until_closed(&mut stream), "");
    }
    let mut plain = Endpoint::tcp(cluster.client_port(1));
    plain.write_all(&write).unwrap();
    assert!(!read_until_closed(&mut plain).contains("OK"));

    assert!(!bystander.exists::<_, bool>("intruder").unwrap());
    assert_unharmed(&mut cluster, &mut bystander);
}

#[test]
fn junk_on_the_peer_and_metrics_ports_is_dropped() {
    let mut cluster = Cluster::serving();
    let mut bystander = cluster.endpoint(1).connect();
    for seat in SEATS {
        for junk in [noise(100_000), PING.into(), [PEER_PREAMBLE, &[0xff; 4]].concat()] {
            for port in [cluster.peer_port(seat), cluster.metrics_port(seat)] {
                let mut stream = Endpoint::tcp(port);
                let _ = stream.write_all(&junk);
                read_until_closed(&mut stream);
            }
        }
        // Well-framed junk gets past the transport, to the replica.
        let mut stream = Endpoint::tcp(cluster.peer_port(seat));
        stream.write_all(PEER_PREAMBLE).unwrap();
        for length in [1, 2, 9, 17, 40, 100, 1000] {
            for first_byte in 0..=u8::MAX {
                let mut frame = noise(length);
                frame[0] = first_byte;
                let prefix = (length as u32).to_le_bytes();
                stream.write_all(&[&prefix, &frame[..]].concat()).unwrap();
            }
        }
        stream.shutdown(std::net::Shutdown::Write).unwrap();
        read_until_closed(&mut stream);
    }
    assert_unharmed(&mut cluster, &mut bystander);
}

#[test]
fn silent_connections_keep_out_no_peer_client_or_operator() {
    let mut cluster = Cluster::serving();
    let mut bystander = cluster.endpoint(1).connect();
    let ports = [cluster.client_port(1), cluster.peer_port(1), cluster.metrics_port(1)];
    let _crowd: Vec<_> = ports.repeat(80).into_iter().map(Endpoint::tcp).collect();
    assert_unharmed(&mut cluster, &mut bystander);
    cluster.kill(2);
    cluster.launch(2);
    cluster.wait_until_active();
}

#[test]
fn running_out_of_descriptors_does_not_stop_a_node() {
    let mut cluster = Cluster::plan(crate::protocols::raft(), 1);
    cluster.init();
    let node = cluster.node_command(1);
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -n 48 && exec \"$@\"", "sh"]).env_remove("RECIPE_LOG");
    cluster.launch_as(1, limited.arg(node.get_program()).args(node.get_args()));
    cluster.start();
    let mut bystander = cluster.endpoint(1).connect();

    let ports = [cluster.client_port(1), cluster.peer_port(1)];
    let crowd: Vec<_> = ports.repeat(50).into_iter().map(Endpoint::tcp).collect();
    wait_until("accepting to fail", || cluster.nodes[&1].stderr().contains("cannot accept"));
    let () = bystander.set("key", "during").unwrap();

    drop(crowd);
    wait_for("accepting to resume", || {
        redis::cmd("PING").exec(&mut cluster.endpoint(1).try_connect().ok()?).ok()
    });
    assert_unharmed(&mut cluster, &mut bystander);
}
