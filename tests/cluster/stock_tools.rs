//! The Redis project's own tools, which must be installed.

use std::process::Command;

use crate::harness::{Cluster, Endpoint, run};
use crate::up::{paste, up};

fn tool(name: &str, endpoint: &Endpoint) -> Command {
    let mut command = Command::new(name);
    command.args(["--tls", "-p", &endpoint.port.to_string()]);
    for (flag, file) in [("--cacert", "ca.pem"), ("--cert", "cert.pem"), ("--key", "key.pem")] {
        command.arg(flag).arg(endpoint.credentials.join(file));
    }
    command
}

#[test]
#[ignore = "needs redis-cli with TLS"]
fn redis_cli_works_against_every_replica() {
    let cluster = Cluster::serving();
    for (visits, endpoint) in (1..).zip(cluster.endpoints()) {
        for (line, expected) in [
            ("PING", "PONG"),
            ("SET key value", "OK"),
            ("GET key", "value"),
            ("EXISTS key", "1"),
            ("DEL key", "1"),
            ("INCR visits", &format!("{visits}")),
        ] {
            let printed = run(tool("redis-cli", &endpoint).args(line.split(' '))).succeeds();
            assert_eq!(printed.trim_end(), expected, "{line}");
        }
    }
}

#[test]
#[ignore = "needs redis-benchmark with TLS"]
fn redis_benchmark_works_against_every_replica() {
    let cluster = Cluster::serving();
    for endpoint in cluster.endpoints() {
        for pipeline in ["1", "16"] {
            let mut benchmark = tool("redis-benchmark", &endpoint);
            let flags = ["-t", "ping,set,get,incr,mset", "-n", "2000", "--csv", "-P", pipeline];
            let finished = run(benchmark.args(flags));
            assert!(!finished.stderr.contains("Error"), "{}", finished.stderr);
            let report = finished.succeeds();
            assert!(report.contains("\"SET\"") && report.contains("\"GET\""), "{report}");
        }
    }
}

#[test]
#[ignore = "needs redis-cli with TLS"]
fn the_redis_cli_line_that_up_prints_can_be_pasted() {
    let cluster = Cluster::planned();
    let up = up(&mut cluster.founding_command("up"));
    assert_eq!(run(&mut paste(&up, "redis-cli", "PING")).succeeds(), "PONG\n");
}
