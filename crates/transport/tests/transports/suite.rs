//! What every transport must do.

use std::time::{Duration, Instant};

use recipe_core::transport::Route;
use recipe_transport::Addresses;
use recipe_transport::net::Address;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::end::{End, beside, sealed, seat, to};

/// A network with three places, counted from 1.
pub trait Fabric {
    fn address(&self, place: u8) -> Address;

    /// A transport at a place where there is none at present.
    fn open(&self, place: u8, addresses: watch::Receiver<Addresses>) -> End;

    /// Seat N is at place N.
    fn addresses(&self) -> Addresses {
        (1..=3).map(|place| (seat(place), self.address(place))).collect()
    }

    fn end(&self, place: u8) -> End {
        self.open(place, watch::channel(self.addresses()).1)
    }
}

/// Makes a test of each case. `$run` is given the case, and calls it with a [`Fabric`].
macro_rules! suite {
    ($run:ident) => {
        suite!(
            $run: frames_of_any_size_go_there_and_back,
            a_frame_of_impossible_size_is_dropped_and_counted,
            a_reply_reaches_the_one_that_asked,
            a_paced_stream_arrives_whole_in_both_directions,
            a_flood_is_cut_short_by_whole_frames,
            a_peer_is_found_when_it_starts_late_and_when_it_restarts,
            a_seat_that_moves_is_followed,
            an_idle_transport_sleeps_and_still_hears
        );
    };
    ($run:ident: $($case:ident),+) => {
        mod suite {$(
            #[test]
            fn $case() {
                super::$run(async |fabric| crate::suite::$case(fabric).await);
            }
        )+}
    };
}

/// Ends 1 and 2, and the route from 2 back to 1.
async fn connected(fabric: &impl Fabric) -> (End, End, Route) {
    let (mut one, mut two) = (fabric.end(1), fabric.end(2));
    let back = one.insist(to(2), b"hello", &mut two).await;
    assert_eq!(two.insist(back, b"welcome", &mut one).await, to(2));
    one.pass(to(2), b"no more repeats", &mut two).await;
    // A sealed frame makes the connection a peer's.
    two.pass(back, &sealed(2, 1), &mut one).await;
    (one.inbox, two.inbox) = Default::default();
    (one, two, back)
}

/// No two of these are alike, and nor are any two nearby parts of one.
fn numbered(number: usize, bytes: usize) -> Vec<u8> {
    let mut frame: Vec<_> = (0..bytes).map(|at| ((number + at) % 251) as u8).collect();
    frame.iter_mut().zip(number.to_le_bytes()).for_each(|(byte, digit)| *byte = digit);
    frame
}

pub async fn frames_of_any_size_go_there_and_back(fabric: &impl Fabric) {
    let (mut one, mut two, back) = connected(fabric).await;
    assert!(matches!(back, Route::Return(_)));
    let most = one.transport.max_frame_bytes();
    // Around the sizes at which a frame needs another packet or another RDMA message.
    let edges = [2, 64, 1456, 2912, 4096, 16_380, most].map(|edge| edge - 1..=edge + 1);
    for bytes in edges.into_iter().flatten().filter(|&bytes| bytes <= most.max(4096)) {
        let frame = numbered(bytes, bytes);
        assert_eq!(one.pass(to(2), &frame, &mut two).await, back);
        assert_eq!(two.pass(back, &frame, &mut one).await, to(2));
    }
    assert!(one.inbox.is_empty() && two.inbox.is_empty());
}

pub async fn a_frame_of_impossible_size_is_dropped_and_counted(fabric: &impl Fabric) {
    let (mut one, mut two, _) = connected(fabric).await;
    one.transport.send(to(2), &[]);
    one.transport.send(to(2), &vec![0; one.transport.max_frame_bytes() + 1]);
    one.transport.send(to(9), b"to a seat without an address");
    one.pass(to(2), b"last", &mut two).await;
    assert!(two.inbox.is_empty());
    let dropped = one.transport.dropped();
    assert_eq!((dropped.truncated, dropped.oversized), (1, 1));
}

pub async fn a_reply_reaches_the_one_that_asked(fabric: &impl Fabric) {
    let (mut one, mut two, back_to_one) = connected(fabric).await;
    let mut three = fabric.end(3);
    let back_to_three = three.insist(to(2), b"from three", &mut two).await;
    assert_eq!(two.insist(back_to_three, b"for three", &mut three).await, to(2));
    assert_eq!(two.pass(back_to_one, b"for one", &mut one).await, to(2));
    assert_ne!(back_to_one, back_to_three);
    assert!(one.inbox.is_empty());
}

