//! All that a protocol can see and do.

use std::fmt::Display;
use std::marker::PhantomData;
use std::ops::Range;
use std::time::Duration;

use serde::Serialize;
use smallvec::SmallVec;

use crate::breach::Breach;
use crate::lease::Lease;
use crate::log::Log;
use crate::registers::Registers;
use crate::stage::{Stage, Storage, encode, tag};
use crate::{Batch, Entry, Index, MAX_RANK, Protocol, Rank, Seat, Seats, Slot, audit, quorum};

/// A protocol's view of its cluster, its peers and its storage.
pub struct Context<'a, P> {
    stage: &'a mut Stage,
    log: &'a mut Log,
    protocol: PhantomData<P>,
}

/// The view.
impl<'a, P: Protocol> Context<'a, P> {
    pub(crate) fn new(stage: &'a mut Stage, log: &'a mut Log) -> Self {
        Context { stage, log, protocol: PhantomData }
    }

    /// This member's seat.
    pub fn me(&self) -> Seat {
        self.stage.cast.me
    }

    /// The members that run the protocol in this view: at least a quorum, this one included.
    pub fn members(&self) -> Seats {
        self.stage.cast.members
    }

    /// The members other than this one.
    pub fn peers(&self) -> Seats {
        self.members().without(self.me())
    }

    /// A majority of the cluster's seats, whether they are members of this view or not.
    pub fn quorum(&self) -> usize {
        quorum(self.stage.cast.seats)
    }

    /// The highest index that a quorum has reached, given one for each member that has reached any.
    pub fn reached_by_quorum(&self, indexes: impl IntoIterator<Item = Index>) -> Index {
        let mut indexes: SmallVec<Index, 8> = indexes.into_iter().collect();
        indexes.sort_unstable();
        indexes.into_iter().nth_back(self.quorum() - 1).unwrap_or(0)
    }

    /// The member that gets this replica's requests. All members start out naming the same one.
    pub fn coordinator(&self) -> Option<Seat> {
        self.stage.coordinator
    }

    /// Whether this member is the [coordinator](Self::coordinator).
    pub fn is_coordinator(&self) -> bool {
        self.coordinator() == Some(self.me())
    }

    /// Sends this replica's requests, pending ones too, to another member. `None` holds them back.
    pub fn set_coordinator(&mut self, seat: Option<Seat>) {
        self.stage.coordinator_changed |= seat != self.stage.coordinator;
        self.stage.coordinator = seat;
    }

    /// While this is set, requests wait in the framework, where they gather into larger batches.
    pub fn defer_requests(&mut self, defer: bool) {
        self.stage.defers_requests = defer;
    }

    /// The time since this replica started, as its host tells it. It never runs backwards, but it
    /// may stand still or race, so nothing but timeouts may rest on it.
    pub fn now(&self) -> Duration {
        self.stage.now
    }

    /// The longest that a round trip between two members has lately taken. It is zero on a fast
    /// network, and otherwise up to 80 ms too short. Add a few to any timeout that waits for a peer.
    pub fn round_trip(&self) -> Duration {
        self.stage.delays.round_trip
    }

    /// The longest that a member's sync has lately taken, which is zero on fast disks. Add it to any
    /// timeout that waits for a message from [`send`](Self::send).
    pub fn sync_time(&self) -> Duration {
        self.stage.delays.sync
    }

    /// Whether a message from this member was on its way in at the last tick. A large one takes seconds
    /// on a slow link, and holds up the heartbeats behind it, so count this as hearing from the member.
    pub fn is_arriving(&self, from: Seat) -> bool {
        self.stage.delays.arriving.contains(from)
    }

    /// Adds a line to the simulator's trace and diagram, as in `cx.trace(format_args!("term {term}"))`.
    /// Anywhere else it does nothing, and `note` is not formatted.
    #[inline]
    pub fn trace(&self, note: impl Display) {
        audit::note(|| note.to_string());
    }

    /// A random number in `range`.
    pub fn random(&mut self, range: Range<u64>) -> u64 {
        self.stage.entropy.within(range)
    }

    /// This member's part in the lease that lets reads bypass the log.
    pub fn lease(&mut self) -> &mut Lease {
        &mut self.stage.lease
    }
}

/// Messages.
impl<P: Protocol> Context<'_, P> {
    /// Sends a message, which leaves once all that this member has stored so far is synced. A member
    /// may send to itself, and so hears when that is.
    pub fn send(&mut self, to: Seat, message: P::Message) {
        self.post(to.into(), &message, true);
    }

    /// Like [`send`](Self::send), to every peer.
    pub fn broadcast(&mut self, message: P::Message) {
        self.post(self.peers(), &message, true);
    }

    /// Like [`send`](Self::send), to every member, this one included.
    pub fn send_to_all(&mut self, message: P::Message) {
        self.post(self.members(), &message, true);
    }

    /// Sends a message at once, ahead of any that wait for a sync. This is for passing entries on
    /// while they sync: the message must not claim that anything is durable here.
    pub fn send_unsynced(&mut self, to: Seat, message: P::Message) {
        self.post(to.into(), &message, false);
    }

    /// Like [`send_unsynced`](Self::send_unsynced), to every peer.
    pub fn broadcast_unsynced(&mut self, message: P::Message) {
        self.post(self.peers(), &message, false);
    }

    /// Like [`send_unsynced`](Self::send_unsynced), to each of these members. The message is encoded once.
    pub fn multicast_unsynced(&mut self, to: Seats, message: P::Message) {
        self.post(to, &message, false);
    }

    fn post(&mut self, to: Seats, message: &P::Message, waits_for_sync: bool) {
        if !to.is_subset(self.members()) {
            return self.stage.breach(Breach::SentToNonMember);
        }
        audit::note_message(to, message);
        let mark = waits_for_sync.then(|| self.stage.mark(self.log));
        match encode(&[tag::MESSAGE], message) {
            Some(bytes) => self.stage.post.send(to, &bytes, mark),
            None => self.stage.breach(Breach::BadEncoding),
        }
    }

    /// Names the peers to which this member passes [flooded](Self::flood_unsynced) messages, its own
    /// and others'. Until then it is all of them. Call it in [`start`](Protocol::start).
    pub fn set_overlay(&mut self, successors: Seats) {
        if !successors.is_subset(self.members()) {
            return self.stage.breach(Breach::SentToNonMember);
        }
        self.stage.flood.successors = successors & self.peers();
    }

    /// Like [`broadcast_unsynced`](Self::broadcast_unsynced), but over the [overlay](Self::set_overlay):
    /// each member relays the message, so it reaches every peer to which any path works. It arrives
    /// once, as from this member, and after this member's earlier flooded messages.
    pub fn flood_unsynced(&mut self, message: P::Message) {
        audit::note_message(self.peers(), &message);
        let Stage { flood, entropy, post, .. } = self.stage;
        match encode(&[], &message) {
            Some(payload) => flood.send(&payload, entropy, post),
            None => self.stage.breach(Breach::BadEncoding),
        }
    }

    /// Whether the way to a member has room for entries. Sending regardless is safe, but a member
    /// for whom too much piles up is dropped from the view.
    pub fn has_room(&self, to: Seat) -> bool {
        self.stage.post.room[to.index()] > 0
    }
}

