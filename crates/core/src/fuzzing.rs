//! What the checks of Recipe's parsers share. This is for its own tests and fuzz targets.

use std::sync::Mutex;

use crate::Entropy;
use crate::cipher::Secret;
use crate::store::{Arena, Contents, Store};

/// Unlike lengths, it still divides an input into [records] after bytes are inserted.
const SEPARATOR: &[u8] = b"\n--\n";

/// One parser's check.
#[derive(Clone, Copy)]
pub struct Target {
    /// Names it, and its corpus.
    pub name: &'static str,
    /// Inputs that it accepts.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Panics if a property fails, and returns whether the parser accepted the input.
    pub check: fn(&[u8]) -> bool,
}

/// An input as a row of frames, packets or the like.
pub fn records(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(input);
    std::iter::from_fn(move || {
        let bytes = rest?;
        let end = bytes.windows(SEPARATOR.len()).position(|window| window == SEPARATOR);
        rest = end.map(|end| &bytes[end + SEPARATOR.len()..]);
        Some(&bytes[..end.unwrap_or(bytes.len())])
    })
}

/// The input that has these [records].
pub fn join(records: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    records.into_iter().map(|it| it.as_ref().to_vec()).collect::<Vec<_>>().join(SEPARATOR)
}

/// An input whose first byte makes a [choice].
pub fn choose(choice: usize, rest: &[u8]) -> Vec<u8> {
    [&[choice as u8], rest].concat()
}

/// Which of so many cases an input asks for, and the rest of it.
pub fn choice(input: &[u8], cases: usize) -> (usize, &[u8]) {
    input.split_first().map_or((0, input), |(&first, rest)| (usize::from(first) % cases, rest))
}

/// An input as reads of uneven lengths, which follow from its bytes.
pub fn reads(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let longest = 1 << (input.len() % 9);
    std::iter::from_fn(move || {
        let length = 1 + (usize::from(*input.first()?) ^ input.len()) % longest;
        input.split_off(..length.min(input.len()))
    })
}

/// A copy of `bytes` with one kind of damage.
pub fn mutate(bytes: &[u8], dice: &mut Entropy) -> Vec<u8> {
    let mut below = |end: usize| dice.within(0..end as u64) as usize;
    // Headers, claims and most lengths are near the start.
    let reach = if below(2) == 0 { bytes.len() } else { bytes.len().min(1_300) };
    let at = below(reach);
    let span = at..bytes.len().min(at + 1 + below(40));
    let byte = at..bytes.len().min(at + 1);
    let (old, new) = match below(12) {
        0 => (at..bytes.len(), Vec::new()),
        1 => (span, Vec::new()),
        2 => (at..at, vec![below(256) as u8]),
        3 => (span.clone(), vec![0xff; span.len()]),
        4 => (span.clone(), span.map(|_| below(256) as u8).collect()),
        5 => (at..at, bytes[below(bytes.len())..].iter().copied().take(below(200)).collect()),
        // The greatest number, in postcard and in decimal.
        6 => (byte, [&[0xff; 9][..], &[1]].concat()),
        7 => (byte, u64::MAX.to_string().into()),
        8 => (byte, vec![below(4) as u8]),
        _ => (byte.clone(), bytes[byte].iter().map(|byte| byte ^ 1 << below(8)).collect()),
    };
    [&bytes[..old.start], &new, &bytes[old.end..]].concat()
}

/// An arena that is far quicker to make than a mapped one, and its size counts as allocated.
#[derive(Default)]
pub struct HeapArena(Mutex<Vec<u8>>);

impl Arena for HeapArena {
    fn grow(&self, bytes: u64) -> bool {
        self.0.lock().unwrap().resize(bytes as usize, 0);
        true
    }

    fn read(&self, offset: u64, into: &mut [u8]) {
        into.copy_from_slice(&self.0.lock().unwrap()[offset as usize..][..into.len()]);
    }

    fn write(&self, offset: u64, from: &[u8]) {
        self.0.lock().unwrap()[offset as usize..][..from.len()].copy_from_slice(from);
    }
}

/// An empty store, which is the same each time.
pub fn store() -> Store {
    store_over(HeapArena::default())
}

/// The same over any arena.
pub fn store_over(arena: impl Arena + 'static) -> Store {
    let entropy = &mut Entropy::dangerous_from_seed(0);
    Store::new(Box::new(arena), &Secret::generate(entropy), entropy)
}

/// Each key with its version and value, in order. Panics unless lookups and counts agree with that.
pub fn listing(store: &Contents) -> Vec<(Vec<u8>, u64, Vec<u8>)> {
    let entries = store.pages().flat_map(|page| page.entries());
    let mut listed: Vec<_> =
        entries.map(|(key, it)| (key.to_vec(), it.version(), it.to_vec().unwrap())).collect();
    listed.sort();
    assert!(listed.iter().all(|(key, version, _)| store.version_of(key) == *version));
    assert!(listed.iter().all(|(key, _, value)| store.get(key).unwrap().size() == value.len()));
    let bytes: usize = listed.iter().map(|(key, _, value)| key.len() + value.len()).sum();
    assert_eq!((store.key_count(), store.payload_bytes()), (listed.len() as u64, bytes as u64));
    listed
}
