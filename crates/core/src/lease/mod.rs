//! Leases, which let reads bypass the log. By default they trust no clock.
//!
//! Each member says whom it backs as the holder of the lease, and at what rank. A replica with
//! reads waiting starts a round, and asks the members. If a quorum that includes the holder names
//! the same holder and rank, then no rival had taken over when the reads arrived, and they may run
//! once the replica has applied what the holder had committed. That is one round trip from any
//! replica, shared by all the reads that wait there.
//!
//! Where the owner has declared the platform's clock trusted, a round that the holder starts is
//! good for a [`TERM`], in which the holder needs no other.
//!
//! Either way a protocol only keeps its [`Lease`] up to date. The replica runs the rounds.

mod term;

use serde::{Deserialize, Serialize};

pub use self::term::{PROMISE, TERM};
#[doc(hidden)]
pub use self::term::{Promise, Tenure};
use crate::{Index, MAX_SEATS, Rank, Seat, Seats};

/// Whom one member backs.
///
/// # Duties
/// - A member stops backing a holder before it sends anything that helps to commit without that
///   holder.
/// - While a quorum backs a holder, no member commits an entry before the holder does, except up to
///   the index given to [`hold`](Self::hold). For [`share`](Self::share), see there.
pub struct Lease {
    me: Seat,
    backing: Option<Grant>,
    stance: u64,
}

impl Lease {
    pub(crate) fn new(me: Seat) -> Self {
        Lease { me, backing: None, stance: 0 }
    }

    fn set(&mut self, backing: Option<Grant>) {
        let claim = |grant: Grant| (grant.holder, grant.rank);
        self.stance += u64::from(backing.map(claim) != self.backing.map(claim));
        self.backing = backing;
    }

    /// Backs another member as the holder at `rank`.
    pub fn back(&mut self, holder: Seat, rank: Rank) {
        self.set(Some(Grant { holder: Some(holder), rank, read_index: None }));
    }

    /// Claims the lease at `rank`. Reads wait for this member's commits, and at least for
    /// `from_index`, which must cover all that earlier holders may have committed.
    pub fn hold(&mut self, rank: Rank, from_index: Index) {
        self.set(Some(Grant { holder: Some(self.me), rank, read_index: Some(from_index) }));
    }

    /// Backs every member as a holder at once. That suits a protocol in which no entry is committed
    /// before every member has appended it: reads wait for the last entry of their own member.
    pub fn share(&mut self, rank: Rank) {
        self.set(Some(Grant { holder: None, rank, read_index: Some(0) }));
    }

    /// Backs nobody.
    pub fn withdraw(&mut self) {
        self.set(None);
    }

    /// Whether this member backs itself.
    pub fn is_holder(&self) -> bool {
        self.backing.is_some_and(|grant| grant.backs(self.me))
    }

    /// A number that rises whenever this member changes whom it backs.
    pub fn stance(&self) -> u64 {
        self.stance
    }

    pub(crate) fn grant(&self, origin: Index, committed: Index, last: Index) -> Option<Grant> {
        let backing = self.backing?;
        let least = if backing.holder.is_some() { committed } else { last };
        let read_index = backing.read_index.map(|from| from.saturating_add(origin).max(least));
        Some(Grant { read_index, ..backing })
    }
}

/// One member's answer to a round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Grant {
    /// `None` where every member holds the lease.
    holder: Option<Seat>,
    rank: Rank,
    /// Only a holder knows it.
    read_index: Option<Index>,
}

impl Grant {
    /// Whether it names this seat as a holder.
    pub fn backs(self, seat: Seat) -> bool {
        self.holder.is_none_or(|holder| holder == seat)
    }

    /// The entry that reads have to wait for, if this is a holder's grant.
    pub fn read_index(self) -> Option<Index> {
        self.read_index
    }

    /// Whether it names the same holder at the same rank.
    pub fn agrees_with(self, other: Grant) -> bool {
        (self.holder, self.rank) == (other.holder, other.rank)
    }
}

/// What a quorum has confirmed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct Confirmation {
    /// It covers the reads that arrived before this round was started.
    pub round: u64,
    /// They may run once this entry has been applied.
    pub read_index: Index,
    /// The quorum: the best members to ask next time.
    pub granters: Seats,
    /// The holder's own answer.
    pub claim: Grant,
}

/// One replica's rounds in one view.
#[derive(Default)]
#[doc(hidden)]
pub struct Rounds {
    started: u64,
    /// Each member's latest grant, and the round that it answered.
    grants: [Option<(u64, Grant)>; MAX_SEATS as usize],
}

