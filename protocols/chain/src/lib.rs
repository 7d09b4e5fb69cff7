//! R-CR: Chain Replication on Recipe's protocol API.
//!
//! The algorithm is from van Renesse and Schneider, "Chain Replication for Supporting High Throughput
//! and Availability". The members stand in a line. The head orders updates, each member passes them
//! to its successor, and the tail, which has only what all others have, commits them and answers
//! queries.
//!
//! The paper's master, which removes failed servers and extends the chain, is the framework: each
//! view is a new chain, and starts from the longest history among the survivors.
//!
//! Two things differ from the paper. An update moves on while it syncs, and word that it is synced
//! follows it down the chain. And the tail acknowledges to every member at once, since a client's
//! reply comes from whichever replica it is connected to.

#![forbid(unsafe_code)]

use recipe_core::{Batch, Context, Entry, Index, Protocol, Seat};
use serde::{Deserialize, Serialize};

type Cx<'a> = Context<'a, Chain>;

/// One member's state. Its history is the framework's log.
pub struct Chain {
    /// `None` at the tail.
    successor: Option<Seat>,
    /// How much of the history has been passed on.
    sent: Index,
    /// How much all members before this one have synced.
    synced_before: Index,
    /// How much the successor was last told is synced.
    told_synced: Index,
}

/// What members send each other.
#[derive(Serialize, Deserialize)]
pub struct Message(Body);

#[derive(Serialize, Deserialize)]
enum Body {
    /// Down the chain: the next updates, and how much is synced from the head to the sender.
    Updates { entries: Vec<Entry>, synced: Index },
    /// From the tail: every member has synced this much.
    Acknowledge(Index),
}

impl Protocol for Chain {
    type Message = Message;
    const NAME: &'static str = "chain";
    const LEASES: bool = true;
    const NEEDS_ALL: bool = true;
    const BEARS_SLOWNESS: bool = true;

    fn start(cx: &mut Cx) -> Self {
        // The coordinator is the head, and the others follow in the order of their seats.
        let mut chain: Vec<Seat> = cx.members().iter().collect();
        chain.sort_by_key(|&seat| Some(seat) != cx.coordinator());
        let successor = chain.iter().skip_while(|&&seat| seat != cx.me()).nth(1).copied();
        match successor.and(chain.last()) {
            Some(&tail) => cx.lease().back(tail, 0),
            None => cx.lease().hold(0, 0),
        }
        let synced_before = if chain[0] == cx.me() { Index::MAX } else { 0 };
        Chain { successor, sent: 0, synced_before, told_synced: 0 }
    }

    fn on_request(&mut self, batch: Batch, cx: &mut Cx) {
        cx.append(Entry { rank: 0, batch });
    }

    fn on_message(&mut self, _: Seat, Message(body): Message, cx: &mut Cx) {
        match body {
            Body::Updates { entries, synced } => {
                entries.into_iter().for_each(|entry| _ = cx.append(entry));
                self.synced_before = synced;
            }
            Body::Acknowledge(index) => cx.commit(index),
        }
    }

    fn on_flush(&mut self, cx: &mut Cx) {
        let synced = self.synced_before.min(cx.synced());
        match self.successor {
            Some(successor) => self.pass_on(successor, synced, cx),
            None if synced > cx.committed() => {
                cx.commit(synced);
                cx.broadcast_unsynced(Message(Body::Acknowledge(synced)));
            }
            None => {}
        }
    }
}

impl Chain {
    /// Sends the successor all that is new, without waiting for earlier updates to be acknowledged.
    fn pass_on(&mut self, successor: Seat, synced: Index, cx: &mut Cx) {
        while cx.has_room(successor) && (self.sent, self.told_synced) != (cx.last_index(), synced) {
            let Some(entries) = cx.entries_after(self.sent) else { break };
            self.sent += entries.len() as Index;
            self.told_synced = synced;
            cx.send_unsynced(successor, Message(Body::Updates { entries, synced }));
        }
    }
}
