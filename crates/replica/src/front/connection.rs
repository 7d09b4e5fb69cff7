//! One client's connection: its commands become units, one at a time, and their replies go back.

use std::borrow::Cow;
use std::sync::Arc;

use recipe_core::Reply;
use rustls::ServerConnection;

use super::dialogue::{Dialogue, Taken};
use super::draft::Draft;
use super::leftover::Leftover;
use super::pace::{HARMLESS_BYTES, Pace};
use super::replies::BEHIND_A_FAILURE;
use super::resp::{self, Parser};
use super::stream::Stream;
use super::{Shortfall, Unit};
use crate::Rights;
use crate::certificates::fingerprint;
use crate::state::{Holder, REVOKED, holder_of};

/// How much a connection may have waiting before it is neither read nor served any further.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    pub input_bytes: usize,
    pub output_bytes: usize,
}

pub(super) struct Connection {
    pub stream: Stream,
    pub pace: Pace,
    /// A unit is with the replica. The next one waits for it, which keeps a connection's order.
    pub is_busy: bool,
    /// Its commands wait for other connections' units to finish.
    pub is_deferred: bool,
    /// The input holds no whole command, so more must be read however much there is.
    is_starved: bool,
    /// Input has come since its wait was last counted.
    has_new_input: bool,
    /// How often in a row it was found waiting, since its last reply.
    waits: u8,
    parser: Parser,
    dialogue: Dialogue,
    leftover: Leftover,
}

impl Connection {
    pub fn new(id: u64, tls: ServerConnection, pace: Pace) -> Self {
        let (stream, dialogue) = (Stream::new(tls), Dialogue::new(id));
        Connection {
            stream,
            pace,
            is_busy: false,
            is_deferred: false,
            is_starved: true,
            has_new_input: false,
            waits: 0,
            parser: <_>::default(),
            leftover: Leftover::default(),
            dialogue,
        }
    }

    pub fn holder(&self) -> Holder {
        self.dialogue.holder
    }

    /// Gives the client its rights, or turns it away if it has none.
    pub fn grant(&mut self, rights: Option<Arc<Rights>>) {
        if let Some(fingerprint) = self.stream.certificate().map(fingerprint) {
            self.dialogue.holder = holder_of(&fingerprint);
        }
        match rights {
            Some(rights) => self.dialogue.confine(rights),
            None => self.refuse(REVOKED),
        }
    }

    /// Closes, with an error in place of the next reply.
    pub fn refuse(&mut self, error: &str) {
        // Otherwise it would pass for the reply to a write that may still take effect.
        if !self.is_busy {
            let mut reply = Vec::new();
            Reply::new(&mut reply).error(error);
            self.stream.send(&reply);
        }
        self.close();
    }

    pub fn close(&mut self) {
        self.stream.close();
        (self.is_busy, self.dialogue, self.leftover) =
            (false, Dialogue::new(0), Leftover::default());
    }

    /// Closes without the replies that it has not read.
    pub fn abort(&mut self) {
        self.close();
        self.stream.output = <_>::default();
    }

    /// Closes for the sake of others: with an error, unless that would wait behind unread replies.
    pub fn give_way(&mut self, error: &str) {
        match self.stream.output.len() {
            ..=HARMLESS_BYTES => self.refuse(error),
            _ => self.abort(),
        }
    }

    /// Counts one more wait if its commands are running or still arriving, and returns the count.
    pub fn count_wait(&mut self) -> u8 {
        let Stream { input, output, .. } = &self.stream;
        let is_arriving =
            std::mem::take(&mut self.has_new_input) && !input.is_empty() && output.is_empty();
        let is_waiting = self.dialogue.wants_pulses && (self.awaits_us() || is_arriving);
        self.waits = if is_waiting { self.waits.saturating_add(1) } else { 0 };
        self.waits
    }

    /// Replies are sent whole, so a pulse always lies between two.
    pub fn pulse(&mut self, line: &[u8]) {
        if self.dialogue.wants_pulses {
            self.stream.send(line);
        }
    }

    /// A closed connection's input is read and dropped, for a client may not read before it has sent all.
    pub fn wants_bytes(&self, allowance: Allowance) -> bool {
        let Stream { input, input_ended, is_closed, .. } = &self.stream;
        !input_ended && (*is_closed || self.is_starved || input.len() < allowance.input_bytes)
    }

    /// Whether [`take_commands`](Self::take_commands) has something to look at.
    pub fn has_work(&self, allowance: Allowance) -> bool {
        let Stream { output, input_ended, is_closed, .. } = &self.stream;
        !is_closed
            && !self.is_busy
            && output.len() < allowance.output_bytes
            && (!self.is_starved || *input_ended || !self.leftover.is_empty())
    }

