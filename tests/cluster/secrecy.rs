//! Keys and values never appear in clear.

use std::path::PathBuf;

use recipe_core::ProtocolKind;
use redis::Commands;

use crate::harness::files::snapshot;
use crate::harness::{Cluster, Endpoint, Proxy, SEATS, contains, recipe, run};

for_each_protocol!(a_marker_appears_in_no_file_log_or_traffic,);

const MARKER: &str = "MARKER-7f3a9c";
const VALUE_REPEATS: usize = 5000;

/// A machine's directory, with the other seats' ports behind the proxies.
fn provision(cluster: &Cluster, holder: &str, proxies: &[Proxy; 3]) -> PathBuf {
    let detours = SEATS.into_iter().zip(proxies).map(|(seat, proxy)| (seat, proxy.port));
    cluster.provision(holder, detours.filter(|(seat, _)| holder != format!("node-{seat}")))
}

fn a_marker_appears_in_no_file_log_or_traffic(protocol: ProtocolKind) {
    let mut cluster = Cluster::initialised_with(protocol);
    let peers = SEATS.map(|seat| Proxy::recording(cluster.peer_port(seat)));
    let clients = SEATS.map(|seat| Proxy::recording(cluster.client_port(seat)));
    let homes = SEATS.map(|seat| provision(&cluster, &format!("node-{seat}"), &peers));
    let owner = provision(&cluster, "owner", &peers);
    let launch = |cluster: &mut Cluster, seat: u16| {
        let mut node = recipe();
        node.arg("node").arg(&homes[usize::from(seat) - 1]);
        cluster.launch_as(seat, node.args(["--id", &seat.to_string(), "--log", "trace"]));
    };
    SEATS.into_iter().for_each(|seat| launch(&mut cluster, seat));
    run(recipe().arg("start").arg(owner)).succeeds();
    cluster.wait_until_active();

    let value = MARKER.repeat(VALUE_REPEATS);
    for (seat, proxy) in SEATS.into_iter().zip(&clients) {
        let port = proxy.port;
        let mut connection = Endpoint { port, ..cluster.endpoint(seat) }.connect();
        let key = format!("{MARKER}-{seat}");
        let () = connection.set(&key, &value).unwrap();
        assert!(connection.get::<_, String>(&key).unwrap() == value);
        // Refusals are the likeliest things to be logged.
        redis::cmd("INCR").arg(&key).exec(&mut connection).unwrap_err();
        redis::cmd(MARKER).exec(&mut connection).unwrap_err();
    }
    // A rejoin adds a state transfer to the traffic, and a checkpoint to the files.
    let mut logs = cluster.nodes[&3].stderr();
    cluster.kill(3);
    launch(&mut cluster, 3);
    cluster.wait_until_active();
    logs.extend(cluster.nodes.values().map(|node| node.stderr()));
    logs += &cluster.status().to_string();
    cluster.kill_all();

    let captured = |proxies: &[Proxy]| proxies.iter().flat_map(Proxy::captured).collect();
    let files = snapshot(cluster.scratch()).into_values().flatten();
    // Zeros that were written ahead must not pass for data.
    let files: Vec<u8> = files.filter(|&byte| byte != 0).collect();
    for (place, bytes) in [
        ("peer traffic", captured(&peers)),
        ("client traffic", captured(&clients)),
        ("files", files),
    ] {
        assert!(bytes.len() > 5 * value.len(), "the values are missing from the {place}");
        assert!(!contains(&bytes, MARKER.as_bytes()), "the marker is in the {place}");
    }
    assert!(!logs.contains(MARKER));
}
