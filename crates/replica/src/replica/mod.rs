//! The boundary between a replica and its host.

mod clients;
mod entrusting;
mod observing;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use recipe_attestation::{Admission, Party, Platform, SignedCharter, SigningKey};
use recipe_core::store::Arena;
use recipe_core::transport::Route;
use recipe_core::{Entropy, ProtocolKind, Seat, Service};

use crate::clock::Timer;
use crate::front::Front;
use crate::journal::Recovery;
use crate::links::{Arrival, Links, Peer};
use crate::member::Member;
use crate::stall_clock::StallClock;
use crate::state::service_versions;
use crate::surroundings::Surroundings;
use crate::wire::Control;
use crate::{Clock, Counters, DiskReply, DiskRequest, Failure, Limits, SetupError};

/// How long a shutdown may take beyond the requests that are under way.
const TIME_TO_HAND_OVER: Duration = Duration::from_secs(3);

/// What a replica is made from.
pub struct Setup {
    /// The cluster's configuration.
    pub charter: SignedCharter,
    /// The seat to fill.
    pub seat: Seat,
    /// That seat's ticket.
    pub ticket: SigningKey,
    /// The host names and addresses by which clients reach it.
    pub server_names: Vec<String>,
    /// The platform that it runs on.
    pub platform: Arc<dyn Platform>,
    /// The protocol that the charter names.
    pub protocol: ProtocolKind,
    /// What is replicated.
    pub service: Arc<dyn Service>,
    /// The platform's randomness.
    pub entropy: Entropy,
    /// Host memory for sealed values.
    pub arena: Box<dyn Arena>,
    /// The largest frame that the transport carries.
    pub max_frame_bytes: usize,
    /// Its bounds and timeouts.
    pub limits: Limits,
}

enum Stage {
    /// It has no secrets, so it cannot even read its disk.
    Unadmitted {
        arena: Box<dyn Arena>,
        service: Arc<dyn Service>,
    },
    Recovering(Box<Recovery>),
    Member(Box<Member>),
    Failed(Failure),
}

/// One incarnation of a replica.
///
/// The host works in rounds:
/// 1. It passes on all that has happened, through the `handle_*` methods.
/// 2. It calls [`step`](Self::step).
/// 3. It carries out what [`poll_disk`](Self::poll_disk), [`poll_frame`](Self::poll_frame) and
///    [`poll_client`](Self::poll_client) return, until each returns `None`.
///
/// The more it passes on in one round, the larger the batches are. A host that breaks this order,
/// or lies, can only make its own replica useless.
pub struct Replica {
    seat: Seat,
    protocol: ProtocolKind,
    timer: Timer,
    env: Surroundings,
    /// `None` only in passing, between two stages.
    stage: Option<Stage>,
    disk_request: Option<DiskRequest>,
    ask_at: Duration,
    shut_down_by: Option<Duration>,
}

impl Replica {
    /// A new incarnation, which has no vote until a view admits it.
    pub fn new(setup: Setup, clock: Clock) -> Result<Replica, SetupError> {
        let Setup {
            charter,
            seat,
            ticket,
            server_names,
            platform,
            protocol,
            service,
            mut entropy,
            arena,
            max_frame_bytes,
            limits,
        } = setup;
        if charter.charter().protocol != protocol.name() {
            return Err(SetupError::Protocol {
                required: charter.charter().protocol.clone(),
                given: protocol.name(),
            });
        }
        let required = charter.charter().service().ok_or(SetupError::NoService)?;
        if required != service.name() {
            let (required, given) = (required.to_owned(), service.name().to_owned());
            return Err(SetupError::Service { required, given });
        }
        let trusted_clock = charter.charter().trusts_clock().then(|| platform.clone());
        let front = Front::new(charter.charter(), server_names, limits, protocol, platform.clone());
        let admission = Admission::new(charter, platform, Party::Seat(seat), ticket, &mut entropy)?
            .with_service_versions(service_versions(&service));
        let links = Links::new(admission, limits, max_frame_bytes, entropy.fork())?;
        let (now, counters) = (Duration::ZERO, Counters::default());
        let mut replica = Replica {
            seat,
            protocol,
            timer: Timer::new(clock),
            env: Surroundings {
                links,
                front,
                now,
                stall_clock: StallClock::default(),
                limits,
                entropy,
                counters,
                trusted_clock,
                promise: None,
                held: None,
            },
            stage: Some(Stage::Unadmitted { arena, service }),
            disk_request: None,
            ask_at: now,
            shut_down_by: None,
        };
        replica.handle_tick(clock);
        Ok(replica)
    }

    /// Tells the time. Call it every [`TICK`](crate::TICK).
    pub fn handle_tick(&mut self, clock: Clock) {
        self.attempt(|replica| {
            let env = &mut replica.env;
            env.now = replica.timer.advance(clock);
            env.links.set_time(env.now);
            let floor = Duration::from_secs(env.links.charter().policy().date_floor);
            env.front.tick(env.now, clock.unix.max(floor), &mut env.entropy)?;
            match &mut replica.stage {
                Some(Stage::Member(member)) => member.tick(env)?,
                _ => env.stall_clock.advance(env.now, 0),
            }
            env.front.pool.set_stall_time(env.stall_clock.now());
            replica.forget_former_secrets();
            replica.keep_asking();
            let env = &mut replica.env;
            env.links.tick(env.now, clock.unix, &mut env.counters);
            Ok(())
        })
    }

