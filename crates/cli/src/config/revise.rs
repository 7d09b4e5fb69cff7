//! Changing the seats and the policy in `cluster.toml`, without losing what people wrote there.

use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use recipe_core::{Seat, Seats};
use recipe_host::update_file;
use recipe_replica::Charter;
use toml_edit::{DocumentMut, Item, Table, Value};

use super::{ConfigFile, SeatConfig, policy};

/// A change to the seats in the file.
pub struct Revision<'a> {
    /// The charter that calls for it.
    pub charter: &'a Charter,
    /// Seats that are new or have moved.
    pub placed: &'a [SeatConfig],
    pub dropped: Seats,
}

impl Revision<'_> {
    /// Finds whatever would keep the revised file from being read, such as a port used twice.
    pub fn check(&self, file: &ConfigFile) -> Result<()> {
        self.revise(file).map(drop)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let revise = |old: &[u8]| {
            let file = ConfigFile::parse(path, String::from_utf8(old.into())?)?;
            self.revise(&file)
        };
        update_file(path, |old| Ok(Some(revise(old).map_err(io::Error::other)?.into_bytes())))
            .with_context(|| format!("cannot update {}", path.display()))
    }

    fn revise(&self, file: &ConfigFile) -> Result<String> {
        let mut document: DocumentMut = file.text().parse()?;
        let seats = std::mem::take(&mut document["seat"]).into_array_of_tables();
        let mut tables = seats.ok().context("give each seat a [[seat]] table")?;
        tables.retain(|table| !self.dropped.iter().any(|seat| describes(table, seat)));
        for SeatConfig { id, host, ports } in self.placed {
            if !tables.iter().any(|table| describes(table, *id)) {
                tables.push(Table::from_iter([("id", i64::from(id.number()))]));
            }
            for table in tables.iter_mut().filter(|table| describes(table, *id)) {
                set(&mut table["host"], host.to_string());
                set(&mut table["client_port"], i64::from(ports.client));
                set(&mut table["peer_port"], i64::from(ports.peer));
                set(&mut table["metrics_port"], i64::from(ports.metrics));
            }
        }
        document["seat"] = tables.into();

        if file.policy.is_some() {
            let table = std::mem::take(&mut document["policy"]).into_table();
            let mut table = table.ok().context("give the policy a [policy] table")?;
            policy::show(self.charter.policy(), &mut table);
            document["policy"] = table.into();
            set(&mut document["owner"], self.charter.owner.to_string());
        }

        let kept = file.seat_ids().iter().filter(|&seat| !self.dropped.contains(seat));
        let listed: Seats = kept.chain(self.placed.iter().map(|seat| seat.id)).collect();
        let version = match listed == self.charter.seats {
            true => self.charter.version,
            false => file.charter_version.min(self.charter.version - 1),
        };
        set(&mut document["charter_version"], i64::try_from(version)?);
        let text = document.to_string();
        ConfigFile::parse(file.path(), text.clone())?;
        Ok(text)
    }
}

fn describes(table: &Table, seat: Seat) -> bool {
    table.get("id").and_then(Item::as_integer) == Some(seat.number().into())
}

/// Keeps a comment that follows the old value.
pub(super) fn set(item: &mut Item, value: impl Into<Value>) {
    let mut value = value.into();
    if let Some(old) = item.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *item = value.into();
}
