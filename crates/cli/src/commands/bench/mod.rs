//! `recipe bench`: one workload against what is running, or a sweep over systems and workloads.

mod lineup;
mod running;
mod unsealed;
mod variant;

use anyhow::{Result, bail, ensure};
use clap::Args;
use recipe_bench::Grid;
use recipe_bench::sweep::Plan;

use self::lineup::Lineup;
use self::running::{Found, Running};
pub use self::unsealed::refuse_if_unsealed;
use crate::output;
use crate::protocols::Protocols;

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// Print the results as JSON
    #[arg(long, conflicts_with = "csv")]
    json: bool,
    /// Print the results as CSV
    #[arg(long)]
    csv: bool,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    lineup: Lineup,
    #[command(flatten)]
    grid: Grid,
    #[command(flatten)]
    plan: Plan,
}

pub fn run(options: &Options, protocols: Protocols<'_>) -> Result<()> {
    let Options { running, lineup, grid, plan, .. } = options;
    let workloads = if lineup.compare { grid.widened().workloads()? } else { grid.workloads()? };
    let (mut systems, peers) = (lineup.clusters(protocols)?, lineup.peers()?);
    let is_alone = systems.is_empty() && peers.is_empty();
    match (running.find(is_alone)?, &workloads[..]) {
        (None, _) if is_alone => bail!(
            "there is no target; pass --cluster DIR, --server HOST:PORT, --protocol NAME or --compare"
        ),
        (Some(found), [workload]) if is_alone && !options.csv && !plan.needs_sweep() => {
            return report_one(&found.target, workload, options.json);
        }
        (found, _) => systems.extend(found.map(Found::into_system)),
    }
    for system in &mut systems {
        system.baselines.extend(peers.iter().map(|peer| peer.name.clone()));
    }
    systems.extend(peers);

    // Where stdout is for a program, the table still shows a person how far the sweep has come.
    let print = |line: &str| match options.json || options.csv {
        true => output::note(line),
        false => output::print_line(line).unwrap_or_default(),
    };
    let results = plan.run(&systems, &workloads, &print)?;
    if options.json {
        output::print_line(serde_json::to_string(&results)?)?;
    } else if options.csv {
        output::print(results.to_csv()?)?;
    }
    match results.problem() {
        Some(problem) => bail!(problem),
        None => Ok(()),
    }
}

fn report_one(
    target: &recipe_bench::Target,
    workload: &recipe_bench::Options,
    as_json: bool,
) -> Result<()> {
    let report = recipe_bench::run(target, workload)?;
    match as_json {
        true => output::print_line(serde_json::to_string(&report)?)?,
        false => output::print_line(report.to_string().trim_end())?,
    }
    ensure!(
        report.is_clean(),
        "some replies were errors or wrong, so these figures do not count; check the servers"
    );
    Ok(())
}
