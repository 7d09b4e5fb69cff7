//! What replicas keep on their hosts' disks and in their hosts' memory.

use std::num::NonZeroU64;
use std::ops::Range;

use recipe_core::store::StoreError;
use recipe_core::{ProtocolKind, Seat};
use recipe_replica::{Failure, FileKind, FileName, Limits};
use recipe_sim::{Cluster, Event, Op, Outcome, Process, Weather};

use crate::stage::{Stage, millis, raise, small_limits, start, start_with};

for_each_protocol!(
    no_nonce_repeats_after_restarts_rollbacks_and_retransmissions,
    a_flipped_swapped_or_restored_value_is_never_returned,
    a_value_that_changes_between_check_and_use_is_never_returned,
    the_scrub_finds_tampering_in_a_value_that_nobody_reads,
    power_loss_around_a_checkpoint_keeps_data_and_position_together,
    disk_use_levels_off_under_overwrites,
);

fn no_nonce_repeats_after_restarts_rollbacks_and_retransmissions(protocol: ProtocolKind) {
    let limits = Limits { frames_per_key: NonZeroU64::new(7).unwrap(), ..small_limits() };
    let (mut cluster, [a, b, _]) = start_with(protocol, limits);
    let old_disk = cluster.disk(b).clone();
    for round in 0..4 {
        cluster.set_weather(b, Weather { drop: 20, ..Weather::default() });
        (0..10).for_each(|n| cluster.write(b, "k", &format!("{round} {n:400}")));
        if round % 2 == 0 {
            cluster.crash(b)
        } else {
            cluster.cut_all_power()
        }
        *cluster.disk(b) = old_disk.clone();
        cluster.cold_start().unwrap();
        cluster.await_all_active();
    }
    cluster.write(a, "k", "last");
    let reach = cluster.reach();
    for event in
        [Event::Seal, Event::Retransmission, Event::Rekey, Event::Checkpoint, Event::ColdStart]
    {
        assert!(reach.count(event) > 0, "{event} was not reached");
    }
    cluster.assert_all_hold("k", "last");
}

const VALUE_BYTES: usize = 64;

fn value(letter: &str) -> String {
    letter.repeat(VALUE_BYTES)
}

fn arena(cluster: &mut Cluster, seat: Seat) -> Vec<u8> {
    let mut copy = Vec::new();
    cluster.alter_arena(seat, |bytes| copy = bytes.to_vec());
    copy
}

/// Writes a value, and returns where in a seat's arena it landed.
fn place(cluster: &mut Cluster, seat: Seat, key: &str, letter: &str) -> Range<usize> {
    let before = arena(cluster, seat);
    cluster.write(seat, key, &value(letter));
    cluster.rest();
    let after = arena(cluster, seat);
    let is_new = |&at: &usize| after[at] != before.get(at).copied().unwrap_or(0);
    let start = (0..after.len()).find(is_new).expect("the arena has changed");
    start..start + VALUE_BYTES
}

#[track_caller]
fn assert_stops_and_rejoins(cluster: &mut Cluster, seat: Seat, process: Process, letter: &str) {
    assert_eq!(cluster.failure_of(process), Some(&Failure::Store(StoreError::Tampered)));
    cluster.restart(seat);
    cluster.assert_all_hold("k", &value(letter));
}

fn a_flipped_swapped_or_restored_value_is_never_returned(protocol: ProtocolKind) {
    for attack in ["flip", "swap", "restore"] {
        let (mut cluster, [_, b, _]) = start(protocol);
        let process = cluster.process(b).unwrap();
        let other = place(&mut cluster, b, "other", "o");
        let first = place(&mut cluster, b, "k", "1");
        let sealed_first = arena(&mut cluster, b)[first].to_vec();
        let second = place(&mut cluster, b, "k", "2");
        cluster.alter_arena(b, |bytes| match attack {
            "flip" => bytes[second.start] ^= 1,
            "swap" => other.zip(second).for_each(|(one, another)| bytes.swap(one, another)),
            _ => bytes[second].copy_from_slice(&sealed_first),
        });
        assert!(!cluster.call(b, Op::get("k")).is_ok(), "after a {attack}");
        assert_stops_and_rejoins(&mut cluster, b, process, "2");
    }
}

