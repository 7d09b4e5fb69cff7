//! The metrics port, and the orderly end of a node.

use std::io::Write;

use recipe_core::ProtocolKind;
use rustix::process::Signal;

use crate::harness::wire::Wire;
use crate::harness::{Cluster, Endpoint, SEATS, read_until_closed, wait_until};

for_each_protocol!(a_terminated_seat_hands_over_before_it_exits);

/// The status code and the body.
pub fn http_get(cluster: &Cluster, seat: u16, path: &str) -> (u16, String) {
    let mut stream = Endpoint::tcp(cluster.metrics_port(seat));
    write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    let response = read_until_closed(&mut stream);
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.into())
}

/// The value of the one sample that has this name, and `label` among its labels.
#[track_caller]
fn sample(metrics: &str, name: &str, label: &str) -> f64 {
    let start = format!("recipe_{name}{{");
    let lines = metrics.lines().filter(|line| line.starts_with(&start) && line.contains(label));
    let [line] = lines.collect::<Vec<_>>()[..] else {
        panic!("no one {name} {label} in {metrics}")
    };
    line.rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn a_seat_is_healthy_at_once_and_ready_when_admitted() {
    let mut cluster = Cluster::initialised();
    cluster.launch_all();
    assert_eq!(http_get(&cluster, 1, "/healthz"), (200, "waiting\n".into()));
    assert_eq!(http_get(&cluster, 1, "/readyz"), (503, "waiting\n".into()));
    cluster.start();
    assert_eq!(http_get(&cluster, 1, "/readyz"), (200, "active\n".into()));
    cluster.kill(2);
    assert_eq!(cluster.status_of(1)["would_be_readmitted"], false);
    cluster.kill(3);
    wait_until("it is no longer ready", || http_get(&cluster, 1, "/readyz").0 == 503);
    assert_eq!(http_get(&cluster, 1, "/healthz").0, 200);
}

#[test]
fn the_default_probes_of_load_balancers_are_answered() {
    let mut cluster = Cluster::initialised();
    cluster.launch_all();
    for code in ["503", "200"] {
        for probe in ["OPTIONS /readyz", "OPTIONS /", "OPTIONS *", "HEAD /readyz", "GET /"] {
            let mut stream = Endpoint::tcp(cluster.metrics_port(1));
            write!(stream, "{probe} HTTP/1.0\r\n\r\n").unwrap();
            let response = read_until_closed(&mut stream);
            assert_eq!(response.split(' ').nth(1), Some(code), "{probe}: {response}");
        }
        cluster.start();
        wait_until("it is ready", || http_get(&cluster, 1, "/readyz").0 == 200);
    }
}

#[test]
fn metrics_count_what_happened_and_hold_no_key_or_value() {
    let cluster = Cluster::serving();
    let mut wire = Wire::new(cluster.endpoint(1).tls());
    assert_eq!(wire.ask("SET canary-key canary-value"), "+OK");
    (0..2).for_each(|_| assert_eq!(wire.ask("GET canary-key"), "$canary-value"));

    let (code, metrics) = http_get(&cluster, 1, "/metrics");
    assert!(code == 200 && metrics.ends_with("# EOF\n") && !metrics.contains("canary"));
    for (name, label, expected) in [
        ("commands_total", "kind=\"write\"", 1.0),
        ("commands_total", "kind=\"read\"", 2.0),
        ("request_duration_seconds_count", "", 3.0),
        ("state", "state=\"active\"", 1.0),
        ("keys", "seat=\"1\"", 1.0),
        ("connections", "", 1.0),
        ("lag_entries", "", 0.0),
        ("rejected_frames_total", "reason=\"forged\"", 0.0),
        ("days_to_expiry", "server_certificate", 89.0),
        ("days_to_expiry", "client_certificate", 729.0),
    ] {
        assert_eq!(sample(&metrics, name, label), expected, "{name} {label}");
    }
    assert!(sample(&metrics, "view_changes_total", "") >= 1.0);
    assert!(sample(&metrics, "request_duration_seconds_sum", "") > 0.0);
}

fn a_terminated_seat_hands_over_before_it_exits(protocol: ProtocolKind) {
    let mut cluster = Cluster::serving_with(protocol);
    let load = cluster.load();
    for seat in SEATS {
        load.wait_for_all();
        let epoch = cluster.status_of(seat)["epoch"].as_u64().unwrap();
        let log = cluster.terminate(seat).stderr;
        let staying = SEATS.iter().filter(|&&other| other != seat).map(u16::to_string);
        let last_view = log.lines().rfind(|line| line.contains("entered epoch")).unwrap();
        let active = format!("with seats {} active", staying.collect::<Vec<_>>().join(", "));
        assert!(last_view.contains(&active), "after epoch {epoch}: {log}");
        cluster.launch(seat);
        cluster.wait_until_active();
    }
    load.finish().check(&cluster.endpoint(1));

    // With nobody to take over, they just stop.
    cluster.nodes.values().for_each(|node| node.signal(Signal::TERM));
    std::mem::take(&mut cluster.nodes)
        .into_values()
        .for_each(|node| drop(node.finish().succeeds()));
}
