//! Choosing the numbers, hosts and ports that a request leaves open.

use anyhow::{Context, Result, ensure};
use recipe_core::{MAX_SEATS, Seat};
use recipe_replica::owner::{Amendment, AmendmentError, Steward};

use crate::config::{Config, Host, Ports, SeatConfig};
use crate::owner::Request;

/// The amendment, and where the seats go that it adds or moves.
pub fn plan(
    request: &Request,
    base_port: Option<u16>,
    config: &Config,
    steward: &Steward,
) -> Result<(Amendment, Vec<SeatConfig>)> {
    Ok(match request {
        Request::Add(hosts) => {
            let placed = place_new_seats(hosts.as_deref(), base_port, config, steward)?;
            (Amendment::Add(placed.iter().map(|seat| seat.id).collect()), placed)
        }
        Request::Remove(seats) => (Amendment::Remove(*seats), Vec::new()),
        Request::Replace(seat, host) => {
            let old = config.seat(*seat)?;
            let moved = host.clone().map(|host| SeatConfig { host, ..old.clone() });
            (Amendment::Replace(*seat), moved.into_iter().collect())
        }
        Request::Rotate => (Amendment::RotateKeys, Vec::new()),
    })
}

fn place_new_seats(
    hosts: Option<&[Host]>,
    base_port: Option<u16>,
    config: &Config,
    steward: &Steward,
) -> Result<Vec<SeatConfig>> {
    let seats = steward.charter().charter().seats;
    ensure!(
        steward.is_settled(),
        "the change to seats {seats} is not complete; start the seats that it added, or remove them"
    );
    ensure!(
        hosts.is_some() || config.seats.iter().all(|seat| seat.host.loopback_address().is_some()),
        "this cluster is not all on loopback; name the new seats' hosts with --hosts"
    );
    let hosts = hosts.map_or_else(|| vec![Host::loopback(); 2], <[Host]>::to_vec);
    let count = seats.len() + hosts.len();
    ensure!(count <= MAX_SEATS.into(), AmendmentError::SeatCount(count));
    let first = &config.seats[0];
    let base_port = base_port.or(first.ports.client.checked_sub(first.id.number().into()));
    let base_port = base_port.context("cannot tell which ports to use; give --base-port")?;

    let free = Seat::all(MAX_SEATS.into()).filter(|&seat| !seats.contains(seat));
    let place = |(id, host)| Ok(SeatConfig { id, host, ports: Ports::from_base(base_port, id)? });
    free.zip(hosts).map(place).collect()
}
