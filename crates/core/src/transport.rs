//! The interface between a replica and whatever carries its frames.

use std::task::{Context, Poll};

use serde::{Deserialize, Serialize};

use crate::Seat;

/// Where a frame came from or should go. A route is only a hint: frames prove their own origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Route {
    /// The configured address of a seat.
    Seat(Seat),
    /// The way back to someone who reached us, under a number that the transport never reuses.
    Return(u64),
}

/// What a transport has thrown away since it was made, by reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dropped {
    /// Packets that were shorter than they claimed, and frames that never arrived whole.
    pub truncated: u64,
    /// Packets and frames that were longer than it carries.
    pub oversized: u64,
    /// Packets that had arrived before.
    pub duplicated: u64,
    /// Packets and connections of another protocol, or meant for someone else.
    pub foreign: u64,
    /// Outgoing frames that found a queue full.
    pub overflowed: u64,
}

/// Carries sealed frames between hosts.
///
/// A transport is untrusted and promises nothing: it may lose, repeat and reorder frames, because
/// the lanes above it restore order. It keeps its buffers bounded by dropping whole frames, and it
/// reconnects by itself.
///
/// The host calls [`poll_receive`](Self::poll_receive), then [`send`](Self::send) any number of
/// times, then [`flush`](Self::flush), once per batch.
pub trait Transport {
    /// The size of the largest frame that it carries.
    fn max_frame_bytes(&self) -> usize;

    /// Hands a bounded number of arrived frames to `deliver`, each with the route that leads back
    /// to its sender, and makes progress on connecting and on unfinished writes.
    ///
    /// Returns `Ready` if it should be polled again. After `Pending` it wakes the task when there
    /// is more to do.
    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        deliver: &mut dyn FnMut(Route, &[u8]),
    ) -> Poll<()>;

    /// Queues a frame, without a system call.
    fn send(&mut self, to: Route, frame: &[u8]);

    /// Starts the queued frames on their way, without blocking.
    fn flush(&mut self);

    /// What it has thrown away, if it keeps count.
    fn dropped(&self) -> Dropped {
        Dropped::default()
    }
}
