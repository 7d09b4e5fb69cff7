//! Options that several commands share.

mod policy;

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use recipe_core::{Seat, Seats};
use recipe_replica::owner::DEFAULT_CLIENT;

pub use self::policy::{PolicyOptions, parse_hex};
use crate::config::Config;
use crate::directory::ClusterDirectory;

/// The environment variable that stands in for `--cluster`.
pub const CLUSTER_VARIABLE: &str = "RECIPE_CLUSTER";
/// The one that stands in for `--client`.
pub const CLIENT_VARIABLE: &str = "RECIPE_CLIENT";

/// How a client names its cluster.
#[derive(Args)]
pub struct ClusterOption {
    /// The cluster's directory
    #[arg(long, env = CLUSTER_VARIABLE, value_name = "DIR")]
    cluster: PathBuf,
    /// The client to be, whose files are in DIR/clients/NAME/ [default: the one in DIR/client/]
    #[arg(long, env = CLIENT_VARIABLE, value_name = "NAME", value_parser = parse_client)]
    client: Option<String>,
}

impl ClusterOption {
    pub fn directory(&self) -> ClusterDirectory {
        ClusterDirectory::new(&self.cluster)
    }

    /// The directory of the client's certificate and key.
    pub fn credentials(&self) -> PathBuf {
        self.directory().client_named(self.client.as_deref().unwrap_or(DEFAULT_CLIENT))
    }
}

#[derive(Args)]
pub struct Without {
    /// Leave this seat out, and count it as faulty. It has to be stopped. May be repeated
    #[arg(long, value_name = "N", value_parser = parse_seat, value_delimiter = ',')]
    without: Vec<Seat>,
}

impl Without {
    pub fn seats(&self, config: &Config) -> Result<Seats> {
        self.without.iter().map(|&id| Ok(config.seat(id)?.id)).collect()
    }
}

/// Where this machine's TEE is.
#[derive(Args, Clone, Default)]
pub struct TeeDirectory {
    /// Replaces /dev/attestation (SGX) or /sys/kernel/config/tsm/report (TDX and SNP)
    #[arg(long, env = "RECIPE_TEE_DIR", value_name = "DIR")]
    pub tee_dir: Option<PathBuf>,
}

/// Parses a seat's number.
pub fn parse_seat(text: &str) -> Result<Seat, String> {
    let number: u8 = text.parse().map_err(|_| "a seat is a small number")?;
    Seat::try_from(number).map_err(|error| error.to_string())
}

/// Parses a client's name, which also names its directory.
pub fn parse_client(text: &str) -> Result<String, &'static str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte);
    let is_name = text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.len() <= 64
        && text.bytes().all(is_plain);
    is_name.then(|| text.into()).ok_or(
        "a client's name has up to 64 ASCII letters, digits and -_.@, and starts with a letter or digit",
    )
}
