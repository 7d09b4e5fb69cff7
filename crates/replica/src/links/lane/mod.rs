//! A reliable, ordered stream of messages over a transport that promises nothing.
//!
//! Messages are joined into one stream, which is cut into frames. The shield's counters say what
//! arrived; what did not is sent again, byte for byte.

mod ack;
mod outbox;
#[cfg(test)]
mod tests;
mod window;

use std::collections::VecDeque;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use recipe_core::ViewId;
use recipe_core::shield::{OVERHEAD_BYTES, Receiver, Rejection, Sender};

pub(super) use self::ack::Ack;
pub(crate) use self::outbox::Outbox;
use self::outbox::WORK_BYTES;
use self::window::{FRAMES_PER_ACK, Window};
use crate::TICK;

const FIRST_RESEND: Duration = Duration::from_millis(100);
const SLOWEST_RESEND: Duration = Duration::from_millis(640);

/// A frame that takes this much longer than the quickest to be acknowledged has waited in a queue.
const QUEUED_FOR: Duration = TICK.saturating_mul(3);

struct Unacked {
    counter: u64,
    frame: Bytes,
    sent_at: Duration,
}

pub(super) struct Lane {
    sender: Sender,
    receiver: Receiver,
    window_bytes: usize,
    payload_bytes: usize,

    window: Window,
    unacked: VecDeque<Unacked>,
    unacked_bytes: usize,
    /// The link's latest measurement.
    pub round_trip: Duration,
    /// The least time in which a frame was ever acknowledged.
    quickest_ack: Duration,
    /// The bytes that have got through, either way, while the link was what their messages waited for.
    pub carried_bytes: u64,
    /// How much of what it has been given to send, and is not acknowledged, is work.
    unacked_work_bytes: usize,
    /// How much work has arrived.
    pub received_work_bytes: u64,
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
            round_trip: Duration::ZERO,
            quickest_ack: Duration::MAX,
            carried_bytes: 0,
            unacked_work_bytes: 0,
            received_work_bytes: 0,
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
            (self.repaired.1, self.unacked_work_bytes) = (0, 0);
            self.window.start_over();
            self.unacked.clear();
            self.inbox.clear();
        }
    }

    /// Seals as much of `outbox` as the window takes.
    pub fn flush(&mut self, outbox: &mut Outbox, now: Duration, mut emit: impl FnMut(Bytes)) {
        self.unacked_work_bytes += std::mem::take(&mut outbox.work_bytes);
        while outbox.bytes() > 0 && self.unacked_bytes < self.window.bytes {
            if self.unacked.is_empty() {
                self.resend_at = now + self.resend_after;
            }
            let counter = self.sender.counter();
            let frame =
                Bytes::from(outbox.take(self.payload_bytes, |part| self.sender.shield(part)));
            self.unacked_bytes += frame.len();
            self.unacked.push_back(Unacked { counter, frame: frame.clone(), sent_at: now });
            emit(frame);
        }
    }

    pub fn handle_ack(&mut self, ack: Ack, now: Duration) {
        if ack.view != self.sender.view() {
            return;
        }
        let is_window_full = self.unacked_bytes >= self.window.bytes;
        if self.unacked.front().is_some_and(|oldest| ack.covers(oldest.counter)) {
            (self.resend_at, self.resend_after) = (now + FIRST_RESEND, FIRST_RESEND);
            self.window.grow(self.payload_bytes);
        }
        self.overtaken_before = ack.overtaken_before();
        self.unacked.retain(|Unacked { counter, frame, sent_at }| {
            if !ack.covers(*counter) {
                return true;
            }
            let took = now.saturating_sub(*sent_at);
            self.quickest_ack = self.quickest_ack.min(took);
            let work_bytes = frame.len().min(self.unacked_work_bytes);
            self.unacked_work_bytes -= work_bytes;
            if is_window_full || took > self.quickest_ack + QUEUED_FOR {
                self.carried_bytes += work_bytes as u64;
            }
            self.unacked_bytes -= frame.len();
            false
        });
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
        let is_late = !self.unacked.is_empty() && now >= self.resend_at + 2 * self.round_trip;
        if is_late {
            self.resend_after = (2 * self.resend_after).min(SLOWEST_RESEND);
            self.resend_at = now + self.resend_after;
        }
        if let Some(&Unacked { counter: oldest, .. }) = self.unacked.front()
            && (is_late || lost.contains(&oldest))
        {
            self.window.shrink(oldest, self.sender.counter());
        }
        let last = self.unacked.len().saturating_sub(1);
        let is_any_due = is_late || !lost.is_empty();
        let frames = self.unacked.iter().enumerate().take_while(move |_| is_any_due);
        frames
            .filter(move |&(place, &Unacked { counter, .. })| {
                lost.contains(&counter) || is_late && (place == 0 || place == last)
            })
            .map(|(_, unacked)| unacked.frame.clone())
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
            if self.announced_length() >= WORK_BYTES {
                self.received_work_bytes += payload.len() as u64;
                self.carried_bytes +=
                    payload.len() as u64 * u64::from(self.is_within_large_message());
            }
            due = self.receiver.take_due();
        }
        Ok(())
    }

    fn next_length(&self) -> Option<usize> {
        let (length, rest) = self.inbox.split_first_chunk()?;
        Some(u32::from_le_bytes(*length) as usize).filter(|&length| length <= rest.len())
    }

    /// Whether all or part of a message has arrived, and has not been taken.
    pub fn has_input(&self) -> bool {
        !self.inbox.is_empty()
    }

    /// Whether the next message is one that the sender cannot have sent in one go.
    pub fn is_within_large_message(&self) -> bool {
        self.announced_length() > self.window_bytes / 2
    }

    /// The length of the next message, whether all of it has arrived or not.
    fn announced_length(&self) -> usize {
        self.inbox.first_chunk().map_or(0, |&it| u32::from_le_bytes(it) as usize)
    }

    pub fn has_message(&self) -> bool {
        self.next_length().is_some()
    }

    pub fn next_message(&mut self) -> Option<BytesMut> {
        let length = self.next_length()?;
        self.inbox.advance(4);
        let message = self.inbox.split_to(length);
        // Otherwise the inbox would keep the memory of its longest message for as long as the link lasts.
        if length > self.window_bytes && self.inbox.len() <= length {
            self.inbox = self.inbox[..].into();
        }
        Some(message)
    }

    /// Acknowledgements wait for a tick unless the sender's window is filling, or a frame was lost.
    pub fn owes_ack(&self, on_tick: bool) -> bool {
        let filling_bytes = (self.window_bytes / 4).min(FRAMES_PER_ACK * self.payload_bytes);
        self.has_gap_news || self.bytes_since_ack > if on_tick { 0 } else { filling_bytes }
    }

    pub fn ack(&mut self) -> Ack {
        (self.bytes_since_ack, self.has_gap_news) = (0, false);
        Ack::of(&self.receiver)
    }

    pub fn buffered_bytes(&self) -> usize {
        self.unacked_bytes + self.inbox.len()
    }
}
