//! All that a protocol can see and do.

use std::marker::PhantomData;
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;

use crate::lease::Lease;
use crate::log::Log;
use crate::runtime::{Breach, Stage};
use crate::{Entry, Index, Protocol, Rank, Seat, Seats, quorum};

/// A protocol's view of its cluster, its log and its peers.
///
/// Indexes count from 1 in each view. Index 0, of rank 0, stands for the state that the view began
/// with.
pub struct Context<'a, P> {
    stage: &'a mut Stage,
    log: &'a mut Log,
    protocol: PhantomData<P>,
}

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

    /// The member that gets this replica's requests. All members start out naming the same one.
    pub fn coordinator(&self) -> Option<Seat> {
        self.stage.coordinator
    }

    /// Sends this replica's requests, pending ones too, to another member. `None` holds them back.
    pub fn set_coordinator(&mut self, seat: Option<Seat>) {
        self.stage.coordinator_changed |= seat != self.stage.coordinator;
        self.stage.coordinator = seat;
    }

    /// The time since this replica started, as its host tells it. It never runs backwards, but it
    /// may stand still or race, so nothing but timeouts may rest on it.
    pub fn now(&self) -> Duration {
        self.stage.now
    }

    /// A random number in `range`.
    pub fn random(&mut self, range: Range<u64>) -> u64 {
        self.stage.entropy.within(range)
    }

    /// This member's part in the lease that lets reads bypass the log.
    pub fn lease(&mut self) -> &mut Lease {
        &mut self.stage.lease
    }

    /// Sends a message, which leaves once all entries appended so far are synced here.
    pub fn send(&mut self, to: Seat, message: P::Message) {
        self.post(Seats::from_iter([to]), &message, Some(self.log.last_index()));
    }

    /// Like [`send`](Self::send), to every peer.
    pub fn broadcast(&mut self, message: P::Message) {
        self.post(self.peers(), &message, Some(self.log.last_index()));
    }

    /// Sends a message at once, ahead of any that wait for a sync. This is for passing entries on
    /// while they sync: the message must not claim that anything is durable here.
    pub fn send_unsynced(&mut self, to: Seat, message: P::Message) {
        self.post(Seats::from_iter([to]), &message, None);
    }

    fn post(&mut self, to: Seats, message: &P::Message, after_sync: Option<Index>) {
        if !to.iter().all(|seat| self.members().contains(seat)) {
            return self.stage.breach(Breach::SentToNonMember);
        }
        match postcard::to_stdvec(message).map(Bytes::from) {
            Ok(bytes) => to.iter().for_each(|to| self.stage.post(to, bytes.clone(), after_sync)),
            Err(_) => self.stage.breach(Breach::BadEncoding),
        }
    }

    /// Whether the way to a member has room for entries. Sending regardless is safe, but a member
    /// for whom too much piles up is dropped from the view.
    pub fn has_room(&self, to: Seat) -> bool {
        self.stage.room[to.index()] > 0
    }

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
        self.log.append(self.stage.cast.view, entry);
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
