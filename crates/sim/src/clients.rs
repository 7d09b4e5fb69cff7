//! Simulated clients: real TLS and RESP over connections that hosts can cut.

use std::collections::{BTreeMap, VecDeque};
use std::io::{Read, Write};
use std::time::Duration;

use recipe_client::{Frame, resp};
use recipe_core::Seat;
use recipe_replica::{ConnectionId, Flow, Replica};
use rustls::ClientConnection;

use crate::agenda::{Input, Task};
use crate::checks::Record;
use crate::cluster::{Machine, Running};
use crate::{Cluster, Event, Op, Outcome, Process};

const LATENCY: Duration = Duration::from_micros(100);

/// Names an operation that has been sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(pub(crate) usize);

/// What passes over a connection.
pub(crate) enum Traffic {
    Open,
    Bytes(Vec<u8>),
    Close,
}

struct Connection {
    process: usize,
    tls: ClientConnection,
    replies: Vec<u8>,
    unanswered: VecDeque<usize>,
    last_answered: Option<usize>,
    /// The host's end: the replica's name for it, and what the replica has not asked for yet.
    id: Option<ConnectionId>,
    unread: VecDeque<Vec<u8>>,
}

#[derive(Default)]
pub(crate) struct Clients {
    open: BTreeMap<usize, Connection>,
    opened: usize,
    /// The longest that each key's entry has been.
    entry_bytes: BTreeMap<String, usize>,
    data_bytes: usize,
}

impl Clients {
    /// No store holds more than this.
    pub fn data_bytes(&self) -> usize {
        self.data_bytes
    }

    fn note_size(&mut self, op: &Op, command_bytes: usize) {
        let bytes = match op {
            Op::Fill(count) => count * 40,
            Op::Call { .. } | Op::Unchecked(_) => return self.data_bytes += 4 * command_bytes,
            _ => command_bytes,
        };
        let longest = self.entry_bytes.entry(op.key().unwrap_or_default().to_owned()).or_default();
        self.data_bytes += bytes.saturating_sub(*longest);
        *longest = bytes.max(*longest);
    }

    pub fn is_open(&self, connection: usize) -> bool {
        self.open.contains_key(&connection)
    }

    /// The open connections to a process.
    pub fn to(&self, Process(id): Process) -> impl Iterator<Item = usize> {
        self.open
            .iter()
            .filter(move |(_, connection)| connection.process == id)
            .map(|(&number, _)| number)
    }

    pub fn unanswered(&self, connection: usize) -> usize {
        self.open.get(&connection).map_or(0, |connection| connection.unanswered.len())
    }
}

impl Cluster {
    pub(crate) fn connect(&mut self, Process(process): Process) -> usize {
        let name = "localhost".try_into().expect("it is a host name");
        let mut tls = ClientConnection::new(self.directory.tls.clone(), name)
            .expect("the settings are sound");
        tls.set_buffer_limit(None);
        let number = self.clients.opened;
        self.clients.opened += 1;
        let (replies, unanswered, last_answered, id, unread) = Default::default();
        self.clients.open.insert(
            number,
            Connection { process, tls, replies, unanswered, last_answered, id, unread },
        );
        self.agenda
            .add(self.now + LATENCY, Task::Deliver(process, Input::Client(number, Traffic::Open)));
        if !self.processes.contains_key(&process) {
            self.hang_up(number);
        }
        number
    }

    /// Whether an open connection waits for nothing, and is not about to close after a failure.
    pub(crate) fn is_idle(&self, number: usize) -> bool {
        let Connection { unanswered, last_answered, .. } = &self.clients.open[&number];
        unanswered.is_empty()
            && last_answered.is_none_or(|last| self.history.records[last].success().is_some())
    }

    /// Sends a pipeline on a connection that is open.
    pub(crate) fn pipeline(
        &mut self,
        number: usize,
        ops: impl IntoIterator<Item = Op>,
    ) -> Vec<Ticket> {
        let party = self.parties[self.clients.open[&number].process];
        let seat = Seat::try_from(party).expect("clients connect to seats");
        let (mut bytes, mut tickets) = (Vec::new(), Vec::new());
        for op in ops {
            let (operation, start) = (self.history.records.len(), bytes.len());
            let number_word = (!matches!(op, Op::Unchecked(_))).then(|| operation.to_string());
            let words: Vec<_> = number_word.into_iter().chain(op.words()).collect();
            resp::encode(&words.iter().map(String::as_bytes).collect::<Vec<_>>(), &mut bytes);
            self.clients.note_size(&op, bytes.len() - start);
            self.trace.note(party, self.now, || format!("client {number} sends {op}"));
            self.history.records.push(Record::new(op, seat, number, self.now));
            tickets.push(Ticket(operation));
        }
        let connection = self.clients.open.get_mut(&number).expect("it is open");
        connection.unanswered.extend(tickets.iter().map(|ticket| ticket.0));
        connection.tls.writer().write_all(&bytes).expect("its buffer has no limit");
        self.flush_client(number);
        tickets
    }

    fn flush_client(&mut self, number: usize) {
        let Some(connection) = self.clients.open.get_mut(&number) else { return };
        let mut bytes = Vec::new();
        while connection.tls.wants_write() && connection.tls.write_tls(&mut bytes).is_ok() {}
        if !bytes.is_empty() {
            self.agenda.add(
                self.now + LATENCY,
                Task::Deliver(connection.process, Input::Client(number, Traffic::Bytes(bytes))),
            );
        }
    }

    /// The host's end of a connection closes, behind whatever it has sent.
    pub(crate) fn hang_up(&mut self, number: usize) {
        self.agenda.add(self.now + LATENCY, Task::ToClient(number, Traffic::Close));
    }

