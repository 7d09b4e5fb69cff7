//! The check of `SCAN`'s patterns.

use std::collections::BTreeSet;

use recipe_client::Frame;
use recipe_core::Command;
use recipe_core::fuzzing::{Target, join, records, store};

use super::service::{frames, run};

/// The first record is a pattern, and the others are keys. A scan finds those that a plain matcher does.
pub const PATTERN: Target = Target { name: "pattern", seeds, check };

fn seeds() -> Vec<Vec<u8>> {
    // Past 64 steps, the matcher's state takes more than one word.
    let long = [format!("{}*?b", "a".repeat(62)), "a".repeat(66) + "b", "a".repeat(62) + "b"];
    let short = ["h?l*[a-c\\]][^x]\\*", "hello]y*", "helax*", ""];
    vec![join(long), join(short), join(["*a*[b", "xaab", "xaba"])]
}

/// Whether the step that `pattern` starts with takes `byte`, and what follows that step.
fn step(pattern: &[u8], byte: u8) -> Option<(bool, &[u8])> {
    let (is_negated, mut class) = match pattern {
        [] => return None,
        [b'[', b'^', class @ ..] => (true, class),
        [b'[', class @ ..] => (false, class),
        [b'?', rest @ ..] => return Some((true, rest)),
        [b'\\', wanted, rest @ ..] | [wanted, rest @ ..] => return Some((*wanted == byte, rest)),
    };
    let mut is_listed = false;
    loop {
        let (one, other, rest) = match class {
            [b'\\', only, rest @ ..] => (only, only, rest),
            [b']', rest @ ..] | rest @ [] => return Some((is_listed != is_negated, rest)),
            [one, b'-', other, rest @ ..] => (one, other, rest),
            [only, rest @ ..] => (only, only, rest),
        };
        (is_listed, class) =
            (is_listed || (one.min(other)..=one.max(other)).contains(&&byte), rest);
    }
}

/// On a mismatch, the latest star takes one more byte.
fn matches(mut pattern: &[u8], mut key: &[u8]) -> bool {
    if key.is_empty() {
        return matches!(pattern, b"" | b"*");
    }
    let mut star = None;
    loop {
        if let [b'*', rest @ ..] = pattern {
            (pattern, star) = (rest, Some((rest, key)));
            continue;
        }
        let Some((&byte, following)) = key.split_first() else { return pattern.is_empty() };
        match (step(pattern, byte), star) {
            (Some((true, rest)), _) => (pattern, key) = (rest, following),
            (_, Some((rest, [_, later @ ..]))) => {
                (pattern, key, star) = (rest, later, Some((rest, later)))
            }
            _ => return false,
        }
    }
}

fn check(input: &[u8]) -> bool {
    let (mut records, mut store) = (records(input), store());
    let pattern = records.next().unwrap_or_default();
    let keys: BTreeSet<_> = records.take(8).collect();
    keys.iter().for_each(|key| store.writer(1).set(key, b"").unwrap());
    let scan = Command::encode(&[b"SCAN", b"0", b"MATCH", pattern]);
    let reply = run(Command::all_in(&scan).next().unwrap(), &mut store, 2);
    let frames = frames(&reply);
    let [_, Frame::Bulk(b"0"), _, found @ ..] = &frames[..] else { return false };
    let expected: Vec<_> = keys.into_iter().filter(|key| matches(pattern, key)).collect();
    assert_eq!(found.len(), expected.len());
    assert!(expected.iter().all(|key| found.contains(&Frame::Bulk(key))));
    !found.is_empty()
}
