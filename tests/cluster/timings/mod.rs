//! Figures to read, not to assert. Run them in a release build, one at a time.

mod at_scale;
#[cfg(target_os = "linux")]
mod bystanders;
mod commands;

use crate::harness::{Cluster, Load, SEATS};

#[test]
#[ignore = "a measurement"]
fn the_write_pause_when_the_leader_is_killed() {
    let measure = |_| {
        let mut cluster = Cluster::serving();
        let leader = cluster.coordinator();
        let survivors = SEATS.into_iter().filter(|&seat| seat != leader);
        let endpoints: Vec<_> = survivors.map(|seat| cluster.endpoint(seat)).collect();
        let ports = || endpoints.iter().map(|endpoint| endpoint.port);
        let load = Load::start(cluster.protocol, endpoints.clone());
        load.wait_for_progress(ports());
        cluster.kill(leader);
        load.wait_for_progress(ports());
        let ledger = load.finish();
        ledger.check(&endpoints[0]);
        ledger.longest_pause()
    };
    let mut pauses: Vec<_> = (0..9).map(measure).collect();
    pauses.sort();
    println!(
        "write pause after killing the leader, {} runs: median {:.0?}, longest {:.0?}",
        pauses.len(),
        pauses[pauses.len() / 2],
        pauses[pauses.len() - 1],
    );
}

#[test]
#[ignore = "a measurement"]
#[cfg(target_os = "linux")]
fn the_processor_time_of_an_idle_cluster() {
    use std::time::{Duration, Instant};

    let cluster = Cluster::serving();
    cluster.set("key", "value");
    let (start, before) = (Instant::now(), commands::time_on_cpu(&cluster));
    std::thread::sleep(Duration::from_secs(10));
    let share = (commands::time_on_cpu(&cluster) - before).div_duration_f64(start.elapsed());
    println!("three idle replicas together use {:.2}% of a core", 100.0 * share);
}
