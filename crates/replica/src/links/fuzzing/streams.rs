//! The checks of what is put together from several frames.

use std::time::Duration;

use bytes::Bytes;
use recipe_core::Entropy;
use recipe_core::fuzzing::{Target, choice, choose, join, records};
use recipe_core::shield::{Channel, Delivery, Receiver, Sender};
use recipe_core::transport::Route;

use crate::links::lane::Lane;
use crate::links::{Outbox, Pieces};
use crate::{TICK, wire};

/// Each record is a payload that is sealed for a lane, or an acknowledgement. The messages are those
/// that the payloads spell, and a frame that is sent again is the same as before.
pub const LANE: Target = Target { name: "lane", seeds: lane_seeds, check: check_lane };

/// Each record is a piece for one of many routes. A whole holds only what came, and no pieces spoil
/// a whole that comes by another route.
pub const PIECES: Target = Target { name: "pieces", seeds: piece_seeds, check: check_pieces };

const WINDOW_BYTES: usize = 1000;
const FRAME_BYTES: usize = 100;

/// A lane, and the sender of the frames that it takes.
fn lane() -> (Lane, Sender) {
    let entropy = &mut Entropy::dangerous_from_seed(0);
    let [(ours, _), (theirs, key)] = [(1, 2), (2, 1)]
        .map(|(from, to)| Sender::new(Channel { link: 1, from, to, lane: 1 }, entropy));
    let receiver = Receiver::new(key, Delivery::InOrder { window_bytes: WINDOW_BYTES });
    (Lane::new(ours, receiver, WINDOW_BYTES, FRAME_BYTES), theirs)
}

fn lane_seeds() -> Vec<Vec<u8>> {
    let (mut lane, mut peer) = lane();
    let [first, _, third] = [(); 3].map(|()| peer.shield(b""));
    [first, third].iter().for_each(|frame| lane.receive(frame).unwrap());
    let ack = choose(1, &wire::encode(&lane.ack()));
    vec![join([choose(0, b"\x05\0\0\0he"), ack, choose(0, b"llo\0\0\0\0\x01\0")])]
}

fn check_lane(input: &[u8]) -> bool {
    let ((mut lane, mut peer), mut outbox) = (lane(), Outbox::default());
    outbox.push(&[&[0; 2 * WINDOW_BYTES]]);
    let (mut sent, mut stream, mut respelled) = (Vec::new(), Vec::new(), Vec::new());
    for (record, now) in records(input).zip((0..).map(|ticks| -> Duration { 4 * TICK * ticks })) {
        lane.flush(&mut outbox, now, |frame| sent.push(frame));
        match choice(record, 2) {
            (0, payload) => {
                lane.receive(&peer.shield(payload)).unwrap();
                stream.extend_from_slice(payload);
            }
            (_, ack) => wire::decode(ack).into_iter().for_each(|ack| lane.handle_ack(ack, now)),
        }
        while let Some(message) = lane.next_message() {
            respelled.extend((message.len() as u32).to_le_bytes().into_iter().chain(message));
        }
        assert!(lane.overdue(now).all(|frame| sent.contains(&frame)));
    }
    let rest = stream.strip_prefix(&respelled[..]).expect("a message was never sent");
    if let Some((length, rest)) = rest.split_first_chunk() {
        assert!(u32::from_le_bytes(*length) as usize > rest.len(), "a message was held back");
    }
    assert!(lane.buffered_bytes() < rest.len() + WINDOW_BYTES + FRAME_BYTES);
    !respelled.is_empty()
}

fn cut(whole: &[u8], frame_bytes: usize) -> Vec<Bytes> {
    let mut pieces = Pieces::new(frame_bytes);
    let mut source = Some((Route::Return(0), Bytes::copy_from_slice(whole)));
    std::iter::from_fn(|| Some(pieces.next(|| source.take())?.1)).collect()
}

fn piece_seeds() -> Vec<Vec<u8>> {
    vec![join(cut(b"a whole in three", 10).iter().map(|piece| choose(0, piece)))]
}

fn check_pieces(input: &[u8]) -> bool {
    let (mut pieces, mut held_bytes, mut is_accepted) = (Pieces::new(FRAME_BYTES), 0, false);
    for (route, frame) in records(input).map(|record| choice(record, 256)) {
        held_bytes += frame.len();
        if let Some(whole) = pieces.join(Route::Return(route as u64), frame) {
            held_bytes = held_bytes.checked_sub(whole.len()).expect("more came out than went in");
            is_accepted |= whole != frame;
        }
    }
    // No frame starts like a piece.
    let whole = choose(0, &input[..input.len().min(100 * FRAME_BYTES)]);
    let frames = cut(&whole, FRAME_BYTES);
    let joined = frames.iter().rev().filter_map(|frame| pieces.join(Route::Return(256), frame));
    assert_eq!(joined.collect::<Vec<_>>(), [whole]);
    is_accepted
}
