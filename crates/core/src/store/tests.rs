use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use super::*;
use crate::audit::Audit;

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

/// An arena of 1 MiB that the test can reach into, as a host would.
#[derive(Clone, Default)]
struct HostMemory(Arc<Mutex<Vec<u8>>>);

impl HostMemory {
    fn with<T>(&self, change: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        change(&mut self.0.lock().unwrap())
    }
}

impl Arena for HostMemory {
    fn grow(&self, bytes: u64) -> bool {
        (bytes <= 1 << 20).then(|| self.with(|memory| memory.resize(bytes as usize, 0))).is_some()
    }

    fn read(&self, offset: u64, into: &mut [u8]) {
        self.with(|memory| into.copy_from_slice(&memory[offset as usize..][..into.len()]));
    }

    fn write(&self, offset: u64, from: &[u8]) {
        self.with(|memory| memory[offset as usize..][..from.len()].copy_from_slice(from));
    }
}

fn store_over(arena: impl Arena + 'static) -> Store {
    let page_key = Secret::generate(&mut Entropy::dangerous_from_seed(0));
    Store::new(Box::new(arena), &page_key, &mut Entropy::from_system())
}

fn watched_store() -> (Store, HostMemory) {
    let memory = HostMemory::default();
    (store_over(memory.clone()), memory)
}

fn read(contents: &Contents, key: &[u8]) -> Result<Vec<u8>, StoreError> {
    contents.get(key).expect("the key exists").to_vec()
}

fn assert_holds(contents: &Contents, model: &Model) {
    let entries = contents.pages().flat_map(Page::entries);
    let listed: Model =
        entries.map(|(key, value)| (key.to_vec(), value.to_vec().unwrap())).collect();
    assert!(listed == *model);
    assert!(model.iter().all(|(key, value)| read(contents, key).as_ref() == Ok(value)));
    assert_eq!(contents.key_count(), model.len() as u64);
    let bytes: usize = model.iter().map(|(key, value)| key.len() + value.len()).sum();
    assert_eq!(contents.payload_bytes(), bytes as u64);
    assert_eq!(contents.pages().map(Page::payload_bytes).sum::<u64>(), bytes as u64);
}

/// Makes the same random changes to a store and its model, one version each.
fn churn(store: &mut Store, model: &mut Model, versions: std::ops::Range<u64>) {
    for version in versions {
        let mut random = Entropy::dangerous_from_seed(version);
        let key = random.within(0..3000).to_string().into_bytes();
        if random.within(0..4) == 0 {
            assert_eq!(store.writer(version).remove(&key), model.remove(&key).is_some());
        } else {
            let value = vec![version as u8; random.within(0..300) as usize];
            store.writer(version).set(&key, &value).unwrap();
            assert_eq!(store.get(&key).unwrap().version(), version);
            model.insert(key, value);
        }
    }
}

fn stage_pages<'a>(store: &mut Store, pages: impl Iterator<Item = Page<'a>>) -> Staging {
    let mut staging = store.staging();
    for page in pages {
        let opened: Vec<_> = page
            .entries()
            .map(|(key, value)| (key, value.version(), value.to_vec().unwrap()))
            .collect();
        let entries = opened.iter().map(|(key, version, value)| (*key, *version, &value[..]));
        store.stage(&mut staging, page.id(), page.version(), entries).unwrap();
        staging.set_deletions(page.id(), page.deletions().clone());
    }
    staging
}

#[test]
fn it_behaves_like_a_map_through_splits_and_rekeying() {
    let audit = Audit::begin();
    let (mut store, mut model) = (store_over(MappedArena::anonymous()), Model::new());
    churn(&mut store, &mut model, 1..20_000);
    assert_holds(&store, &model);
    assert!(store.pages().count() > 8);
    assert!(audit.seals() > 10_000 && audit.reuses() == 0);
}

#[test]
fn the_arena_sees_no_key_or_value() {
    let (mut store, memory) = watched_store();
    store.writer(1).set(b"marker-key", b"marker-value").unwrap();
    memory.with(|bytes| {
        assert!(bytes.iter().any(|&byte| byte != 0));
        assert!(!bytes.windows(6).any(|window| window == b"marker"));
    });
}

#[test]
fn an_altered_value_is_refused_and_leaves_no_trace() {
    let (mut store, memory) = watched_store();
    store.writer(1).set(b"k", b"value").unwrap();
    memory.with(|bytes| bytes[4] ^= 1);
    let mut out = b"before".to_vec();
    assert_eq!(store.get(b"k").unwrap().append_to(&mut out), Err(StoreError::Tampered));
    assert_eq!(out, b"before");
}

