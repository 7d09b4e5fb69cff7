//! The sealing end of a channel.

use std::num::NonZeroU64;

use super::keys::Keys;
use super::{Channel, ChannelKey, Header, OVERHEAD_BYTES};
use crate::cipher::Secret;
use crate::planted::Fault;
use crate::{Entropy, ViewId};

/// Seals payloads for one channel, each under the next counter.
pub struct Sender {
    keys: Keys,
    view: ViewId,
    counter: u64,
}

impl Sender {
    /// How many frames one key seals. With frames of 64 KiB that is 2^36 bytes, about a sixth of
    /// what TLS 1.3 allows AES-GCM.
    pub const FRAMES_PER_KEY: NonZeroU64 = NonZeroU64::new(1 << 20).unwrap();

    /// Opens a channel under a fresh key, and returns what its receiver needs.
    pub fn new(channel: Channel, entropy: &mut Entropy) -> (Sender, ChannelKey) {
        Sender::rekeying_after(Self::FRAMES_PER_KEY, channel, entropy)
    }

    /// Like [`new`](Self::new), but changes keys sooner: for much larger frames, and for tests.
    pub fn rekeying_after(
        frames: NonZeroU64,
        channel: Channel,
        entropy: &mut Entropy,
    ) -> (Sender, ChannelKey) {
        let frames_per_key = frames.min(Self::FRAMES_PER_KEY);
        let key = ChannelKey { channel, secret: Secret::generate(entropy), frames_per_key };
        (Sender { keys: Keys::new(key.clone()), view: ViewId::default(), counter: 0 }, key)
    }

    /// Seals `payload` into a frame. To retransmit, send the same frame again.
    pub fn shield(&mut self, payload: &[u8]) -> Vec<u8> {
        let mut frame = Vec::with_capacity(OVERHEAD_BYTES + payload.len());
        let (view, counter) = (self.view, self.counter);
        self.counter += 1;
        Header { channel: self.keys.channel(), view, counter }.write(&mut frame);
        frame.extend_from_slice(payload);
        let (header, body) = frame.split_at_mut(Header::BYTES);
        let tag = match Fault::NoShield.is_planted() {
            false => self.keys.cipher(view, counter).seal(counter, header, body),
            true => Default::default(),
        };
        frame.extend_from_slice(&tag);
        frame
    }

    /// Moves on to a later view, where counting starts again under new keys. An earlier view or
    /// the present one changes nothing.
    pub fn enter_view(&mut self, view: ViewId) {
        if view > self.view {
            (self.view, self.counter) = (view, 0);
        }
    }

    /// The view that it seals in.
    pub fn view(&self) -> ViewId {
        self.view
    }

    /// The counter that the next frame will carry.
    pub fn counter(&self) -> u64 {
        self.counter
    }
}
