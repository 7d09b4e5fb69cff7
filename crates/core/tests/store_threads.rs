//! The real store under loom, in every order in which its threads can take their steps.
//!
//! Readers share the arena and unchanging pages with the writer. The pages are safe Rust's to guard.
//! The arena is not: only a snapshot's hold keeps the writer from reusing what a reader still reads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicBool;
use loom::thread::{Builder, JoinHandle};
use recipe_core::fuzzing::{HeapArena, listing, store_over};
use recipe_core::store::{Arena, Staging, Store};

/// Slots start at multiples of this.
const GRAIN_BYTES: usize = 16;
/// Loom's own stacks are too small for code that is not optimised.
const STACK_WORDS: usize = 1 << 16;

/// An arena in which loom refuses a read and a write of one place unless one happens before the
/// other. Loom does not see the locks, so they order nothing.
#[derive(Default)]
struct Watched {
    bytes: HeapArena,
    places: Mutex<BTreeMap<u64, UnsafeCell<()>>>,
}

impl Watched {
    fn touch(&self, offset: u64, length: usize, access: fn(&UnsafeCell<()>)) {
        let mut places = self.places.lock().unwrap();
        for place in (offset..offset + length as u64).step_by(GRAIN_BYTES) {
            access(places.entry(place).or_default());
        }
    }
}

impl Arena for Watched {
    fn grow(&self, bytes: u64) -> bool {
        self.bytes.grow(bytes)
    }

    fn read(&self, offset: u64, into: &mut [u8]) {
        self.touch(offset, into.len(), |place| place.with(|_| ()));
        self.bytes.read(offset, into);
    }

    fn write(&self, offset: u64, from: &[u8]) {
        self.touch(offset, from.len(), |place| place.with_mut(|_| ()));
        self.bytes.write(offset, from);
    }
}

fn spawn<T: Send + 'static>(run: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder::new().stack_size(STACK_WORDS).spawn(run).unwrap()
}

/// Has another thread find the present contents in a snapshot, whenever it gets to read them.
fn read_elsewhere(store: &mut Store) -> JoinHandle<()> {
    let (expected, snapshot) = (listing(store), store.snapshot());
    spawn(move || assert_eq!(listing(&snapshot), expected))
}

fn set(store: &mut Store, key: &str, version: u8) {
    store.writer(version.into()).set(key.as_bytes(), &[version; GRAIN_BYTES]).unwrap();
}

/// Runs a writer and the threads that it starts in every order. Some orders have to let it reuse
/// space that others do not, or the race that matters was never run.
fn explore(write: fn(&mut Store) -> Vec<JoinHandle<()>>) {
    let sizes = Arc::new(Mutex::new(Vec::new()));
    let seen = sizes.clone();
    let run = move || {
        let mut store = store_over(Watched::default());
        write(&mut store).into_iter().for_each(|thread| thread.join().unwrap());
        let (arena_bytes, mut expected) = (store.arena_bytes(), listing(&store));
        // With the other threads gone, all that no value holds is free.
        for key in
            0..(arena_bytes - (store.payload_bytes() - store.key_bytes())) / GRAIN_BYTES as u64
        {
            store.writer(9).set(&[0xff, key as u8], &[9; GRAIN_BYTES]).unwrap();
            expected.push((vec![0xff, key as u8], 9, vec![9; GRAIN_BYTES]));
        }
        assert_eq!((store.arena_bytes(), listing(&store)), (arena_bytes, expected));
        arena_bytes
    };
    loom::model(move || {
        let arena_bytes = spawn(run).join().unwrap();
        seen.lock().unwrap().push(arena_bytes);
    });
    let sizes = sizes.lock().unwrap();
    println!("{} orders", sizes.len());
    assert!(BTreeSet::from_iter(&*sizes).len() > 1);
}

#[test]
fn snapshots_of_two_moments_may_end_in_any_order_beside_overwrites() {
    explore(|store| {
        ["a", "b"].iter().for_each(|key| set(store, key, 1));
        let earlier = read_elsewhere(store);
        set(store, "a", 2);
        let later = read_elsewhere(store);
        [("b", 3), ("a", 4), ("c", 5)].into_iter().for_each(|(key, at)| set(store, key, at));
        vec![earlier, later]
    });
}

#[test]
fn a_snapshot_outlasts_appends_removals_and_a_clearing() {
    explore(|store| {
        store.writer(1).append(b"log", &[1; 640]).unwrap();
        store.writer(2).append(b"log", &[2; 16]).unwrap();
        set(store, "a", 2);
        let reader = read_elsewhere(store);
        store.writer(3).append(b"log", &[3; 16]).unwrap();
        store.writer(4).remove(b"a");
        set(store, "b", 5);
        store.writer(6).clear();
        store.writer(7).set(b"log", &[7; 640]).unwrap();
        vec![reader]
    });
}

fn stage(store: &mut Store, version: u8) -> Staging {
    let (mut staging, page) = (store.staging(), store.page(0).unwrap().id());
    let entry = (&b"a"[..], version.into(), &[version; GRAIN_BYTES][..]);
    store.stage(&mut staging, page, version.into(), [entry]).unwrap();
    staging
}

#[test]
fn pages_are_installed_beside_a_reader_and_abandoned_on_another_thread() {
    explore(|store| {
        set(store, "a", 1);
        let reader = read_elsewhere(store);
        // The snapshot goes with it because loom tries other orders only around what it sees.
        let abandoned = (stage(store, 2), store.snapshot());
        let abandoner = spawn(move || drop(abandoned));
        let staging = stage(store, 3);
        store.install(staging).unwrap();
        [("b", 4), ("c", 5)].into_iter().for_each(|(key, at)| set(store, key, at));
        vec![reader, abandoner]
    });
}

/// Every value reads back right here, and on x86 always would.
#[test]
#[should_panic(expected = "Causality violation")]
fn reusing_space_on_a_relaxed_signal_is_caught() {
    loom::model(|| {
        let shared = Arc::new((Watched::default(), AtomicBool::new(false)));
        let (arena, is_done) = &*shared;
        arena.grow(8);
        arena.write(0, &[1; 8]);
        let theirs = shared.clone();
        spawn(move || {
            theirs.0.read(0, &mut [0; 8]);
            theirs.1.store(true, Relaxed);
        });
        while !is_done.load(Relaxed) {
            loom::thread::yield_now();
        }
        arena.write(0, &[2; 8]);
    });
}
