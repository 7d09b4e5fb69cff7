//! Pipelines of commands through real replicas, with no socket and no disk beneath them.

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, BenchmarkId, Criterion, Throughput};
use recipe_client::resp;
use recipe_replica::Durability;

use crate::client::{Client, PIPELINE};

/// The same writes with a journal and without. What differs is its encoding, sealing and checkpoints.
pub fn time_journal(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("journal");
    for (name, durability) in [("with", Durability::Disk), ("without", Durability::Memory)] {
        for size in [256, 4096] {
            let mut client = Client::of_new_cluster(1, durability);
            time(&mut group, BenchmarkId::new(name, size), &mut client, 0, size);
            assert_eq!(
                client.host.journal_bytes >= size * crate::KEYS / 2,
                durability == Durability::Disk
            );
        }
    }
}

/// All seats share one thread, so the time is their CPU time together, and the client's.
pub fn time_whole(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("replica");
    for seats in [1, 3] {
        let mut client = Client::of_new_cluster(seats, Durability::Disk);
        for reads in [0, 90, 100] {
            let id = BenchmarkId::new(format!("{seats}-seat"), format!("{reads}% reads"));
            time(&mut group, id, &mut client, reads, 256);
        }
    }
}

fn time(
    group: &mut BenchmarkGroup<'_, WallTime>,
    id: BenchmarkId,
    client: &mut Client,
    reads: usize,
    size: usize,
) {
    pipelines(0, size).iter().for_each(|preload| client.exchange(preload));
    let pipelines = pipelines(reads, size);
    let mut next = pipelines.iter().cycle();
    group.throughput(Throughput::Elements(PIPELINE as u64));
    group.bench_function(id, |bencher| {
        bencher.iter(|| client.exchange(next.next().expect("a cycle has no end")));
    });
}

/// One command for each key, of which `reads` in a hundred are reads, evenly spread.
fn pipelines(reads: usize, size: usize) -> Vec<Vec<u8>> {
    let value = vec![b'v'; size];
    let mut pipelines = vec![Vec::new(); crate::KEYS / PIPELINE];
    for number in 0..pipelines.len() * PIPELINE {
        let (key, pipeline) = (crate::key(number), &mut pipelines[number / PIPELINE]);
        match number * reads % 100 < reads {
            true => resp::encode(&[b"GET", &key], pipeline),
            false => resp::encode(&[b"SET", &key, &value], pipeline),
        }
    }
    pipelines
}
