//! The boundary between a replica and its host.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use recipe_attestation::{Admission, Durability, Party, Platform, SignedCharter, SigningKey};
use recipe_core::lease::Promise;
use recipe_core::planted::Fault;
use recipe_core::store::{Arena, Store};
use recipe_core::transport::Route;
use recipe_core::{Entropy, ProtocolKind, Seat, Service};

use crate::clock::Timer;
use crate::front::Front;
use crate::journal::{Journal, Recovery};
use crate::links::{Arrival, Links, Peer};
use crate::member::Member;
use crate::secrets::Secrets;
use crate::state::State;
use crate::wire::Control;
use crate::{
    Clock, ConnectionId, Counters, DiskReply, DiskRequest, Failure, Flow, Limits, SeatState,
    SetupError, Status,
};

const STARTING_INTERVAL: Duration = Duration::from_millis(100);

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

/// What all of a replica's parts share.
pub(crate) struct Surroundings {
    pub links: Links,
    pub front: Front,
    pub now: Duration,
    pub limits: Limits,
    pub entropy: Entropy,
    pub counters: Counters,
    /// The platform, if the charter trusts its clock.
    trusted_clock: Option<Arc<dyn Platform>>,
    /// What this replica last promised a lease's holder.
    pub promise: Option<Promise>,
}

impl Surroundings {
    /// Reads the platform's own clock, if the charter trusts it.
    pub fn trusted_time(&self) -> Option<Duration> {
        self.trusted_clock.as_ref()?.clock()
    }

    /// The last promise, if there is one, and the time to hold against it.
    pub fn promise_and_time(&self) -> Option<(Promise, Duration)> {
        Some((self.promise.filter(|_| !Fault::BrokenPromise.is_planted())?, self.trusted_time()?))
    }
}

enum Stage {
    /// It has no secrets, so it cannot even read its disk.
    Unadmitted {
        arena: Box<dyn Arena>,
        service: Arc<dyn Service>,
        server_names: Vec<String>,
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
    secrets: Option<Secrets>,
    /// `None` only in passing, between two stages.
    stage: Option<Stage>,
    disk_request: Option<DiskRequest>,
    announce_at: Duration,
}

fn starting(links: &Links, secrets: &Option<Secrets>) -> Control {
    Control::Starting { edition: links.edition(), needs_secrets: secrets.is_none() }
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
        if let Some(required) = charter.charter().service().filter(|&name| name != service.name()) {
            let (required, given) = (required.to_owned(), service.name().to_owned());
            return Err(SetupError::Service { required, given });
        }
        let trusted_clock = charter.charter().trusts_clock().then(|| platform.clone());
        let admission = Admission::new(charter, platform, Party::Seat(seat), ticket, &mut entropy)?;
        let links = Links::new(admission, limits, max_frame_bytes, entropy.fork())?;
        let (front, now, counters) = (Front::new(limits), Duration::ZERO, Counters::default());
        let mut replica = Replica {
            seat,
            protocol,
            timer: Timer::new(clock),
            env: Surroundings {
                links,
                front,
                now,
                limits,
                entropy,
                counters,
                trusted_clock,
                promise: None,
            },
            secrets: None,
            stage: Some(Stage::Unadmitted { arena, service, server_names }),
            disk_request: None,
            announce_at: now,
        };
        replica.handle_tick(clock);
        Ok(replica)
    }

    /// Tells the time. Call it every [`TICK`](crate::TICK).
    pub fn handle_tick(&mut self, clock: Clock) {
        let env = &mut self.env;
        env.now = self.timer.advance(clock);
        env.front.tick(env.now, clock.unix);
        match &mut self.stage {
            Some(Stage::Failed(_)) => return,
            Some(Stage::Member(member)) => {
                // In an open view a quorum has sealed its files afresh. Old secrets would from then
                // on only let whoever stole them forge a disk for a replica that restarts.
                if let Some(secrets) = self.secrets.as_mut().filter(|_| member.is_in_open_view()) {
                    secrets.former_storage.clear();
                }
                if let Err(failure) = member.tick(env) {
                    return self.fail(failure);
                }
            }
            _ if env.now >= self.announce_at => {
                self.announce_at = env.now + STARTING_INTERVAL;
                let message = starting(&env.links, &self.secrets);
                env.links.all().for_each(|link| link.send(&message));
            }
            _ => {}
        }
        env.links.tick(env.now, &mut env.counters);
    }

