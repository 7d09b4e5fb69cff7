//! R-Raft: Raft on Recipe's protocol API.
//!
//! Section numbers refer to Ongaro and Ousterhout, "In Search of an Understandable Consensus
//! Algorithm" (extended version); pre-vote is section 9.6 of Ongaro's dissertation. Sections 6 and 7
//! (membership and snapshots) and the client sessions of section 8 are the framework's job.
//!
//! Two things are simpler than in the paper. The term and the vote are not stored, because a
//! restarted replica never rejoins the same instance. And term 1 needs no election, because every
//! member starts out naming the same coordinator.

#![forbid(unsafe_code)]

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use recipe_core::{Batch, Context, Entry, Index, Protocol, Rank as Term, Seat, Seats};
use serde::{Deserialize, Serialize};

const HEARTBEAT: Duration = Duration::from_millis(70);
const ELECTION_TIMEOUT_MS: Range<u64> = 200..360;

type Cx<'a> = Context<'a, Raft>;

/// One member's state (figure 2).
pub struct Raft {
    term: Term,
    voted_for: Option<Seat>,
    role: Role,
    /// When a leader next sends a heartbeat, or anyone else next stands for election.
    deadline: Duration,
    /// The random election timeout that the deadline was last set by.
    timeout_ms: u32,
    heard_leader_at: Duration,
}

enum Role {
    /// `matched` is the acknowledgement that is owed to the leader at the end of this round.
    Follower {
        matched: Option<Index>,
    },
    PreCandidate {
        votes: Seats,
    },
    Candidate {
        votes: Seats,
    },
    Leader {
        followers: BTreeMap<Seat, Progress>,
    },
}

/// What a leader knows of one follower.
struct Progress {
    sent: Index,
    matched: Index,
    told_committed: Index,
    /// Rises whenever `sent` goes back, so that refusals of what was sent before can be ignored.
    attempt: u64,
}

/// A message, with its sender's term.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Message(Term, Body);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Body {
    RequestVote { pre_vote: bool, last: (Term, Index) },
    Vote { pre_vote: bool, granted: bool },
    Append { previous: (Term, Index), entries: Vec<Entry>, committed: Index, attempt: u64 },
    Appended { matched: Index },
    Refused { committed: Index, attempt: u64 },
}

impl Protocol for Raft {
    type Message = Message;
    const NAME: &'static str = "raft";
    const LEASES: bool = true;
    const ELECTS: bool = true;
    const BEARS_SLOWNESS: bool = true;

    fn start(cx: &mut Cx) -> Self {
        let (leader, now) = (cx.coordinator(), cx.now());
        let role = Role::Follower { matched: None };
        let mut raft = Raft {
            term: 1,
            voted_for: leader,
            role,
            deadline: now,
            timeout_ms: 0,
            heard_leader_at: now,
        };
        match leader {
            Some(leader) if leader != cx.me() => raft.follow(leader, cx),
            _ => raft.lead(cx),
        }
        raft
    }

    fn on_request(&mut self, batch: Batch, cx: &mut Cx) {
        if let Role::Leader { .. } = self.role {
            cx.append(Entry { rank: self.term, batch });
        }
    }

    fn on_message(&mut self, from: Seat, Message(term, body): Message, cx: &mut Cx) {
        // §5.1: a later term ends this one.
        if term > self.term {
            self.enter_term(term, cx);
        }
        match body {
            Body::RequestVote { pre_vote, last } => {
                let granted = term == self.term && self.grant_vote(from, pre_vote, last, cx);
                cx.send(from, Message(self.term, Body::Vote { pre_vote, granted }));
            }
            Body::Append { attempt, .. } if term < self.term => {
                let committed = cx.committed();
                cx.send(from, Message(self.term, Body::Refused { committed, attempt }));
            }
            _ if term < self.term => {}
            Body::Vote { pre_vote, granted } if granted => self.count_vote(from, pre_vote, cx),
            Body::Vote { .. } => {}
            Body::Append { previous, entries, committed, attempt } => {
                self.follow(from, cx);
                if !self.accept(previous, entries, committed, cx) {
                    let committed = cx.committed();
                    cx.send(from, Message(self.term, Body::Refused { committed, attempt }));
                }
            }
            Body::Appended { matched } => {
                if let Some(progress) = self.progress(from) {
                    progress.matched = progress.matched.max(matched);
                }
            }
            // §5.3: back up. What the follower has committed is sure to match.
            Body::Refused { committed, attempt } => {
                if let Some(progress) = self.progress(from).filter(|it| it.attempt == attempt) {
                    progress.sent = committed.max(progress.matched);
                    progress.attempt += 1;
                }
            }
        }
    }

