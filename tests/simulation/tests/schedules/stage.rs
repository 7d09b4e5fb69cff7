//! Steps that many schedules share.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use recipe_core::{ProtocolKind, Seat};
use recipe_replica::owner::{Amendment, Progress, Refusal};
use recipe_replica::{Limits, SeatState, Status};
use recipe_sim::{Cluster, Disk, Frame, Lane, Op, Outcome, Settings, Ticket};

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
    start_as(protocol, Settings { limits, ..Settings::default() })
}

/// A serving cluster, and its seats with the coordinator first: a chain from head to tail.
pub fn start_as<const N: usize>(
    protocol: ProtocolKind,
    settings: Settings,
) -> (Cluster, [Seat; N]) {
    let cluster = Cluster::start(protocol, Settings { seats: N, ..settings });
    let mut seats = cluster.seats();
    seats.sort_by_key(|&seat| Some(seat) != cluster.coordinator());
    (cluster, seats)
}

/// Puts first the seat that holds the lease, and is the first to commit: a chain's tail.
pub fn holder_first(protocol: ProtocolKind, mut seats: [Seat; 3]) -> [Seat; 3] {
    if protocol.leases() && protocol.needs_all() {
        seats.reverse();
    }
    seats
}

/// The write that raises a counter to `count`. Registers have no `INCR`.
pub fn raise(protocol: ProtocolKind, key: &str, count: usize) -> Op {
    if protocol.registers() { Op::set(key, &count.to_string()) } else { Op::incr(key) }
}

/// Whether a frame carries a seat's protocol messages.
pub fn is_protocol_from(frame: &Frame, seat: Seat) -> bool {
    frame.lane == Lane::Protocol && frame.from == seat.number()
}

/// Whether a frame carries protocol messages for a seat.
pub fn is_protocol_to(frame: &Frame, seat: Seat) -> bool {
    frame.lane == Lane::Protocol && frame.to == seat.number()
}

/// Runs a schedule with each seat in turn as the hostile one, which comes first. The schedule returns
/// how many handovers that seat made itself.
#[track_caller]
pub fn withhold_at_each_seat(
    protocol: ProtocolKind,
    schedule: fn(ProtocolKind, (Cluster, [Seat; 3])) -> u64,
) {
    let own_handovers = [0, 1, 2].map(|hostile| {
        let (cluster, mut seats) = start(protocol);
        seats.swap(0, hostile);
        schedule(protocol, (cluster, seats))
    });
    assert!(own_handovers.contains(&0), "it was only ever asked for its own handover");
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
    /// Waits until all seats are active, and all writes to registers have reached their stores.
    fn rest(&mut self);
    /// Whether a seat has no key, and no write to a register either.
    fn is_blank(&self, seat: Seat) -> bool;
    /// Waits until a seat is in a later view than now.
    fn await_next_view(&mut self, seat: Seat);
    /// Sends a write to a seat, and stops at the step in which that starts to sync it.
    fn send_until_stored(&mut self, seat: Seat, op: Op) -> Ticket;
    /// Gets a write to the first seat's disk and no other, and loses its protocol frames from then on.
    fn strand_write(&mut self, protocol: ProtocolKind, seats: [Seat; 3], key: &str) -> Ticket;
    /// Asserts that these seats serve at the first attempt, since an error is no progress.
    fn assert_serving(&mut self, seats: &[Seat]);
    /// Meters the frames that match, and loses them once `allowance` bytes have passed.
    fn ration(&mut self, allowance: usize, matches: impl Fn(&Frame) -> bool + 'static) -> Meter;
    fn meter(&mut self, matches: impl Fn(&Frame) -> bool + 'static) -> Meter;
    fn lose(&mut self, matches: impl Fn(&Frame) -> bool + 'static) -> Meter;
    /// Restarts a seat's replica on an empty disk.
    fn wipe(&mut self, seat: Seat);
    /// Starts all that is stopped and then the owner, on a healed network, and awaits the verdict.
    fn cold_start(&mut self) -> Result<(), Refusal>;
    /// Cuts the power and puts these disks back, whose key is so old that a cold start is refused.
    fn assert_disks_are_retired(&mut self, old_disks: [(Seat, Disk); 2]);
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

    #[track_caller]
    fn rest(&mut self) {
        self.until("the cluster is at rest", |cluster| cluster.is_at_rest());
    }

    fn is_blank(&self, seat: Seat) -> bool {
        let Status { keys, unsettled_bytes, .. } = self.of(seat);
        (keys, unsettled_bytes) == (0, 0)
    }

    #[track_caller]
    fn await_next_view(&mut self, seat: Seat) {
        let epoch = self.of(seat).epoch;
        self.until("the view changes", |cluster| cluster.of(seat).epoch > epoch);
    }

    #[track_caller]
    fn send_until_stored(&mut self, seat: Seat, op: Op) -> Ticket {
        let (syncs, ticket) = (self.of(seat).counters.syncs, self.send(seat, op));
        self.until_just("it is stored", |cluster| cluster.of(seat).counters.syncs > syncs);
        ticket
    }

    #[track_caller]
    fn strand_write(&mut self, protocol: ProtocolKind, [a, b, c]: [Seat; 3], key: &str) -> Ticket {
        self.rest();
        self.run_for(millis(100));
        let syncs = |cluster: &Cluster| [a, b, c].map(|seat| cluster.of(seat).counters.syncs);
        let (before, write) = (syncs(self), Op::set(key, "stranded"));
        let ticket = if protocol.registers() {
            // Its first phase has to get through.
            let ticket = self.send_until_stored(a, write);
            self.isolate(a);
            ticket
        } else {
            self.lose(move |frame| is_protocol_from(frame, a));
            self.send(a, write)
        };
        self.run_for(millis(10));
        self.heal_network();
        self.lose(move |frame| is_protocol_from(frame, a));
        if syncs(self) == before {
            // A round needs the others' messages too, and they have not heard that it has begun.
            self.send(b, Op::get(key));
            self.run_for(millis(10));
        }
        let after = syncs(self);
        assert!(after[0] > before[0] && after[1..] == before[1..], "{before:?}, then {after:?}");
        ticket
    }

    #[track_caller]
    fn assert_serving(&mut self, seats: &[Seat]) {
        for &seat in seats {
            let value = format!("{:?}", self.now());
            assert_eq!(self.call(seat, Op::set("k", &value)), Outcome::Ok, "{seat} at {value}");
            assert_eq!(self.call(seat, Op::get("k")), Outcome::value(&value), "at seat {seat}");
        }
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
    fn assert_disks_are_retired(&mut self, old_disks: [(Seat, Disk); 2]) {
        self.cut_all_power();
        old_disks.into_iter().for_each(|(seat, disk)| *self.disk(seat) = disk);
        let refusal = self.cold_start().unwrap_err();
        assert!(matches!(refusal, Refusal::TooManyFaults { .. }), "{refusal}");
        assert!(refusal.to_string().contains("no longer in use"), "{refusal}");
        self.assert_guarantees();
    }

    #[track_caller]
    fn sign(&mut self, amendment: Amendment) {
        self.start_owner(&[]);
        self.until("the owner signs", |cluster| cluster.amend(amendment).is_ok());
    }

    #[track_caller]
    fn assert_all_hold(&mut self, key: &str, value: &str) {
        self.rest();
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
