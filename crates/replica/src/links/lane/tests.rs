use std::collections::BTreeMap;

use recipe_core::Entropy;
use recipe_core::shield::{Channel, Delivery, Header};

use super::*;
use crate::TICK;

const WINDOW: usize = 2000;

/// A lane whose frames come back to itself.
fn looped() -> Lane {
    looped_with(WINDOW, 200)
}

fn looped_with(window_bytes: usize, frame_bytes: usize) -> Lane {
    let channel = Channel { link: 1, from: 1, to: 2, lane: 1 };
    let (sender, key) = Sender::new(channel, &mut Entropy::from_system());
    Lane::new(
        sender,
        Receiver::new(key, Delivery::InOrder { window_bytes }),
        window_bytes,
        frame_bytes,
    )
}

#[test]
fn messages_of_any_size_arrive_in_order_despite_loss_repeats_and_reordering() {
    let (mut lane, mut outbox) = (looped(), Outbox::default());
    let mut random = Entropy::dangerous_from_seed(1);
    let sent: Vec<_> = (0..200).map(|n| vec![n; (n as usize).pow(2) % 5000]).collect();
    sent.iter().for_each(|message| outbox.push(&[message]));

    let (mut received, mut in_flight, mut seen) = (Vec::new(), Vec::new(), BTreeMap::new());
    for now in (0..20_000).map(|tick| TICK * tick) {
        lane.flush(&mut outbox, now, |frame| in_flight.push(frame));
        in_flight.extend(lane.overdue(now));
        while in_flight.len() > random.within(0..3) as usize {
            let frame = in_flight.swap_remove(random.within(0..in_flight.len() as u64) as usize);
            let counter = Header::peek(&frame).unwrap().counter;
            assert_eq!(*seen.entry(counter).or_insert(frame.clone()), frame);
            (0..random.within(0..3)).for_each(|_| _ = lane.receive(&frame));
        }
        received.extend(std::iter::from_fn(|| lane.next_message()));
        let ack = lane.ack();
        if random.within(0..3) > 0 {
            lane.handle_ack(ack, now);
        }
    }
    assert!(received == sent);
    assert_eq!(lane.buffered_bytes(), 0);
}

#[test]
fn one_lost_frame_is_the_only_one_sent_again() {
    let (mut lane, mut outbox, mut frames) = (looped(), Outbox::default(), Vec::new());
    outbox.push(&[&[0; 1000]]);
    lane.flush(&mut outbox, Duration::ZERO, |frame| frames.push(frame));
    let lost = frames.remove(2);
    frames.iter().for_each(|frame| lane.receive(frame).unwrap());
    let ack = lane.ack();
    lane.handle_ack(ack, TICK);
    assert_eq!(lane.overdue(TICK).collect::<Vec<_>>(), std::slice::from_ref(&lost));
    lane.handle_ack(ack, TICK);
    assert_eq!(lane.overdue(TICK).count(), 0);
    assert_eq!(lane.overdue(2 * TICK).collect::<Vec<_>>(), [lost]);
}

#[test]
fn a_timeout_sends_two_frames_and_their_acknowledgement_brings_the_rest() {
    let (mut lane, mut outbox, mut frames) = (looped(), Outbox::default(), Vec::new());
    outbox.push(&[&[0; 1000]]);
    lane.flush(&mut outbox, Duration::ZERO, |frame| frames.push(frame));
    let probes: Vec<_> = lane.overdue(FIRST_RESEND).collect();
    assert_eq!(probes, [frames.remove(0), frames.pop().unwrap()]);
    probes.iter().for_each(|frame| lane.receive(frame).unwrap());
    let ack = lane.ack();
    lane.handle_ack(ack, FIRST_RESEND);
    assert_eq!(lane.overdue(FIRST_RESEND + TICK).collect::<Vec<_>>(), frames);
}

/// Sends 16 MiB in frames of 4 KiB, and returns how many frames were lost and how many resent.
fn transfer(lane: &mut Lane, mut is_lost: impl FnMut(usize) -> bool) -> (usize, usize) {
    let (mut outbox, mut lost, mut resent) = (Outbox::default(), 0, 0);
    (0..4096).for_each(|_| outbox.push(&[&[0; 4096]]));
    for now in (0..1000).map(|tick| TICK * tick) {
        let mut burst: Vec<_> = lane.overdue(now).collect();
        resent += burst.len();
        lane.flush(&mut outbox, now, |frame| burst.push(frame));
        for (place, frame) in burst.iter().enumerate() {
            if is_lost(place) {
                lost += 1
            } else {
                _ = lane.receive(frame)
            }
            while lane.next_message().is_some() {}
        }
        let ack = lane.ack();
        lane.handle_ack(ack, now);
    }
    assert_eq!(outbox.bytes() + lane.buffered_bytes(), 0);
    (lost, resent)
}

#[test]
fn one_loss_in_a_window_of_megabytes_resends_one_frame() {
    let mut is_first = true;
    let lane = &mut looped_with(4 << 20, 4096);
    assert_eq!(transfer(lane, |_| std::mem::take(&mut is_first)), (1, 1));
}

#[test]
fn the_window_backs_off_from_a_short_queue_and_recovers() {
    let lane = &mut looped_with(1 << 20, 4096);
    let (lost, resent) = transfer(lane, |place| place >= 100);
    // A window that stayed open would lose more than half of each burst.
    assert!(lost < 1000 && resent < 1000, "{lost} lost, {resent} resent");
    assert!(lane.window.bytes < 1 << 19);
    (0..10).for_each(|_| assert_eq!(transfer(lane, |_| false), (0, 0)));
    assert_eq!(lane.window.bytes, 1 << 20);
}

#[test]
fn a_gap_is_reported_at_once_when_it_opens_and_when_it_closes() {
    let (mut lane, mut outbox, mut frames) =
        (looped_with(1 << 20, 200), Outbox::default(), Vec::new());
    outbox.push(&[&[0; 1000]]);
    lane.flush(&mut outbox, Duration::ZERO, |frame| frames.push(frame));
    for (place, is_news) in [(0, false), (2, true), (3, false), (1, true), (4, false)] {
        lane.receive(&frames[place]).unwrap();
        assert_eq!(lane.owes_ack(false), is_news);
        lane.ack();
    }
}

#[test]
fn an_unread_inbox_stays_bounded() {
    let (mut lane, mut outbox, mut frames) = (looped(), Outbox::default(), Vec::new());
    (0..1000).for_each(|_| outbox.push(&[&[0; 100]]));
    for now in (0..100).map(|tick| TICK * tick) {
        lane.flush(&mut outbox, now, |frame| frames.push(frame));
        frames.drain(..).for_each(|frame| _ = lane.receive(&frame));
        let ack = lane.ack();
        lane.handle_ack(ack, now);
    }
    assert!(lane.buffered_bytes() < 3 * WINDOW && outbox.bytes() > 90_000);
}
