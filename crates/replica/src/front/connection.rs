//! One client's connection.

use std::io::{BufRead, ErrorKind, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use recipe_core::store::Store;
use recipe_core::{Access, Command, Reply, Service};
use rustls::ServerConnection;

use super::resp::{self, Malformed, Parser};
use crate::{Limits, Rights};

/// The most commands in one unit.
const UNIT_COMMANDS: usize = 4096;

const BEHIND_A_FAILURE: &str = "TRYAGAIN an earlier command on this connection failed";
const REVOKED: &str = "NOAUTH the owner has revoked this client certificate; ask for a new one";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Idle,
    /// A unit is with the replica. The next one waits for it, which keeps a connection's order.
    Busy,
    Closed,
}

pub(super) struct Connection {
    tls: ServerConnection,
    pub opened_at: Duration,
    /// Set as soon as the handshake has ended, before any command is taken.
    pub rights: Option<Arc<Rights>>,
    phase: Phase,
    input: BytesMut,
    input_ended: bool,
    /// The input holds no whole command, so more must be read however much there is.
    is_starved: bool,
    parser: Parser,
    pub output: Vec<u8>,
}

impl Connection {
    pub fn new(mut tls: ServerConnection, now: Duration) -> Self {
        tls.set_buffer_limit(None);
        Connection {
            tls,
            opened_at: now,
            rights: None,
            phase: Phase::Idle,
            input: BytesMut::new(),
            input_ended: false,
            is_starved: true,
            parser: Parser::default(),
            output: Vec::new(),
        }
    }

    pub fn is_handshaking(&self) -> bool {
        self.tls.is_handshaking()
    }

    /// The client's certificate, once it has proven that.
    pub fn certificate(&self) -> Option<&[u8]> {
        let is_proven = !self.is_handshaking() && !self.is_closed();
        Some(self.tls.peer_certificates().filter(|_| is_proven)?.first()?)
    }

    /// Gives the client its rights, or turns it away if it has none.
    pub fn grant(&mut self, rights: Option<Arc<Rights>>) {
        self.rights = rights;
        if self.rights.is_none() {
            // An error would pass for the reply to a write that may still take effect.
            if self.phase == Phase::Idle {
                let mut reply = Vec::new();
                Reply::new(&mut reply).error(REVOKED);
                self.send(&reply);
            }
            self.close();
        }
    }

    pub fn is_closed(&self) -> bool {
        self.phase == Phase::Closed
    }

    pub fn wants_bytes(&self, limits: &Limits) -> bool {
        !self.is_closed()
            && !self.input_ended
            && (self.is_starved || self.input.len() < limits.unit_bytes)
    }

    /// Whether [`take_commands`](Self::take_commands) has something to look at.
    pub fn has_work(&self, limits: &Limits) -> bool {
        self.phase == Phase::Idle
            && self.output.len() < limits.output_bytes
            && (!self.is_starved || self.input_ended)
    }

    pub fn input_bytes(&self) -> usize {
        self.input.len()
    }

    pub fn end_input(&mut self) {
        self.input_ended = true;
    }

    pub fn receive(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() && !self.is_closed() && !self.input_ended {
            let is_sound = self.tls.read_tls(&mut bytes).is_ok_and(|read| read > 0)
                && self.tls.process_new_packets().is_ok();
            if is_sound { self.read_plaintext() } else { self.phase = Phase::Closed }
        }
        self.drain_tls();
    }

