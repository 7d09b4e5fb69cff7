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
pub(crate) const MILLISECOND: Duration = Duration::from_millis(1);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// The servers to measure.
#[derive(Clone, Debug)]
pub struct Target {
    /// Each as `host:port`. Connections are dealt to them in turn.
    pub addresses: Vec<String>,
    /// For mutual TLS; `None` means plain TCP.
    pub credentials: Option<Credentials>,
    /// What they speak.
    pub api: Api,
}

/// What a target's servers speak.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// Redis's `GET` and `SET`.
    Resp,
    /// etcd's gRPC calls `Range`, which is linearizable, and `Put`.
    Etcd,
}

/// One YCSB workload, its load and its schedule. The defaults are the reference workload.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Options {
    /// The percentage of requests that are reads.
    pub reads: f64,
    /// The number of keys, all of them preloaded.
    pub keys: usize,
    /// The size of each value in bytes.
    pub value_size: usize,
    /// The skew of the keys' popularity; 0 is uniform.
    pub zipf: f64,
    /// The number of connections, spread over the servers.
    pub connections: usize,
    /// The most requests that a connection sends before it waits for their replies.
    pub pipeline: usize,
    /// Requests a second over all connections; `None` means a closed loop.
    pub rate: Option<f64>,
    /// The length of each measured run.
    #[serde(rename = "duration_s", serialize_with = "as_seconds")]
    pub duration: Duration,
    /// The length of the unmeasured load before the first run.
    #[serde(rename = "warmup_s", serialize_with = "as_seconds")]
    pub warmup: Duration,
    /// The number of measured runs.
    pub runs: usize,
    /// The time after which an unanswered request counts as an error.
    #[serde(rename = "timeout_s", serialize_with = "as_seconds")]
    pub timeout: Duration,
}

pub(crate) const REFERENCE: Options = Options {
    reads: 90.0,
    keys: 10_000,
    value_size: 256,
    zipf: 0.99,
    connections: 16,
    pipeline: 128,
    rate: None,
    duration: Duration::from_secs(3),
    warmup: Duration::from_secs(2),
    runs: 3,
    timeout: Duration::from_secs(10),
};

impl Default for Options {
    fn default() -> Self {
        REFERENCE
    }
}

impl Options {
    /// Whether `other` asks the same of a system, though perhaps with another concurrency.
    pub(crate) fn is_same_work(&self, other: &Self) -> bool {
        self.is_same_data(other) && (self.reads, self.rate) == (other.reads, other.rate)
    }

    /// Whether `other` draws on the same keys and values in the same way.
    pub(crate) fn is_same_data(&self, other: &Self) -> bool {
        (self.keys, self.value_size, self.zipf) == (other.keys, other.value_size, other.zipf)
    }

    /// Refuses a value that is out of range, by name. [`run`](crate::run) does this first.
    pub fn validate(&self) -> Result<(), Error> {
        within("--reads", self.reads, 0.0..=100.0)?;
        within("--keys", self.keys, 1..=MAX_KEYS)?;
        let value_sizes = MIN_VALUE_BYTES..=MAX_VALUE_BYTES;
        within("--value-size", self.value_size, value_sizes)?;
        within("--zipf", self.zipf, 0.0..=10.0)?;
        within("--connections", self.connections, 1..=10_000)?;
        within("--pipeline", self.pipeline, 1..=65_536)?;
        self.rate.map_or(Ok(()), |rate| within("--rate", rate, 1.0..=1e9))?;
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

fn as_seconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}
