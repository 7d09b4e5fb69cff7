//! Reading and writing `cluster.toml`, with errors that name the line.

use std::fmt::{Display, Write};
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use recipe_attestation::Platform;
use recipe_client::config::{PolicyTable, SeatTable, Source};
use recipe_core::ProtocolKind;
use recipe_replica::SignedCharter;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::{Config, Durability, SeatConfig, TransportConfig, TransportKind, policy};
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
    owner: Option<Spanned<String>>,
    policy: Option<Spanned<PolicyTable>>,
    seat: Vec<SeatTable>,
    transport: Option<TransportKind>,
}

/// A [`Config`] that remembers where it was read from.
pub struct ConfigFile {
    config: Config,
    document: Document,
    source: Source,
}

impl Deref for ConfigFile {
    type Target = Config;

    fn deref(&self) -> &Config {
        &self.config
    }
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self> {
        Self::of(Source::read(path)?)
    }

    pub(super) fn parse(path: &Path, text: String) -> Result<Self> {
        Self::of(Source { path: path.to_owned(), text })
    }

    fn of(source: Source) -> Result<Self> {
        let document: Document = source.parse()?;
        let seats = source.seats(&document.seat)?;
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
            owner: document.owner.as_ref().map(|key| source.owner(key)).transpose()?,
            charter_version: document.charter_version.unwrap_or(1),
            transport: TransportConfig {
                kind: document.transport.unwrap_or_default(),
                direct_hosts: seats
                    .iter()
                    .filter_map(|seat| Some((seat.id, seat.direct_host.clone()?)))
                    .collect(),
            },
            seats: seats.into_iter().map(SeatConfig::from).collect(),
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
        Ok(self.source.platform(&self.document.platform)?)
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
        if self.owner.is_some_and(|key| key != charter.owner)
            && self.charter_version == charter.version
        {
            let problem =
                format_args!("owner is not the key that signed the charter; {SIGNATURE_NEEDED}");
            return Err(self
                .source
                .error(self.document.owner.as_ref().map(Spanned::span), problem));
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
        text.extend(self.owner.map(|key| format!("owner = \"{key}\"\n")));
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
