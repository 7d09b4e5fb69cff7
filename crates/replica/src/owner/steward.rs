//! The boundary between the owner's state machine and the program that runs it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use recipe_attestation::{Admission, AdmissionError, Party, Platform, PolicyEdit, SignedCharter};
use recipe_core::transport::Route;
use recipe_core::{Entropy, Seat, Seats};

use super::backup::Backup;
use super::cold_start::Phase;
use super::roll::{Heard, Roll};
use super::{FoundingError, OwnerKeys, OwnerRecord, Progress};
use crate::clock::Timer;
use crate::links::{Arrival, Links, Peer};
use crate::wire::Control;
use crate::{Clock, Counters, Limits, SetupError};

const ORDER_INTERVAL: Duration = Duration::from_millis(100);
const PRESENCE_INTERVAL: Duration = Duration::from_millis(400);
/// How often the record follows a cluster that is serving.
const RECORD_INTERVAL: Duration = Duration::from_secs(1);

/// What a [`Steward`] is made from.
pub struct OwnerSetup {
    /// The owner's secrets.
    pub keys: OwnerKeys,
    /// The latest charter that the owner has.
    pub charter: SignedCharter,
    /// What the owner remembers.
    pub record: OwnerRecord,
    /// Checks the replicas' evidence.
    pub platform: Arc<dyn Platform>,
    /// A change of policy that it means to sign. It admits seats by the changed policy already.
    pub policy_edit: Option<PolicyEdit>,
    /// Whether to cold-start the cluster when it needs that. Otherwise it only looks on.
    pub may_start: bool,
    /// Seats that a cold start or a rotation leaves out, even if they answer. Each counts as a fault.
    pub without: Seats,
    /// Randomness.
    pub entropy: Entropy,
    /// The largest frame that the transport carries.
    pub max_frame_bytes: usize,
}

/// Acts for the owner, as a state machine without I/O.
///
/// It attests the replicas, gives them the cluster's secrets, and begins a new generation whenever
/// the cluster has no live majority. It leaves a live cluster alone, unless it is asked to
/// [amend](Self::amend) the charter or to [back it up](Self::begin_backup).
///
/// Drive it like a [`Replica`](crate::Replica), but after each [`step`](Self::step) durably store
/// what [`poll_record`](Self::poll_record) and [`poll_charter`](Self::poll_charter) return, before
/// sending any frame.
pub struct Steward {
    pub(super) links: Links,
    pub(super) keys: OwnerKeys,
    pub(super) may_start: bool,
    pub(super) without: Seats,
    pub(super) entropy: Entropy,
    timer: Timer,
    pub(super) now: Duration,
    pub(super) unix: Duration,
    counters: Counters,
    pub(super) roll: Roll,
    pub(super) phase: Phase,
    progress: Progress,
    /// When the cluster last served, or the phase last changed.
    pub(super) hopeful_at: Duration,
    /// How many cold starts in a row it has tried since.
    pub(super) attempts: u32,
    pub(super) repeat_at: Duration,
    pub(super) record: OwnerRecord,
    stored: OwnerRecord,
    store_at: Duration,
    pub(super) backup: Option<Backup>,
    /// A charter that is not stored, and whose secrets are not given out, until a view has announced
    /// it. If it reached nobody, a later run must not issue it: its survivors may be gone by then.
    pub(super) withheld: Option<SignedCharter>,
}

impl Steward {
    /// How often to tell it the time. It has no hurry, and may watch an idle cluster for years.
    pub const TICK: Duration = crate::clock::LONGEST_TICK;

    /// Starts looking for the seats.
    pub fn new(setup: OwnerSetup, clock: Clock) -> Result<Self, SetupError> {
        let OwnerSetup {
            keys,
            charter,
            record,
            platform,
            policy_edit,
            may_start,
            without,
            mut entropy,
            max_frame_bytes,
        } = setup;
        let admission =
            Admission::new(charter, platform, Party::Owner, keys.signing.clone(), &mut entropy)?
                .on_trial(policy_edit);
        let mut steward = Steward {
            links: Links::new(admission, Limits::default(), max_frame_bytes, entropy.fork())?,
            keys,
            may_start,
            without,
            entropy,
            timer: Timer::new(clock),
            now: Duration::ZERO,
            unix: clock.unix,
            counters: Counters::default(),
            roll: Roll::default(),
            phase: Phase::Watching,
            progress: Progress::Starting,
            hopeful_at: Duration::ZERO,
            attempts: 0,
            repeat_at: Duration::ZERO,
            record,
            stored: record,
            store_at: Duration::ZERO,
            backup: None,
            withheld: None,
        };
        steward.handle_tick(clock);
        steward.step();
        Ok(steward)
    }

