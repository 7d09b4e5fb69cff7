//! From rows to ratios, charts and verdicts.

use anyhow::bail;

use super::{Entry, Results, System, charts, results::Row};
use crate::{Failures, Latency, LatencySpread, Options, Report, Spread};

fn row(system: &str, entry: Option<Entry>, reads: f64, rate: f64) -> Row {
    let micros = 1e6 / rate;
    let latency = Latency { p50_us: micros, p99_us: micros, p999_us: micros, max_us: micros };
    let report = Report {
        addresses: Vec::new(),
        tls: false,
        options: Options { reads, ..Options::default() },
        operations: 1,
        throughput: Spread::of([rate]).unwrap(),
        latency: Some(latency),
        latency_spread: LatencySpread::of(&[latency]),
        server_cpu_us: None,
        generator_cpu_us: None,
        backlog: 0,
        failures: Failures::default(),
    };
    Row { system: system.into(), entry, best: true, report }
}

fn results() -> Results {
    let mut scout = row("ours", Some(Entry::Coordinator), 90.0, 50.0);
    (scout.best, scout.report.options.pipeline) = (false, 1);
    let mut unclean = row("peer", None, 50.0, 1.0);
    unclean.report.failures.errors = 1;
    let rows = vec![
        row("ours", Some(Entry::Coordinator), 50.0, 400.0),
        scout,
        row("ours", Some(Entry::Coordinator), 90.0, 800.0),
        row("ours", Some(Entry::Follower), 90.0, 200.0),
        unclean,
        row("peer", None, 90.0, 100.0),
    ];
    Results { rows, ..Results::default() }
}

#[test]
fn ratios_pair_clean_figures_of_one_workload() {
    let mut ours = System::new("ours", |_| bail!("it is never deployed"));
    ours.baselines.push("peer".into());
    let mut results = results();
    results.compare(&[ours]);
    let ratios = results.ratios.iter().map(|ratio| (&*ratio.baseline, ratio.throughput, ratio.p50));
    assert_eq!(
        Vec::from_iter(ratios),
        [("peer", 8.0, 0.125), ("ours", 0.25, 4.0), ("peer", 2.0, 0.5)]
    );
    assert!(results.problem().unwrap().starts_with("peer gave errors"));
}

#[test]
fn only_charts_with_a_line_are_drawn() {
    let (names, charts): (Vec<_>, Vec<_>) =
        charts::draw_all(&results()).unwrap().into_iter().unzip();
    let kinds = ["throughput-by-mix", "latency-p50-90reads", "latency-p99-90reads"];
    assert_eq!(names, kinds.map(|kind| format!("{kind}-10000keys-256B-zipf0.99.svg")));
    for svg in charts {
        assert!(svg.contains("ours via follower") && svg.trim_end().ends_with("</svg>"), "{svg}");
    }
}
