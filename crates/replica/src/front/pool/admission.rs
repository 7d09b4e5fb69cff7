//! Who gets a handshake or a connection, when there are too few for all. Whoever has the most gives
//! way, so that nobody can shut the others out.

use std::collections::BTreeMap;

use recipe_attestation::Charter;
use rustls::ServerConnection;

use super::{ConnectionId, Pool};
use crate::certificates::fingerprint;
use crate::front::connection::Connection;
use crate::front::pace::Pace;

const TOO_MANY: &str = "ERR max number of clients reached";
const DISPLACED: &str =
    "TRYAGAIN this seat has no connection to spare, and this client held the most";

/// What is known of a connection during its handshake.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stranger {
    /// The host's name for where it comes from.
    pub origin: u128,
    /// Silent connections cost nothing to open, so they are a crowd of their own.
    pub has_spoken: bool,
}

/// The hash of a client's name, or of a certificate that the charter does not list.
pub(super) type ClientKey = [u8; 32];

impl Pool {
    /// Lowers the limit on connections to what the host has sockets for.
    pub fn limit_connections(&mut self, most: usize) {
        self.limits.connections = self.limits.connections.min(most);
    }

    /// Learns which certificates belong to one client.
    pub(in crate::front) fn name_clients(&mut self, charter: &Charter) {
        self.names = BTreeMap::new();
        for (name, client) in charter.clients().into_iter().flatten() {
            let key = fingerprint(name.as_bytes());
            self.names.extend(client.certificates.iter().map(|it| (it.fingerprint, key)));
        }
    }

    pub(in crate::front) fn open(&mut self, tls: ServerConnection, origin: u128) -> ConnectionId {
        if self.strangers.total() >= self.limits.handshakes
            && let Some(evicted) = self.stranger_to_evict()
        {
            self.shed(evicted, Connection::abort);
        }
        let id = ConnectionId(self.next_id);
        self.next_id += 1;
        self.connections.insert(id, Connection::new(self.next_id, tls, Pace::new(self.now)));
        self.strangers.insert(id, Stranger { origin, has_spoken: false });
        id
    }

    /// The oldest handshake in the largest crowd.
    pub fn stranger_to_evict(&self) -> Option<ConnectionId> {
        self.strangers.largest()?.first().copied()
    }

    /// Finds room for a connection that has just been given its rights, or refuses it.
    pub(in crate::front) fn admit(&mut self, id: ConnectionId) {
        let Some(certificate) = self.connections.get(&id).and_then(|it| it.stream.certificate())
        else {
            return self.refusals.note("its certificate is revoked", self.now);
        };
        let certificate = fingerprint(certificate);
        let client = self.names.get(&certificate).copied().unwrap_or(certificate);
        if self.clients.total() >= self.limits.connections {
            let Some(displaced) = self.to_displace_for(client) else {
                self.refusals.note("this seat has no connection to spare", self.now);
                return self.shed(id, |connection| connection.refuse(TOO_MANY));
            };
            self.clients.remove(displaced);
            self.shed(displaced, |connection| connection.give_way(DISPLACED));
        }
        self.clients.insert(id, client);
    }

    /// A connection of the client that has the most, idle if possible. That client must be left with
    /// no fewer than `client` gets, or the two would displace each other for ever.
    fn to_displace_for(&self, client: ClientKey) -> Option<ConnectionId> {
        let crowd =
            self.clients.largest().filter(|it| it.len() > self.clients.size_of(client) + 1)?;
        let is_idle = |id: &&ConnectionId| {
            self.connections.get(id).is_some_and(|it| !it.is_busy && it.buffered_bytes() == 0)
        };
        crowd.iter().find(is_idle).or(crowd.first()).copied()
    }
}
