//! Writing a value to the sealed store, and reading one back.

use criterion::{BenchmarkId, Criterion, Throughput};
use recipe_core::Entropy;
use recipe_core::cipher::Secret;
use recipe_core::store::{MappedArena, Store};

pub fn time(criterion: &mut Criterion) {
    let entropy = &mut Entropy::from_system();
    let keys: Vec<_> = (0..crate::KEYS).map(crate::key).collect();
    let mut group = criterion.benchmark_group("store");
    for size in crate::SIZES {
        let page_key = Secret::generate(entropy);
        let mut store = Store::new(Box::new(MappedArena::anonymous()), &page_key, entropy);
        let (value, mut next_keys) = (vec![b'v'; size], keys.iter().cycle());
        let mut next_key = || next_keys.next().expect("a cycle has no end");
        let mut set = |key: &[u8]| store.writer(1).set(key, &value).expect("there is room");
        keys.iter().for_each(|key| set(key));

        group.throughput(Throughput::Bytes(size as u64));
        group.bench_function(BenchmarkId::new("set", size), |bencher| {
            bencher.iter(|| set(next_key()))
        });
        group.bench_function(BenchmarkId::new("get", size), |bencher| {
            let mut read = Vec::new();
            bencher.iter(|| {
                read.clear();
                let found = store.get(next_key()).expect("every key is stored");
                found.append_to(&mut read).expect("the arena is honest");
            });
            assert_eq!(read, value);
        });
    }
}
