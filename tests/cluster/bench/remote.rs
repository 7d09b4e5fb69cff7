//! Each system, already running on other hosts. These need root.

use std::fs;
use std::process::Command;

use itertools::Itertools;
use recipe_bench::peers::write_certificates;
use tempfile::tempdir;

use super::network::{DELAY, Network};
use super::{assert_served, bench, path_in, results};
use crate::harness::{Process, recipe, run};

/// Asserts that `sweep` wrote to `system`, and that this took at least so many trips.
#[track_caller]
fn assert_measured(sweep: &mut Command, system: &str, trips: u32) {
    let results =
        results(sweep.args(["--reads", "0", "--pipeline", "2", "--entry", "coordinator"]));
    assert_served(&results, &[system]);
    let median_us = results["rows"][0]["latency"]["p50_us"].as_f64().unwrap();
    assert!(median_us >= (DELAY * trips).as_micros() as f64, "{results}");
}

fn spawn_each(hosts: u16, ready: &str, command: impl Fn(u16) -> Command) -> Vec<Process> {
    let mut processes = (1..=hosts).map(|host| Process::spawn(&mut command(host))).collect_vec();
    processes.iter_mut().for_each(|process| process.wait_to_say(ready));
    processes
}

#[test]
#[ignore = "needs root"]
fn a_recipe_cluster() {
    let (network, scratch) = (Network::of(3), tempdir().unwrap());
    let directory = scratch.path().join("cluster");
    let hosts = [network.gateway(); 3].iter().join(",");
    let flags = format!("--platform software --hosts {hosts} --base-port {}", network.port(0));
    run(recipe().arg("init").arg(&directory).args(flags.split(' '))).succeeds();
    let _nodes = spawn_each(3, "listening", |host| {
        let mut node = network.on(host);
        node.arg(recipe().get_program()).arg("node").arg(&directory).arg(format!("--id={host}"));
        node
    });
    run(recipe().arg("start").arg(&directory)).succeeds();
    assert_measured(bench("--cluster").arg(&directory), "raft disk remote", 4);
}

#[test]
#[ignore = "needs root, and etcd on the PATH"]
fn an_etcd_cluster_with_tls() {
    let (network, directory) = (Network::of(3), tempdir().unwrap());
    write_certificates(directory.path(), &network.gateway().to_string()).unwrap();
    let cluster =
        (1..=3).map(|host| format!("m{host}=http://{}", network.address(100 + host))).join(",");
    let _members = spawn_each(3, "serving client traffic", |host| {
        let line = format!(
            "etcd --name m{host} --initial-cluster {cluster} --cert-file cert.pem --key-file key.pem \
             --listen-client-urls https://0.0.0.0:{} --advertise-client-urls https://{} \
             --listen-peer-urls http://0.0.0.0:{} --initial-advertise-peer-urls http://{}",
            network.port(host),
            network.address(host),
            network.port(100 + host),
            network.address(100 + host),
        );
        let mut member = network.on(host);
        member.args(line.split(' ')).current_dir(&directory);
        member
    });
    let members = (1..=3).map(|host| network.address(host)).join(",");
    let remote = format!("etcd={members}@{}", directory.path().display());
    assert_measured(bench("--remote").arg(remote), "etcd remote", 4);
}

#[test]
#[ignore = "needs root, and valkey-server on the PATH"]
fn a_valkey_server() {
    let (network, directory) = (Network::of(1), tempdir().unwrap());
    let line = format!("valkey-server --protected-mode no --port {}", network.port(1));
    let mut server = Process::spawn(network.on(1).args(line.split(' ')).current_dir(&directory));
    server.wait_to_say("Ready to accept");
    assert_measured(
        &mut bench(&format!("--remote valkey={}", network.address(1))),
        "valkey remote",
        2,
    );
}

#[test]
#[ignore = "needs root, JDK 25, and BFT_SMART"]
fn a_bft_smart_cluster() {
    let (network, install) = (Network::of(4), tempdir().unwrap());
    run(Command::new("cp").arg("-RL").arg(path_in("BFT_SMART").join(".")).arg(install.path()))
        .succeeds();
    let config = |name| install.path().join("config").join(name);
    let host_line = |host| {
        format!(
            "{} {} {} {}\n",
            host - 1,
            network.gateway(),
            network.port(host),
            network.port(100 + host)
        )
    };
    fs::write(config("hosts.config"), (1..=4).map(host_line).join("")).unwrap();
    let settings = fs::read_to_string(config("system.config")).unwrap()
        + "\nsystem.optimizations.readonly_requests=true\nsystem.communication.bindaddress=0.0.0.0\n";
    fs::write(config("system.config"), settings).unwrap();
    let _ = fs::remove_file(config("currentView"));
    let sources = concat!(env!("CARGO_MANIFEST_DIR"), "/../../benches/bft-smart");
    let mut compile = Command::new("javac");
    compile.args(["-Xlint:all", "-cp", "lib/*", "-d", ".", "-sourcepath", sources]);
    run(compile.arg(format!("{sources}/KeyValueService.java")).current_dir(&install)).succeeds();

    let java = "java -Djava.security.properties=config/java.security -cp lib/*:. \
        -Dlogback.configurationFile=config/logback.xml KeyValueService";
    let _replicas = spawn_each(4, "Ready to process operations", |host| {
        let mut replica = network.on(host);
        replica.args(java.split(' ')).arg((host - 1).to_string()).current_dir(&install);
        replica
    });
    let remote = format!("bft-smart={}", install.path().display());
    assert_measured(bench("--level-off 5 --remote").arg(remote), "bft-smart remote", 4);
}
