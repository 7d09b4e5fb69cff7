//! The cold start: beginning a new generation when the cluster has no live majority.

use std::collections::BTreeMap;
use std::time::Duration;

use recipe_attestation::{Incarnation, Seating};
use recipe_core::lease::PROMISE;
use recipe_core::{Seat, Seats, ViewId};

use super::Steward;
use super::roll::Heard;
use super::verdict::{Refusal, check_descent, check_writes, judge};
use crate::clock::LONGEST_TICK;
use crate::stall_clock::time_for;
use crate::views::{Gathering, Halt, Report, View, Voter};
use crate::wire::{self, Control};

/// How long a cluster with a majority of voters is left to mend itself. A cold start throws away the work
/// of the one before, so each in a row gets twice as long.
const PATIENCE: Duration = Duration::from_secs(15);
/// How long another run of the owner's gets to finish its cold start.
const YIELD_FOR: Duration = Duration::from_secs(2);

/// How the cluster stands, as its owner sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The cluster does not serve, and cannot be started until these seats answer.
    Waiting {
        /// The seats that have not been attested, or are still reading their disks.
        missing: Seats,
    },
    /// The cluster should serve soon.
    Starting,
    /// A quorum serves.
    Serving {
        /// The seats that are not among those that serve.
        absent: Seats,
    },
    /// Starting could lose acknowledged writes.
    Refused(Refusal),
}

#[cfg_attr(test, derive(Clone, serde::Serialize))]
pub(super) enum Phase {
    Watching,
    Yielding {
        until: Duration,
    },
    /// The seats are told to leave all earlier generations.
    Halting {
        generation: u64,
        incarnations: BTreeMap<Seat, Incarnation>,
        /// When the last of them had.
        halted_at: Option<Duration>,
        /// The seat that is to hand their records over.
        handover: Option<(Seat, Gathering)>,
    },
    Beginning(View),
}

impl Phase {
    /// What the seats are told, again and again.
    pub fn order(&self) -> Option<Control> {
        match self {
            Phase::Watching | Phase::Yielding { .. } => None,
            Phase::Halting {
                generation, incarnations, handover: Some((seat, gathering)), ..
            } => {
                let (generation, source) = (*generation, *incarnations.get(seat)?);
                Some(Control::HandOver { generation, source, gathering: gathering.clone() })
            }
            &Phase::Halting { generation, .. } => Some(Control::Halt { generation }),
            Phase::Beginning(view) => Some(Control::Begin(view.clone())),
        }
    }
}

impl Steward {
    pub(super) fn advance(&mut self) -> Progress {
        self.record.settled = self.record.settled.max(self.roll.settled(self.links.charter()));
        match self.phase {
            // A replica that has restarted has forgotten any later generation that another copy of
            // the owner's directory halted it for, and ours must not come after that one.
            Phase::Halting { ref incarnations, .. }
                if self
                    .counted()
                    .any(|(seat, heard)| incarnations.get(&seat) != Some(&heard.incarnation)) =>
            {
                self.enter(Phase::Watching)
            }
            Phase::Halting { generation, .. } => self.halt(generation),
            Phase::Yielding { until } if self.now < until => Progress::Starting,
            _ => self.watch(),
        }
    }

    /// The seatings that the cluster may have: the one last seen in force, and all later ones.
    pub(super) fn seatings(&self) -> Vec<Seating> {
        let charter = self.links.charter();
        let settled = self.record.settled.min(charter.version);
        charter.seatings().filter(|seating| seating.version >= settled).collect()
    }

    fn required(&self) -> Seats {
        let seats = self.seatings().into_iter().flat_map(|seating| seating.seats.iter());
        seats.filter(|&seat| !self.without.contains(seat)).collect()
    }

    /// A seat that is left out does not count even if it answers: it may be withholding its log.
    fn counted(&self) -> impl Iterator<Item = (Seat, &Heard)> {
        let required = self.required();
        self.roll.iter().filter(move |&(seat, _)| required.contains(seat))
    }

