//! Carries admission handshakes over a transport that loses frames.
//!
//! The owner greets every seat, and each seat greets the higher ones. Greetings travel in clear and
//! prove nothing until they complete, so none of them can harm a link that exists.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use recipe_attestation::{Admission, AdmissionError, Admitted, Initiator, Party, Responder};
use recipe_core::shield::ChannelKey;
use recipe_core::transport::Route;
use recipe_core::{Entropy, Seat};
use serde::{Deserialize, Serialize};

use super::link::{Frames, Half, Link};
use super::ration::Rations;
use crate::{Limits, wire};

const REPEAT_HELLO: Duration = Duration::from_millis(100);
/// Long enough for a far peer whose link is full. A hello is repeated meanwhile, so a peer that was
/// down is found no later for it.
const GIVE_UP_AFTER: Duration = Duration::from_secs(12);
/// A hello costs a signature check, so each route gets only so many looked at per tick. That way a
/// flood takes nothing from the others.
const HELLOS_PER_ROUTE: u32 = 4;
const ROUTES_PER_TICK: usize = 256;
const ANSWERED_PER_PARTY: usize = 8;
/// Past so many queued frames, a run of input from one route draws only one rebuff.
pub(super) const CROWDED_FRAMES: usize = 1024;

/// `step` comes first, so that no greeting starts like a sealed frame.
#[derive(Serialize, Deserialize)]
pub(super) struct Greeting {
    step: Step,
    pub from: Party,
    pub to: Party,
    pub link: u64,
}

#[derive(Serialize, Deserialize)]
enum Step {
    Hello(Terms, Bytes),
    /// The responder wants a hello with this cookie.
    Retry(u64),
    Answer(Bytes),
    Finish(Bytes),
    /// A frame came on a link that the responder does not have.
    Unknown,
}

/// What a hello is signed over, with its link.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Terms {
    /// The link that the initiator has: if the responder has it too, it stays.
    replaces: Option<u64>,
    cookie: Option<u64>,
}

/// What each party sends along with its proof.
#[derive(Serialize, Deserialize)]
struct Payload {
    keys: [ChannelKey; 3],
    is_announced: bool,
}

/// A handshake that has completed.
pub(super) struct Meeting {
    pub link: Link,
    pub admitted: Admitted,
    /// Whether the other party knows that a view has announced its charter.
    pub is_announced: bool,
}

struct Started {
    link: u64,
    terms: Terms,
    initiator: Initiator,
    hello: Bytes,
    at: Duration,
    repeat_at: Duration,
}

struct Answered {
    link: u64,
    from: Party,
    responder: Responder,
    half: Half,
    answer: Bytes,
    at: Duration,
    /// An answer is far longer than the hello that draws it, which anyone can send again.
    repeat_from: Duration,
}

/// The handshakes that are under way.
pub(super) struct Greeter {
    pub admission: Admission,
    /// Whether the charter is known to have been announced by a view.
    pub is_announced: bool,
    pub frames: Frames,
    limits: Limits,
    frame_bytes: usize,
    entropy: Entropy,
    started: BTreeMap<Seat, Started>,
    answered: VecDeque<Answered>,
    hellos: BTreeMap<Route, u32>,
    rations: Rations,
}

impl Greeter {
    pub fn new(admission: Admission, limits: Limits, frame_bytes: usize, entropy: Entropy) -> Self {
        let (frames, started, answered, hellos) = Default::default();
        Greeter {
            rations: Rations::new(admission.platform().has_hardware()),
            admission,
            is_announced: false,
            frames,
            limits,
            frame_bytes,
            entropy,
            started,
            answered,
            hellos,
        }
    }

    /// Gives up the handshakes that are under way.
    pub fn start_over(&mut self) {
        (self.started, self.answered) = Default::default();
    }

    fn half(&mut self, link: u64, peer: Party) -> (Half, Vec<u8>) {
        let me = self.admission.party();
        let (half, keys) = Half::new(link, me, peer, &self.limits, &mut self.entropy);
        (half, wire::encode(&Payload { keys, is_announced: self.is_announced }))
    }

    fn send(&mut self, route: Route, to: Party, link: u64, step: Step) -> Bytes {
        let frame =
            Bytes::from(wire::encode(&Greeting { step, from: self.admission.party(), to, link }));
        self.frames.push_back((route, frame.clone()));
        frame
    }

    /// Starts a handshake, unless one is under way.
    pub fn greet(&mut self, seat: Seat, terms: Terms, now: Duration) -> Result<(), AdmissionError> {
        if !self.started.contains_key(&seat) && self.rations.has(Party::Seat(seat), now) {
            let (to, link) = (Party::Seat(seat), u64::from_le_bytes(self.entropy.bytes()));
            let context = wire::encode(&(link, terms));
            let (initiator, message) = self.admission.hello(to, &context, &mut self.entropy)?;
            let hello = self.send(Route::Seat(seat), to, link, Step::Hello(terms, message.into()));
            self.started.insert(
                seat,
                Started { link, terms, initiator, hello, at: now, repeat_at: now + REPEAT_HELLO },
            );
        }
        Ok(())
    }

    pub fn disown(&mut self, route: Route, to: Party, link: u64) {
        self.rebuff(route, to, link, Step::Unknown);
    }

