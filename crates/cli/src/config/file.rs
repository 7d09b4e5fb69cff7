//! Reading and writing `cluster.toml`, with errors that name the line.

use std::collections::HashSet;
use std::fmt::{Display, Write};
use std::fs;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Error, Result, anyhow};
use recipe_attestation::{Platform, Policy};
use recipe_core::{MAX_SEATS, ProtocolKind, Seat};
use recipe_replica::SignedCharter;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::policy::{self, PolicyTable};
use super::{Config, Durability, Host, Ports, SeatConfig, TransportConfig, TransportKind};
use crate::protocols::Protocols;

const SIGNATURE_NEEDED: &str = "that edit needs the owner's signature, so undo it";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    cluster: Spanned<String>,
    protocol: Spanned<String>,
    platform: Spanned<String>,
    durability: Option<Spanned<Durability>>,
    trusted_clock: Option<Spanned<bool>>,
    charter_version: Option<u64>,
    policy: Option<Spanned<PolicyTable>>,
    seat: Vec<SeatTable>,
    transport: Option<TransportKind>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SeatTable {
    id: Spanned<Number>,
    host: Host,
    client_port: Spanned<Number>,
    peer_port: Spanned<Number>,
    metrics_port: Spanned<Number>,
    direct_host: Option<Host>,
}

/// Any value, so that a wrong one is explained in terms of seats and ports, not of Rust's types.
type Number = Value;

/// A [`Config`] that remembers where it was read from.
pub struct ConfigFile {
    config: Config,
    document: Document,
    source: Source,
}

struct Source {
    path: PathBuf,
    text: String,
}

impl Deref for ConfigFile {
    type Target = Config;

    fn deref(&self) -> &Config {
        &self.config
    }
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path).map_err(|error| {
            let next = match error.kind() {
                std::io::ErrorKind::InvalidData => "save it as UTF-8",
                _ => "name a cluster's directory, or make one with `recipe init`",
            };
            anyhow!("cannot read {}: {error}; {next}", path.display())
        })?;
        Self::parse(path, text)
    }

    pub(super) fn parse(path: &Path, text: String) -> Result<Self> {
        let path = path.to_owned();
        let source = Source { path, text };
        let document: Document = toml::from_str(&source.text).map_err(|error| {
            let problem = error.message().trim();
            source.error(error.span(), format_args!("{problem}; correct the file"))
        })?;
        let config = Config {
            cluster: document.cluster.get_ref().clone(),
            protocol: document.protocol.get_ref().clone(),
            platform: document.platform.get_ref().clone(),
            durability: document
                .durability
                .as_ref()
                .map(|value| *value.get_ref())
                .unwrap_or_default(),
            trusted_clock: document.trusted_clock.as_ref().is_some_and(|value| *value.get_ref()),
            policy: document.policy.as_ref().map(|table| source.policy(table)).transpose()?,
            charter_version: document.charter_version.unwrap_or(1),
            seats: source.seats(&document.seat)?,
            transport: document.transport(),
        };
        Ok(ConfigFile { config, document, source })
    }

    pub fn path(&self) -> &Path {
        &self.source.path
    }

    pub(super) fn text(&self) -> &str {
        &self.source.text
    }

    /// The protocol that the file names.
    pub fn find_protocol(&self, protocols: Protocols<'_>) -> Result<ProtocolKind> {
        let span = self.document.protocol.span();
        protocols.find(&self.protocol).map_err(|error| self.source.error(Some(span), error))
    }

    /// The platform that the file names.
    pub fn find_platform(&self) -> Result<Arc<dyn Platform>> {
        let span = self.document.platform.span();
        recipe_attestation::platform(&self.platform)
            .map_err(|error| self.source.error(Some(span), error))
    }

    /// Refuses a file that differs from what the owner signed. The file and a charter travel
    /// separately, so they have to agree on seats and policy only if they are of the same version.
    pub fn check_against(&self, signed: &SignedCharter) -> Result<()> {
        self.check_terms(signed)?;
        let (found, charter) = (self.seat_ids(), signed.charter());
        if found != charter.seats && self.charter_version == charter.version {
            let problem = format_args!(
                "it lists seats {found}, but the owner signed for {}; {SIGNATURE_NEEDED}, \
                 and use `recipe member`",
                charter.seats
            );
            return Err(self.source.error(None, problem));
        }
        if self.policy.clone().unwrap_or_default() != *charter.policy()
            && self.charter_version == charter.version
        {
            let problem = format_args!(
                "[policy] is not what the owner signed; {SIGNATURE_NEEDED}, and use `recipe policy`"
            );
            return Err(self
                .source
                .error(self.document.policy.as_ref().map(Spanned::span), problem));
        }
        Ok(())
    }

    /// Checks what no change of seats alters.
    pub fn check_terms(&self, signed: &SignedCharter) -> Result<()> {
        let (document, charter) = (&self.document, signed.charter());
        if self.cluster != charter.cluster.to_string() {
            let problem = format_args!(
                "the keys beside this file are of cluster {}, not {}; use files from one directory",
                charter.cluster, self.cluster
            );
            return Err(self.source.error(Some(document.cluster.span()), problem));
        }
        for (key, found, signed) in [
            ("protocol", &document.protocol, &charter.protocol),
            ("platform", &document.platform, &charter.platform),
        ] {
            let (span, found) = (found.span(), found.get_ref());
            if found != signed {
                let problem = format_args!(
                    "{key} is {found:?}, but the owner signed {signed:?}; {SIGNATURE_NEEDED}"
                );
                return Err(self.source.error(Some(span), problem));
            }
        }
        let unsigned = |key, value: &dyn Display, span| {
            let problem =
                format_args!("{key} is {value}, which the owner did not sign; {SIGNATURE_NEEDED}");
            Err(self.source.error(span, problem))
        };
        if charter.durability != self.durability.into() {
            let value = Value::from(self.durability.name());
            return unsigned("durability", &value, document.durability.as_ref().map(Spanned::span));
        }
        if charter.trusts_clock() != self.trusted_clock {
            let span = document.trusted_clock.as_ref().map(Spanned::span);
            return unsigned("trusted_clock", &self.trusted_clock, span);
        }
        Ok(())
    }
}

