//! The rows of a sweep as CSV.

use anyhow::Result;

use super::{Entry, Results, results::Row};
use crate::Spread;

impl Results {
    /// A heading, and a line for each row. What is unknown is left empty.
    pub fn to_csv(&self) -> Result<String> {
        let mut sheet = csv::Writer::from_writer(Vec::new());
        for (index, row) in self.rows.iter().enumerate() {
            let (names, cells): (Vec<_>, Vec<_>) = columns(row).into_iter().unzip();
            if index == 0 {
                sheet.write_record(names)?;
            }
            sheet.write_record(cells)?;
        }
        Ok(String::from_utf8(sheet.into_inner()?)?)
    }
}

fn columns(Row { system, entry, best, report }: &Row) -> Vec<(String, String)> {
    let (options, latency) = (&report.options, report.latency_spread.as_ref());
    let mut columns = Vec::from(
        [
            ("system", system.clone()),
            ("entry", entry.map_or("", Entry::name).into()),
            ("best", best.to_string()),
            ("reads", options.reads.to_string()),
            ("keys", options.keys.to_string()),
            ("value_size", options.value_size.to_string()),
            ("zipf", options.zipf.to_string()),
            ("rate", options.rate.map(|rate| rate.to_string()).unwrap_or_default()),
            ("connections", options.connections.to_string()),
            ("pipeline", options.pipeline.to_string()),
            ("runs", options.runs.to_string()),
            ("errors", report.failures.errors.to_string()),
            ("wrong_replies", report.failures.wrong_replies.to_string()),
            ("backlog", report.backlog.to_string()),
        ]
        .map(|(name, cell)| (name.to_owned(), cell)),
    );
    for (name, spread) in [
        ("throughput", Some(&report.throughput)),
        ("p50_us", latency.map(|latency| &latency.p50_us)),
        ("p99_us", latency.map(|latency| &latency.p99_us)),
        ("p999_us", latency.map(|latency| &latency.p999_us)),
        ("server_cpu_us", report.server_cpu_us.as_ref()),
        ("generator_cpu_us", report.generator_cpu_us.as_ref()),
    ] {
        let figures = spread.map(|Spread { median, min, max, .. }| [median, min, max]);
        let cells = figures.map(|figures| figures.map(|figure| format!("{figure:.3}")));
        let names = ["", "_min", "_max"].map(|suffix| format!("{name}{suffix}"));
        columns.extend(names.into_iter().zip(cells.unwrap_or_default()));
    }
    columns
}
