//! The front for clients: RESP over mutual TLS.

mod buffer;
mod bulletin;
mod classify;
mod connection;
mod dialogue;
mod draft;
mod errands;
mod evidence;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod inline;
mod leftover;
mod numbering;
mod pace;
mod pool;
mod refusals;
mod replies;
mod resp;
mod roster;
mod stream;
mod tally;
mod tls;
mod transaction;
mod unit;

use std::sync::Arc;
use std::time::Duration;

use recipe_attestation::{Charter, ClusterId, Platform, PublicKey};
use recipe_core::{Entropy, ProtocolKind, Seat};
use rustls::ServerConnection;

use self::bulletin::Bulletin;
use self::draft::Draft;
use self::evidence::Evidence;
use self::pool::Pool;
pub use self::pool::{ConnectionId, Flow};
use self::roster::Roster;
use self::tally::Tally;
use self::tls::{HostDate, Identity};
pub(crate) use self::unit::{Shortfall, Unit, take_batch};
use crate::links::Links;
use crate::secrets::Secrets;
use crate::state::State;
use crate::{Failure, Limits};

const SHUTTING_DOWN: &str = "TRYAGAIN this seat is shutting down; use another";

pub(crate) struct Front {
    limits: Limits,
    date: Arc<HostDate>,
    names: Vec<String>,
    /// The cluster's id and its owner's key.
    cluster: (ClusterId, PublicKey),
    bulletin: Bulletin,
    /// No connection is taken without these.
    entrusted: Option<(Identity, Roster)>,
    /// How many changes of the charter the roster has followed.
    followed: u64,
    /// The replica is shutting down, and takes no further command.
    is_draining: bool,
    pub pool: Pool,
    pub tally: Tally,
}

impl Front {
    pub fn new(
        charter: &Charter,
        names: Vec<String>,
        limits: Limits,
        protocol: ProtocolKind,
        platform: Arc<dyn Platform>,
    ) -> Self {
        let (is_ordered, evidence) = (!protocol.registers(), Evidence::new(platform));
        Front {
            limits,
            date: Arc::default(),
            names,
            cluster: (charter.cluster, charter.owner),
            bulletin: Bulletin {
                is_ordered,
                is_active: false,
                coordinator: None,
                generation: 0,
                evidence,
            },
            entrusted: None,
            followed: 0,
            is_draining: false,
            pool: Pool::new(limits),
            tally: Tally::default(),
        }
    }

    /// Serves new connections under these secrets.
    pub fn entrust(
        &mut self,
        secrets: &Secrets,
        charter: &Charter,
        entropy: &mut Entropy,
    ) -> Result<(), Failure> {
        let identity = Identity::issue(secrets.clone(), &self.names, &self.date, entropy)?;
        self.bulletin.evidence.bind(identity.binding(self.cluster));
        self.pool.name_clients(charter);
        self.entrusted = Some((identity, Roster::of(charter, &secrets.pages)));
        Ok(())
    }

    /// Closes the connections of clients that the charter no longer lists.
    pub fn follow(&mut self, links: &Links) {
        if std::mem::replace(&mut self.followed, links.charter_changes) != self.followed
            && let Some((identity, roster)) = &mut self.entrusted
        {
            *roster = Roster::of(links.charter(), &identity.secrets.pages);
            self.pool.name_clients(links.charter());
            self.pool.ids().into_iter().for_each(|id| self.identify(id));
        }
    }

    /// Sets the hints that clients are given.
    pub fn advertise(&mut self, is_active: bool, coordinator: Option<Seat>, generation: u64) {
        (self.bulletin.is_active, self.bulletin.coordinator) = (is_active, coordinator);
        // A seat has no view during a cold start, and its clients should stay to learn the next.
        if generation > self.bulletin.generation {
            self.bulletin.generation = generation;
            self.pool.pulse(self.pool.ids(), generation);
        }
    }

    /// Sends signs of life to clients that wait. Only a seat that can hope to finish their commands
    /// may call it, or they would not fail over.
    pub fn pulse(&mut self) {
        self.pool.pulse_waiting(self.bulletin.generation);
    }

    fn identify(&mut self, id: ConnectionId) {
        let Some((_, roster)) = &self.entrusted else { return };
        self.pool.change(id, |connection| {
            if let Some(certificate) = connection.stream.certificate() {
                connection.grant(roster.rights(certificate));
            }
        });
    }

    pub fn certificate_expires_at(&self) -> Option<u64> {
        self.entrusted.as_ref().map(|(identity, _)| identity.validity.until.as_secs())
    }

    pub fn tick(
        &mut self,
        now: Duration,
        today: Duration,
        entropy: &mut Entropy,
    ) -> Result<(), Failure> {
        self.date.set(today);
        if let Some((identity, _)) = self.entrusted.as_mut().filter(|(it, _)| it.is_due(today)) {
            *identity =
                Identity::issue(identity.secrets.clone(), &self.names, &self.date, entropy)?;
            self.bulletin.evidence.bind(identity.binding(self.cluster));
        }
        self.bulletin.evidence.tick(now);
        self.pool.tick(now);
        Ok(())
    }

    pub fn connect(&mut self, origin: u128) -> Option<ConnectionId> {
        let (identity, _) = self.entrusted.as_ref().filter(|_| !self.is_draining)?;
        Some(self.pool.open(ServerConnection::new(identity.config.clone()).ok()?, origin))
    }

    pub fn receive(&mut self, id: ConnectionId, bytes: &[u8]) {
        if self.pool.receive(id, bytes) {
            self.identify(id);
            self.pool.admit(id);
        }
    }

    pub fn next_unit(&mut self, state: &State, is_store_full: bool) -> Option<Unit> {
        while let Some(turn) = self.pool.next_turn() {
            let (id, limits) = (turn.id, &self.limits);
            if self.is_draining {
                self.pool.change(id, |it| it.fail_the_rest(SHUTTING_DOWN, limits.command_bytes));
                continue;
            }

            let mut draft = Draft::new(state, is_store_full, limits, &self.bulletin);
            let holder = self.pool.change(id, |connection| {
                connection.take_commands(&mut draft);
                connection.holder()
            });
            let (is_resumed, deadline) = (draft.is_resumed, turn.since + limits.request_timeout);
            if let Some(unit) = holder.and_then(|holder| draft.finish(id, holder, deadline)) {
                let uncounted = if is_resumed { &[][..] } else { &unit.accesses };
                self.pool.charge(turn, &unit, self.tally.take(uncounted));
                return Some(unit);
            }
        }
        None
    }

    pub fn answer(&mut self, unit: &Unit, replies: &[u8], shortfall: Option<Shortfall>) {
        self.tally.answer(self.pool.settle(unit.connection));
        self.pool.change(unit.connection, |it| it.answer(unit, replies, shortfall));
    }

    pub fn answer_and_close(&mut self, id: ConnectionId, replies: &[u8]) {
        self.tally.failed += 1;
        self.tally.answer(self.pool.settle(id));
        self.pool.change(id, |it| it.answer_and_close(replies, self.limits.command_bytes));
    }

    pub fn drain(&mut self) {
        self.is_draining = true;
    }
}
