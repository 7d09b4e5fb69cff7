//! Multi-Paxos, which fits neither the ready-made log nor the registers: slots are accepted and
//! chosen in any order, so an acceptor's state has holes. It keeps durable records of its own, and
//! says in its handover what they mean.
//!
//! ```sh
//! cargo run --release --example multi_paxos -- up demo
//! ```
//!
//! The names follow Lamport, "Paxos Made Simple". Promises need no record, because a restarted
//! replica never rejoins the same instance.

use std::collections::BTreeMap;
use std::time::Duration;

use recipe_sdk::prelude::*;

const HEARTBEAT: Duration = Duration::from_millis(70);
const PATIENCE_MS: std::ops::Range<u64> = 200..400;

type Cx<'a> = Context<'a, MultiPaxos>;

/// A round, and the member that leads it.
type Ballot = (u64, Seat);

/// What an acceptor keeps for a slot, in memory and in its record.
#[message]
#[derive(Clone)]
struct Proposal {
    ballot: Ballot,
    batch: Batch,
}

#[message]
struct Message(Ballot, Body);

#[message]
enum Body {
    Prepare {
        decided: Slot,
    },
    Promise(Vec<(Slot, Proposal)>),
    Accept(Slot, Batch),
    Accepted(Slot),
    Chosen(Slot),
    /// The leader's heartbeat, with any entries that the receiver has asked for.
    Decided {
        up_to: Slot,
        entries: Vec<Entry>,
    },
    Behind {
        decided: Slot,
    },
    Outdated,
}

enum Role {
    Follower,
    Candidate { ballot: Ballot, promisers: Seats, reported: Vec<(Slot, Proposal)> },
    Leader { last_slot: Slot, acceptors: BTreeMap<Slot, Seats> },
}

struct MultiPaxos {
    promised: Ballot,
    highest_round: u64,
    accepted: BTreeMap<Slot, Proposal>,
    /// Slots that are chosen, and wait for earlier ones.
    chosen: BTreeMap<Slot, Batch>,
    role: Role,
    heard_leader_at: Duration,
    /// When a leader next sends a heartbeat, or anyone else next tries to lead.
    deadline: Duration,
}

/// The rule of phase 1: for each slot, the batch of the highest ballot.
fn highest(reported: impl IntoIterator<Item = (Slot, Proposal)>) -> BTreeMap<Slot, Batch> {
    let mut reported: Vec<_> = reported.into_iter().collect();
    reported.sort_by_key(|(_, proposal)| proposal.ballot);
    reported.into_iter().map(|(slot, proposal)| (slot, proposal.batch)).collect()
}

impl Protocol for MultiPaxos {
    type Message = Message;
    const NAME: &'static str = "multi-paxos";
    const ELECTS: bool = true;
    const BEARS_SLOWNESS: bool = true;

    fn start(cx: &mut Cx) -> Self {
        let leader = cx.coordinator().unwrap_or(cx.me());
        let (accepted, chosen, heard_leader_at, deadline) = Default::default();
        let (promised, role) = ((0, leader), Role::Follower);
        let mut paxos = MultiPaxos {
            promised,
            highest_round: 0,
            accepted,
            chosen,
            role,
            heard_leader_at,
            deadline,
        };
        // No ballot comes before the first, so it needs no phase 1.
        if leader == cx.me() {
            paxos.lead(Vec::new(), cx)
        } else {
            paxos.follow(promised, cx)
        }
        paxos
    }

    fn on_request(&mut self, batch: Batch, cx: &mut Cx) {
        self.propose(batch, cx);
    }

    fn on_message(&mut self, from: Seat, Message(ballot, body): Message, cx: &mut Cx) {
        self.highest_round = self.highest_round.max(ballot.0);
        match body {
            Body::Accept(..) | Body::Decided { .. } if ballot < self.promised => {
                cx.send(from, Message(self.promised, Body::Outdated));
            }
            _ if ballot < self.promised => {}
            Body::Prepare { decided } => self.promise(ballot, decided, cx),
            Body::Promise(accepted) => self.count_promise(from, ballot, accepted, cx),
            Body::Accept(slot, batch) => {
                self.follow(ballot, cx);
                self.accept(slot, batch, cx);
            }
            Body::Accepted(slot) => self.count_acceptance(from, slot, cx),
            Body::Chosen(slot) => self.learn(ballot, slot, cx),
            Body::Decided { up_to, entries } => {
                self.follow(ballot, cx);
                self.chosen.extend(entries.into_iter().map(|entry| (entry.rank, entry.batch)));
                self.decide_in_order(cx);
                if cx.decided() < up_to {
                    cx.send(from, Message(ballot, Body::Behind { decided: cx.decided() }));
                }
            }
            // No slot is skipped, so the decided slots are the log, index for index.
            Body::Behind { decided } => {
                if let Some(entries) = cx.entries_after(decided).filter(|_| cx.has_room(from)) {
                    cx.send(from, Message(ballot, Body::Decided { up_to: cx.decided(), entries }));
                }
            }
            Body::Outdated if ballot > self.promised => self.yield_to(ballot, cx),
            Body::Outdated => {}
        }
    }

    fn on_tick(&mut self, cx: &mut Cx) {
        // A large message holds up the heartbeats behind it.
        if cx.coordinator().is_some_and(|leader| cx.is_arriving(leader)) {
            self.wait(cx);
        }
        match self.role {
            _ if cx.now() < self.deadline => {}
            Role::Leader { .. } => {
                self.deadline = cx.now() + HEARTBEAT;
                let heartbeat = Body::Decided { up_to: cx.decided(), entries: Vec::new() };
                cx.broadcast_unsynced(Message(self.promised, heartbeat));
            }
            _ => self.prepare(cx),
        }
    }

