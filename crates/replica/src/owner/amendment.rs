//! Changes to the charter of a live cluster.

use std::collections::BTreeMap;

use recipe_attestation::{
    Charter, Clause, Durability, Rotation, Seating, SignedCharter, SigningKey,
};
use recipe_core::{MAX_SEATS, Seat, Seats, quorum};

use super::{ClientFiles, FoundingError, OwnerKeys, Steward};
use crate::views::View;

/// A change that the owner can make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amendment {
    /// Adds these seats, each with a new ticket. The cluster takes them on once all are running.
    Add(Seats),
    /// Removes these seats.
    Remove(Seats),
    /// Changes no seat, but ends the tickets of those that have left. Every other amendment does
    /// that too.
    Tidy,
    /// Gives a seat a new ticket, which locks its present host out.
    Replace(Seat),
    /// Replaces all the owner's keys: the one that signs, the storage secret, and both certificate
    /// authorities.
    ///
    /// This is never [issued](Steward::issue), since whoever stole the old keys could do that too.
    /// Each host is given the new charter, and restarts its replica. A cold start under the new keys
    /// then seals the data afresh.
    RotateKeys,
}

/// A charter that has been signed but not issued, and the keys that go with it.
pub struct Amended {
    /// The charter.
    pub charter: SignedCharter,
    /// The tickets that are new.
    pub tickets: BTreeMap<Seat, SigningKey>,
    /// The owner's and the clients' keys, if they are new.
    pub keys: Option<(OwnerKeys, ClientFiles)>,
}

/// Why a charter was not amended.
#[derive(Debug, thiserror::Error)]
pub enum AmendmentError {
    /// The cluster does not serve, so its present charter is not known for sure.
    #[error("the cluster is not serving; run `recipe start` first")]
    NotServing,
    /// The seat is not the cluster's.
    #[error("the cluster has no seat {0}; `recipe status` lists its seats")]
    NoSuchSeat(Seat),
    /// The seat is the cluster's already, or has not left it yet.
    #[error("the cluster still has seat {0}; choose another number")]
    SeatTaken(Seat),
    /// The number of seats would not be odd.
    #[error(
        "that would leave {0} seats; add or remove them in pairs, to an odd number from 1 to {MAX_SEATS}"
    )]
    SeatCount(usize),
    /// The seats that remain would not be a live majority.
    #[error("that would leave too few serving seats for a majority; bring the others back first")]
    WouldLoseQuorum,
    /// Rotating the keys restarts every replica.
    #[error(
        "rotating restarts every replica, so a cluster that keeps its data in memory would lose it; use `recipe backup` and `recipe restore`, which makes new keys"
    )]
    WouldLoseData,
    /// Too many changes are under way.
    #[error("earlier changes of seats are not complete; start the seats that they added first")]
    Unsettled,
    /// The old storage key is still needed.
    #[error("some seats have not sealed their disks under the new key yet; run this again")]
    NotSealed,
    /// Some seats cannot run that version of the service.
    #[error(
        "seats {lacking} do not answer, or their build lacks version {version} of the service; upgrade them first"
    )]
    ServiceVersion {
        /// The version.
        version: u32,
        /// The seats.
        lacking: Seats,
    },
    /// The charter lists no such client.
    #[error("there is no client {0:?}; `recipe client list` names them")]
    NoSuchClient(String),
    /// The charter lists that client already.
    #[error("there is a client {0:?} already; renew it, or revoke it to give it other rights")]
    ClientExists(String),
    /// The charter would be too long.
    #[error("the charter would be longer than {0} bytes; revoke some clients or builds first")]
    TooLarge(usize),
    /// Keys could not be made.
    #[error(transparent)]
    Keys(#[from] FoundingError),
}

/// Bounds a charter's size.
const MAX_EARLIER_SEATINGS: usize = 16;

/// Keeps the first and the last of each run of versions with the same seats, so that any number of
/// other changes fit beside an unfinished change of seats. A cold start needs both ends: it looks for
/// the seatings from one version on, and for the last one up to another.
fn ends_of_runs(seatings: &[Seating]) -> Vec<Seating> {
    let runs = seatings.chunk_by(|one, next| one.seats == next.seats);
    runs.flat_map(|run| [run.first(), run[1..].last()]).flatten().copied().collect()
}

