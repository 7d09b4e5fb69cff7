//! The part of the boundary that carries clients' connections.

use super::Replica;
use crate::{ConnectionId, Flow};

impl Replica {
    /// Takes a new client connection. `None` means that the host should close it.
    pub fn handle_connect(&mut self) -> Option<ConnectionId> {
        self.member()?;
        self.env.front.connect(self.env.now)
    }

    /// Takes TLS bytes from a client: at most 256 KiB, and only while it
    /// [wants them](Self::wants_client_bytes).
    pub fn handle_client_bytes(&mut self, id: ConnectionId, bytes: &[u8]) {
        self.env.front.receive(id, bytes);
    }

    /// Whether the host should read from a client. When this turns true,
    /// [`poll_client`](Self::poll_client) returns the connection.
    pub fn wants_client_bytes(&self, id: ConnectionId) -> bool {
        self.env.front.wants_bytes(id)
    }

    /// The client will send no more. What it has sent is still answered.
    pub fn handle_client_eof(&mut self, id: ConnectionId) {
        self.env.front.end_input(id);
    }

    /// The client is gone.
    pub fn handle_disconnect(&mut self, id: ConnectionId) {
        self.env.front.disconnect(id);
    }

    /// The next connection that has output, has closed, or wants bytes again.
    pub fn poll_client(&mut self) -> Option<ConnectionId> {
        self.env.front.poll()
    }

    /// Appends a connection's output to `out`. While the host holds off calling this, the
    /// connection's further commands wait; it should [`step`](Self::step) afterwards.
    pub fn take_client_bytes(&mut self, id: ConnectionId, out: &mut Vec<u8>) -> Flow {
        self.env.front.take_output(id, out)
    }

    /// Whether [`step`](Self::step) has commands to take, as it may after
    /// [`take_client_bytes`](Self::take_client_bytes).
    pub fn has_client_work(&self) -> bool {
        self.member().is_some() && self.env.front.has_work()
    }
}