    /// The end of a view is phase 1 of a last ballot, which no acceptor refuses.
    fn handover(handover: &mut Handover) {
        let records = handover.records::<Proposal>().into_iter();
        let reported = records.flat_map(|(slot, all)| all.into_iter().map(move |one| (slot, one)));
        highest(reported).into_iter().for_each(|(slot, batch)| handover.decide(slot, batch));
    }
}

/// Phase 1.
impl MultiPaxos {
    fn wait(&mut self, cx: &mut Cx) {
        let delays = 3 * cx.round_trip() + 2 * cx.sync_time();
        self.deadline = cx.now() + Duration::from_millis(cx.random(PATIENCE_MS)) + delays;
    }

    fn yield_to(&mut self, ballot: Ballot, cx: &mut Cx) {
        (self.promised, self.role) = (ballot, Role::Follower);
        self.wait(cx);
        cx.set_coordinator(None);
    }

    fn follow(&mut self, ballot: Ballot, cx: &mut Cx) {
        (self.promised, self.role, self.heard_leader_at) = (ballot, Role::Follower, cx.now());
        self.wait(cx);
        cx.set_coordinator(Some(ballot.1));
    }

    /// A candidate promises itself last, so one that nobody hears still follows the leader.
    fn prepare(&mut self, cx: &mut Cx) {
        self.highest_round += 1;
        let ballot = (self.highest_round, cx.me());
        self.role = Role::Candidate { ballot, promisers: cx.me().into(), reported: Vec::new() };
        self.wait(cx);
        cx.broadcast(Message(ballot, Body::Prepare { decided: cx.decided() }));
    }

    fn promise(&mut self, ballot: Ballot, decided: Slot, cx: &mut Cx) {
        let is_led = matches!(self.role, Role::Leader { .. })
            || cx.now() < self.heard_leader_at + 2 * HEARTBEAT;
        // Decided slots are no longer in `accepted`, so the candidate has to know them already.
        if !is_led && decided >= cx.decided() {
            self.yield_to(ballot, cx);
            let accepted = self.accepted.clone().into_iter().collect();
            cx.send(ballot.1, Message(ballot, Body::Promise(accepted)));
        }
    }

    fn count_promise(
        &mut self,
        from: Seat,
        to: Ballot,
        accepted: Vec<(Slot, Proposal)>,
        cx: &mut Cx,
    ) {
        if let Role::Candidate { ballot, promisers, reported } = &mut self.role
            && *ballot == to
        {
            promisers.insert(from);
            reported.extend(accepted);
            if promisers.len() >= cx.quorum() {
                let reported = std::mem::take(reported);
                self.promised = to;
                self.lead(reported, cx);
            }
        }
    }

    /// Proposes again whatever may have been chosen, and fills the holes with empty batches.
    fn lead(&mut self, reported: Vec<(Slot, Proposal)>, cx: &mut Cx) {
        let mut open = highest(reported.into_iter().chain(self.accepted.clone()));
        let last = open.keys().next_back().copied().unwrap_or(0);
        self.role = Role::Leader { last_slot: cx.decided(), acceptors: BTreeMap::new() };
        self.deadline = cx.now();
        cx.set_coordinator(Some(cx.me()));
        for slot in cx.decided() + 1..=last {
            self.propose(open.remove(&slot).unwrap_or_default(), cx);
        }
    }
}

/// Phase 2, for any number of slots at once.
impl MultiPaxos {
    fn propose(&mut self, batch: Batch, cx: &mut Cx) {
        let Role::Leader { last_slot, acceptors } = &mut self.role else { return };
        *last_slot += 1;
        let slot = *last_slot;
        acceptors.insert(slot, Seats::default());
        cx.broadcast_unsynced(Message(self.promised, Body::Accept(slot, batch.clone())));
        self.accept(slot, batch, cx);
    }

    fn accept(&mut self, slot: Slot, batch: Batch, cx: &mut Cx) {
        if slot > cx.decided() {
            let proposal = Proposal { ballot: self.promised, batch };
            cx.record(slot, &proposal);
            self.accepted.insert(slot, proposal);
        }
        // `send` waits until the record is synced, even where the leader answers itself.
        cx.send(self.promised.1, Message(self.promised, Body::Accepted(slot)));
    }

    fn count_acceptance(&mut self, from: Seat, slot: Slot, cx: &mut Cx) {
        let Role::Leader { acceptors, .. } = &mut self.role else { return };
        let Some(seats) = acceptors.get_mut(&slot) else { return };
        seats.insert(from);
        if seats.len() >= cx.quorum() {
            acceptors.remove(&slot);
            cx.broadcast_unsynced(Message(self.promised, Body::Chosen(slot)));
            self.learn(self.promised, slot, cx);
        }
    }

    fn learn(&mut self, ballot: Ballot, slot: Slot, cx: &mut Cx) {
        if let Some(proposal) = self.accepted.get(&slot).filter(|it| it.ballot == ballot) {
            self.chosen.insert(slot, proposal.batch.clone());
            self.decide_in_order(cx);
        }
    }

    /// Slots are chosen in any order, but the service runs them in theirs.
    fn decide_in_order(&mut self, cx: &mut Cx) {
        while let Some(batch) = self.chosen.remove(&(cx.decided() + 1)) {
            cx.decide(cx.decided() + 1, batch);
        }
        self.chosen = self.chosen.split_off(&(cx.decided() + 1));
        self.accepted = self.accepted.split_off(&(cx.decided() + 1));
    }
}

fn main() -> ExitCode {
    CommandLine::new().protocol::<MultiPaxos>().run()
}

#[test]
fn conforms() {
    conformance::<MultiPaxos>();
}
