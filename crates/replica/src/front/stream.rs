//! One client's TLS session, with the plaintext that came and the records that are to go.

use std::io::{BufRead, ErrorKind, Write};

use rustls::ServerConnection;

use super::buffer::Buffer;
use super::refusals::cause_of;

/// A client's part of a handshake takes about 3 KiB.
const MAX_HANDSHAKE_BYTES: usize = 32 << 10;
const RECORD_BYTES: usize = 16 << 10;
const RECORD_OVERHEAD_BYTES: usize = 22;

pub(super) struct Stream {
    tls: ServerConnection,
    handshake_bytes: usize,
    pub input: Buffer,
    pub output: Buffer,
    pub input_ended: bool,
    /// Nothing more is read or sent, but what is in `output` still leaves.
    pub is_closed: bool,
    /// Why the handshake failed, until that is reported.
    pub refusal: Option<&'static str>,
}

impl Stream {
    pub fn new(mut tls: ServerConnection) -> Self {
        tls.set_buffer_limit(None);
        let (input, output) = Default::default();
        Stream {
            tls,
            handshake_bytes: 0,
            input,
            output,
            input_ended: false,
            is_closed: false,
            refusal: None,
        }
    }

    /// The client's certificate, once it has proven that.
    pub fn certificate(&self) -> Option<&[u8]> {
        let is_proven = !self.tls.is_handshaking() && !self.is_closed;
        Some(self.tls.peer_certificates().filter(|_| is_proven)?.first()?)
    }

    pub fn receive(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() && !self.is_closed && !self.input_ended {
            let read = self.tls.read_tls(&mut bytes).unwrap_or(0);
            let outcome = self.tls.process_new_packets();
            let is_sound = read > 0 && outcome.is_ok();
            if self.tls.is_handshaking() {
                self.handshake_bytes += read;
                self.refusal = outcome.err().as_ref().map(cause_of);
            }
            self.is_closed = !is_sound || self.handshake_bytes > MAX_HANDSHAKE_BYTES;
            self.read_plaintext();
        }
        self.write_records(0);
    }

    fn read_plaintext(&mut self) {
        let mut reader = self.tls.reader();
        while !self.is_closed {
            match reader.fill_buf() {
                Ok(chunk) if !chunk.is_empty() => {
                    let length = chunk.len();
                    self.input.room_for(length).extend_from_slice(chunk);
                    reader.consume(length);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                _ => return self.input_ended = true,
            }
        }
    }

    fn write_records(&mut self, expected_bytes: usize) {
        if self.tls.wants_write() {
            let output = self.output.room_for(expected_bytes);
            while self.tls.wants_write() && self.tls.write_tls(output).is_ok() {}
        }
    }

    pub fn send(&mut self, plaintext: &[u8]) {
        let overhead = plaintext.len().div_ceil(RECORD_BYTES) * RECORD_OVERHEAD_BYTES;
        let mut expected_bytes = plaintext.len() + overhead;
        // A few records at a time, or rustls would hold a second copy of all of it.
        for part in plaintext.chunks(4 * RECORD_BYTES) {
            self.is_closed = self.is_closed || self.tls.writer().write_all(part).is_err();
            self.write_records(std::mem::take(&mut expected_bytes));
        }
    }

    pub fn close(&mut self) {
        if !std::mem::replace(&mut self.is_closed, true) {
            self.tls.send_close_notify();
            self.write_records(0);
        }
        self.input = Buffer::default();
    }
}
