//! Spreads group frames over an overlay.
//!
//! A member relays each key and frame when it first sees it. Lanes keep their order, so by whichever
//! way they come, an origin's key is first and its frames are in order.

use bytes::Bytes;

use super::post::{Post, encode, tag};
use crate::shield::{Group, Sender, Verified};
use crate::{Entropy, Seat, Seats, ViewId};

pub(crate) struct Flood {
    me: Seat,
    pub successors: Seats,
    group: Group,
    sender: Option<Sender>,
}

impl Flood {
    pub fn new(me: Seat, view: ViewId, successors: Seats) -> Self {
        Flood { me, successors, group: Group::new(view), sender: None }
    }

    pub fn send(&mut self, payload: &[u8], entropy: &mut Entropy, post: &mut Post) {
        let sender = self.sender.get_or_insert_with(|| {
            let (sender, key) = self.group.originate(self.me, entropy);
            let key = encode(&[tag::GROUP_KEY], &key).expect("a key is plain data");
            post.send(self.successors, &key, None);
            sender
        });
        post.send(self.successors, &sender.shield(payload).into(), None);
    }

    pub fn handle_key(&mut self, from: Seat, message: &[u8], post: &mut Post) {
        let key = postcard::from_bytes(&message[1..]).ok();
        if let Some(origin) = key.and_then(|key| self.group.admit(key)) {
            self.relay(origin, from, message, post);
        }
    }

    /// Returns the frame's origin and payload, unless it has been here before.
    pub fn handle_frame(
        &mut self,
        from: Seat,
        frame: &[u8],
        post: &mut Post,
    ) -> Option<(Seat, Verified)> {
        let (origin, payload) = self.group.verify(frame).ok()?;
        self.relay(origin, from, frame, post);
        Some((origin, payload))
    }

    fn relay(&self, origin: Seat, from: Seat, message: &[u8], post: &mut Post) {
        let onward = self.successors.without(origin).without(from);
        if !onward.is_empty() {
            post.send(onward, &Bytes::copy_from_slice(message), None);
        }
    }
}
