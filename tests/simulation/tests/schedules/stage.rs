//! Steps that many schedules share.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use recipe_core::{ProtocolKind, Seat};
use recipe_replica::owner::{Amendment, Progress, Refusal};
use recipe_replica::{Limits, SeatState, Status};
use recipe_sim::{Cluster, Frame, Op, Outcome, Settings};

/// How frames name the owner.
pub const OWNER: u8 = 0;

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A serving cluster of three, and its seats with the coordinator first.
pub fn start(protocol: ProtocolKind) -> (Cluster, [Seat; 3]) {
    start_with(protocol, Limits::default())
}

pub fn start_with(protocol: ProtocolKind, limits: Limits) -> (Cluster, [Seat; 3]) {
    let cluster = Cluster::start(protocol, Settings { limits, ..Settings::default() });
    let mut seats = cluster.seats();
    seats.sort_by_key(|&seat| Some(seat) != cluster.coordinator());
    (cluster, seats)
}

/// Limits that a few hundred small writes exceed.
pub fn small_limits() -> Limits {
    Limits {
        command_bytes: 4000,
        unit_bytes: 4000,
        pending_bytes: 8000,
        message_bytes: 3000,
        window_bytes: 8000,
        log_bytes: 20_000,
        journal_bytes: 5000,
        ..Limits::default()
    }
}

/// A running count of the bytes in some frames.
pub type Meter = Rc<Cell<usize>>;

pub trait Stage {
    /// The status of a seat's replica, which must be running.
    fn of(&self, seat: Seat) -> Status;
    /// Waits for something that the schedule needs.
    fn until(&mut self, what: &str, condition: impl FnMut(&mut Cluster) -> bool);
    /// Like `until`, but stops within microseconds of it.
    fn until_just(&mut self, what: &str, condition: impl FnMut(&mut Cluster) -> bool);
    /// Sends an operation again and again until it succeeds.
    fn insist(&mut self, seat: Seat, op: Op) -> Outcome;
    fn write(&mut self, seat: Seat, key: &str, value: &str);
    /// Meters the frames that match, and loses them once `allowance` bytes have passed.
    fn ration(&mut self, allowance: usize, matches: impl Fn(&Frame) -> bool + 'static) -> Meter;
    fn meter(&mut self, matches: impl Fn(&Frame) -> bool + 'static) -> Meter;
    fn lose(&mut self, matches: impl Fn(&Frame) -> bool + 'static) -> Meter;
    /// Restarts a seat's replica on an empty disk.
    fn wipe(&mut self, seat: Seat);
    /// Starts all that is stopped and then the owner, on a healed network, and awaits the verdict.
    fn cold_start(&mut self) -> Result<(), Refusal>;
    /// Starts the owner, and has it sign an amendment.
    fn sign(&mut self, amendment: Amendment);
    /// The end of most schedules: all seats serve, hold this value and agree, and nothing broke.
    fn assert_all_hold(&mut self, key: &str, value: &str);
}

impl Stage for Cluster {
    #[track_caller]
    fn of(&self, seat: Seat) -> Status {
        self.status(seat).expect("no replica runs on that seat")
    }

    #[track_caller]
    fn until(&mut self, what: &str, condition: impl FnMut(&mut Cluster) -> bool) {
        let is_reached = self.run_until(condition);
        if !is_reached {
            self.assert_guarantees();
        }
        assert!(is_reached, "this never happened: {what}\n{}", self.describe().join("\n"));
    }

    #[track_caller]
    fn until_just(&mut self, what: &str, mut condition: impl FnMut(&mut Cluster) -> bool) {
        let is_reached = (0..200_000).any(|_| {
            self.run_for(Duration::from_micros(10));
            condition(self)
        });
        assert!(is_reached, "this never happened: {what}");
    }

    #[track_caller]
    fn insist(&mut self, seat: Seat, op: Op) -> Outcome {
        let mut outcome = Outcome::Unknown;
        self.until(&format!("{op} succeeds at seat {seat}"), |cluster| {
            outcome = cluster.call(seat, op.clone());
            outcome.is_ok()
        });
        outcome
    }

    #[track_caller]
    fn write(&mut self, seat: Seat, key: &str, value: &str) {
        assert_eq!(self.insist(seat, Op::set(key, value)), Outcome::Ok);
    }

    fn ration(&mut self, allowance: usize, matches: impl Fn(&Frame) -> bool + 'static) -> Meter {
        let meter = Meter::default();
        let bytes = meter.clone();
        self.filter_frames(move |frame| {
            !matches(frame) || bytes.replace(bytes.get() + frame.bytes.len()) < allowance
        });
        meter
    }

    fn meter(&mut self, matches: impl Fn(&Frame) -> bool + 'static) -> Meter {
        self.ration(usize::MAX, matches)
    }

    fn lose(&mut self, matches: impl Fn(&Frame) -> bool + 'static) -> Meter {
        self.ration(0, matches)
    }

    fn wipe(&mut self, seat: Seat) {
        self.crash(seat);
        *self.disk(seat) = Default::default();
        self.restart(seat);
    }

    #[track_caller]
    fn cold_start(&mut self) -> Result<(), Refusal> {
        self.heal_network();
        self.restart_stopped();
        self.start_owner(&[]);
        self.until("the owner reaches a verdict", |cluster| {
            matches!(
                cluster.owner_progress(),
                Some(Progress::Serving { .. } | Progress::Refused(_))
            )
        });
        let progress = self.owner_progress();
        self.stop_owner();
        if let Some(Progress::Refused(refusal)) = progress { Err(refusal) } else { Ok(()) }
    }

    #[track_caller]
    fn sign(&mut self, amendment: Amendment) {
        self.start_owner(&[]);
        self.until("the owner signs", |cluster| cluster.amend(amendment).is_ok());
    }

    #[track_caller]
    fn assert_all_hold(&mut self, key: &str, value: &str) {
        self.await_all_active();
        let mut digests = Vec::new();
        for seat in self.chartered_seats().iter() {
            assert_eq!(self.insist(seat, Op::get(key)), Outcome::value(value), "at seat {seat}");
            digests.push(self.insist(seat, Op::Digest));
        }
        assert!(digests.iter().all(|digest| *digest == digests[0]), "{digests:?}");
        self.assert_guarantees();
    }
}

pub fn is_active(status: Option<Status>) -> bool {
    status.is_some_and(|status| status.state == SeatState::Active)
}