    pub fn has_whole_command(&mut self, command_bytes: usize) -> bool {
        !self.leftover.is_empty()
            || matches!(self.parser.scan(&self.stream.input, command_bytes), Ok(Some(_)))
    }

    /// Whether it is neither read nor served until its client reads.
    pub fn is_clogged(&self, allowance: Allowance) -> bool {
        let Stream { output, input_ended, .. } = &self.stream;
        output.len() >= allowance.output_bytes && !input_ended && !self.wants_bytes(allowance)
    }

    /// Whether the next move is the replica's, so that any delay is not the client's fault.
    pub fn awaits_us(&self) -> bool {
        (self.is_busy || self.is_deferred) && self.stream.output.is_empty()
    }

    fn held_bytes(&self) -> usize {
        self.dialogue.held_bytes() + self.leftover.memory_bytes()
    }

    pub fn buffered_bytes(&self) -> usize {
        self.stream.input.len() + self.held_bytes() + self.stream.output.len()
    }

    pub fn memory_bytes(&self) -> usize {
        let Stream { input, output, .. } = &self.stream;
        input.memory_bytes() + self.held_bytes() + output.memory_bytes()
    }

    pub fn receive(&mut self, bytes: &[u8]) {
        let before = self.stream.input.len();
        self.stream.receive(bytes);
        self.is_starved &= self.stream.input.len() == before;
        self.has_new_input = true;
    }

    /// Sends the replies to the unit that was taken, unless it has been answered already. Commands that
    /// the replies do not cover are taken again later.
    pub fn answer(&mut self, unit: &Unit, replies: &[u8], shortfall: Option<Shortfall>) {
        if !std::mem::take(&mut self.is_busy) {
            return;
        }
        self.waits = 0;
        if let Some(Shortfall { done, value_bytes }) = shortfall {
            self.leftover.put_back(unit, done, value_bytes);
        }
        let replies = match self.leftover.is_empty() {
            true => self.dialogue.complete(replies, false),
            false => self
                .dialogue
                .complete_part(replies, shortfall.map_or(unit.accesses.len(), |it| it.done)),
        };
        self.stream.send(&replies);
    }

    /// Sends replies that end in failures, and this error for each leftover command.
    fn send_failures(&mut self, replies: &[u8], error: &str) {
        let mut replies = Cow::from(replies);
        if !self.leftover.is_empty() {
            self.leftover.fail(error, replies.to_mut());
        }
        self.stream.send(&self.dialogue.complete(&replies, true));
    }

    /// Sends replies that end in failures, fails the commands behind them too, and closes.
    pub fn answer_and_close(&mut self, replies: &[u8], command_bytes: usize) {
        if std::mem::take(&mut self.is_busy) {
            self.send_failures(replies, BEHIND_A_FAILURE);
            self.fail_the_rest(BEHIND_A_FAILURE, command_bytes);
        }
    }

    /// Refuses each command that has arrived, and closes.
    pub fn fail_the_rest(&mut self, error: &str, command_bytes: usize) {
        if !self.leftover.is_empty() {
            self.send_failures(&[], error);
        }
        let (mut replies, mut scratch, input) = (Vec::new(), Vec::new(), &mut self.stream.input);
        while let Ok(Some(length)) = self.parser.scan(input, command_bytes) {
            if resp::translate(&input[..length], &mut scratch).is_some() {
                Reply::new(&mut replies).error(error);
            }
            input.advance(length);
        }
        self.stream.send(&replies);
        self.close();
    }

    /// Takes the commands that have arrived, as far as they make one unit. If the front can answer
    /// them all, it does, and the draft stays empty.
    pub fn take_commands(&mut self, draft: &mut Draft) {
        if !self.leftover.is_empty() {
            self.is_busy = true;
            return self.leftover.resume(draft);
        }
        let (mut malformed, input) = (None, &mut self.stream.input);
        draft.commands.reserve(input.len().min(draft.limits.unit_bytes));
        while !draft.is_full() {
            match self.parser.scan(input, draft.limits.command_bytes) {
                Ok(Some(length)) => match self.dialogue.take(&input[..length], draft) {
                    Taken::Yes => input.advance(length),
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
        self.is_busy = !draft.accesses.is_empty();
        if self.is_busy {
            return;
        }
        self.stream.send(&self.dialogue.complete(&[], false));
        match malformed {
            Some(error) => self.refuse(&error.to_string()),
            None if self.dialogue.has_quit || self.stream.input_ended && self.is_starved => {
                self.close()
            }
            None => {}
        }
    }
}
