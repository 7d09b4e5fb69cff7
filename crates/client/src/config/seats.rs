//! The `[[seat]]` tables.

use std::collections::HashSet;

use recipe_core::{MAX_SEATS, Seat};
use serde::Deserialize;
use toml::{Spanned, Value};

use super::{Host, Result, Source};

/// A `[[seat]]` as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SeatTable {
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

/// The seats that these tables describe, in order.
pub(super) fn read(source: &Source, tables: &[SeatTable]) -> Result<Vec<ListedSeat>> {
    let mut seats = Vec::<ListedSeat>::new();
    let mut taken = HashSet::new();
    for table in tables {
        let id = source.value(&table.id, |id| {
            let mut free = Seat::all(MAX_SEATS.into()).filter(|&it| seats.iter().all(|seat| seat.id != it));
            free.find(|seat| Some(seat.number().into()) == id.as_integer()).ok_or_else(|| {
                format!(
                    "id {id} does not fit; give each seat its own number from 1 to {MAX_SEATS}, without quotes"
                )
            })
        })?;
        let host = &table.host;
        let mut claim = |value: &Number| match value.as_integer().map(u16::try_from) {
            Some(Ok(port @ 1..)) if taken.insert((host.certified_name(), port)) => Ok(port),
            Some(Ok(port @ 1..)) => Err(format!("port {port} is used twice on {host}; change one")),
            _ => Err(format!("{value} is not a port; give a number from 1 to 65535")),
        };
        seats.push(ListedSeat {
            id,
            host: host.clone(),
            client_port: source.value(&table.client_port, &mut claim)?,
            peer_port: source.value(&table.peer_port, &mut claim)?,
            metrics_port: source.value(&table.metrics_port, &mut claim)?,
            direct_host: table.direct_host.clone(),
        });
    }
    if seats.is_empty() {
        return Err(source.error(None, "it lists no seat; give each a [[seat]] table"));
    }
    seats.sort_by_key(|seat| seat.id);
    Ok(seats)
}
