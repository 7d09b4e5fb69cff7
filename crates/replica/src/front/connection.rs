//! One client's connection.

use std::io::{BufRead, ErrorKind, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use recipe_core::store::Store;
use recipe_core::{Access, Reply, Service};
use rustls::ServerConnection;

use super::bulletin::Bulletin;
use super::dialogue::{Dialogue, Taken};
use super::draft::Draft;
use super::replies::BEHIND_A_FAILURE;
use super::resp::{self, Parser};
use crate::certificates::fingerprint;
use crate::{Limits, Rights};

const REVOKED: &str = "NOAUTH the owner has revoked this client certificate; ask for a new one";
const SHUTTING_DOWN: &str = "TRYAGAIN this seat is shutting down; use another";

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
    /// Whether it has been given rights, as it is when its handshake ends, before any command.
    pub is_known: bool,
    /// The host's stamp on the unit that is with the replica.
    pub stamp: Option<Duration>,
    phase: Phase,
    input: BytesMut,
    input_ended: bool,
    /// The input holds no whole command, so more must be read however much there is.
    is_starved: bool,
    parser: Parser,
    dialogue: Dialogue,
    pub output: Vec<u8>,
}

impl Connection {
    pub fn new(id: u64, mut tls: ServerConnection, now: Duration) -> Self {
        tls.set_buffer_limit(None);
        Connection {
            tls,
            opened_at: now,
            is_known: false,
            stamp: None,
            phase: Phase::Idle,
            input: BytesMut::new(),
            input_ended: false,
            is_starved: true,
            parser: Parser::default(),
            dialogue: Dialogue::new(id),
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
        self.is_known = true;
        if let Some(fingerprint) = self.certificate().map(fingerprint) {
            self.dialogue.holder = std::array::from_fn(|at| fingerprint[at]);
        }
        match rights {
            Some(rights) => self.dialogue.confine(rights),
            // An error would pass for the reply to a write that may still take effect.
            None if self.is_busy() => self.close(),
            None => {
                let mut reply = Vec::new();
                Reply::new(&mut reply).error(REVOKED);
                self.send(&reply);
                self.close();
            }
        }
    }

    pub fn is_busy(&self) -> bool {
        self.phase == Phase::Busy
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

    pub fn buffered_bytes(&self) -> usize {
        self.input.len() + self.dialogue.held_bytes() + self.output.len()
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
            let replies = self.dialogue.complete(replies, false);
            self.send(&replies);
        }
    }

    /// Sends replies that end in failures, fails the commands behind them too, and closes.
    pub fn answer_and_close(&mut self, replies: &[u8], limits: &Limits) {
        if self.phase == Phase::Busy {
            let replies = self.dialogue.complete(replies, true).into_owned();
            self.fail_the_rest(replies, BEHIND_A_FAILURE, limits);
        }
    }

    /// Refuses the commands that have arrived, and closes.
    pub fn turn_away(&mut self, limits: &Limits) {
        self.fail_the_rest(Vec::new(), SHUTTING_DOWN, limits);
    }

    fn fail_the_rest(&mut self, mut replies: Vec<u8>, error: &str, limits: &Limits) {
        let mut scratch = Vec::new();
        while let Ok(Some(length)) = self.parser.scan(&self.input, limits.command_bytes) {
            if resp::translate(&self.input.split_to(length), &mut scratch).is_some() {
                Reply::new(&mut replies).error(error);
            }
        }
        self.send(&replies);
        self.close();
    }

    /// Takes the commands that have arrived, as far as they make one unit. If the front can answer
    /// them all, there is none.
    pub fn take_commands(
        &mut self,
        service: &dyn Service,
        store: &Store,
        limits: &Limits,
        bulletin: &Bulletin,
    ) -> Option<(Vec<u8>, Vec<Access>)> {
        let mut draft = Draft::new(service, store, limits, bulletin, self.input.len());
        let mut malformed = None;
        while !draft.is_full() {
            match self.parser.scan(&self.input, limits.command_bytes) {
                Ok(Some(length)) => match self.dialogue.take(&self.input[..length], &mut draft) {
                    Taken::Yes => self.input.advance(length),
                    Taken::InNextUnit => break,
                },
                Ok(None) => {
                    self.is_starved = true;
                    break;
                }
                Err(error) => {
                    malformed = Some(error);
                    break;
                }
            }
        }
        if !draft.accesses.is_empty() {
            self.phase = Phase::Busy;
            return Some((draft.commands, draft.accesses));
        }
        let mut replies = self.dialogue.complete(&[], false).into_owned();
        if let Some(error) = malformed {
            Reply::new(&mut replies).error(&error.to_string());
        }
        self.send(&replies);
        if malformed.is_some() || self.dialogue.has_quit || self.input_ended && self.is_starved {
            self.close();
        }
        None
    }
}
