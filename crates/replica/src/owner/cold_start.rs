//! The cold start, as a state machine without I/O.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use recipe_attestation::{Admission, Incarnation, Party, Platform, SignedCharter};
use recipe_core::transport::Route;
use recipe_core::{Entropy, Position, Seat, Seats, ViewId, quorum};

use super::verdict::{Refusal, judge};
use super::{OwnerKeys, OwnerRecord};
use crate::clock::Timer;
use crate::links::{Arrival, Links};
use crate::secrets::Secrets;
use crate::views::{Halt, Report, View, Voter};
use crate::wire::Control;
use crate::{Clock, Counters, Limits, SetupError};

const REPEAT_INTERVAL: Duration = Duration::from_millis(100);
const SILENT_AFTER: Duration = Duration::from_secs(1);
/// How long a cluster with a majority of voters is left to mend itself.
const PATIENCE: Duration = Duration::from_secs(15);
/// How often the record follows a cluster that is serving.
const RECORD_INTERVAL: Duration = Duration::from_secs(1);

/// What a [`ColdStart`] is made from.
pub struct OwnerSetup {
    /// The owner's secrets.
    pub keys: OwnerKeys,
    /// The cluster's configuration.
    pub charter: SignedCharter,
    /// What the owner remembers.
    pub record: OwnerRecord,
    /// Checks the replicas' evidence.
    pub platform: Arc<dyn Platform>,
    /// Seats not to wait for. Each counts as a fault.
    pub without: Seats,
    /// Randomness.
    pub entropy: Entropy,
    /// The largest frame that the transport carries.
    pub max_frame_bytes: usize,
}

/// How far a cold start has got.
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

enum Phase {
    Watching,
    /// Another run of the owner's is starting the cluster, and gets time to finish.
    Yielding {
        until: Duration,
    },
    /// The seats are told to leave all earlier generations.
    Halting {
        generation: u64,
    },
    Beginning(View),
}

struct Heard {
    incarnation: Incarnation,
    report: Report,
    at: Duration,
}

/// Attests the replicas, gives them the cluster's secrets, and begins a new generation whenever the
/// cluster has no live majority. It leaves a live cluster alone.
///
/// Drive it like a [`Replica`](crate::Replica), but after each [`step`](Self::step) durably store
/// what [`poll_record`](Self::poll_record) returns before sending any frame.
pub struct ColdStart {
    links: Links,
    secrets: Secrets,
    seats: Seats,
    required: Seats,
    timer: Timer,
    now: Duration,
    unix: Duration,
    counters: Counters,
    heard: BTreeMap<Seat, Heard>,
    phase: Phase,
    progress: Progress,
    /// When the cluster last served, or a generation was last begun.
    hopeful_at: Duration,
    repeat_at: Duration,
    record: OwnerRecord,
    stored: OwnerRecord,
    store_at: Duration,
}

impl ColdStart {
    /// Starts looking for the seats.
    pub fn new(setup: OwnerSetup, clock: Clock) -> Result<Self, SetupError> {
        let OwnerSetup { keys, charter, record, platform, without, mut entropy, max_frame_bytes } =
            setup;
        let seats = charter.charter().seat_set();
        let required = without.iter().fold(seats, Seats::without);
        let admission =
            Admission::new(charter, platform, Party::Owner, keys.signing, &mut entropy)?;
        let mut start = ColdStart {
            links: Links::new(admission, Limits::default(), max_frame_bytes, entropy)?,
            secrets: keys.secrets,
            seats,
            required,
            timer: Timer::new(clock),
            now: Duration::ZERO,
            unix: clock.unix,
            counters: Counters::default(),
            heard: BTreeMap::new(),
            phase: Phase::Watching,
            progress: Progress::Waiting { missing: required },
            hopeful_at: Duration::ZERO,
            repeat_at: Duration::ZERO,
            record,
            stored: record,
            store_at: Duration::ZERO,
        };
        start.handle_tick(clock);
        Ok(start)
    }

    /// Tells the time. Call it every [`TICK`](crate::TICK).
    pub fn handle_tick(&mut self, clock: Clock) {
        (self.now, self.unix) = (self.timer.advance(clock), clock.unix);
        self.heard.retain(|_, heard| self.now - heard.at < SILENT_AFTER);
        self.links.tick(self.now, &mut self.counters);
    }

    /// Takes a frame from the transport.
    pub fn handle_frame(&mut self, route: Route, frame: &[u8]) {
        let arrival = self.links.handle_frame(route, frame, self.now, &mut self.counters);
        let Some(Arrival::Control(peer, message)) = arrival else { return };
        let Party::Seat(seat) = peer.party else { return };
        match message {
            Control::Report(report) => {
                self.heard.insert(
                    seat,
                    Heard { incarnation: peer.incarnation, report: *report, at: self.now },
                );
            }
            Control::Starting { has_secrets } => {
                self.heard.remove(&seat);
                if !has_secrets {
                    self.links.reply(peer, &Control::Secrets(Box::new(self.secrets.clone())));
                }
            }
            _ => {}
        }
    }

    /// Does the work that the inputs call for.
    pub fn step(&mut self) {
        self.progress = match self.phase {
            Phase::Halting { generation } => self.halt(generation),
            Phase::Yielding { until } if self.now < until => Progress::Starting,
            _ => self.watch(),
        };
        if self.now >= self.repeat_at {
            self.repeat_at = self.now + REPEAT_INTERVAL;
            let message = match &self.phase {
                // This says nothing new, but a replica that has restarted disowns it.
                Phase::Watching | Phase::Yielding { .. } => Control::Starting { has_secrets: true },
                &Phase::Halting { generation } => Control::Halt { generation },
                Phase::Beginning(view) => Control::Begin(view.clone()),
            };
            self.links.all().for_each(|link| link.send(&message));
        }
    }

