//! One check under libFuzzer, which `FUZZ_TARGET` names. `.ci/long fuzz` runs them all.
//!
//! With `FUZZ_SEEDS` set, it only writes each target's seeds into a directory under that one.

#![allow(unexpected_cfgs, reason = "cargo-fuzz sets `fuzzing`")]
#![cfg_attr(fuzzing, no_main)]

mod targets;

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, process};

use recipe_core::fuzzing::Target;

use self::targets::TARGETS;

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.into_iter().find(|target| target.name == name).unwrap_or_else(|| {
        eprintln!("set FUZZ_TARGET to one of: {}", TARGETS.map(|target| target.name).join(", "));
        process::exit(2)
    })
});

/// Runs once, before libFuzzer reads its corpus.
pub fn prepare() {
    let Some(corpus) = env::var_os("FUZZ_SEEDS") else {
        // This builds the target's fixtures, whose memory no input should be charged for.
        return (TARGET.seeds)().iter().for_each(|seed| assert!((TARGET.check)(seed)));
    };
    for target in TARGETS {
        let directory = Path::new(&corpus).join(target.name);
        fs::create_dir_all(&directory).unwrap();
        for (number, seed) in (target.seeds)().into_iter().enumerate() {
            fs::write(directory.join(format!("seed-{number}")), seed).unwrap();
        }
    }
    process::exit(0)
}

/// Runs for each input.
pub fn check(input: &[u8]) {
    targets::run(&TARGET, input);
}

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(init: prepare(), |input: &[u8]| check(input));
