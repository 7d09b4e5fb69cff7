//! Changes to a charter that leave its seats as they are: policy, clients and the service's version.

use recipe_attestation::{Charter, Clause, Rotation, SignedCharter};
use recipe_core::{Seats, quorum};

use super::{AmendmentError, ClientFiles, FoundingError, Progress, Steward};
use crate::certificates::Validity;
use crate::{Rights, wire};

/// Reports carry up to two charters, several times a second.
const MAX_CHARTER_BYTES: usize = 48 << 10;

/// One such change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TermsChange {
    /// Signs the policy that the steward has [on trial](super::OwnerSetup::policy_edit), with its
    /// floor at today's date.
    Policy {
        /// Also replaces the storage key and the replicas' authority.
        rotates_keys: bool,
    },
    /// Stops earlier storage keys from opening any disk, once the seats have
    /// [sealed theirs afresh](Steward::unsealed_seats).
    RetireKeys,
    /// Has another version of the service run the entries from here on.
    ServiceVersion(u32),
    /// Lists a client.
    AddClient {
        /// Its name.
        name: String,
        /// What it may do.
        rights: Rights,
        /// How long its certificate lasts.
        days: u32,
    },
    /// Gives a client a new certificate. The one before stays valid.
    RenewClient {
        /// Its name.
        name: String,
        /// How long the certificate lasts.
        days: u32,
    },
    /// Ends all of a client's certificates, and its connections.
    RevokeClient(String),
}

impl TermsChange {
    /// Whether it locks a client or a build out.
    pub fn is_revocation(&self) -> bool {
        matches!(self, TermsChange::RevokeClient(_) | TermsChange::Policy { rotates_keys: true })
    }

    /// Whether `latest` has this change as it was `signed`. Another command may have built on that
    /// charter, or signed a rival of the same version which the cluster took instead.
    pub fn is_made(&self, signed: &Charter, latest: &Charter) -> bool {
        match self {
            TermsChange::AddClient { name, .. }
            | TermsChange::RenewClient { name, .. }
            | TermsChange::RevokeClient(name) => {
                let [signed, latest] = [signed, latest].map(|it| it.clients()?.get(name));
                signed == latest
            }
            TermsChange::Policy { .. }
            | TermsChange::RetireKeys
            | TermsChange::ServiceVersion(_) => signed.admits_like(latest),
        }
    }
}

/// The size of the parts of a charter that have no bound of their own.
fn listed_bytes(charter: &Charter) -> usize {
    wire::encode(&(charter.clients(), charter.policy())).len()
}

impl Steward {
    /// Signs and issues a change, and returns the files of a client that it certifies. The change is
    /// made once that charter [is in force](Self::is_in_force), as the one before has to be. An
    /// unfinished change of seats holds up only a new version of the service.
    ///
    /// A policy can also be changed while every seat waits for a cold start, which the old one may
    /// be preventing.
    pub fn change_terms(
        &mut self,
        change: TermsChange,
    ) -> Result<Option<ClientFiles>, AmendmentError> {
        let is_live = !(self.is_all_waiting() && matches!(change, TermsChange::Policy { .. }));
        if is_live {
            self.serving()?;
            // Building on a charter that a rival may still beat would undo the rival's change.
            self.is_in_force().then_some(()).ok_or(AmendmentError::NotServing)?;
        }
        let mut charter = self.next_charter();
        let files = self.apply(change, &mut charter)?;
        let charter =
            SignedCharter::new(charter, &self.keys.signing).map_err(FoundingError::from)?;
        // A full charter must still take whatever locks someone out.
        let has_grown = listed_bytes(charter.charter()) > listed_bytes(self.links.charter());
        if has_grown && wire::encode(&charter).len() > MAX_CHARTER_BYTES {
            return Err(AmendmentError::TooLarge(MAX_CHARTER_BYTES));
        }
        self.withheld = is_live.then(|| charter.clone());
        self.issue(charter);
        Ok(files)
    }

