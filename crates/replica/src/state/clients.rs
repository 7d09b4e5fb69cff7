//! The table of clients, which makes each write take effect once however often it is committed.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use recipe_core::{Batch, Command, Commands, Seat};
use serde::{Deserialize, Serialize};

use super::Marks;
use crate::wire;

/// Names a replica as the client that writes for its connections. The epoch is the one in which its
/// incarnation was admitted, so an id never returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ClientId {
    pub seat: Seat,
    pub admitted: u64,
}

/// What a batch holds before its commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub client: ClientId,
    /// Counts the client's batches, from 0.
    pub sequence: u64,
    /// The client has the replies to all its batches before this one.
    pub answered: u64,
}

impl Stamp {
    pub fn on<'a>(self, commands: impl Iterator<Item = Command<'a>> + Clone) -> Batch {
        let mut bytes = wire::encode(&self);
        bytes.reserve_exact(commands.clone().map(Command::encoded_bytes).sum());
        commands.for_each(|command| command.append_to(&mut bytes));
        Batch::new(bytes.into())
    }

    /// `None` for a batch that does nothing.
    pub fn read(batch: &Batch) -> Option<(Stamp, Commands<'_>)> {
        let (stamp, commands) = postcard::take_from_bytes(batch.bytes()).ok()?;
        Some((stamp, Command::all_in(commands)))
    }
}

/// The replies to one batch: each is its length, in 32 bits, and then its bytes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Replies(pub(super) Bytes);

impl Replies {
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let (length, bytes) = rest.split_first_chunk()?;
            let (reply, after) = bytes.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            rest = after;
            Some(reply)
        })
    }

    fn weight(&self) -> usize {
        self.0.len() + 32
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Client {
    admitted: u64,
    next: u64,
    /// For the latest batches before `next`.
    replies: VecDeque<Replies>,
    replies_weight: usize,
}

/// Part of the replicated state. A seat's newer client evicts its older one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Clients(BTreeMap<Seat, Client>);

impl Clients {
    /// Whether its weights are those of its replies, which a copy that was read has to show.
    pub(super) fn is_consistent(&self) -> bool {
        self.0
            .values()
            .all(|it| it.replies_weight == it.replies.iter().map(Replies::weight).sum::<usize>())
    }

    /// The sequence number that the client's next batch must carry. `None` once it is evicted.
    pub fn next_sequence(&self, id: ClientId) -> Option<u64> {
        match self.0.get(&id.seat) {
            Some(client) if client.admitted > id.admitted => None,
            Some(client) if client.admitted == id.admitted => Some(client.next),
            _ => Some(0),
        }
    }

    pub fn marks(&self) -> Marks {
        let mut marks = Marks::default();
        self.0.iter().for_each(|(&seat, client)| marks.raise(seat, (client.admitted, client.next)));
        marks
    }

    /// Notes that the client's next batch has run, and keeps replies up to `max_weight`. Returns
    /// how many clients and unanswered replies that evicted.
    pub(super) fn record(&mut self, stamp: Stamp, replies: Replies, max_weight: usize) -> u64 {
        let mut evicted = 0;
        let client = self.0.entry(stamp.client.seat).or_default();
        if client.admitted != stamp.client.admitted {
            evicted += u64::from(client.next > 0);
            *client = Client { admitted: stamp.client.admitted, ..Client::default() };
        }
        client.next = stamp.sequence.saturating_add(1);
        client.replies_weight += replies.weight();
        client.replies.push_back(replies);
        let unanswered = client.next.saturating_sub(stamp.answered);
        while client.replies.len() as u64 > unanswered || client.replies_weight > max_weight {
            evicted += u64::from(client.replies.len() as u64 <= unanswered);
            client.replies_weight -= client.replies.pop_front().map_or(0, |old| old.weight());
        }
        evicted
    }

    pub fn replies(&self, id: ClientId, sequence: u64) -> Option<&Replies> {
        let client = self.0.get(&id.seat).filter(|client| client.admitted == id.admitted)?;
        client.replies.iter().nth_back(client.next.checked_sub(sequence + 1)? as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(admitted: u64) -> ClientId {
        ClientId { seat: Seat::try_from(1).unwrap(), admitted }
    }

    fn run(clients: &mut Clients, admitted: u64, sequence: u64, answered: u64) {
        assert_eq!(clients.next_sequence(id(admitted)), Some(sequence));
        let replies = Replies(vec![1, 0, 0, 0, sequence as u8].into());
        clients.record(Stamp { client: id(admitted), sequence, answered }, replies, 3 * 37);
    }

    fn kept(clients: &Clients, admitted: u64) -> Vec<u8> {
        let replies = (0..10).filter_map(|sequence| clients.replies(id(admitted), sequence));
        replies.flat_map(|replies| replies.iter().flatten().copied()).collect()
    }

    #[test]
    fn replies_are_kept_until_answered_or_crowded_out() {
        let mut clients = Clients::default();
        (0..5).for_each(|sequence| run(&mut clients, 1, sequence, 0));
        assert_eq!(kept(&clients, 1), [2, 3, 4]);
        run(&mut clients, 1, 5, 4);
        assert_eq!(kept(&clients, 1), [4, 5]);
    }

    #[test]
    fn a_newer_incarnation_evicts_the_older_for_good() {
        let mut clients = Clients::default();
        run(&mut clients, 1, 0, 0);
        run(&mut clients, 4, 0, 0);
        assert_eq!((clients.next_sequence(id(1)), kept(&clients, 1)), (None, vec![]));
    }

    /// Dropping replies would never get it back under the limit.
    #[test]
    fn a_weight_that_no_replies_account_for_is_inconsistent() {
        let mut clients = Clients::default();
        (0..5).for_each(|sequence| run(&mut clients, 1, sequence, 0));
        assert!(clients.is_consistent());
        clients.0.values_mut().for_each(|client| client.replies_weight += 1000);
        assert!(!clients.is_consistent());
    }
}
