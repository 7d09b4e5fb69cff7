//! Whether the seats' disks can be trusted to hold every acknowledged write.
//!
//! Such a write lies on f+1 disks, of which f may lie. So if all seats report, and at most f are
//! visibly faulty, the highest log holds it.

use std::collections::BTreeMap;

use recipe_attestation::{Durability, Seating};
use recipe_core::{Position, Seat, Seats, quorum};

use crate::state::Marks;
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
    /// The cluster keeps its data in memory, and too few of its replicas are left.
    #[error(
        "refusing to start: this cluster keeps its data in memory and has lost its majority, so its data is gone; make a new one with `recipe init`"
    )]
    DataGone,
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
    /// Every disk lacks a write that the owner has seen acknowledged, though it had not reached the log.
    #[error(
        "refusing to start after a rollback: no disk has the last writes that the owner has seen seat {0} acknowledge; put the latest data directories back"
    )]
    MissingWrites(Seat),
    /// The latest generation began from an older state than the one before it went on to reach.
    #[error(
        "refusing to go on, since the cluster's history has forked: generation {generation} began from {began}, but {reached} was committed; stop all seats, and keep the data directories of only one side"
    )]
    Fork {
        /// That generation.
        generation: u64,
        /// Where it parted from the one before.
        began: Position,
        /// What the owner has seen, or another disk holds.
        reached: Position,
    },
    /// A generation serves although a later one has begun.
    #[error(
        "generation {serving} still serves at seats {seats}, though generation {latest} has begun: a seat that was left out still runs, or hosts show the owner twins; stop those seats"
    )]
    Superseded {
        /// The generation that serves.
        serving: u64,
        /// The seats that serve in it.
        seats: Seats,
        /// The one that replaced it.
        latest: u64,
    },
}

/// Checks that the generation of a replica's log began from all these committed positions, and the
/// writes that were acknowledged by then.
pub(super) fn check_descent(
    report: &Report,
    committed: impl IntoIterator<Item = (Position, Marks)>,
) -> Result<(), Refusal> {
    let end = report.progress.end;
    committed.into_iter().try_for_each(|(reached, marks)| {
        match report.history.fork_before(end, reached, &marks) {
            Some(began) => Err(Refusal::Fork { generation: end.view.generation, began, reached }),
            None => Ok(()),
        }
    })
}

/// A disk learns of a commit only with its next write. But one of any quorum's logs was there when the
/// later generation began, so if they all go beyond its start, they have grown since.
fn check_other_logs(
    highest: &Report,
    seats: Seats,
    reports: &BTreeMap<Seat, &Report>,
) -> Result<(), Refusal> {
    let generation = highest.progress.end.view.generation;
    let beyond = seats.iter().filter_map(|seat| {
        let progress = reports.get(&seat)?.progress;
        let reached = progress.end.max(progress.last_recorded().unwrap_or_default());
        let began = highest.history.ancestor(reached.view.generation)?.end;
        (reached.view.generation < generation && began < reached).then_some((reached, began))
    });
    let mut beyond: Vec<_> = beyond.collect();
    beyond.sort_unstable();
    match beyond.into_iter().nth_back(quorum(seats.len()) - 1) {
        Some((reached, began)) => Err(Refusal::Fork { generation, began, reached }),
        None => Ok(()),
    }
}

/// Checks the highest log of the halted seats, once it ends in any handover that was due.
pub(super) fn check_writes(source: &Report, seen: &Marks) -> Result<(), Refusal> {
    source.history.marks.seat_behind(seen).map_or(Ok(()), |seat| Err(Refusal::MissingWrites(seat)))
}

/// The seat with the highest log. Each of `seatings` may be the one that took the last write, so
/// each has to pass.
pub(super) fn judge(
    seatings: &[Seating],
    durability: Durability,
    reports: &BTreeMap<Seat, &Report>,
    (seen, marks): (Option<Position>, Marks),
) -> Result<Seat, Refusal> {
    let ends = reports.iter().rev().map(|(&seat, report)| (seat, report.progress.end));
    let highest = ends.max_by_key(|&(_, end)| end);
    // A log of nothing but views' opening entries means that no view ever took a request.
    let recorded = || reports.values().filter_map(|report| report.progress.last_recorded());
    let has_served = seen.is_some()
        || recorded().next().is_some()
        || highest.is_some_and(|(_, end)| end.index > end.view.epoch);
    // Only a full set of sound, empty disks shows that the cluster is new.
    let is_unread =
        |seat| reports.get(&seat).is_none_or(|report| report.condition.damage.is_some());
    let may_have_served = has_served || seatings[0].seats.iter().any(is_unread);
    let fault = |seat: Seat| {
        let Some(Report { condition, progress, .. }) = reports.get(&seat) else {
            return Some(format!("seat {seat} is left out"));
        };
        // A seat that is still being added has promised nothing yet.
        let is_empty = match durability {
            Durability::Disk => progress.end.index == 0,
            Durability::Memory => !condition.has_voted,
        } && may_have_served
            && seatings[0].seats.contains(seat);
        let damage = condition.damage.as_ref().map(|damage| format!("on seat {seat} {damage}"));
        damage.or_else(|| is_empty.then(|| format!("seat {seat}'s disk is empty")))
    };
    for Seating { seats, .. } in seatings {
        let faults: Vec<_> = seats.iter().filter_map(fault).collect();
        let tolerated = seats.len() - quorum(seats.len());
        if faults.len() > tolerated {
            return Err(match durability {
                Durability::Memory if has_served => Refusal::DataGone,
                _ => Refusal::TooManyFaults { faults: faults.join(", "), tolerated },
            });
        }
    }
    let (source, found) = highest.expect("a quorum has reported");
    let applied = reports.values().map(|report| (report.progress.applied, Marks::default()));
    check_descent(reports[&source], seen.map(|seen| (seen, marks)).into_iter().chain(applied))?;
    seatings
        .iter()
        .try_for_each(|seating| check_other_logs(reports[&source], seating.seats, reports))?;
    // A slot is decided on the strength of records, before any log holds it durably.
    let is_recorded = |seen: Position| {
        recorded().any(|last| [last.view; 2] == [found.view, seen.view] && last.rank >= seen.rank)
    };
    // Its handover then has an entry for each slot that was seen decided, and one more.
    let is_short = |seen: Position| {
        found.is_handover() && found.view == seen.view && found.index <= seen.index
    };
    match seen {
        Some(seen) if found < seen && !is_recorded(seen) || is_short(seen) => {
            Err(Refusal::Rollback { found, seen })
        }
        _ => Ok(source),
    }
}
