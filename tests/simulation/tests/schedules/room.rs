//! Hosts that try to take the other seats past their room or their memory.

use recipe_core::ProtocolKind;
use recipe_replica::{Capacity, Limits};
use recipe_sim::{Lane, Op, Outcome};

use crate::stage::{Stage, millis, small_limits, start_with};

for_each_protocol!(
    a_host_that_claims_much_room_cannot_overfill_the_others,
    a_seat_that_never_catches_up_costs_the_others_a_bounded_log,
);

fn a_host_that_claims_much_room_cannot_overfill_the_others(protocol: ProtocolKind) {
    let capacity = Capacity { store_bytes: 200_000, index_bytes: 200_000 };
    // The host either stops hearing its peers' reports, or has all the writes queue up at once.
    for is_deaf in [true, false] {
        let (mut cluster, [a, _, c]) =
            start_with(protocol, Limits { capacity, message_bytes: 3000, ..Limits::default() });
        cluster.host_files(c).capacity = Some(Capacity::UNLIMITED);
        cluster.restart(c);
        cluster.await_all_active();
        let write = |key: usize| Op::unchecked(&format!("SET {key} {}", ".".repeat(3000)));
        let outcomes: Vec<_> = if is_deaf {
            // Acknowledgements are shorter than reports.
            let host = c.number();
            cluster.lose(move |frame| {
                frame.to == host && frame.lane == Lane::Control && frame.bytes.len() > 120
            });
            cluster.run_for(millis(11_000));
            (0..200).map(|key| cluster.call(c, write(key))).collect()
        } else {
            let tickets: Vec<_> = (0..200).map(|key| cluster.send(c, write(key))).collect();
            tickets.into_iter().map(|ticket| cluster.wait(ticket)).collect()
        };
        cluster.heal_network();
        cluster.rest();
        let is_refusal =
            |outcome: &Outcome| matches!(outcome, Outcome::Raw(text) if text.starts_with("-OOM"));
        assert!(outcomes.iter().any(is_refusal), "{outcomes:?}");
        let percent = cluster.of(a).store_percent;
        assert!((100..=103).contains(&percent), "{percent}%");
    }
}

fn a_seat_that_never_catches_up_costs_the_others_a_bounded_log(protocol: ProtocolKind) {
    let limits = Limits { catch_up_log_bytes: 40_000, ..small_limits() };
    let (mut cluster, [a, b, c]) = start_with(protocol, limits);
    cluster.write(a, "k", "v");
    cluster.lose(move |frame| frame.lane == Lane::Bulk && frame.to == c.number());
    cluster.wipe(c);
    let value = ".".repeat(3000);
    (0..400).for_each(|key| cluster.write(a, &(key % 200).to_string(), &value));
    cluster.run_for(millis(500));
    for seat in [a, b] {
        let buffered = cluster.buffered_bytes(seat).unwrap();
        assert!(buffered < 2 * limits.catch_up_log_bytes, "seat {seat} buffers {buffered} bytes");
    }
    cluster.heal_network();
    cluster.assert_all_hold("k", "v");
}
