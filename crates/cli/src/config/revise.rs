//! Changing the seats and the policy in `cluster.toml`, without losing what people wrote there.

use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use recipe_core::{Seat, Seats};
use recipe_host::update_file;
use recipe_replica::Charter;
use toml_edit::{DocumentMut, Item, RawString, Table};

use super::edit::{saved_like, set};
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

    pub(super) fn revise(&self, file: &ConfigFile) -> Result<String> {
        let old = &file.file.source.text;
        let mut document: DocumentMut = old.parse()?;
        if !(self.placed.is_empty() && self.dropped.is_empty()) {
            self.revise_seats(&mut document)?;
        }
        if let Some(table) = document.get_mut("policy").and_then(Item::as_table_like_mut) {
            policy::show(self.charter.policy(), table);
            set(document.as_table_mut(), "owner", self.charter.owner.to_string());
        }

        let kept = file.seat_ids().iter().filter(|&seat| !self.dropped.contains(seat));
        let listed: Seats = kept.chain(self.placed.iter().map(|seat| seat.id)).collect();
        let version = match listed == self.charter.seats {
            true => self.charter.version,
            false => file.charter_version.min(self.charter.version - 1),
        };
        set(document.as_table_mut(), "charter_version", i64::try_from(version)?);
        let text = saved_like(old, &document.to_string());
        ConfigFile::parse(file.path(), text.clone())?;
        Ok(text)
    }

    fn revise_seats(&self, document: &mut DocumentMut) -> Result<()> {
        // Seats that are written as one list become tables, under the comment that it had.
        let (key, seats) = document.remove_entry("seat").context("it lists no seat")?;
        let mut tables =
            seats.into_array_of_tables().ok().context("give each seat a [[seat]] table")?;
        let comment = key.leaf_decor().prefix().and_then(RawString::as_str);
        if let Some((comment, first)) = comment.filter(|it| it.contains('#')).zip(tables.get_mut(0))
        {
            first.decor_mut().set_prefix(format!("\n{comment}"));
        }
        tables.retain(|table| !self.dropped.iter().any(|seat| describes(table, seat)));
        for SeatConfig { id, host, ports } in self.placed {
            if !tables.iter().any(|table| describes(table, *id)) {
                tables.push(Table::from_iter([("id", i64::from(id.number()))]));
            }
            for table in tables.iter_mut().filter(|table| describes(table, *id)) {
                set(table, "host", host.to_string());
                set(table, "client_port", i64::from(ports.client));
                set(table, "peer_port", i64::from(ports.peer));
                set(table, "metrics_port", i64::from(ports.metrics));
            }
        }
        document["seat"] = tables.into();
        Ok(())
    }
}

fn describes(table: &Table, seat: Seat) -> bool {
    table.get("id").and_then(Item::as_integer) == Some(seat.number().into())
}
