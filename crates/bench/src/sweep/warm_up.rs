//! Load for a system that compiles itself as it runs, until that no longer makes it faster.

use std::{cmp::Reverse, fmt, time::Duration};

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Serialize;

use super::Deployment;
use crate::{
    Options,
    load::{Load, watch},
};

/// Shorter windows would mistake a pause in the compiler's work for the end of it.
const WINDOW: Duration = Duration::from_secs(10);
/// Throughput is level once this many windows are hardly faster than as many before them.
const COMPARED_WINDOWS: usize = 4;
const TOLERATED_RISE: f64 = 1.02;
/// A cold system may take this long over its first batches.
const COLD_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug, Serialize)]
pub(super) struct WarmUp {
    system: String,
    window_s: f64,
    /// Operations a second in each window.
    rates: Vec<f64>,
    /// Operations for each second of CPU time on this machine, in each window.
    per_cpu_second: Vec<f64>,
    levelled_off: bool,
}

impl WarmUp {
    pub(super) fn run(
        system: &str,
        deployment: &Deployment,
        workloads: &[Options],
        limit: Duration,
    ) -> Result<Self> {
        // The smallest values and the most requests in flight run its code most often.
        let intensity = |options: &&Options| {
            (Reverse(options.value_size), options.connections * options.pipeline)
        };
        let busiest = workloads.iter().max_by_key(intensity).context("there is no workload")?;
        let options = Options { reads: 50.0, rate: None, timeout: COLD_TIMEOUT, ..busiest.clone() };
        let (window, processes) = (limit.min(WINDOW), deployment.processes());
        let used_s = || processes.used_us().into_iter().flatten().sum::<f64>() / 1e6;
        let (mut rates, mut per_cpu_second, mut levelled_off) = (Vec::new(), Vec::new(), false);
        Load { target: &deployment.target, options: &options, preloads: true }.during(
            async |shared| {
                while window * (rates.len() as u32) < limit && !levelled_off {
                    let (phase, used_before) = (format!("level off {}", rates.len() + 1), used_s());
                    let (latencies, rate) = watch(shared, &phase, window).await;
                    rates.push(rate);
                    per_cpu_second.push(latencies.count() as f64 / (used_s() - used_before));
                    // Other work on the machine can hold throughput down while the code still improves.
                    levelled_off = is_level(&rates) && is_level(&per_cpu_second);
                }
            },
        )?;
        Ok(Self {
            system: system.into(),
            window_s: window.as_secs_f64(),
            rates,
            per_cpu_second,
            levelled_off,
        })
    }
}

fn is_level(rates: &[f64]) -> bool {
    let mut sums = rates.rchunks_exact(COMPARED_WINDOWS).map(|windows| windows.iter().sum::<f64>());
    sums.next_tuple()
        .is_some_and(|(latest, earlier)| latest > 0.0 && latest <= earlier * TOLERATED_RISE)
}

impl fmt::Display for WarmUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = match self.levelled_off {
            true => "levelled off",
            false => "had NOT levelled off, so raise --level-off",
        };
        write!(
            f,
            "warmed up at 50% reads for {:.0} s and {verdict}; ops/s in each {} s: {:.0}",
            self.window_s * self.rates.len() as f64,
            self.window_s,
            self.rates.iter().format(" ")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::is_level;

    #[test]
    fn only_a_long_plateau_is_level() {
        assert!(is_level(&[1.0, 5.0, 9.0, 10.0, 9.0, 10.0, 10.0, 9.0, 9.5, 10.0]));
        assert!(!is_level(&[9.0; 7]));
        assert!(!is_level(&[0.0; 8]));
        assert!(!is_level(&[9.0, 9.1, 9.2, 9.3, 9.4, 9.5, 9.6, 9.7]));
    }
}
