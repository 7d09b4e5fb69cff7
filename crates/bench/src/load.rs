//! Putting load on a target while something watches: connect, preload, generate, stop.

use std::{panic, rc::Rc, time::Duration};

use indicatif::HumanCount;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::{
    task::{JoinSet, LocalSet},
    time::{Instant, sleep_until},
};

use crate::{
    Error, Options, Target, progress,
    shared::Shared,
    tally::{Latencies, Tally},
    worker::Worker,
};

/// More at once could overflow a server's accept queue, or outwait the handshake's time limit.
const CONCURRENT_HANDSHAKES: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct Load<'a> {
    pub(crate) target: &'a Target,
    pub(crate) options: &'a Options,
    /// False if the target already holds these keys, with values of this size.
    pub(crate) preloads: bool,
}

impl Load<'_> {
    /// Keeps the load up until `observer` returns, and gives its result with the final tally.
    pub(crate) fn during<T>(
        self,
        observer: impl AsyncFnOnce(&Shared) -> T,
    ) -> Result<(T, Tally), Error> {
        self.options.validate()?;
        if self.target.addresses.is_empty() {
            return Err(Error::NoAddress);
        }
        allow_many_connections();
        let shared = Rc::new(Shared::new(self.target, self.options));
        block_on(async {
            let mut workers = connect(&shared).await?;
            if self.preloads {
                workers = preload(&shared, workers).await?;
                shared.tally.borrow_mut().take_latencies();
            }
            let (mut tasks, start) = (JoinSet::new(), Instant::now());
            for worker in workers {
                tasks.spawn_local(worker.generate_load(start));
            }
            let observed = observer(&shared).await;
            // The requests in flight are too late to count as throughput, but can still fail.
            // Without waiting for them, a server that fell silent near the end would pass as clean.
            shared.stopping.set(true);
            tasks.join_all().await;
            Ok((observed, shared.tally.replace(Tally::new())))
        })?
    }
}

/// Lets the load run for `duration`, and returns that time's correct replies and their rate.
pub(crate) async fn watch(shared: &Shared, phase: &str, duration: Duration) -> (Latencies, f64) {
    let bar = progress::bar(phase, duration.as_millis() as u64);
    let start = Instant::now();
    let (mut elapsed, mut rate) = (Duration::ZERO, 0.0);
    while elapsed < duration {
        sleep_until(start + duration.min(elapsed + progress::TICK)).await;
        elapsed = start.elapsed();
        rate = shared.tally.borrow().correct() as f64 / elapsed.as_secs_f64();
        bar.set_message(format!("{} ops/s", HumanCount(rate as u64)));
        bar.set_position(elapsed.as_millis() as u64);
    }
    (shared.tally.borrow_mut().take_latencies(), rate)
}

pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> Result<T, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(Error::Runtime)?;
    let outcome = LocalSet::new().block_on(&runtime, work);
    // Dropping the runtime would wait for a name look-up that has already timed out.
    runtime.shutdown_background();
    Ok(outcome)
}

/// Where this is refused, the old limit stands and a connection reports it.
fn allow_many_connections() {
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    let _ = setrlimit(Resource::Nofile, files);
}

async fn connect(shared: &Rc<Shared>) -> Result<Vec<Worker>, Error> {
    let connections = shared.options.connections;
    let bar = progress::bar("connect", connections as u64);
    let mut workers = Vec::with_capacity(connections);
    while workers.len() < connections {
        let wave = (workers.len()..connections).take(CONCURRENT_HANDSHAKES);
        workers.extend(all(wave.map(|index| Worker::connect(shared.clone(), index))).await?);
        bar.set_position(workers.len() as u64);
    }
    Ok(workers)
}

async fn preload(shared: &Shared, workers: Vec<Worker>) -> Result<Vec<Worker>, Error> {
    let bar = progress::bar("preload", shared.options.keys as u64);
    all(workers.into_iter().map(|w| w.preload(bar.clone()))).await
}

/// Runs the `steps` concurrently. The first to fail cancels the others.
async fn all(
    steps: impl Iterator<Item = impl Future<Output = Result<Worker, Error>> + 'static>,
) -> Result<Vec<Worker>, Error> {
    let mut tasks = JoinSet::new();
    for step in steps {
        tasks.spawn_local(step);
    }
    let mut workers = Vec::with_capacity(tasks.len());
    while let Some(joined) = tasks.join_next().await {
        workers.push(joined.unwrap_or_else(|error| panic::resume_unwind(error.into_panic()))?);
    }
    Ok(workers)
}
