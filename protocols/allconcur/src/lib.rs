//! R-AllConcur: leaderless atomic broadcast on Recipe's protocol API.
//!
//! The algorithm is from Poke, Hoefler and Glass, "AllConcur: Leaderless Concurrent Atomic
//! Broadcast". In each round every member broadcasts one message, which may be empty, over an overlay
//! digraph. A member that has them all delivers them in a fixed order, and goes on to the next round.
//! A round starts only when some member has requests.
//!
//! The paper tracks messages through failure notifications, to learn which can no longer arrive.
//! That needs a perfect failure detector, and here views are one: a round waits for every member, and
//! the next view starts from the longest log among the survivors.
//!
//! One thing is added. A member that had a whole round could reply and die, with its own message on
//! no other disk. So a round is applied only when a quorum has synced all of it.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;

use recipe_core::{Batch, Context, Entry, Index, Protocol, Seat, Seats};
use serde::{Deserialize, Serialize};

type Cx<'a> = Context<'a, AllConcur>;
type Round = u64;

/// One member's state.
#[derive(Default)]
pub struct AllConcur {
    round: Round,
    /// The messages of this round and the next, by origin. No member can be further ahead.
    messages: BTreeMap<Round, BTreeMap<Seat, Option<Batch>>>,
    /// How far each member has synced the log, always to the end of a round.
    synced: BTreeMap<Seat, Index>,
}

/// What members send each other.
#[derive(Serialize, Deserialize)]
pub struct Message(Body);

#[derive(Serialize, Deserialize)]
enum Body {
    Broadcast(Round, Option<Batch>),
    Synced(Index),
}

/// A member's successors in a circulant digraph: the next f+1 members round a ring. Its vertex
/// connectivity is f+1, so no f members can keep a message from the others.
fn successors(me: Seat, members: Seats, faults: usize) -> Seats {
    let ring = members.iter().cycle().skip_while(|&seat| seat != me);
    ring.skip(1).take(faults + 1).collect::<Seats>().without(me)
}

impl Protocol for AllConcur {
    type Message = Message;
    const NAME: &'static str = "allconcur";
    const NEEDS_ALL: bool = true;
    const BEARS_SLOWNESS: bool = true;

    fn start(cx: &mut Cx) -> Self {
        cx.set_coordinator(Some(cx.me()));
        cx.set_overlay(successors(cx.me(), cx.members(), cx.quorum() - 1));
        AllConcur::default()
    }

    fn on_request(&mut self, batch: Batch, cx: &mut Cx) {
        self.broadcast(Some(batch), cx);
    }

    fn on_message(&mut self, from: Seat, Message(body): Message, cx: &mut Cx) {
        match body {
            Body::Broadcast(round, batch) => self.receive(from, round, batch, cx),
            Body::Synced(index) => {
                self.synced.insert(from, index);
                cx.commit(cx.reached_by_quorum(self.synced.values().copied()).min(cx.last_index()));
            }
        }
    }

    /// Another member has started this round, and there are no requests here to put in it.
    fn on_flush(&mut self, cx: &mut Cx) {
        while self.messages.get(&self.round).is_some_and(|round| !round.contains_key(&cx.me())) {
            self.broadcast(None, cx);
        }
    }
}

impl AllConcur {
    /// Sends this member's one message of the round. Further requests gather for the next.
    fn broadcast(&mut self, batch: Option<Batch>, cx: &mut Cx) {
        cx.defer_requests(true);
        cx.flood_unsynced(Message(Body::Broadcast(self.round, batch.clone())));
        self.receive(cx.me(), self.round, batch, cx);
    }

    fn receive(&mut self, origin: Seat, round: Round, batch: Option<Batch>, cx: &mut Cx) {
        let messages = self.messages.entry(round).or_default();
        messages.insert(origin, batch);
        // This member's own message is among them, so this is its present round.
        if messages.len() == cx.members().len() {
            self.deliver(cx);
        }
    }

    /// Appends the round in the order of its origins' seats, and moves on without waiting for the sync.
    fn deliver(&mut self, cx: &mut Cx) {
        let messages = self.messages.remove(&self.round).unwrap_or_default();
        for batch in messages.into_values().flatten() {
            cx.append(Entry { rank: 0, batch });
        }
        cx.send_to_all(Message(Body::Synced(cx.last_index())));
        self.round += 1;
        cx.defer_requests(false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reached(from: Seat, members: Seats, down: Seats, faults: usize) -> Seats {
        let step = |seen: Seats, _| {
            seen.iter().fold(seen, |all, seat| all | (successors(seat, members, faults) - down))
        };
        members.iter().fold(from.into(), step)
    }

    #[test]
    fn the_overlay_has_degree_f_plus_1_and_survives_any_f_members() {
        for seats in [1, 3, 5, 7, 9] {
            let (members, faults): (Seats, _) = (Seat::all(seats).collect(), seats / 2);
            let degree = |seat| successors(seat, members, faults).len();
            assert!(members.iter().all(|seat| degree(seat) == (faults + 1).min(seats - 1)));
            for bits in (0..1u32 << seats).filter(|bits| bits.count_ones() as usize == faults) {
                let down: Seats = members.iter().filter(|it| bits >> it.index() & 1 == 1).collect();
                let up = members - down;
                assert!(up.iter().all(|seat| reached(seat, members, down, faults) == up));
            }
        }
    }
}