impl Document {
    fn transport(&self) -> TransportConfig {
        let direct_hosts = self.seat.iter().filter_map(|table| {
            Some((table.id.get_ref().clone().try_into().ok()?, table.direct_host.clone()?))
        });
        let kind = self.transport.unwrap_or_default();
        TransportConfig { kind, direct_hosts: direct_hosts.collect() }
    }
}

impl Source {
    fn error(&self, span: Option<Range<usize>>, problem: impl Display) -> Error {
        let path = self.path.display();
        // A key that is missing from the top level is on no line, and comes with an empty span.
        match span.filter(|span| span.end > 0) {
            Some(span) => {
                let before = self.text.bytes().take(span.start);
                let line = 1 + before.filter(|&byte| byte == b'\n').count();
                anyhow!("{path} line {line}: {problem}")
            }
            None => anyhow!("{path}: {problem}"),
        }
    }

    fn policy(&self, table: &Spanned<PolicyTable>) -> Result<Policy> {
        let refuse = |error| self.error(Some(table.span()), format_args!("{error}; correct it"));
        table.get_ref().parse().map_err(refuse)
    }

    fn seats(&self, tables: &[SeatTable]) -> Result<Vec<SeatConfig>> {
        let mut seats = Vec::<SeatConfig>::new();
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
                    self.error(Some(table.id.span()), problem)
                })?;
            let mut claim = |value: &Spanned<Number>| match self.port(value)? {
                port if taken.insert((&table.host, port)) => Ok(port),
                port => {
                    let host = &table.host;
                    let problem = format_args!("port {port} is used twice on {host}; change one");
                    Err(self.error(Some(value.span()), problem))
                }
            };
            let ports = Ports {
                client: claim(&table.client_port)?,
                peer: claim(&table.peer_port)?,
                metrics: claim(&table.metrics_port)?,
            };
            let host = table.host.clone();
            seats.push(SeatConfig { id, host, ports });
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

impl Config {
    /// The text of the file. It is written by hand for the sake of its comments.
    pub fn to_toml(&self) -> String {
        let mut text = format!(
            "# A Recipe cluster. This file holds no secret. Hosts and ports are yours to edit.\n\
             # The owner has signed these values and the set of seats, which `recipe member` changes.\n\
             cluster = {}\nprotocol = {}\nplatform = {}\ndurability = {}\ntrusted_clock = {}\n\
             charter_version = {}\n",
            Value::from(self.cluster.as_str()),
            Value::from(self.protocol.as_str()),
            Value::from(self.platform.as_str()),
            Value::from(self.durability.name()),
            self.trusted_clock,
            self.charter_version,
        );
        text += &self.transport.lines();
        if let Some(policy) = &self.policy {
            let mut table = toml_edit::Table::new();
            policy::show(policy, &mut table);
            let _ = write!(text, "\n# Signed too: `recipe policy` changes it.\n[policy]\n{table}");
        }
        for SeatConfig { id, host, ports } in &self.seats {
            let _ = write!(
                text,
                "\n[[seat]]\nid = {id}\nhost = \"{host}\"\n\
                 client_port = {}\npeer_port = {}\nmetrics_port = {}\n",
                ports.client, ports.peer, ports.metrics,
            );
            text += &self.transport.seat_line(*id);
        }
        text
    }
}
