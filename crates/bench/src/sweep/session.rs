//! One system's turn in a sweep.

use anyhow::Result;

use super::{
    Deployment, Entry, Plan, Results,
    failover::Failover,
    results::{Remark, Row},
    table::Table,
    warm_up::WarmUp,
};
use crate::{
    Options, Report, Target, listed_or, load::Load, local::Yard, measure::measure,
    options::MILLISECOND,
};

pub(super) struct Session<'a> {
    plan: &'a Plan,
    name: &'a str,
    deployment: Deployment,
    table: &'a Table<'a>,
    results: &'a mut Results,
    /// The number of keys that were preloaded last, and the size of their values.
    stored: Option<(usize, usize)>,
}

impl<'a> Session<'a> {
    pub(super) fn new(
        plan: &'a Plan,
        name: &'a str,
        deployment: Deployment,
        table: &'a Table<'a>,
        results: &'a mut Results,
    ) -> Self {
        Self { plan, name, deployment, table, results, stored: None }
    }

    pub(super) fn run(mut self, workloads: &[Options]) -> Result<()> {
        self.table.note(self.name, &self.deployment.settings);
        self.results.settings.push(Remark::new(self.name, self.deployment.settings.clone()));
        let outcome = self.run_phases(workloads);
        // A server's own last words explain more than the connection that it dropped.
        outcome.map_err(|error| self.check_alive().err().unwrap_or(error))
    }

    fn run_phases(&mut self, workloads: &[Options]) -> Result<()> {
        let Some(first) = workloads.first() else { return Ok(()) };
        if self.deployment.warms_slowly {
            let warm_up = WarmUp::run(self.name, &self.deployment, workloads, self.plan.level_off)?;
            self.table.note(self.name, &warm_up.to_string());
            self.results.warm_ups.push(warm_up);
        }
        let entries = match self.deployment.has_choice_of_entry() {
            true => {
                listed_or(&self.plan.entry, &[Entry::Coordinator]).into_iter().map(Some).collect()
            }
            false => vec![None],
        };
        self.table.heading();
        let mut last_best = first.clone();
        for concurrencies in workloads.chunk_by(Options::is_same_work) {
            for &entry in &entries {
                last_best = self.find_best(entry, concurrencies)?;
                self.check_alive()?;
            }
        }
        if self.plan.failover {
            let failover = Failover::run(self.name, &mut self.deployment, &last_best)?;
            let text = failover.as_ref().map(Failover::to_string);
            self.table.note(self.name, text.as_deref().unwrap_or("no leader of ours to kill"));
            self.results.failovers.extend(failover);
        }
        Ok(())
    }

    /// Measures one workload at its `concurrencies`, and returns the best of them.
    fn find_best(&mut self, entry: Option<Entry>, concurrencies: &[Options]) -> Result<Options> {
        let target = self.deployment.entered_by(entry)?;
        let scouts = concurrencies.len() > 1 && !self.plan.exhaustive;
        let mut reports = Vec::new();
        for options in concurrencies {
            let (duration, warmup) =
                (options.duration.max(MILLISECOND * 2) / 2, options.warmup / 4);
            let short = Options { duration, warmup, runs: 1, ..options.clone() };
            reports.push(self.measure(&target, if scouts { &short } else { options })?);
        }
        let merits = reports.iter().map(merit).enumerate();
        let (place, _) = merits
            .max_by(|(_, a), (_, b)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))
            .unwrap_or_default();
        let mut figure = place;
        if scouts {
            // Measured afresh, the figure does not profit from having been the luckiest.
            figure = reports.len();
            reports.push(self.measure(&target, &concurrencies[place])?);
        }
        for (index, report) in reports.into_iter().enumerate() {
            let row = Row { system: self.name.into(), entry, best: index == figure, report };
            self.table.row(&row);
            self.results.rows.push(row);
        }
        Ok(concurrencies[place].clone())
    }

    fn measure(&mut self, target: &Target, options: &Options) -> Result<Report> {
        let data = (options.keys, options.value_size);
        let preloads = self.stored.replace(data) != Some(data);
        Ok(measure(Load { target, options, preloads }, &self.deployment.processes())?)
    }

    fn check_alive(&mut self) -> Result<()> {
        self.deployment.yard.as_mut().map_or(Ok(()), Yard::check_alive)
    }
}

/// Higher is better. At a fixed rate all that keep up have one throughput, so latency decides.
fn merit(report: &Report) -> (bool, f64) {
    let figure = match report.options.rate {
        None => report.throughput.median,
        Some(_) => report.latency.map_or(f64::MIN, |latency| -latency.p50_us),
    };
    (report.is_clean(), figure)
}
