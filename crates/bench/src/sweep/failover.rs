//! Throughput through a leader's death.

use std::{
    fmt,
    time::{Duration, Instant},
};

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use super::Deployment;
use crate::{
    Failures, Options,
    load::{Load, watch},
};

const WINDOW: Duration = Duration::from_millis(50);
/// The time after the death, in runs. One run comes before it.
const RUNS_AFTER: usize = 3;

#[derive(Debug, Serialize)]
pub(super) struct Failover {
    pub(super) system: String,
    options: Options,
    /// The seconds from the death to the end of each window, and its operations a second.
    pub(super) timeline: Vec<(f64, f64)>,
    /// The longest time without a correct reply, to the nearest window.
    longest_pause_s: f64,
    /// Whether it served again by the end.
    recovered: bool,
    /// Errors are expected here, and wrong replies are not.
    #[serde(flatten)]
    pub(super) failures: Failures,
}

impl Failover {
    /// `None` for a system without a leader, or whose servers are not on this machine.
    pub(super) fn run(
        system: &str,
        deployment: &mut Deployment,
        options: &Options,
    ) -> Result<Option<Self>> {
        if deployment.processes().servers.is_empty() || deployment.leaders.is_none() {
            return Ok(None);
        }
        let leader = deployment.find_leaders()?[0];
        let Deployment { target, yard, .. } = deployment;
        let windows_before = options.duration.div_duration_f64(WINDOW).ceil() as usize;
        let (timeline, tally) =
            Load { target, options, preloads: false }.during(async |shared| {
                watch(shared, "warm up", options.warmup).await;
                let (mut samples, mut death) = (Vec::new(), Instant::now());
                for window in 0..windows_before * (1 + RUNS_AFTER) {
                    if let Some(yard) = yard.as_mut().filter(|_| window == windows_before) {
                        yard.kill_server(leader);
                        death = Instant::now();
                    }
                    let (_, rate) = watch(shared, "failover", WINDOW).await;
                    samples.push((Instant::now(), rate));
                }
                let since_death =
                    |end: Instant| (end - death).as_secs_f64() - (death - end).as_secs_f64();
                samples.into_iter().map(|(end, rate)| (since_death(end), rate)).collect_vec()
            })?;
        let (longest_pause_s, recovered) = pause(&timeline);
        let (system, options, failures) = (system.into(), options.clone(), tally.failures);
        Ok(Some(Self { system, options, timeline, longest_pause_s, recovered, failures }))
    }
}

/// The longest stretch of empty windows after the death, and whether it ended.
fn pause(timeline: &[(f64, f64)]) -> (f64, bool) {
    let (mut served_at, mut longest, mut has_ended) = (0.0, 0.0, true);
    for &(end, rate) in timeline.iter().filter(|(end, _)| *end > 0.0) {
        if rate > 0.0 {
            (served_at, has_ended) = (end, true);
        } else if end - served_at > longest {
            (longest, has_ended) = (end - served_at, false);
        }
    }
    (longest, has_ended)
}

impl fmt::Display for Failover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Failures { errors, wrong_replies, .. } = self.failures;
        write!(
            f,
            "its leader was killed: longest pause {:.2} s{}, errors {errors}, wrong replies {wrong_replies}",
            self.longest_pause_s,
            if self.recovered { "" } else { " and still not serving" },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::pause;

    #[test]
    fn the_pause_is_the_longest_silence_after_the_death() {
        let timeline =
            |rates: &[f64]| (-2..).map(f64::from).zip(rates.to_vec()).collect::<Vec<_>>();
        assert_eq!(pause(&timeline(&[0.0, 0.0, 0.0, 9.0, 9.0])), (0.0, true));
        assert_eq!(pause(&timeline(&[9.0, 9.0, 9.0, 1.0, 0.0, 0.0, 9.0, 0.0])), (2.0, true));
        assert_eq!(pause(&timeline(&[9.0, 9.0, 9.0, 0.0, 0.0, 0.0])), (3.0, false));
    }
}
