//! Checking the replies to one batch, and counting each of its requests exactly once.

use recipe_client::Frame;
use tokio::time::Instant;

use crate::{pace::Due, shared::Shared, workload::Request};

/// How much of a reply is quoted in the report.
const QUOTED_BYTES: usize = 120;

/// Why a batch was not wholly correct. The tally has already counted it.
pub(crate) enum Setback {
    /// The same batch might succeed on a new connection.
    Transient(String),
    /// The server refused a request for good, or answered it wrongly.
    Rejected(String),
    /// The two sides cannot understand or trust each other.
    Incompatible(recipe_client::Error),
}

pub(crate) struct Ledger<'a> {
    pub(crate) shared: &'a Shared,
    pub(crate) address: &'a str,
    pub(crate) batch: &'a [Request],
    due: Due,
    /// How long the batch's first request had been due when the latest replies arrived.
    waited_ns: u64,
    settled: usize,
    setback: Option<Setback>,
}

impl<'a> Ledger<'a> {
    pub(crate) fn new(
        shared: &'a Shared,
        address: &'a str,
        batch: &'a [Request],
        due: Due,
    ) -> Self {
        Self { shared, address, batch, due, waited_ns: 0, settled: 0, setback: None }
    }

    /// Reads the clock, once for all the replies that came together.
    pub(crate) fn note_arrival(&mut self) {
        self.waited_ns = (Instant::now() - self.due.first).as_nanos() as u64;
    }

    /// Counts the reply to the request at `position` in the batch.
    #[inline]
    pub(crate) fn settle(&mut self, position: usize, reply: Frame<'_>) {
        self.settled += 1;
        let request = self.batch[position];
        if self.shared.workload.accepts(request, reply) {
            let latency_ns = self.waited_ns.saturating_sub(position as u64 * self.due.gap_ns);
            self.shared.tally.borrow_mut().add_correct(latency_ns);
        } else {
            let setback = self.reject(request, reply);
            self.setback.get_or_insert(setback);
        }
    }

    /// Counts what is left once the exchange has ended with `outcome`.
    pub(crate) fn close(
        self,
        outcome: Result<(), recipe_client::Error>,
        is_idle: bool,
    ) -> Result<(), Setback> {
        let unanswered = self.batch.len() - self.settled;
        let loss = outcome.err().map(|error| Setback::of_loss(self.shared, unanswered, error));
        if !is_idle && loss.is_none() && self.setback.is_none() {
            return Err(
                self.blame(format!("{} sent a reply that nothing had asked for", self.address))
            );
        }
        self.setback.or(loss).map_or(Ok(()), Err)
    }

    /// Counts a reply that is not the right one, as an error if that is what it says it is.
    #[cold]
    fn reject(&self, request: Request, reply: Frame<'_>) -> Setback {
        let cause = format!("{} answered {request} with {}", self.address, quote(reply));
        let Frame::Error(text) = reply else {
            return self.blame(cause);
        };
        let failures = &mut self.shared.tally.borrow_mut().failures;
        failures.add_errors(1, || cause.clone());
        match text.starts_with(b"TRYAGAIN") || text.starts_with(b"UNKNOWN") {
            true => Setback::Transient(cause),
            false => Setback::Rejected(cause),
        }
    }

    /// Counts a wrong reply.
    fn blame(&self, cause: String) -> Setback {
        let failures = &mut self.shared.tally.borrow_mut().failures;
        failures.add_wrong_reply(|| cause.clone());
        Setback::Rejected(cause)
    }
}

impl Setback {
    /// Counts the `requests` that will never be answered because of `error`.
    pub(crate) fn of_loss(shared: &Shared, requests: usize, error: recipe_client::Error) -> Self {
        use recipe_client::Error::{Closed, Connect, Timeout};
        // The client's advice on these is for someone whose own write is in doubt.
        let transient = match &error {
            Closed { address } => Some(format!("{address} closed the connection")),
            Connect { address, cause } => Some(format!("cannot connect to {address}: {cause}")),
            Timeout { address, waited } => {
                Some(format!("{address} did not reply within {waited:?}"))
            }
            _ => None,
        };
        if requests > 0 {
            let describe = || transient.clone().unwrap_or_else(|| error.to_string());
            let failures = &mut shared.tally.borrow_mut().failures;
            failures.add_errors(requests as u64, describe);
        }
        transient.map_or(Setback::Incompatible(error), Setback::Transient)
    }
}

/// A reply as one short line that is safe to print.
fn quote(reply: Frame<'_>) -> String {
    match reply {
        Frame::Simple(bytes) | Frame::Error(bytes) | Frame::Bulk(bytes) => {
            match bytes.split_at_checked(QUOTED_BYTES) {
                Some((start, [_, ..])) => {
                    format!("\"{}...\" ({} bytes)", start.escape_ascii(), bytes.len())
                }
                _ => format!("\"{}\"", bytes.escape_ascii()),
            }
        }
        Frame::Integer(number) => format!("the integer {number}"),
        Frame::Nil => "nil".to_owned(),
        Frame::Array(length) => format!("an array of {length}"),
    }
}
