//! `recipe init`: founds a cluster.

mod files;
mod options;

use anyhow::Result;
use recipe_replica::owner::NewCluster;

pub use self::files::Staging;
pub use self::options::Options;
use crate::CommandLine;
use crate::config::Config;
use crate::directory::ClusterDirectory;
use crate::output::{self, shell_word};

/// A cluster that exists in memory only.
pub struct Founded {
    pub config: Config,
    pub secrets: NewCluster,
}

pub fn run(options: &Options, command_line: &CommandLine) -> Result<()> {
    let directory = ClusterDirectory::new(&options.directory);
    let founded = options.found(command_line, None)?;
    founded.write(&directory)?;
    founded.announce(&directory)
}

impl Founded {
    /// Says what was written, and what to do next.
    pub fn announce(&self, directory: &ClusterDirectory) -> Result<()> {
        let Config { protocol, seats, durability, .. } = &self.config;
        let (recipe, root) = (output::program(), shell_word(directory.root()));
        output::print(format!(
            "Wrote a {protocol} cluster of {} to {root}.\n\
             Keep {} secret and away from the hosts.\n\
             Keep a copy of it elsewhere: nothing else can start the cluster or open its backups.\n\
             On host N, with cluster.toml and node-N/:  {recipe} node {root} --id N\n\
             Then here:                                 {recipe} start {root}\n",
            seats.len(),
            directory.owner().display(),
        ))?;
        self.config.platform_caveat().map_or(Ok(()), output::print_line)?;
        durability.caveat().map_or(Ok(()), output::print_line)
    }
}
