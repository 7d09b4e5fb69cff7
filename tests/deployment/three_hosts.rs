//! The guide's three hosts, on a network that fails.

use std::fs;

use recipe_attestation::Tee;
use recipe_core::ProtocolKind;
use rustix::process::Signal;
use serde_json::Value;

use crate::endpoint::wait_for_http;
use crate::load::Load;
use crate::network::{Network, SEATS, isolated};
use crate::process::{Process, run};
use crate::site::Site;
use crate::{Endpoint, alerts, guide, wait_for, wait_until};

const HOSTS: [&str; 3] = ["a.example", "b.example", "c.example"];

#[test]
#[ignore = "needs root, ip and nft"]
fn the_guide_gives_a_cluster_that_outlasts_its_network() {
    isolated("three_hosts::the_guide_gives_a_cluster_that_outlasts_its_network", |mut network| {
        let site = Site::new(Tee::Tdx);
        let nodes = follow_the_guide(&site, &network);
        let endpoints = SEATS.map(|seat| endpoint(&site, seat));
        let load = Load::start(ProtocolKind::of::<recipe_raft::Raft>(), endpoints.into());
        load.wait_for_all();

        part_the_coordinator(&site, &network, &load);
        lose_packets(&network, &load);
        // After all three have moved, every link has had to look its peer up again.
        for seat in SEATS {
            network.set_address(seat, 100 + seat);
            network.publish(&HOSTS);
            wait_for_everyone(&load);
        }

        let ledger = load.finish();
        SEATS.into_iter().for_each(|seat| ledger.check(&endpoint(&site, seat)));
        alerts::assert_served(&ask(1, "/metrics", 200));
        nodes.iter().for_each(|node| node.signal(Signal::TERM));
        nodes.into_iter().for_each(|node| drop(node.finish().succeeds()));
    });
}

fn follow_the_guide(site: &Site, network: &Network) -> [Process; 3] {
    let [init, start] = guide::blocks("the owner's machine");
    let ([host], [client]) = (guide::blocks("host N"), guide::blocks("a client"));
    let send = |file: &str, machine: &str| {
        fs::rename(site.home("owner").join(file), site.home(machine).join(file)).unwrap();
    };

    run(&mut site.shell("owner", init)).succeeds();
    let nodes = SEATS.map(|seat| {
        let machine = name(seat);
        send(&format!("seat-{seat}.tar"), machine);
        let mut command = site.shell_through(network.on(seat), machine, host);
        command.env("N", seat.to_string()).env("RECIPE_TEE_DIR", site.device(seat));
        let mut node = Process::spawn(&mut command);
        node.wait_to_say("listening");
        let held = run(&mut site.shell(machine, "ls -A prod")).succeeds();
        assert_eq!(held, format!("cluster.toml\nnode-{seat}\n"));
        node
    });

    let mut starter = Process::spawn(&mut site.shell("owner", start));
    starter.wait_to_say("Waiting for seats");
    network.publish(&HOSTS);
    starter.finish().succeeds();

    send("client.tar", "client");
    let output = run(&mut site.shell("client", client)).succeeds();
    assert!(output.contains("hello\n") && output.contains("raft on tdx"), "{output}");
    nodes
}

fn part_the_coordinator(site: &Site, network: &Network, load: &Load) {
    let coordinator = wait_for("a coordinator", || {
        SEATS.into_iter().find(|&seat| status(seat)["coordinator"] == true)
    });
    network.cut_off(coordinator);
    let write =
        || redis::pipe().set("parted", 1).exec(&mut endpoint(site, coordinator).try_connect()?);
    assert!(write().is_err(), "a lone seat acknowledged a write");
    let others = SEATS.into_iter().filter(|&seat| seat != coordinator);
    load.wait_for_progress(others.map(|seat| endpoint(site, seat).port));
    ask(coordinator, "/readyz", 503);
    network.heal(coordinator);
    wait_for_everyone(load);
}

fn lose_packets(network: &Network, load: &Load) {
    SEATS.into_iter().for_each(|seat| network.lose_packets(seat, 5));
    load.wait_for_all();
    for seat in SEATS {
        wait_until("a lost packet", || network.has_dropped_packets(seat));
    }
    load.wait_for_all();
    SEATS.into_iter().for_each(|seat| network.heal(seat));
}

fn wait_for_everyone(load: &Load) {
    load.wait_for_all();
    wait_until("active seats", || SEATS.into_iter().all(|seat| status(seat)["state"] == "active"));
}

fn name(seat: u16) -> &'static str {
    HOSTS[usize::from(seat) - 1]
}

fn endpoint(site: &Site, seat: u16) -> Endpoint {
    let credentials = site.home("client").join("prod/client");
    Endpoint { host: name(seat), port: 7400 + seat, credentials }
}

#[track_caller]
fn ask(seat: u16, path: &str, expected: u16) -> String {
    wait_for_http(name(seat), 7600 + seat, path, expected)
}

fn status(seat: u16) -> Value {
    serde_json::from_str(&ask(seat, "/status", 200)).unwrap()
}