#[test]
fn values_read_together_are_all_checked() {
    let (mut store, memory) = watched_store();
    let keys = [b"a", b"b", b"c"];
    for (key, value) in keys.into_iter().zip([&b"first"[..], b"", b"third"]) {
        store.writer(1).set(key, value).unwrap();
    }
    let values = keys.map(|key| store.get(key).unwrap());
    let mut out = b"before ".to_vec();
    Value::append_all(values.into_iter(), &mut out).unwrap();
    assert_eq!(out, b"before firstthird");
    for value in [values[0], values[2]] {
        let flip = || memory.with(|bytes| bytes[value.record.value.slot().offset as usize] ^= 1);
        flip();
        assert_eq!(Value::append_all(values.into_iter(), &mut out), Err(StoreError::Tampered));
        assert_eq!(out, b"before firstthird");
        flip();
    }
}

#[test]
fn swapped_values_are_refused() {
    let (mut store, memory) = watched_store();
    store.writer(1).set(b"a", &[1; 16]).unwrap();
    store.writer(1).set(b"b", &[2; 16]).unwrap();
    memory.with(|bytes| bytes[..32].rotate_left(16));
    assert_eq!(read(&store, b"a"), Err(StoreError::Tampered));
    assert_eq!(read(&store, b"b"), Err(StoreError::Tampered));
}

#[test]
fn a_rolled_back_value_is_refused() {
    let (mut store, memory) = watched_store();
    store.writer(1).set(b"k", b"old").unwrap();
    let then = memory.with(|bytes| bytes.clone());
    store.writer(2).set(b"k", b"mid").unwrap();
    store.writer(3).set(b"k", b"new").unwrap();
    assert_eq!(store.arena_bytes(), 32, "the newest value lies where the oldest did");
    memory.with(|bytes| *bytes = then);
    assert_eq!(read(&store, b"k"), Err(StoreError::Tampered));
}

#[test]
fn a_full_arena_and_an_oversized_value_change_nothing() {
    let (mut store, _) = watched_store();
    store.writer(1).set(b"k", b"kept").unwrap();
    assert_eq!(store.writer(2).set(b"k", &vec![0; 2 << 20]), Err(StoreError::Full));
    assert_eq!(store.writer(2).set(b"k", &vec![0; MAX_VALUE_BYTES + 1]), Err(StoreError::TooLarge));
    assert_eq!(read(&store, b"k").unwrap(), b"kept");
}

#[test]
fn snapshots_keep_their_moment_whatever_order_they_are_dropped_in() {
    let (mut store, mut model) = (store_over(MappedArena::anonymous()), Model::new());
    let mut random = Entropy::dangerous_from_seed(1);
    let mut pinned = Vec::new();
    for round in 0..40 {
        churn(&mut store, &mut model, round * 500..(round + 1) * 500);
        pinned.push((store.snapshot(), model.clone()));
        if pinned.len() > 4 {
            let (snapshot, then) = pinned.remove(random.within(0..5) as usize);
            assert_holds(&snapshot, &then);
        }
    }
    assert_holds(&store, &model);
}

#[test]
fn a_walk_keeps_its_moment_and_lets_go_of_what_it_has_passed() {
    let (mut store, mut model) = (store_over(MappedArena::anonymous()), Model::new());
    churn(&mut store, &mut model, 0..5000);
    let is_held = |page: &Holding| matches!(page, Holding::Shared(it) if Arc::strong_count(it) > 1);
    let mut walk = Walk::from(store.snapshot());
    let (then, mut seen) = (model.clone(), Model::new());
    for round in 0.. {
        let Some(page) = walk.page() else { break };
        seen.extend(page.entries().map(|(key, value)| (key.to_vec(), value.to_vec().unwrap())));
        walk.advance();
        if round == 0 {
            assert!(!is_held(&store.index.pages[0]) && is_held(&store.index.pages[1]));
        }
        churn(&mut store, &mut model, (round + 10) * 500..(round + 11) * 500);
    }
    assert!(seen == then && then != model);
}

#[test]
fn readers_on_other_threads_run_beside_the_writer() {
    let (mut store, mut model) = (store_over(MappedArena::anonymous()), Model::new());
    std::thread::scope(|scope| {
        for round in 0..8 {
            let (snapshot, then) = (store.snapshot(), model.clone());
            scope.spawn(move || (0..5).for_each(|_| assert_holds(&snapshot, &then)));
            churn(&mut store, &mut model, round * 3000..(round + 1) * 3000);
        }
    });
}

