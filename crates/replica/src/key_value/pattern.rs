//! Redis's glob patterns, matched without backtracking.
//!
//! A pattern is a row of steps, each of which takes one byte from a set, with stars between them.
//! Matching keeps a bit for each number of steps that the bytes so far can have made.

const BITS: usize = u64::BITS as usize;

pub(super) struct Pattern {
    steps: usize,
    /// For each byte, the steps that take it.
    takers: Vec<u64>,
    /// The steps that have a star before them. The end counts as a step.
    starred: Vec<u64>,
    reached: Vec<u64>,
    is_empty: bool,
}

fn has(bits: &[u64], number: usize) -> bool {
    bits[number / BITS] >> (number % BITS) & 1 == 1
}

/// Reads a class from after its `[`. One that is never closed ends with the pattern.
fn class(rest: &mut &[u8]) -> [bool; 256] {
    let is_negated = rest.first() == Some(&b'^');
    *rest = &rest[usize::from(is_negated)..];
    let mut takes = [is_negated; 256];
    loop {
        let (one, other, length) = match **rest {
            [b'\\', byte, ..] => (byte, byte, 2),
            [b']', ..] | [] => break,
            [one, b'-', other, ..] => (one, other, 3),
            [byte, ..] => (byte, byte, 1),
        };
        takes[one.min(other).into()..=one.max(other).into()].fill(!is_negated);
        *rest = &rest[length..];
    }
    rest.split_off_first();
    takes
}

impl Pattern {
    pub fn new(text: &[u8]) -> Self {
        let words = text.len() / BITS + 1;
        let (mut takers, mut starred) = (vec![0; 256 * words], vec![0; words]);
        let (mut rest, mut steps) = (text, 0);
        while let Some(&first) = rest.split_off_first() {
            let (word, bit) = (steps / BITS, 1 << (steps % BITS));
            let mut take = |byte: usize| takers[byte * words + word] |= bit;
            match first {
                b'*' => {
                    starred[word] |= bit;
                    continue;
                }
                b'?' => (0..256).for_each(take),
                b'[' => {
                    let takes = class(&mut rest);
                    (0..256).filter(|&byte| takes[byte]).for_each(take)
                }
                b'\\' => take(rest.split_off_first().map_or(first, |&escaped| escaped).into()),
                _ => take(first.into()),
            }
            steps += 1;
        }
        Pattern { steps, takers, starred, reached: vec![0; words], is_empty: text.is_empty() }
    }

    /// The most work that each byte of a key takes.
    pub fn cost_per_byte(&self) -> usize {
        self.reached.len()
    }

    pub fn matches(&mut self, key: &[u8]) -> bool {
        // In Redis, stars do not match an empty key. A lone star is no pattern at all.
        if key.is_empty() {
            return self.is_empty;
        }
        let (words, ends_in_star) = (self.reached.len(), has(&self.starred, self.steps));
        self.reached.fill(0);
        self.reached[0] = 1;
        for &byte in key {
            let takers = &self.takers[usize::from(byte) * words..][..words];
            let (mut carry, mut any) = (0, 0);
            for ((reached, takers), starred) in
                self.reached.iter_mut().zip(takers).zip(&self.starred)
            {
                let moving = *reached & takers;
                *reached = moving << 1 | carry | *reached & starred;
                (carry, any) = (moving >> (BITS - 1), any | *reached);
            }
            if any == 0 || ends_in_star && has(&self.reached, self.steps) {
                break;
            }
        }
        has(&self.reached, self.steps)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, key: &str) -> bool {
        Pattern::new(pattern.as_bytes()).matches(key.as_bytes())
    }

    #[test]
    fn it_matches_as_redis_does() {
        for (pattern, matching, other) in [
            ("h?llo", "hello", "hllo"),
            ("h*llo", "hllo", "hello!"),
            ("user:*", "user:", "user"),
            ("*a*b", "xaab", "xaba"),
            ("h[ae]llo", "hallo", "hillo"),
            ("h[^e]llo", "hallo", "hello"),
            ("[c-a]", "b", "d"),
            ("[\\]]", "]", "\\"),
            ("[ab", "b", "["),
            ("\\*", "*", "a"),
            ("a\\", "a\\", "a"),
            ("", "", "a"),
        ] {
            assert!(matches(pattern, matching) && !matches(pattern, other), "{pattern}");
        }
    }

    #[test]
    fn a_pattern_that_would_backtrack_for_ever_is_decided() {
        let (pattern, key) = ("a*".repeat(300) + "b", "a".repeat(10_000));
        assert!(!matches(&pattern, &key) && matches(&pattern, &(key + "b")));
        assert!(!matches(&pattern, &("a".repeat(299) + "b")));
    }
}
