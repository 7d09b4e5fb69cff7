//! What a random run is like, drawn from its seed.

use std::collections::BTreeSet;
use std::num::NonZeroU64;
use std::time::Duration;

use recipe_core::{Access, Command, ProtocolKind, Seat, Seats};
use recipe_replica::{Capacity, Limits};
use strum::IntoEnumIterator;

use crate::checks::MARKER;
use crate::dice::Dice;
use crate::director::Plot;
use crate::nemesis::Power;
use crate::operation::filler;
use crate::{MOST_DRIFT_PERCENT, Op, Settings};

const LONGEST_VALUE_BYTES: usize = 600;
/// In slow runs. At two seconds for this, a link is just fast enough for its bytes to count as progress.
pub(crate) const LARGE_VALUE_BYTES: usize = 320_000;

/// The kinds of run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// At most f hosts are hostile, and any host may fail. Everything is checked.
    Minority,
    /// Every host is hostile, and the owner stays away. Only safety is checked.
    Anarchy,
    /// Views never change, so that the protocol has to fail over by itself.
    FixedView,
    /// Nothing fails, but links and disks are slow. No request may fail, and no view may change.
    Slow,
}

pub(crate) struct Plan {
    pub settings: Settings,
    pub mode: Mode,
    pub hostile: Seats,
    /// The powers that this run uses. Runs that use few reach states that mixed ones do not.
    pub powers: Vec<Power>,
    pub storm: Duration,
    pub between_faults: Duration,
    pub between_requests: Duration,
    /// Whether faults begin before the first cold start is over.
    pub starts_in_storm: bool,
    pub has_siege: bool,
    pub has_blackout: bool,
    /// Whether clients read each key at other seats, just after it was read or written at one.
    pub has_watchers: bool,
    pub fillers: usize,
    /// Whether further clients use several keys at once.
    pub has_lists: bool,
    pub plot: Option<Plot>,
    /// Whether the run ends with a majority of the hosts showing the owner twins.
    pub has_twins: bool,
    /// The numbers of the faults to leave out.
    pub skipped: BTreeSet<usize>,
    keys: usize,
    read_percent: u32,
    has_counters: bool,
}

fn draw_limits(mode: Mode, dice: &mut Dice) -> Limits {
    let usual = Limits::default();
    let mut tiny =
        |choices: &[usize], usual| if dice.percent(60) { dice.pick(choices) } else { usual };
    let mut limits = Limits {
        command_bytes: 2 * LONGEST_VALUE_BYTES,
        unit_bytes: tiny(&[1, 200, 2000], 8000),
        output_bytes: tiny(&[8000], 64_000),
        pending_bytes: tiny(&[1, 500, 4000], 16_000),
        kept_reply_bytes: tiny(&[1, 100], usual.kept_reply_bytes),
        message_bytes: tiny(&[1, 1, 300, 3000], 8000),
        window_bytes: tiny(&[4, 4, 1000, 8000], 32_000),
        log_bytes: tiny(&[3000, 10_000], 100_000),
        journal_bytes: tiny(&[500, 5000], 1 << 20) as u64,
        frames_per_key: NonZeroU64::new(tiny(&[7, 50], 1 << 20) as u64)
            .unwrap_or(usual.frames_per_key),
        request_timeout: Duration::from_millis(tiny(&[700, 1500], 4000) as u64),
        suspect_after: Duration::from_millis(tiny(&[400, 600], 1000) as u64),
        scrub_pause: Duration::from_millis(tiny(&[300], 60_000) as u64),
        ..usual
    };
    limits.catch_up_log_bytes = 2 * limits.log_bytes;
    if mode == Mode::Slow {
        let (window_bytes, command_bytes) = (128_000, 2 * LARGE_VALUE_BYTES);
        limits = Limits {
            message_bytes: limits.message_bytes.max(3000),
            window_bytes,
            command_bytes,
            ..usual
        };
    } else if mode == Mode::FixedView {
        (limits.log_bytes, limits.suspect_after) = (usual.log_bytes, Duration::from_secs(3600));
    }
    limits
}

