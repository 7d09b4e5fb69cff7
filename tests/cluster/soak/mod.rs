//! Real processes under one fault after another, with the history checked and memory watched.
//!
//! A seed fixes the faults and the commands, but not how they meet in time.

mod clients;
mod keys;
mod lists;
mod memory;
mod nemesis;
mod site;

use std::time::{Duration, Instant};
use std::{env, thread};

use itertools::Itertools;
use recipe_core::{Entropy, ProtocolKind};
use recipe_replica::Limits;
use recipe_sim::{Observation, Op, Outcome, check_observations, check_transactions};

use self::clients::Clients;
use self::memory::Memory;
use self::nemesis::{FAULTS, Nemesis};
use self::site::Site;
use crate::protocols;

for_each_protocol!(one_fault_of_each_kind);

fn one_fault_of_each_kind(protocol: ProtocolKind) {
    println!("{}", soak(protocol, 1, Duration::ZERO));
}

#[test]
#[ignore = "takes 20 minutes"]
fn all_protocols_side_by_side() {
    let setting = |name| {
        let text = env::var(name).ok()?;
        Some(text.parse().unwrap_or_else(|_| panic!("{name} is {text:?}; give a whole number")))
    };
    let length = Duration::from_secs(setting("SOAK_SECONDS").unwrap_or(1200));
    let seed = setting("SOAK_SEED").unwrap_or_else(|| Entropy::from_system().within(0..1 << 32));
    println!("SOAK_SEED={seed} SOAK_SECONDS={}", length.as_secs());
    thread::scope(|scope| {
        for protocol in protocols::all() {
            let named = thread::Builder::new().name(protocol.name().into());
            let run = move || println!("{}", soak(protocol, seed, length));
            named.spawn_scoped(scope, run).unwrap();
        }
    });
}

/// Goes on until `length` has passed and each kind of fault has had its turn. Returns a summary.
fn soak(protocol: ProtocolKind, seed: u64, length: Duration) -> String {
    let (mut dice, origin) = (Entropy::dangerous_from_seed(seed), Instant::now());
    let mut site = Site::serving(protocol);
    let clients = Clients::start(protocol, site.endpoints(), origin, &mut dice);
    let (mut nemesis, mut memory) = (Nemesis::new(origin, dice), Memory::default());
    while origin.elapsed() < length || FAULTS.iter().any(|&fault| nemesis.count(fault) == 0) {
        // A kill hides a leak, so one process outlives the last two thirds.
        if !length.is_zero() && origin.elapsed() > length / 3 {
            nemesis.spare_a_seat();
        }
        nemesis.strike(&mut site, &clients);
        memory.sample(&site, nemesis.spared);
    }
    let ballast_bytes = clients.ballast_bytes();
    let (history, transactions) = clients.finish();
    let checkpoints = site.finish();

    check_observations(&history).unwrap_or_else(|violation| panic!("{violation}"));
    assert!(check_observations(&with_a_stale_read(&history)).is_err(), "the check is blind");
    check_transactions(&transactions).unwrap_or_else(|violation| panic!("{violation}"));
    if !protocol.registers() {
        assert!(
            check_transactions(&lists::with_a_stale_read(&transactions)).is_err(),
            "the check is blind"
        );
    }
    memory.check();
    let is_due = ballast_bytes > 2 * Limits::default().journal_bytes;
    assert!(checkpoints > 0 || !is_due, "no checkpoint followed {ballast_bytes} bytes");

    let faults = FAULTS.iter().map(|&fault| format!("{fault:?} {}", nemesis.count(fault)));
    format!(
        "{}: linearizable for {} s\n  faults: {}\n  slowest recovery: {:.1?}\n  history: {}; {} transactions\n  \
         disk: {} MiB of further writes, {checkpoints} checkpoints\n  memory: {memory}",
        protocol.name(),
        origin.elapsed().as_secs(),
        faults.format(", "),
        nemesis.slowest_recovery,
        tally(&history),
        transactions.len(),
        ballast_bytes >> 20,
    )
}

fn tally(history: &[Observation]) -> String {
    let (reads, writes): (Vec<_>, Vec<_>) =
        history.iter().partition(|seen| matches!(seen.op, Op::Get(_)));
    let done = |all: &[&Observation]| all.iter().filter(|seen| seen.outcome.is_ok()).count();
    let ended_in = |outcome| writes.iter().filter(|seen| seen.outcome == outcome).count();
    assert!(done(&reads) > 0 && done(&writes) > 0);
    format!(
        "{} reads and {} writes completed, {} writes unknown, {} refused",
        done(&reads),
        done(&writes),
        ended_in(Outcome::Unknown),
        ended_in(Outcome::TryAgain),
    )
}

/// The history, with one read changed to a value that had been overwritten before it was called.
fn with_a_stale_read(history: &[Observation]) -> Vec<Observation> {
    let sets = history.iter().filter_map(|seen| match (&seen.op, &seen.outcome) {
        (Op::Set(key, value), Outcome::Ok) => Some((key, value, seen)),
        _ => None,
    });
    let (key, stale, _) = sets
        .clone()
        .find(|&(key, _, old)| {
            sets.clone().any(|(other, _, new)| other == key && new.called_at > old.ended_at)
        })
        .expect("no value was overwritten");
    let mut corrupted = history.to_vec();
    let last_read = corrupted.iter_mut().rfind(|seen| seen.op == Op::get(key));
    last_read.unwrap().outcome = Outcome::value(stale);
    corrupted
}
