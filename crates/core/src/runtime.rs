//! Runs a [`Protocol`] behind a type that does not name it. This is for the replica, and for unit
//! tests of a protocol; a protocol itself needs nothing from here.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;

use crate::lease::{Grant, Lease};
use crate::log::Log;
use crate::{Batch, Context, Entropy, Index, MAX_SEATS, Protocol, Seat, Seats, ViewId};

/// A duty that a protocol broke. Its replica stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Breach {
    /// See [`Context::commit`].
    #[error("it committed an entry that it never appended")]
    CommittedPastEnd,
    /// See [`Context::truncate_after`].
    #[error("it truncated a committed entry")]
    TruncatedCommitted,
    /// See [`Context::append`].
    #[error("it appended an entry of a lower rank than the one before")]
    RankFell,
    /// See [`Context::members`].
    #[error("it sent a message to a seat that is not a member of the view")]
    SentToNonMember,
    /// Postcard cannot carry self-describing serde types, such as untagged enums.
    #[error("its message type does not survive encoding with postcard")]
    BadEncoding,
}

/// Who runs a protocol in one view.
#[derive(Clone, Copy, Debug)]
pub struct Cast {
    /// The view.
    pub view: ViewId,
    /// This replica's seat.
    pub me: Seat,
    /// The active seats.
    pub members: Seats,
    /// The view's first coordinator.
    pub coordinator: Seat,
    /// How many seats the cluster has.
    pub seats: usize,
    /// How much of the log goes into one message.
    pub message_bytes: usize,
}

/// What a [`Context`] works on, besides the log.
pub(crate) struct Stage {
    pub cast: Cast,
    /// The index in the whole log that the protocol knows as 0.
    pub origin: Index,
    pub now: Duration,
    pub entropy: Entropy,
    pub coordinator: Option<Seat>,
    pub coordinator_changed: bool,
    pub lease: Lease,
    pub room: [usize; MAX_SEATS as usize],
    ready: VecDeque<(Seat, Bytes)>,
    held: VecDeque<(Index, Seat, Bytes)>,
    breach: Option<Breach>,
}

impl Stage {
    pub fn breach(&mut self, breach: Breach) {
        self.breach.get_or_insert(breach);
    }

    pub fn post(&mut self, to: Seat, message: Bytes, after_sync: Option<Index>) {
        self.room[to.index()] = self.room[to.index()].saturating_sub(message.len());
        match after_sync {
            Some(index) => self.held.push_back((index, to, message)),
            None => self.ready.push_back((to, message)),
        }
    }
}

/// Something for a protocol to handle.
pub enum Event<'a> {
    /// See [`Protocol::on_request`].
    Request(Batch),
    /// See [`Protocol::on_message`].
    Message(Seat, &'a [u8]),
    /// See [`Protocol::on_synced`].
    Synced,
    /// The time is now this; see [`Protocol::on_tick`].
    Tick(Duration),
    /// See [`Protocol::on_flush`].
    Flush,
}

type Handler = Box<dyn FnMut(Event<'_>, &mut Stage, &mut Log)>;

/// A protocol, as a value.
#[derive(Clone, Copy)]
pub struct ProtocolKind {
    name: &'static str,
    leases: bool,
    elects: bool,
    start: fn(&mut Stage, &mut Log) -> Handler,
}

fn start<P: Protocol>(stage: &mut Stage, log: &mut Log) -> Handler {
    let mut protocol = P::start(&mut Context::new(stage, log));
    Box::new(move |event, stage, log| {
        let cx = &mut Context::new(stage, log);
        match event {
            Event::Request(batch) => protocol.on_request(batch, cx),
            Event::Message(from, bytes) => match postcard::from_bytes(bytes) {
                Ok(message) => protocol.on_message(from, message, cx),
                Err(_) => stage.breach(Breach::BadEncoding),
            },
            Event::Synced => protocol.on_synced(cx),
            Event::Tick(_) => protocol.on_tick(cx),
            Event::Flush => protocol.on_flush(cx),
        }
    })
}

impl ProtocolKind {
    /// The protocol `P`.
    pub fn of<P: Protocol>() -> Self {
        ProtocolKind { name: P::NAME, leases: P::LEASES, elects: P::ELECTS, start: start::<P> }
    }

    /// See [`Protocol::NAME`].
    pub fn name(self) -> &'static str {
        self.name
    }

    /// See [`Protocol::LEASES`].
    pub fn leases(self) -> bool {
        self.leases
    }

    /// See [`Protocol::ELECTS`].
    pub fn elects(self) -> bool {
        self.elects
    }

    /// Starts the protocol at the end of `log`, all of which must be committed.
    pub fn start(self, cast: Cast, now: Duration, entropy: Entropy, log: &mut Log) -> Instance {
        let mut stage = Stage {
            cast,
            origin: log.last_index(),
            now,
            entropy,
            coordinator: Some(cast.coordinator),
            coordinator_changed: true,
            lease: Lease::new(cast.me),
            room: [cast.message_bytes; MAX_SEATS as usize],
            ready: VecDeque::new(),
            held: VecDeque::new(),
            breach: None,
        };
        Instance { handler: (self.start)(&mut stage, log), stage }
    }
}

/// A protocol that is running in one view.
pub struct Instance {
    handler: Handler,
    stage: Stage,
}

impl Instance {
    /// Lets the protocol handle an event, unless it has broken a duty.
    pub fn handle(&mut self, event: Event<'_>, log: &mut Log) {
        if let Event::Tick(now) = event {
            self.stage.now = now;
        }
        if self.stage.breach.is_none() {
            (self.handler)(event, &mut self.stage, log);
        }
    }

    /// Says how many more bytes the way to a member should take.
    pub fn set_room(&mut self, to: Seat, bytes: usize) {
        self.stage.room[to.index()] = bytes;
    }

    /// The next message that may leave, given how much of `log` is synced.
    pub fn poll_message(&mut self, log: &Log) -> Option<(Seat, Bytes)> {
        // A message that waits for entries which were since cut waits for what is left of the log.
        let is_due =
            |&(index, ..): &(Index, Seat, Bytes)| index.min(log.last_index()) <= log.synced();
        if self.stage.held.front().is_some_and(is_due) {
            return self.stage.held.pop_front().map(|(_, to, message)| (to, message));
        }
        self.stage.ready.pop_front()
    }

    /// How many messages wait for a sync.
    pub fn held_messages(&self) -> usize {
        self.stage.held.len()
    }

    /// See [`Context::coordinator`].
    pub fn coordinator(&self) -> Option<Seat> {
        self.stage.coordinator
    }

    /// Whether the coordinator has changed since the last call.
    pub fn take_coordinator_change(&mut self) -> bool {
        std::mem::take(&mut self.stage.coordinator_changed)
    }

    /// This member's present answer to a lease round, with an index in the whole log.
    pub fn grant(&self, log: &Log) -> Option<Grant> {
        self.stage.lease.grant(self.stage.origin, log.committed())
    }

    /// The first duty that the protocol broke, if any.
    pub fn breach(&self) -> Option<Breach> {
        self.stage.breach
    }
}
