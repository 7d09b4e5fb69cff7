//! One connection's share of the load.

use std::{
    cell::{Cell, RefCell},
    ops::Range,
    rc::Rc,
    time::Duration,
};

use indicatif::ProgressBar;
use rand::{Rng, SeedableRng, rngs::SmallRng};
use recipe_client::{Connection, Frame};
use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    Error, Options, Target,
    record::Key,
    tally::Tally,
    workload::{Request, Workload},
};

/// Keeps the generator from spinning on a server that is down or refuses everything.
const RECONNECT_PAUSE: Duration = Duration::from_millis(20);
/// About how much all connections together have in flight during the preload, at the least.
const PRELOAD_WINDOW_BYTES: usize = 64 << 10;
/// How much of a reply is quoted in the report.
const QUOTED_BYTES: usize = 120;

/// What the workers have in common. They run on one thread, so none of it needs a lock.
pub(crate) struct Shared {
    pub(crate) target: Target,
    pub(crate) options: Options,
    pub(crate) tally: RefCell<Tally>,
    /// Once set, each worker ends after the batch that it has in flight.
    pub(crate) stopping: Cell<bool>,
    workload: Workload,
    keys_claimed: Cell<usize>,
}

impl Shared {
    pub(crate) fn new(target: &Target, options: &Options) -> Self {
        Self {
            target: target.clone(),
            options: options.clone(),
            tally: RefCell::new(Tally::new()),
            stopping: Cell::new(false),
            workload: Workload::new(options),
            keys_claimed: Cell::new(0),
        }
    }

    fn address(&self, turn: usize) -> &str {
        &self.target.addresses[turn % self.target.addresses.len()]
    }

    async fn connect(&self, turn: usize) -> Result<Connection, recipe_client::Error> {
        Connection::open(self.address(turn), self.target.credentials.as_ref()).await
    }

    /// Hands out the next keys to preload, if any are left.
    fn claim_keys(&self) -> Option<Range<usize>> {
        let options = &self.options;
        // A benchmark of one request at a time should not have to preload like that.
        let count = PRELOAD_WINDOW_BYTES / options.value_size / options.connections;
        let start = self.keys_claimed.get();
        let end = options.keys.min(start + count.max(options.pipeline));
        self.keys_claimed.set(end);
        (start < end).then_some(start..end)
    }
}

/// Why a batch was not wholly correct. The tally has already counted it.
enum Setback {
    /// The same batch might succeed on a new connection.
    Transient(String),
    /// The server refused a request for good, or answered it wrongly.
    Rejected(String),
    /// The two sides cannot understand or trust each other.
    Incompatible(recipe_client::Error),
}

pub(crate) struct Worker {
    shared: Rc<Shared>,
    /// Picks the address. It moves on when that address cannot be reached.
    turn: usize,
    connection: Option<Connection>,
    rng: SmallRng,
    batch: Vec<Request>,
    scratch_value: Vec<u8>,
}

impl Worker {
    pub(crate) async fn connect(shared: Rc<Shared>, index: usize) -> Result<Self, Error> {
        Ok(Self {
            connection: Some(shared.connect(index).await?),
            shared,
            turn: index,
            rng: SmallRng::seed_from_u64(index as u64),
            batch: Vec::new(),
            scratch_value: Vec::new(),
        })
    }

    /// Stores keys until none is left to claim. A batch is retried for as long as the timeout.
    pub(crate) async fn preload(mut self, bar: ProgressBar) -> Result<Self, Error> {
        while let Some(keys) = self.shared.claim_keys() {
            self.batch.clear();
            self.batch.extend(keys.map(|number| Request::Set(Key::new(number))));
            let deadline = Instant::now() + self.shared.options.timeout;
            while let Err(setback) = self.run_batch().await {
                match setback {
                    Setback::Transient(_) if Instant::now() < deadline => {}
                    Setback::Transient(cause) | Setback::Rejected(cause) => {
                        return Err(Error::Preload { cause });
                    }
                    Setback::Incompatible(error) => return Err(error.into()),
                }
            }
            bar.inc(self.batch.len() as u64);
        }
        Ok(self)
    }

