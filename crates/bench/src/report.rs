//! What a benchmark found, for people and as JSON.

use std::fmt;

use indicatif::HumanCount;
use serde::Serialize;

use crate::{Options, Spread};

/// The results of one benchmark, with the settings that produced them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The servers that were measured.
    pub addresses: Vec<String>,
    /// Whether the connections used TLS.
    pub tls: bool,
    /// The workload and the schedule.
    pub options: Options,
    /// Correct replies in all measured runs together.
    pub operations: u64,
    /// Correct replies a second.
    pub throughput: Spread,
    /// Over all measured runs; `None` if they had no correct reply.
    pub latency: Option<Latency>,
    /// How the percentiles varied from run to run.
    pub latency_spread: Option<LatencySpread>,
    /// The servers' CPU time for each correct reply, if the benchmark started them.
    pub server_cpu_us: Option<Spread>,
    /// The same for the load generator.
    pub generator_cpu_us: Option<Spread>,
    /// At a fixed rate, the requests that were due by the end but had not been sent.
    pub backlog: u64,
    /// Over the whole benchmark, preload and warm-up included.
    #[serde(flatten)]
    pub failures: Failures,
}

/// Each run's percentiles, in microseconds.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LatencySpread {
    /// The medians.
    pub p50_us: Spread,
    /// The 99th percentiles.
    pub p99_us: Spread,
    /// The 99.9th percentiles.
    pub p999_us: Spread,
}

/// The time until a request's correct reply is read, in microseconds.
///
/// In a closed loop it counts from the sending of the batch, so a stall delays only the requests
/// that are in flight during it. At a fixed rate it counts from when the request was due.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Latency {
    /// The median.
    pub p50_us: f64,
    /// The 99th percentile.
    pub p99_us: f64,
    /// The 99.9th percentile.
    pub p999_us: f64,
    /// The slowest request.
    pub max_us: f64,
}

/// The requests that count as neither throughput nor latency.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Failures {
    /// Requests that got an error reply, or no reply at all.
    pub errors: u64,
    /// Replies that a correct server could not have given.
    pub wrong_replies: u64,
    /// Connections that were opened to replace a lost one.
    pub reconnects: u64,
    /// The first error, described.
    pub first_error: Option<String>,
    /// The first wrong reply, described.
    pub first_wrong_reply: Option<String>,
}

impl Report {
    /// Whether there were no errors and no wrong replies.
    pub fn is_clean(&self) -> bool {
        self.failures.errors == 0 && self.failures.wrong_replies == 0
    }
}

impl LatencySpread {
    pub(crate) fn of(runs: &[Latency]) -> Option<Self> {
        let spread = |percentile: fn(&Latency) -> f64| Spread::of(runs.iter().map(percentile));
        Some(Self {
            p50_us: spread(|run| run.p50_us)?,
            p99_us: spread(|run| run.p99_us)?,
            p999_us: spread(|run| run.p999_us)?,
        })
    }
}

impl Failures {
    pub(crate) fn add_errors(&mut self, count: u64, describe: impl FnOnce() -> String) {
        self.errors += count;
        self.first_error.get_or_insert_with(describe);
    }

    pub(crate) fn add_wrong_reply(&mut self, describe: impl FnOnce() -> String) {
        self.wrong_replies += 1;
        self.first_wrong_reply.get_or_insert_with(describe);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = &self.options;
        let transport = if self.tls { "TLS" } else { "plain TCP" };
        writeln!(f, "target      {} ({transport})", self.addresses.join(", "))?;
        writeln!(
            f,
            "workload    {}% reads, keys {}, Zipfian {}, values {} B",
            options.reads,
            HumanCount(options.keys as u64),
            options.zipf,
            HumanCount(options.value_size as u64),
        )?;
        writeln!(
            f,
            "load        connections {}, pipeline {}, warm-up {:?}, runs {} x {:?}",
            options.connections, options.pipeline, options.warmup, options.runs, options.duration,
        )?;
        if let Some(rate) = options.rate {
            writeln!(f, "rate        {rate} ops/s, backlog {}", HumanCount(self.backlog))?;
        }
        writeln!(f, "throughput  {}", describe_throughput(&self.throughput))?;
        match &self.latency {
            Some(latency) => writeln!(f, "latency     {latency}")?,
            None => writeln!(f, "latency     unknown: no correct reply during the runs")?,
        }
        if let Some(cpu) = &self.generator_cpu_us {
            writeln!(f, "generator   {:.2} µs of CPU an operation", cpu.median)?;
        }
        let failures = &self.failures;
        write!(
            f,
            "failures    errors {}, wrong replies {}, reconnects {}",
            HumanCount(failures.errors),
            HumanCount(failures.wrong_replies),
            HumanCount(failures.reconnects),
        )?;
        if let Some(error) = &failures.first_error {
            write!(f, "\n            first error: {error}")?;
        }
        if let Some(reply) = &failures.first_wrong_reply {
            write!(f, "\n            first wrong reply: {reply}")?;
        }
        Ok(())
    }
}

fn describe_throughput(throughput: &Spread) -> String {
    let [median, min, max] = [throughput.median, throughput.min, throughput.max]
        .map(|rate| HumanCount(rate.round() as u64));
    match throughput.runs.len() {
        1 => format!("{median} ops/s"),
        runs => format!("{median} ops/s (median of {runs} runs, from {min} to {max})"),
    }
}

impl fmt::Display for Latency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [p50, p99, p999, max] =
            [self.p50_us, self.p99_us, self.p999_us, self.max_us].map(|micros| micros / 1000.0);
        write!(f, "p50 {p50:.3} ms, p99 {p99:.3} ms, p99.9 {p999:.3} ms, max {max:.3} ms")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_figure_is_the_median() {
        let describe = |runs: &[f64]| describe_throughput(&Spread::of(runs.to_vec()).unwrap());
        assert_eq!(describe(&[5.0]), "5 ops/s");
        assert!(describe(&[8.0, 1.0, 2.0, 4.0]).starts_with("3 ops/s"));
        assert_eq!(
            describe(&[9e6, 1e3, 2e3]),
            "2,000 ops/s (median of 3 runs, from 1,000 to 9,000,000)"
        );
    }
}
