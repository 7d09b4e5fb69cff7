//! A seat that has fallen behind returns by state transfer, and serves only once it has caught up.

use recipe_core::{ProtocolKind, Seat};
use recipe_sim::{Cluster, Lane, Op, Outcome, Settings, Weather};

use crate::stage::{Meter, Stage, is_active, millis, small_limits, start, start_as, start_with};

for_each_protocol!(
    a_restarted_seat_never_reads_a_key_as_empty,
    a_paused_seat_costs_bounded_memory_and_returns_by_state_transfer,
    a_transfer_that_outlasts_every_timeout_completes,
    one_value_that_outlasts_every_timeout_arrives[raft],
    a_transfer_starts_again_when_its_receiver_dies_halfway,
    a_seat_with_its_own_disk_fetches_far_less_than_a_wiped_one,
    a_seat_rejoins_from_a_survivor_when_the_tail_dies_under_its_transfer,
);

const FILLERS: usize = 6000;
/// Less than the fillers take.
const STORE_BYTES: usize = 30 * FILLERS;

/// A cluster whose store is far larger than the log that it keeps.
fn start_filled(protocol: ProtocolKind) -> (Cluster, [Seat; 3]) {
    let (mut cluster, seats) = start_with(protocol, small_limits());
    fill(&mut cluster, seats[0]);
    (cluster, seats)
}

fn fill(cluster: &mut Cluster, seat: Seat) {
    cluster.insist(seat, Op::Fill(FILLERS));
    // Enough to push that entry out of the log, or replaying it would do for a transfer.
    cluster.write(seat, "k", &"-".repeat(2000));
    cluster.write(seat, "k", "v");
    cluster.run_for(millis(1000));
}

fn ration_transfer(cluster: &mut Cluster, to: Seat, allowance: usize) -> Meter {
    cluster.ration(allowance, move |frame| frame.lane == Lane::Bulk && frame.to == to.number())
}

fn a_restarted_seat_never_reads_a_key_as_empty(protocol: ProtocolKind) {
    let (mut cluster, [_, _, c]) = start_filled(protocol);
    let withheld = ration_transfer(&mut cluster, c, 0);
    cluster.wipe(c);
    let mut reads = Vec::new();
    for turn in 0..100 {
        if turn == 50 {
            assert!(withheld.get() > 0 && cluster.of(c).keys == 0);
            cluster.heal_network();
        }
        reads.push(cluster.send(c, Op::get("k")));
        cluster.run_for(millis(20));
    }
    let outcomes: Vec<_> = reads.into_iter().map(|read| cluster.wait(read)).collect();
    assert!(outcomes.contains(&Outcome::value("v")) && !outcomes.contains(&Outcome::Nil));
    cluster.assert_all_hold("k", "v");
}

fn a_paused_seat_costs_bounded_memory_and_returns_by_state_transfer(protocol: ProtocolKind) {
    let limits = small_limits();
    let (mut cluster, [a, b, c]) = start_with(protocol, limits);
    cluster.pause(c);
    let value = "v".repeat(limits.log_bytes / 10);
    for _ in 0..500 {
        cluster.write(a, "k", &value);
        for seat in [a, b] {
            let buffered = cluster.buffered_bytes(seat).unwrap();
            assert!(buffered < 5 * limits.log_bytes, "seat {seat} buffers {buffered} bytes");
        }
    }
    cluster.resume(c);
    cluster.assert_all_hold("k", &value);
    assert!(cluster.of(c).counters.page_transfers > 0);
}

fn a_transfer_that_outlasts_every_timeout_completes(protocol: ProtocolKind) {
    let (mut cluster, [a, _, c]) = start_filled(protocol);
    let slow = Weather { delay: 100, longest_delay: millis(250), ..Weather::default() };
    cluster.set_weather(c, slow);
    let fetched = ration_transfer(&mut cluster, c, usize::MAX);
    cluster.wipe(c);
    cluster.until("the transfer begins", |_| fetched.get() > 0);
    let began_at = cluster.now();
    cluster.until("it completes", |cluster| {
        cluster.write(a, "busy", "1");
        cluster.run_for(millis(100));
        cluster.of(c).counters.page_transfers > 0
    });
    assert!(cluster.now() - began_at > small_limits().request_timeout, "it was quick");
    cluster.heal_network();
    cluster.assert_all_hold("k", "v");
}

