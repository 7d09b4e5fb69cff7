//! The check of the shield.

use std::num::NonZeroU64;

use recipe_core::fuzzing::{Target, choice, choose, join, records};
use recipe_core::shield::{Channel, Delivery, Header, Receiver, Sender};
use recipe_core::{Entropy, ViewId};

/// Only this view's genuine frames verify, in order and once. No refusal keeps a genuine frame from
/// arriving later, and any payload arrives as it was sealed.
pub const FRAMES: Target = Target { name: "frames", seeds, check };

const DELIVERIES: [Delivery; 3] = [
    Delivery::InOrder { window_bytes: 0 },
    Delivery::InOrder { window_bytes: 120 },
    Delivery::Latest,
];
const PAYLOADS: [&[u8]; 5] = [b"", b"one", b"two", b"three", b"four"];

/// Both ends of a channel, a frame of the view before, and a frame for each of the payloads.
fn channel(delivery: Delivery) -> (Sender, Receiver, Vec<u8>, [Vec<u8>; 5]) {
    let (channel, view) =
        (Channel { link: 1, from: 1, to: 2, lane: 0 }, ViewId { generation: 1, epoch: 1 });
    let entropy = &mut Entropy::dangerous_from_seed(0);
    let (mut sender, key) = Sender::rekeying_after(NonZeroU64::new(2).unwrap(), channel, entropy);
    let (mut receiver, old) = (Receiver::new(key, delivery), sender.shield(b"old"));
    sender.enter_view(view);
    receiver.enter_view(view);
    let frames = PAYLOADS.map(|payload| sender.shield(payload));
    (sender, receiver, old, frames)
}

fn seeds() -> Vec<Vec<u8>> {
    let (.., old, [zero, one, two, three, _]) = channel(Delivery::Latest);
    let frames = join([&two, &old, &three, &zero, &zero, &one]);
    (0..DELIVERIES.len()).map(|delivery| choose(delivery, &frames)).collect()
}

fn check(input: &[u8]) -> bool {
    let (delivery, input) = choice(input, DELIVERIES.len());
    let (mut sender, mut receiver, _, genuine) = channel(DELIVERIES[delivery]);
    let mut delivered = Vec::new();
    let mut take = |frame: &[u8]| {
        let Ok(mut due) = receiver.verify(frame) else { return false };
        assert_eq!(frame, genuine[Header::peek(frame).unwrap().counter as usize]);
        while let Some(payload) = due {
            delivered.push(PAYLOADS.iter().position(|sent| **sent == *payload).unwrap());
            due = receiver.take_due();
        }
        true
    };
    let verified = records(input).filter(|frame| take(frame)).count();
    genuine.iter().for_each(|frame| _ = take(frame));
    assert!(delivered.is_sorted_by(|one, next| one < next));
    assert!(DELIVERIES[delivery] == Delivery::Latest || delivered.len() == PAYLOADS.len());
    assert_eq!(&*receiver.verify(&sender.shield(input)).unwrap().unwrap(), input);
    verified > 1
}
