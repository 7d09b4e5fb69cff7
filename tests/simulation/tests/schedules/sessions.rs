//! A session's write takes effect once, at whichever seats and however often it is sent.

use std::time::Duration;

use recipe_core::{Entropy, ProtocolKind, Seat};
use recipe_sim::{Cluster, Op, Outcome, Settings, Ticket};

use crate::stage::{Stage, small_limits, start_as, start_with};
use crate::transactions::misbehave;

for_each_protocol!(
    a_repeat_gets_its_first_reply_after_transfers_and_cold_starts [raft, chain, allconcur],
    increments_count_once_under_hostile_hosts [raft, chain, allconcur],
);

fn open(cluster: &mut Cluster, seat: Seat) -> String {
    cluster.insist(seat, Op::unchecked("RECIPE.OPEN")).to_string()[1..].into()
}

/// Sends an increment as the session's command `number`.
fn increment(cluster: &mut Cluster, seat: Seat, session: &str, number: u64) -> Ticket {
    let lines = [&format!("RECIPE.NUMBER {session} {number} {number} WRITES"), "INCR n"];
    cluster.send_to(cluster.process(seat).unwrap(), lines.map(Op::unchecked))[1]
}

fn a_repeat_gets_its_first_reply_after_transfers_and_cold_starts(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start_with(protocol, small_limits());
    let (session, once) = (open(&mut cluster, a), Outcome::Raw(":1".into()));
    cluster.crash(c);
    cluster.write(b, "k", "v");
    // That leaves a's connection numbered, so all else goes through b.
    let first = increment(&mut cluster, a, &session, 0);
    assert_eq!(cluster.wait(first), once);
    (0..40).for_each(|_| cluster.write(b, "hot", &"h".repeat(2000)));
    cluster.wipe(c);
    cluster.rest();
    assert!(cluster.of(c).counters.page_transfers > 0 && cluster.of(b).counters.checkpoints > 0);
    for _ in 0..2 {
        for seat in [a, b, c] {
            let repeat = increment(&mut cluster, seat, &session, 0);
            assert_eq!(cluster.wait(repeat), once);
        }
        cluster.cut_all_power();
        cluster.cold_start().unwrap();
        cluster.rest();
    }
    cluster.assert_all_hold("k", "v");
}

fn increments_count_once_under_hostile_hosts(protocol: ProtocolKind) {
    let mut doubts = 0;
    for seed in 0..3 {
        let settings = Settings { seed, limits: small_limits(), ..Settings::default() };
        let (mut cluster, seats) = start_as::<3>(protocol, settings);
        let (mut random, session) =
            (Entropy::dangerous_from_seed(seed), open(&mut cluster, seats[0]));
        for number in 0..30 {
            let mut pick = |end| random.within(0..end);
            let (first, struck, delay) = (pick(3) as usize, pick(3) as usize, pick(1500));
            let mut copy = increment(&mut cluster, seats[first], &session, number);
            cluster.run_for(Duration::from_micros(delay));
            misbehave(&mut cluster, seats[struck], &mut random);
            let mut others = seats.into_iter().cycle().skip(first + 1).take(50);
            while !cluster.wait(copy).is_ok() {
                doubts += 1;
                // One seat may be cut off while another has yet to be readmitted.
                if doubts % 3 == 0 {
                    cluster.heal_network();
                }
                copy = increment(&mut cluster, others.next().unwrap(), &session, number);
            }
            assert_eq!(cluster.wait(copy), Outcome::Raw(format!(":{}", number + 1)), "seed {seed}");
        }
        cluster.assert_guarantees();
    }
    assert!(doubts > 0);
}
