//! A TLS client of the coordinator of a cluster in this thread.

use std::io::{Read, Write};

use recipe_client::{Frame, resp};
use recipe_replica::{ConnectionId, Durability, Flow};
use rustls::ClientConnection;

use crate::host::{Host, SERVER_NAME};

/// The commands in each exchange.
pub const PIPELINE: usize = 128;

pub struct Client {
    pub host: Host,
    id: ConnectionId,
    tls: ClientConnection,
    records: Vec<u8>,
    replies: Vec<u8>,
}

impl Client {
    pub fn of_new_cluster(seats: usize, durability: Durability) -> Self {
        let (mut host, credentials) = Host::start(seats, durability);
        let name = SERVER_NAME.try_into().expect("it is a name");
        let mut tls = ClientConnection::new(credentials.tls_config(), name).expect("TLS is set up");
        tls.set_buffer_limit(None);
        let id = host.coordinator().handle_connect().expect("it takes connections");
        Self { host, id, tls, records: Vec::new(), replies: Vec::new() }
    }

    /// Sends a pipeline of [`PIPELINE`] commands, and checks that each succeeds.
    pub fn exchange(&mut self, pipeline: &[u8]) {
        self.tls.writer().write_all(pipeline).expect("its buffer has no limit");
        self.replies.clear();
        let (mut answered, mut parsed_bytes) = (0, 0);
        while answered < PIPELINE {
            self.send();
            self.host.turn();
            self.receive();
            while let Some((reply, length)) =
                resp::parse(&self.replies[parsed_bytes..]).expect("it is RESP")
            {
                assert!(matches!(reply, Frame::Simple(_) | Frame::Bulk(_)), "{reply:?}");
                (answered, parsed_bytes) = (answered + 1, parsed_bytes + length);
            }
        }
    }

    fn send(&mut self) {
        let replica = self.host.coordinator();
        let mut buffer = [0; 64 << 10];
        while self.tls.wants_write() && replica.wants_client_bytes(self.id) {
            let length = self.tls.write_tls(&mut &mut buffer[..]).expect("memory takes writes");
            replica.handle_client_bytes(self.id, &buffer[..length]);
        }
    }

    fn receive(&mut self) {
        let replica = self.host.coordinator();
        self.records.clear();
        while let Some(id) = replica.poll_client() {
            let flow = replica.write_client(id, |output| {
                self.records.extend_from_slice(output);
                output.len()
            });
            assert!(matches!(flow, Flow::Open), "the replica closed the connection");
        }
        let mut records = &self.records[..];
        while !records.is_empty() {
            self.tls.read_tls(&mut records).expect("its buffer was drained");
            let state = self.tls.process_new_packets().expect("the replica speaks TLS");
            let mut plain = self.tls.reader().take(state.plaintext_bytes_to_read() as u64);
            plain.read_to_end(&mut self.replies).expect("that much is there");
        }
    }
}
