//! `recipe get`, `set`, `del`, `status` and `bench`.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use redis::Commands;
use serde_json::Value;

use crate::harness::{Cluster, Endpoint, Finished, read_until_closed, recipe, run};

const BRIEFLY: &str = "--keys 200 --connections 3 --pipeline 8 --warmup 0 --duration 0.2 --runs 1";

#[test]
fn a_key_is_set_read_and_deleted() {
    let cluster = Cluster::serving();
    let client = |line: &str| -> Finished {
        run(recipe().args(line.split(' ')).env("RECIPE_CLUSTER", &cluster.directory))
    };
    assert_eq!(client("set key -5").succeeds(), "OK\n");
    assert_eq!(client("get key").succeeds(), "-5\n");
    assert_eq!(client("del key").succeeds(), "1\n");
    assert_eq!(client("del key").succeeds(), "0\n");
    let missing = client("get key");
    assert_eq!(missing.code, Some(1));
    assert!(missing.stdout.is_empty() && missing.stderr.is_empty());
}

#[test]
fn keys_and_values_are_any_bytes() {
    let cluster = Cluster::serving();
    for bytes in [&b"\xff\r\n \xfe"[..], b"--json", b""] {
        let word = OsStr::from_bytes(bytes);
        run(cluster.client_command("set").arg("--").args([word, word])).succeeds();
        let printed = run(cluster.client_command("get").arg("--").arg(word)).stdout;
        assert_eq!(printed, [bytes, b"\n"].concat());
        assert_eq!(cluster.endpoint(2).connect().get::<_, Vec<u8>>(bytes).unwrap(), bytes);
    }
}

#[test]
fn another_seat_is_tried_when_the_first_is_down() {
    let mut cluster = Cluster::serving();
    cluster.kill(1);
    cluster.set("key", "value");
    assert_eq!(cluster.get("key"), "value");
}

#[test]
fn a_cluster_that_is_down_or_not_started_is_an_error() {
    let mut cluster = Cluster::initialised();
    run(cluster.client_command("get").arg("key")).fails_with("no seat is serving");
    cluster.launch_all();
    run(cluster.client_command("set").args(["key", "value"])).fails_with("nothing was changed");
}

#[test]
fn status_has_a_row_for_each_seat_and_owns_up_to_the_platform() {
    let mut cluster = Cluster::serving();
    cluster.kill(3);
    let coordinator = cluster.coordinator();

    let status = cluster.status();
    assert_eq!(status["protocol"], "raft");
    assert_eq!(status["hardware"], false);
    assert!(status["epoch"].is_u64());
    for (seat, state) in [(1, "active"), (2, "active"), (3, "unreachable")] {
        let node = &status["nodes"][usize::from(seat) - 1];
        assert_eq!(node["id"], seat);
        assert_eq!(node["state"], state);
        assert_eq!(node["coordinator"], seat == coordinator);
        assert_eq!(node["client_addr"], format!("127.0.0.1:{}", cluster.client_port(seat)));
    }
    let table = run(&mut cluster.client_command("status")).succeeds();
    for text in ["no hardware", "active", "coordinator", "unreachable"] {
        assert!(table.contains(text), "{table}");
    }
}

#[test]
fn status_does_not_mistake_another_cluster_for_its_own() {
    let mut cluster = Cluster::initialised();
    cluster.launch(1);
    fs::rename(&cluster.directory, cluster.scratch().join("old")).unwrap();
    cluster.init();
    assert_eq!(cluster.states(), ["unreachable"; 3]);
    assert!(cluster.status().to_string().contains("another cluster"));
}

#[test]
fn the_metrics_port_speaks_http() {
    let mut cluster = Cluster::initialised();
    cluster.launch(1);
    for (request, expected) in [
        ("GET /status", "\"state\":\"waiting\""),
        ("GET /other", " 404 "),
        ("PUT /status", " 405 "),
    ] {
        let mut stream = Endpoint::tcp(cluster.metrics_port(1));
        write!(stream, "{request} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        let response = read_until_closed(&mut stream);
        assert!(response.contains(expected), "{response}");
    }
}

#[test]
fn bench_runs_against_a_cluster_a_seat_or_a_server() {
    let cluster = Cluster::serving();
    let report = run(cluster.client_command("bench").args(BRIEFLY.split(' '))).succeeds();
    assert!(report.contains("p99"), "{report}");

    let mut at_seat = cluster.client_command("bench");
    at_seat.args(["--node", "2"]);
    let mut at_server = recipe();
    at_server.args(["bench", "--server", &format!("localhost:{}", cluster.client_port(3))]);
    at_server.arg("--tls-dir").arg(cluster.endpoint(3).credentials);
    at_server.env("RECIPE_CLUSTER", "ignored");
    for mut command in [at_seat, at_server] {
        let json = run(command.args(BRIEFLY.split(' ')).arg("--json")).succeeds();
        assert!(serde_json::from_str::<Value>(&json).unwrap().is_object());
    }
    assert!(cluster.status()["nodes"][0]["keys"].as_u64().unwrap() >= 200);
    run(cluster.client_command("bench").args(["--node", "4"])).fails_with("no seat 4");

    run(cluster.owner_command("client", "add").arg("load")).succeeds();
    fs::remove_dir_all(cluster.directory.join("client")).unwrap();
    let bench = || {
        let mut command = cluster.client_command("bench");
        command.args(BRIEFLY.split(' '));
        command
    };
    run(bench().args(["--client", "load"])).succeeds();
    run(bench().env("RECIPE_CLIENT", "nobody")).fails_with("clients/nobody/ca.pem");
}
