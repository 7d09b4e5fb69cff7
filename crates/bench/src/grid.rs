//! Lists of settings from the command line, and the workloads that they combine into.

use std::time::Duration;

use itertools::iproduct;

use crate::{Error, Options, options::REFERENCE};

/// The mixes of the Recipe paper.
const COMPARED_READS: [f64; 5] = [50.0, 75.0, 90.0, 95.0, 99.0];
/// Over the reference's 16 connections, these keep 64, 512 and 2,048 requests in flight.
const COMPARED_PIPELINES: [usize; 3] = [4, 32, 128];

/// Every combination of its lists is a workload. An empty list takes the reference's value.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Workloads (a,b,c runs each)")]
pub struct Grid {
    /// Share of requests that are reads; the rest are writes [default: 90]
    #[arg(long, value_name = "PERCENT", value_delimiter = ',', allow_negative_numbers = true)]
    reads: Vec<f64>,
    /// Number of keys, all of them preloaded [default: 10000]
    #[arg(long, value_name = "COUNT", value_delimiter = ',', allow_negative_numbers = true)]
    keys: Vec<usize>,
    /// Size of each value [default: 256]
    #[arg(long, value_name = "BYTES", value_delimiter = ',', allow_negative_numbers = true)]
    value_size: Vec<usize>,
    /// Skew of the keys' popularity; 0 is uniform [default: 0.99]
    #[arg(long, value_name = "EXPONENT", value_delimiter = ',', allow_negative_numbers = true)]
    zipf: Vec<f64>,
    /// Number of connections, spread over the servers [default: 16]
    #[arg(long, value_name = "COUNT", value_delimiter = ',', allow_negative_numbers = true)]
    connections: Vec<usize>,
    /// Requests that a connection sends before it waits for their replies [default: 128]
    #[arg(long, value_name = "COUNT", value_delimiter = ',', allow_negative_numbers = true)]
    pipeline: Vec<usize>,
    /// Requests a second, timed from when each was due [default: a closed loop]
    #[arg(long, value_name = "COUNT", value_delimiter = ',', allow_negative_numbers = true)]
    rate: Vec<f64>,
    #[command(flatten)]
    schedule: Schedule,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Schedule")]
struct Schedule {
    /// Length of each measured run
    #[arg(long, value_name = "SECONDS", default_value = "3", value_parser = parse_seconds)]
    #[arg(allow_negative_numbers = true)]
    duration: Duration,
    /// Length of the unmeasured load before the first run
    #[arg(long, value_name = "SECONDS", default_value = "2", value_parser = parse_seconds)]
    #[arg(allow_negative_numbers = true)]
    warmup: Duration,
    /// Number of measured runs; the figure is their median
    #[arg(long, value_name = "COUNT", default_value_t = REFERENCE.runs)]
    #[arg(allow_negative_numbers = true)]
    runs: usize,
    /// Time after which an unanswered request counts as an error
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = parse_seconds)]
    #[arg(allow_negative_numbers = true)]
    timeout: Duration,
}

impl Grid {
    /// Fills in the mixes and the concurrencies of the headline comparison, unless they were given.
    pub fn widened(&self) -> Self {
        let (reads, pipeline) = (
            listed_or(&self.reads, &COMPARED_READS),
            listed_or(&self.pipeline, &COMPARED_PIPELINES),
        );
        Self { reads, pipeline, ..self.clone() }
    }

    /// The valid workloads, in the order that needs the fewest preloads.
    pub fn workloads(&self) -> Result<Vec<Options>, Error> {
        let Schedule { duration, warmup, runs, timeout } = self.schedule;
        let rates: Vec<_> = self.rate.iter().copied().map(Some).collect();
        iproduct!(
            listed_or(&self.keys, &[REFERENCE.keys]),
            listed_or(&self.value_size, &[REFERENCE.value_size]),
            listed_or(&self.zipf, &[REFERENCE.zipf]),
            listed_or(&self.reads, &[REFERENCE.reads]),
            listed_or(&rates, &[REFERENCE.rate]),
            listed_or(&self.connections, &[REFERENCE.connections]),
            listed_or(&self.pipeline, &[REFERENCE.pipeline]),
        )
        .map(|(keys, value_size, zipf, reads, rate, connections, pipeline)| {
            let options = Options {
                reads,
                keys,
                value_size,
                zipf,
                connections,
                pipeline,
                rate,
                duration,
                warmup,
                runs,
                timeout,
            };
            options.validate().map(|()| options)
        })
        .collect()
    }
}

/// The `given` values without repeats, or the `defaults` if there are none.
pub fn listed_or<T: Clone + PartialEq>(given: &[T], defaults: &[T]) -> Vec<T> {
    let values = if given.is_empty() { defaults } else { given };
    let firsts =
        values.iter().enumerate().filter(|(place, value)| !values[..*place].contains(value));
    firsts.map(|(_, value)| value.clone()).collect()
}

pub(crate) fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let (number, per_second) = match text.strip_suffix("ms") {
        Some(number) => (number, 1000.0),
        None => (text.strip_suffix('s').unwrap_or(text), 1.0),
    };
    let number = number.parse::<f64>().ok();
    number
        .and_then(|number| Duration::try_from_secs_f64(number / per_second).ok())
        .ok_or("write a time such as 3, 0.5, 10s or 250ms")
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        grid: Grid,
    }

    fn parse(line: &str) -> Result<Vec<Options>, String> {
        let words = ["bench"].into_iter().chain(line.split_whitespace());
        let Command { grid } = Command::try_parse_from(words).map_err(|e| e.to_string())?;
        grid.workloads().map_err(|e| e.to_string())
    }

    #[test]
    fn no_flags_mean_the_reference_workload() {
        assert_eq!(parse(""), Ok(vec![Options::default()]));
    }

    #[test]
    fn lists_multiply_and_the_data_changes_least_often() {
        let workloads = parse("--reads 50,90,50 --value-size 16,32").unwrap();
        let seen: Vec<_> = workloads.iter().map(|each| (each.value_size, each.reads)).collect();
        assert_eq!(seen, [(16, 50.0), (16, 90.0), (32, 50.0), (32, 90.0)]);
    }

    #[test]
    fn times_take_an_optional_unit() {
        for time in ["0.25", "0.25s", "250ms"] {
            let options = parse(&format!("--duration {time}")).unwrap();
            assert_eq!(options[0].duration, Duration::from_millis(250));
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
            "--rate 0",
            "--reads 50,101",
            "--reads 50,,90",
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
