//! The protocol, running in one view: its messages, forwarded requests and lease rounds.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Buf;
use recipe_attestation::Incarnation;
use recipe_core::lease::{Grant, Rounds};
use recipe_core::log::Log;
use recipe_core::planted::Fault;
use recipe_core::runtime::{Breach, Cast, Event, Instance};
use recipe_core::{Batch, ProtocolKind, Seat, Seats, ViewId, quorum};

use crate::Limits;
use crate::links::{Link, Links, Outbox};
use crate::replica::Surroundings;
use crate::requests::Requests;
use crate::views::View;
use crate::wire::Control;

/// The first byte of a message on the protocol lane.
const MESSAGE: u8 = 0;
const FORWARDED: u8 = 1;

/// Input waits while this many messages wait for the disk.
const MAX_HELD_MESSAGES: usize = 4096;

/// The way to one other member.
struct Way {
    incarnation: Incarnation,
    /// `None` once something was lost on the way. Nothing more is sent then, so that to the
    /// protocol this member has merely fallen silent, and only a new view mends it.
    outbox: Option<Outbox>,
    /// The link that has carried this view's messages.
    link: Option<u64>,
}

impl Way {
    fn link<'a>(&self, seat: Seat, links: &'a mut Links) -> Option<&'a mut Link> {
        links.seat(seat).filter(|link| link.incarnation == self.incarnation)
    }

    fn room(&self, limits: &Limits) -> usize {
        self.outbox.as_ref().map_or(0, |outbox| limits.window_bytes.saturating_sub(outbox.bytes()))
    }

    fn push(&mut self, kind: u8, bytes: &[u8]) {
        if let Some(outbox) = &mut self.outbox {
            outbox.push(&[&[kind], bytes]);
        }
    }
}

pub(crate) struct Session {
    cast: Cast,
    instance: Instance,
    ways: BTreeMap<Seat, Way>,
    rounds: Rounds,
    /// The members to ask first in a lease round.
    granters: Seats,
    /// The round that was the latest at the last tick.
    round_at_tick: u64,
    was_coordinator: bool,
}

impl Session {
    pub fn start(
        protocol: ProtocolKind,
        view: &View,
        me: Seat,
        log: &mut Log,
        env: &mut Surroundings,
    ) -> Self {
        let cast = Cast {
            view: view.id,
            me,
            members: view.active,
            coordinator: view.coordinator,
            seats: view.seats.len(),
            message_bytes: env.limits.message_bytes,
        };
        let peers = view.voters.iter().filter(|&(&seat, _)| view.active.without(me).contains(seat));
        let way = |incarnation| Way { incarnation, outbox: Some(Outbox::default()), link: None };
        Session {
            cast,
            instance: protocol.start(cast, env.now, env.entropy.fork(), log),
            ways: peers.map(|(&seat, voter)| (seat, way(voter.incarnation))).collect(),
            rounds: Rounds::default(),
            granters: view.active,
            round_at_tick: 0,
            was_coordinator: view.coordinator == me,
        }
    }

    pub fn coordinator(&self) -> Option<Seat> {
        self.instance.coordinator()
    }

    pub fn broken(&self) -> Seats {
        self.ways.iter().filter(|(_, way)| way.outbox.is_none()).map(|(&seat, _)| seat).collect()
    }

    pub fn buffered_bytes(&self) -> usize {
        self.ways.values().filter_map(|way| way.outbox.as_ref()).map(Outbox::bytes).sum()
    }

    pub fn note_synced(&mut self, log: &mut Log) {
        self.instance.handle(Event::Synced, log);
    }

    pub fn tick(
        &mut self,
        requests: &mut Requests,
        log: &mut Log,
        links: &mut Links,
        now: Duration,
    ) {
        self.instance.handle(Event::Tick(now), log);
        // A round that outlasts a tick has lost a frame or a granter.
        if requests.reads.awaits_round() && self.rounds.started() == self.round_at_tick {
            self.granters = self.cast.members;
            self.ask(requests, links);
        }
        self.round_at_tick = self.rounds.started();
    }

    /// One round of the protocol. Returns whether the next could do more at once.
    pub fn step(
        &mut self,
        requests: &mut Requests,
        log: &mut Log,
        env: &mut Surroundings,
    ) -> Result<bool, Breach> {
        for (&seat, way) in &self.ways {
            self.instance.set_room(seat, way.room(&env.limits));
        }
        self.receive(log, env);
        self.follow_coordinator(requests, env);
        self.offer(requests, log, &env.limits);
        self.instance.handle(Event::Flush, log);
        self.follow_coordinator(requests, env);
        self.run_lease(requests, log, env);
        let has_new_room = self.send(log, env);
        self.instance.breach().map_or(Ok(has_new_room), Err)
    }