/// The log. Indexes count from 1 in each view. Index 0, of rank 0, stands for the state that the view
/// began with.
impl<P: Protocol> Context<'_, P> {
    fn absolute(&self, index: Index) -> Index {
        index.saturating_add(self.stage.origin)
    }

    /// The index of the last entry.
    pub fn last_index(&self) -> Index {
        self.log.last_index() - self.stage.origin
    }

    /// The rank of the last entry.
    pub fn last_rank(&self) -> Rank {
        self.log.end().rank
    }

    /// The rank of the entry at `index`. `None` past the end, and for committed entries that have
    /// been forgotten.
    pub fn rank(&self, index: Index) -> Option<Rank> {
        self.log.position(self.absolute(index)).map(|position| position.rank)
    }

    /// One message's worth of the entries after `index`. `None` where [`rank`](Self::rank) is: the
    /// framework itself looks after a member that needs forgotten entries.
    pub fn entries_after(&self, index: Index) -> Option<Vec<Entry>> {
        let suffix = self.log.suffix(self.absolute(index), self.stage.cast.message_bytes)?;
        Some(suffix.entries.into_iter().map(|(_, entry)| entry).collect())
    }

    /// Adds an entry to the log, starts syncing it, and returns its index.
    pub fn append(&mut self, entry: Entry) -> Index {
        if entry.rank < self.last_rank() {
            self.stage.breach(Breach::RankFell);
        }
        if self.may_use(Storage::Log, entry.rank) {
            self.log.append(self.stage.cast.view, entry);
        }
        self.last_index()
    }

    /// Drops the entries after `index`, none of which may be committed. The disk forgets them when
    /// others take their places.
    pub fn truncate_after(&mut self, index: Index) {
        if self.log.truncate_after(self.absolute(index)).is_err() {
            self.stage.breach(Breach::TruncatedCommitted);
        }
    }

    /// The index up to which the log is on this member's disk.
    pub fn synced(&self) -> Index {
        self.log.synced().saturating_sub(self.stage.origin)
    }

    /// The index up to which this member has committed.
    pub fn committed(&self) -> Index {
        self.log.committed() - self.stage.origin
    }

    /// Commits the entries up to `index`: the service runs them, and their clients get replies.
    /// Every member has to commit for itself.
    pub fn commit(&mut self, index: Index) {
        if self.log.commit(self.absolute(index)).is_err() {
            self.stage.breach(Breach::CommittedPastEnd);
        }
    }
}

/// Records and registers, for protocols that the log does not fit.
impl<P: Protocol> Context<'_, P> {
    fn may_use(&mut self, storage: Storage, rank: Rank) -> bool {
        if rank > MAX_RANK {
            self.stage.breach(Breach::RankTooHigh);
        }
        self.stage.choose(storage) && rank <= MAX_RANK
    }

    /// Adds a durable record about a slot, such as an accepted proposal, for the
    /// [handover](Protocol::handover) to read. A slot may have any number, and they are dropped when
    /// it is decided here. Their encoding is on disk, so later builds have to keep reading it.
    pub fn record(&mut self, slot: Slot, record: &impl Serialize) {
        match encode(&[], record) {
            Some(_) if !self.may_use(Storage::Records, slot) => {}
            Some(bytes) => self.log.record(self.stage.cast.view, slot, bytes),
            None => self.stage.breach(Breach::BadRecord),
        }
    }

    /// The last slot that this member has decided, or 0.
    pub fn decided(&self) -> Slot {
        self.last_rank()
    }

    /// Decides a slot after the last one: the service runs the batch, and its clients get replies.
    /// Every member has to decide for itself.
    pub fn decide(&mut self, slot: Slot, batch: Batch) {
        if slot <= self.decided() {
            self.stage.breach(Breach::DecidedTwice);
        } else if self.may_use(Storage::Records, slot) {
            self.log.decide(self.stage.cast.view, slot, batch);
        }
    }

    /// This member's registers, for a protocol that declares [`REGISTERS`](Protocol::REGISTERS).
    #[inline]
    pub fn registers(&mut self) -> Registers<'_> {
        self.stage.choose(Storage::Registers);
        let Stage { registers, breach, .. } = self.stage;
        Registers { table: registers, breach, log: self.log }
    }
}
