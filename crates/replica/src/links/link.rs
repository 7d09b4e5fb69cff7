//! The three lanes between two admitted incarnations.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use recipe_attestation::{Admitted, Incarnation, Party};
use recipe_core::shield::{Channel, ChannelKey, Delivery, Receiver, Rejection, Sender};
use recipe_core::transport::Route;
use recipe_core::{Entropy, ViewId};
use serde::{Deserialize, Serialize};

use super::lane::{Ack, Lane, Outbox};
use super::round_trip::{RoundTrip, Timestamps};
use crate::Limits;
use crate::wire::{self, Control};

const CONTROL: u8 = 0;
const PROTOCOL: u8 = 1;
const BULK: u8 = 2;

/// Frames are sent again only to a party that was heard from this recently.
const PRESUMED_ALIVE: Duration = Duration::from_millis(500);

pub(super) type Frames = VecDeque<(Route, Bytes)>;

#[derive(Serialize, Deserialize)]
enum Packet<C> {
    Control(C),
    Acks { protocol: Ack, bulk: Ack },
}

/// One side's senders, made before the other side is admitted.
pub(super) struct Half {
    id: u64,
    peer: Party,
    was_dialled: bool,
    senders: [Sender; 3],
}

impl Half {
    /// Also returns the keys that the other side needs.
    pub fn new(
        id: u64,
        me: Party,
        peer: Party,
        limits: &Limits,
        entropy: &mut Entropy,
    ) -> (Half, [ChannelKey; 3]) {
        let [(control, a), (protocol, b), (bulk, c)] = [CONTROL, PROTOCOL, BULK].map(|lane| {
            let channel = Channel { link: id, from: me.into(), to: peer.into(), lane };
            Sender::rekeying_after(limits.frames_per_key, channel, entropy)
        });
        (Half { id, peer, was_dialled: peer < me, senders: [control, protocol, bulk] }, [a, b, c])
    }

    pub fn join(
        self,
        other: &Admitted,
        [control_key, protocol_key, bulk_key]: [ChannelKey; 3],
        route: Route,
        limits: &Limits,
        frame_bytes: usize,
        now: Duration,
    ) -> Link {
        let [control, protocol, bulk] = self.senders;
        let lane = |sender, key, window_bytes| {
            let receiver = Receiver::new(key, Delivery::InOrder { window_bytes });
            Lane::new(sender, receiver, window_bytes, frame_bytes)
        };
        Link {
            id: self.id,
            peer: self.peer,
            incarnation: other.incarnation,
            service_versions: other.service_versions.clone(),
            route,
            was_dialled: self.was_dialled,
            heard_at: now,
            now,
            round_trip: RoundTrip::default(),
            control: (control, Receiver::new(control_key, Delivery::Latest)),
            protocol: lane(protocol, protocol_key, limits.window_bytes),
            // A small window keeps a state transfer from queueing ahead of the other lanes.
            bulk: lane(bulk, bulk_key, limits.window_bytes / 4),
            bulk_outbox: Outbox::default(),
            frames: Frames::new(),
        }
    }
}

/// What has passed on a reliable lane since its link was made.
#[derive(Clone, Copy, Default)]
pub(crate) struct Traffic {
    pub received_bytes: u64,
    /// Those that belong to longer messages than heartbeats.
    pub received_work_bytes: u64,
    /// The bytes that have got through, either way, while the link was what their messages waited for.
    pub carried_bytes: u64,
    /// A whole message waits to be taken.
    pub has_message: bool,
    /// At least part of one does.
    pub has_input: bool,
    /// The next message is a large one.
    pub is_within_large_message: bool,
}

impl Traffic {
    fn of(lane: &Lane) -> Self {
        Traffic {
            received_bytes: lane.received_bytes,
            received_work_bytes: lane.received_work_bytes,
            carried_bytes: lane.carried_bytes,
            has_message: lane.has_message(),
            has_input: lane.has_input(),
            is_within_large_message: lane.is_within_large_message(),
        }
    }
}

