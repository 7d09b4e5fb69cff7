//! More than f faults, of the kinds that the owner or a seat can see: two generations side by side, and all
//! disks rolled back. The history forks in these, so the simulator's own checks are kept out of it.

use recipe_core::{ProtocolKind, Seat};
use recipe_replica::SeatState;
use recipe_replica::owner::{Progress, Refusal};
use recipe_sim::{Cluster, Lane, Op, Process};

use crate::stage::{OWNER, Stage, millis, start};

for_each_protocol!(
    a_generation_that_began_from_less_than_was_committed_is_refused,
    a_seat_that_was_left_out_stops_when_it_meets_one_that_was_not,
    a_rollback_of_writes_that_had_not_settled_is_refused[abd],
    a_generation_that_began_without_writes_that_had_not_settled_is_refused[abd],
);

fn refusal(cluster: &Cluster) -> Option<Refusal> {
    match cluster.owner_progress()? {
        Progress::Refused(refusal) => Some(refusal),
        _ => None,
    }
}

/// Has these hosts hide their replicas, and show twins in their places, until the owner has begun a
/// generation at `honest` alone. Returns the twins.
fn begin_with_twins(
    cluster: &mut Cluster,
    hosts: &[Seat],
    honest: Seat,
    without: &[Seat],
) -> Vec<Process> {
    let generation = cluster.of(honest).generation;
    hosts.iter().for_each(|&seat| cluster.pause(seat));
    let twins: Vec<_> = hosts.iter().map(|&seat| cluster.start_twin(seat)).collect();
    cluster.start_owner(without);
    let has_read_disk = |cluster: &Cluster, twin| cluster.status_of(twin).unwrap().applied > 0;
    // The owner gives them the secrets, but cannot start without the honest seat.
    cluster.lose(move |frame| frame.to == honest.number());
    cluster.until("the twins have read their disks", |it| {
        twins.iter().all(|&twin| has_read_disk(it, twin))
    });
    // From now on the order to begin is the owner's only long message.
    cluster.lose(move |frame| {
        (frame.from, frame.lane) == (OWNER, Lane::Control)
            && frame.to != honest.number()
            && frame.bytes.len() > 200
    });
    cluster.isolate(honest);
    cluster.until("a generation begins", |cluster| cluster.of(honest).generation > generation);
    cluster.run_for(millis(100));
    twins
}

fn a_generation_that_began_from_less_than_was_committed_is_refused(protocol: ProtocolKind) {
    for is_watched in [true, false] {
        let (mut cluster, [a, b, c]) = start(protocol);
        cluster.write(a, "k", "before");
        cluster.rest();
        let twins = begin_with_twins(&mut cluster, &[a, b], c, &[]);
        twins.into_iter().for_each(|twin| cluster.kill(twin));
        cluster.crash(c);
        if !is_watched {
            cluster.stop_owner();
        }
        cluster.run_for(millis(10));
        [a, b].into_iter().for_each(|seat| cluster.resume_unaware(seat));
        (0..20).for_each(|_| _ = cluster.insist(a, Op::unchecked("SET forked 1")));
        cluster.run_for(millis(5000));
        if is_watched {
            assert!(matches!(refusal(&cluster), Some(Refusal::Superseded { .. })));
        }

        cluster.cut_all_power();
        assert!(matches!(cluster.cold_start(), Err(Refusal::Fork { .. })));
        // Without the disk of the generation that acknowledged nothing, the cluster has all its writes.
        cluster.wipe(c);
        cluster.cold_start().unwrap();
        assert_eq!(cluster.insist(c, Op::unchecked("STRLEN forked")).to_string(), ":1");
    }
}

fn a_seat_that_was_left_out_stops_when_it_meets_one_that_was_not(protocol: ProtocolKind) {
    let (mut cluster, [host, honest, left_out]) = start(protocol);
    cluster.write(host, "k", "before");
    cluster.rest();
    cluster.pause(left_out);
    let twins = begin_with_twins(&mut cluster, &[host], honest, &[left_out]);
    cluster.stop_owner();
    twins.into_iter().for_each(|twin| cluster.kill(twin));
    cluster.crash(honest);
    cluster.run_for(millis(10));
    [host, left_out].into_iter().for_each(|seat| cluster.resume_unaware(seat));
    cluster.insist(left_out, Op::unchecked("SET forked 1"));

    // After a restart it knows no view, and only its log tells of the later generation.
    cluster.heal_network();
    cluster.restart(honest);
    cluster.until("the old generation stops", |it| it.of(left_out).state == SeatState::Waiting);
    cluster.run_for(millis(3000));
    for seat in [honest, left_out] {
        assert!(!cluster.call(seat, Op::unchecked("SET forked 2")).is_ok());
    }
}

/// Rolls all disks back by a write that the owner has seen acknowledged, but not settled. Returns its seat.
fn lose_unsettled_write(cluster: &mut Cluster, seats @ [a, b, c]: [Seat; 3]) -> Seat {
    cluster.start_owner(&[]);
    // One seat's silence keeps all writes from settling.
    let silent = c.number();
    cluster.lose(move |frame| {
        frame.lane == Lane::Protocol && frame.from == silent && frame.to != OWNER
    });
    cluster.call(b, Op::unchecked("SET first 1"));
    let (disks, applied) = (seats.map(|seat| cluster.disk(seat).clone()), cluster.of(a).applied);
    assert!(cluster.call(a, Op::unchecked("SET second 1")).is_ok());
    cluster.run_for(millis(1500));
    assert_eq!(cluster.of(a).applied, applied);

    cluster.stop_owner();
    cluster.cut_all_power();
    seats.into_iter().zip(disks).for_each(|(seat, disk)| *cluster.disk(seat) = disk);
    a
}

fn a_rollback_of_writes_that_had_not_settled_is_refused(protocol: ProtocolKind) {
    let (mut cluster, seats) = start(protocol);
    let writer = lose_unsettled_write(&mut cluster, seats);
    assert_eq!(cluster.cold_start(), Err(Refusal::MissingWrites(writer)));
}

fn a_generation_that_began_without_writes_that_had_not_settled_is_refused(protocol: ProtocolKind) {
    let (mut cluster, seats) = start(protocol);
    let old_copy = cluster.owner_files().clone();
    lose_unsettled_write(&mut cluster, seats);
    let current = std::mem::replace(cluster.owner_files(), old_copy);
    cluster.cold_start().unwrap();
    cluster.stop_owner();
    *cluster.owner_files() = current;
    cluster.start_owner(&[]);
    cluster.until("the owner objects", |it| matches!(refusal(it), Some(Refusal::Fork { .. })));
}
