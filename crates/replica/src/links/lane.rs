//! A reliable, ordered stream of messages over a transport that promises nothing.
//!
//! Messages are joined into one stream, which is cut into frames. The shield's counters say what
//! arrived; what did not is sent again, byte for byte.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use recipe_core::ViewId;
use recipe_core::shield::{OVERHEAD_BYTES, Receiver, Rejection, Sender};
use serde::{Deserialize, Serialize};

const FIRST_RESEND: Duration = Duration::from_millis(100);
const SLOWEST_RESEND: Duration = Duration::from_millis(640);
/// How many frames past a missing one an acknowledgement tells about.
const ACKED_AHEAD: u64 = u128::BITS as u64;
/// The receiver acknowledges at least once for so many full frames.
const FRAMES_PER_ACK: usize = 16;
/// More full frames than this in one burst would overrun a network card's queue.
const MOST_FRAMES: usize = 512;

/// Messages that wait to be sealed.
#[derive(Default)]
pub(crate) struct Outbox(BytesMut);

impl Outbox {
    /// Adds one message, given in parts.
    pub fn push(&mut self, parts: &[&[u8]]) {
        self.0.put_u32_le(parts.iter().map(|part| part.len() as u32).sum());
        parts.iter().for_each(|part| self.0.extend_from_slice(part));
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }
}

/// What has arrived on a lane.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Ack {
    view: ViewId,
    /// Every frame before this one.
    next: u64,
    /// Bit n: frame `next + n`.
    early: u128,
    /// The latest frame that came early, which may be past those bits; or 0.
    latest: u64,
}

impl Ack {
    fn covers(&self, counter: u64) -> bool {
        counter
            .checked_sub(self.next)
            .is_none_or(|ahead| ahead < ACKED_AHEAD && self.early >> ahead & 1 == 1)
    }

    /// The frames before this one that it does not cover were overtaken. Of those past its bits it
    /// says nothing, and most of them have probably arrived.
    fn overtaken_before(&self) -> u64 {
        self.latest.min(self.next.saturating_add(ACKED_AHEAD))
    }
}

/// How many bytes may be unacknowledged. A datagram path has no other defence against congestion.
struct Window {
    bytes: usize,
    /// Enough to draw acknowledgements without waiting for a tick.
    least_bytes: usize,
    most_bytes: usize,
    /// Frames before this one were sent before it last shrank, so their loss is nothing new.
    shrunk_at: u64,
}

impl Window {
    fn new(limit_bytes: usize, frame_bytes: usize) -> Self {
        let most_bytes = limit_bytes.min(MOST_FRAMES * frame_bytes);
        let least_bytes = most_bytes.min(4 * FRAMES_PER_ACK * frame_bytes);
        Window { bytes: most_bytes, least_bytes, most_bytes, shrunk_at: 0 }
    }

    fn grow(&mut self, bytes: usize) {
        self.bytes = self.most_bytes.min(self.bytes + bytes);
    }

    fn shrink(&mut self, lost: u64, next_to_send: u64) {
        if lost >= self.shrunk_at {
            (self.bytes, self.shrunk_at) = (self.least_bytes.max(self.bytes / 2), next_to_send);
        }
    }
}

pub(super) struct Lane {
    sender: Sender,
    receiver: Receiver,
    window_bytes: usize,
    payload_bytes: usize,

    window: Window,
    unacked: VecDeque<(u64, Bytes)>,
    unacked_bytes: usize,
    resend_at: Duration,
    resend_after: Duration,
    /// The frames before this one were overtaken by one that arrived, so they are probably lost.
    overtaken_before: u64,
    /// At that time, the overtaken frames before this one have been sent again.
    repaired: (Duration, u64),

    inbox: BytesMut,
    /// All that has ever come into the inbox.
    pub received_bytes: u64,
    bytes_since_ack: usize,
    /// Whether a gap has opened or closed since the last acknowledgement.
    has_gap_news: bool,
}

impl Lane {
    pub fn new(
        sender: Sender,
        receiver: Receiver,
        window_bytes: usize,
        frame_bytes: usize,
    ) -> Self {
        Lane {
            sender,
            receiver,
            window_bytes,
            payload_bytes: frame_bytes - OVERHEAD_BYTES,
            window: Window::new(window_bytes, frame_bytes),
            unacked: VecDeque::new(),
            unacked_bytes: 0,
            resend_at: Duration::ZERO,
            resend_after: FIRST_RESEND,
            overtaken_before: 0,
            repaired: (Duration::ZERO, 0),
            inbox: BytesMut::new(),
            received_bytes: 0,
            bytes_since_ack: 0,
            has_gap_news: false,
        }
    }

    /// Drops all that belongs to earlier views.
    pub fn enter_view(&mut self, view: ViewId) {
        if view > self.sender.view() {
            self.sender.enter_view(view);
            self.receiver.enter_view(view);
            (self.unacked_bytes, self.overtaken_before, self.resend_after) = (0, 0, FIRST_RESEND);
            (self.window.shrunk_at, self.repaired.1) = (0, 0);
            self.unacked.clear();
            self.inbox.clear();
        }
    }

