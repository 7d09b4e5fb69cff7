//! A benchmark from start to end: connect, preload, warm up, measure.

use std::{panic, rc::Rc, time::Duration};

use indicatif::HumanCount;
use tokio::{
    task::{JoinSet, LocalSet},
    time::{Instant, sleep_until},
};

use crate::{
    Error, Options, Report, Target, Throughput, progress,
    worker::{Shared, Worker},
};

/// More at once could overflow a server's accept queue, or outwait the handshake's time limit.
const CONCURRENT_HANDSHAKES: usize = 16;

/// Runs the benchmark on the calling thread, which must not be inside an async runtime.
///
/// It fails if the options are out of range, or if a server cannot be reached or preloaded. After
/// that it always ends with a report, however the servers behave: a lost connection is opened
/// again, to the next address if its own is down, and no request waits beyond the timeout.
pub fn run(target: &Target, options: &Options) -> Result<Report, Error> {
    options.validate()?;
    if target.addresses.is_empty() {
        return Err(Error::NoAddress);
    }
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Error::Runtime)?;
    let shared = Rc::new(Shared::new(target, options));
    let report = LocalSet::new().block_on(&runtime, async {
        let workers = connect(&shared).await?;
        let workers = preload(&shared, workers).await?;
        Ok(measure(&shared, workers).await)
    });
    // Dropping the runtime would wait for a name look-up that has already timed out.
    runtime.shutdown_background();
    report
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

async fn measure(shared: &Shared, workers: Vec<Worker>) -> Report {
    let options = &shared.options;
    let mut load = JoinSet::new();
    for worker in workers {
        load.spawn_local(worker.generate_load());
    }

    watch(shared, "warm up", options.warmup).await;
    shared.tally.borrow_mut().start_measuring();
    let mut rates = Vec::with_capacity(options.runs);
    for run in 1..=options.runs {
        let phase = format!("run {run}/{}", options.runs);
        rates.push(watch(shared, &phase, options.duration).await);
    }
    let operations = shared.tally.borrow().correct();
    let latency = shared.tally.borrow().latency();

    // The requests in flight are too late to count as throughput, but can still fail. Without
    // waiting for them, a server that fell silent near the end would pass as clean.
    shared.stopping.set(true);
    load.join_all().await;

    Report {
        addresses: shared.target.addresses.clone(),
        tls: shared.target.credentials.is_some(),
        options: options.clone(),
        operations,
        throughput: Throughput::of(rates),
        latency,
        failures: shared.tally.borrow().failures.clone(),
    }
}

/// Lets the load run for `duration`, and returns the correct replies a second in that time.
async fn watch(shared: &Shared, phase: &str, duration: Duration) -> f64 {
    let bar = progress::bar(phase, duration.as_millis() as u64);
    let correct_before = shared.tally.borrow().correct();
    let start = Instant::now();
    let (mut elapsed, mut rate) = (Duration::ZERO, 0.0);
    while elapsed < duration {
        sleep_until(start + duration.min(elapsed + progress::TICK)).await;
        elapsed = start.elapsed();
        let correct = shared.tally.borrow().correct() - correct_before;
        rate = correct as f64 / elapsed.as_secs_f64();
        bar.set_message(format!("{} ops/s", HumanCount(rate as u64)));
        bar.set_position(elapsed.as_millis() as u64);
    }
    rate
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
