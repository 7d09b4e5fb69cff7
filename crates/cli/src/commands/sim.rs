//! `recipe sim`: runs a range of seeds in the simulator.

use std::num::{NonZeroU64, NonZeroUsize};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use recipe_sim::{CONFORMANCE_RUNS, Campaign, CampaignError};
use tokio::signal::unix::{SignalKind, signal};

use crate::{CommandLine, output};

const MAX_THREADS: usize = 1024;

#[derive(Args)]
pub struct Options {
    /// The protocol to simulate
    #[arg(long, value_name = "P")]
    protocol: String,
    /// The first seed
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// How many seeds to run
    #[arg(long, value_name = "N", default_value_t = NonZeroU64::new(CONFORMANCE_RUNS).unwrap())]
    runs: NonZeroU64,
    /// How many run at once [default: one per core]
    #[arg(long, value_name = "T")]
    threads: Option<NonZeroUsize>,
    /// Write the trace of the seed that fails, or of the only seed
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Draw that seed's last events as SVG
    #[arg(long, value_name = "FILE")]
    diagram: Option<PathBuf>,
}

pub async fn run(options: &Options, program: &CommandLine) -> Result<ExitCode> {
    let campaign = options.campaign(program)?;
    let (protocol, seeds) = (campaign.protocol, campaign.seeds.clone());
    options.files().try_for_each(|(_, path)| check_place(path))?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot listen for signals")?;

    let (bar, started) = (progress_bar(options.runs.get()), Instant::now());
    let (passed, running) = (bar.clone(), campaign.clone());
    let work = tokio::task::spawn_blocking(move || running.run(|_| passed.inc(1)));
    let outcome = tokio::select! {
        outcome = work => Some(outcome),
        _ = interrupt.recv() => None,
    };
    let next_seed = (seeds.start + bar.position()).min(seeds.end - 1);
    bar.finish_and_clear();
    let Some(outcome) = outcome else {
        bail!("interrupted; resume with: {}", options.command_for(next_seed..seeds.end));
    };

    match outcome.context("the simulator itself failed")? {
        Ok((reach, digest)) => {
            let (name, first, last) = (protocol.name(), seeds.start, seeds.end - 1);
            let rate = 60.0 * options.runs.get() as f64 / started.elapsed().as_secs_f64();
            output::print(format!(
                "{name} kept every guarantee on seeds {first} to {last}, at {rate:.0} runs a minute\n\
                 digest {digest:016x}\nreached:\n{reach}"
            ))?;
            if first == last {
                options.write_files(&campaign, first)?;
            } else if options.files().next().is_some() {
                output::note("no seed failed, so no file was written; to see one, pass --runs 1");
            }
            Ok(ExitCode::SUCCESS)
        }
        Err(error) => {
            output::print_line(error.report(&output::program()))?;
            if let CampaignError::Violated { seed, .. } = error {
                options.write_files(&campaign, seed)?;
            }
            Ok(ExitCode::FAILURE)
        }
    }
}

fn progress_bar(runs: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:32} {pos}/{len} seeds, {eta} left")
        .expect("the template is constant and valid");
    ProgressBar::new(runs).with_style(style)
}

/// A mistyped path should not wait for the end of a long campaign.
fn check_place(path: &Path) -> Result<()> {
    let parent = Path::new(".").join(path).parent().map(Path::to_owned);
    ensure!(
        !path.is_dir() && parent.is_some_and(|parent| parent.is_dir()),
        "cannot write {}; name a file in a directory that exists",
        path.display()
    );
    Ok(())
}

impl Options {
    fn campaign(&self, program: &CommandLine) -> Result<Campaign> {
        let end = self.seed.checked_add(self.runs.get());
        let end = end.context("the seeds would run out; lower --seed or --runs")?;
        let usual = Campaign::new(program.protocols().find(&self.protocol)?, self.seed..end);
        let service = program.specification;
        ensure!(
            service.is_none() || !usual.protocol.registers(),
            "{} has no total order to check this service by; choose another protocol",
            self.protocol
        );
        ensure!(
            self.threads.is_none_or(|threads| threads.get() <= MAX_THREADS),
            "that is too many threads; pass --threads {MAX_THREADS} or less"
        );
        Ok(Campaign { service, threads: self.threads.unwrap_or(usual.threads), ..usual })
    }

    /// The files that were asked for, with their flags.
    fn files(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        let files = [("--trace", &self.trace), ("--diagram", &self.diagram)].into_iter();
        files.filter_map(|(flag, path)| Some((flag, path.as_deref()?)))
    }

    /// This command, for other seeds.
    fn command_for(&self, seeds: Range<u64>) -> String {
        let mut command = recipe_sim::command_line(&output::program(), &self.protocol, seeds);
        command.extend(self.threads.map(|threads| format!(" --threads {threads}")));
        command.extend(
            self.files().map(|(flag, path)| format!(" {flag} {}", output::shell_word(path))),
        );
        command
    }

    fn write_files(&self, campaign: &Campaign, seed: u64) -> Result<()> {
        if self.files().next().is_none() {
            return Ok(());
        }
        let trace = campaign.run_one(seed, true).trace;
        for (path, text) in [(&self.trace, trace.to_string()), (&self.diagram, trace.diagram())] {
            let Some(path) = path else { continue };
            std::fs::write(path, text)
                .with_context(|| format!("cannot write {}", path.display()))?;
            output::note(format_args!("wrote {}", path.display()));
        }
        Ok(())
    }
}
