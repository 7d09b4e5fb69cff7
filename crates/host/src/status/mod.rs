//! What a node's metrics port serves: `/status`, `/metrics`, `/healthz` and `/readyz`.
//!
//! It is plain HTTP, because a replica that waits for the owner has no certificate yet. The answers
//! are the host's word: good for operators, and never a ground for safety.

mod endpoint;
mod fetch;
mod metrics;
mod self_check;

use recipe_core::transport::Dropped;
use recipe_replica::{Replica, Status};
use serde::{Deserialize, Serialize};

pub(crate) use self::endpoint::Endpoint;
pub use self::fetch::fetch;
pub(crate) use self::metrics::Latencies;
pub use self::self_check::Admissibility;
pub(crate) use self::self_check::SelfCheck;
use crate::days_left;

const PATH: &str = "/status";

/// The JSON body of `/status`.
#[derive(Clone, Serialize, Deserialize)]
pub struct NodeStatus {
    /// The cluster's id, in hex.
    pub cluster: String,
    /// What its transport has thrown away.
    pub dropped: Dropped,
    /// What the replica says about itself.
    #[serde(flatten)]
    pub replica: Status,
    /// How its evidence last fared under its own charter's policy.
    pub admission: Option<Admissibility>,
    /// How long things last, by the host's clock.
    pub days_left: DaysLeft,
    /// How many earlier incarnations in this process found a value altered.
    pub altered_values: u64,
}

/// Whole days until things expire.
#[derive(Clone, Serialize, Deserialize)]
pub struct DaysLeft {
    /// The replica's own certificate, which it renews.
    pub server_certificate: Option<i64>,
    /// The collateral of its evidence, which its host renews.
    pub collateral: Option<i64>,
    /// The latest certificate of the client that has least time, which the owner has to renew.
    pub client_certificate: Option<i64>,
}

impl DaysLeft {
    fn known(&self) -> impl Iterator<Item = (&'static str, i64)> {
        let all = [
            ("server_certificate", self.server_certificate),
            ("collateral", self.collateral),
            ("client_certificate", self.client_certificate),
        ];
        all.into_iter().filter_map(|(what, days)| Some((what, days?)))
    }
}

impl NodeStatus {
    pub(crate) fn of(
        replica: &Replica,
        dropped: Dropped,
        admission: Option<Admissibility>,
        altered_values: u64,
    ) -> Self {
        let (status, charter) = (replica.status(), replica.charter());
        let clients = charter.clients().into_iter().flat_map(|clients| clients.values());
        let first_client = clients.filter_map(|it| Some(it.certificates.last()?.expires_at)).min();
        let days_left = DaysLeft {
            server_certificate: status.certificate_expires_at.map(days_left),
            collateral: admission.as_ref().and_then(|it| it.expires_at).map(days_left),
            client_certificate: first_client.map(days_left),
        };
        let cluster = charter.cluster.to_string();
        NodeStatus { cluster, dropped, replica: status, admission, days_left, altered_values }
    }

    /// Whether a request through it would succeed.
    pub fn is_ready(&self) -> bool {
        self.replica.hindrance.is_none() && !self.replica.is_shutting_down
    }
}
