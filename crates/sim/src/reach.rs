//! Counts what runs got to, so that no check passes by never being tested.

use std::collections::BTreeMap;
use std::fmt;

use recipe_core::shield::Rejection;
use recipe_replica::Counters;

/// Something that a run may reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    /// A read completed.
    Read,
    /// A write completed.
    Write,
    /// A client was told `TRYAGAIN`.
    TryAgain,
    /// A write's outcome stayed unknown.
    Unknown,
    /// A seal was audited.
    Seal,
    /// A member became the coordinator in the middle of a view.
    Election,
    /// A replica started a lease round.
    LeaseRound,
    /// Reads were answered under a lease with a real term, without a round.
    LocalRead,
    /// A stopped view's records became entries.
    Handover,
    /// An inactive replica handed a batch to a member.
    Relay,
    /// A replica entered a view other than its first.
    ViewChange,
    /// The owner began a generation other than the first.
    ColdStart,
    /// A frame was sent again.
    Retransmission,
    /// `verify` refused a frame.
    Rejected(Rejection),
    /// A handshake failed.
    RefusedHandshake,
    /// A frame went out under a channel's second key or a later one.
    Rekey,
    /// A repeated batch was ignored.
    Deduplication,
    /// The table of clients dropped a client or a reply.
    Eviction,
    /// A replica gave up on a member whose lane overflowed or was reset.
    BrokenLane,
    /// A replica fetched entries.
    LogTransfer,
    /// A replica fetched pages.
    PageTransfer,
    /// A replica completed a checkpoint.
    Checkpoint,
    /// A replica stopped on finding its arena altered.
    TamperingCaught,
    /// A replica stopped because the cluster had changed to seats without it.
    Removal,
    /// A command got `OOM`, `NOPERM` or `NOAUTH`.
    Refusal,
    /// A transaction between `MULTI` and `EXEC` committed.
    Transaction,
    /// One aborted, since a watched key had changed.
    Abort,
    /// A numbered write was answered again.
    Repeat,
    /// A `SCAN` went through the whole store.
    Scan,
    /// The owner signed a new policy, rotation or version of the service.
    NewTerms,
    /// A backup was restored, and held what it should.
    Restore,
    /// The owner refused a history that had forked.
    ForkRefused,
    /// A host used a power, such as "crash".
    Fault(&'static str),
}

/// How often each [`Event`] happened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reach(BTreeMap<Event, u64>);

impl Reach {
    /// How often `event` happened.
    pub fn count(&self, event: Event) -> u64 {
        self.0.get(&event).copied().unwrap_or(0)
    }

    /// How often hosts used any power on a process, disk or link.
    pub fn faults(&self) -> u64 {
        let is_fault =
            |event: &Event| matches!(event, Event::Fault(name) if !name.ends_with("frame"));
        self.0.iter().filter(|(event, _)| is_fault(event)).map(|(_, count)| count).sum()
    }

    pub(crate) fn add(&mut self, event: Event, count: u64) {
        if count > 0 {
            *self.0.entry(event).or_default() += count;
        }
    }

    pub(crate) fn merge(&mut self, other: &Reach) {
        other.0.iter().for_each(|(&event, &count)| self.add(event, count));
    }

    pub(crate) fn add_counters(&mut self, counters: &Counters) {
        for (event, count) in [
            (Event::Election, counters.elections),
            (Event::LeaseRound, counters.lease_rounds),
            (Event::LocalRead, counters.local_reads),
            (Event::Handover, counters.handovers),
            (Event::Relay, counters.relayed_batches),
            (Event::ViewChange, counters.views.saturating_sub(1)),
            (Event::Retransmission, counters.retransmissions),
            (Event::RefusedHandshake, counters.refused_handshakes),
            (Event::Deduplication, counters.ignored_batches),
            (Event::Eviction, counters.evictions),
            (Event::BrokenLane, counters.broken_lanes),
            (Event::LogTransfer, counters.log_transfers),
            (Event::PageTransfer, counters.page_transfers),
            (Event::Checkpoint, counters.checkpoints),
        ] {
            self.add(event, count);
        }
        for (&reason, &count) in &counters.rejected_frames {
            self.add(Event::Rejected(reason), count);
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Event::Fault(name) => write!(f, "Fault: {name}"),
            Event::Rejected(reason) => write!(f, "Rejected: {reason:?}"),
            other => write!(f, "{other:?}"),
        }
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(event, count)| writeln!(f, "{count:>12}  {event}"))
    }
}