    /// Takes a frame from the transport.
    pub fn handle_frame(&mut self, route: Route, frame: &[u8]) {
        if self.failure().is_some() {
            return;
        }
        let env = &mut self.env;
        match (env.links.handle_frame(route, frame, env.now, &mut env.counters), &mut self.stage) {
            (Some(Arrival::Link(_)), Some(Stage::Member(member))) => member.introduce(),
            (Some(Arrival::Link(peer)), _) => {
                let message = starting(&env.links, &self.secrets);
                env.links.reply(peer, &message);
            }
            (Some(Arrival::Control(peer, message)), _) => self.handle_control(peer, message),
            (None, _) => {}
        }
    }

    fn handle_control(&mut self, from: Peer, message: Control) {
        if let (Party::Seat(_), Control::Starting { needs_secrets: true, .. }, Some(secrets)) =
            (from.party, &message, &self.secrets)
        {
            self.env.links.reply(from, &Control::Secrets(Box::new(secrets.clone())));
        }
        if matches!(message, Control::Charter { is_announced: true, .. })
            && !self.env.links.admission().is_listed()
        {
            let is_replaced = self.env.links.listed_seats().contains(self.seat);
            return self.fail(if is_replaced { Failure::Replaced } else { Failure::Removed });
        }
        match (message, &mut self.stage) {
            (Control::Secrets(secrets), Some(Stage::Unadmitted { .. })) => {
                self.start_recovery(*secrets)
            }
            (message, Some(Stage::Member(member))) => {
                member.handle_control(from, message, &mut self.env)
            }
            _ => {}
        }
    }

    fn start_recovery(&mut self, secrets: Secrets) {
        let Some(Stage::Unadmitted { arena, service, server_names }) = self.stage.take() else {
            return;
        };
        let env = &mut self.env;
        if let Err(failure) = env.front.configure(&secrets, server_names, &mut env.entropy) {
            return self.fail(failure);
        }
        let state = State::new(
            Store::new(arena, &secrets.pages, &mut env.entropy),
            service,
            env.limits.kept_reply_bytes,
        );
        let charter = env.links.charter();
        if charter.durability == Durability::Memory {
            self.become_member(state, None);
        } else {
            let (recovery, request) =
                Recovery::new(state, secrets.vault(charter.cluster), env.limits);
            (self.stage, self.disk_request) =
                (Some(Stage::Recovering(Box::new(recovery))), Some(request));
        }
        self.secrets = Some(secrets);
    }

    /// Takes the answer to a request from [`poll_disk`](Self::poll_disk).
    pub fn handle_disk(&mut self, reply: DiskReply) {
        match (reply, &mut self.stage) {
            (_, Some(Stage::Failed(_))) => {}
            (DiskReply::Failed(reason), _) => self.fail(Failure::Disk(reason)),
            (reply, Some(Stage::Member(member))) => member.handle_disk(&reply, &mut self.env),
            (reply, Some(Stage::Recovering(recovery))) => match recovery.handle(reply) {
                Ok(_) if recovery.is_done() => self.finish_recovery(),
                Ok(request) => self.disk_request = request.or(self.disk_request.take()),
                Err(failure) => self.fail(failure),
            },
            _ => {}
        }
    }

    fn finish_recovery(&mut self) {
        let Some(Stage::Recovering(recovery)) = self.stage.take() else { return };
        let (journal, state) = Journal::resume(*recovery, self.env.entropy.fork());
        tracing::info!(
            "read {} keys from disk, up to {}",
            state.store.key_count(),
            state.log.end()
        );
        self.become_member(state, Some(journal));
    }

