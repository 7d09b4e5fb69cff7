//! Whether the seats' disks can be trusted to hold every acknowledged write.
//!
//! Such a write lies on f+1 disks, of which f may lie. So if all seats report, and at most f are
//! visibly faulty, the highest log holds it.

use std::collections::BTreeMap;

use recipe_core::{Position, Seat, Seats, quorum};

use crate::views::Report;

/// Why the owner does not start the cluster. No file has been changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// More than f disks are missing, empty or damaged.
    #[error(
        "refusing to start, since acknowledged writes could be lost: {faults}, and at most {tolerated} may be faulty; put the right data directories back"
    )]
    TooManyFaults {
        /// What is wrong with each.
        faults: String,
        /// How many faults the cluster tolerates.
        tolerated: usize,
    },
    /// Every disk is older than what the owner has seen.
    #[error(
        "refusing to start after a rollback: the newest disk ends at {found}, but the owner has seen {seen}; put the latest data directories back"
    )]
    Rollback {
        /// Where the highest log ends.
        found: Position,
        /// What the owner's record says.
        seen: Position,
    },
}

/// The seat with the highest log, and where that ends.
pub(super) fn judge(
    seats: Seats,
    reports: &BTreeMap<Seat, &Report>,
    seen: Option<Position>,
) -> Result<(Seat, Position), Refusal> {
    let highest = reports
        .iter()
        .rev()
        .map(|(&seat, report)| (seat, report.progress.end))
        .max_by_key(|&(_, end)| end);
    // A log of nothing but views' opening entries means that no view ever took a request.
    let has_served = seen.is_some() || highest.is_some_and(|(_, end)| end.index > end.view.epoch);
    let faults: Vec<_> = seats
        .iter()
        .filter_map(|seat| match reports.get(&seat) {
            None => Some(format!("seat {seat} is left out")),
            Some(report) => match &report.condition.damage {
                Some(damage) => Some(format!("on seat {seat} {damage}")),
                None => (has_served && report.progress.end.index == 0)
                    .then(|| format!("seat {seat}'s disk is empty")),
            },
        })
        .collect();
    let tolerated = seats.len() - quorum(seats.len());
    let (source, found) = highest
        .filter(|_| faults.len() <= tolerated)
        .ok_or_else(|| Refusal::TooManyFaults { faults: faults.join(", "), tolerated })?;
    match seen {
        Some(seen) if found < seen => Err(Refusal::Rollback { found, seen }),
        _ => Ok((source, found)),
    }
}