    /// Does `work` unless the replica has stopped, and stops it if that fails.
    fn attempt<T: Default>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, Failure>) -> T {
        if self.failure().is_some() {
            return T::default();
        }
        work(self).and_then(|outcome| self.check_standing().map(|()| outcome)).unwrap_or_else(
            |failure| {
                self.stage = Some(Stage::Failed(failure));
                T::default()
            },
        )
    }

    fn check_standing(&self) -> Result<(), Failure> {
        let state = match &self.stage {
            _ if self.env.links.is_superseded => return Err(Failure::Superseded),
            Some(Stage::Recovering(recovery)) => &recovery.state,
            Some(Stage::Member(member)) => &member.state,
            _ => return Ok(()),
        };
        state.stopped_for_version.map_or(Ok(()), |version| Err(Failure::ServiceVersion(version)))
    }

    /// Takes a frame from the transport.
    pub fn handle_frame(&mut self, route: Route, frame: &[u8]) {
        self.attempt(|replica| {
            let env = &mut replica.env;
            let arrival = env.links.handle_frame(route, frame, env.now, &mut env.counters);
            match (arrival, &mut replica.stage) {
                (Some(Arrival::Link(_)), Some(Stage::Member(member))) => member.introduce(),
                (Some(Arrival::Link(peer)), _) => {
                    let message = replica.starting();
                    replica.env.links.reply(peer, &message);
                }
                (Some(Arrival::Control(peer, message)), _) => {
                    return replica.handle_control(peer, message);
                }
                (None, _) => {}
            }
            Ok(())
        })
    }

    fn handle_control(&mut self, from: Peer, message: Control) -> Result<(), Failure> {
        let links = &self.env.links;
        match message {
            Control::Starting { needs_secrets: true, .. } | Control::WantSecrets => {
                self.give_secrets(from)
            }
            Control::Charter { is_announced: true, .. } if !links.admission().is_listed() => {
                let is_replaced = links.listed_seats().contains(self.seat);
                return Err(if is_replaced { Failure::Replaced } else { Failure::Removed });
            }
            Control::Secrets(offered) => return self.take_secrets(*offered),
            _ => {}
        }
        if let Some(Stage::Member(member)) = &mut self.stage {
            member.handle_control(from, message, &mut self.env);
        }
        Ok(())
    }

    /// Takes the answer to a request from [`poll_disk`](Self::poll_disk).
    pub fn handle_disk(&mut self, reply: DiskReply) {
        self.attempt(|replica| {
            match (reply, &mut replica.stage) {
                (DiskReply::Failed(reason), _) => return Err(Failure::Disk(reason)),
                (reply, Some(Stage::Member(member))) => {
                    member.handle_disk(&reply, &mut replica.env)
                }
                (reply, Some(Stage::Recovering(recovery))) => match recovery.handle(reply)? {
                    _ if recovery.is_done() => replica.finish_recovery(),
                    request => replica.disk_request = request.or(replica.disk_request.take()),
                },
                _ => {}
            }
            Ok(())
        })
    }

    /// Does the work that the inputs call for. Returns whether to call it again without waiting for
    /// more input.
    pub fn step(&mut self) -> bool {
        self.attempt(|Replica { stage, env, shut_down_by, .. }| {
            if let Some(deadline) = *shut_down_by {
                let is_spared = match stage {
                    Some(Stage::Member(member)) => env.front.pool.is_drained() && member.leave(),
                    _ => true,
                };
                if is_spared || env.stall_clock.now() >= deadline {
                    return Err(Failure::ShutDown);
                }
            }
            let has_more = match stage {
                Some(Stage::Member(member)) => member.step(env)?,
                _ => false,
            };
            env.links.flush(env.now, &mut env.counters);
            Ok(has_more)
        })
    }

    /// Begins an orderly end, which takes milliseconds in a healthy cluster and seconds at most. The
    /// replica answers the requests that it has taken, refuses others with `TRYAGAIN`, has its peers
    /// change to a view without it, and stops with [`Failure::ShutDown`].
    pub fn shut_down(&mut self) {
        let latest =
            self.env.stall_clock.now() + self.env.limits.request_timeout + TIME_TO_HAND_OVER;
        self.shut_down_by.get_or_insert(latest);
        self.env.front.drain();
    }

    /// The next request for the disk.
    pub fn poll_disk(&mut self) -> Option<DiskRequest> {
        match &mut self.stage {
            Some(Stage::Recovering(_)) => self.disk_request.take(),
            Some(Stage::Member(member)) => member.journal.as_mut()?.poll_request(),
            _ => None,
        }
    }

    /// The charter, when it has changed. The host should keep it for the next incarnation, which
    /// needs it to recognise seats that have been added or replaced.
    pub fn poll_charter(&mut self) -> Option<SignedCharter> {
        self.env.links.poll_charter()
    }

    /// The next frame for the transport.
    pub fn poll_frame(&mut self) -> Option<(Route, Bytes)> {
        self.failure().is_none().then(|| self.env.links.poll_frame())?
    }

    fn member(&self) -> Option<&Member> {
        if let Some(Stage::Member(member)) = &self.stage { Some(member) } else { None }
    }

    /// Why it has stopped, if it has.
    pub fn failure(&self) -> Option<&Failure> {
        if let Some(Stage::Failed(failure)) = &self.stage { Some(failure) } else { None }
    }
}