impl Rounds {
    /// The number of the latest round; 0 before the first.
    pub fn started(&self) -> u64 {
        self.started
    }

    /// Starts a round, and returns its number.
    pub fn start(&mut self) -> u64 {
        self.started += 1;
        self.started
    }

    /// Notes a member's answer to `round`. This replica answers its own rounds too.
    pub fn record(&mut self, from: Seat, round: u64, grant: Grant) {
        let latest = &mut self.grants[from.index()];
        if round <= self.started && latest.is_none_or(|(answered, _)| answered <= round) {
            *latest = Some((round, grant));
        }
    }

    /// The latest round that a quorum has confirmed. An answer to a later round counts for the
    /// earlier ones too, since it was given later still.
    pub fn confirmed(&self, quorum: usize) -> Option<Confirmation> {
        let answers = || {
            let seats = Seat::all(self.grants.len()).zip(&self.grants);
            seats.filter_map(|(seat, answer)| answer.map(|(round, grant)| (seat, round, grant)))
        };
        let mut best: Option<Confirmation> = None;
        for (_, holder_round, claim) in answers() {
            let Some(read_index) = claim.read_index else { continue };
            let backers = || answers().filter(|(_, _, grant)| grant.agrees_with(claim));
            for (_, round, _) in backers().filter(|&(_, round, _)| round <= holder_round) {
                let granters: Seats = backers()
                    .filter(|&(_, answered, _)| answered >= round)
                    .map(|(seat, ..)| seat)
                    .collect();
                if granters.len() >= quorum && best.is_none_or(|best| best.round < round) {
                    best = Some(Confirmation { round, read_index, granters, claim });
                }
            }
        }
        best
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each answer is (from, round, holder, rank). A holder has committed up to 10 times its rank.
    fn confirmed(answers: &[(u8, u64, u8, Rank)]) -> Option<(u64, Index)> {
        let seat = |number: u8| Seat::try_from(number).unwrap();
        let mut rounds = Rounds { started: 3, ..Rounds::default() };
        for &(from, round, holder, rank) in answers {
            let mut lease = Lease::new(seat(from));
            if from == holder {
                lease.hold(rank, 1)
            } else {
                lease.back(seat(holder), rank)
            }
            rounds.record(seat(from), round, lease.grant(0, 10 * rank, 99).unwrap());
        }
        rounds.confirmed(2).map(|confirmation| (confirmation.round, confirmation.read_index))
    }

    #[test]
    fn a_round_needs_a_quorum_that_agrees_and_includes_the_holder() {
        assert_eq!(confirmed(&[(1, 1, 1, 1), (2, 1, 1, 1)]), Some((1, 10)));
        assert_eq!(confirmed(&[(1, 1, 1, 1)]), None);
        assert_eq!(confirmed(&[(2, 1, 1, 1), (3, 1, 1, 1)]), None);
        assert_eq!(confirmed(&[(1, 1, 1, 1), (2, 1, 1, 2)]), None);
        assert_eq!(confirmed(&[(1, 1, 1, 1), (2, 1, 3, 2), (3, 1, 3, 2)]), Some((1, 20)));
    }

    #[test]
    fn answers_to_earlier_rounds_do_not_count_for_later_ones() {
        assert_eq!(confirmed(&[(1, 3, 1, 1), (2, 1, 1, 1)]), Some((1, 10)));
        assert_eq!(confirmed(&[(1, 2, 1, 1), (2, 3, 1, 1), (3, 3, 1, 1)]), Some((2, 10)));
        assert_eq!(confirmed(&[(1, 3, 1, 1), (2, 4, 1, 1)]), None);
    }

    #[test]
    fn a_shared_lease_makes_reads_wait_for_the_last_entry() {
        let mut lease = Lease::new(Seat::try_from(1).unwrap());
        lease.share(0);
        let grant = lease.grant(100, 103, 109).unwrap();
        assert!(Seat::all(3).all(|seat| grant.backs(seat)));
        assert_eq!(grant.read_index, Some(109));
    }

    #[test]
    fn a_new_holder_makes_reads_wait_for_its_first_entry() {
        let mut lease = Lease::new(Seat::try_from(1).unwrap());
        lease.hold(2, 7);
        assert_eq!(lease.grant(100, 103, 109).unwrap().read_index, Some(107));
        lease.withdraw();
        assert_eq!(lease.grant(100, 103, 109), None);
    }
}
