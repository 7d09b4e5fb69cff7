//! Faults that pass, and how each ends.

use std::time::Duration;

use recipe_core::Seat;

use crate::{ClockRate, Cluster, Process};

pub(super) enum Undo {
    Calm(Seat),
    Join(Vec<(u8, u8)>),
    Resume(Seat),
    Unthrottle(Seat),
    SpeedUpDisk(Seat),
    MendClock(Seat),
    MendDisk(Seat),
    Kill(Process),
}

pub(super) fn around(seat: Seat, cluster: &Cluster) -> Vec<(u8, u8)> {
    cluster
        .all_seats()
        .into_iter()
        .flat_map(|other| [(seat.number(), other.number()), (other.number(), seat.number())])
        .collect()
}

pub(super) fn cut(cluster: &mut Cluster, pairs: Vec<(u8, u8)>) -> Undo {
    cluster.network.cuts.extend(&pairs);
    Undo::Join(pairs)
}

pub(super) fn undo(undo: Undo, cluster: &mut Cluster) {
    match undo {
        Undo::Calm(seat) => _ = cluster.network.weather.remove(&seat.number()),
        Undo::Join(pairs) => cluster.network.cuts.retain(|pair| !pairs.contains(pair)),
        Undo::Unthrottle(seat) => {
            let is_elsewhere = |&(from, to): &(u8, u8)| ![from, to].contains(&seat.number());
            cluster.network.lags.retain(|pair, _| is_elsewhere(pair));
            cluster.network.rates.retain(|pair, _| is_elsewhere(pair));
        }
        Undo::SpeedUpDisk(seat) => cluster.slow_disk(seat, Duration::ZERO),
        Undo::Resume(seat) => cluster.resume(seat),
        Undo::MendClock(seat) => cluster.set_clock(seat, ClockRate::True),
        Undo::MendDisk(seat) => {
            (cluster.disk(seat).is_full, cluster.disk(seat).fakes_syncs) = (false, false)
        }
        Undo::Kill(process) => cluster.kill(process),
    }
}
