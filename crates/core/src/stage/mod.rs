//! What a [`Context`](crate::Context) works on, besides the log.

mod delays;
mod flood;
mod post;
mod probe;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

pub use self::delays::Delays;
use self::flood::Flood;
use self::post::Post;
pub(crate) use self::post::encode;
pub use self::post::tag;
use self::probe::Probes;
use crate::breach::Breach;
use crate::cast::Cast;
use crate::lease::Lease;
use crate::log::{Log, Mark};
use crate::registers::Table;
use crate::shield::Verified;
use crate::{Entropy, Index, Seat, Seats, Service};

/// Where a protocol keeps what has to be durable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Storage {
    Log,
    Records,
    Registers,
}

/// What a protocol has declared that it needs.
#[derive(Clone, Copy)]
pub(crate) struct Needs {
    pub all: bool,
    pub registers: bool,
}

pub(crate) struct Stage {
    pub cast: Cast,
    /// The index in the whole log that the protocol knows as 0.
    pub origin: Index,
    pub now: Duration,
    pub delays: Delays,
    pub entropy: Entropy,
    pub coordinator: Option<Seat>,
    pub coordinator_changed: bool,
    pub defers_requests: bool,
    pub lease: Lease,
    pub post: Post,
    pub flood: Flood,
    pub registers: Table,
    pub probes: Probes,
    storage: Option<Storage>,
    pub breach: Option<Breach>,
}

impl Stage {
    pub fn new(
        needs: Needs,
        cast: Cast,
        service: Option<Arc<dyn Service>>,
        now: Duration,
        mut entropy: Entropy,
        log: &Log,
    ) -> Self {
        let peers = cast.members.without(cast.me);
        let mut post = Post::default();
        post.room.fill(cast.message_bytes);
        let hash_key = if needs.registers { entropy.bytes() } else { Default::default() };
        Stage {
            cast,
            origin: log.last_index(),
            now,
            delays: Delays::default(),
            entropy,
            coordinator: Some(if needs.registers { cast.me } else { cast.coordinator }),
            coordinator_changed: true,
            defers_requests: false,
            lease: Lease::new(cast.me),
            post,
            flood: Flood::new(cast.me, cast.view, peers),
            registers: Table::new(&cast, service, &hash_key),
            probes: Probes::of(if needs.all || needs.registers { peers } else { Seats::default() }),
            storage: needs.registers.then_some(Storage::Registers),
            breach: None,
        }
    }

    pub fn breach(&mut self, breach: Breach) {
        self.breach.get_or_insert(breach);
    }

    /// Returns whether the protocol may use this storage.
    pub fn choose(&mut self, storage: Storage) -> bool {
        if storage != Storage::Registers {
            self.storage.get_or_insert(storage);
        }
        if self.storage != Some(storage) {
            self.breach(Breach::MixedStorage);
        }
        self.storage == Some(storage)
    }

    /// What has to be synced before a message may claim that all so far is durable. A decided entry
    /// is durable already, in the records that decided it.
    pub fn mark(&self, log: &Log) -> Mark {
        log.mark(if self.storage == Some(Storage::Log) { log.last_index() } else { self.origin })
    }

    /// Handles what is not the protocol's own message, and returns any that a group frame brought.
    pub fn handle_other(
        &mut self,
        from: Seat,
        message: &[u8],
        log: &Log,
    ) -> Option<(Seat, Verified)> {
        match *message.first()? {
            tag::GROUP_FRAME => return self.flood.handle_frame(from, message, &mut self.post),
            tag::GROUP_KEY => self.flood.handle_key(from, message, &mut self.post),
            tag::PROBE => {
                let echo = Bytes::from_static(&[tag::ECHO]);
                self.post.send(from.into(), &echo, Some(self.mark(log)));
            }
            tag::ECHO => self.probes.handle_echo(from, self.now),
            tag::SETTLING => {
                self.registers.settling.handle(from, postcard::from_bytes(&message[1..]).ok()?)
            }
            _ => {}
        }
        None
    }

    pub fn tick(&mut self, now: Duration, log: &Log) {
        self.now = now;
        self.post.send(self.probes.take_due(now), &Bytes::from_static(&[tag::PROBE]), None);
        self.tell_progress(log);
    }

    /// Settling has no hurry, and waits for the next tick unless much has piled up.
    pub fn flush(&mut self, log: &Log) {
        if log.notebook().weight() >= self.cast.unsettled_bytes as u64 {
            self.tell_progress(log);
        }
    }

    fn tell_progress(&mut self, log: &Log) {
        if let Some(progress) = self.registers.settling.take_news() {
            let message = encode(&[tag::SETTLING], &progress).expect("it is plain data");
            self.post.send(self.cast.members, &message, Some(self.mark(log)));
        }
    }
}