    /// A seat whose disk holds a later charter counts once we have that too.
    fn missing(&self) -> Seats {
        let is_heard =
            |seat| self.roll.get(seat).is_some_and(|heard| heard.edition <= self.links.edition());
        self.required().iter().filter(|&seat| !is_heard(seat)).collect()
    }

    fn enter(&mut self, phase: Phase) -> Progress {
        (self.phase, self.hopeful_at, self.repeat_at) = (phase, self.now, self.now);
        Progress::Starting
    }

    fn watch(&mut self) -> Progress {
        let is_begun = matches!(&self.phase, Phase::Beginning(view) if self.roll.can_begin(view));
        // A seat that an interrupted cold start has halted rejoins only through another one.
        let has_stranded = !is_begun && self.may_start && self.roll.has_stranded(self.required());
        let missing = self.missing();

        if let Some((view, serving)) =
            self.roll.serving().filter(|_| !has_stranded || !missing.is_empty())
        {
            let (generation, absent) = (view.id.generation, view.seats - serving);
            if let Err(refusal) = self.follow(generation, serving) {
                return Progress::Refused(refusal);
            }
            self.record.served_under = Some(self.links.charter().owner);
            (self.hopeful_at, self.attempts) = (self.now, 0);
            return Progress::Serving { absent };
        }
        let may_mend = is_begun || self.roll.has_majority_of_voters() && !has_stranded;
        let patience = PATIENCE * (1 << self.attempts.saturating_sub(1).min(6));
        if may_mend && self.now - self.hopeful_at < patience {
            return Progress::Starting;
        }
        if !missing.is_empty() || !self.may_start {
            return Progress::Waiting { missing };
        }
        if let Err(refusal) = self.verdict(|_| true) {
            return Progress::Refused(refusal);
        }
        if let (Phase::Beginning(View { coordinator, .. }), true) = (&self.phase, is_begun) {
            tracing::warn!(
                "the cluster has not started from the log of seat {coordinator}; if that seat is withholding it, start with --without {coordinator}"
            );
        }
        // The date keeps a stale copy of the record from taking a generation that a host is hiding.
        let known = self
            .roll
            .iter()
            .map(|(_, heard)| heard.report.generation())
            .fold(self.record.generation, u64::max);
        self.record.generation = (known + 1).max(self.unix.as_millis() as u64);
        let incarnations = self.counted().map(|(seat, heard)| (seat, heard.incarnation)).collect();
        let generation = self.record.generation;
        self.attempts += 1;
        self.enter(Phase::Halting { generation, incarnations, halted_at: None, handover: None })
    }

    /// Records what these seats have acknowledged, unless their generation should not be serving.
    fn follow(&mut self, generation: u64, serving: Seats) -> Result<(), Refusal> {
        let reports = || serving.iter().filter_map(|seat| Some(&self.roll.get(seat)?.report));
        let seen = self.record.seen;
        reports()
            .try_for_each(|report| check_descent(report, seen.zip(Some(self.record.marks))))?;
        let seen_generation = seen.map_or(0, |seen| seen.view.generation);
        // What a superseded generation acknowledges is recorded too, so that no later start loses it
        // without a refusal.
        if generation >= seen_generation {
            self.record.seen = seen.max(reports().map(|it| it.progress.applied).max());
            reports().for_each(|report| self.record.marks.merge(report.history.marks));
        }
        let latest = self.record.begun.max(seen_generation).max(self.roll.latest_generation());
        match generation < latest {
            true => Err(Refusal::Superseded { serving: generation, seats: serving, latest }),
            false => Ok(()),
        }
    }

    /// Bytes that move between the seats are a cold start's progress.
    pub(super) fn note_carried(&mut self, bytes: u64) {
        self.hopeful_at = self.now.min(self.hopeful_at.saturating_add(time_for(bytes)));
    }

    fn verdict(&self, counts: impl Fn(&Report) -> bool) -> Result<Seat, Refusal> {
        let reports = self
            .counted()
            .map(|(seat, heard)| (seat, &heard.report))
            .filter(|(_, report)| counts(report));
        judge(
            &self.seatings(),
            self.links.charter().durability,
            &reports.collect(),
            (self.record.seen, self.record.marks),
        )
    }