    fn enter(&mut self, phase: Phase) -> Progress {
        (self.phase, self.hopeful_at, self.repeat_at) = (phase, self.now, self.now);
        Progress::Starting
    }

    fn missing(&self) -> Seats {
        self.required.iter().filter(|seat| !self.heard.contains_key(seat)).collect()
    }

    /// The seats for which `test` holds in one view, if they are a quorum.
    fn quorum_where(&self, test: impl Fn(&View, Seat, &Heard) -> bool) -> Option<Seats> {
        let views = self.heard.values().filter_map(|heard| heard.report.view.as_ref());
        let mut groups = views.map(|view| {
            self.heard
                .iter()
                .filter(|&(&seat, heard)| test(view, seat, heard))
                .map(|(&seat, _)| seat)
                .collect::<Seats>()
        });
        groups.find(|group| group.len() >= quorum(self.seats.len()))
    }

    fn watch(&mut self) -> Progress {
        let serving = self.quorum_where(|view, _, Heard { report, .. }| {
            report.view_id() == Some(view.id)
                && report.condition.is_running
                && report.condition.coordinator.is_some()
        });
        let voting = self.quorum_where(|view, seat, heard| {
            let generation = heard.report.view_id().map(|known| known.generation);
            generation == Some(view.id.generation) && view.voter(seat, heard.incarnation).is_some()
        });
        let is_begun = match &self.phase {
            Phase::Beginning(view) => {
                let awaits = |&(&seat, heard): &(&Seat, &Heard)| {
                    view.voter(seat, heard.incarnation).is_some()
                        && heard.report.generation() == view.id.generation
                };
                self.heard.iter().filter(awaits).count() >= view.quorum()
            }
            _ => false,
        };
        // A seat that an interrupted cold start has halted rejoins only through another one.
        let latest_view = self
            .heard
            .values()
            .filter_map(|heard| heard.report.view_id())
            .max()
            .unwrap_or_default();
        let is_stranded = |heard: &Heard| {
            heard.report.halt.is_some_and(|halt| halt.generation > latest_view.generation)
        };
        let has_stranded = !is_begun && self.heard.values().any(is_stranded);
        let missing = self.missing();

        if let Some(serving) = serving.filter(|_| !has_stranded || !missing.is_empty()) {
            let applied =
                serving.iter().map(|seat| self.heard[&seat].report.progress.applied).max();
            self.record.seen = self.record.seen.max(applied);
            self.hopeful_at = self.now;
            return Progress::Serving { absent: serving.iter().fold(self.seats, Seats::without) };
        }
        let may_mend = is_begun || voting.is_some() && !has_stranded;
        if may_mend && self.now - self.hopeful_at < PATIENCE {
            return Progress::Starting;
        }
        if !missing.is_empty() {
            return Progress::Waiting { missing };
        }
        if let Err(refusal) = self.verdict(|_| true) {
            return Progress::Refused(refusal);
        }
        // The date keeps a stale copy of the record from taking a generation that a host is hiding.
        let known = self
            .heard
            .values()
            .map(|heard| heard.report.generation())
            .fold(self.record.generation, u64::max);
        self.record.generation = (known + 1).max(self.unix.as_millis() as u64);
        self.store_at = self.now;
        self.enter(Phase::Halting { generation: self.record.generation })
    }

    fn verdict(&self, counts: impl Fn(&Report) -> bool) -> Result<(Seat, Position), Refusal> {
        let reports = self.heard.iter().filter(|(_, heard)| counts(&heard.report));
        judge(
            self.seats,
            &reports.map(|(&seat, heard)| (seat, &heard.report)).collect(),
            self.record.seen,
        )
    }

    fn halt(&mut self, generation: u64) -> Progress {
        let ours = Some(Halt { generation, owner: self.links.admission().incarnation() });
        let is_halted = |report: &Report| report.halt == ours;
        if self
            .heard
            .values()
            .any(|heard| !is_halted(&heard.report) && heard.report.generation() >= generation)
        {
            self.phase = Phase::Yielding { until: self.now + 2 * SILENT_AFTER };
            return Progress::Starting;
        }
        let missing = self.missing();
        if !missing.is_empty() {
            return Progress::Waiting { missing };
        }
        if !self.required.iter().all(|seat| is_halted(&self.heard[&seat].report)) {
            return Progress::Starting;
        }
        let (source, start) = match self.verdict(is_halted) {
            Ok(verdict) => verdict,
            Err(refusal) => return Progress::Refused(refusal),
        };
        let id = ViewId { generation, epoch: start.view.epoch + 1 };
        let halted = self.heard.iter().filter(|(_, heard)| is_halted(&heard.report));
        let voters: BTreeMap<_, _> = halted
            .map(|(&seat, heard)| {
                (seat, Voter { incarnation: heard.incarnation, admitted: id.epoch })
            })
            .collect();
        let active = voters.keys().copied().collect();
        self.enter(Phase::Beginning(View {
            id,
            seats: self.seats,
            voters,
            active,
            coordinator: source,
            start,
        }))
    }

    /// The record, if it has changed and should be stored.
    pub fn poll_record(&mut self) -> Option<OwnerRecord> {
        let is_due = self.now >= self.store_at
            || self.record.seen.map(|seen| seen.view) != self.stored.seen.map(|seen| seen.view);
        (is_due && self.record != self.stored).then(|| {
            (self.stored, self.store_at) = (self.record, self.now + RECORD_INTERVAL);
            self.record
        })
    }

    /// The next frame for the transport.
    pub fn poll_frame(&mut self) -> Option<(Route, Bytes)> {
        self.links.poll_frame()
    }

    /// How far it has got.
    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }
}