impl Plan {
    pub fn draw(protocol: ProtocolKind, seed: u64, dice: &mut Dice) -> Plan {
        let seats = dice.pick(&[3, 3, 5]);
        let mode = match dice.below(20) {
            0..4 => Mode::Anarchy,
            4..8 if protocol.elects() => Mode::FixedView,
            8 if protocol.bears_slowness() => Mode::Slow,
            _ => Mode::Minority,
        };
        let hostile: Seats = match mode {
            Mode::Anarchy => Seat::all(seats).collect(),
            _ => (0..seats / 2).filter_map(|_| dice.choose(Seat::all(seats))).collect(),
        };
        let share = dice.pick(&[15, 30, 70]);
        let allowed = Power::iter().filter(|power| power.suits(mode));
        let mut powers: Vec<_> = allowed.clone().filter(|_| dice.percent(share)).collect();
        powers.extend(dice.choose(allowed));
        let trusted_clock = (protocol.leases() && seed % 4 == 3).then_some(MOST_DRIFT_PERCENT);
        // A lease's term matters only once its holder is cut off.
        powers.extend(trusted_clock.map(|_| Power::Isolate));
        let is_duel = mode == Mode::FixedView && dice.percent(60);
        if is_duel {
            powers = vec![Power::Ambush];
        }
        let mut disk_latency = Duration::from_millis(dice.pick(&[1, 1, 5, 30]));
        let mut fillers = dice.pick(&[0, 0, 0, 500, 1200]);
        let mut limits = draw_limits(mode, dice);
        if mode == Mode::Slow {
            fillers = 0;
        } else if dice.percent(if is_duel { 60 } else { 3 }) {
            // Entries travel and are acknowledged one by one, so a fault can fall between any two.
            (limits.message_bytes, limits.window_bytes) = (1, 4);
            (disk_latency, fillers) = (Duration::from_micros(50), 0);
        } else if fillers > 0 {
            // Or copying the store takes a round trip for each key.
            (limits.message_bytes, limits.window_bytes) =
                (limits.message_bytes.max(3000), limits.window_bytes.max(8000));
        }
        let has_lists = !protocol.registers() && !is_duel && dice.percent(50);
        let plots = Plot::iter().filter(|plot| match plot {
            Plot::StrandEntries => protocol.elects(),
            Plot::SpreadHalfway => protocol.registers() && seats > 3,
            Plot::Revoke => true,
            Plot::Overfill => fillers == 0,
            Plot::MissSession => has_lists && limits.log_bytes <= 3000,
        });
        let plot = dice.choose(plots).filter(|_| mode == Mode::Minority && dice.percent(35));
        if plot == Some(Plot::Overfill) {
            // The store fills up by itself too. What is under way when it does has to be small beside it.
            limits.capacity = Capacity { store_bytes: 6000, index_bytes: 6000 };
            limits.pending_bytes = limits.pending_bytes.min(500);
            (limits.message_bytes, limits.unit_bytes) =
                (limits.message_bytes.min(300), limits.unit_bytes.min(200));
        }
        // A seat that lags, or that answers on a lease alone, is the likeliest to be out of date.
        let has_watchers = trusted_clock.is_some() || powers.contains(&Power::Lag);
        Plan {
            settings: Settings {
                seed,
                seats,
                limits,
                disk_latency,
                trusted_clock,
                ..Settings::default()
            },
            mode,
            hostile,
            powers,
            storm: dice.millis(2000..5000),
            between_faults: Duration::from_millis(dice.pick(&[200, 500, 1000])),
            between_requests: Duration::from_millis(dice.pick(&[15, 30, 60])),
            starts_in_storm: mode == Mode::Minority && dice.percent(10),
            has_siege: mode != Mode::Anarchy && dice.percent(40),
            has_blackout: mode != Mode::Anarchy && dice.percent(30),
            fillers,
            keys: dice.pick(&[1, 3, 6]),
            read_percent: dice.pick(&[20, 50, 80]),
            has_counters: !protocol.registers(),
            has_lists,
            plot,
            has_twins: mode == Mode::Minority && dice.percent(8),
            skipped: BTreeSet::new(),
            has_watchers,
        }
    }

    /// Leaves out what only the key-value service can be checked with.
    pub fn keep_to_own_service(&mut self) {
        (self.has_lists, self.plot, self.has_twins) = (false, None, false);
        self.settings.limits.capacity = Capacity::UNLIMITED;
    }

    /// A random operation. `serial` makes a written value unique.
    pub fn draw_op(&self, serial: usize, dice: &mut Dice) -> Op {
        if let Some(kind) = self.settings.service {
            let words = (kind.draw)(&mut dice.0);
            let bytes = Command::encode(&words.iter().map(String::as_bytes).collect::<Vec<_>>());
            let writes =
                Command::all_in(&bytes).any(|it| (kind.make)().access(it) == Access::Write);
            return Op::Call { words, writes };
        }
        let is_counter = dice.percent(25) && self.has_counters;
        let key =
            format!("{MARKER}-{}{}", if is_counter { 'n' } else { 'k' }, dice.below(self.keys));
        if dice.percent(self.read_percent) {
            return if dice.percent(10) { Op::Exists(key) } else { Op::Get(key) };
        }
        let padding = ".".repeat(dice.pick(&[0, 0, 0, 10, 100, LONGEST_VALUE_BYTES]));
        let value = format!("{MARKER}-{serial}{padding}");
        match dice.below(10) {
            _ if is_counter => Op::Incr(key),
            0 => Op::Del(key),
            1 if self.fillers > 0 => Op::Set(filler(dice.below(2 * self.fillers)), value),
            _ => Op::Set(key, value),
        }
    }
}
