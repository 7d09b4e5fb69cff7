//! Runs a [`Protocol`] behind a type that does not name it. This is for the replica, and for unit
//! tests of a protocol; a protocol itself needs nothing from here.

mod instance;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use self::instance::Handler;
pub use self::instance::{Event, Instance};
pub use crate::breach::Breach;
pub use crate::cast::Cast;
use crate::log::Log;
pub use crate::stage::{Delays, tag};
use crate::stage::{Needs, Stage};
use crate::{Context, Entropy, Handover, Protocol, Service, Slot, registers};

/// A protocol, as a value.
#[derive(Clone, Copy)]
pub struct ProtocolKind {
    name: &'static str,
    leases: bool,
    elects: bool,
    needs_all: bool,
    bears_slowness: bool,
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
            bears_slowness: P::BEARS_SLOWNESS,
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

    /// See [`Protocol::BEARS_SLOWNESS`].
    pub fn bears_slowness(self) -> bool {
        self.bears_slowness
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
        let needs = Needs { all: self.needs_all, registers: self.registers };
        let mut stage = Stage::new(needs, cast, service, now, entropy, log);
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