    /// Seals as much of `outbox` as the window takes.
    pub fn flush(&mut self, outbox: &mut Outbox, now: Duration, mut emit: impl FnMut(Bytes)) {
        while outbox.bytes() > 0 && self.unacked_bytes < self.window.bytes {
            if self.unacked.is_empty() {
                self.resend_at = now + self.resend_after;
            }
            let (counter, length) = (self.sender.counter(), outbox.bytes().min(self.payload_bytes));
            let frame = Bytes::from(self.sender.shield(&outbox.0[..length]));
            outbox.0.advance(length);
            self.unacked_bytes += frame.len();
            self.unacked.push_back((counter, frame.clone()));
            emit(frame);
        }
    }

    pub fn handle_ack(&mut self, ack: Ack, now: Duration) {
        if ack.view != self.sender.view() {
            return;
        }
        if self.unacked.front().is_some_and(|&(oldest, _)| ack.covers(oldest)) {
            (self.resend_at, self.resend_after) = (now + FIRST_RESEND, FIRST_RESEND);
            self.window.grow(self.payload_bytes);
        }
        self.overtaken_before = ack.overtaken_before();
        self.unacked.retain(|&(counter, _)| !ack.covers(counter));
        self.unacked_bytes = self.unacked.iter().map(|(_, frame)| frame.len()).sum();
    }

    /// The frames to send again now. However often it is called, each comes once for one `now`.
    ///
    /// After a timeout those are only the first and the last, whose acknowledgement shows what else
    /// is missing. A peer that is merely slow is then not sent its whole window twice.
    pub fn overdue(&mut self, now: Duration) -> impl Iterator<Item = Bytes> + '_ {
        let lost = match self.repaired {
            (at, before) if at == now => before..self.overtaken_before.max(before),
            _ => 0..std::mem::take(&mut self.overtaken_before),
        };
        self.repaired = (now, lost.end);
        let is_late = !self.unacked.is_empty() && now >= self.resend_at;
        if is_late {
            self.resend_after = (2 * self.resend_after).min(SLOWEST_RESEND);
            self.resend_at = now + self.resend_after;
        }
        if let Some(&(oldest, _)) = self.unacked.front()
            && (is_late || lost.contains(&oldest))
        {
            self.window.shrink(oldest, self.sender.counter());
        }
        let last = self.unacked.len().saturating_sub(1);
        let is_any_due = is_late || !lost.is_empty();
        let frames = self.unacked.iter().enumerate().take_while(move |_| is_any_due);
        frames
            .filter(move |&(place, &(counter, _))| {
                lost.contains(&counter) || is_late && (place == 0 || place == last)
            })
            .map(|(_, (_, frame))| frame.clone())
    }

    pub fn receive(&mut self, frame: &[u8]) -> Result<(), Rejection> {
        // Even a repeat calls for an acknowledgement, since the last one may have been lost.
        self.bytes_since_ack += frame.len();
        // While nobody reads the inbox, the sender has to wait, and keeps the frames.
        if self.inbox.len() >= self.window_bytes && self.has_message() {
            return Ok(());
        }
        let had_gap = self.receiver.early().next().is_some();
        let mut due = self.receiver.verify(frame)?;
        self.has_gap_news |= had_gap == due.is_some();
        while let Some(payload) = due {
            self.inbox.extend_from_slice(&payload);
            self.received_bytes += payload.len() as u64;
            due = self.receiver.take_due();
        }
        Ok(())
    }

    fn next_length(&self) -> Option<usize> {
        let (length, rest) = self.inbox.split_first_chunk()?;
        Some(u32::from_le_bytes(*length) as usize).filter(|&length| length <= rest.len())
    }

    pub fn has_message(&self) -> bool {
        self.next_length().is_some()
    }

    pub fn next_message(&mut self) -> Option<BytesMut> {
        let length = self.next_length()?;
        self.inbox.advance(4);
        Some(self.inbox.split_to(length))
    }

    /// Acknowledgements wait for a tick unless the sender's window is filling, or a frame was lost.
    pub fn owes_ack(&self, on_tick: bool) -> bool {
        let filling_bytes = (self.window_bytes / 4).min(FRAMES_PER_ACK * self.payload_bytes);
        self.has_gap_news || self.bytes_since_ack > if on_tick { 0 } else { filling_bytes }
    }

    pub fn ack(&mut self) -> Ack {
        (self.bytes_since_ack, self.has_gap_news) = (0, false);
        let next = self.receiver.counter();
        let ahead = self.receiver.early().map(|counter| counter - next);
        let early = ahead.take_while(|&ahead| ahead < ACKED_AHEAD).map(|ahead| 1 << ahead).sum();
        let latest = self.receiver.early().last().unwrap_or(0);
        Ack { view: self.receiver.view(), next, early, latest }
    }

    pub fn buffered_bytes(&self) -> usize {
        self.unacked_bytes + self.inbox.len()
    }
}

#[cfg(test)]
mod tests {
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
                let frame =
                    in_flight.swap_remove(random.within(0..in_flight.len() as u64) as usize);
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
}
