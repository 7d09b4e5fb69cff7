//! A Recipe cluster or RESP servers that are already running.

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use itertools::Itertools;
use recipe_bench::sweep::{Deployment, System};
use recipe_bench::{Api, Target};
use recipe_client::Credentials;
use recipe_core::Seat;
use recipe_replica::owner::DEFAULT_CLIENT;

use crate::block_on;
use crate::config::Config;
use crate::directory::ClusterDirectory;
use crate::options::{CLIENT_VARIABLE, CLUSTER_VARIABLE, parse_client, parse_seat};
use crate::survey::survey;

#[derive(Args)]
#[command(next_help_heading = "What is already running")]
pub struct Running {
    // The variables are read by hand: to clap they would conflict with --server.
    /// The cluster's directory [env: RECIPE_CLUSTER]
    #[arg(long, value_name = "DIR", conflicts_with = "server")]
    cluster: Option<PathBuf>,
    /// The client to be [env: RECIPE_CLIENT] [default: the one in DIR/client/]
    #[arg(long, value_name = "NAME", value_parser = parse_client, conflicts_with = "server")]
    client: Option<String>,
    /// Send everything to this seat [default: spread over all]
    #[arg(long, value_name = "N", value_parser = parse_seat, conflicts_with_all = ["server", "entry"])]
    node: Option<Seat>,
    /// Any RESP server, in place of a cluster; several share the load
    #[arg(long, value_name = "HOST:PORT", num_args = 1.., value_delimiter = ',')]
    server: Vec<String>,
    /// Reach --server over TLS, with the ca.pem, cert.pem and key.pem in this directory
    #[arg(long, value_name = "DIR", requires = "server", conflicts_with_all = ["cluster", "node"])]
    tls_dir: Option<PathBuf>,
}

pub struct Found {
    pub target: Target,
    /// For a cluster, with only the seats of the target.
    config: Option<Config>,
}

impl Running {
    /// The environment names a cluster only when nothing else is to be measured.
    pub fn find(&self, is_alone: bool) -> Result<Option<Found>> {
        if !self.server.is_empty() {
            let credentials = self.tls_dir.as_deref().map(Credentials::load).transpose()?;
            let target = Target { addresses: self.server.clone(), credentials, api: Api::Resp };
            return Ok(Some(Found { target, config: None }));
        }
        let from_environment = std::env::var_os(CLUSTER_VARIABLE).filter(|_| is_alone);
        let root = self.cluster.clone().or(from_environment.map(PathBuf::from));
        let Some(root) = root else {
            ensure!(
                self.client.is_none() && self.node.is_none(),
                "--client and --node are about a running cluster; name one with --cluster"
            );
            return Ok(None);
        };
        Found::cluster(&ClusterDirectory::new(&root), &self.client()?, self.node).map(Some)
    }

    fn client(&self) -> Result<String> {
        match (&self.client, std::env::var_os(CLIENT_VARIABLE)) {
            (Some(name), _) => Ok(name.clone()),
            (None, Some(name)) => parse_client(&name.to_string_lossy())
                .map_err(|problem| anyhow!("{problem}; correct {CLIENT_VARIABLE}")),
            (None, None) => Ok(DEFAULT_CLIENT.into()),
        }
    }
}

impl Found {
    pub fn cluster(directory: &ClusterDirectory, client: &str, only: Option<Seat>) -> Result<Self> {
        let mut config = Config::clone(&*directory.read_config()?);
        if let Some(id) = only {
            config.seats = vec![config.seat(id)?.clone()];
        }
        let addresses = config.seats.iter().map(|seat| seat.client_address()).collect();
        let credentials = Some(Credentials::load(&directory.client_named(client))?);
        Ok(Found {
            target: Target { addresses, credentials, api: Api::Resp },
            config: Some(config),
        })
    }

    pub fn into_system(self) -> System {
        let name = self.config.as_ref().map_or("server".into(), |config| {
            format!("{} {} remote", config.protocol, config.durability.name())
        });
        System::new(name, move |_| Ok(self.deployment()))
    }

    pub fn deployment(&self) -> Deployment {
        let mut deployment = Deployment::running(self.target.clone());
        if let Some(config) = self.config.clone() {
            deployment.leaders = Some(Box::new(move || {
                let statuses = block_on(async { Ok(survey(&config).await) })?.into_iter();
                Ok(statuses
                    .positions(|status| status.is_ok_and(|seat| seat.replica.coordinator))
                    .collect())
            }));
        }
        deployment
    }
}
