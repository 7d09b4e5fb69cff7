//! Sending operations, and waiting for their outcomes.

use recipe_core::Seat;

use super::PATIENCE;
use crate::{Cluster, Op, Outcome, Process, Ticket};

impl Cluster {
    /// Sends a pipeline to a replica, on a connection that has nothing else to wait for.
    pub fn send_to(&mut self, process: Process, ops: impl IntoIterator<Item = Op>) -> Vec<Ticket> {
        let idle = self.clients.shared_to(process).find(|&connection| self.is_idle(connection));
        let connection = idle.unwrap_or_else(|| self.connect(process));
        self.pipeline(connection, ops)
    }

    /// Sends an operation to the latest replica on a seat.
    ///
    /// # Panics
    /// If none is running.
    #[track_caller]
    pub fn send(&mut self, seat: Seat, op: Op) -> Ticket {
        self.send_to(self.process(seat).expect("no replica runs on that seat"), [op])[0]
    }

    /// Sends an operation on the same connection as an earlier one, if that is still open.
    pub fn send_behind(&mut self, Ticket(earlier): Ticket, op: Op) -> Option<Ticket> {
        let connection = self.history.records[earlier].connection;
        self.clients.is_open(connection).then(|| self.pipeline(connection, [op])[0])
    }

    /// How an operation ended, if it has.
    pub fn outcome(&self, Ticket(operation): Ticket) -> Option<Outcome> {
        self.history.records[operation].answer.as_ref().map(|(_, outcome)| outcome.clone())
    }

    /// Waits until the moment when an operation ends. With no answer in a minute its outcome is unknown.
    pub fn wait(&mut self, ticket: Ticket) -> Outcome {
        let deadline = self.now + PATIENCE;
        while self.outcome(ticket).is_none() && self.advance(deadline).is_some() {}
        self.outcome(ticket).unwrap_or(Outcome::Unknown)
    }

    /// Sends an operation and waits for it.
    #[track_caller]
    pub fn call(&mut self, seat: Seat, op: Op) -> Outcome {
        let ticket = self.send(seat, op);
        self.wait(ticket)
    }
}
