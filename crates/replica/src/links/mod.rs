//! Shielded channels to every admitted party.

mod charter;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod greeting;
mod lane;
mod link;
mod pieces;
mod ration;
mod refusals;
mod round_trip;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use recipe_attestation::{Admission, AdmissionError, Incarnation, Party};
use recipe_core::shield::{Header, Rejection};
use recipe_core::transport::Route;
use recipe_core::{Entropy, Seat, ViewId};

use self::greeting::{Greeter, Greeting, Meeting, Terms};
pub(crate) use self::lane::Outbox;
pub(crate) use self::link::{Link, Traffic};
use self::pieces::Pieces;
use self::refusals::LoggedRefusals;
pub(crate) use crate::wire::Edition;
use crate::wire::{self, Control};
use crate::{Counters, Limits, SetupError};

/// Leaves room for much more than a header.
const MIN_FRAME_BYTES: usize = 4096;
/// The owner may run several commands at once.
const MAX_OWNER_LINKS: usize = 8;
/// Only a host that does not take its frames lets this many queue up.
const MAX_QUEUED_FRAMES: usize = 1 << 14;
const FORGET_OWNER_AFTER: Duration = Duration::from_secs(5);

/// Who sent a message.
#[derive(Clone, Copy)]
pub(crate) struct Peer {
    pub party: Party,
    pub incarnation: Incarnation,
    pub link: u64,
}

pub(crate) enum Arrival {
    /// A handshake completed.
    Link(Peer),
    Control(Peer, Control),
}

/// One party's links: at most one to each seat, where the latest handshake wins.
pub(crate) struct Links {
    greeter: Greeter,
    links: Vec<Link>,
    view: ViewId,
    pieces: Pieces,
    /// Whether a handshake has ever completed.
    has_met_anyone: bool,
    /// Whether this incarnation has to end, because a rotation did not spare it.
    pub is_superseded: bool,
    /// How often the charter has changed.
    pub charter_changes: u64,
    /// How many of those changes the host has been given.
    changes_polled: u64,
    /// Each party's latest refusal.
    pub refusals: BTreeMap<Party, AdmissionError>,
    logged: LoggedRefusals,
}

impl Links {
    pub fn new(
        admission: Admission,
        limits: Limits,
        frame_bytes: usize,
        entropy: Entropy,
    ) -> Result<Self, SetupError> {
        if frame_bytes < MIN_FRAME_BYTES {
            return Err(SetupError::FrameSize(frame_bytes));
        }
        let greeter = Greeter::new(admission, limits, frame_bytes, entropy);
        Ok(Links {
            greeter,
            links: Vec::new(),
            view: ViewId::default(),
            pieces: Pieces::new(frame_bytes),
            has_met_anyone: false,
            is_superseded: false,
            charter_changes: 0,
            changes_polled: 0,
            refusals: BTreeMap::new(),
            logged: LoggedRefusals::default(),
        })
    }