fn a_value_that_changes_between_check_and_use_is_never_returned(protocol: ProtocolKind) {
    let (mut cluster, [_, b, _]) = start(protocol);
    let process = cluster.process(b).unwrap();
    cluster.write(b, "k", &value("v"));
    cluster.rest();
    cluster.spoil_arena_after_reads(b);
    assert_eq!(cluster.call(b, Op::get("k")), Outcome::Value(value("v")));
    assert!(!cluster.call(b, Op::get("k")).is_ok());
    assert_stops_and_rejoins(&mut cluster, b, process, "v");
}

fn the_scrub_finds_tampering_in_a_value_that_nobody_reads(protocol: ProtocolKind) {
    let limits = Limits { scrub_pause: millis(3000), ..Limits::default() };
    let (mut cluster, [_, b, _]) = start_with(protocol, limits);
    let process = cluster.process(b).unwrap();
    cluster.insist(b, Op::Fill(2000));
    cluster.rest();
    let sealed = place(&mut cluster, b, "k", "v");
    cluster.alter_arena(b, |bytes| bytes[sealed.start] ^= 1);
    cluster.run_for(2 * limits.scrub_pause);
    assert_eq!(cluster.reach().count(Event::Read), 0);
    assert_stops_and_rejoins(&mut cluster, b, process, "v");
}

fn has_draft(files: &[FileName]) -> bool {
    files.iter().any(|file| file.kind == FileKind::Draft)
}

fn has_untrimmed_journal(files: &[FileName]) -> bool {
    let checkpoint = files.iter().rfind(|file| file.kind == FileKind::Checkpoint);
    files.iter().any(|file| file.kind == FileKind::Journal && Some(file) < checkpoint)
}

fn power_loss_around_a_checkpoint_keeps_data_and_position_together(protocol: ProtocolKind) {
    let (mut cluster, [a, b, _]) = start_with(protocol, small_limits());
    let mut tickets = Vec::new();
    for is_moment in [has_draft, has_untrimmed_journal].repeat(4) {
        let mut sent = cluster.send(a, raise(protocol, "n", tickets.len() + 1));
        tickets.push(sent);
        cluster.until_just("b's disk is at that moment", |cluster| {
            if cluster.outcome(sent).is_some() {
                sent = cluster.send(a, raise(protocol, "n", tickets.len() + 1));
                tickets.push(sent);
            }
            is_moment(&cluster.disk(b).files())
        });
        cluster.cut_all_power();
        cluster.cold_start().unwrap();

        // An increment that was replayed or skipped shows in the count, or in the digests.
        let Outcome::Value(count) = cluster.insist(b, Op::get("n")) else { panic!("n is gone") };
        let acknowledged = (1..).zip(&tickets).filter(|&(_, &ticket)| cluster.wait(ticket).is_ok());
        let least = match protocol.registers() {
            true => acknowledged.last().map_or(0, |(count, _)| count),
            false => acknowledged.count(),
        };
        assert!((least..=tickets.len()).contains(&count.parse().unwrap()));
        cluster.assert_all_hold("n", &count);
    }
}

fn disk_use_levels_off_under_overwrites(protocol: ProtocolKind) {
    const WRITES: usize = 400;
    const BYTES: usize = 500;
    let (mut cluster, [a, b, _]) = start_with(protocol, small_limits());
    let [early, _, late] = [(); 3].map(|()| {
        let sizes = (0..WRITES).map(|n| {
            cluster.write(a, &format!("k{}", n % 20), &format!("{n:BYTES$}"));
            cluster.disk(b).bytes()
        });
        sizes.max().unwrap()
    });
    assert!(late <= early + early / 4 && late < WRITES * BYTES / 2, "{early}, and then {late}");
    cluster.assert_guarantees();
}