    /// Tells the time. Call it every [`TICK`](Self::TICK).
    pub fn handle_tick(&mut self, clock: Clock) {
        (self.now, self.unix) = (self.timer.advance(clock), clock.unix);
        self.links.set_time(self.now);
        self.links.tick(self.now, self.unix, &mut self.counters);
    }

    /// Takes a frame from the transport.
    pub fn handle_frame(&mut self, route: Route, frame: &[u8]) {
        let arrival = self.links.handle_frame(route, frame, self.now, &mut self.counters);
        let Some(Arrival::Control(peer, message)) = arrival else { return };
        let Party::Seat(seat) = peer.party else { return };
        match message {
            Control::Report(edition, report) => {
                if edition > self.links.edition() {
                    self.repeat_at = self.now;
                }
                let before =
                    self.roll.get(seat).map_or(u64::MAX, |it| it.report.vitals.carried_bytes);
                self.note_carried(report.vitals.carried_bytes.saturating_sub(before));
                let heard =
                    Heard { incarnation: peer.incarnation, edition, report: *report, at: self.now };
                self.roll.set(seat, Some(heard));
            }
            Control::Starting { needs_secrets, .. } => {
                self.roll.set(seat, None);
                if needs_secrets {
                    self.give_secrets(peer);
                }
            }
            Control::WantSecrets => self.give_secrets(peer),
            _ => {}
        }
    }

    fn is_withholding(&self) -> bool {
        !self.links.edition().is_announced && self.withheld.as_ref() == Some(self.charter())
    }

    fn give_secrets(&mut self, to: Peer) {
        let charter = self.links.charter();
        match self.keys.entrusted(charter, self.record.served_under == Some(charter.owner)) {
            Ok(_) if self.is_withholding() => {}
            Ok(secrets) => self.links.reply(to, &Control::Secrets(Box::new(secrets))),
            Err(error) => tracing::warn!("cannot make the replicas' authority: {error}"),
        }
    }

    /// Does the work that the inputs call for.
    pub fn step(&mut self) {
        self.roll.expire(self.now, |seat| self.links.seat(seat).map(|link| link.round_trip()));
        self.progress = self.advance();
        if self.now >= self.repeat_at {
            let order =
                self.phase.order().filter(|_| !matches!(self.progress, Progress::Serving { .. }));
            self.repeat_at =
                self.now + if order.is_some() { ORDER_INTERVAL } else { PRESENCE_INTERVAL };
            // A replica with a later charter answers this with it, and one that has restarted
            // disowns the link.
            let presence =
                Control::Starting { edition: self.links.edition(), needs_secrets: false };
            for message in [presence].iter().chain(&order) {
                self.links.all().for_each(|link| link.send(message));
            }
        }
        self.links.flush(self.now, &mut self.counters);
    }

    /// The record, if it has changed and should be stored.
    pub fn poll_record(&mut self) -> Option<OwnerRecord> {
        // Only the position within a view may wait.
        let gist = |record: OwnerRecord| {
            (
                record.seen.map(|seen| seen.view),
                OwnerRecord { seen: None, marks: <_>::default(), ..record },
            )
        };
        let is_due = self.now >= self.store_at || gist(self.record) != gist(self.stored);
        (is_due && self.record != self.stored).then(|| {
            (self.stored, self.store_at) = (self.record, self.now + RECORD_INTERVAL);
            self.record
        })
    }

    /// The charter, if it has changed and should be stored.
    pub fn poll_charter(&mut self) -> Option<SignedCharter> {
        if self.is_withholding() { None } else { self.links.poll_charter() }
    }

    /// The next frame for the transport.
    pub fn poll_frame(&mut self) -> Option<(Route, Bytes)> {
        self.links.poll_frame()
    }

    /// The latest charter that it knows.
    pub fn charter(&self) -> &SignedCharter {
        self.links.admission().signed_charter()
    }

    /// What clients should trust under that charter, in PEM.
    pub fn authority_bundle(&self) -> Result<String, FoundingError> {
        Ok(self.keys.authority_bundle(self.links.charter())?)
    }

    /// The seats whose latest handshake it refused, and why.
    pub fn refusals(&self) -> impl Iterator<Item = (Seat, &AdmissionError)> {
        self.links.refusals.iter().filter_map(|(party, error)| Some((party.seat()?, error)))
    }

    /// How the cluster stands.
    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }
}
