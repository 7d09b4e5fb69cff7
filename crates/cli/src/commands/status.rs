//! `recipe status`: a row for each seat.

use std::fmt::{self, Display, Formatter};

use anyhow::Result;
use clap::Args;
use recipe_attestation::Platform;
use recipe_core::Seat;
use recipe_core::lease::TERM;
use recipe_replica::{SeatState, Status};
use serde::Serialize;

use crate::arguments::ClusterOption;
use crate::config::Durability;
use crate::output;
use crate::protocols::Protocols;
use crate::survey::survey;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    cluster: ClusterOption,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    cluster: &'a str,
    protocol: &'a str,
    platform: &'a str,
    hardware: bool,
    durability: Durability,
    trusted_clock: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
    /// With `epoch`, the newest view that any seat reports.
    generation: u64,
    epoch: u64,
    nodes: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    id: Seat,
    client_addr: String,
    #[serde(flatten)]
    answer: Answer,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Answer {
    Reached(Status),
    Unreachable { state: &'static str, coordinator: bool, problem: String },
}

pub async fn run(options: &Options, protocols: Protocols<'_>) -> Result<()> {
    let config = options.cluster.directory().read_config()?;
    let (protocol, platform) = (config.find_protocol(protocols)?, config.find_platform()?);
    let answers = survey(&config).await;
    let views = answers.iter().flatten().map(|status| (status.generation, status.epoch));
    let (generation, epoch) = views.max().unwrap_or_default();
    let rows = config.seats.iter().zip(answers).map(|(seat, answer)| Row {
        id: seat.id,
        client_addr: seat.client_address(),
        answer: answer.map_or_else(Answer::unreachable, Answer::Reached),
    });
    let report = Report {
        cluster: &config.cluster,
        protocol: protocol.name(),
        platform: &config.platform,
        hardware: platform.has_hardware(),
        durability: config.durability,
        trusted_clock: config.trusted_clock,
        warning: platform_caveat(&*platform),
        generation,
        epoch,
        nodes: rows.collect(),
    };
    match options.json {
        true => output::print_line(serde_json::to_string(&report)?),
        false => output::print(report.to_string()),
    }
}

/// What a user has to know about a platform that protects nothing.
pub fn platform_caveat(platform: &dyn Platform) -> Option<String> {
    let name = platform.name();
    (!platform.has_hardware()).then(|| {
        format!(
            "The {name} platform has no hardware behind it: \
             whoever controls a host can read and forge the data."
        )
    })
}

impl Answer {
    fn unreachable(problem: String) -> Self {
        Answer::Unreachable { state: "unreachable", coordinator: false, problem }
    }
}

impl Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{} on {}, generation {}, epoch {}",
            self.protocol, self.platform, self.generation, self.epoch
        )?;
        if let Some(warning) = &self.warning {
            writeln!(f, "{warning}")?;
        }
        if let Some(caveat) = self.durability.caveat() {
            writeln!(f, "{caveat}")?;
        }
        if self.trusted_clock {
            writeln!(f, "The platform's clock is trusted: leases have a term of {TERM:?}.")?;
        }
        let widths = self.nodes.iter().map(|row| row.client_addr.len());
        let width = widths.max().unwrap_or_default();
        writeln!(
            f,
            "\nSEAT  {:width$}  STATE        ROLE         EPOCH     APPLIED        KEYS",
            "ADDRESS"
        )?;
        for row in &self.nodes {
            write!(f, "{:<4}  {:width$}  ", row.id.number(), row.client_addr)?;
            match &row.answer {
                Answer::Reached(status) => writeln!(
                    f,
                    "{:11}  {:11}  {:>5}  {:>10}  {:>10}",
                    state_name(&status.state),
                    if status.coordinator { "coordinator" } else { "-" },
                    status.epoch,
                    status.applied,
                    status.keys,
                )?,
                Answer::Unreachable { state, problem, .. } => writeln!(f, "{state}  ({problem})")?,
            }
        }
        for row in &self.nodes {
            if let Answer::Reached(Status { damage: Some(damage), .. }) = &row.answer {
                writeln!(f, "Seat {} has damage, which its peers will repair: {damage}.", row.id)?;
            }
        }
        Ok(())
    }
}

fn state_name(state: &SeatState) -> &'static str {
    match state {
        SeatState::Active => "active",
        SeatState::Inactive => "inactive",
        SeatState::Joining => "joining",
        SeatState::Waiting => "waiting",
    }
}
