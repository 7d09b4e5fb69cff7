//! `recipe status`: a row for each seat.

mod table;

use anyhow::Result;
use clap::Args;
use recipe_core::{Seat, quorum};
use recipe_host::status::{Admissibility, NodeStatus};
use serde::Serialize;

use crate::config::Durability;
use crate::options::ClusterOption;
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
    Reached(Box<Reached>),
    Unreachable { state: &'static str, coordinator: bool, problem: String },
}

#[derive(Serialize)]
struct Reached {
    #[serde(flatten)]
    node: NodeStatus,
    would_be_readmitted: bool,
    obstacle: Option<String>,
}

pub async fn run(options: &Options, protocols: Protocols<'_>) -> Result<()> {
    let config = options.cluster.directory().read_config()?;
    let protocol = config.find_protocol(protocols)?;
    let answers = survey(&config).await;
    let views = answers.iter().flatten().map(|node| (node.replica.generation, node.replica.epoch));
    let (generation, epoch) = views.max().unwrap_or_default();
    let reached = |node: &NodeStatus| {
        let obstacle = obstacle(node, &answers);
        let (node, would_be_readmitted) = (node.clone(), obstacle.is_none());
        Answer::Reached(Box::new(Reached { node, would_be_readmitted, obstacle }))
    };
    let rows = config.seats.iter().zip(&answers).map(|(seat, answer)| Row {
        id: seat.id,
        client_addr: seat.client_address(),
        answer: answer
            .as_ref()
            .map_or_else(|problem| Answer::unreachable(problem.clone()), reached),
    });
    let report = Report {
        cluster: &config.cluster,
        protocol: protocol.name(),
        platform: &config.platform,
        hardware: config.platform().has_hardware(),
        durability: config.durability,
        trusted_clock: config.trusted_clock,
        warning: config.platform_caveat(),
        generation,
        epoch,
        nodes: rows.collect(),
    };
    match options.json {
        true => output::print_line(serde_json::to_string(&report)?),
        false => output::print(report.to_string()),
    }
}

impl Answer {
    fn unreachable(problem: String) -> Self {
        Answer::Unreachable { state: "unreachable", coordinator: false, problem }
    }
}

/// What would keep a seat out if it restarted now, given all the seats' answers.
fn obstacle(node: &NodeStatus, all: &[Result<NodeStatus, String>]) -> Option<String> {
    let others = || all.iter().flatten().filter(|other| other.replica.seat != node.replica.seat);
    let ready = || others().filter(|other| other.is_ready()).map(|other| &other.replica);
    // This seat may be all that connects the others.
    let has_majority = ready().any(|one| {
        let linked = ready()
            .filter(|other| one.hears.contains(other.seat) && other.hears.contains(one.seat));
        1 + linked.count() >= quorum(all.len())
    });
    match &node.admission {
        None => Some("its evidence has not been checked yet".into()),
        Some(Admissibility { refusal: Some(refusal), .. }) => Some(refusal.clone()),
        // It has judged its evidence by a policy that may no longer hold.
        _ if !node.is_ready()
            && others().any(|it| it.replica.charter_version > node.replica.charter_version) =>
        {
            Some("it lacks the latest charter, and may be locked out by it".into())
        }
        _ if !has_majority => {
            Some("the other seats are no live majority, so it would need `recipe start`".into())
        }
        _ => None,
    }
}