    fn read_plaintext(&mut self) {
        let mut reader = self.tls.reader();
        loop {
            match reader.fill_buf() {
                Ok(chunk) if !chunk.is_empty() => {
                    let length = chunk.len();
                    self.input.extend_from_slice(chunk);
                    self.is_starved = false;
                    reader.consume(length);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                _ => return self.input_ended = true,
            }
        }
    }

    fn drain_tls(&mut self) {
        while self.tls.wants_write() && self.tls.write_tls(&mut self.output).is_ok() {}
    }

    fn send(&mut self, plaintext: &[u8]) {
        if self.tls.writer().write_all(plaintext).is_err() {
            self.phase = Phase::Closed;
        }
        self.drain_tls();
    }

    pub fn close(&mut self) {
        self.tls.send_close_notify();
        self.drain_tls();
        (self.phase, self.input) = (Phase::Closed, BytesMut::new());
    }

    /// Sends the replies to the unit that was taken, unless it has been answered already.
    pub fn answer(&mut self, replies: &[u8]) {
        if self.phase == Phase::Busy {
            self.phase = Phase::Idle;
            self.send(replies);
        }
    }

    /// Sends replies that end in failures, fails the commands behind them too, and closes.
    pub fn answer_and_close(&mut self, replies: &[u8], limits: &Limits) {
        if self.phase == Phase::Busy {
            let (mut replies, mut scratch) = (replies.to_vec(), Vec::new());
            while let Ok(Some(length)) = self.parser.scan(&self.input, limits.command_bytes) {
                if resp::translate(&self.input.split_to(length), &mut scratch).is_some() {
                    Reply::new(&mut replies).error(BEHIND_A_FAILURE);
                }
            }
            self.send(&replies);
            self.close();
        }
    }

    /// Takes the commands that have arrived, as far as they make one unit.
    pub fn take_commands(
        &mut self,
        service: &dyn Service,
        store: &Store,
        limits: &Limits,
    ) -> Option<(Vec<u8>, Vec<Access>)> {
        let mut commands = Vec::with_capacity(self.input.len().min(limits.unit_bytes));
        let (mut accesses, mut forecast) = (Vec::new(), ReplyForecast::new(store, limits));
        while commands.len() < limits.unit_bytes
            && accesses.len() < UNIT_COMMANDS
            && !forecast.is_full()
        {
            match self.parser.scan(&self.input, limits.command_bytes) {
                Ok(Some(length)) => {
                    if let Some(command) = resp::translate(&self.input[..length], &mut commands) {
                        let access = service.access(command);
                        forecast.add(command, access, length);
                        accesses.push(access);
                    }
                    self.input.advance(length);
                }
                Ok(None) => {
                    self.is_starved = true;
                    break;
                }
                Err(error) if accesses.is_empty() => return self.refuse(error),
                Err(_) => break,
            }
        }
        if !accesses.is_empty() {
            self.phase = Phase::Busy;
            return Some((commands, accesses));
        }
        if self.input_ended {
            self.close();
        }
        None
    }

    fn refuse<T>(&mut self, error: Malformed) -> Option<T> {
        let mut reply = Vec::new();
        Reply::new(&mut reply).error(&error.to_string());
        self.send(&reply);
        self.close();
        None
    }
}

/// Guesses the size of a unit's replies. They are all made at once, so a pipeline of reads of large
/// values has to be cut into several units.
struct ReplyForecast<'a> {
    store: &'a Store,
    longest_write: usize,
    bytes: usize,
    budget: usize,
}

impl<'a> ReplyForecast<'a> {
    fn new(store: &'a Store, limits: &Limits) -> Self {
        ReplyForecast { store, longest_write: 0, bytes: 0, budget: limits.output_bytes / 16 }
    }

    fn is_full(&self) -> bool {
        self.bytes >= self.budget
    }

    #[inline]
    fn add(&mut self, command: Command, access: Access, length: usize) {
        const WORTH_A_LOOKUP: usize = 16 << 10;
        let stored = match (access, self.store.longest_value_bytes()) {
            (Access::Write, _) => return self.longest_write = self.longest_write.max(length),
            (Access::None, _) => return,
            (Access::Read, longest) if longest < WORTH_A_LOOKUP => longest,
            _ => command
                .arguments()
                .filter_map(|word| self.store.get(word))
                .map(|value| value.size())
                .sum(),
        };
        self.bytes += stored.max(self.longest_write);
    }
}