    /// Sends batch after batch, whatever goes wrong, until it is told to stop.
    pub(crate) async fn generate_load(mut self) {
        while !self.shared.stopping.get() {
            let draw = |_| self.shared.workload.draw(&mut self.rng);
            self.batch.clear();
            self.batch.extend((0..self.shared.options.pipeline).map(draw));
            let _already_counted = self.run_batch().await;
        }
    }

    async fn run_batch(&mut self) -> Result<(), Setback> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.reconnect().await?,
        };
        self.queue_batch(&mut connection);
        let outcome = self.collect_replies(&mut connection).await;
        // A replica closes the connection after a transient error, so the next batch would be lost.
        let closing = matches!(outcome, Err(Setback::Transient(_)));
        if connection.is_idle() && !closing {
            self.connection = Some(connection);
        }
        outcome
    }

    async fn reconnect(&mut self) -> Result<Connection, Setback> {
        sleep(RECONNECT_PAUSE).await;
        match self.shared.connect(self.turn).await {
            Ok(connection) => {
                self.shared.tally.borrow_mut().failures.reconnects += 1;
                Ok(connection)
            }
            Err(error) => {
                self.turn += 1;
                Err(self.lose(0, error))
            }
        }
    }

    fn queue_batch(&mut self, connection: &mut Connection) {
        for &request in &self.batch {
            match request {
                Request::Get(key) => connection.queue(&[b"GET", &key.name()]),
                Request::Set(key) => {
                    let values = &self.shared.workload.values;
                    values.write(key, self.rng.next_u32(), &mut self.scratch_value);
                    connection.queue(&[b"SET", &key.name(), &self.scratch_value]);
                }
            }
        }
    }

    /// Sends the queued batch, and tallies each of its requests exactly once.
    async fn collect_replies(&self, connection: &mut Connection) -> Result<(), Setback> {
        let sent_at = Instant::now();
        let deadline = sent_at + self.shared.options.timeout;
        let mut unanswered = &self.batch[..];
        let mut setback = None;
        while !unanswered.is_empty() {
            let received = match timeout_at(deadline, connection.exchange()).await {
                Ok(received) => received,
                Err(_) => Err(recipe_client::Error::Timeout {
                    address: self.shared.address(self.turn).to_owned(),
                    waited: self.shared.options.timeout,
                }),
            };
            let checked = received.and_then(|()| {
                self.check_received(connection, &mut unanswered, sent_at.elapsed(), &mut setback)
            });
            if let Err(error) = checked {
                let loss = self.lose(unanswered.len(), error);
                return Err(setback.unwrap_or(loss));
            }
        }
        match setback {
            Some(setback) => Err(setback),
            None if connection.is_idle() => Ok(()),
            None => Err(self.blame(format!(
                "{} sent a reply that nothing had asked for",
                self.shared.address(self.turn)
            ))),
        }
    }

    /// Checks the replies that have arrived. They came in one read, so they share one `latency`.
    fn check_received(
        &self,
        connection: &mut Connection,
        unanswered: &mut &[Request],
        latency: Duration,
        setback: &mut Option<Setback>,
    ) -> Result<(), recipe_client::Error> {
        let mut correct = 0;
        let outcome = loop {
            let reply = match connection.next_frame() {
                Ok(Some(reply)) => reply,
                other => break other.map(drop),
            };
            let Some(&request) = unanswered.split_off_first() else {
                break Ok(());
            };
            if self.shared.workload.accepts(request, reply) {
                correct += 1;
                continue;
            }
            setback.get_or_insert(self.reject(request, reply));
            if matches!(reply, Frame::Array(1..)) {
                // Its elements would be mistaken for the replies that follow.
                break Err(recipe_client::Error::OutOfStep {
                    address: self.shared.address(self.turn).to_owned(),
                });
            }
        };
        self.shared.tally.borrow_mut().add_correct(correct, latency);
        outcome
    }

    /// Counts a reply that is not the right one, as an error if that is what it says it is.
    #[cold]
    fn reject(&self, request: Request, reply: Frame<'_>) -> Setback {
        let address = self.shared.address(self.turn);
        let cause = format!("{address} answered {request} with {}", quote(reply));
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

    /// Counts the requests that will never be answered.
    fn lose(&self, requests: usize, error: recipe_client::Error) -> Setback {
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
            let failures = &mut self.shared.tally.borrow_mut().failures;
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
