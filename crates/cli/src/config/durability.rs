//! Where a cluster keeps its data, as people write it.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Durability {
    /// A write is acknowledged once a majority has synced it
    #[default]
    Disk,
    /// Nothing is written, and the data is gone once a majority has stopped
    Memory,
}

impl Durability {
    pub fn name(self) -> &'static str {
        match self {
            Durability::Disk => "disk",
            Durability::Memory => "memory",
        }
    }

    /// What a user has to know about it.
    pub fn caveat(self) -> Option<&'static str> {
        (self == Durability::Memory).then_some(
            "Durability is memory: the data is gone for good once a majority of the seats stops.",
        )
    }
}

impl From<Durability> for recipe_replica::Durability {
    fn from(durability: Durability) -> Self {
        match durability {
            Durability::Disk => Self::Disk,
            Durability::Memory => Self::Memory,
        }
    }
}