    fn follow_coordinator(&mut self, requests: &mut Requests, env: &mut Surroundings) {
        if self.instance.take_coordinator_change() {
            requests.start_over();
            self.granters = self.cast.members;
            let is_coordinator = self.coordinator() == Some(self.cast.me);
            if !std::mem::replace(&mut self.was_coordinator, is_coordinator) && is_coordinator {
                env.counters.elections += 1;
                tracing::info!("became the coordinator");
            }
        }
    }

    fn waits_for_disk(&self, log: &Log, limits: &Limits) -> bool {
        log.weight_after(log.synced()) >= limits.log_bytes as u64
            || self.instance.held_messages() >= MAX_HELD_MESSAGES
    }

    fn takes_requests(&self, log: &Log, limits: &Limits) -> bool {
        self.coordinator() == Some(self.cast.me)
            && log.weight_after(log.committed()) < limits.log_bytes as u64 / 2
            && !self.waits_for_disk(log, limits)
    }

    fn receive(&mut self, log: &mut Log, env: &mut Surroundings) {
        for seat in self.cast.members.without(self.cast.me).iter() {
            let Some(link) = self.ways[&seat].link(seat, &mut env.links) else { continue };
            while !self.waits_for_disk(log, &env.limits) {
                let Some(mut message) = link.next_protocol() else { break };
                match message.try_get_u8() {
                    Ok(MESSAGE) => self.instance.handle(Event::Message(seat, &message), log),
                    // Copied, or the log would keep the lane's whole buffer alive.
                    Ok(FORWARDED) if self.takes_requests(log, &env.limits) => {
                        self.instance
                            .handle(Event::Request(Batch::new(message.to_vec().into())), log);
                    }
                    _ => {}
                }
            }
        }
    }

    fn offer(&mut self, requests: &mut Requests, log: &mut Log, limits: &Limits) {
        if let Some(way) = self.instance.coordinator().and_then(|seat| self.ways.get_mut(&seat)) {
            while let Some(batch) = (way.room(limits) > 0).then(|| requests.next_batch()).flatten()
            {
                way.push(FORWARDED, batch.bytes());
            }
        }
        while let Some(batch) =
            self.takes_requests(log, limits).then(|| requests.next_batch()).flatten()
        {
            self.instance.handle(Event::Request(batch), log);
        }
    }

    fn send(&mut self, log: &mut Log, env: &mut Surroundings) -> bool {
        let mut has_more = false;
        while let Some((to, message)) = self.instance.poll_message(log) {
            match self.ways.get_mut(&to) {
                Some(way) => way.push(MESSAGE, &message),
                None => {
                    self.instance.handle(Event::Message(to, &message), log);
                    has_more = true;
                    break;
                }
            }
        }
        for (&seat, way) in &mut self.ways {
            let was_full = way.room(&env.limits) == 0;
            let link = way.link(seat, &mut env.links);
            let Some(outbox) = &mut way.outbox else { continue };
            let is_relinked = way.link.is_some() && way.link != link.as_ref().map(|link| link.id);
            if is_relinked || outbox.bytes() > env.limits.log_bytes + env.limits.command_bytes {
                env.counters.broken_lanes += 1;
                way.outbox = None;
            } else if let Some(link) = link.filter(|_| outbox.bytes() > 0) {
                way.link = Some(link.id);
                link.send_protocol(outbox, env.now);
                has_more |= was_full && way.room(&env.limits) > 0;
            }
        }
        has_more
    }

    fn run_lease(&mut self, requests: &mut Requests, log: &Log, env: &mut Surroundings) {
        self.confirm(requests, log);
        if requests.reads.needs_round() {
            env.counters.lease_rounds += 1;
            self.ask(requests, &mut env.links);
            self.confirm(requests, log);
        }
    }

    fn confirm(&mut self, requests: &mut Requests, log: &Log) {
        if !requests.reads.awaits_round() {
            return;
        }
        if let Some(grant) = self.instance.grant(log) {
            self.rounds.record(self.cast.me, self.rounds.started(), grant);
        }
        let needed = if Fault::ReadWithoutLease.is_planted() { 1 } else { quorum(self.cast.seats) };
        if let Some(confirmation) = self.rounds.confirmed(needed) {
            requests.reads.confirm(confirmation);
            if confirmation.round == self.rounds.started() {
                self.granters = confirmation.granters;
            }
        }
    }

    fn ask(&mut self, requests: &mut Requests, links: &mut Links) {
        let round = self.rounds.start();
        requests.reads.join_round(round);
        for (&seat, way) in self.ways.iter().filter(|&(&seat, _)| self.granters.contains(seat)) {
            if let Some(link) = way.link(seat, links) {
                link.send(&Control::AskLease { view: self.cast.view, round });
            }
        }
    }

    pub fn grant(&self, view: ViewId, log: &Log) -> Option<Grant> {
        self.instance.grant(log).filter(|_| view == self.cast.view)
    }

    pub fn handle_grant(&mut self, from: Seat, view: ViewId, round: u64, grant: Grant) {
        if view == self.cast.view {
            self.rounds.record(from, round, grant);
        }
    }
}
