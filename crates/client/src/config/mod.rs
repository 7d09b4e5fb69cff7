//! The one reader of `cluster.toml`, for a client and for the `recipe` command.

mod host;
mod policy;
mod seats;
mod source;

use std::sync::Arc;

use recipe_attestation::{ClusterId, Platform, Policy, PublicKey};
use serde::Deserialize;
use toml::Spanned;

pub use self::host::Host;
use self::policy::PolicyTable;
pub use self::seats::ListedSeat;
use self::seats::SeatTable;
pub use self::source::Source;
use crate::Error;

type Result<T> = std::result::Result<T, Error>;

/// Every key of the file, as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Document {
    pub cluster: Spanned<String>,
    pub protocol: Spanned<String>,
    pub platform: Spanned<String>,
    pub durability: Option<Spanned<String>>,
    pub trusted_clock: Option<Spanned<bool>>,
    pub charter_version: Option<u64>,
    pub owner: Option<Spanned<String>>,
    pub transport: Option<Spanned<String>>,
    pub policy: Option<Spanned<PolicyTable>>,
    seat: Vec<SeatTable>,
}

/// The file, with the values checked that a client needs.
pub struct ClusterFile {
    pub source: Source,
    pub written: Document,
    pub cluster: ClusterId,
    pub platform: Arc<dyn Platform>,
    pub owner: Option<PublicKey>,
    pub policy: Option<Policy>,
    /// In order.
    pub seats: Vec<ListedSeat>,
}

impl ClusterFile {
    pub fn parse(source: Source) -> Result<Self> {
        let written: Document = source.parse()?;
        let cluster = source.value(&written.cluster, |id| {
            let problem = "a cluster's id has 32 hexadecimal digits; copy the owner's file again";
            hex::FromHex::from_hex(id).map(ClusterId).map_err(|_| problem)
        })?;
        let platform =
            source.value(&written.platform, |name| recipe_attestation::platform(name))?;
        let owner = written.owner.as_ref().map(|key| {
            source.value(key, |key| key.parse().map_err(|error| format!("{error}; correct it")))
        });
        let policy = written.policy.as_ref().map(|table| table.get_ref().read(&source, &*platform));
        let (owner, policy) = (owner.transpose()?, policy.transpose()?);
        let seats = seats::read(&source, &written.seat)?;
        Ok(ClusterFile { source, written, cluster, platform, owner, policy, seats })
    }
}