    pub(crate) fn deliver_from_client(&mut self, id: usize, number: usize, traffic: Traffic) {
        let Some(Running { machine: Machine::Replica(replica), connections, .. }) =
            self.processes.get_mut(&id)
        else {
            return;
        };
        match (traffic, self.clients.open.get_mut(&number)) {
            (Traffic::Open, Some(connection)) => {
                connection.id = replica.handle_connect();
                match connection.id {
                    Some(name) => _ = connections.insert(name, number),
                    None => self.hang_up(number),
                }
            }
            (Traffic::Bytes(bytes), Some(connection)) => {
                connection.unread.extend(bytes.chunks(1024).map(<[u8]>::to_vec));
                connection.feed(replica);
            }
            (Traffic::Close, _) => connections
                .extract_if(.., |_, &mut other| other == number)
                .for_each(|(name, _)| replica.handle_disconnect(name)),
            _ => {}
        }
    }

    /// Carries a replica's output to its clients. Returns whether it has more to do.
    pub(crate) fn serve_clients(&mut self, id: usize) -> bool {
        let Some(Running { machine: Machine::Replica(replica), connections, .. }) =
            self.processes.get_mut(&id)
        else {
            return false;
        };
        let mut outputs = Vec::new();
        while let Some(name) = replica.poll_client() {
            let (mut bytes, number) = (Vec::new(), connections[&name]);
            let flow = replica.write_client(name, |output| {
                bytes.extend_from_slice(output);
                output.len()
            });
            if flow == Flow::Closed {
                connections.remove(&name);
            } else if let Some(connection) = self.clients.open.get_mut(&number) {
                connection.feed(replica);
            }
            outputs.push((number, bytes, flow));
        }
        let has_more = replica.has_client_work();
        for (number, bytes, flow) in outputs {
            self.inspect(&bytes, "on the way to a client");
            self.agenda.add(self.now + LATENCY, Task::ToClient(number, Traffic::Bytes(bytes)));
            if flow == Flow::Closed {
                self.hang_up(number);
            }
        }
        has_more
    }

    pub(crate) fn deliver_to_client(&mut self, number: usize, traffic: Traffic) {
        let Some(connection) = self.clients.open.get_mut(&number) else { return };
        let (before, process) = (connection.replies.len(), connection.process);
        let is_open = matches!(traffic, Traffic::Bytes(bytes) if connection.decrypt(&bytes));
        // TLS draws the system's randomness, so the digest takes what is inside it.
        self.trace.absorb(self.now, &connection.replies[before..]);

        let (mut outcomes, mut used) = (Vec::new(), 0);
        while let Some((frame, length)) = whole_reply(&connection.replies[used..]) {
            let op =
                connection.unanswered.get(outcomes.len()).map(|&it| &self.history.records[it].op);
            outcomes.push(match Outcome::of(frame) {
                outcome
                    if outcome.is_ok()
                        && matches!(op, Some(Op::Call { .. } | Op::Unchecked(_))) =>
                {
                    Outcome::raw(&connection.replies[used..used + length])
                }
                outcome => outcome,
            });
            used += length;
        }
        connection.replies.drain(..used);
        if !is_open {
            outcomes.resize(connection.unanswered.len(), Outcome::Unknown);
        }
        outcomes.into_iter().for_each(|outcome| self.note_outcome(number, outcome));
        self.flush_client(number);
        if !is_open {
            self.clients.open.remove(&number);
            self.agenda.add(
                self.now + LATENCY,
                Task::Deliver(process, Input::Client(number, Traffic::Close)),
            );
        }
    }

    fn note_outcome(&mut self, number: usize, outcome: Outcome) {
        let connection = self.clients.open.get_mut(&number).expect("it is open");
        let Some(operation) = connection.unanswered.pop_front() else {
            // A revoked client is told why its connection closes.
            return assert_eq!(
                outcome,
                Outcome::Error,
                "a replica answered a command that nobody sent"
            );
        };
        let Record { op, seat, .. } = &self.history.records[operation];
        match (&outcome, op.writes()) {
            (Outcome::TryAgain, _) => self.reach.add(Event::TryAgain, 1),
            (Outcome::Unknown, writes) => self.reach.add(Event::Unknown, writes.into()),
            (_, true) => self.reach.add(Event::Write, 1),
            (_, false) => self.reach.add(Event::Read, 1),
        }
        self.trace
            .note(seat.number(), self.now, || format!("client {number} gets {outcome} for {op}"));
        let previous = connection.last_answered.replace(operation);
        if let Err(violation) = self.history.note_answer(operation, previous, self.now, outcome) {
            self.violate(violation);
        }
    }
}

/// The first frame of a reply, and the length of all of it, once all has arrived.
fn whole_reply(bytes: &[u8]) -> Option<(Frame<'_>, usize)> {
    let (first, mut end) = resp::parse(bytes).ok()??;
    if let Frame::Array(elements) = first {
        for _ in 0..elements {
            end += whole_reply(&bytes[end..])?.1;
        }
    }
    Some((first, end))
}

impl Connection {
    fn feed(&mut self, replica: &mut Replica) {
        while let Some(name) = self.id.filter(|&name| replica.wants_client_bytes(name)) {
            let Some(bytes) = self.unread.pop_front() else { break };
            replica.handle_client_bytes(name, &bytes);
        }
    }

    /// Returns whether the connection is still sound.
    fn decrypt(&mut self, mut bytes: &[u8]) -> bool {
        while !bytes.is_empty() {
            if !self.tls.read_tls(&mut bytes).is_ok_and(|read| read > 0)
                || self.tls.process_new_packets().is_err()
            {
                return false;
            }
            // This ends in `WouldBlock`, after appending all that there is.
            let _ = self.tls.reader().read_to_end(&mut self.replies);
        }
        true
    }
}
