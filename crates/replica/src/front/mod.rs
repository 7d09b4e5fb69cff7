//! The front for clients: RESP over mutual TLS.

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
mod numbering;
mod replies;
mod resp;
mod roster;
mod tally;
mod tls;
mod transaction;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use recipe_attestation::{Charter, ClusterId, Platform, PublicKey};
use recipe_core::{Entropy, ProtocolKind, Seat};
use rustls::ServerConnection;

use self::bulletin::Bulletin;
use self::connection::Connection;
use self::evidence::Evidence;
use self::roster::Roster;
use self::tally::Tally;
use self::tls::{HostDate, Identity};
use crate::links::Links;
use crate::requests::Unit;
use crate::secrets::Secrets;
use crate::state::State;
use crate::{Failure, Limits};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Names one client connection. It is never used for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(u64);

/// Whether a connection goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// It does.
    Open,
    /// That was its last output, and the replica has forgotten it.
    Closed,
}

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
    connections: BTreeMap<ConnectionId, Connection>,
    next_id: u64,
    /// The replica is shutting down, and takes no further command.
    is_draining: bool,
    pub tally: Tally,
    /// Connections before this one have finished their handshakes, or have been closed.
    first_unproven: ConnectionId,
    /// Connections that may have commands to take.
    queued: BTreeSet<ConnectionId>,
    /// Connections that the host should attend to.
    announced: BTreeSet<ConnectionId>,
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
        let (date, entrusted, connections, queued, announced) = Default::default();
        Front {
            limits,
            date,
            names,
            cluster: (charter.cluster, charter.owner),
            bulletin: Bulletin { is_ordered, is_active: false, coordinator: None, evidence },
            entrusted,
            followed: 0,
            connections,
            next_id: 0,
            is_draining: false,
            tally: Tally::default(),
            first_unproven: ConnectionId(0),
            queued,
            announced,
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
        self.entrusted = Some((identity, Roster::of(charter, &secrets.pages)));
        Ok(())
    }

    /// Closes the connections of clients that the charter no longer lists.
    pub fn follow(&mut self, links: &Links) {
        if std::mem::replace(&mut self.followed, links.charter_changes) != self.followed
            && let Some((identity, roster)) = &mut self.entrusted
        {
            *roster = Roster::of(links.charter(), &identity.secrets.pages);
            let ids: Vec<_> = self.connections.keys().copied().collect();
            ids.into_iter().for_each(|id| self.identify(id));
        }
    }

    /// Sets the hints that clients are given.
    pub fn advertise(&mut self, is_active: bool, coordinator: Option<Seat>) {
        (self.bulletin.is_active, self.bulletin.coordinator) = (is_active, coordinator);
    }

    fn identify(&mut self, id: ConnectionId) {
        let certificate = self.connections.get(&id).and_then(Connection::certificate);
        if let Some((certificate, (_, roster))) = certificate.zip(self.entrusted.as_ref()) {
            let rights = roster.rights(certificate);
            self.change(id, |connection, _| connection.grant(rights));
        }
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
        while let Some((&id, connection)) = self.connections.range(self.first_unproven..).next() {
            if connection.is_handshaking() {
                if now - connection.opened_at < HANDSHAKE_TIMEOUT {
                    break;
                }
                self.change(id, |connection, _| connection.close());
            }
            self.first_unproven = ConnectionId(id.0 + 1);
        }
        Ok(())
    }

    pub fn connect(&mut self, now: Duration) -> Option<ConnectionId> {
        let has_room = self.connections.len() < self.limits.connections && !self.is_draining;
        let config = self.entrusted.as_ref().filter(|_| has_room)?.0.config.clone();
        let id = ConnectionId(self.next_id);
        self.next_id += 1;
        self.connections
            .insert(id, Connection::new(self.next_id, ServerConnection::new(config).ok()?, now));
        Some(id)
    }

    /// Changes a connection, and notes what that calls for.
    fn change<T>(
        &mut self,
        id: ConnectionId,
        change: impl FnOnce(&mut Connection, &Limits) -> T,
    ) -> Option<T> {
        let (connection, limits) = (self.connections.get_mut(&id)?, &self.limits);
        let wanted_bytes = connection.wants_bytes(limits);
        let outcome = change(connection, limits);
        note_change(id, connection, limits, wanted_bytes, [&mut self.announced, &mut self.queued]);
        Some(outcome)
    }

    pub fn receive(&mut self, id: ConnectionId, bytes: &[u8]) {
        let is_stranger = self.change(id, |connection, limits| {
            // Only a host that ignores `wants_bytes` gets this far.
            let is_flooded =
                connection.input_bytes() > limits.command_bytes + limits.unit_bytes + (1 << 20);
            if is_flooded {
                connection.close()
            } else {
                connection.receive(bytes)
            }
            !connection.is_known
        });
        if is_stranger == Some(true) {
            self.identify(id);
        }
    }

    pub fn wants_bytes(&self, id: ConnectionId) -> bool {
        self.connections.get(&id).is_some_and(|connection| connection.wants_bytes(&self.limits))
    }

    pub fn end_input(&mut self, id: ConnectionId) {
        self.change(id, |connection, _| connection.end_input());
    }

    pub fn disconnect(&mut self, id: ConnectionId) {
        self.connections.remove(&id);
        self.queued.remove(&id);
        self.announced.remove(&id);
    }

    pub fn has_work(&self) -> bool {
        !self.queued.is_empty()
    }

    pub fn next_unit(&mut self, state: &State, now: Duration) -> Option<Unit> {
        while let Some(id) = self.queued.pop_first() {
            let Some(connection) = self.connections.get_mut(&id) else { continue };
            let (limits, wanted_bytes) = (&self.limits, connection.wants_bytes(&self.limits));
            if self.is_draining && connection.has_work(limits) {
                connection.turn_away(limits);
            }
            let taken = connection.has_work(limits).then(|| {
                connection.take_commands(&*state.service, &state.store, limits, &self.bulletin)
            });
            note_change(
                id,
                connection,
                limits,
                wanted_bytes,
                [&mut self.announced, &mut self.queued],
            );
            if let Some((commands, accesses)) = taken.flatten() {
                let stamp = self.tally.take(&accesses);
                self.connections.entry(id).and_modify(|connection| connection.stamp = stamp);
                return Some(Unit {
                    connection: id,
                    commands,
                    accesses,
                    deadline: now + self.limits.request_timeout,
                });
            }
        }
        None
    }

    pub fn answer(&mut self, id: ConnectionId, replies: &[u8]) {
        let stamp = self.change(id, |connection, _| {
            connection.answer(replies);
            connection.stamp.take()
        });
        self.tally.answer(stamp.flatten());
    }

    pub fn answer_and_close(&mut self, id: ConnectionId, replies: &[u8]) {
        let stamp = self.change(id, |connection, limits| {
            connection.answer_and_close(replies, limits);
            connection.stamp.take()
        });
        self.tally.failed += 1;
        self.tally.answer(stamp.flatten());
    }

    pub fn drain(&mut self) {
        self.is_draining = true;
    }

    /// Whether every command that has arrived is answered, and the host has the replies.
    pub fn is_drained(&self) -> bool {
        self.queued.is_empty()
            && self.announced.is_empty()
            && !self.connections.values().any(Connection::is_busy)
    }

    pub fn connection_count(&self) -> usize {
        self.connections.len()
    }

    pub fn poll(&mut self) -> Option<ConnectionId> {
        self.announced.pop_first()
    }

    pub fn take_output(&mut self, id: ConnectionId, out: &mut Vec<u8>) -> Flow {
        let is_open = self.change(id, |connection, _| {
            if out.is_empty() {
                std::mem::swap(out, &mut connection.output)
            } else {
                out.append(&mut connection.output)
            }
            !connection.is_closed()
        });
        if is_open == Some(true) {
            return Flow::Open;
        }
        self.disconnect(id);
        Flow::Closed
    }

    pub fn buffered_bytes(&self) -> usize {
        self.connections.values().map(Connection::buffered_bytes).sum()
    }
}

/// Notes what a change to a connection calls for.
fn note_change(
    id: ConnectionId,
    connection: &Connection,
    limits: &Limits,
    wanted_bytes: bool,
    [announced, queued]: [&mut BTreeSet<ConnectionId>; 2],
) {
    let has_news = !connection.output.is_empty()
        || connection.is_closed()
        || connection.wants_bytes(limits) && !wanted_bytes;
    if has_news {
        announced.insert(id);
    }
    if connection.has_work(limits) {
        queued.insert(id);
    }
}