#[test]
fn space_is_reused_even_under_a_snapshot() {
    let (mut store, _) = watched_store();
    for version in 0..1000 {
        let _snapshot = store.snapshot();
        (0..10).for_each(|_| store.writer(version).set(b"k", &[0; 256]).unwrap());
        let mut dropped = store.staging();
        store.stage(&mut dropped, PageId::WHOLE, 1, [(&b"s"[..], 1, &[0; 256][..])]).unwrap();
    }
    assert!(store.arena_bytes() <= 4 * 256, "{}", store.arena_bytes());
}

#[test]
fn changed_pages_alone_bring_a_store_up_to_date() {
    for (behind, ahead) in [(1, 3000), (500, 3000), (2995, 3000)] {
        let (mut source, mut model) = (store_over(MappedArena::anonymous()), Model::new());
        let mut copy = store_over(MappedArena::anonymous());
        churn(&mut source, &mut model, 1..ahead);
        churn(&mut copy, &mut Model::new(), 1..behind);
        let staging =
            stage_pages(&mut copy, source.pages().filter(|page| page.version() >= behind));
        copy.install(staging).unwrap();
        assert_holds(&copy, &model);
        churn(&mut copy, &mut model, ahead..ahead + 3000);
        assert_holds(&copy, &model);
    }
}

#[test]
fn pages_that_do_not_fit_change_nothing() {
    let mut source = store_over(MappedArena::anonymous());
    churn(&mut source, &mut Model::new(), 1..2000);
    let (mut store, mut model) = (store_over(MappedArena::anonymous()), Model::new());
    churn(&mut store, &mut model, 1..10);

    let with_a_gap = stage_pages(&mut store, source.pages().skip(1));
    assert_eq!(store.install(with_a_gap), Err(StoreError::Misfit));
    assert_eq!(store.install(source.staging()), Err(StoreError::Misfit));
    let (foreign_key, _) = source.page(1).unwrap().entries().next().unwrap();
    let (mut staging, page) = (store.staging(), source.page(0).unwrap().id());
    let staged = store.stage(&mut staging, page, 1, [(foreign_key, 1, &b""[..])]);
    assert_eq!(staged, Err(StoreError::Misfit));
    assert_holds(&store, &model);
}

fn numbered(number: u64) -> Vec<u8> {
    number.to_string().into_bytes()
}

#[test]
fn no_change_of_a_key_is_later_than_its_version_and_a_copy_agrees() {
    let (mut store, mut model) = (store_over(MappedArena::anonymous()), Model::new());
    let (mut copy, mut changed) = (store_over(MappedArena::anonymous()), BTreeMap::new());
    for version in 1..12_000 {
        let key = numbered(Entropy::dangerous_from_seed(version).within(0..3000));
        let was_there = model.contains_key(&key);
        churn(&mut store, &mut model, version..version + 1);
        if was_there || model.contains_key(&key) {
            changed.insert(key, version);
        }
        if version == 5500 {
            store.writer(version).clear();
            changed.extend(std::mem::take(&mut model).into_keys().map(|key| (key, version)));
        }
        if version % 1000 == 0 {
            let pages = store.pages().filter(|page| page.version() > version - 1000);
            let staging = stage_pages(&mut copy, pages);
            copy.install(staging).unwrap();
            assert_holds(&copy, &model);
            for (key, &changed_at) in &changed {
                assert!(store.version_of(key) >= changed_at);
                assert_eq!(store.version_of(key), copy.version_of(key));
            }
        }
    }
}

#[test]
fn an_absent_key_keeps_its_version_until_many_others_are_deleted() {
    let (mut store, _) = watched_store();
    let mut come_and_go = |key, version| {
        let mut writer = store.writer(version);
        writer.set(&numbered(key), b"").unwrap();
        writer.remove(&numbered(key));
        writer.version_of(b"absent")
    };
    assert!((1..1000).all(|version| come_and_go(version % 32, version) == 0));
    assert!(come_and_go(32, 1000) > 0);
}

#[test]
fn a_cleared_store_frees_its_space_in_steps_and_spares_snapshots() {
    let (mut store, mut model) = (store_over(MappedArena::anonymous()), Model::new());
    churn(&mut store, &mut model, 1..10_000);
    let (snapshot, pages) = (store.snapshot(), store.pages().count());
    store.writer(10_000).clear();
    assert_eq!(store.discarded.len(), pages);
    assert_holds(&store, &Model::new());
    churn(&mut store, &mut Model::new(), 10_001..20_000);
    assert_holds(&snapshot, &model);

    let mut store = store_over(MappedArena::anonymous());
    let mut writer = store.writer(1);
    for _ in 0..20 {
        (0..5000).for_each(|key| writer.set(&numbered(key), &[0; 16]).unwrap());
        writer.clear();
    }
    assert!(store.arena_bytes() < 2 * 5000 * 16, "{}", store.arena_bytes());
}

