//! The verifying end of a channel.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use super::keys::Keys;
use super::{ChannelKey, Header, OVERHEAD_BYTES};
use crate::ViewId;
use crate::planted::Fault;

/// What a receiver does about frames that overtake others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// Deliver every frame, in order. Early frames wait for the missing ones.
    InOrder {
        /// How many bytes of early frames may wait.
        window_bytes: usize,
    },
    /// Deliver any frame that is newer than the last, and refuse those that it overtook.
    Latest,
}

/// Why a frame was refused. A refusal changes nothing in the receiver.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    thiserror::Error,
    strum::EnumIter,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Rejection {
    /// It is too short, or does not start like a frame.
    #[error("not a sealed frame")]
    Malformed,
    /// It was sealed by this very party, for the other one.
    #[error("the frame was reflected back to its sender")]
    Reflected,
    /// It belongs to other parties, another link or another lane.
    #[error("the frame belongs to another channel")]
    Misdirected,
    /// It belongs to a view that has ended.
    #[error("the frame belongs to an old view")]
    OldView,
    /// It belongs to a view that this receiver has not entered.
    #[error("the frame belongs to a later view")]
    FutureView,
    /// Its counter has been seen, or passed.
    #[error("the frame was replayed")]
    Replayed,
    /// It is early, and the window of early frames is full.
    #[error("the frame is too far ahead of a missing one")]
    BeyondWindow,
    /// Its seal does not verify.
    #[error("the frame was forged or damaged")]
    Forged,
}

/// A payload that came from the channel's sender, in this view, and has not been delivered before.
/// Only a [`Receiver`] can make one.
#[derive(PartialEq, Eq)]
pub struct Verified(Vec<u8>);

impl Deref for Verified {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Verified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Verified({} bytes)", self.0.len())
    }
}

/// Verifies the frames of one channel.
pub struct Receiver {
    keys: Keys,
    delivery: Delivery,
    view: ViewId,
    next: u64,
    early: BTreeMap<u64, Verified>,
    early_bytes: usize,
}

impl Receiver {
    /// The receiver for a channel. Make only one from a key: a second would accept all the same
    /// frames again.
    pub fn new(key: ChannelKey, delivery: Delivery) -> Self {
        Receiver {
            keys: Keys::new(key),
            delivery,
            view: ViewId::default(),
            next: 0,
            early: BTreeMap::new(),
            early_bytes: 0,
        }
    }

    /// Checks a frame, and returns its payload if its turn has come. `None` means that it is
    /// genuine but early: [`take_due`](Self::take_due) returns it once the gap has closed.
    ///
    /// Each byte of `frame` is copied before it is checked, so it may lie in untrusted memory.
    pub fn verify(&mut self, frame: &[u8]) -> Result<Option<Verified>, Rejection> {
        let (&clear, rest) = frame.split_first_chunk().ok_or(Rejection::Malformed)?;
        let (sealed, &tag) = rest.split_last_chunk().ok_or(Rejection::Malformed)?;
        let clear: [u8; Header::BYTES] = clear;
        let header = Header::peek(&clear).ok_or(Rejection::Malformed)?;
        self.check_address(&header)?;
        let is_early = self.check_counter(header.counter, frame.len())?;

        let mut payload = sealed.to_vec();
        let cipher = self.keys.cipher(header.view, header.counter);
        if !Fault::NoShield.is_planted() {
            cipher
                .open(header.counter, &clear, &mut payload, tag)
                .map_err(|_| Rejection::Forged)?;
        }

        if is_early {
            self.early_bytes += frame.len();
            self.early.insert(header.counter, Verified(payload));
            return Ok(None);
        }
        self.next = header.counter + 1;
        Ok(Some(Verified(payload)))
    }

    fn check_address(&self, header: &Header) -> Result<(), Rejection> {
        let (ours, theirs) = (self.keys.channel(), header.channel);
        if theirs != ours {
            let reflected = (theirs.from, theirs.to) == (ours.to, ours.from);
            return Err(if reflected { Rejection::Reflected } else { Rejection::Misdirected });
        }
        match header.view.cmp(&self.view) {
            Ordering::Less => Err(Rejection::OldView),
            Ordering::Greater => Err(Rejection::FutureView),
            Ordering::Equal => Ok(()),
        }
    }

    /// Returns whether the frame has to wait.
    fn check_counter(&self, counter: u64, frame_bytes: usize) -> Result<bool, Rejection> {
        if counter < self.next || self.early.contains_key(&counter) {
            return Err(Rejection::Replayed);
        }
        match self.delivery {
            Delivery::InOrder { window_bytes } if counter > self.next => {
                let fits = self.early_bytes + frame_bytes <= window_bytes;
                fits.then_some(true).ok_or(Rejection::BeyondWindow)
            }
            _ => Ok(false),
        }
    }

    /// The next payload, if it came early and its turn has now come. Call this until it returns
    /// `None` after each payload that [`verify`](Self::verify) returns.
    pub fn take_due(&mut self) -> Option<Verified> {
        let payload = self.early.remove(&self.next)?;
        self.early_bytes -= payload.len() + OVERHEAD_BYTES;
        self.next += 1;
        Some(payload)
    }

    /// Moves on to a later view, and refuses the frames of earlier ones from now on. An earlier
    /// view or the present one changes nothing.
    pub fn enter_view(&mut self, view: ViewId) {
        if view > self.view {
            (self.view, self.next, self.early_bytes) = (view, 0, 0);
            self.early.clear();
        }
    }

    /// The view that it accepts.
    pub fn view(&self) -> ViewId {
        self.view
    }

    /// The counter that it expects next.
    pub fn counter(&self) -> u64 {
        self.next
    }

    /// The counters of the early frames that wait, in order.
    pub fn early(&self) -> impl Iterator<Item = u64> + '_ {
        self.early.keys().copied()
    }
}
