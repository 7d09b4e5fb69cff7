//! The keys and values that the benchmark stores, and how it recognises them again.
//!
//! A value is its key's number, a stamp that varies from write to write, and filler chosen by
//! both. So one `memcmp` tells a whole value from a torn, damaged or misdirected one, with no
//! record of what was written. It does not tell a stale value from a fresh one.

/// The start of every key that the benchmark touches, which keeps it away from real data.
pub const KEY_PREFIX: &str = "recipe-bench:";

const NUMBER_BYTES: usize = 8;
const KEY_BYTES: usize = KEY_PREFIX.len() + NUMBER_BYTES;
const STAMP_BYTES: usize = 4;
const HEADER_BYTES: usize = NUMBER_BYTES + STAMP_BYTES;
/// The header, and enough filler to vouch for it.
pub(crate) const MIN_VALUE_BYTES: usize = HEADER_BYTES + 4;
/// Fillers are windows on one text, at few enough offsets that the text stays in the cache.
const OFFSET_BITS: u32 = 12;

/// A key's number, in decimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key([u8; NUMBER_BYTES]);

impl Key {
    pub(crate) fn new(mut number: usize) -> Self {
        let mut digits = [0; NUMBER_BYTES];
        for digit in digits.iter_mut().rev() {
            *digit = b'0' + (number % 10) as u8;
            number /= 10;
        }
        Self(digits)
    }

    /// The key as the server sees it.
    pub(crate) fn name(self) -> [u8; KEY_BYTES] {
        let mut name = [0; KEY_BYTES];
        name[..KEY_PREFIX.len()].copy_from_slice(KEY_PREFIX.as_bytes());
        name[KEY_PREFIX.len()..].copy_from_slice(&self.0);
        name
    }
}

/// Writes and checks values of one size.
pub(crate) struct Values {
    filler_bytes: usize,
    text: Vec<u8>,
}

impl Values {
    pub(crate) fn new(value_bytes: usize) -> Self {
        let filler_bytes = value_bytes - HEADER_BYTES;
        let text = (0..filler_bytes + (1 << OFFSET_BITS))
            .map(|position| b'a' + (mix(position as u64) % 26) as u8)
            .collect();
        Self { filler_bytes, text }
    }

    /// Replaces the contents of `value`. The `noise` picks one of the key's many valid values.
    pub(crate) fn write(&self, key: Key, noise: u32, value: &mut Vec<u8>) {
        let stamp = noise.to_le_bytes().map(|byte| b'A' + byte % 16);
        value.clear();
        value.extend_from_slice(&key.0);
        value.extend_from_slice(&stamp);
        value.extend_from_slice(self.filler(key, stamp));
    }

    /// Whether [`write`](Self::write) could have made `value` for `key`.
    pub(crate) fn belongs_to(&self, key: Key, value: &[u8]) -> bool {
        value
            .strip_prefix(&key.0)
            .and_then(|rest| rest.split_first_chunk())
            .is_some_and(|(&stamp, filler)| filler == self.filler(key, stamp))
    }

    fn filler(&self, key: Key, stamp: [u8; STAMP_BYTES]) -> &[u8] {
        let hash = mix(mix(u64::from_le_bytes(key.0)) ^ u64::from(u32::from_le_bytes(stamp)));
        let offset = (hash >> (u64::BITS - OFFSET_BITS)) as usize;
        &self.text[offset..][..self.filler_bytes]
    }
}

/// A fixed hash, so that benchmarks which share a server accept each other's values.
fn mix(input: u64) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let product = input.wrapping_mul(GOLDEN_RATIO);
    (product ^ (product >> 32)).wrapping_mul(GOLDEN_RATIO)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(values: &Values, key: Key, noise: u32) -> Vec<u8> {
        let mut value = Vec::new();
        values.write(key, noise, &mut value);
        value
    }

    #[test]
    fn names_carry_the_prefix() {
        assert_eq!(&Key::new(1_234).name(), b"recipe-bench:00001234");
    }

    #[test]
    fn a_value_belongs_to_its_key_alone() {
        for size in [MIN_VALUE_BYTES, 256, 100_000] {
            let values = Values::new(size);
            let value = value(&values, Key::new(7), 1);
            assert_eq!(value.len(), size);
            assert!(values.belongs_to(Key::new(7), &value));
            assert!(!values.belongs_to(Key::new(8), &value));
        }
    }

    #[test]
    fn damaged_short_long_and_torn_values_are_refused() {
        let (values, key) = (Values::new(256), Key::new(7));
        let (old, new) = (value(&values, key, 1), value(&values, key, 2));
        for position in 0..old.len() {
            let mut damaged = old.clone();
            damaged[position] ^= 1;
            assert!(!values.belongs_to(key, &damaged));
            assert!(!values.belongs_to(key, &old[..position]));
        }
        assert!(!values.belongs_to(key, &[&old[..], b"a"].concat()));
        assert!(!values.belongs_to(key, &[&old[..128], &new[128..]].concat()));
    }
}