/// What one handshake set up.
///
/// The control lane never waits for a lost frame, so that a lease round is held up by nothing. The
/// protocol lane is reliable within a view, and the bulk lane for as long as the link lasts.
pub(crate) struct Link {
    pub id: u64,
    pub peer: Party,
    pub incarnation: Incarnation,
    pub service_versions: RangeInclusive<u32>,
    pub heard_at: Duration,
    /// The time of the last tick.
    now: Duration,
    round_trip: RoundTrip,
    route: Route,
    was_dialled: bool,
    control: (Sender, Receiver),
    protocol: Lane,
    bulk: Lane,
    bulk_outbox: Outbox,
    pub(super) frames: Frames,
}

impl Link {
    fn send_packet(&mut self, packet: &Packet<&Control>) {
        let payload = wire::encode(&(self.round_trip.timestamps(self.now), packet));
        self.frames.push_back((self.route, self.control.0.shield(&payload).into()));
    }

    pub(super) fn set_time(&mut self, now: Duration) {
        self.now = now;
    }

    /// The longest that a round trip has lately taken. It is zero on a fast network.
    pub fn round_trip(&self) -> Duration {
        self.round_trip.get()
    }

    pub fn protocol_traffic(&self) -> Traffic {
        Traffic::of(&self.protocol)
    }

    pub fn bulk_traffic(&self) -> Traffic {
        Traffic::of(&self.bulk)
    }

    pub fn send(&mut self, message: &Control) {
        self.send_packet(&Packet::Control(message));
    }

    pub fn send_protocol(&mut self, outbox: &mut Outbox, now: Duration) {
        self.protocol.flush(outbox, now, |frame| self.frames.push_back((self.route, frame)));
    }

    pub fn send_bulk(&mut self, message: &wire::Bulk) {
        self.bulk_outbox.push(&[&wire::encode(message)]);
    }

    pub fn bulk_backlog_bytes(&self) -> usize {
        self.bulk_outbox.bytes()
    }

    pub fn next_protocol(&mut self) -> Option<BytesMut> {
        self.protocol.next_message()
    }

    pub fn next_bulk(&mut self) -> Option<BytesMut> {
        self.bulk.next_message()
    }

    pub(super) fn enter_view(&mut self, view: ViewId) {
        self.protocol.enter_view(view);
    }

    pub(super) fn receive(
        &mut self,
        lane: u8,
        frame: &[u8],
        route: Route,
        now: Duration,
    ) -> Result<Option<Control>, Rejection> {
        let payload = match lane {
            PROTOCOL => return self.protocol.receive(frame).map(|()| None),
            BULK => return self.bulk.receive(frame).map(|()| None),
            _ => self.control.1.verify(frame)?,
        };
        self.heard_at = now;
        // The side that was dialled answers by the way that the latest genuine frame came.
        if self.was_dialled {
            self.route = route;
        }
        let packet: Option<(Timestamps, _)> = payload.as_deref().and_then(wire::decode);
        let Some((timestamps, packet)) = packet else { return Ok(None) };
        self.round_trip.handle(timestamps, now);
        (self.protocol.round_trip, self.bulk.round_trip) = (self.round_trip(), self.round_trip());
        Ok(match packet {
            Packet::Control(message) => Some(message),
            Packet::Acks { protocol, bulk } => {
                self.protocol.handle_ack(protocol, now);
                self.bulk.handle_ack(bulk, now);
                None
            }
        })
    }

    pub fn flush(&mut self, now: Duration, on_tick: bool) {
        if self.protocol.owes_ack(on_tick) || self.bulk.owes_ack(on_tick) {
            let acks = Packet::Acks { protocol: self.protocol.ack(), bulk: self.bulk.ack() };
            self.send_packet(&acks);
        }
        self.bulk
            .flush(&mut self.bulk_outbox, now, |frame| self.frames.push_back((self.route, frame)));
    }

    /// Returns how many frames it sent again.
    pub(super) fn retransmit(&mut self, now: Duration) -> u64 {
        let before = self.frames.len();
        if now - self.heard_at < PRESUMED_ALIVE {
            let overdue = self.protocol.overdue(now).chain(self.bulk.overdue(now));
            self.frames.extend(overdue.map(|frame| (self.route, frame)));
        }
        (self.frames.len() - before) as u64
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        self.protocol.buffered_bytes() + self.bulk.buffered_bytes() + self.bulk_outbox.bytes()
    }
}
