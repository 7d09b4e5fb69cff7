//! Clusters over DPDK, each replica on an `af_packet` device of its own.

use std::fs;
use std::process::Command;

use recipe_core::ProtocolKind;
use recipe_core::transport::Dropped;
use recipe_transport::net::Address;

use crate::harness::files::{edit, restore, snapshot};
use crate::harness::{Cluster, Process, SEATS, run, wait_until};
use crate::namespace::{add_switch, isolated, shell};
use crate::protocols::raft;
use crate::refusals::under;
use crate::scenarios::{initialised, kill_and_rejoin, up_and_be_owned};

const MISSED_BYTES: usize = 500_000;

for_each_protocol!(
    a_killed_replica_is_survived,
    a_killed_replica_is_survived_with_one_percent_loss
);

fn launch(cluster: &mut Cluster, seat: u16) {
    let device = format!("--dpdk-device=port{seat}");
    cluster.launch_as(seat, cluster.node_command(seat).arg(device));
}

fn a_killed_replica_is_survived(protocol: ProtocolKind) {
    isolated(|| {
        add_switch();
        kill_and_rejoin(&mut initialised(protocol, "dpdk"), launch, MISSED_BYTES);
    });
}

fn a_killed_replica_is_survived_with_one_percent_loss(protocol: ProtocolKind) {
    isolated(|| {
        add_switch();
        shell(
            "nft add table bridge lossy
             nft add counter bridge lossy lost
             nft add chain bridge lossy wires '{ type filter hook forward priority 0; }'
             nft add rule bridge lossy wires numgen random mod 100 0 counter name lost drop",
        );
        kill_and_rejoin(&mut initialised(protocol, "dpdk"), launch, MISSED_BYTES);
        let lost = shell("nft list counter bridge lossy lost");
        assert!(lost.contains("packets ") && !lost.contains("packets 0 "), "{lost}");
    });
}

#[test]
fn up_serves_and_the_owner_needs_only_tcp() {
    isolated(|| up_and_be_owned(&["--transport", "dpdk"]));
}

#[test]
fn hosts_on_three_networks_meet_through_a_router() {
    isolated(|| {
        // This namespace is the router. A host's kernel has 10.0.N.2, and its DPDK port 10.0.N.3.
        shell(
            "echo 1 >/proc/sys/net/ipv4/ip_forward
             for n in 1 2 3; do
               ip netns add host$n
               ip link add name wire$n up type veth peer name eth0 netns host$n
               ip address add 10.0.$n.1/24 dev wire$n
               ip -n host$n address add 10.0.$n.2/24 dev eth0
               ip -n host$n link set eth0 up
               ip -n host$n route add default via 10.0.$n.1
             done",
        );
        let mut cluster = Cluster::planned();
        let flags = "--transport dpdk --platform software --hosts 10.0.1.2,10.0.2.2,10.0.3.2 \
                     --direct-hosts 10.0.1.3,10.0.2.3,10.0.3.3";
        run(cluster.founding_command("init").args(flags.split(' '))).succeeds();
        for seat in SEATS {
            let mut host = Command::new("ip");
            under(
                host.args(["netns", "exec", &format!("host{seat}")]),
                &cluster.node_command(seat),
            );
            host.args(["--dpdk-device", "eth0", "--dpdk-gateway", &format!("10.0.{seat}.1/24")]);
            cluster.launch_as(seat, &mut host);
        }
        cluster.start();
        let value = "0123456789".repeat(10_000);
        cluster.set("key", &value);
        cluster.kill(cluster.coordinator());
        wait_until("a read", || {
            run(cluster.client_command("get").arg("key")).stdout.trim_ascii() == value.as_bytes()
        });
    });
}

#[test]
fn a_seat_that_was_left_on_tcp_is_kept_out_and_counted() {
    isolated(|| {
        add_switch();
        let mut cluster = initialised(raft(), "dpdk");
        SEATS.into_iter().for_each(|seat| launch(&mut cluster, seat));
        cluster.start();
        cluster.kill(1);
        let stale = cluster.scratch().join("stale");
        restore(&stale.join("node-1"), &snapshot(&cluster.directory.join("node-1")));
        fs::copy(cluster.config(), stale.join("cluster.toml")).unwrap();
        edit(&stale.join("cluster.toml"), "transport = \"dpdk\"", "");
        let _stray = Process::spawn(crate::harness::recipe().arg("node").arg(&stale).arg("--id=1"));

        cluster.nodes.get_mut(&2).unwrap().wait_to_say("a seat that came over TCP");
        let before = dropped(&cluster, 2).foreign;
        wait_until("more of its frames", || dropped(&cluster, 2).foreign > before + 20);
        assert_eq!(cluster.states()[0], "waiting");
    });
}

fn dropped(cluster: &Cluster, seat: u16) -> Dropped {
    let address = Address { host: "127.0.0.1".into(), port: cluster.metrics_port(seat) };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(recipe_host::status::fetch(&address)).unwrap().dropped
}
