//! Group frames: sealed once by their origin, and verified by any member after any relay.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use super::{Channel, ChannelKey, Delivery, Header, Receiver, Rejection, Sender, Verified};
use crate::{Entropy, Seat, ViewId};

/// Stands where a channel names its receiver and its lane.
const EVERYONE: u8 = u8::MAX;
/// A group frame is not cut to a transport's size, so this covers 2^36 bytes in frames of 16 MiB.
const FRAMES_PER_KEY: NonZeroU64 = NonZeroU64::new(1 << 12).unwrap();

/// One member's side of a group, in one view. Each origin's frames verify once each, in order.
///
/// An origin's key opens and could also make its frames, so it may go only to parties that are
/// trusted, as attested replicas are, and only over a channel that hides it.
pub struct Group {
    view: ViewId,
    receivers: BTreeMap<Seat, Receiver>,
}

impl Group {
    /// A member that knows no origin yet.
    pub fn new(view: ViewId) -> Self {
        Group { view, receivers: BTreeMap::new() }
    }

    /// Makes the sender for this member's own frames, and the key that the others need.
    pub fn originate(&self, me: Seat, entropy: &mut Entropy) -> (Sender, ChannelKey) {
        let channel = Channel { link: 0, from: me.number(), to: EVERYONE, lane: EVERYONE };
        let (mut sender, key) = Sender::rekeying_after(FRAMES_PER_KEY, channel, entropy);
        sender.enter_view(self.view);
        (sender, key)
    }

    /// Learns an origin's key. Returns the origin, unless it was known already.
    pub fn admit(&mut self, key: ChannelKey) -> Option<Seat> {
        let origin = Seat::try_from(key.channel.from).ok();
        let origin = origin.filter(|origin| !self.receivers.contains_key(origin))?;
        let mut receiver = Receiver::new(key, Delivery::InOrder { window_bytes: 0 });
        receiver.enter_view(self.view);
        self.receivers.insert(origin, receiver);
        Some(origin)
    }

    /// Checks a frame, and returns its origin and payload. A copy that came by a second way is
    /// refused as [`Replayed`](Rejection::Replayed) without being decrypted.
    pub fn verify(&mut self, frame: &[u8]) -> Result<(Seat, Verified), Rejection> {
        let header = Header::peek(frame).ok_or(Rejection::Malformed)?;
        let origin = Seat::try_from(header.channel.from).map_err(|_| Rejection::Misdirected)?;
        let receiver = self.receivers.get_mut(&origin).ok_or(Rejection::Misdirected)?;
        Ok((origin, receiver.verify(frame)?.ok_or(Rejection::BeyondWindow)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_member_verifies_the_same_frame_once_and_no_altered_one() {
        let (view, origin) = (ViewId { generation: 1, epoch: 2 }, Seat::try_from(3).unwrap());
        let (mut sender, key) = Group::new(view).originate(origin, &mut Entropy::from_system());
        let [first, second] = [b"one", b"two"].map(|payload| sender.shield(payload));
        for mut member in [Group::new(view), Group::new(view)] {
            assert_eq!(member.verify(&first), Err(Rejection::Misdirected));
            assert_eq!(
                (member.admit(key.clone()), member.admit(key.clone())),
                (Some(origin), None)
            );
            assert_eq!(member.verify(&second), Err(Rejection::BeyondWindow));
            let mut altered = first.clone();
            altered[Header::BYTES] ^= 1;
            assert_eq!(member.verify(&altered), Err(Rejection::Forged));
            let (from, payload) = member.verify(&first).unwrap();
            assert_eq!((from, &*payload), (origin, &b"one"[..]));
            assert_eq!(member.verify(&first), Err(Rejection::Replayed));
        }

        let mut later = Group::new(ViewId { epoch: 3, ..view });
        later.admit(key);
        assert_eq!(later.verify(&first), Err(Rejection::OldView));
    }
}
