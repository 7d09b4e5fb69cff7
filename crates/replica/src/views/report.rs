//! Views, and what each replica keeps telling the others about its place in them.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use recipe_attestation::Incarnation;
use recipe_core::planted::Fault;
use recipe_core::{Index, Position, Seat, Seats, Slot, ViewId, quorum};
use serde::{Deserialize, Serialize};

use crate::Capacity;
use crate::state::{History, Regime};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Voter {
    pub incarnation: Incarnation,
    /// The epoch since which it has voted without a break.
    pub admitted: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct View {
    pub id: ViewId,
    /// A quorum is a majority of these, whether each has a voter or not.
    pub seats: Seats,
    pub voters: BTreeMap<Seat, Voter>,
    /// The voters that run the protocol: at least a quorum.
    pub active: Seats,
    pub coordinator: Seat,
    /// Where the log ends that this view takes over.
    pub start: Position,
    /// The version of the charter whose seats these are.
    pub seated: u64,
    /// The latest version that this view or an earlier one has announced. Seats change only to a
    /// version that an open view has announced, so a quorum of the old seats has it on disk, and an
    /// owner who knows only those will learn of the new ones.
    pub announced: u64,
    /// That charter, encoded, if this view is the one that announces it.
    pub announcement: Option<Bytes>,
}

impl View {
    pub fn quorum(&self) -> usize {
        quorum(self.seats.len())
    }

    pub fn voter(&self, seat: Seat, incarnation: Incarnation) -> Option<Voter> {
        self.voters.get(&seat).copied().filter(|voter| voter.incarnation == incarnation)
    }

    pub fn is_active(&self, seat: Seat, incarnation: Incarnation) -> bool {
        self.active.contains(seat) && self.voter(seat, incarnation).is_some()
    }

    /// What its opening entry says.
    pub fn regime(&self) -> Regime {
        Regime { seated: self.seated, charter: self.announcement.clone() }
    }

    /// The index of the entry that each view begins with. Committing it opens the view.
    pub fn opening(&self) -> Index {
        self.start.index + 1
    }
}

/// A voter's part in choosing the next view, by single-decree Paxos.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ballot {
    /// The round that it would like to see; 0 while it is content.
    pub wanted: u32,
    /// The round that it has joined. From round 1 on it has stopped this view for good.
    pub promised: u32,
    /// The proposal that it last accepted, and in which round. Its log holds that view's start.
    pub accepted: Option<(u32, View)>,
}

/// An owner's order to leave all generations before this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Halt {
    pub generation: u64,
    pub owner: Incarnation,
}

/// How far a replica's log has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub end: Position,
    pub applied: Position,
    /// The view and the slot of its last record.
    pub recorded: Option<(ViewId, Slot)>,
}

impl Progress {
    /// Whether it has records that a log which ends at `end` does not cover.
    pub fn has_records_after(&self, end: Position) -> bool {
        self.recorded.is_some_and(|(view, slot)| view == end.view && slot > end.rank)
    }

    /// Where the log will stand, but for the index, once its last record's slot is decided.
    pub fn last_recorded(&self) -> Option<Position> {
        self.recorded.map(|(view, rank)| Position { view, rank, index: 0 })
    }
}

/// A handover that is due: whose records it takes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Gathering {
    pub view: ViewId,
    pub holders: BTreeMap<Seat, Incarnation>,
    /// Tells it from the view's other handovers, and is higher for a later one.
    pub attempt: u64,
}

impl Gathering {
    /// What has to be gathered from these stopped replicas, whose highest log ends at `end`.
    pub fn after<'a>(
        end: Position,
        stopped: impl Iterator<Item = (Seat, Incarnation, &'a Report)>,
        attempt: u64,
    ) -> Option<Gathering> {
        let holders = stopped.filter(|(.., report)| report.progress.has_records_after(end));
        let holders: BTreeMap<_, _> = holders.map(|(seat, holder, _)| (seat, holder)).collect();
        let is_due = !holders.is_empty() && !Fault::NoHandover.is_planted();
        is_due.then_some(Gathering { view: end.view, holders, attempt })
    }
}

/// All that a replica has to say about views. The latest report replaces the earlier ones, so a
/// lost report does no harm, and changing views needs no other message.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Report {
    /// The latest view that it knows to be chosen. The other fields are about this view.
    pub view: Option<View>,
    /// Set, with no view, while it waits for the owner to begin a generation.
    pub halt: Option<Halt>,
    pub progress: Progress,
    pub condition: Condition,
    /// The peers whose reports reach it.
    pub hears: Seats,
    /// The peers that it would have active in a next view.
    pub vouched: BTreeMap<Seat, Incarnation>,
    pub ballot: Ballot,
    pub vitals: Vitals,
    /// Only the owner is told this.
    pub history: History,
}

/// How a replica finds its host's links and disk, and how much room it has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Vitals {
    /// `None` from a replica that cannot report yet.
    pub capacity: Option<Capacity>,
    /// The longest round trip to a member.
    pub round_trip: Duration,
    pub sync: Duration,
    pub is_disk_stalled: bool,
    /// All that its links have carried while requests waited for them.
    pub carried_bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Condition {
    /// The view's opening entry is on its disk.
    pub has_synced_opening: bool,
    /// Its log runs through the view's start, or is past it.
    pub holds_start: bool,
    /// It does not run the protocol, but has caught up enough to.
    pub is_ready: bool,
    /// It is shutting down, and asks to be left out of the next view.
    pub is_leaving: bool,
    /// It runs the protocol.
    pub is_running: bool,
    /// It is a voter, and the view does not work for it.
    pub complains: bool,
    /// The members that it has given up on reaching in this view.
    pub broken: Seats,
    /// The members whose way or disk holds it up.
    pub slow: Seats,
    pub coordinator: Option<Seat>,
    /// What is wrong with its disk.
    pub damage: Option<String>,
    /// It has been a voter with the whole state, which is what counts where there are no disks.
    pub has_voted: bool,
    /// The charter's version that is seated as of its last entry, and of its last applied one.
    pub seated: u64,
    pub settled: u64,
    /// The rotation under whose key all its files are sealed, or 0.
    pub sealed_under: u64,
}

impl Report {
    pub fn view_id(&self) -> Option<ViewId> {
        self.view.as_ref().map(|view| view.id)
    }

    /// The latest generation that it has had anything to do with.
    pub fn generation(&self) -> u64 {
        let known =
            self.halt.map(|halt| halt.generation).or(self.view_id().map(|view| view.generation));
        known.unwrap_or(0).max(self.progress.end.view.generation)
    }

    /// Whether its log is known to run through `position`.
    pub fn holds(&self, position: Position) -> bool {
        self.progress.end == position
            || self.ballot.accepted.as_ref().is_some_and(|(_, view)| view.start == position)
            || self
                .view
                .as_ref()
                .is_some_and(|view| view.start == position && self.condition.holds_start)
    }
}
