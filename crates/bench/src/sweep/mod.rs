//! Many workloads against many systems. One system runs at a time, and is deployed only once.

mod axis;
mod charts;
mod failover;
mod plot;
mod results;
mod session;
mod sheet;
mod system;
mod table;
#[cfg(test)]
mod tests;
mod warm_up;

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result};

use self::{results::Remark, session::Session, table::Table};
pub use self::{
    results::Results,
    system::{Deployment, Entry, Leaders, System},
};
use crate::{
    Options,
    grid::parse_seconds,
    local::{self, Missing},
};

/// How a sweep goes, beyond its systems and its workloads.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Sweeps")]
pub struct Plan {
    /// Which servers take the connections [default: coordinator]
    #[arg(long, value_delimiter = ',')]
    entry: Vec<Entry>,
    /// Measure every concurrency in full, not just the one that a short run finds best
    #[arg(long)]
    exhaustive: bool,
    /// At the end of each system's turn, kill its leader under load
    #[arg(long)]
    failover: bool,
    /// The longest that BFT-SMaRt is warmed up while its throughput still rises
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = parse_seconds)]
    level_off: Duration,
    /// Where the systems keep their data [default: a temporary directory on a disk]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Write results.json, results.csv and SVG charts to this directory
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Plan {
    /// Whether it asks for something that a single report does not have.
    pub fn needs_sweep(&self) -> bool {
        !self.entry.is_empty() || self.failover || self.out.is_some()
    }

    /// Measures the `systems` in turn, and hands the table to `print` a line at a time.
    ///
    /// It fails only over its own directories. What goes wrong with a system is in the results.
    pub fn run(
        &self,
        systems: &[System],
        workloads: &[Options],
        print: &dyn Fn(&str),
    ) -> Result<Results> {
        let data_dir = self.prepare_directories()?;
        let table = Table::new(systems, &self.entry, print);
        let mut results = Results::default();
        for system in systems {
            let name = &system.name;
            let outcome = (system.deploy)(&data_dir).and_then(|deployment| {
                Session::new(self, name, deployment, &table, &mut results).run(workloads)
            });
            if let Err(error) = outcome {
                let (verdict, list) = match error.is::<Missing>() {
                    true => ("skipped", &mut results.skipped),
                    false => ("failed", &mut results.failed),
                };
                table.note(name, &format!("{verdict}: {error:#}"));
                list.push(Remark::new(name, format!("{error:#}")));
            }
            results.compare(systems);
            // After each system, so that an interrupted sweep keeps what it had.
            self.save(&results)?;
        }
        table.ratios(&results.ratios);
        Ok(results)
    }

    fn prepare_directories(&self) -> Result<PathBuf> {
        let data_dir = self.data_dir.clone().map_or_else(local::disk_directory, Ok)?;
        for directory in self.out.iter().chain([&data_dir]) {
            let probe =
                fs::create_dir_all(directory).and_then(|()| tempfile::tempfile_in(directory));
            probe.with_context(|| format!("cannot write to {}", directory.display()))?;
        }
        Ok(std::path::absolute(data_dir)?)
    }

    fn save(&self, results: &Results) -> Result<()> {
        let Some(directory) = &self.out else { return Ok(()) };
        let mut files = charts::draw_all(results)?;
        files.push(("results.json".into(), serde_json::to_string_pretty(results)?));
        files.push(("results.csv".into(), results.to_csv()?));
        files.into_iter().try_for_each(|(name, contents)| {
            let path = directory.join(name);
            fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))
        })
    }
}