    fn halt(&mut self, generation: u64) -> Progress {
        let ours = Some(Halt { generation, owner: self.links.admission().incarnation() });
        let is_halted = |report: &Report| report.halt == ours;
        if self
            .counted()
            .any(|(_, heard)| !is_halted(&heard.report) && heard.report.generation() >= generation)
        {
            return self.enter(Phase::Yielding { until: self.now + YIELD_FOR });
        }
        let missing = self.missing();
        if !missing.is_empty() {
            return Progress::Waiting { missing };
        }
        let halted: BTreeMap<Seat, &Heard> =
            self.counted().filter(|(_, heard)| is_halted(&heard.report)).collect();
        if halted.len() < self.required().len() {
            return Progress::Starting;
        }
        let source = match self.verdict(is_halted) {
            Ok(source) => source,
            Err(refusal) => return Progress::Refused(refusal),
        };
        // Above any round of a change of view, and never the same for two seats.
        let attempt = 1 << 55 | generation << 4 | u64::from(source.number());
        let stopped = halted.iter().map(|(&seat, heard)| (seat, heard.incarnation, &heard.report));
        let gathering = Gathering::after(halted[&source].report.progress.end, stopped, attempt);
        if gathering.is_none()
            && let Err(refusal) = check_writes(&halted[&source].report, &self.record.marks)
        {
            return Progress::Refused(refusal);
        }
        let view = self.first_view(generation, source, &halted);
        match self.may_begin(gathering.map(|gathering| (source, gathering))) {
            true => {
                self.record.begun = generation;
                self.enter(Phase::Beginning(view))
            }
            false => Progress::Starting,
        }
    }

    /// Waits for the handover, if one is `due`, and for any lease that a hidden replica may hold.
    fn may_begin(&mut self, due: Option<(Seat, Gathering)>) -> bool {
        let Phase::Halting { halted_at, handover, .. } = &mut self.phase else { return false };
        if *handover != due {
            (*handover, self.repeat_at, self.hopeful_at) = (due, self.now, self.now);
        }
        if let Some((seat, Gathering { holders, .. })) = handover
            && self.now - self.hopeful_at >= PATIENCE
        {
            let holders: Seats = holders.keys().copied().collect();
            tracing::warn!(
                "seat {seat} has not gathered the records of seats {holders}; if one of these is withholding them, start with --without that seat"
            );
            self.hopeful_at = self.now;
        }
        // Our own time may have been a tick old when they halted.
        let leased_until = *halted_at.get_or_insert(self.now) + PROMISE + LONGEST_TICK;
        handover.is_none() && (!self.links.charter().trusts_clock() || self.now >= leased_until)
    }

    fn first_view(&self, generation: u64, source: Seat, halted: &BTreeMap<Seat, &Heard>) -> View {
        let Report { progress, condition, .. } = &halted[&source].report;
        let id = ViewId { generation, epoch: progress.end.view.epoch + 1 };
        // The seats are those that the highest log has got to. If there are later ones, the cluster
        // changes to them by itself.
        let seatings = self.seatings();
        let reached = seatings.iter().rfind(|seating| seating.version <= condition.seated);
        let Seating { version: seated, seats } = *reached.unwrap_or(&seatings[0]);

        let voters = halted.iter().filter(|&(&seat, _)| seats.contains(seat));
        let voters: BTreeMap<_, _> = voters
            .map(|(&seat, heard)| {
                (seat, Voter { incarnation: heard.incarnation, admitted: id.epoch })
            })
            .collect();
        let active: Seats = voters.keys().copied().collect();
        View {
            id,
            seats,
            voters,
            active,
            coordinator: active.iter().min_by_key(|&seat| seat != source).unwrap_or(source),
            start: progress.end,
            seated,
            announced: self.links.charter().version,
            announcement: Some(wire::encode(self.links.admission().signed_charter()).into()),
        }
    }
}
