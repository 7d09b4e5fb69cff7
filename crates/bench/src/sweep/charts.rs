//! Which charts a sweep's results make.

use anyhow::Result;
use itertools::Itertools;

use super::{
    Results,
    axis::Axis,
    plot::{Chart, Point, Series},
    results::{Row, label},
};
use crate::{LatencySpread, Options, Spread};

const THROUGHPUT: Axis = Axis { title: "Operations a second", is_logarithmic: true };
/// A logarithmic axis has no zero, so a pause is drawn at this rate.
const PAUSED_RATE: f64 = 100.0;

/// Each chart's file name and SVG. One that would have no line is left out.
pub(super) fn draw_all(results: &Results) -> Result<Vec<(String, String)>> {
    let mut charts = vec![("failover".to_owned(), failover(results))];
    let closed_loop = results.figures().filter(|row| row.report.options.rate.is_none());
    for (data, rows) in grouped(closed_loop, |row| data_name(&row.report.options)) {
        charts.push((format!("throughput-by-mix-{data}"), throughput_by_mix(&rows)));
    }
    let clean = results.rows.iter().filter(|row| row.report.is_clean());
    let work_name = |options: &Options| format!("{}reads-{}", options.reads, data_name(options));
    for (work, rows) in grouped(clean, |row| work_name(&row.report.options)) {
        charts.push((
            format!("latency-p50-{work}"),
            latency(&rows, "Median latency (ms)", |all| &all.p50_us),
        ));
        charts.push((
            format!("latency-p99-{work}"),
            latency(&rows, "99th percentile latency (ms)", |all| &all.p99_us),
        ));
    }
    // A system keeps its colour from chart to chart.
    let labels = results
        .rows
        .iter()
        .map(row_label)
        .chain(results.failovers.iter().map(|each| each.system.clone()));
    let labels = labels.unique().collect_vec();
    charts.retain(|(_, chart)| chart.series.iter().any(|series| series.points.len() > 1));
    charts.into_iter().map(|(name, chart)| Ok((name + ".svg", chart.to_svg(&labels)?))).collect()
}

fn throughput_by_mix(rows: &[&Row]) -> Chart {
    let series = lines(rows.iter().copied(), |row| {
        let reads = row.report.options.reads;
        Some((reads, Point::with_range(reads, &row.report.throughput, 1.0)))
    });
    let x = Axis { title: "Reads (%)", is_logarithmic: false };
    Chart { x, y: THROUGHPUT, series, has_markers: true }
}

/// Each line follows rising load: the fixed rates, or else the requests in flight.
fn latency(rows: &[&Row], title: &'static str, pick: fn(&LatencySpread) -> &Spread) -> Chart {
    let rows = rows.iter().copied().filter(|row| row.best || row.report.options.rate.is_none());
    let series = lines(rows, |Row { report, .. }| {
        let Options { rate, connections, pipeline, .. } = report.options;
        let point = Point::with_range(
            report.throughput.median,
            pick(report.latency_spread.as_ref()?),
            1e-3,
        );
        Some((rate.unwrap_or((connections * pipeline) as f64), point))
    });
    Chart { x: THROUGHPUT, y: Axis { title, is_logarithmic: true }, series, has_markers: true }
}

fn failover(results: &Results) -> Chart {
    let series = results.failovers.iter().map(|failover| Series {
        label: failover.system.clone(),
        points: failover
            .timeline
            .iter()
            .map(|&(x, rate)| Point::at(x, rate.max(PAUSED_RATE)))
            .collect(),
    });
    Chart {
        x: Axis { title: "Seconds since the leader was killed", is_logarithmic: false },
        y: Axis { title: "Operations a second (none is drawn as 100)", is_logarithmic: true },
        series: series.collect(),
        has_markers: false,
    }
}

/// A line for each system. `place` gives a row's order along it; of equals, the last row counts.
fn lines<'a>(
    rows: impl Iterator<Item = &'a Row>,
    place: impl Fn(&Row) -> Option<(f64, Point)>,
) -> Vec<Series> {
    let served = rows.filter(|row| row.report.throughput.min > 0.0);
    let line = |(label, rows): (String, Vec<&Row>)| {
        let placed =
            rows.into_iter().rev().filter_map(&place).sorted_by(|a, b| a.0.total_cmp(&b.0));
        Series {
            label,
            points: placed.dedup_by(|a, b| a.0 == b.0).map(|(_, point)| point).collect(),
        }
    };
    grouped(served, row_label).into_iter().map(line).collect()
}

/// The groups are in the order of their first rows.
fn grouped<'a>(
    rows: impl Iterator<Item = &'a Row>,
    key: impl Fn(&Row) -> String,
) -> Vec<(String, Vec<&'a Row>)> {
    let rows = rows.collect_vec();
    let members = |name: &str| rows.iter().copied().filter(|row| key(row) == name).collect();
    rows.iter().map(|row| key(row)).unique().map(|name| (name.clone(), members(&name))).collect()
}

fn row_label(row: &Row) -> String {
    label(&row.system, row.entry)
}

fn data_name(Options { keys, value_size, zipf, .. }: &Options) -> String {
    format!("{keys}keys-{value_size}B-zipf{zipf}")
}