impl Steward {
    /// Signs an amended charter. Nothing changes until it is [issued](Self::issue).
    pub fn amend(&mut self, amendment: Amendment) -> Result<Amended, AmendmentError> {
        let (view, serving) = self.serving()?;
        let (old, mut charter) = (self.links.charter(), self.next_charter());
        let existing = |seats: Seats| {
            (seats - old.seats).first().map_or(Ok(()), |seat| Err(AmendmentError::NoSuchSeat(seat)))
        };
        let is_majority =
            |serving: Seats, seats: Seats| (serving & seats).len() >= quorum(seats.len());

        let (ticketed, keeps_quorum) = match amendment {
            Amendment::Add(seats) => {
                if let Some(seat) = (seats & charter.listed_seats()).first() {
                    return Err(AmendmentError::SeatTaken(seat));
                }
                charter.seats = old.seats | seats;
                (seats, true)
            }
            Amendment::Remove(seats) => {
                existing(seats)?;
                charter.seats = old.seats - seats;
                (Seats::default(), is_majority(serving, charter.seats))
            }
            Amendment::Replace(seat) => {
                existing(Seats::from(seat))?;
                (Seats::from(seat), is_majority(serving.without(seat), view.seats))
            }
            Amendment::RotateKeys if old.durability == Durability::Memory => {
                return Err(AmendmentError::WouldLoseData);
            }
            Amendment::RotateKeys | Amendment::Tidy => (Seats::default(), true),
        };
        if charter.seats.len().is_multiple_of(2) {
            return Err(AmendmentError::SeatCount(charter.seats.len()));
        } else if !keeps_quorum {
            return Err(AmendmentError::WouldLoseQuorum);
        } else if charter.seats != old.seats && charter.earlier.len() > MAX_EARLIER_SEATINGS {
            return Err(AmendmentError::Unsettled);
        }

        let tickets: BTreeMap<_, _> =
            ticketed.iter().map(|seat| (seat, SigningKey::generate(&mut self.entropy))).collect();
        charter.tickets.extend(tickets.iter().map(|(&seat, ticket)| (seat, ticket.public())));
        let keys = (amendment == Amendment::RotateKeys).then(|| self.next_keys(&mut charter));
        let keys = keys.transpose().map_err(FoundingError::from)?;
        let signing = &keys.as_ref().map_or(&self.keys, |(keys, _)| keys).signing;
        charter.owner = signing.public();
        let charter = SignedCharter::new(charter, signing).map_err(FoundingError::from)?;
        Ok(Amended { charter, tickets, keys })
    }

    /// The view in which a quorum serves, and the seats that do, if none has a later charter.
    pub(super) fn serving(&self) -> Result<(&View, Seats), AmendmentError> {
        let is_current = self.roll.iter().all(|(_, heard)| heard.edition <= self.links.edition());
        self.roll.serving().filter(|_| is_current).ok_or(AmendmentError::NotServing)
    }

    /// The next version of the charter, without the seats that have left.
    pub(super) fn next_charter(&self) -> Charter {
        let old = self.links.charter();
        let mut charter = Charter {
            version: old.version + 1,
            earlier: ends_of_runs(&self.seatings()),
            ..old.clone()
        };
        let in_use: Seats =
            charter.earlier.iter().flat_map(|seating| seating.seats.iter()).collect();
        charter.tickets.retain(|&seat, _| in_use.contains(seat));
        charter
    }

    fn next_keys(
        &mut self,
        charter: &mut Charter,
    ) -> Result<(OwnerKeys, ClientFiles), rcgen::Error> {
        let keys = self.keys.successor(charter, &mut self.entropy)?;
        charter.set(Clause::Rotation(Rotation::default()));
        let client = keys.first_client(charter, self.unix, &mut self.entropy)?;
        Ok((keys, client))
    }

    /// Gives the cluster an amended charter. Store it and its tickets first.
    pub fn issue(&mut self, charter: SignedCharter) {
        self.links.adopt_charter(charter, false);
    }

    /// Whether the log holds the [latest charter](Self::charter) for good: a view has announced it,
    /// and a quorum serves in that view or a later one. The cluster may still wait for seats that
    /// the charter adds or needs, but has taken every other step.
    pub fn is_in_force(&self) -> bool {
        let (edition, seats) = (self.links.edition(), self.links.charter().seats);
        self.serving().is_ok_and(|(view, _)| {
            let is_committed = edition.is_announced && view.announced == edition.version;
            let is_changing_seats = view.seats != seats;
            is_committed && (view.seated == edition.version || is_changing_seats)
        })
    }

    /// Whether the cluster serves with the seats of the [latest charter](Self::charter). That is
    /// another than the one issued here, if a copy of the owner's directory got in first.
    pub fn is_settled(&self) -> bool {
        let edition = self.links.edition();
        edition.is_announced
            && self.roll.serving().is_some_and(|(view, _)| view.seated == edition.version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_of_versions_with_the_same_seats_keeps_its_ends() {
        let seatings = (1..).zip([3, 5, 5, 5, 5, 3, 3]);
        let seatings: Vec<_> = seatings
            .map(|(version, count)| Seating { version, seats: Seat::all(count).collect() })
            .collect();
        let kept: Vec<_> = ends_of_runs(&seatings).iter().map(|it| it.version).collect();
        assert_eq!(kept, [1, 2, 5, 6, 7]);
    }
}
