//! The check of all that a host can hand to a replica's links.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use recipe_attestation::{Admission, Party, Software};
use recipe_core::fuzzing::{Target, choice, choose, join, records};
use recipe_core::transport::Route;
use recipe_core::{Entropy, Seat};

use crate::fuzzing::CLUSTER;
use crate::links::{Arrival, Links, MIN_FRAME_BYTES};
use crate::wire::{self, Bulk, Control};
use crate::{Counters, Limits};

/// The input is the frames for one of two seats that meet. It links to nobody but the other, and
/// gets only what that one sent, in order and once.
pub const LINKS: Target = Target { name: "links", seeds, check };

const NOW: Duration = Duration::ZERO;
const GENERATIONS: [u64; 2] = [7, 8];
const BULK: Bulk = Bulk::Unavailable { id: 9 };

/// The frames that each seat gets in a genuine meeting.
static GENUINE: LazyLock<[Vec<Bytes>; 2]> = LazyLock::new(|| {
    let (mut sides, mut frames) = ([side(0), side(1)], [Vec::new(), Vec::new()]);
    let (third, counters) = (Route::Seat(Seat::try_from(3).unwrap()), &mut Counters::default());
    for from in [0, 1, 0, 1] {
        while let Some((_, frame)) = sides[from].poll_frame() {
            frames[1 - from].push(frame.clone());
            let to = &mut sides[1 - from];
            if let Some(Arrival::Link(peer)) = to.handle_frame(third, &frame, NOW, counters) {
                let link = to.find(peer.party, peer.link).unwrap();
                GENERATIONS.iter().for_each(|&generation| link.send(&Control::Halt { generation }));
                link.send_bulk(&BULK);
                link.flush(NOW, true);
            }
        }
    }
    frames
});

fn admission(side: usize) -> Admission {
    let (me, ticket) = (Party::try_from(side as u8 + 1).unwrap(), CLUSTER.tickets[side].clone());
    let entropy = &mut Entropy::dangerous_from_seed(side as u64);
    Admission::new(CLUSTER.charter.clone(), Arc::new(Software), me, ticket, entropy).unwrap()
}

/// Seat 1 or 2, once it has greeted the higher ones.
fn side(side: usize) -> Links {
    let entropy = Entropy::dangerous_from_seed(10 + side as u64);
    let mut links =
        Links::new(admission(side), Limits::default(), MIN_FRAME_BYTES, entropy).unwrap();
    links.tick(NOW, NOW, &mut Counters::default());
    links
}

fn seeds() -> Vec<Vec<u8>> {
    GENUINE.iter().enumerate().map(|(side, frames)| choose(side, &join(frames))).collect()
}

fn check(input: &[u8]) -> bool {
    let (ours, input) = choice(input, 2);
    let (mut links, mut generations) = (side(ours), Vec::new());
    for frame in records(input) {
        match links.handle_frame(Route::Return(0), frame, NOW, &mut Counters::default()) {
            Some(Arrival::Link(peer)) => {
                let other = admission(1 - ours);
                assert_eq!((peer.party, peer.incarnation), (other.party(), other.incarnation()));
            }
            Some(Arrival::Control(_, Control::Halt { generation })) => generations.push(generation),
            Some(Arrival::Control(..)) => panic!("a message came that was never sent"),
            None => {}
        }
    }
    assert!(GENERATIONS.starts_with(&generations) || GENERATIONS.ends_with(&generations));
    for link in links.all() {
        assert!(link.next_bulk().is_none_or(|message| message == wire::encode(&BULK)));
        assert!(link.next_bulk().is_none() && link.next_protocol().is_none());
    }
    !generations.is_empty()
}
