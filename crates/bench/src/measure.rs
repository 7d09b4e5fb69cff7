//! One workload's figures: a warm-up, then several runs back to back.

use crate::{
    Error, LatencySpread, Options, Report, Spread, Target,
    cpu::Processes,
    load::{Load, watch},
    tally::Latencies,
};

/// Runs the benchmark on the calling thread, which must not be inside an async runtime.
///
/// It fails if the options are out of range, or if a server cannot be reached or preloaded. After
/// that it always ends with a report, however the servers behave: a lost connection is opened
/// again, to the next address if its own is down, and no request waits beyond the timeout.
pub fn run(target: &Target, options: &Options) -> Result<Report, Error> {
    measure(Load { target, options, preloads: true }, &Processes::default())
}

pub(crate) fn measure(load: Load<'_>, processes: &Processes) -> Result<Report, Error> {
    let Load { target, options, .. } = load;
    let mut all_runs = Latencies::new();
    let (mut rates, mut percentiles, mut cpu_us) =
        (Vec::new(), Vec::new(), [Vec::new(), Vec::new()]);
    let ((), tally) = load.during(async |shared| {
        watch(shared, "warm up", options.warmup).await;
        for run in 1..=options.runs {
            let before = processes.used_us();
            let phase = format!("run {run}/{}", options.runs);
            let (latencies, rate) = watch(shared, &phase, options.duration).await;
            for (runs, before, after) in itertools::izip!(&mut cpu_us, before, processes.used_us())
            {
                let used = after.zip(before).filter(|_| latencies.count() > 0);
                runs.extend(
                    used.map(|(after, before)| (after - before) / latencies.count() as f64),
                );
            }
            rates.push(rate);
            percentiles.extend(latencies.percentiles());
            all_runs.add(&latencies);
        }
    })?;
    let [server_cpu_us, generator_cpu_us] = cpu_us.map(Spread::of);
    Ok(Report {
        addresses: target.addresses.clone(),
        tls: target.credentials.is_some(),
        options: options.clone(),
        operations: all_runs.count(),
        throughput: Spread::of(rates).expect("valid options have a run"),
        latency: all_runs.percentiles(),
        latency_spread: LatencySpread::of(&percentiles),
        server_cpu_us,
        generator_cpu_us,
        backlog: tally.backlog,
        failures: tally.failures,
    })
}
