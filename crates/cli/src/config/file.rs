//! Reading `cluster.toml`: the client's reader, and the values that only this program knows.

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use recipe_attestation::Platform;
use recipe_client::config::{ClusterFile, Source};
use recipe_core::ProtocolKind;
use serde::de::DeserializeOwned;
use serde::de::value::{self, StrDeserializer};
use toml::Spanned;

use super::{Config, SeatConfig, TransportConfig};
use crate::protocols::Protocols;

/// A [`Config`] that remembers where it was read from.
pub struct ConfigFile {
    config: Config,
    pub(super) file: ClusterFile,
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
        let file = ClusterFile::parse(source)?;
        let ClusterFile { source, written, seats, .. } = &file;
        let config = Config {
            cluster: file.cluster.to_string(),
            protocol: written.protocol.get_ref().clone(),
            platform: file.platform.name().into(),
            durability: choice(source, &written.durability)?,
            trusted_clock: written.trusted_clock.as_ref().is_some_and(|value| *value.get_ref()),
            policy: file.policy.clone(),
            owner: file.owner,
            charter_version: written.charter_version.unwrap_or(1),
            transport: TransportConfig {
                kind: choice(source, &written.transport)?,
                direct_hosts: seats
                    .iter()
                    .filter_map(|seat| Some((seat.id, seat.direct_host.clone()?)))
                    .collect(),
            },
            seats: seats.iter().cloned().map(SeatConfig::from).collect(),
        };
        Ok(ConfigFile { config, file })
    }

    pub fn path(&self) -> &Path {
        &self.file.source.path
    }

    /// The protocol that the file names.
    pub fn find_protocol(&self, protocols: Protocols<'_>) -> Result<ProtocolKind> {
        Ok(self.file.source.value(&self.file.written.protocol, |name| protocols.find(name))?)
    }

    /// The platform that the file names.
    pub fn platform(&self) -> Arc<dyn Platform> {
        self.file.platform.clone()
    }
}

/// The variant that a value names, or the default if there is no value.
fn choice<T: DeserializeOwned + Default>(
    source: &Source,
    name: &Option<Spanned<String>>,
) -> Result<T> {
    let Some(name) = name else { return Ok(T::default()) };
    Ok(source.value(name, |name| {
        let variant = T::deserialize(StrDeserializer::<value::Error>::new(name));
        variant.map_err(|error| format!("{error}; correct the file"))
    })?)
}