    pub fn admission(&self) -> &Admission {
        &self.greeter.admission
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut Link> {
        self.links.iter_mut()
    }

    pub fn seat(&mut self, seat: Seat) -> Option<&mut Link> {
        self.all().find(|link| link.peer == Party::Seat(seat))
    }

    pub fn reply(&mut self, to: Peer, message: &Control) {
        if let Some(link) = self.find(to.party, to.link) {
            link.send(message);
        }
    }

    pub fn find(&mut self, party: Party, id: u64) -> Option<&mut Link> {
        self.all().find(|link| (link.peer, link.id) == (party, id))
    }

    /// Ends the protocol lanes of earlier views.
    pub fn enter_view(&mut self, view: ViewId) {
        self.view = view;
        self.all().for_each(|link| link.enter_view(view));
    }

    pub fn handle_frame(
        &mut self,
        route: Route,
        frame: &[u8],
        now: Duration,
        counters: &mut Counters,
    ) -> Option<Arrival> {
        self.shed_frames();
        let frame = &*self.pieces.join(route, frame)?;
        let outcome = match Header::peek(frame) {
            Some(header) => self.handle_sealed(route, header, frame, now),
            None => self.handle_greeting(route, frame, now, counters),
        };
        outcome
            .inspect_err(|&reason| *counters.rejected_frames.entry(reason).or_default() += 1)
            .ok()?
    }

    /// Checks the parties that a frame names, and returns the other one.
    fn sender(&self, from: u8, to: u8) -> Result<Party, Rejection> {
        let me = u8::from(self.admission().party());
        if from == me {
            return Err(Rejection::Reflected);
        }
        Party::try_from(from).ok().filter(|_| to == me).ok_or(Rejection::Misdirected)
    }

    fn handle_sealed(
        &mut self,
        route: Route,
        header: Header,
        frame: &[u8],
        now: Duration,
    ) -> Result<Option<Arrival>, Rejection> {
        let party = self.sender(header.channel.from, header.channel.to)?;
        let Some(link) = self.find(party, header.channel.link) else {
            if party < self.admission().party() {
                self.greeter.disown(route, party, header.channel.link);
            }
            return Err(Rejection::Misdirected);
        };
        let message = link.receive(header.channel.lane, frame, route, now)?;
        let peer = Peer { party, incarnation: link.incarnation, link: link.id };
        match &message {
            Some(Control::Starting { edition, .. } | Control::Report(edition, _)) => {
                self.share_charter(peer, *edition)
            }
            Some(Control::Charter { charter, is_announced }) => {
                self.adopt_charter((**charter).clone(), *is_announced)
            }
            _ => {}
        }
        Ok(message.map(|message| Arrival::Control(peer, message)))
    }

    fn handle_greeting(
        &mut self,
        route: Route,
        frame: &[u8],
        now: Duration,
        counters: &mut Counters,
    ) -> Result<Option<Arrival>, Rejection> {
        let greeting: Greeting = wire::decode(frame).ok_or(Rejection::Malformed)?;
        let party = self.sender(greeting.from.into(), greeting.to.into())?;
        let has = |id| self.links.iter().any(|link| (link.peer, link.id) == (party, id));
        match self.greeter.handle(greeting, route, has, now) {
            Ok(meeting) => Ok(meeting.and_then(|meeting| self.add(meeting)).map(Arrival::Link)),
            Err(error) => {
                self.note_refusal(party, error, now, counters);
                Ok(None)
            }
        }
    }

    fn note_refusal(
        &mut self,
        party: Party,
        error: AdmissionError,
        now: Duration,
        counters: &mut Counters,
    ) {
        counters.refused_handshakes += 1;
        if self.logged.note(party, &error, now) {
            tracing::warn!("refused a handshake with what claims to be {party}: {error}");
        }
        self.refusals.insert(party, error);
    }

    /// The peer's charter is taken on before the link is used, so no host can keep a change of
    /// policy from a replica and still connect it to those that know of it.
    fn add(&mut self, Meeting { mut link, admitted, is_announced }: Meeting) -> Option<Peer> {
        self.adopt_charter(admitted.charter, is_announced);
        let (ours, judged_by) = (self.charter(), admitted.judged_by.charter());
        if self.is_superseded
            || !ours.admits_like(judged_by)
            || ours.key_of(link.peer) != judged_by.key_of(link.peer)
        {
            return None;
        }
        self.has_met_anyone = true;
        let peer = Peer { party: link.peer, incarnation: link.incarnation, link: link.id };
        let allowed = if peer.party == Party::Owner { MAX_OWNER_LINKS } else { 1 };
        let rivals = self.links.iter().enumerate().filter(|(_, old)| old.peer == peer.party);
        let stalest = rivals.clone().min_by_key(|(_, old)| old.heard_at);
        if let Some((place, _)) = stalest.filter(|_| rivals.count() >= allowed) {
            self.links.remove(place);
        }
        self.refusals.remove(&peer.party);
        self.logged.forget(peer.party);
        link.enter_view(self.view);
        self.links.push(link);
        Some(peer)
    }

    /// Call it first at each tick, so that nothing is sent with the time of the one before.
    pub fn set_time(&mut self, now: Duration) {
        self.all().for_each(|link| link.set_time(now));
    }

    pub fn tick(&mut self, now: Duration, date: Duration, counters: &mut Counters) {
        self.greeter.admission.set_date(date.as_secs());
        self.links.retain(|link| {
            link.peer != Party::Owner
                || now - link.heard_at < FORGET_OWNER_AFTER + 3 * link.round_trip()
        });
        self.shed_frames();
        self.greeter.tick(now);
        let me = self.admission().party();
        for seat in self.listed_seats().iter().filter(|&seat| Party::Seat(seat) > me) {
            if self.seat(seat).is_none()
                && let Err(error) = self.greeter.greet(seat, Terms::default(), now)
            {
                self.note_refusal(Party::Seat(seat), error, now, counters);
            }
        }
        self.send_due(now, true, counters);
    }

    fn shed_frames(&mut self) {
        self.greeter.frames.truncate(MAX_QUEUED_FRAMES);
        self.all().for_each(|link| link.frames.truncate(MAX_QUEUED_FRAMES));
    }

    pub fn flush(&mut self, now: Duration, counters: &mut Counters) {
        self.send_due(now, false, counters);
    }

    fn send_due(&mut self, now: Duration, on_tick: bool, counters: &mut Counters) {
        for link in self.all() {
            counters.retransmissions += link.retransmit(now);
            link.flush(now, on_tick);
        }
    }

    pub fn poll_frame(&mut self) -> Option<(Route, Bytes)> {
        self.pieces.next(|| {
            let greeting = self.greeter.frames.pop_front();
            greeting.or_else(|| self.links.iter_mut().find_map(|link| link.frames.pop_front()))
        })
    }

    pub fn buffered_bytes(&self) -> usize {
        self.links.iter().map(Link::buffered_bytes).sum()
    }
}
