//! RESP on both sides: the client's codec, and a replica's front with its TLS.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use recipe_client::resp;
use recipe_replica::Durability;

use crate::client::{Client, PIPELINE};

pub fn time(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("resp");
    let (key, value) = (crate::key(1), [b'v'; 256]);
    group.bench_function("encode a SET", |bencher| {
        let mut output = Vec::new();
        bencher.iter(|| {
            output.clear();
            resp::encode(black_box(&[b"SET", &key, &value]), &mut output);
        });
    });
    let reply = [&b"$256\r\n"[..], &value, b"\r\n"].concat();
    group.bench_function("parse a value", |bencher| {
        bencher.iter(|| resp::parse(black_box(&reply)).expect("it is RESP").expect("it is whole"));
    });

    // PING touches neither the log nor the store.
    let mut pings = Vec::new();
    (0..PIPELINE).for_each(|_| resp::encode(&[b"PING"], &mut pings));
    let mut client = Client::of_new_cluster(1, Durability::Memory);
    group.throughput(Throughput::Elements(PIPELINE as u64));
    group.bench_function("serve PING", |bencher| bencher.iter(|| client.exchange(&pings)));
}
