//! The part of the boundary that carries clients' connections.

use super::Replica;
use crate::{ConnectionId, Flow};

impl Replica {
    /// Takes a new client connection. `None` means that the host should close it.
    pub fn handle_connect(&mut self) -> Option<ConnectionId> {
        self.handle_connect_from(0)
    }

    /// The same, with a number for where it comes from. A flood of handshakes from one place then
    /// displaces only its own.
    pub fn handle_connect_from(&mut self, origin: u128) -> Option<ConnectionId> {
        self.member()?;
        self.env.front.connect(origin)
    }

    /// Lowers the limit on connections, for a host that is short of sockets. It has to keep some
    /// for handshakes, or the replica could not learn whose turn it is.
    pub fn limit_connections(&mut self, most: usize) {
        self.env.front.pool.limit_connections(most);
    }

    /// Takes TLS bytes from a client: at most 256 KiB, and only while it
    /// [wants them](Self::wants_client_bytes).
    pub fn handle_client_bytes(&mut self, id: ConnectionId, bytes: &[u8]) {
        self.env.front.receive(id, bytes);
    }

    /// Whether the host should read from a client. When this turns true,
    /// [`poll_client`](Self::poll_client) returns the connection.
    pub fn wants_client_bytes(&self, id: ConnectionId) -> bool {
        self.env.front.pool.wants_bytes(id)
    }

    /// The client will send no more. What it has sent is still answered.
    pub fn handle_client_eof(&mut self, id: ConnectionId) {
        self.env.front.pool.end_input(id);
    }

    /// The client is gone.
    pub fn handle_disconnect(&mut self, id: ConnectionId) {
        self.env.front.pool.forget(id);
    }

    /// The oldest unfinished handshake of the place that has most: the connection to close, for a host
    /// that is short of sockets.
    pub fn oldest_stranger(&self) -> Option<ConnectionId> {
        self.env.front.pool.stranger_to_evict()
    }

    /// The next connection that has new output, has closed, or wants bytes again.
    pub fn poll_client(&mut self) -> Option<ConnectionId> {
        self.env.front.pool.poll()
    }

    /// Offers a connection's output, if it has any, to `write`, which returns how much it took.
    ///
    /// The rest stays here, where it counts against the limits, until the host has room and calls
    /// again. The host should [`step`](Self::step) afterwards.
    pub fn write_client(&mut self, id: ConnectionId, write: impl FnOnce(&[u8]) -> usize) -> Flow {
        self.env.front.pool.write(id, write)
    }

    /// Whether [`step`](Self::step) has commands to take, as it may after
    /// [`write_client`](Self::write_client).
    pub fn has_client_work(&self) -> bool {
        self.member().is_some() && self.env.front.pool.has_work()
    }
}
