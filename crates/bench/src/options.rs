//! What to measure, and how.

use std::{fmt::Debug, ops::RangeInclusive, time::Duration};

use recipe_client::Credentials;
use serde::{Serialize, Serializer};

use crate::{Error, record::MIN_VALUE_BYTES};

/// The sampling table takes about 12 bytes a key.
const MAX_KEYS: usize = 50_000_000;
const MAX_VALUE_BYTES: usize = 64 << 20;
const MAX_DATA_BYTES: u64 = 64 << 30;
const MAX_IN_FLIGHT: u64 = 1 << 20;
const MAX_IN_FLIGHT_BYTES: u64 = 2 << 30;
const MILLISECOND: Duration = Duration::from_millis(1);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// The servers to measure.
#[derive(Clone, Debug)]
pub struct Target {
    /// Each as `host:port`. Connections are dealt to them in turn.
    pub addresses: Vec<String>,
    /// For mutual TLS; `None` means plain TCP.
    pub credentials: Option<Credentials>,
}

/// Measure throughput and latency under a YCSB workload. The defaults are the reference workload.
#[derive(Clone, Debug, PartialEq, Serialize, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Share of requests that are GETs; the rest are SETs
    #[arg(long, value_name = "PERCENT", default_value_t = REFERENCE.reads)]
    #[arg(allow_negative_numbers = true)]
    pub reads: f64,

    /// Number of keys, all of them preloaded
    #[arg(long, value_name = "COUNT", default_value_t = REFERENCE.keys)]
    #[arg(allow_negative_numbers = true)]
    pub keys: usize,

    /// Size of each value
    #[arg(long, value_name = "BYTES", default_value_t = REFERENCE.value_size)]
    #[arg(allow_negative_numbers = true)]
    pub value_size: usize,

    /// Skew of the keys' popularity; 0 is uniform
    #[arg(long, value_name = "EXPONENT", default_value_t = REFERENCE.zipf)]
    #[arg(allow_negative_numbers = true)]
    pub zipf: f64,

    /// Number of connections, spread over the servers
    #[arg(long, value_name = "COUNT", default_value_t = REFERENCE.connections)]
    #[arg(allow_negative_numbers = true)]
    pub connections: usize,

    /// Requests that a connection sends before it waits for their replies
    #[arg(long, value_name = "COUNT", default_value_t = REFERENCE.pipeline)]
    #[arg(allow_negative_numbers = true)]
    pub pipeline: usize,

    /// Length of each measured run
    #[arg(long, value_name = "SECONDS", default_value = "3", value_parser = parse_seconds)]
    #[arg(allow_negative_numbers = true)]
    #[serde(rename = "duration_s", serialize_with = "as_seconds")]
    pub duration: Duration,

    /// Length of the unmeasured load before the first run
    #[arg(long, value_name = "SECONDS", default_value = "2", value_parser = parse_seconds)]
    #[arg(allow_negative_numbers = true)]
    #[serde(rename = "warmup_s", serialize_with = "as_seconds")]
    pub warmup: Duration,

    /// Number of measured runs; the figure is their median
    #[arg(long, value_name = "COUNT", default_value_t = REFERENCE.runs)]
    #[arg(allow_negative_numbers = true)]
    pub runs: usize,

    /// Time after which an unanswered request counts as an error
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = parse_seconds)]
    #[arg(allow_negative_numbers = true)]
    #[serde(rename = "timeout_s", serialize_with = "as_seconds")]
    pub timeout: Duration,

    /// Print the report as JSON
    #[arg(long)]
    #[serde(skip)]
    pub json: bool,
}

const REFERENCE: Options = Options {
    reads: 90.0,
    keys: 10_000,
    value_size: 256,
    zipf: 0.99,
    connections: 16,
    pipeline: 128,
    duration: Duration::from_secs(3),
    warmup: Duration::from_secs(2),
    runs: 3,
    timeout: Duration::from_secs(10),
    json: false,
};

impl Default for Options {
    fn default() -> Self {
        REFERENCE
    }
}

