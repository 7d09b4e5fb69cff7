//! A sweep's results for people, a line at a time.

use indicatif::HumanCount;
use itertools::Itertools;

use super::{
    Entry, System,
    results::{Ratio, Row, label},
};
use crate::{Options, Spread};

const WORK: [(&str, usize); 5] =
    [("reads", 5), ("keys", 10), ("value", 7), ("zipf", 4), ("rate", 7)];
const FIGURES: [(&str, usize); 8] = [
    ("in flight", 9),
    ("ops/s", 16),
    ("p50 ms", 12),
    ("p99 ms", 12),
    ("p99.9 ms", 12),
    ("server µs/op", 12),
    ("client µs/op", 12),
    ("errors/wrong", 12),
];
const RATIOS: [(&str, usize); 3] = [("throughput", 10), ("p50", 8), ("against", 0)];

pub(super) struct Table<'a> {
    label_width: usize,
    print: &'a dyn Fn(&str),
}

impl<'a> Table<'a> {
    pub(super) fn new(systems: &[System], entries: &[Entry], print: &'a dyn Fn(&str)) -> Self {
        let entries = entries.iter().copied().map(Some).chain([None]);
        let labels =
            entries.cartesian_product(systems).map(|(entry, system)| label(&system.name, entry));
        Self { label_width: labels.map(|label| label.len()).max().unwrap_or(0), print }
    }

    pub(super) fn note(&self, system: &str, text: &str) {
        (self.print)(&format!("# {system}: {}", text.replace(char::is_control, " ")));
    }

    pub(super) fn heading(&self) {
        self.titles(&FIGURES);
    }

    /// A star marks the system's figure for its workload.
    pub(super) fn row(&self, Row { system, entry, best, report }: &Row) {
        let (options, failures) = (&report.options, &report.failures);
        let latency = report.latency_spread.as_ref();
        let millis = |spread| cell(spread, |micros| significant(micros / 1000.0));
        let figures = [
            format!(
                "{}x{}{}",
                options.connections,
                options.pipeline,
                if *best { '*' } else { ' ' }
            ),
            cell(Some(&report.throughput), |rate| HumanCount(rate.round() as u64).to_string()),
            millis(latency.map(|latency| &latency.p50_us)),
            millis(latency.map(|latency| &latency.p99_us)),
            millis(latency.map(|latency| &latency.p999_us)),
            cell(report.server_cpu_us.as_ref(), significant),
            cell(report.generator_cpu_us.as_ref(), significant),
            format!("{}/{}", failures.errors, failures.wrong_replies),
        ];
        self.line(&label(system, *entry), &FIGURES, work(options).into_iter().chain(figures));
        for failure in failures.first_error.iter().chain(&failures.first_wrong_reply) {
            self.note(system, failure);
        }
    }

    pub(super) fn ratios(&self, ratios: &[Ratio]) {
        if !ratios.is_empty() {
            (self.print)("\n# Ratios, each system at its best concurrency");
            self.titles(&RATIOS);
        }
        for ratio in ratios.iter().sorted_by_key(|ratio| &ratio.baseline) {
            let [throughput, p50] =
                [ratio.throughput, ratio.p50].map(|times| significant(times) + "x");
            let cells = [throughput, p50, label(&ratio.baseline, ratio.baseline_entry)];
            let cells = work(&ratio.options).into_iter().chain(cells);
            self.line(&label(&ratio.system, ratio.entry), &RATIOS, cells);
        }
    }

    fn titles(&self, columns: &[(&str, usize)]) {
        self.line("", columns, WORK.iter().chain(columns).map(|(title, _)| title.to_string()));
    }

    fn line(&self, label: &str, columns: &[(&str, usize)], cells: impl Iterator<Item = String>) {
        let widths = WORK.iter().chain(columns).map(|&(_, width)| width);
        let mut cells = cells.zip(widths).map(|(cell, width)| format!("{cell:>width$}"));
        (self.print)(&format!("{label:0$}  {1}", self.label_width, cells.join("  ")));
    }
}

fn work(options: &Options) -> [String; 5] {
    [
        format!("{}%", options.reads),
        HumanCount(options.keys as u64).to_string(),
        options.value_size.to_string(),
        options.zipf.to_string(),
        options.rate.map_or("-".into(), |rate| rate.to_string()),
    ]
}

fn cell(spread: Option<&Spread>, show: impl Fn(f64) -> String) -> String {
    let Some(spread) = spread else { return "-".into() };
    let percent = spread.percent().map(|percent| format!(" ±{percent:.0}%"));
    show(spread.median) + &percent.unwrap_or_default()
}

/// Three significant digits, or all that come before the point.
fn significant(number: f64) -> String {
    let decimals = (2.0 - number.log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{number:.decimals$}")
}