    /// Sends a reply that anyone can draw. Those must not fill the queue that answers need too.
    fn rebuff(&mut self, route: Route, to: Party, link: u64, step: Step) {
        let is_repeat = self.frames.back().is_some_and(|&(last, _)| last == route);
        if !is_repeat || self.frames.len() < CROWDED_FRAMES {
            self.send(route, to, link, step);
        }
    }

    pub fn tick(&mut self, now: Duration) {
        self.hellos.clear();
        self.answered.retain(|answered| now - answered.at < GIVE_UP_AFTER);
        self.started.retain(|_, started| now - started.at < GIVE_UP_AFTER);
        for (&seat, started) in
            self.started.iter_mut().filter(|(_, started)| now >= started.repeat_at)
        {
            started.repeat_at = now + REPEAT_HELLO;
            self.frames.push_back((Route::Seat(seat), started.hello.clone()));
        }
    }

    /// Takes a greeting that is addressed to us. `has` tells which links to its sender exist.
    pub fn handle(
        &mut self,
        Greeting { step, from, to, link }: Greeting,
        route: Route,
        has: impl Fn(u64) -> bool,
        now: Duration,
    ) -> Result<Option<Meeting>, AdmissionError> {
        let (half, admitted, route) = match (step, from) {
            (Step::Hello(terms, message), _)
                if from < to && !has(link) && !terms.replaces.is_some_and(&has) =>
            {
                return self.answer(from, link, terms, &message, route, now).map(|()| None);
            }
            (Step::Unknown, Party::Seat(seat)) if from > to && has(link) => {
                let terms = Terms { replaces: Some(link), cookie: None };
                return self.greet(seat, terms, now).map(|()| None);
            }
            (Step::Retry(cookie), Party::Seat(seat)) => {
                // Only once, so that a hostile responder cannot keep us signing.
                if let Some(Terms { replaces, cookie: None }) =
                    self.take_started(seat, link).map(|it| it.terms)
                {
                    self.greet(seat, Terms { replaces, cookie: Some(cookie) }, now)?;
                }
                return Ok(None);
            }
            (Step::Answer(answer), Party::Seat(seat)) => {
                let Some(started) = self.take_started(seat, link) else { return Ok(None) };
                self.rations.take(from, now);
                let (half, payload) = self.half(link, from);
                let (admitted, finish) =
                    self.admission.finish(started.initiator, &answer, payload)?;
                self.send(Route::Seat(seat), from, link, Step::Finish(finish.into()));
                (half, admitted, Route::Seat(seat))
            }
            (Step::Finish(finish), _) => {
                let Some(answered) =
                    self.find(from, link).and_then(|place| self.answered.remove(place))
                else {
                    return Ok(None);
                };
                (answered.half, self.admission.accept(answered.responder, &finish)?, route)
            }
            _ => return Ok(None),
        };
        let Payload { keys, is_announced } =
            wire::decode(&admitted.payload).ok_or(AdmissionError::Handshake)?;
        let link = half.join(&admitted, keys, route, &self.limits, self.frame_bytes, now);
        Ok(Some(Meeting { link, admitted, is_announced }))
    }

    fn take_started(&mut self, seat: Seat, link: u64) -> Option<Started> {
        self.started.get(&seat).filter(|started| started.link == link)?;
        self.started.remove(&seat)
    }

    fn may_look_at(&mut self, route: Route) -> bool {
        (self.hellos.len() < ROUTES_PER_TICK || matches!(route, Route::Seat(_))) && {
            let count = self.hellos.entry(route).or_default();
            *count = count.saturating_add(1);
            *count <= HELLOS_PER_ROUTE
        }
    }

    fn find(&self, from: Party, link: u64) -> Option<usize> {
        self.answered.iter().position(|answered| (answered.from, answered.link) == (from, link))
    }

    fn answer(
        &mut self,
        from: Party,
        link: u64,
        terms: Terms,
        hello: &[u8],
        route: Route,
        now: Duration,
    ) -> Result<(), AdmissionError> {
        if let Some(place) = self.find(from, link) {
            let answered = &mut self.answered[place];
            if now >= answered.repeat_from {
                answered.repeat_from = now + REPEAT_HELLO / 2;
                self.frames.push_back((route, answered.answer.clone()));
            }
        } else if let Some(cookie) =
            self.rations.cookie(from, &mut self.entropy).filter(|&it| Some(it) != terms.cookie)
        {
            self.rebuff(route, from, link, Step::Retry(cookie));
        } else if self.may_look_at(route) && self.rations.has(from, now) {
            let (half, payload) = self.half(link, from);
            let context = wire::encode(&(link, terms));
            let answered = self.admission.answer(from, &context, hello, payload, &mut self.entropy);
            // A hello that the party did not sign must not use up its ration.
            if matches!(answered, Ok(_) | Err(AdmissionError::Evidence(_))) {
                self.rations.take(from, now);
            }
            let (responder, answer) = answered?;
            let answer = self.send(route, from, link, Step::Answer(answer.into()));
            let earlier = self.answered.iter().enumerate().filter(|(_, other)| other.from == from);
            if let Some((oldest, _)) = earlier.rev().nth(ANSWERED_PER_PARTY - 1) {
                self.answered.remove(oldest);
            }
            self.answered.push_back(Answered {
                link,
                from,
                responder,
                half,
                answer,
                at: now,
                repeat_from: now,
            });
        }
        Ok(())
    }
}