impl Options {
    /// Refuses a value that is out of range, by name. [`run`](crate::run) does this first.
    pub fn validate(&self) -> Result<(), Error> {
        within("--reads", self.reads, 0.0..=100.0)?;
        within("--keys", self.keys, 1..=MAX_KEYS)?;
        let value_sizes = MIN_VALUE_BYTES..=MAX_VALUE_BYTES;
        within("--value-size", self.value_size, value_sizes)?;
        within("--zipf", self.zipf, 0.0..=10.0)?;
        within("--connections", self.connections, 1..=10_000)?;
        within("--pipeline", self.pipeline, 1..=65_536)?;
        within("--duration", self.duration, MILLISECOND..=DAY)?;
        within("--warmup", self.warmup, Duration::ZERO..=DAY)?;
        within("--runs", self.runs, 1..=1_000)?;
        within("--timeout", self.timeout, MILLISECOND..=DAY)?;

        let in_flight = self.connections as u64 * self.pipeline as u64;
        let value_bytes = self.value_size as u64;
        at_most("--connections times --pipeline", in_flight, MAX_IN_FLIGHT)?;
        at_most(
            "--connections times --pipeline times --value-size",
            in_flight * value_bytes,
            MAX_IN_FLIGHT_BYTES,
        )?;
        at_most("--keys times --value-size", self.keys as u64 * value_bytes, MAX_DATA_BYTES)
    }
}

fn within<T: PartialOrd + Debug>(
    flag: &'static str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), Error> {
    if range.contains(&value) {
        return Ok(());
    }
    let (least, most) = range.into_inner();
    let advice = format!("give a value from {least:?} to {most:?}, not {value:?}");
    Err(Error::Option { flag, advice })
}

fn at_most(flag: &'static str, product: u64, most: u64) -> Result<(), Error> {
    if product <= most {
        return Ok(());
    }
    let advice = format!("lower one of them to bring {product} down to {most} or less");
    Err(Error::Option { flag, advice })
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let (number, per_second) = match text.strip_suffix("ms") {
        Some(number) => (number, 1000.0),
        None => (text.strip_suffix('s').unwrap_or(text), 1.0),
    };
    let number = number.parse::<f64>().ok();
    number
        .and_then(|number| Duration::try_from_secs_f64(number / per_second).ok())
        .ok_or("write a time such as 3, 0.5, 10s or 250ms")
}

fn as_seconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        options: Options,
    }

    fn parse(line: &str) -> Result<Options, String> {
        let words = ["bench"].into_iter().chain(line.split_whitespace());
        let Command { options } = Command::try_parse_from(words).map_err(|e| e.to_string())?;
        options.validate().map_err(|e| e.to_string())?;
        Ok(options)
    }

    #[test]
    fn no_flags_mean_the_reference_workload() {
        assert_eq!(parse(""), Ok(Options::default()));
    }

    #[test]
    fn times_take_an_optional_unit() {
        for time in ["0.25", "0.25s", "250ms"] {
            let options = parse(&format!("--duration {time}")).unwrap();
            assert_eq!(options.duration, Duration::from_millis(250));
        }
    }

    #[test]
    fn large_but_sensible_workloads_are_accepted() {
        for line in ["--keys 10000000", "--value-size 1048576", "--connections 1000"] {
            assert!(parse(line).is_ok(), "{line}");
        }
    }

    #[test]
    fn bad_values_are_refused_by_name() {
        for line in [
            "--reads 101",
            "--reads -1",
            "--reads NaN",
            "--keys 0",
            "--keys -5",
            "--keys 18446744073709551615",
            "--value-size 15",
            "--value-size 99999999999",
            "--zipf inf",
            "--connections 0",
            "--pipeline 0",
            "--duration 0",
            "--duration 1e300",
            "--warmup -1",
            "--warmup soon",
            "--runs 0",
            "--timeout 0",
            "--pipeline 65536 --connections 10000",
            "--value-size 4000000 --keys 1",
            "--keys 50000000 --value-size 65536",
        ] {
            let flag = line.split(' ').next().unwrap();
            let message = parse(line).unwrap_err();
            assert!(message.contains(flag), "{line}: {message}");
        }
    }
}