pub async fn a_paced_stream_arrives_whole_in_both_directions(fabric: &impl Fabric) {
    let (mut one, mut two, back) = connected(fabric).await;
    let frames: Vec<_> = (0..2000).map(|number| numbered(number, 8 + number * 61 % 4089)).collect();
    let mut sent = 0;
    for burst in frames.chunks(200) {
        for frame in burst {
            one.transport.send(to(2), frame);
            two.transport.send(back, frame);
            one.transport.flush();
            two.transport.flush();
        }
        sent += burst.len();
        let has_all = |end: &End| end.inbox.len() >= sent;
        beside(one.run(), two.run_until(has_all)).await;
        beside(two.run(), one.run_until(has_all)).await;
    }
    for (end, route) in [(one, to(2)), (two, back)] {
        assert!(end.inbox.iter().all(|(from, _)| *from == route));
        // Order is not promised.
        let mut arrived: Vec<_> = end.inbox.into_iter().map(|(_, frame)| frame).collect();
        arrived.sort_by_key(|frame| u64::from_le_bytes(*frame.first_chunk().unwrap()));
        assert!(arrived == frames);
    }
}

pub async fn a_flood_is_cut_short_by_whole_frames(fabric: &impl Fabric) {
    const FRAMES: usize = 5000;
    let (mut one, mut two, back) = connected(fabric).await;
    (0..FRAMES).for_each(|number| one.transport.send(to(2), &numbered(number, 4096)));
    let overflowed = one.transport.dropped().overflowed as usize;
    assert!(overflowed > 0);
    // The receiver stands still meanwhile, which must not cost the connection.
    beside(one.run(), sleep(Duration::from_millis(200))).await;
    assert_eq!(one.insist(to(2), b"last", &mut two).await, back);

    two.inbox.retain(|(_, frame)| frame != b"last");
    assert!((1..=FRAMES - overflowed).contains(&two.inbox.len()));
    for (_, frame) in two.inbox {
        assert!(frame == numbered(usize::from_le_bytes(*frame.first_chunk().unwrap()), 4096));
    }
}

pub async fn a_peer_is_found_when_it_starts_late_and_when_it_restarts(fabric: &impl Fabric) {
    let mut one = fabric.end(1);
    for life in 0..3 {
        one.transport.send(to(2), b"to nobody");
        beside(one.run(), sleep(Duration::from_millis(100))).await;
        let mut two = fabric.end(2);
        let back = one.insist(to(2), &[life], &mut two).await;
        assert_eq!(two.insist(back, &[life], &mut one).await, to(2));
    }
}

pub async fn a_seat_that_moves_is_followed(fabric: &impl Fabric) {
    let (edits, addresses) = watch::channel(fabric.addresses());
    let (mut one, mut old, mut new) = (fabric.open(1, addresses), fabric.end(2), fabric.end(3));
    one.insist(to(2), b"before", &mut old).await;
    edits.send_modify(|addresses| _ = addresses.insert(seat(2), fabric.address(3)));
    let back = one.insist(to(2), b"after", &mut new).await;
    assert_eq!(new.insist(back, b"moved", &mut one).await, to(2));

    // A seat that is being removed is still needed to hand over.
    edits.send_modify(|addresses| _ = addresses.remove(&seat(2)));
    one.run_until(|_| true).await;
    one.pass(to(2), b"unlisted", &mut new).await;
}

pub async fn an_idle_transport_sleeps_and_still_hears(fabric: &impl Fabric) {
    let (mut one, mut two, _) = connected(fabric).await;
    let sleeps = two.sleeps;
    two.run_until(|end| end.sleeps > sleeps).await;
    let (turns, start) = (two.turns, Instant::now());
    let speak_late = async {
        sleep(Duration::from_millis(300)).await;
        one.transport.send(to(2), b"wake up");
        one.run().await;
    };
    beside(speak_late, two.receive(b"wake up")).await;
    // A slow machine takes fewer turns, and a spinning transport a thousand times as many.
    assert!(u128::from(two.turns - turns) < 1000 + 4 * start.elapsed().as_millis());
}