    /// Whether every seat that a cold start needs has reported, a quorum has the latest charter, and
    /// they do not serve.
    pub fn is_all_waiting(&self) -> bool {
        let informed = self.roll.iter().filter(|(_, heard)| heard.edition == self.links.edition());
        self.progress() == Progress::Waiting { missing: Seats::default() }
            && informed.count() >= quorum(self.links.charter().seats.len())
    }

    fn sealed_seats(&self) -> Seats {
        let number = self.links.charter().rotation().number;
        let sealed = self.roll.iter().filter(|(_, it)| it.report.condition.sealed_under == number);
        sealed.map(|(seat, _)| seat).collect()
    }

    /// The seats that have to seal their files afresh before an earlier storage key is retired.
    ///
    /// That is every one that may be acknowledging writes, since its disk would no longer open. The
    /// owner can [do without](super::OwnerSetup::without) some, which then count as faulty.
    pub fn unsealed_seats(&self) -> Seats {
        let Some((view, serving)) = self.roll.serving() else { return self.links.charter().seats };
        let (sealed, running) = (self.sealed_seats(), view.active | self.heard_seats());
        let can_do_without = (serving & sealed).len() >= view.quorum();
        running - sealed - if can_do_without { self.without } else { Seats::default() }
    }

    fn apply(
        &mut self,
        change: TermsChange,
        charter: &mut Charter,
    ) -> Result<Option<ClientFiles>, AmendmentError> {
        let listed = || charter.clients().cloned().unwrap_or_default();
        let Rotation { number, oldest_on_disk, .. } = *charter.rotation();
        let (name, client, days) = match change {
            TermsChange::Policy { rotates_keys } => {
                let mut policy = self.links.admission().policy_under(charter);
                policy.date_floor = policy.date_floor.max(self.unix.as_secs());
                charter.set(Clause::Policy(policy));
                if rotates_keys {
                    charter.set(self.rotation(
                        number + 1,
                        oldest_on_disk,
                        self.links.listed_seats(),
                    ));
                }
                return Ok(None);
            }
            TermsChange::RetireKeys => {
                self.unsealed_seats().is_empty().then_some(()).ok_or(AmendmentError::NotSealed)?;
                // Any other replica could still read or write files under the old key.
                charter.set(self.rotation(number, number, self.sealed_seats()));
                return Ok(None);
            }
            TermsChange::ServiceVersion(version) => {
                // Seats that are on their way out would have to run it too.
                self.is_settled().then_some(()).ok_or(AmendmentError::Unsettled)?;
                let able = self.links.all().filter(|link| link.service_versions.contains(&version));
                let lacking = charter.seats - able.filter_map(|link| link.peer.seat()).collect();
                if !lacking.is_empty() {
                    return Err(AmendmentError::ServiceVersion { version, lacking });
                }
                charter.set(Clause::ServiceVersion(version));
                return Ok(None);
            }
            TermsChange::RevokeClient(name) => {
                let mut clients = listed();
                clients.remove(&name).ok_or(AmendmentError::NoSuchClient(name))?;
                charter.set(Clause::Clients(clients));
                return Ok(None);
            }
            TermsChange::AddClient { name, .. } if listed().contains_key(&name) => {
                return Err(AmendmentError::ClientExists(name));
            }
            TermsChange::AddClient { name, rights, days } => {
                (name, self.keys.new_client(&rights, &mut self.entropy), days)
            }
            TermsChange::RenewClient { name, days } => match listed().remove(&name) {
                Some(client) => (name, client, days),
                None => return Err(AmendmentError::NoSuchClient(name)),
            },
        };
        let validity = Validity::of(days, self.unix);
        let files = self.keys.certify(charter, (&name, client), validity, &mut self.entropy);
        Ok(Some(files.map_err(FoundingError::from)?))
    }

    fn rotation(&mut self, number: u64, oldest_on_disk: u64, spared: Seats) -> Clause {
        let heard = self.roll.iter().filter(|&(seat, _)| spared.contains(seat));
        let survivors = heard.map(|(_, heard)| heard.incarnation).collect();
        Clause::Rotation(Rotation { number, oldest_on_disk, survivors })
    }
}
