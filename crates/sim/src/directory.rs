//! What `recipe init` writes, and the owner's changes to it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use recipe_attestation::{Policy, SignedCharter, SigningKey, Software};
use recipe_client::Credentials;
use recipe_core::{Entropy, Seat};
use recipe_replica::Capacity;
use recipe_replica::Durability;
use recipe_replica::owner::{
    Amendment, AmendmentError, CertificateKeys, ClientFiles, Founding, NewCluster, OwnerKeys,
    OwnerRecord,
};
use rustls::ClientConfig;

use crate::checks::Witness;
use crate::cluster::Machine;
use crate::host::{ClientDate, SOME_DAY_IN_2027};
use crate::{Build, Cluster, Disk, Settings};

/// The owner's directory. A clone is a copy that can be put back later.
#[derive(Clone)]
pub struct OwnerFiles {
    pub(crate) keys: OwnerKeys,
    pub(crate) charter: SignedCharter,
    pub(crate) record: OwnerRecord,
}

/// A host's directory, apart from its data. A clone is a copy that can be put back later.
#[derive(Clone)]
pub struct HostFiles {
    pub(crate) charter: SignedCharter,
    pub(crate) ticket: SigningKey,
    /// The build that the host runs.
    pub build: Build,
    /// The room that it gives its replica, if not that of the cluster's settings.
    pub capacity: Option<Capacity>,
}

impl HostFiles {
    fn new(charter: &SignedCharter, ticket: SigningKey) -> Self {
        HostFiles { charter: charter.clone(), ticket, build: Build::default(), capacity: None }
    }

    /// The version of the charter that the host keeps.
    pub fn version(&self) -> u64 {
        self.charter.charter().version
    }

    /// These files, with a build of the replica whose evidence the cluster does not accept.
    pub fn with_unapproved_build(&self) -> HostFiles {
        HostFiles { build: Build { number: u8::MAX, is_gullible: true }, ..self.clone() }
    }

    /// These files, with a charter that the host has signed itself to give its ticket `seat`.
    pub fn claiming(&self, seat: Seat) -> HostFiles {
        let mut charter = self.charter.charter().clone();
        charter.owner = self.ticket.public();
        charter.tickets.insert(seat, self.ticket.public());
        let charter = SignedCharter::new(charter, &self.ticket).expect("it names its signer");
        HostFiles { charter, ..self.clone() }
    }

    /// A charter that no longer lists this host's ticket could not start its replica.
    pub(crate) fn keep_charter(&mut self, charter: SignedCharter) {
        if charter.charter().tickets.values().any(|&ticket| ticket == self.ticket.public()) {
            self.charter = charter;
        }
    }
}

#[derive(Clone)]
pub(crate) struct Directory {
    pub owner: OwnerFiles,
    pub hosts: BTreeMap<Seat, HostFiles>,
    pub tls: Arc<ClientConfig>,
    /// The last charter that the owner signed, whatever has become of its directory since.
    pub latest: SignedCharter,
}

fn client_tls(ClientFiles { ca_pem, cert_pem, key_pem }: &ClientFiles) -> Arc<ClientConfig> {
    let credentials =
        Credentials::from_pem(ca_pem.as_bytes(), cert_pem.as_bytes(), key_pem.as_bytes());
    let mut config = Arc::unwrap_or_clone(credentials.expect("they were just made").tls_config());
    config.time_provider = Arc::new(ClientDate);
    Arc::new(config)
}

impl Directory {
    /// Keys are the same in every run, since making them would take a good part of a short one.
    pub fn new(
        protocol: &'static str,
        &Settings { seats, durability, trusted_clock, .. }: &Settings,
    ) -> Self {
        type Kind = (&'static str, usize, bool, bool);
        thread_local! {
            static MADE: RefCell<BTreeMap<Kind, Directory>> = RefCell::default();
        }
        let make = || {
            let certificate_keys = CertificateKeys::Ed25519;
            let founding = Founding {
                protocol,
                service: Witness::NAME,
                platform: Software::NAME,
                seats,
                durability,
                trusts_clock: trusted_clock.is_some(),
                certificate_keys,
                policy: Some(Policy {
                    measurements: [Build::default().measurement()].into(),
                    ..Policy::default()
                }),
                today: SOME_DAY_IN_2027,
                ..Founding::default()
            };
            let founded = founding.found(&mut Entropy::dangerous_from_seed(seats as u64));
            let NewCluster { keys, record, charter, tickets, client } =
                founded.unwrap_or_else(|error| panic!("{error}"));
            let files = tickets.into_iter().map(|ticket| HostFiles::new(&charter, ticket));
            Directory {
                hosts: Seat::all(seats).zip(files).collect(),
                tls: client_tls(&client),
                latest: charter.clone(),
                owner: OwnerFiles { keys, charter, record },
            }
        };
        let kind = (protocol, seats, durability == Durability::Disk, trusted_clock.is_some());
        MADE.with_borrow_mut(|made| made.entry(kind).or_insert_with(make).clone())
    }
}

impl Cluster {
    /// The owner's directory, to copy or to put back. Its command reads it when it starts.
    pub fn owner_files(&mut self) -> &mut OwnerFiles {
        &mut self.directory.owner
    }

    /// Has the connections that are made from now on show this client's certificate.
    pub fn use_client(&mut self, files: &ClientFiles) {
        self.directory.tls = client_tls(files);
    }

    /// A host's charter and ticket, to copy or to put back. A replica reads them when it starts.
    ///
    /// # Panics
    /// If the seat has no host.
    pub fn host_files(&mut self, seat: Seat) -> &mut HostFiles {
        self.directory.hosts.get_mut(&seat).expect("the seat has a host")
    }

    /// Has the owner's running command amend the charter, and gives the hosts what they need for it.
    /// A seat with a new ticket gets an empty disk. No replica is started or stopped, except that
    /// rotating the keys restarts the owner's command.
    pub fn amend(&mut self, amendment: Amendment) -> Result<(), AmendmentError> {
        let amended = self.steward().ok_or(AmendmentError::NotServing)?.amend(amendment)?;
        let (directory, charter) = (&mut self.directory, amended.charter);
        (directory.owner.charter, directory.latest) = (charter.clone(), charter.clone());
        directory.hosts.retain(|seat, _| charter.charter().tickets.contains_key(seat));
        for (seat, ticket) in amended.tickets {
            directory.hosts.insert(seat, HostFiles::new(&charter, ticket));
            let old_disk = self.disks.insert(seat.number(), Disk::default());
            // The old host's replicas, if any still run, keep the old disk.
            let old_host =
                self.processes.values_mut().filter(|running| running.party == seat.number());
            old_host.for_each(|running| {
                running.own_disk = running.own_disk.take().or(old_disk.clone())
            });
        }
        self.trace.note(0, self.now, || format!("signs {amendment:?}"));
        match amended.keys {
            Some((keys, client)) => {
                (directory.owner.keys, directory.tls) = (keys, client_tls(&client));
                directory.hosts.values_mut().for_each(|files| files.charter = charter.clone());
                self.start_owner(&[]);
            }
            None => self.processes.values_mut().for_each(|running| {
                if let Machine::Owner(steward) = &mut running.machine {
                    steward.issue(charter.clone());
                }
            }),
        }
        // A number that is used again may still have its removed replica running.
        if let Amendment::Add(seats) = amendment {
            seats.iter().for_each(|seat| self.crash(seat));
        }
        Ok(())
    }
}
