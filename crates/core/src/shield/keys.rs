//! The succession of keys on one channel.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

use super::Channel;
use crate::ViewId;
use crate::cipher::{Cipher, Secret};

/// Lets its holder verify one channel. It is as secret as what the channel carries.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChannelKey {
    pub(super) channel: Channel,
    pub(super) secret: Secret,
    pub(super) frames_per_key: NonZeroU64,
}

/// Derives the cipher for each stretch of a channel, and keeps the latest.
pub(super) struct Keys {
    root: ChannelKey,
    latest: Option<((ViewId, u64), Cipher)>,
}

impl Keys {
    pub fn new(root: ChannelKey) -> Self {
        Keys { root, latest: None }
    }

    pub fn channel(&self) -> Channel {
        self.root.channel
    }

    pub fn cipher(&mut self, view: ViewId, counter: u64) -> &Cipher {
        let stretch = (view, counter / self.root.frames_per_key);
        self.latest.take_if(|(held, _)| *held != stretch);
        let (_, cipher) = self.latest.get_or_insert_with(|| {
            let label = [view.generation, view.epoch, stretch.1].map(u64::to_le_bytes);
            (stretch, Cipher::new(&self.root.secret, &[label.as_flattened()]))
        });
        cipher
    }
}