    fn on_tick(&mut self, cx: &mut Cx) {
        match (&self.role, cx.coordinator()) {
            (Role::Leader { .. }, _) if cx.now() < self.deadline => {}
            (Role::Leader { .. }, _) => {
                self.deadline = cx.now() + HEARTBEAT;
                self.replicate(true, cx);
            }
            (_, Some(leader)) if cx.is_arriving(leader) => self.follow(leader, cx),
            _ if cx.now() < self.deadline + self.extra_timeout(cx) => {}
            _ => self.stand(true, cx),
        }
    }

    fn on_flush(&mut self, cx: &mut Cx) {
        match &mut self.role {
            Role::Leader { .. } => {
                self.advance_commit(cx);
                self.replicate(false, cx);
            }
            // `send` holds the acknowledgement back until the entries are synced.
            Role::Follower { matched } => {
                if let (Some(matched), Some(leader)) = (matched.take(), cx.coordinator()) {
                    cx.send(leader, Message(self.term, Body::Appended { matched }));
                }
            }
            _ => {}
        }
    }
}

/// Leader election (§5.2).
impl Raft {
    fn enter_term(&mut self, term: Term, cx: &mut Cx) {
        if let Role::Leader { .. } = self.role {
            self.reset_election_timer(cx);
        }
        (self.term, self.voted_for, self.role) = (term, None, Role::Follower { matched: None });
        cx.set_coordinator(None);
        cx.lease().withdraw();
    }

    fn reset_election_timer(&mut self, cx: &mut Cx) {
        self.timeout_ms = cx.random(ELECTION_TIMEOUT_MS) as u32;
        self.deadline = cx.now() + Duration::from_millis(self.timeout_ms.into());
    }

    /// §5.6: the election timeout has to be well above the time that messages take, so it grows with
    /// that, and so does its spread. A vote also waits for the voter's disk.
    fn extra_timeout(&self, cx: &Cx) -> Duration {
        let awaits_votes =
            cx.coordinator().is_none() && !matches!(self.role, Role::PreCandidate { .. });
        let delay = 3 * cx.round_trip() + 2 * cx.sync_time() * awaits_votes.into();
        delay * self.timeout_ms / ELECTION_TIMEOUT_MS.start as u32
    }

    fn follow(&mut self, leader: Seat, cx: &mut Cx) {
        if !matches!(self.role, Role::Follower { .. }) {
            self.role = Role::Follower { matched: None };
        }
        self.heard_leader_at = cx.now();
        self.reset_election_timer(cx);
        cx.set_coordinator(Some(leader));
        cx.lease().back(leader, self.term);
    }

    /// A pre-vote asks whether an election could be won, and changes nobody's term: a member that
    /// is cut off, or whose clock races, cannot unseat a working leader.
    fn stand(&mut self, pre_vote: bool, cx: &mut Cx) {
        let votes = Seats::default();
        if pre_vote {
            self.role = Role::PreCandidate { votes };
            cx.set_coordinator(None);
        } else {
            self.enter_term(self.term + 1, cx);
            (self.voted_for, self.role) = (Some(cx.me()), Role::Candidate { votes });
        }
        self.reset_election_timer(cx);
        let last = (cx.last_rank(), cx.last_index());
        cx.broadcast(Message(self.term, Body::RequestVote { pre_vote, last }));
        self.count_vote(cx.me(), pre_vote, cx);
    }

    fn grant_vote(&mut self, to: Seat, pre_vote: bool, last: (Term, Index), cx: &mut Cx) -> bool {
        // §5.4.1: only a log that is at least as up to date can hold every committed entry.
        if last < (cx.last_rank(), cx.last_index()) {
            return false;
        }
        if pre_vote {
            let silence = cx.now() - self.heard_leader_at;
            return !matches!(self.role, Role::Leader { .. })
                && silence >= 2 * (HEARTBEAT + cx.round_trip());
        }
        if *self.voted_for.get_or_insert(to) != to {
            return false;
        }
        self.reset_election_timer(cx);
        true
    }

