//! The parts of `cluster.toml` that both a client and the `recipe` command read.

mod host;
mod policy;

use std::collections::HashSet;
use std::fmt::Display;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use recipe_attestation::{Platform, Policy, PublicKey};
use recipe_core::{MAX_SEATS, Seat};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::{Spanned, Value};

pub use self::host::Host;
pub use self::policy::PolicyTable;
use crate::Error;

type Result<T> = std::result::Result<T, Error>;

/// A `[[seat]]` as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SeatTable {
    id: Spanned<Number>,
    host: Host,
    client_port: Spanned<Number>,
    peer_port: Spanned<Number>,
    metrics_port: Spanned<Number>,
    direct_host: Option<Host>,
}

/// Any value, so that a wrong one is explained in terms of seats and ports, not of Rust's types.
type Number = Value;

/// A `[[seat]]` that has been checked.
#[derive(Clone, Debug)]
pub struct ListedSeat {
    /// Its number.
    pub id: Seat,
    /// Its machine.
    pub host: Host,
    /// Where it serves clients.
    pub client_port: u16,
    /// Where it meets its peers.
    pub peer_port: u16,
    /// Where it serves its status.
    pub metrics_port: u16,
    /// The address of its RDMA card or DPDK port, if that is not its host's.
    pub direct_host: Option<Host>,
}

/// The text of the file, for errors that name the line.
pub struct Source {
    /// Where it is.
    pub path: PathBuf,
    /// What it holds.
    pub text: String,
}

impl Source {
    /// Reads the file.
    pub fn read(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path).map_err(|error| {
            let next = match error.kind() {
                std::io::ErrorKind::InvalidData => "save it as UTF-8",
                _ => "name a cluster's directory, or make one with `recipe init`",
            };
            Error::Config(format!("cannot read {}: {error}; {next}", path.display()))
        })?;
        Ok(Source { path: path.to_owned(), text })
    }

    /// Its keys and tables.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let problem = error.message().trim();
            self.error(error.span(), format_args!("{problem}; correct the file"))
        })
    }

    /// An error that names the line of `span`.
    pub fn error<E: From<Error>>(&self, span: Option<Range<usize>>, problem: impl Display) -> E {
        let path = self.path.display();
        // A key that is missing from the top level is on no line, and comes with an empty span.
        let message = match span.filter(|span| span.end > 0) {
            Some(span) => {
                let before = self.text.bytes().take(span.start);
                let line = 1 + before.filter(|&byte| byte == b'\n').count();
                format!("{path} line {line}: {problem}")
            }
            None => format!("{path}: {problem}"),
        };
        Error::Config(message).into()
    }

    /// The platform of this name.
    pub fn platform(&self, name: &Spanned<String>) -> Result<Arc<dyn Platform>> {
        recipe_attestation::platform(name.get_ref())
            .map_err(|error| self.error(Some(name.span()), error))
    }

    /// The owner's key that a value spells.
    pub fn owner(&self, key: &Spanned<String>) -> Result<PublicKey> {
        let refuse = |error| self.error(Some(key.span()), format_args!("{error}; correct it"));
        key.get_ref().parse().map_err(refuse)
    }

    /// The policy that a table shows.
    pub fn policy(&self, table: &Spanned<PolicyTable>) -> Result<Policy> {
        let refuse = |error| self.error(Some(table.span()), format_args!("{error}; correct it"));
        table.get_ref().parse().map_err(refuse)
    }

    /// The seats that these tables describe, in order.
    pub fn seats(&self, tables: &[SeatTable]) -> Result<Vec<ListedSeat>> {
        let mut seats = Vec::<ListedSeat>::new();
        let mut taken = HashSet::new();
        for table in tables {
            let number = table.id.get_ref().as_integer();
            let id = Seat::all(MAX_SEATS.into())
                .find(|id| Some(id.number().into()) == number)
                .filter(|&id| seats.iter().all(|seat| seat.id != id))
                .ok_or_else(|| {
                    let id = table.id.get_ref();
                    let problem = format_args!(
                        "id {id} does not fit; give each seat its own number from 1 to {MAX_SEATS}, without quotes"
                    );
                    self.error::<Error>(Some(table.id.span()), problem)
                })?;
            let mut claim = |value: &Spanned<Number>| match self.port(value)? {
                port if taken.insert((&table.host, port)) => Ok(port),
                port => {
                    let host = &table.host;
                    let problem = format_args!("port {port} is used twice on {host}; change one");
                    Err(self.error::<Error>(Some(value.span()), problem))
                }
            };
            seats.push(ListedSeat {
                id,
                host: table.host.clone(),
                client_port: claim(&table.client_port)?,
                peer_port: claim(&table.peer_port)?,
                metrics_port: claim(&table.metrics_port)?,
                direct_host: table.direct_host.clone(),
            });
        }
        if seats.is_empty() {
            return Err(self.error(None, "it lists no seat; give each a [[seat]] table"));
        }
        seats.sort_by_key(|seat| seat.id);
        Ok(seats)
    }

    fn port(&self, value: &Spanned<Number>) -> Result<u16> {
        let (span, value) = (value.span(), value.get_ref());
        match value.as_integer().map(u16::try_from) {
            Some(Ok(port @ 1..)) => Ok(port),
            _ => {
                let problem = format_args!("{value} is not a port; give a number from 1 to 65535");
                Err(self.error(Some(span), problem))
            }
        }
    }
}
