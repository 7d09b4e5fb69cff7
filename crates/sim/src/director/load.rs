//! What the clients of a random run do.

use std::collections::{BTreeMap, BTreeSet};

use recipe_core::Seat;

use super::Director;
use crate::{Op, Outcome, Process, Ticket};

/// A client sends no more while this many of its commands are unanswered.
const CLIENT_WINDOW: usize = 6;

/// Clients that only read, so that no write holds them up at a replica that is cut off. As soon as
/// another client has been answered, or one of them finds a new value, they ask the other replicas
/// for the same key.
#[derive(Default)]
pub(super) struct Watchers {
    connections: BTreeMap<Process, usize>,
    /// The operations that have not ended.
    awaited: Vec<Ticket>,
    seen: BTreeSet<String>,
}

impl Director {
    /// Any replica, also a twin.
    pub(super) fn some_process(&mut self) -> Option<Process> {
        let seat = self.dice.choose(self.cluster.all_seats())?;
        self.dice.choose(self.cluster.processes_of(seat.number()))
    }

    /// Sends a pipeline to a replica, which may be cut off or deposed.
    pub(super) fn request(&mut self, process: Process) {
        let clients = &self.cluster.clients;
        let open: Vec<_> = clients.shared_to(process).collect();
        let free = open
            .iter()
            .copied()
            .filter(|&connection| clients.unanswered(connection) < CLIENT_WINDOW);
        // A second or third connection can read while the first is stuck behind a write.
        let is_crowded =
            open.len() < 3 && open.iter().all(|&connection| clients.unanswered(connection) > 0);
        let connection = match self.dice.choose(free) {
            _ if open.is_empty() || is_crowded && self.dice.percent(30) => {
                self.cluster.connect(process)
            }
            Some(connection) => connection,
            None => return,
        };
        let serials =
            (self.cluster.history.records.len()..).take(self.dice.pick(&[1, 1, 1, 2, 3, 6]));
        let ops: Vec<_> = serials.map(|serial| self.plan.draw_op(serial, &mut self.dice)).collect();
        let tickets = self.cluster.pipeline(connection, ops);
        self.watchers.awaited.extend(tickets.into_iter().filter(|_| self.plan.has_watchers));
    }

    /// The watchers' turn. They rest while no fault is in force, which saves much time.
    pub(super) fn read_after_others(&mut self) {
        let (records, Watchers { connections, awaited, seen }) =
            (&self.cluster.history.records, &mut self.watchers);
        let ended = awaited.extract_if(.., |ticket| records[ticket.0].answer.is_some());
        let prompts = ended.filter_map(|Ticket(operation)| {
            let record = &records[operation];
            let (_, outcome) = record.success()?;
            let is_news = match (&record.op, outcome) {
                (Op::Set(_, value), _) | (_, Outcome::Value(value)) => seen.insert(value.clone()),
                _ => false,
            };
            let is_watcher = connections.values().any(|&it| it == record.connection);
            (is_news || !is_watcher).then_some((record.seat, Op::get(record.op.key()?)))
        });
        for (seat, read) in prompts.collect::<Vec<_>>() {
            if self.nemesis.is_at_work(&self.cluster) {
                self.read_elsewhere(seat, &read);
            }
        }
    }

    fn read_elsewhere(&mut self, seat: Seat, read: &Op) {
        for other in self.cluster.all_seats().into_iter().filter(|&other| other != seat) {
            for process in self.cluster.processes_of(other.number()) {
                let tls = self.cluster.directory.tls.clone();
                let connection =
                    self.cluster.private_connection(&mut self.watchers.connections, process, &tls);
                if self.cluster.clients.unanswered(connection) == 0 {
                    self.watchers.awaited.extend(self.cluster.pipeline(connection, [read.clone()]));
                }
            }
        }
    }
}