    fn count_vote(&mut self, from: Seat, pre_vote: bool, cx: &mut Cx) {
        let ((Role::PreCandidate { votes }, true) | (Role::Candidate { votes }, false)) =
            (&mut self.role, pre_vote)
        else {
            return;
        };
        votes.insert(from);
        if votes.len() >= cx.quorum() {
            if pre_vote { self.stand(false, cx) } else { self.lead(cx) }
        }
    }

    fn lead(&mut self, cx: &mut Cx) {
        cx.trace(format_args!("leads in term {}", self.term));
        let sent = cx.last_index();
        let progress = || Progress { sent, matched: 0, told_committed: 0, attempt: 0 };
        self.role =
            Role::Leader { followers: cx.peers().iter().map(|seat| (seat, progress())).collect() };
        self.deadline = cx.now() + HEARTBEAT;
        // §8: an entry of its own term commits the earlier ones, and reads wait for it.
        let first = cx.append(Entry { rank: self.term, batch: Batch::default() });
        cx.lease().hold(self.term, first);
        cx.set_coordinator(Some(cx.me()));
    }
}

/// Log replication (§5.3).
impl Raft {
    fn progress(&mut self, follower: Seat) -> Option<&mut Progress> {
        let Role::Leader { followers } = &mut self.role else { return None };
        followers.get_mut(&follower)
    }

    /// Sends each follower what it lacks, without waiting for its answers or for the sync here.
    fn replicate(&mut self, heartbeat: bool, cx: &mut Cx) {
        let Role::Leader { followers } = &mut self.role else { return };
        let (committed, mut owed) = (cx.committed(), Seats::default());
        for (&follower, progress) in &mut *followers {
            // A late refusal can point at forgotten entries. A fresh one will say where it stands.
            if heartbeat && cx.rank(progress.sent).is_none() {
                progress.sent = committed;
            }
            if heartbeat || progress.told_committed < committed {
                owed.insert(follower);
            }
        }
        let is_due = |follower, progress: &Progress, owed: Seats, cx: &Cx| {
            cx.has_room(follower) && (owed.contains(follower) || progress.sent < cx.last_index())
        };
        for first in cx.peers().iter() {
            while let Some(progress) =
                followers.get(&first).filter(|it| is_due(first, it, owed, cx))
                && let Progress { sent, attempt, .. } = *progress
                && let Some((term, entries)) = cx.rank(sent).zip(cx.entries_after(sent))
            {
                // Followers that are level share a message, so that long entries are encoded only once.
                let mut level = Seats::default();
                for (&follower, progress) in &mut *followers {
                    if (progress.sent, progress.attempt) == (sent, attempt)
                        && is_due(follower, progress, owed, cx)
                    {
                        (progress.sent, progress.told_committed) =
                            (sent + entries.len() as Index, committed);
                        level.insert(follower);
                    }
                }
                owed = owed - level;
                let append = Body::Append { previous: (term, sent), entries, committed, attempt };
                cx.multicast_unsynced(level, Message(self.term, append));
            }
        }
    }

    /// Takes the leader's entries, if this log holds the one before them.
    fn accept(
        &mut self,
        (previous_term, previous): (Term, Index),
        entries: Vec<Entry>,
        committed: Index,
        cx: &mut Cx,
    ) -> bool {
        if previous > cx.committed() && cx.rank(previous) != Some(previous_term) {
            return false;
        }
        let last = previous + entries.len() as Index;
        if last > previous {
            self.role = Role::Follower { matched: Some(last) };
        }
        for (index, entry) in (previous + 1..).zip(entries) {
            if index > cx.committed() && cx.rank(index) != Some(entry.rank) {
                cx.truncate_after(index - 1);
                cx.append(entry);
            }
        }
        cx.commit(committed.min(last));
        true
    }

    fn advance_commit(&mut self, cx: &mut Cx) {
        let Role::Leader { followers } = &self.role else { return };
        let synced = followers.values().map(|progress| progress.matched).chain([cx.synced()]);
        let index = cx.reached_by_quorum(synced);
        // §5.4.2, figure 8: counting copies commits only an entry of the leader's own term.
        if cx.rank(index) == Some(self.term) {
            cx.commit(index);
        }
    }
}
