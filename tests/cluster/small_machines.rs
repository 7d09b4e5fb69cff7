//! A seat with the least memory that it will start with.

use std::thread;

use redis::Commands;

use crate::harness::{Cluster, SEATS, run, wait_for};

#[test]
fn too_little_memory_is_refused_and_the_size_that_is_named_bounds_the_process() {
    let mut cluster = Cluster::initialised();
    let refused = run(cluster.node_command(1).arg("--memory=64MiB"));
    let said = refused.stderr.clone();
    refused.fails_with("MiB of memory");
    let needed = said.split(' ').find_map(|word| word.strip_suffix("MiB")?.parse::<u16>().ok());
    let memory = format!("--memory={}MiB", needed.unwrap());
    for seat in SEATS {
        cluster.launch_as(seat, cluster.node_command(seat).args([&memory, "--arena=file"]));
    }
    cluster.start();

    let (value, mut most_mib) = (&vec![7u8; 16 << 20], 0f64);
    thread::scope(|scope| {
        let writers = cluster.endpoints().into_iter().map(|endpoint| {
            scope.spawn(move || {
                for _ in 0..4 {
                    let write = || endpoint.try_connect().ok()?.set(endpoint.port, value).ok();
                    let () = wait_for("a write", write);
                }
            })
        });
        let writers: Vec<_> = writers.collect();
        wait_for("the writes", || {
            let sizes = cluster.nodes.values().map(|node| node.memory_mib("RssAnon"));
            most_mib = sizes.fold(most_mib, f64::max);
            writers.iter().all(|writer| writer.is_finished()).then_some(())
        });
    });
    assert!(most_mib <= needed.unwrap().into(), "{most_mib} MiB with {memory}");
}
