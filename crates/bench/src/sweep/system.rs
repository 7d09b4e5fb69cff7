//! What a sweep measures: something that can be deployed, and then has servers.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::{Target, cpu::Processes, local::Yard};

/// Asks which servers coordinate now, by their place in the cluster.
pub type Leaders = Box<dyn Fn() -> Result<Vec<usize>>>;

type Deploy = Box<dyn Fn(&Path) -> Result<Deployment>>;

/// One system in one configuration.
pub struct System {
    /// Its label, which no other system of the sweep has.
    pub name: String,
    /// The names of the systems that its figures are divided by.
    pub baselines: Vec<String>,
    pub(super) deploy: Deploy,
}

/// A system that serves.
pub struct Deployment {
    /// All of its servers.
    pub target: Target,
    /// Its version and settings, for the record.
    pub settings: String,
    /// Its processes on this machine.
    pub yard: Option<Yard>,
    /// `None` if it has no leader, or does not tell.
    pub leaders: Option<Leaders>,
    /// Whether it needs load until its throughput levels off, before it is measured.
    pub warms_slowly: bool,
}

/// The servers that take the clients' connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Entry {
    /// Those that coordinate: the leader, or all if there is none
    Coordinator,
    /// One that does not coordinate, or just one if all do
    Follower,
    /// All of them
    All,
}

impl System {
    /// `deploy` is given the directory under which to keep any files.
    pub fn new(
        name: impl Into<String>,
        deploy: impl Fn(&Path) -> Result<Deployment> + 'static,
    ) -> Self {
        Self { name: name.into(), baselines: Vec::new(), deploy: Box::new(deploy) }
    }

    /// Starts it, with any files under `parent`.
    pub fn deploy(&self, parent: &Path) -> Result<Deployment> {
        (self.deploy)(parent)
    }
}

impl Deployment {
    /// Servers that someone else started.
    pub fn running(target: Target) -> Self {
        let settings = format!("already running on {}", target.addresses.join(", "));
        Self { target, settings, yard: None, leaders: None, warms_slowly: false }
    }

    /// Servers that last as long as the deployment.
    pub fn local(target: Target, yard: Yard, settings: String) -> Self {
        Self { yard: Some(yard), settings, ..Self::running(target) }
    }

    pub(super) fn processes(&self) -> Processes {
        self.yard.as_ref().map_or_else(Processes::default, Yard::processes)
    }

    pub(super) fn has_choice_of_entry(&self) -> bool {
        self.leaders.is_some() && self.target.addresses.len() > 1
    }

    /// Never empty.
    pub(super) fn find_leaders(&self) -> Result<Vec<usize>> {
        let leaders = self.leaders.as_ref().map(|ask| ask()).transpose()?;
        leaders
            .filter(|leaders| !leaders.is_empty())
            .context("no server says that it coordinates; check them, or pass --entry all")
    }

    pub(super) fn entered_by(&self, entry: Option<Entry>) -> Result<Target> {
        let all = &self.target.addresses;
        let places = match entry {
            None | Some(Entry::All) => (0..all.len()).collect(),
            Some(Entry::Coordinator) => self.find_leaders()?,
            Some(Entry::Follower) => {
                let leaders = self.find_leaders()?;
                // The last, which in a chain is the tail.
                vec![(0..all.len()).rfind(|place| !leaders.contains(place)).unwrap_or(0)]
            }
        };
        let addresses = places.into_iter().map(|place| all[place].clone()).collect();
        Ok(Target { addresses, ..self.target.clone() })
    }
}

impl Entry {
    pub(super) fn name(self) -> &'static str {
        match self {
            Entry::Coordinator => "coordinator",
            Entry::Follower => "follower",
            Entry::All => "all",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Api;

    #[test]
    fn entries_follow_the_coordinators() {
        for (leaders, entry, expected) in [
            (vec![0], Entry::Coordinator, "a"),
            (vec![0], Entry::Follower, "c"),
            (vec![1], Entry::All, "abc"),
            (vec![0, 1, 2], Entry::Coordinator, "abc"),
            (vec![0, 1, 2], Entry::Follower, "a"),
        ] {
            let addresses = ["a", "b", "c"].map(String::from).into();
            let mut deployment =
                Deployment::running(Target { addresses, credentials: None, api: Api::Resp });
            deployment.leaders = Some(Box::new(move || Ok(leaders.clone())));
            assert_eq!(deployment.entered_by(Some(entry)).unwrap().addresses.concat(), expected);
        }
    }
}
