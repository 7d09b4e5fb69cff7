//! All that a sweep found, and the ratios between its figures.

use itertools::iproduct;
use serde::Serialize;

use super::{Entry, System, failover::Failover, warm_up::WarmUp};
use crate::{Options, Report};

/// All that a sweep found. It serialises as the JSON that `recipe bench` prints.
#[derive(Debug, Default, Serialize)]
pub struct Results {
    pub(super) settings: Vec<Remark>,
    pub(super) skipped: Vec<Remark>,
    pub(super) failed: Vec<Remark>,
    pub(super) warm_ups: Vec<WarmUp>,
    pub(super) rows: Vec<Row>,
    pub(super) ratios: Vec<Ratio>,
    pub(super) failovers: Vec<Failover>,
}

#[derive(Debug, Serialize)]
pub(super) struct Remark {
    system: String,
    text: String,
}

#[derive(Debug, Serialize)]
pub(super) struct Row {
    pub(super) system: String,
    /// `None` where there is no choice.
    pub(super) entry: Option<Entry>,
    /// Whether it is the system's figure for its workload: a full measurement, at its best.
    pub(super) best: bool,
    #[serde(flatten)]
    pub(super) report: Report,
}

/// One figure divided by another of the same workload.
#[derive(Debug, Serialize)]
pub(super) struct Ratio {
    pub(super) system: String,
    pub(super) entry: Option<Entry>,
    pub(super) baseline: String,
    pub(super) baseline_entry: Option<Entry>,
    /// The system's. The baseline's best concurrency may be another.
    pub(super) options: Options,
    pub(super) throughput: f64,
    pub(super) p50: f64,
}

impl Remark {
    pub(super) fn new(system: &str, text: String) -> Self {
        Self { system: system.into(), text }
    }
}

impl Results {
    /// The first reason not to trust these results, if there is one.
    pub fn problem(&self) -> Option<String> {
        let failed = self.failed.iter().map(|Remark { system, text }| format!("{system}: {text}"));
        let unclean = self.rows.iter().filter(|row| match row.best {
            true => !row.report.is_clean(),
            false => row.report.failures.wrong_replies > 0,
        });
        let wrong = self.failovers.iter().filter(|failover| failover.failures.wrong_replies > 0);
        let systems = unclean.map(|row| &row.system).chain(wrong.map(|failover| &failover.system));
        let describe = |system| {
            format!("{system} gave errors or wrong replies, so those figures do not count")
        };
        failed.chain(systems.map(describe)).next()
    }

    /// The rows that may be quoted.
    pub(super) fn figures(&self) -> impl Iterator<Item = &Row> + Clone {
        self.rows.iter().filter(|row| row.best && row.report.is_clean())
    }

    pub(super) fn compare(&mut self, systems: &[System]) {
        let is_baseline = |row: &Row, other: &Row| match row.system == other.system {
            true => row.entry != other.entry && other.entry == Some(Entry::Coordinator),
            false => {
                let mut own = systems.iter().filter(|system| system.name == row.system);
                own.any(|system| system.baselines.contains(&other.system))
                    && row.entry.zip(other.entry).is_none_or(|(ours, theirs)| ours == theirs)
            }
        };
        let pairs = iproduct!(self.figures(), self.figures()).filter(|(row, other)| {
            row.report.options.is_same_work(&other.report.options) && is_baseline(row, other)
        });
        self.ratios = pairs.filter_map(|(row, baseline)| Ratio::of(row, baseline)).collect();
    }
}

impl Ratio {
    fn of(row: &Row, baseline: &Row) -> Option<Self> {
        let (ours, theirs) = (&row.report, &baseline.report);
        Some(Self {
            system: row.system.clone(),
            entry: row.entry,
            baseline: baseline.system.clone(),
            baseline_entry: baseline.entry,
            options: ours.options.clone(),
            throughput: Some(ours.throughput.median / theirs.throughput.median)
                .filter(|ratio| ratio.is_finite())?,
            p50: ours.latency?.p50_us / theirs.latency?.p50_us,
        })
    }
}

/// A system's name, with its entry unless that is the usual one.
pub(super) fn label(system: &str, entry: Option<Entry>) -> String {
    match entry {
        None | Some(Entry::Coordinator) => system.into(),
        Some(entry) => format!("{system} via {}", entry.name()),
    }
}
