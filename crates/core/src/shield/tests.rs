use std::num::NonZeroU64;

use super::*;
use crate::audit::Audit;
use crate::{Entropy, ViewId};

const CHANNEL: Channel = Channel { link: 9, from: 1, to: 2, lane: 1 };
const IN_ORDER: Delivery = Delivery::InOrder { window_bytes: 2 * (OVERHEAD_BYTES + 1) };
const LATER: ViewId = ViewId { generation: 1, epoch: 1 };

fn open(channel: Channel, delivery: Delivery) -> (Sender, Receiver) {
    let (sender, key) = Sender::new(channel, &mut Entropy::from_system());
    (sender, Receiver::new(key, delivery))
}

fn delivered(receiver: &mut Receiver, frame: &[u8]) -> Vec<u8> {
    receiver.verify(frame).expect("genuine").expect("in order").to_vec()
}

#[test]
fn a_frame_hides_its_payload_and_delivers_it_once() {
    let (mut sender, mut receiver) = open(CHANNEL, IN_ORDER);
    let frame = sender.shield(b"top secret");
    assert_eq!(frame.len(), OVERHEAD_BYTES + 10);
    assert!(!frame.windows(6).any(|window| window == b"secret"));
    assert_eq!(delivered(&mut receiver, &frame), b"top secret");
    assert_eq!(receiver.verify(&frame), Err(Rejection::Replayed));
}

#[test]
fn short_and_foreign_bytes_are_malformed() {
    let (mut sender, mut receiver) = open(CHANNEL, IN_ORDER);
    let frame = sender.shield(b"");
    for length in 0..frame.len() {
        assert_eq!(receiver.verify(&frame[..length]), Err(Rejection::Malformed));
    }
    assert_eq!(receiver.verify(&[0; 100]), Err(Rejection::Malformed));
}

#[test]
fn any_changed_bit_is_refused_and_costs_nothing() {
    for delivery in [IN_ORDER, Delivery::Latest] {
        let (mut sender, mut receiver) = open(CHANNEL, delivery);
        let frame = sender.shield(b"payload");
        for bit in 0..frame.len() * 8 {
            let mut changed = frame.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            let rejection = receiver.verify(&changed).expect_err("it was changed");
            assert!(bit / 8 < Header::BYTES || rejection == Rejection::Forged);
        }
        assert_eq!(delivered(&mut receiver, &frame), b"payload");
    }
}

#[test]
fn a_frame_under_another_key_is_forged() {
    let (mut impostor, _) = open(CHANNEL, IN_ORDER);
    let (_, mut receiver) = open(CHANNEL, IN_ORDER);
    assert_eq!(receiver.verify(&impostor.shield(b"x")), Err(Rejection::Forged));
}

#[test]
fn frames_of_other_channels_are_reflected_or_misdirected() {
    let (_, mut receiver) = open(CHANNEL, IN_ORDER);
    for (channel, rejection) in [
        (Channel { from: 2, to: 1, ..CHANNEL }, Rejection::Reflected),
        (Channel { to: 3, ..CHANNEL }, Rejection::Misdirected),
        (Channel { from: 3, ..CHANNEL }, Rejection::Misdirected),
        (Channel { lane: 2, ..CHANNEL }, Rejection::Misdirected),
        (Channel { link: 8, ..CHANNEL }, Rejection::Misdirected),
    ] {
        assert_eq!(receiver.verify(&open(channel, IN_ORDER).0.shield(b"x")), Err(rejection));
    }
}

#[test]
fn only_the_present_view_is_accepted() {
    let (mut sender, mut receiver) = open(CHANNEL, IN_ORDER);
    let (old, old_and_early) = (sender.shield(b"a"), sender.shield(b"b"));
    assert_eq!(receiver.verify(&old_and_early), Ok(None));
    sender.enter_view(LATER);
    let new = sender.shield(b"c");
    assert_eq!(receiver.verify(&new), Err(Rejection::FutureView));
    receiver.enter_view(LATER);
    assert_eq!(receiver.verify(&old), Err(Rejection::OldView));
    assert_eq!(delivered(&mut receiver, &new), b"c");
    assert_eq!(receiver.take_due(), None);
    receiver.enter_view(LATER);
    assert_eq!(receiver.verify(&new), Err(Rejection::Replayed));
}

#[test]
fn early_frames_wait_in_a_bounded_window() {
    let (mut sender, mut receiver) = open(CHANNEL, IN_ORDER);
    let frames: Vec<_> = (0..5).map(|n| sender.shield(&[n])).collect();
    assert_eq!(receiver.verify(&frames[2]), Ok(None));
    assert_eq!(receiver.verify(&frames[2]), Err(Rejection::Replayed));
    assert_eq!(receiver.verify(&frames[1]), Ok(None));
    assert_eq!(receiver.verify(&frames[4]), Err(Rejection::BeyondWindow));
    assert_eq!(receiver.take_due(), None);
    assert_eq!(delivered(&mut receiver, &frames[0]), [0]);
    let due: Vec<u8> = std::iter::from_fn(|| receiver.take_due()).map(|bytes| bytes[0]).collect();
    assert_eq!(due, [1, 2]);
    assert_eq!(receiver.verify(&frames[4]), Ok(None));
}

#[test]
fn latest_delivery_skips_gaps_and_never_goes_back() {
    let (mut sender, mut receiver) = open(CHANNEL, Delivery::Latest);
    let (first, second) = (sender.shield(b"1"), sender.shield(b"2"));
    assert_eq!(delivered(&mut receiver, &second), b"2");
    assert_eq!(receiver.verify(&first), Err(Rejection::Replayed));
}

#[test]
fn no_nonce_repeats_across_rekeying_and_views() {
    let audit = Audit::begin();
    let every_third = NonZeroU64::new(3).unwrap();
    let (mut sender, key) =
        Sender::rekeying_after(every_third, CHANNEL, &mut Entropy::from_system());
    let mut receiver = Receiver::new(key, IN_ORDER);
    for (round, view) in (0..).zip([ViewId::default(), LATER, ViewId::default(), LATER]) {
        sender.enter_view(view);
        receiver.enter_view(view);
        for n in 0..10 {
            assert_eq!(delivered(&mut receiver, &sender.shield(&[round, n])), [round, n]);
        }
    }
    assert_eq!((audit.seals(), audit.reuses()), (40, 0));
}