    fn become_member(&mut self, state: State, journal: Option<Journal>) {
        let member = Member::new(self.seat, self.protocol, state, journal, &mut self.env);
        self.stage = Some(Stage::Member(Box::new(member)));
    }

    fn fail(&mut self, failure: Failure) {
        self.stage = Some(Stage::Failed(failure));
    }

    /// Takes a new client connection. `None` means that the host should close it.
    pub fn handle_connect(&mut self) -> Option<ConnectionId> {
        self.member()?;
        self.env.front.connect(self.env.now)
    }

    /// Takes TLS bytes from a client: at most 256 KiB, and only while it
    /// [wants them](Self::wants_client_bytes).
    pub fn handle_client_bytes(&mut self, id: ConnectionId, bytes: &[u8]) {
        self.env.front.receive(id, bytes);
    }

    /// Whether the host should read from a client. When this turns true,
    /// [`poll_client`](Self::poll_client) returns the connection.
    pub fn wants_client_bytes(&self, id: ConnectionId) -> bool {
        self.env.front.wants_bytes(id)
    }

    /// The client will send no more. What it has sent is still answered.
    pub fn handle_client_eof(&mut self, id: ConnectionId) {
        self.env.front.end_input(id);
    }

    /// The client is gone.
    pub fn handle_disconnect(&mut self, id: ConnectionId) {
        self.env.front.disconnect(id);
    }

    /// Does the work that the inputs call for. Returns whether to call it again without waiting for
    /// more input.
    pub fn step(&mut self) -> bool {
        let outcome = match &mut self.stage {
            Some(Stage::Member(member)) => member.step(&mut self.env),
            _ => Ok(false),
        };
        self.env.links.flush(self.env.now);
        outcome.unwrap_or_else(|failure| {
            self.fail(failure);
            false
        })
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

    /// The next connection that has output, has closed, or wants bytes again.
    pub fn poll_client(&mut self) -> Option<ConnectionId> {
        self.env.front.poll()
    }

    /// Appends a connection's output to `out`. While the host holds off calling this, the
    /// connection's further commands wait; it should [`step`](Self::step) afterwards.
    pub fn take_client_bytes(&mut self, id: ConnectionId, out: &mut Vec<u8>) -> Flow {
        self.env.front.take_output(id, out)
    }

    /// Whether [`step`](Self::step) has commands to take, as it may after
    /// [`take_client_bytes`](Self::take_client_bytes).
    pub fn has_client_work(&self) -> bool {
        self.member().is_some() && self.env.front.has_work()
    }

    fn member(&self) -> Option<&Member> {
        if let Some(Stage::Member(member)) = &self.stage { Some(member) } else { None }
    }

    /// Why it has stopped, if it has.
    pub fn failure(&self) -> Option<&Failure> {
        if let Some(Stage::Failed(failure)) = &self.stage { Some(failure) } else { None }
    }

    /// How many bytes its queues and its log hold.
    pub fn buffered_bytes(&self) -> usize {
        self.env.links.buffered_bytes()
            + self.env.front.buffered_bytes()
            + self.member().map_or(0, Member::buffered_bytes)
    }

    /// What it is doing.
    pub fn status(&self) -> Status {
        let member = self.member();
        let view = member.and_then(|member| member.views.own().view_id()).unwrap_or_default();
        let state = member.map_or(SeatState::Waiting, Member::seat_state);
        Status {
            seat: self.seat,
            state,
            coordinator: state == SeatState::Active
                && member.and_then(Member::coordinator) == Some(self.seat),
            generation: view.generation,
            epoch: view.epoch,
            applied: member.map_or(0, |member| member.state.applied.index),
            keys: member.map_or(0, |member| member.state.store.key_count()),
            unsettled_bytes: member.map_or(0, |member| member.state.log.notebook().weight()),
            trusted_clock: self.env.trusted_clock.is_some(),
            damage: member.and_then(Member::damage),
            counters: Counters {
                ignored_batches: member.map_or(0, |member| member.state.ignored_batches),
                evictions: member.map_or(0, |member| member.state.evictions),
                ..self.env.counters.clone()
            },
        }
    }
}
