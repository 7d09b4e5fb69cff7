//! `GET /status` on a node's metrics port.
//!
//! It is plain HTTP, because a replica that waits for the owner has no certificate yet. The answer
//! is the host's word: good for operators, and never a ground for safety.

mod endpoint;
mod fetch;

use recipe_core::transport::Dropped;
use recipe_replica::Status;
use serde::{Deserialize, Serialize};

pub(crate) use self::endpoint::Endpoint;
pub use self::fetch::fetch;

const PATH: &str = "/status";

/// The JSON body of the answer.
#[derive(Serialize, Deserialize)]
pub struct NodeStatus {
    /// The cluster's id, in hex.
    pub cluster: String,
    /// What its transport has thrown away.
    #[serde(default)]
    pub dropped: Dropped,
    /// What the replica says about itself.
    #[serde(flatten)]
    pub replica: Status,
}
