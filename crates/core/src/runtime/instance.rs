//! A running protocol.

use std::time::Duration;

use bytes::Bytes;

use super::{Breach, Delays, tag};
use crate::lease::{Grant, Lease};
use crate::log::Log;
use crate::registers::Outcome;
use crate::stage::Stage;
use crate::{Batch, Seat, Seats};
#[cfg(doc)]
use crate::{Context, Protocol};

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
pub(super) type Handler = Box<dyn FnMut(Event<'_>, &mut Stage, &mut Log)>;

/// A protocol that is running in one view.
pub struct Instance {
    pub(super) handler: Handler,
    pub(super) stage: Stage,
    pub(super) has_registers: bool,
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

    /// Says how slow the members' links and disks are.
    pub fn set_delays(&mut self, delays: Delays) {
        self.stage.delays = delays;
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
    /// before the next event. Returns whether it has left some for the next call.
    pub fn settle(&mut self, log: &mut Log) -> bool {
        // The replica does nothing else while it applies them. A long backlog takes longer steps, or
        // it could grow faster than it shrinks.
        let step_bytes =
            (2 * self.stage.cast.unsettled_bytes).max(log.notebook().weight() as usize / 8);
        self.stage.registers.settle(step_bytes, log)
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
