//! The front for clients: RESP over mutual TLS.

mod classify;
mod connection;
mod dialogue;
mod draft;
mod errands;
mod inline;
mod replies;
mod resp;
mod tls;
mod transaction;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use recipe_core::Entropy;
use rustls::{ServerConfig, ServerConnection};

use self::connection::Connection;
use self::tls::HostDate;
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
    config: Option<Arc<ServerConfig>>,
    connections: BTreeMap<ConnectionId, Connection>,
    next_id: u64,
    /// Connections before this one have finished their handshakes, or have been closed.
    first_unproven: ConnectionId,
    /// Connections that may have commands to take.
    queued: BTreeSet<ConnectionId>,
    /// Connections that the host should attend to.
    announced: BTreeSet<ConnectionId>,
}

impl Front {
    pub fn new(limits: Limits) -> Self {
        let (date, config, connections, queued, announced) = Default::default();
        Front {
            limits,
            date,
            config,
            connections,
            next_id: 0,
            first_unproven: ConnectionId(0),
            queued,
            announced,
        }
    }

    /// No connection is taken before this.
    pub fn configure(
        &mut self,
        secrets: &Secrets,
        names: Vec<String>,
        entropy: &mut Entropy,
    ) -> Result<(), Failure> {
        let config = tls::configure(secrets, names, self.date.clone(), entropy);
        self.config = Some(config.map_err(|error| Failure::Certificate(error.to_string()))?.into());
        Ok(())
    }

    pub fn tick(&mut self, now: Duration, unix: Duration) {
        self.date.set(unix);
        while let Some((&id, connection)) = self.connections.range(self.first_unproven..).next() {
            if connection.is_handshaking() {
                if now - connection.opened_at < HANDSHAKE_TIMEOUT {
                    break;
                }
                self.change(id, |connection, _| connection.close());
            }
            self.first_unproven = ConnectionId(id.0 + 1);
        }
    }

    pub fn connect(&mut self, now: Duration) -> Option<ConnectionId> {
        let config =
            self.config.clone().filter(|_| self.connections.len() < self.limits.connections)?;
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
        let has_news = !connection.output.is_empty()
            || connection.is_closed()
            || connection.wants_bytes(limits) && !wanted_bytes;
        if has_news {
            self.announced.insert(id);
        }
        if connection.has_work(limits) {
            self.queued.insert(id);
        }
        Some(outcome)
    }

    pub fn receive(&mut self, id: ConnectionId, bytes: &[u8]) {
        self.change(id, |connection, limits| {
            // Only a host that ignores `wants_bytes` gets this far.
            let is_flooded =
                connection.input_bytes() > limits.command_bytes + limits.unit_bytes + (1 << 20);
            if is_flooded { connection.close() } else { connection.receive(bytes) }
        });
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
            let taken = self.change(id, |connection, limits| {
                connection
                    .has_work(limits)
                    .then(|| connection.take_commands(&*state.service, &state.store, limits))?
            });
            if let Some((commands, accesses)) = taken.flatten() {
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
        self.change(id, |connection, _| connection.answer(replies));
    }

    pub fn answer_and_close(&mut self, id: ConnectionId, replies: &[u8]) {
        self.change(id, |connection, limits| connection.answer_and_close(replies, limits));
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
