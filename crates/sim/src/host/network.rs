//! A network that its hosts control.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use recipe_core::shield::Header;
use recipe_core::transport::Route;

use crate::dice::Dice;
use crate::{Event, Reach};

const LATENCY: Duration = Duration::from_micros(300);
const RECORDED_FRAMES: usize = 256;

/// What a host can tell of a frame's purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// A step of a handshake.
    Greeting,
    /// Reports, lease rounds and acknowledgements.
    Control,
    /// The protocol's messages and forwarded requests.
    Protocol,
    /// State transfer.
    Bulk,
}

/// A frame, as hosts see it. Parties are seats' numbers, with 0 for the owner.
pub struct Frame {
    /// The party that sent it.
    pub from: u8,
    /// The party that it is going to.
    pub to: u8,
    /// What it is for.
    pub lane: Lane,
    /// Its bytes.
    pub bytes: Vec<u8>,
}

/// What happens to the frames to and from one host: each a chance in percent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weather {
    /// It is lost.
    pub drop: u32,
    /// It is held back for up to `longest_delay`, so that others overtake it.
    pub delay: u32,
    /// The longest that a frame is held back.
    pub longest_delay: Duration,
    /// It arrives twice.
    pub duplicate: u32,
    /// A changed or shortened copy arrives first.
    pub corrupt: u32,
    /// An old frame arrives again.
    pub replay: u32,
    /// It also comes back to its sender.
    pub reflect: u32,
    /// It also goes to another seat.
    pub misdirect: u32,
    /// All frames on this lane are lost.
    pub starve: Option<Lane>,
}

/// A process, or whatever process serves a party.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    pub party: u8,
    pub process: Option<usize>,
}

#[derive(Clone)]
pub(crate) struct Packet {
    pub from: Endpoint,
    pub to: Endpoint,
    /// The way back, as the receiver will see it.
    pub route: Route,
    pub bytes: Bytes,
}

impl Packet {
    pub fn lane(&self) -> Lane {
        match Header::peek(&self.bytes).map(|header| header.channel.lane) {
            None => Lane::Greeting,
            Some(0) => Lane::Control,
            Some(1) => Lane::Protocol,
            Some(_) => Lane::Bulk,
        }
    }

    pub fn label(&self) -> String {
        let counter = Header::peek(&self.bytes).map(|header| format!(" #{}", header.counter));
        format!("{:?}{}, {} B", self.lane(), counter.unwrap_or_default(), self.bytes.len())
    }
}

pub(crate) type Filter = Box<dyn FnMut(&mut Frame) -> bool>;

#[derive(Default)]
pub(crate) struct Network {
    /// Pairs of parties between which nothing passes, in that direction.
    pub cuts: BTreeSet<(u8, u8)>,
    /// How much longer frames take from one party to another. They stay in order.
    pub lags: BTreeMap<(u8, u8), Duration>,
    /// How many bytes a second the link from one party to another carries, where that is limited.
    pub rates: BTreeMap<(u8, u8), u64>,
    /// When each such link has sent all that is queued for it.
    idle_at: BTreeMap<(u8, u8), Duration>,
    pub weather: BTreeMap<u8, Weather>,
    pub filter: Option<Filter>,
    /// When the last undisturbed frame between two parties arrives, so that they stay in order.
    clear_at: BTreeMap<(u8, u8), Duration>,
    recorded: Vec<Packet>,
}

impl Network {
    /// Decides a frame's fate. Returns when it arrives, if it does, and adds to `extras` whatever
    /// else the hosts make of it.
    pub fn carry(
        &mut self,
        packet: &mut Packet,
        now: Duration,
        seats: usize,
        (dice, reach): (&mut Dice, &mut Reach),
        extras: &mut Vec<(Duration, Packet)>,
    ) -> Option<Duration> {
        let pair = (packet.from.party, packet.to.party);
        if self.cuts.contains(&pair) {
            return None;
        }
        if let Some(filter) = &mut self.filter {
            let mut frame = Frame {
                from: pair.0,
                to: pair.1,
                lane: packet.lane(),
                bytes: packet.bytes.to_vec(),
            };
            packet.bytes = filter(&mut frame).then_some(frame.bytes)?.into();
        }
        let mut lag = self.lags.get(&pair).copied().unwrap_or_default();
        if let Some(&rate) = self.rates.get(&pair) {
            let idle_at = self.idle_at.entry(pair).or_default();
            *idle_at = (*idle_at).max(now)
                + Duration::from_secs_f64(packet.bytes.len() as f64 / rate as f64);
            lag += *idle_at - now;
        }
        let clear_at = self.clear_at.entry(pair).or_default();
        *clear_at = (*clear_at).max(now + lag + LATENCY / 3 + dice.up_to(LATENCY));
        let mut arrival = Some(*clear_at);

        for weather in [pair.0, pair.1].iter().filter_map(|party| self.weather.get(party)) {
            let mut strikes = |dice: &mut Dice, chance, name| {
                dice.percent(chance).then(|| reach.add(Event::Fault(name), 1)).is_some()
            };
            if weather.starve == Some(packet.lane()) || strikes(dice, weather.drop, "drop a frame")
            {
                arrival = None;
            }
            if strikes(dice, weather.delay, "delay a frame") {
                arrival = arrival.map(|at| at + dice.up_to(weather.longest_delay));
            }
            if strikes(dice, weather.duplicate, "duplicate a frame") {
                extras.push((now + dice.millis(0..30), packet.clone()));
            }
            if strikes(dice, weather.corrupt, "corrupt a frame") {
                let mut bytes = packet.bytes.to_vec();
                if dice.percent(20) {
                    bytes.truncate(dice.below(bytes.len()))
                } else {
                    dice.flip_a_bit(&mut bytes)
                }
                extras.push((now, Packet { bytes: bytes.into(), ..packet.clone() }));
            }
            if strikes(dice, weather.reflect, "reflect a frame") {
                extras.push((now, Packet { to: packet.from, ..packet.clone() }));
            }
            if strikes(dice, weather.misdirect, "misdirect a frame") {
                let to = Endpoint { party: 1 + dice.below(seats) as u8, process: None };
                extras.push((now, Packet { to, ..packet.clone() }));
            }
            if !self.recorded.is_empty() && strikes(dice, weather.replay, "replay a frame") {
                let mut old = self.recorded[dice.below(self.recorded.len())].clone();
                // To whichever incarnation now has the seat.
                old.to.process = None;
                extras.push((now, old));
            }
            if weather.replay > 0 {
                match self.recorded.len() {
                    RECORDED_FRAMES => self.recorded[dice.below(RECORDED_FRAMES)] = packet.clone(),
                    _ => self.recorded.push(packet.clone()),
                }
            }
        }
        arrival
    }
}
