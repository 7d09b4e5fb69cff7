//! The systems that Recipe is compared with. Each gets the settings that suit it best.

mod bft_smart;
mod etcd;
mod valkey;

use std::{path::Path, str::FromStr};

use anyhow::{Context, Result, bail};
use recipe_client::Credentials;

use crate::{
    Api, Target,
    sweep::{Deployment, System},
};

pub use self::{bft_smart::bft_smart, valkey::write_certificates};

/// A peer that is found on the PATH.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Peer {
    /// Three members, with linearizable reads
    Etcd,
    /// One process, with TLS and no persistence
    Valkey,
}

impl Peer {
    /// The peer as this machine runs it.
    pub fn system(self) -> System {
        match self {
            Peer::Etcd => System::new("etcd", etcd::deploy),
            Peer::Valkey => System::new("valkey", valkey::deploy),
        }
    }
}

/// A peer that is already running: `etcd=ADDRESSES[@TLS_DIR]`, the same for `valkey`, or
/// `bft-smart=DIR`.
#[derive(Clone, Debug)]
pub struct Remote {
    name: String,
    place: String,
}

impl FromStr for Remote {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, place) =
            text.split_once('=').ok_or("write SYSTEM=WHERE, as in etcd=a:2379,b:2379")?;
        Ok(Self { name: name.into(), place: place.into() })
    }
}

impl Remote {
    /// Checks what can be checked without connecting.
    pub fn system(&self) -> Result<System> {
        let name = format!("{} remote", self.name);
        let api = match self.name.as_str() {
            "bft-smart" => return bft_smart::remote(name, self.place.as_ref()),
            "etcd" => Api::Etcd,
            "valkey" => Api::Resp,
            other => bail!("--remote knows no system {other:?}; use bft-smart, etcd or valkey"),
        };
        let (addresses, credentials) = match self.place.split_once('@') {
            None => (self.place.as_str(), None),
            Some((addresses, directory)) => (addresses, Some(Path::new(directory))),
        };
        let credentials = credentials.map(Credentials::load).transpose().context("--remote")?;
        let target =
            Target { addresses: addresses.split(',').map(Into::into).collect(), credentials, api };
        Ok(System::new(name, move |_| {
            let leaders = (api == Api::Etcd).then(|| etcd::leaders(target.clone()));
            Ok(Deployment { leaders, ..Deployment::running(target.clone()) })
        }))
    }
}