fn one_value_that_outlasts_every_timeout_arrives(protocol: ProtocolKind) {
    let (mut cluster, [a, _, c]) = start(protocol);
    cluster.crash(c);
    cluster.write(a, "large", &"v".repeat(4 << 20));
    cluster.write(a, "k", "v");
    let sent = ration_transfer(&mut cluster, c, 300_000);
    cluster.restart(c);
    // A link of 6 Mbit/s, which drops what exceeds that.
    let is_through = (0..300).any(|_| {
        sent.set(0);
        cluster.run_for(millis(400));
        is_active(cluster.status(c))
    });
    assert!(is_through, "{:?}", cluster.describe());
    cluster.heal_network();
    cluster.assert_all_hold("k", "v");
}

fn a_transfer_starts_again_when_its_receiver_dies_halfway(protocol: ProtocolKind) {
    let (mut cluster, [_, _, c]) = start_filled(protocol);
    let fetched = ration_transfer(&mut cluster, c, usize::MAX);
    cluster.wipe(c);
    cluster.until_just("it is halfway", |_| fetched.get() > STORE_BYTES / 2);
    assert!(cluster.of(c).counters.page_transfers == 0 && !is_active(cluster.status(c)));
    cluster.cut_power(c);
    cluster.restart(c);
    cluster.assert_all_hold("k", "v");
    assert_eq!(cluster.of(c).counters.page_transfers, 1);
}

fn a_seat_with_its_own_disk_fetches_far_less_than_a_wiped_one(protocol: ProtocolKind) {
    let [kept, wiped] = [false, true].map(|is_wiped| {
        let (mut cluster, [a, _, c]) = start_filled(protocol);
        cluster.crash(c);
        // More than the log keeps, so that pages have to move.
        (0..40).for_each(|_| cluster.write(a, "hot", &"h".repeat(2000)));
        cluster.run_for(millis(2000));
        let fetched = ration_transfer(&mut cluster, c, usize::MAX);
        if is_wiped {
            cluster.wipe(c)
        } else {
            _ = cluster.restart(c)
        }
        cluster.assert_all_hold("k", "v");
        assert!(cluster.of(c).counters.page_transfers > 0);
        fetched.get()
    });
    assert!(wiped > STORE_BYTES && kept < wiped / 5, "{kept} bytes against {wiped}");
}

fn a_seat_rejoins_from_a_survivor_when_the_tail_dies_under_its_transfer(protocol: ProtocolKind) {
    lose_the_tail_under_a_transfer::<3>(protocol);
    lose_the_tail_under_a_transfer::<5>(protocol);
}

fn lose_the_tail_under_a_transfer<const N: usize>(protocol: ProtocolKind) {
    let settings = Settings { limits: small_limits(), ..Settings::default() };
    let (mut cluster, seats) = start_as::<N>(protocol, settings);
    let [head, rejoiner, tail] = [seats[0], seats[1], seats[N - 1]];
    cluster.isolate(rejoiner);
    cluster.await_next_view(head);
    fill(&mut cluster, head);
    (0..40).for_each(|_| cluster.write(head, "hot", &"h".repeat(2000)));
    // Three seats cannot spare its vote as well as the tail's.
    if N > 3 {
        cluster.wipe(rejoiner);
    }

    cluster.heal_network();
    let from_tail = Meter::default();
    let fetched = from_tail.clone();
    cluster.filter_frames(move |frame| {
        (frame.lane, frame.to) != (Lane::Bulk, rejoiner.number())
            || frame.from == tail.number()
                && fetched.replace(fetched.get() + frame.bytes.len()) < STORE_BYTES / 2
    });
    cluster.until("it is halfway", |_| from_tail.get() > STORE_BYTES / 2);
    assert!(cluster.is_blank(rejoiner));
    cluster.crash(tail);
    cluster.heal_network();

    cluster.until("it is active", |cluster| {
        is_active(cluster.status(rejoiner)) && cluster.of(rejoiner).counters.page_transfers > 0
    });
    assert_eq!(cluster.insist(rejoiner, Op::get("k")), Outcome::value("v"));
    cluster.write(rejoiner, "k", "repaired");
    cluster.restart(tail);
    cluster.assert_all_hold("k", "repaired");
}
