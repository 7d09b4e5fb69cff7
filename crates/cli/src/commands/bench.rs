//! `recipe bench`: points the load generator at a cluster or at any RESP server.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use recipe_bench::Target;
use recipe_client::Credentials;
use recipe_core::Seat;

use crate::arguments::{CLUSTER_VARIABLE, parse_seat};
use crate::directory::ClusterDirectory;
use crate::output;

#[derive(Args)]
#[group(id = "target")]
pub struct Options {
    // The variable is read by hand: to clap it would conflict with --server.
    /// The cluster's directory [env: RECIPE_CLUSTER]
    #[arg(long, value_name = "DIR", conflicts_with = "server")]
    cluster: Option<PathBuf>,
    /// Send everything to this seat [default: spread over all]
    #[arg(long, value_name = "N", value_parser = parse_seat, conflicts_with = "server")]
    node: Option<Seat>,
    /// Any RESP server, in place of a cluster; several share the load
    #[arg(long, value_name = "HOST:PORT", num_args = 1.., value_delimiter = ',')]
    server: Vec<String>,
    /// Reach --server over TLS, with the ca.pem, cert.pem and key.pem in this directory
    #[arg(long, value_name = "DIR", requires = "server", conflicts_with_all = ["cluster", "node"])]
    tls_dir: Option<PathBuf>,
    #[command(flatten)]
    workload: recipe_bench::Options,
}

pub fn run(options: &Options) -> Result<()> {
    let report = recipe_bench::run(&options.target()?, &options.workload)?;
    match options.workload.json {
        true => output::print_line(serde_json::to_string(&report)?)?,
        false => output::print_line(report.to_string().trim_end())?,
    }
    ensure!(
        report.is_clean(),
        "some replies were errors or wrong, so these figures do not count; check the servers"
    );
    Ok(())
}

impl Options {
    fn target(&self) -> Result<Target> {
        if !self.server.is_empty() {
            return Ok(Target {
                addresses: self.server.clone(),
                credentials: self.tls_dir.as_deref().map(Credentials::load).transpose()?,
            });
        }
        let from_environment = || std::env::var_os(CLUSTER_VARIABLE).map(PathBuf::from);
        let root = self.cluster.clone().or_else(from_environment);
        let root = root.context("there is no target; pass --cluster DIR or --server HOST:PORT")?;
        let directory = ClusterDirectory::new(&root);
        let config = directory.read_config()?;
        let seats = match self.node {
            Some(id) => std::slice::from_ref(config.seat(id)?),
            None => &config.seats,
        };
        Ok(Target {
            addresses: seats.iter().map(|seat| seat.client_address()).collect(),
            credentials: Some(directory.read_credentials()?),
        })
    }
}
