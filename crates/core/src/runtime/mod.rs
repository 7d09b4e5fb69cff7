//! Runs a [`Protocol`] behind a type that does not name it. This is for the replica, and for unit
//! tests of a protocol; a protocol itself needs nothing from here.

mod breach;
mod flood;
mod post;
mod probe;
mod stage;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

pub use self::breach::Breach;
pub(crate) use self::post::encode;
pub use self::post::tag;
pub(crate) use self::stage::{Stage, Storage};
use crate::lease::{Grant, Lease};
use crate::log::Log;
use crate::registers::{self, Outcome};
use crate::{Batch, Context, Entropy, Handover, Protocol, Seat, Seats, Service, Slot, ViewId};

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
    /// How much may be written to registers before settling it is urgent.
    pub unsettled_bytes: usize,
}

/// Something for a protocol to handle.
pub enum Event<'a> {
    /// See [`Protocol::on_request`].
    Request(Batch),
    /// What [`Instance::poll_message`] returned at a member.
    Message(Seat, &'a [u8]),
    /// See [`Protocol::on_synced`].
    Synced,
    /// The time is now this; see [`Protocol::on_tick`].
    Tick(Duration),
    /// See [`Protocol::on_flush`].
    Flush,
}

/// Takes events whose messages are the protocol's own, without their tags.
type Handler = Box<dyn FnMut(Event<'_>, &mut Stage, &mut Log)>;

/// A protocol, as a value.
#[derive(Clone, Copy)]
pub struct ProtocolKind {
    name: &'static str,
    leases: bool,
    elects: bool,
    needs_all: bool,
    registers: bool,
    start: fn(&mut Stage, &mut Log) -> Handler,
    handover: fn(&mut Handover),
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
        ProtocolKind {
            name: P::NAME,
            leases: P::LEASES,
            elects: P::ELECTS,
            needs_all: P::NEEDS_ALL,
            registers: P::REGISTERS,
            start: start::<P>,
            handover: if P::REGISTERS { registers::handover } else { P::handover },
        }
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

    /// See [`Protocol::NEEDS_ALL`].
    pub fn needs_all(self) -> bool {
        self.needs_all
    }

    /// See [`Protocol::REGISTERS`].
    pub fn registers(self) -> bool {
        self.registers
    }

    /// Starts the protocol at the end of `log`, all of which must be committed. Only registers need
    /// the `service`.
    pub fn start(
        self,
        cast: Cast,
        service: Option<Arc<dyn Service>>,
        now: Duration,
        entropy: Entropy,
        log: &mut Log,
    ) -> Instance {
        let mut stage = Stage::new(self, cast, service, now, entropy, log);
        Instance { handler: (self.start)(&mut stage, log), stage, has_registers: self.registers }
    }

    /// Ends `log` with what the protocol makes of a quorum's `records`. No two handovers of one view
    /// may have the same `attempt`, which is below 2^56.
    pub fn hand_over(
        self,
        records: impl Iterator<Item = (Slot, Bytes)>,
        attempt: u64,
        log: &mut Log,
    ) -> Result<(), Breach> {
        let (decided, mut by_slot) = (log.end().rank, BTreeMap::<_, Vec<_>>::new());
        for (slot, record) in records.filter(|&(slot, _)| slot > decided) {
            by_slot.entry(slot).or_default().push(record);
        }
        let mut handover = Handover { records: by_slot, decided: BTreeMap::new(), breach: None };
        (self.handover)(&mut handover);
        let is_stale = handover.decided.keys().next().is_some_and(|&first| first <= decided);
        if let Some(breach) = handover.breach.or(is_stale.then_some(Breach::DecidedTwice)) {
            return Err(breach);
        }
        log.hand_over(attempt, handover.decided.into_values());
        Ok(())
    }
}

/// A protocol that is running in one view.
pub struct Instance {
    handler: Handler,
    stage: Stage,
    has_registers: bool,
}

impl Instance {
    /// Lets the protocol handle an event, unless it has broken a duty.
    pub fn handle(&mut self, event: Event<'_>, log: &mut Log) {
        let Instance { handler, stage, has_registers } = self;
        match event {
            _ if stage.breach.is_some() => {}
            Event::Message(from, [tag::MESSAGE, message @ ..]) => {
                handler(Event::Message(from, message), stage, log)
            }
            Event::Message(from, message) => {
                if let Some((origin, payload)) = stage.handle_other(from, message, log) {
                    handler(Event::Message(origin, &payload), stage, log);
                }
            }
            Event::Request(ref batch) => {
                if *has_registers {
                    stage.registers.note_request(batch);
                }
                handler(event, stage, log);
            }
            Event::Tick(now) => {
                stage.tick(now, log);
                handler(event, stage, log);
            }
            Event::Flush => {
                handler(event, stage, log);
                stage.flush(log);
            }
            Event::Synced => handler(event, stage, log),
        }
    }

    /// Says how many more bytes the way to a member should take.
    pub fn set_room(&mut self, to: Seat, bytes: usize) {
        self.stage.post.room[to.index()] = bytes;
    }

    /// The next message that may leave, given how much of `log` is synced. It starts with a [`tag`].
    pub fn poll_message(&mut self, log: &Log) -> Option<(Seat, Bytes)> {
        self.stage.post.poll(log)
    }

    /// How many messages wait for a sync.
    pub fn held_messages(&self) -> usize {
        self.stage.post.held.len()
    }

    /// The size of all messages that have yet to leave.
    pub fn posted_bytes(&self) -> usize {
        self.stage.post.bytes
    }

    /// The next thing that has become of a request to registers. Take all of these before the store
    /// next changes.
    pub fn poll_outcome(&mut self) -> Option<Outcome> {
        self.stage.registers.outcomes.pop_front()
    }

    /// Moves the writes that every member has synced from the registers to the log. Apply the log
    /// before the next event.
    pub fn settle(&mut self, log: &mut Log) {
        self.stage.registers.settle(log);
    }

    /// See [`Context::coordinator`].
    pub fn coordinator(&self) -> Option<Seat> {
        self.stage.coordinator
    }

    /// Whether the coordinator has changed since the last call.
    pub fn take_coordinator_change(&mut self) -> bool {
        std::mem::take(&mut self.stage.coordinator_changed)
    }

    /// See [`Context::defer_requests`].
    pub fn defers_requests(&self) -> bool {
        self.stage.defers_requests
    }

    /// The members whose way or disk is slower than `bound`, if the protocol or settling needs them all.
    pub fn slower_than(&self, bound: Duration) -> Seats {
        self.stage.probes.slower_than(bound, self.stage.now)
    }

    /// This member's part in the lease.
    pub fn lease(&self) -> &Lease {
        &self.stage.lease
    }

    /// This member's present answer to a lease round, with an index in the whole log.
    pub fn grant(&self, log: &Log) -> Option<Grant> {
        self.stage.lease.grant(self.stage.origin, log.committed(), log.last_index())
    }

    /// The first duty that the protocol broke, if any.
    pub fn breach(&self) -> Option<Breach> {
        self.stage.breach
    }
}
