//! Times a lookup in the store's index beside two concurrent maps that could have taken its place.
//! Both hash tables use keyed SipHash-1-3, and no value is opened.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion};
use recipe_core::Entropy;
use recipe_core::cipher::Secret;
use recipe_core::store::{MappedArena, Store};

/// About the size of what the index keeps for a key. The first word stands for its version.
type Record = [u64; 6];

fn compare(criterion: &mut Criterion, count: u64) {
    let entropy = &mut Entropy::from_system();
    let key = |number: u64| Box::<[u8]>::from(format!("user{number:016}").as_bytes());
    let mut store =
        Store::new(Box::new(MappedArena::anonymous()), &Secret::generate(entropy), entropy);
    let (papaya, skip_list) = (papaya::HashMap::new(), crossbeam_skiplist::SkipMap::new());
    for key in (0..count).map(key) {
        store.writer(1).set(&key, b"").expect("there is room");
        papaya.pin().insert(key.clone(), Record::default());
        skip_list.insert(key, Record::default());
    }

    let wanted: Vec<_> = (0..count).map(|_| key(entropy.within(0..count))).collect();
    let mut group = criterion.benchmark_group("lookup");
    let mut time = |name: &str, look_up: &dyn Fn(&[u8]) -> Option<u64>| {
        let mut keys = wanted.iter().cycle();
        group.bench_function(BenchmarkId::new(name, count), |bencher| {
            bencher.iter(|| black_box(keys.next().and_then(|key| look_up(key))));
        });
    };
    time("store", &|key| store.get(key).map(|value| value.version()));
    let pinned = papaya.pin();
    time("papaya", &|key| pinned.get(key).map(|record| record[0]));
    time("crossbeam-skiplist", &|key| skip_list.get(key).map(|entry| entry.value()[0]));
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for count in [10_000, 1_000_000] {
        compare(&mut criterion, count);
    }
    criterion.final_summary();
}