#[test]
fn a_scan_meets_each_lasting_key_once_across_stores_that_change() {
    let mut stores = [(); 2].map(|()| store_over(MappedArena::anonymous()));
    let lasting: BTreeSet<_> = (5000..5500).map(numbered).collect();
    for store in &mut stores {
        lasting.iter().for_each(|key| store.writer(1).set(key, b"").unwrap());
    }
    let (mut cursor, mut met) = (0, BTreeSet::new());
    for turn in 1.. {
        // Only one of them grows, so their pages differ.
        stores[0].writer(turn).set(&numbered(10_000 + turn), b"").unwrap();
        (0..20).for_each(|n| stores[0].writer(turn).set(&numbered(turn * 20 + n), b"").unwrap());
        let before = met.len();
        cursor = stores[turn as usize % 2].scan(cursor, 2, |key| {
            assert!(met.insert(key.to_vec()));
            if met.len() < before + 7 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        assert!(met.len() <= before + 7 && cursor < 1 << 53);
        if cursor == 0 {
            break;
        }
    }
    assert!(met.is_superset(&lasting) && stores[0].pages().count() > stores[1].pages().count());
    assert_eq!(stores[0].scan(u64::MAX, 1, |_| panic!("it is past the end")), 0);
}

#[test]
fn appended_values_read_back_whole_in_the_store_and_in_its_snapshots() {
    let (mut store, mut random) =
        (store_over(MappedArena::anonymous()), Entropy::dangerous_from_seed(3));
    let (mut model, mut snapshots) = (Model::new(), Vec::new());
    for version in 1..6000u64 {
        let key = vec![random.within(0..4) as u8];
        let longest = 1 << random.within(1..13);
        let tail = vec![version as u8; random.within(0..longest) as usize];
        match random.within(0..300) {
            0 => _ = (store.writer(version).remove(&key), model.remove(&key)),
            1 => _ = (store.writer(version).set(&key, &tail), model.insert(key.clone(), tail)),
            2..10 => snapshots.push((store.snapshot(), model.clone())),
            _ => {
                store.writer(version).append(&key, &tail).unwrap();
                model.entry(key.clone()).or_default().extend(tail);
            }
        }
        assert!(store.get_vec(&key).unwrap().as_ref() == model.get(&key));
        if snapshots.len() > 3 {
            let (snapshot, then) = snapshots.swap_remove(random.within(0..4) as usize);
            assert!(then.iter().all(|(key, value)| read(&snapshot, key).unwrap() == *value));
        }
    }
    let payload_bytes: usize = model.iter().map(|(key, value)| key.len() + value.len()).sum();
    assert_eq!(store.payload_bytes(), payload_bytes as u64);
}

#[test]
fn building_a_value_seals_little_more_than_it_and_frees_all_its_pieces() {
    let mut store = store_over(MappedArena::anonymous());
    let mut build = |version| {
        let before = store.sealer.next_nonce();
        (0..4096).for_each(|_| store.writer(version).append(b"log", &[7; 256]).unwrap());
        assert!(store.get(b"log").unwrap().record.value.prefixes().count() <= 12);
        assert!(store.writer(version).remove(b"log"));
        // Each seal takes a nonce, and one more for each KiB. Sealing it whole would take 2 million.
        assert!(store.sealer.next_nonce() - before < 4096 + 30 * 1024);
        store.arena_bytes()
    };
    assert_eq!(build(1), build(2));
}

#[test]
fn an_altered_piece_is_caught_wherever_it_lies() {
    let (mut store, memory) = watched_store();
    for length in [16_384, 4096, 1024] {
        store.writer(1).append(b"k", &vec![1; length]).unwrap();
    }
    let slots: Vec<_> = store.get(b"k").unwrap().record.value.slots().collect();
    assert_eq!(slots.len(), 3);
    for slot in slots {
        let flip = || memory.with(|bytes| bytes[slot.offset as usize] ^= 1);
        flip();
        assert_eq!(read(&store, b"k"), Err(StoreError::Tampered));
        assert_eq!(store.writer(2).append(b"k", &[0; 20_000]), Err(StoreError::Tampered));
        flip();
        assert_eq!(read(&store, b"k").unwrap().len(), 21_504);
    }
}
