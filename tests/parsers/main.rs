//! Each fuzz target's check, on its seeds and on damaged copies that are the same in every run.

#[path = "../../fuzz/src/targets/mod.rs"]
mod targets;

use std::panic::catch_unwind;

use recipe_core::Entropy;
use recipe_core::fuzzing::{Target, mutate};

use self::targets::{TARGETS, run};

const ROUNDS: u64 = 1000;

/// Whether a property held throughout, and the parser both accepted and refused.
fn holds(target: &Target) -> bool {
    let (name, seeds) = (target.name, (target.seeds)());
    assert!(!seeds.is_empty(), "{name} has no seed");
    assert!(seeds.iter().all(|seed| (target.check)(seed)), "{name} refuses a seed");
    let (mut accepted, mut refused) = (seeds.len(), 0);
    for (round, seed) in (0..ROUNDS).zip(seeds.iter().cycle()) {
        let dice = &mut Entropy::dangerous_from_seed(round);
        let input = (0..=dice.within(0..3)).fold(seed.clone(), |input, _| mutate(&input, dice));
        match catch_unwind(|| run(target, &input)) {
            Ok(true) => accepted += 1,
            Ok(false) => refused += 1,
            Err(_) => {
                eprintln!("{name} fails in round {round}, on b\"{}\"", input.escape_ascii());
                return false;
            }
        }
    }
    eprintln!("{name} accepted {accepted} inputs and refused {refused}");
    refused >= ROUNDS / 20
}

#[test]
fn every_parser_keeps_its_properties() {
    let failed: Vec<_> = TARGETS.iter().filter(|it| !holds(it)).map(|it| it.name).collect();
    assert!(failed.is_empty(), "{failed:?} failed");
}

#[test]
fn a_parser_that_reserves_what_its_input_claims_is_caught() {
    let check = |input: &[u8]| {
        let claimed = input.first_chunk().map_or(0, |&length| u32::from_le_bytes(length));
        std::hint::black_box(Vec::<u8>::with_capacity(claimed as usize >> 8)).capacity() == 0
    };
    assert!(!holds(&Target { name: "credulous", seeds: || vec![vec![0; 4]], check }));
}
