//! One connection's share of the load.

use std::{rc::Rc, time::Duration};

use indicatif::ProgressBar;
use rand::{SeedableRng, rngs::SmallRng};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    Error,
    ledger::{Ledger, Setback},
    pace::{Due, Pace},
    record::Key,
    shared::Shared,
    wire::Wire,
    workload::Request,
};

/// Keeps the generator from spinning on a server that is down or refuses everything.
const RECONNECT_PAUSE: Duration = Duration::from_millis(20);

pub(crate) struct Worker {
    shared: Rc<Shared>,
    /// Picks the address. It moves on when that address cannot be reached.
    turn: usize,
    wire: Option<Wire>,
    /// `None` in a closed loop.
    pace: Option<Pace>,
    rng: SmallRng,
    batch: Vec<Request>,
}

impl Worker {
    pub(crate) async fn connect(shared: Rc<Shared>, index: usize) -> Result<Self, Error> {
        let options = &shared.options;
        let pace = options.rate.map(|rate| Pace::new(rate, index, options.connections));
        Ok(Self {
            wire: Some(shared.connect(index).await?),
            pace: pace.transpose().map_err(Error::Runtime)?,
            shared,
            turn: index,
            rng: SmallRng::seed_from_u64(index as u64),
            batch: Vec::new(),
        })
    }

    /// Stores keys until none is left to claim. A batch is retried for as long as the timeout.
    pub(crate) async fn preload(mut self, bar: ProgressBar) -> Result<Self, Error> {
        while let Some(keys) = self.shared.claim_keys() {
            self.batch.clear();
            self.batch.extend(keys.map(|number| Request::Set(Key::new(number))));
            let deadline = Instant::now() + self.shared.options.timeout;
            while let Err(setback) = self.run_batch(None).await {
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

    /// Sends batch after batch from `start` on, whatever goes wrong, until it is told to stop.
    pub(crate) async fn generate_load(mut self, start: Instant) {
        let pipeline = self.shared.options.pipeline;
        while !self.shared.stopping.get() {
            let (count, due) = match &mut self.pace {
                None => (pipeline, None),
                Some(pace) => match pace.take_due(start, pipeline).await {
                    Some((count, due)) => (count, Some(due)),
                    None => continue,
                },
            };
            let draw = |_| self.shared.workload.draw(&mut self.rng);
            self.batch.clear();
            self.batch.extend((0..count).map(draw));
            let _already_counted = self.run_batch(due).await;
        }
        self.shared.tally.borrow_mut().backlog += self.pace.map_or(0, |pace| pace.backlog(start));
    }

    async fn run_batch(&mut self, due: Option<Due>) -> Result<(), Setback> {
        let mut wire = match self.wire.take() {
            Some(wire) => wire,
            // At a fixed rate the batch has had its turn, and must not vanish uncounted.
            None => self.reconnect(due.map_or(0, |_| self.batch.len())).await?,
        };
        let (address, waited) = (self.shared.address(self.turn), self.shared.options.timeout);
        let mut ledger =
            Ledger::new(&self.shared, address, &self.batch, due.unwrap_or_else(Due::now));
        let ended = timeout(waited, wire.exchange(&mut ledger, &mut self.rng)).await;
        let ended = ended.unwrap_or_else(|_| {
            Err(recipe_client::Error::Timeout { address: address.to_owned(), waited })
        });
        let is_reusable = ended.is_ok() && wire.is_idle();
        let outcome = ledger.close(ended, is_reusable);
        // A replica closes the connection after a transient error, so the next batch would be lost.
        if is_reusable && !matches!(outcome, Err(Setback::Transient(_))) {
            self.wire = Some(wire);
        }
        outcome
    }

    async fn reconnect(&mut self, requests_at_stake: usize) -> Result<Wire, Setback> {
        sleep(RECONNECT_PAUSE).await;
        match self.shared.connect(self.turn).await {
            Ok(wire) => {
                self.shared.tally.borrow_mut().failures.reconnects += 1;
                Ok(wire)
            }
            Err(error) => {
                self.turn += 1;
                Err(Setback::of_loss(&self.shared, requests_at_stake, error))
            }
        }
    }
}
