//! The library's storage, in memory.
//!
//! A restarted replica never rejoins the same instance, so ballots need no disk. The entries reach
//! one through Recipe's log.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use omnipaxos::ballot_leader_election::Ballot;
use omnipaxos::storage::{NoSnapshot, StopSign, StorageOp, StorageResult};
use recipe_sdk::prelude::*;

#[message]
#[derive(Clone, Debug)]
pub struct Proposal(pub Entry);

impl omnipaxos::storage::Entry for Proposal {
    type Snapshot = NoSnapshot;
}

/// The library owns one handle, and the adapter another.
#[derive(Clone, Default)]
pub struct Storage(Rc<RefCell<State>>);

#[derive(Default)]
struct State {
    /// How many entries came before `entries`.
    forgotten: usize,
    entries: VecDeque<Proposal>,
    /// How many entries are known to be the same in Recipe's log.
    copied: usize,
    decided: usize,
    promise: Option<Ballot>,
    accepted_round: Option<Ballot>,
}

impl State {
    fn len(&self) -> usize {
        self.forgotten + self.entries.len()
    }

    /// Every member has committed a forgotten entry, and will ignore the blank that stands for it.
    fn get(&self, place: usize) -> Proposal {
        match place.checked_sub(self.forgotten) {
            Some(place) => self.entries[place].clone(),
            None => Proposal(Entry::default()),
        }
    }

    fn replace_from(&mut self, place: usize, entries: Vec<Proposal>) {
        self.entries.truncate(place.saturating_sub(self.forgotten));
        self.entries.extend(entries.into_iter().skip(self.forgotten.saturating_sub(place)));
        self.copied = self.copied.min(place);
    }
}

impl Storage {
    /// Makes Recipe's log the same as the library's.
    pub fn copy_to<P: Protocol>(&self, cx: &mut Context<P>) {
        let mut state = self.0.borrow_mut();
        for place in state.copied.max(cx.committed() as usize)..state.len() {
            let Proposal(entry) = state.get(place);
            if cx.rank(place as Index + 1) != Some(entry.rank) {
                cx.truncate_after(place as Index);
                cx.append(entry);
            }
        }
        state.copied = state.len();
        cx.truncate_after(state.len() as Index);
    }

    /// Frees the entries up to `index`, which every member must have committed.
    pub fn forget(&self, index: Index) {
        let mut state = self.0.borrow_mut();
        let count = (index as usize).saturating_sub(state.forgotten);
        state.entries.drain(..count);
        state.forgotten += count;
    }

    fn apply(&self, operation: StorageOp<Proposal>) -> StorageResult<()> {
        let mut state = self.0.borrow_mut();
        match operation {
            StorageOp::AppendEntry(entry) => state.entries.push_back(entry),
            StorageOp::AppendEntries(entries) => state.entries.extend(entries),
            StorageOp::AppendOnPrefix(place, entries) => state.replace_from(place, entries),
            StorageOp::SetPromise(ballot) => state.promise = Some(ballot),
            StorageOp::SetDecidedIndex(index) => state.decided = index,
            StorageOp::SetAcceptedRound(ballot) => state.accepted_round = Some(ballot),
            StorageOp::SetStopsign(None) => {}
            _ => return Err("snapshots and reconfiguration are left to Recipe".into()),
        }
        Ok(())
    }
}

impl omnipaxos::storage::Storage<Proposal> for Storage {
    fn write_atomically(&mut self, operations: Vec<StorageOp<Proposal>>) -> StorageResult<()> {
        operations.into_iter().try_for_each(|operation| self.apply(operation))
    }

    fn append_entry(&mut self, entry: Proposal) -> StorageResult<()> {
        self.apply(StorageOp::AppendEntry(entry))
    }

    fn append_entries(&mut self, entries: Vec<Proposal>) -> StorageResult<()> {
        self.apply(StorageOp::AppendEntries(entries))
    }

    fn append_on_prefix(&mut self, place: usize, entries: Vec<Proposal>) -> StorageResult<()> {
        self.apply(StorageOp::AppendOnPrefix(place, entries))
    }

    fn set_promise(&mut self, ballot: Ballot) -> StorageResult<()> {
        self.apply(StorageOp::SetPromise(ballot))
    }

    fn set_decided_idx(&mut self, index: usize) -> StorageResult<()> {
        self.apply(StorageOp::SetDecidedIndex(index))
    }

    fn set_accepted_round(&mut self, ballot: Ballot) -> StorageResult<()> {
        self.apply(StorageOp::SetAcceptedRound(ballot))
    }

    fn set_stopsign(&mut self, sign: Option<StopSign>) -> StorageResult<()> {
        self.apply(StorageOp::SetStopsign(sign))
    }

    fn trim(&mut self, index: usize) -> StorageResult<()> {
        self.apply(StorageOp::Trim(index))
    }

    fn set_compacted_idx(&mut self, index: usize) -> StorageResult<()> {
        self.apply(StorageOp::SetCompactedIdx(index))
    }

    fn set_snapshot(&mut self, snapshot: Option<NoSnapshot>) -> StorageResult<()> {
        self.apply(StorageOp::SetSnapshot(snapshot))
    }

    fn get_entries(&self, from: usize, to: usize) -> StorageResult<Vec<Proposal>> {
        let state = self.0.borrow();
        Ok((from..to.min(state.len())).map(|place| state.get(place)).collect())
    }

    fn get_suffix(&self, from: usize) -> StorageResult<Vec<Proposal>> {
        self.get_entries(from, usize::MAX)
    }

    fn get_log_len(&self) -> StorageResult<usize> {
        Ok(self.0.borrow().len())
    }

    fn get_decided_idx(&self) -> StorageResult<usize> {
        Ok(self.0.borrow().decided)
    }

    fn get_promise(&self) -> StorageResult<Option<Ballot>> {
        Ok(self.0.borrow().promise)
    }

    fn get_accepted_round(&self) -> StorageResult<Option<Ballot>> {
        Ok(self.0.borrow().accepted_round)
    }

    fn get_stopsign(&self) -> StorageResult<Option<StopSign>> {
        Ok(None)
    }

    fn get_compacted_idx(&self) -> StorageResult<usize> {
        Ok(0)
    }

    fn get_snapshot(&self) -> StorageResult<Option<NoSnapshot>> {
        Ok(None)
    }
}
