//! Figures with gigabytes stored. `RECIPE_TIMINGS_SCALE=0.01` shrinks every size, for a quick try.

use std::fs;
use std::path::Path;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use recipe_host::VolumeFile;

use crate::harness::{Cluster, Endpoint, Load, SEATS};
use crate::protocols::raft;

const VALUE_BYTES: usize = 1024;
const MIB: f64 = (1 << 20) as f64;
const RUNS: usize = 5;

fn scaled(size: f64) -> f64 {
    size * std::env::var("RECIPE_TIMINGS_SCALE").map_or(1.0, |scale| scale.parse().unwrap())
}

/// A serving cluster with about this many GiB of values, and how many it really has.
fn holding(gib: f64) -> (Cluster, f64) {
    let (mut cluster, gib) = (Cluster::serving(), scaled(gib));
    cluster.fill(0..(gib * MIB) as usize, VALUE_BYTES);
    cluster.wait_until_active();
    (cluster, gib)
}

fn summary(mut times: Vec<Duration>) -> String {
    times.sort();
    format!("median {:.2?}, all {times:.2?}", times[times.len() / 2])
}

/// A seat that keeps restarting is admitted up to this long after its last admission.
fn outlast_backoff() {
    sleep(Duration::from_secs_f64(scaled(4.0)));
}

/// The longest pause in the writes at `endpoints` from before `event` until after it.
fn pause_around(endpoints: &[Endpoint], event: impl FnOnce()) -> Duration {
    let load = Load::start(raft(), endpoints.to_vec());
    load.wait_for_all();
    event();
    load.wait_for_all();
    load.finish().longest_pause()
}

#[test]
#[ignore = "a measurement"]
fn write_pauses_when_the_leader_dies_and_when_it_rejoins() {
    let (mut cluster, gib) = holding(1.0);
    let (mut deaths, mut rejoins, mut returns) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..RUNS {
        outlast_backoff();
        let leader = cluster.coordinator();
        let others = SEATS.into_iter().filter(|&seat| seat != leader);
        let endpoints: Vec<_> = others.map(|seat| cluster.endpoint(seat)).collect();
        deaths.push(pause_around(&endpoints, || cluster.kill(leader)));
        rejoins.push(pause_around(&endpoints, || {
            let launched = Instant::now();
            cluster.launch(leader);
            wait_until_active(&cluster, leader);
            returns.push(launched.elapsed());
        }));
    }
    println!("{gib} GiB, longest write pause when the leader dies: {}", summary(deaths));
    println!("{gib} GiB, longest write pause when a seat rejoins: {}", summary(rejoins));
    println!("{gib} GiB, launch to active during writes: {}", summary(returns));
}

/// Asks seldom, because each question is a process that competes for the processors.
fn wait_until_active(cluster: &Cluster, seat: u16) {
    crate::harness::wait_until("the seat to be active", || {
        sleep(Duration::from_millis(40));
        cluster.status_of(seat)["state"] == "active"
    });
}

/// As after a reboot.
fn uncache(data: &Path) {
    for entry in fs::read_dir(data).unwrap() {
        let mut file = fs::File::open(entry.unwrap().path()).unwrap();
        file.sync_all().and_then(|()| file.uncache(0)).unwrap();
    }
}

#[test]
#[ignore = "a measurement"]
fn the_time_from_launch_to_active() {
    for gib in [0.2, 1.0, 2.0] {
        let (mut cluster, gib) = holding(gib);
        let preparations: [(_, fn(&Path)); 3] = [
            ("its own disk, not cached", uncache),
            ("its own disk, cached", |_| {}),
            ("a wiped disk", |data| fs::remove_dir_all(data).unwrap()),
        ];
        for (disk, prepare) in preparations {
            let measure = |_| {
                outlast_backoff();
                let leader = cluster.coordinator();
                let seat = SEATS.into_iter().find(|&seat| seat != leader).unwrap();
                cluster.kill(seat);
                prepare(&cluster.data(seat));
                let launched = Instant::now();
                cluster.launch(seat);
                wait_until_active(&cluster, seat);
                launched.elapsed()
            };
            let times = summary((0..3).map(measure).collect());
            println!("{gib} GiB, launch to active from {disk}: {times}");
        }
    }
}

#[test]
#[ignore = "a measurement"]
#[cfg(target_os = "linux")]
fn memory_and_disk_while_keys_are_overwritten() {
    use std::os::unix::fs::MetadataExt;

    const KEYS: usize = 10_000;
    const SAMPLES: usize = 20;
    let cluster = Cluster::serving();
    let resident = |seat| cluster.nodes[&seat].memory_mib("VmRSS");
    let on_disk = |seat| {
        let files = fs::read_dir(cluster.data(seat)).unwrap().flatten();
        let blocks: u64 = files.flat_map(|file| file.metadata()).map(|file| file.blocks()).sum();
        blocks as f64 * 512.0 / MIB
    };
    let passes = (scaled(20e6) as usize / KEYS / SAMPLES).max(1);
    println!(
        "writes of 256 bytes; MiB resident at each seat; most MiB on disk since the last line"
    );
    for sample in 1..=SAMPLES {
        let mut most = [0.0_f64; 3];
        thread::scope(|scope| {
            let writer = scope.spawn(|| (0..passes).for_each(|_| cluster.fill(0..KEYS, 256)));
            while !writer.is_finished() {
                sleep(Duration::from_millis(20));
                most = SEATS.map(|seat| on_disk(seat).max(most[usize::from(seat) - 1]));
            }
        });
        println!("{:>10}  {:6.1?}  {most:6.1?}", sample * passes * KEYS, SEATS.map(resident));
    }
}
