//! A connection to any of the systems, as the load sees it.

pub(crate) mod etcd;
mod grpc;
mod resp;

use rand::rngs::SmallRng;
use recipe_client::Error;

use self::{etcd::Etcd, resp::Resp};
use crate::{Api, Target, ledger::Ledger};

pub(crate) enum Wire {
    Resp(Resp),
    Etcd(Etcd),
}

impl Wire {
    pub(crate) async fn open(address: &str, target: &Target) -> Result<Self, Error> {
        let credentials = target.credentials.as_ref();
        match target.api {
            Api::Resp => Resp::open(address, credentials).await.map(Self::Resp),
            Api::Etcd => Etcd::open(address, credentials).await.map(Self::Etcd),
        }
    }

    /// Sends the ledger's batch all at once, and settles each reply as it arrives.
    pub(crate) async fn exchange(
        &mut self,
        ledger: &mut Ledger<'_>,
        rng: &mut SmallRng,
    ) -> Result<(), Error> {
        match self {
            Self::Resp(resp) => resp.exchange(ledger, rng).await,
            Self::Etcd(etcd) => etcd.exchange(ledger, rng).await,
        }
    }

    /// Whether nothing was received beyond the replies. HTTP/2 sees to that by itself.
    pub(crate) fn is_idle(&self) -> bool {
        match self {
            Self::Resp(resp) => resp.connection.is_idle(),
            Self::Etcd(_) => true,
        }
    }
}
