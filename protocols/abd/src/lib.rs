//! R-ABD: multi-writer atomic registers on Recipe's protocol API.
//!
//! The algorithm is from Attiya, Bar-Noy and Dolev, "Sharing Memory Robustly in Message-Passing
//! Systems", with the several writers of Lynch and Shvartsman, "Robust Emulation of Shared Memory
//! Using Dynamic Quorum-Acknowledged Broadcasts". Any member coordinates an operation, in two phases:
//!
//! 1. **Query** a quorum for the latest version.
//! 2. **Propagate** to a quorum: a write under a higher version, a read the value that it found.
//!
//! Three things differ from the papers. An operation is a whole batch, so that all its keys share the
//! phases. A write asks only for each member's highest counter, which is at least that of its key.
//! And a read skips the second phase if its quorum already agrees.

#![forbid(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};

use recipe_core::registers::{Counter, Keys, Update, Version, Write};
use recipe_core::{Batch, Context, Protocol, Seat, Seats};
use serde::{Deserialize, Serialize};

type Cx<'a> = Context<'a, Abd>;

/// Numbers the operations of one coordinator.
type Id = u64;

/// One member's operations. The registers themselves are the framework's.
#[derive(Default)]
pub struct Abd {
    operations: BTreeMap<Id, Operation>,
    last_id: Id,
}

struct Operation {
    request: Batch,
    /// The members that have answered in this phase.
    answered: Seats,
    phase: Phase,
}

enum Phase {
    Query(Query),
    Propagate,
}

#[derive(Default)]
struct Query {
    keys: Keys,
    /// The coordinator's version of each key, when it asked.
    asked: Vec<Version>,
    /// The places of the keys of which some member had an older version.
    behind: BTreeSet<usize>,
    highest: Counter,
}

/// What members send each other.
#[derive(Serialize, Deserialize)]
pub struct Message(Id, Body);

#[derive(Serialize, Deserialize)]
enum Body {
    Query {
        keys: Keys,
        versions: Vec<Version>,
    },
    /// It names only the keys whose versions differ from the query's.
    Answer {
        counter: Counter,
        newer: Vec<Write>,
        behind: Vec<usize>,
    },
    Propagate {
        write_backs: Vec<Write>,
        update: Option<Update>,
    },
    Acknowledge,
}

impl Protocol for Abd {
    type Message = Message;
    const NAME: &'static str = "abd";
    const REGISTERS: bool = true;
    const BEARS_SLOWNESS: bool = true;

    fn start(_: &mut Cx) -> Self {
        Abd::default()
    }

    fn on_request(&mut self, request: Batch, cx: &mut Cx) {
        self.last_id += 1;
        let (id, registers) = (self.last_id, cx.registers());
        let (keys, counter) = (registers.keys(&request), registers.counter());
        let asked: Vec<_> = keys.iter().map(|key| registers.version(key)).collect();

        let query = Body::Query { keys: keys.clone(), versions: asked.clone() };
        cx.broadcast_unsynced(Message(id, query));
        // The coordinator agrees with itself, but like any member counts only once it has synced.
        let own = Body::Answer { counter, newer: Vec::new(), behind: Vec::new() };
        cx.send(cx.me(), Message(id, own));

        let phase = Phase::Query(Query { keys, asked, ..Query::default() });
        self.operations.insert(id, Operation { request, answered: Seats::default(), phase });
    }

    fn on_message(&mut self, from: Seat, Message(id, body): Message, cx: &mut Cx) {
        match (body, self.operations.get_mut(&id)) {
            (Body::Query { keys, versions }, _) => {
                let answer = compare(&keys, versions, cx);
                cx.send(from, Message(id, answer));
            }
            (Body::Propagate { write_backs, update }, _) => {
                let mut registers = cx.registers();
                write_backs.into_iter().for_each(|write| registers.store(write));
                update.into_iter().for_each(|update| registers.store_update(update));
                cx.send(from, Message(id, Body::Acknowledge));
            }
            (
                Body::Answer { counter, newer, behind },
                Some(Operation { phase: Phase::Query(query), answered, .. }),
            ) => {
                newer.into_iter().for_each(|write| cx.registers().store(write));
                query.behind.extend(behind);
                query.highest = query.highest.max(counter);
                answered.insert(from);
                self.advance(id, cx);
            }
            (Body::Acknowledge, Some(Operation { phase: Phase::Propagate, answered, .. })) => {
                answered.insert(from);
                self.advance(id, cx);
            }
            // Its phase already has a quorum.
            _ => {}
        }
    }
}

impl Abd {
    /// Ends an operation's phase, if a quorum has answered.
    fn advance(&mut self, id: Id, cx: &mut Cx) {
        let quorum = cx.quorum();
        let operation = self.operations.get_mut(&id).filter(|it| it.answered.len() >= quorum);
        let Some(Operation { request, answered, phase }) = operation else { return };

        if let Phase::Query(query) = std::mem::replace(phase, Phase::Propagate) {
            let write_backs = query.disputed(cx);
            let update = cx.registers().run(request, query.highest);
            if update.is_some() || !write_backs.is_empty() {
                *answered = Seats::default();
                cx.broadcast_unsynced(Message(id, Body::Propagate { write_backs, update }));
                return cx.send(cx.me(), Message(id, Body::Acknowledge));
            }
        }
        cx.registers().answer(request);
        self.operations.remove(&id);
    }
}

/// A member's answer to a query.
fn compare(keys: &Keys, versions: Vec<Version>, cx: &mut Cx) -> Body {
    let (registers, mut newer, mut behind) = (cx.registers(), Vec::new(), Vec::new());
    for (place, (key, theirs)) in keys.iter().zip(versions).enumerate() {
        match registers.latest(key) {
            Some(write) if write.version() > theirs => newer.push(write),
            _ if !theirs.is_settled() && registers.version(key) < theirs => behind.push(place),
            _ => {}
        }
    }
    Body::Answer { counter: registers.counter(), newer: once_each(newer), behind }
}

impl Query {
    /// The values that the reads will return, but that the quorum is not known to have. Unless these
    /// are written back, a later read could ask another quorum and find older ones.
    fn disputed(&self, cx: &mut Cx) -> Vec<Write> {
        let registers = cx.registers();
        let found = self.keys.iter().enumerate().filter_map(|(place, key)| {
            let is_agreed = |version| version == self.asked[place] && !self.behind.contains(&place);
            registers.latest(key).filter(|write| !is_agreed(write.version()))
        });
        once_each(found.collect())
    }
}

/// A batch may read one key many times.
fn once_each(mut writes: Vec<&Write>) -> Vec<Write> {
    writes.sort_unstable_by_key(|write| write.version());
    writes.dedup_by_key(|write| write.version());
    writes.into_iter().cloned().collect()
}
