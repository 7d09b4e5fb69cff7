//! OmniPaxos from crates.io, unmodified, on hosts that may be Byzantine.
//!
//! ```sh
//! cargo run --release --example omni_paxos -- up demo
//! ```
//!
//! The library elects the leader and decides the log. This adapter carries its messages, copies its
//! log into Recipe's, and commits what it has decided.

mod storage;

use std::collections::BTreeMap;

use omnipaxos::ballot_leader_election::Ballot;
use omnipaxos::util::{FlexibleQuorum, NodeId};
use omnipaxos::{ClusterConfig, OmniPaxos, ServerConfig};
use recipe_sdk::prelude::*;

use self::storage::{Proposal, Storage};

/// The length of a round of heartbeats.
const ELECTION_TICKS: u64 = 3;

struct Adapter {
    /// `None` in a cluster of one seat, which the library refuses.
    paxos: Option<OmniPaxos<Proposal, Storage>>,
    storage: Storage,
    peers_committed: BTreeMap<Seat, Index>,
}

#[message]
struct Message {
    inner: omnipaxos::messages::Message<Proposal>,
    /// Lets the others forget entries.
    committed: Index,
}

impl Protocol for Adapter {
    type Message = Message;
    const NAME: &'static str = "omnipaxos";
    const ELECTS: bool = true;

    fn start(cx: &mut Context<Self>) -> Self {
        let leads = cx.is_coordinator();
        // A quorum is a majority of all seats, and not only of this view's members.
        let size = cx.quorum();
        let cluster = ClusterConfig {
            configuration_id: 1,
            nodes: cx.members().iter().map(node).collect(),
            flexible_quorum: Some(FlexibleQuorum {
                read_quorum_size: size,
                write_quorum_size: size,
            }),
        };
        let server = ServerConfig {
            pid: node(cx.me()),
            election_tick_timeout: ELECTION_TICKS,
            leader_priority: leads.into(),
            buffer_size: 16,
            ..ServerConfig::default()
        };
        let storage = Storage::default();
        let mut paxos = (size > 1).then(|| {
            cluster.build_for_server(server, storage.clone()).expect("a view holds a quorum")
        });
        if leads && let Some(paxos) = &mut paxos {
            paxos.try_become_leader();
        }
        Adapter { paxos, storage, peers_committed: cx.peers().iter().map(|it| (it, 0)).collect() }
    }

    fn on_request(&mut self, batch: Batch, cx: &mut Context<Self>) {
        match &mut self.paxos {
            Some(paxos) => propose(paxos, batch),
            None => _ = cx.append(Entry { rank: 0, batch }),
        }
    }

    fn on_message(&mut self, from: Seat, message: Message, _: &mut Context<Self>) {
        self.peers_committed.insert(from, message.committed);
        if let Some(paxos) = &mut self.paxos {
            paxos.handle_incoming(message.inner);
        }
    }

    fn on_tick(&mut self, _: &mut Context<Self>) {
        if let Some(paxos) = &mut self.paxos {
            paxos.tick();
        }
    }

    fn on_flush(&mut self, cx: &mut Context<Self>) {
        let Some(paxos) = &mut self.paxos else { return cx.commit(cx.synced()) };
        cx.set_coordinator(leader(paxos).and_then(|id| seat(id, cx)));

        // Paxos ranks a whole log by its ballot, but the next view sees only the ranks of entries.
        // So, as in Raft, a new leader adds an entry, and only the present ballot's entries commit.
        self.storage.copy_to(cx);
        if cx.last_rank() < rank(paxos.get_promise()) {
            propose(paxos, Batch::default());
            self.storage.copy_to(cx);
        }
        let decided = paxos.get_decided_idx() as Index;
        if cx.rank(decided) == Some(rank(paxos.get_promise())) {
            cx.commit(decided);
        }
        let committed = cx.committed();
        self.storage.forget(self.peers_committed.values().copied().fold(committed, Index::min));

        // The library takes a write to be durable at once. `send` waits until it is.
        let mut outgoing = Vec::new();
        paxos.take_outgoing_messages(&mut outgoing);
        for inner in outgoing {
            if let Some(to) = seat(inner.get_receiver(), cx) {
                cx.send(to, Message { inner, committed });
            }
        }
    }
}

/// Only a leader proposes, so that each entry bears the ballot that placed it. Recipe offers a
/// dropped batch again.
fn propose(paxos: &mut OmniPaxos<Proposal, Storage>, batch: Batch) {
    if leader(paxos) == Some(paxos.get_pid()) {
        let entry = Entry { rank: rank(paxos.get_promise()), batch };
        paxos.append(Proposal(entry)).expect("only a reconfiguration refuses entries");
    }
}

/// The leader, once it is past its prepare phase.
fn leader(paxos: &OmniPaxos<Proposal, Storage>) -> Option<NodeId> {
    paxos.get_current_leader().and_then(|(id, is_accepting)| is_accepting.then_some(id))
}

/// Keeps the order of ballots.
fn rank(ballot: Ballot) -> Rank {
    Rank::from(ballot.n) << 16 | Rank::from(ballot.priority) << 8 | ballot.pid
}

fn node(seat: Seat) -> NodeId {
    seat.number().into()
}

fn seat(id: NodeId, cx: &Context<Adapter>) -> Option<Seat> {
    cx.members().iter().find(|&seat| node(seat) == id)
}

fn main() -> ExitCode {
    CommandLine::new().protocol::<Adapter>().run()
}

#[test]
fn conforms() {
    conformance::<Adapter>();
}
