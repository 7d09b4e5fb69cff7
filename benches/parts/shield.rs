//! Sealing a frame, and verifying one.

use criterion::{BatchSize, BenchmarkId, Criterion, Throughput};
use recipe_core::Entropy;
use recipe_core::shield::{Channel, Delivery, Receiver, Sender};

fn channel() -> (Sender, Receiver) {
    let channel = Channel { link: 1, from: 1, to: 2, lane: 0 };
    let (sender, key) = Sender::new(channel, &mut Entropy::from_system());
    (sender, Receiver::new(key, Delivery::InOrder { window_bytes: 1 << 20 }))
}

pub fn time(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("shield");
    for size in crate::SIZES {
        let payload = vec![b'v'; size];
        group.throughput(Throughput::Bytes(size as u64));
        group.bench_function(BenchmarkId::new("shield", size), |bencher| {
            let (mut sender, _) = channel();
            bencher.iter(|| sender.shield(&payload));
        });
        group.bench_function(BenchmarkId::new("verify", size), |bencher| {
            let (mut sender, mut receiver) = channel();
            bencher.iter_batched_ref(
                || sender.shield(&payload),
                |frame| assert!(receiver.verify(frame).expect("it is genuine").is_some()),
                BatchSize::NumIterations(256),
            );
        });
    }
}
