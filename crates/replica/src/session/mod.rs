//! The protocol, running in one view: its messages, and the requests that it is given.

mod leasing;
mod way;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use recipe_core::log::Log;
use recipe_core::runtime::{Cast, Delays, Event, Instance, tag};
use recipe_core::{Batch, ProtocolKind, Seat, Seats, Slot, ViewId, quorum};

use self::leasing::Leasing;
use self::way::Way;
use crate::requests::Requests;
use crate::state::State;
use crate::surroundings::Surroundings;
use crate::views::View;
use crate::{Failure, Limits};

/// Input waits while this many messages wait for the disk.
const MAX_HELD_MESSAGES: usize = 4096;

pub(crate) struct Session {
    protocol: ProtocolKind,
    cast: Cast,
    instance: Instance,
    ways: BTreeMap<Seat, Way>,
    leasing: Leasing,
    /// Other replicas' batches, until the protocol or the coordinator takes them.
    passing: VecDeque<Batch>,
    passing_bytes: usize,
    /// The lowest slot that has a record, and since when by the stall clock.
    oldest_record: Option<(Slot, Duration)>,
    has_synced: bool,
    was_coordinator: bool,
}

impl Session {
    pub fn start(
        protocol: ProtocolKind,
        view: &View,
        me: Seat,
        state: &mut State,
        env: &mut Surroundings,
    ) -> Self {
        let Limits { message_bytes, log_bytes, .. } = env.limits;
        let cast = Cast {
            view: view.id,
            me,
            members: view.active,
            coordinator: view.coordinator,
            seats: view.seats.len(),
            message_bytes,
            unsettled_bytes: (4 * message_bytes).min(log_bytes / 8),
        };
        let service = Some(state.service.clone());
        let instance = protocol.start(cast, service, env.now, env.entropy.fork(), &mut state.log);
        let peers = view.voters.iter().filter(|&(&seat, _)| view.active.without(me).contains(seat));
        Session {
            protocol,
            cast,
            ways: peers.map(|(&seat, voter)| (seat, Way::new(seat, voter.incarnation))).collect(),
            leasing: Leasing::default(),
            passing: VecDeque::new(),
            passing_bytes: 0,
            oldest_record: None,
            has_synced: false,
            was_coordinator: instance.coordinator() == Some(me),
            instance,
        }
    }

    pub fn coordinator(&self) -> Option<Seat> {
        self.instance.coordinator()
    }

    pub fn broken(&self) -> Seats {
        self.ways.iter().filter(|(_, way)| way.is_broken()).map(|(&seat, _)| seat).collect()
    }

    /// The members that hold up a protocol which needs them all, or the settling of registers.
    pub fn slow(&self, delays: Delays, limits: &Limits) -> Seats {
        // An echo waits for the sync that is under way, and for the next.
        self.instance
            .slower_than(limits.suspect_after / 4 + 2 * delays.round_trip + 3 * delays.sync)
    }

    /// Whether records stay undecided, so that only a handover will get them into the log. A few
    /// can wait longer, since nothing but a backup waits for them.
    pub fn has_stuck_records(&self, log: &Log, env: &Surroundings) -> bool {
        let is_urgent = log.notebook().weight() >= self.cast.unsettled_bytes as u64;
        let patience = env.limits.suspect_after * if is_urgent { 1 } else { 3 };
        self.oldest_record.is_some_and(|(_, since)| env.stall_clock.now() - since >= patience)
    }

    pub fn buffered_bytes(&self) -> usize {
        self.ways.values().map(Way::buffered_bytes).sum::<usize>()
            + self.passing_bytes
            + self.instance.posted_bytes()
    }

    pub fn note_synced(&mut self) {
        self.has_synced = true;
    }

    pub fn tick(
        &mut self,
        mut delays: Delays,
        requests: &mut Requests,
        state: &mut State,
        env: &mut Surroundings,
    ) -> Result<(), Failure> {
        let ways = self.ways.iter_mut();
        delays.arriving =
            ways.filter_map(|(&seat, way)| way.is_arriving(env).then_some(seat)).collect();
        self.instance.set_delays(delays);
        self.instance.handle(Event::Tick(env.now), &mut state.log);
        self.tick_lease(&mut requests.reads, env);
        let lowest = state.log.notebook().span().map(|(_, lowest, _)| lowest);
        let unchanged = self.oldest_record.filter(|&(slot, _)| Some(slot) == lowest);
        self.oldest_record = unchanged.or(lowest.map(|slot| (slot, env.stall_clock.now())));
        self.take_outcomes(requests, state, env)
    }

    /// One round of the protocol. Returns whether the next could do more at once.
    pub fn step(
        &mut self,
        requests: &mut Requests,
        state: &mut State,
        env: &mut Surroundings,
    ) -> Result<bool, Failure> {
        let log = &mut state.log;
        self.tell_synced(log, env);
        self.deliver(log, env);
        for (&seat, way) in &self.ways {
            self.instance.set_room(seat, way.room(&env.limits));
        }
        self.receive(log, env);
        self.follow_coordinator(requests, env);
        self.offer(requests, state, &env.limits);
        let log = &mut state.log;
        self.tell_synced(log, env);
        self.instance.handle(Event::Flush, log);
        self.follow_coordinator(requests, env);
        self.run_lease(&mut requests.reads, log, env);

        let was_overloaded = self.is_overloaded(log, &env.limits);
        let mut has_more = self.deliver(log, env);
        has_more |= was_overloaded && !self.is_overloaded(log, &env.limits);
        let max_bytes = env.limits.log_bytes + self.unpaced_bytes(&env.limits);
        self.ways.values_mut().for_each(|way| has_more |= way.flush(max_bytes, env));
        self.take_outcomes(requests, state, env)?;
        Ok(self.instance.settle(&mut state.log) || has_more)
    }

    /// This follows every event, so that no request has run unnoticed when the session ends.
    fn take_outcomes(
        &mut self,
        requests: &mut Requests,
        state: &State,
        env: &mut Surroundings,
    ) -> Result<(), Failure> {
        while let Some(outcome) = self.instance.poll_outcome() {
            requests.handle_outcome(outcome, self.cast.view, state, &mut env.front)?;
        }
        self.instance.breach().map_or(Ok(()), |breach| Err(breach.into()))
    }

    fn tell_synced(&mut self, log: &mut Log, env: &Surroundings) {
        // With no disk to wait for, acknowledgements leave in the same round.
        self.has_synced |= env.sync_in_memory(log);
        if std::mem::take(&mut self.has_synced) {
            self.instance.handle(Event::Synced, log);
        }
    }

    fn follow_coordinator(&mut self, requests: &mut Requests, env: &mut Surroundings) {
        if self.instance.take_coordinator_change() {
            requests.start_over();
            self.leasing.spared = Seats::default();
            let is_coordinator = self.coordinator() == Some(self.cast.me);
            if !std::mem::replace(&mut self.was_coordinator, is_coordinator) && is_coordinator {
                env.counters.elections += 1;
                tracing::info!("became the coordinator");
            }
        }
    }

    /// How far past a bound a protocol may go before it can notice. Where every member takes
    /// requests, each may have its own on the way.
    fn unpaced_bytes(&self, limits: &Limits) -> usize {
        let batch = limits.message_bytes + limits.unit_bytes + limits.command_bytes;
        match self.protocol.registers() || self.protocol.needs_all() {
            true => self.cast.members.len() * (limits.pending_bytes + batch),
            false => limits.command_bytes,
        }
    }

    fn is_overloaded(&self, log: &Log, limits: &Limits) -> bool {
        let unsynced = log.weight_after(log.synced()) + log.notebook().unwritten_weight();
        unsynced >= limits.log_bytes as u64
            || log.notebook().weight() >= (2 * limits.log_bytes + self.unpaced_bytes(limits)) as u64
            || self.instance.posted_bytes() >= limits.log_bytes
            || self.instance.held_messages() >= MAX_HELD_MESSAGES
    }

    fn receive(&mut self, log: &mut Log, env: &mut Surroundings) {
        for seat in self.cast.members.without(self.cast.me).iter() {
            let Some(link) = self.ways[&seat].link(&mut env.links) else { continue };
            while !self.is_overloaded(log, &env.limits) {
                let Some(message) = link.next_protocol() else { break };
                match &message[..] {
                    [tag::FORWARDED, ..] if self.coordinator() != Some(self.cast.me) => {}
                    // Copied, or the log would keep the lane's whole buffer alive.
                    [tag::FORWARDED, batch @ ..] => {
                        self.pass_on(self.cast.view, Batch::new(batch.to_vec().into()), &env.limits)
                    }
                    message => self.instance.handle(Event::Message(seat, message), log),
                }
            }
        }
    }

    /// Takes another replica's batch, or drops it if too many wait: its replica will offer it again.
    pub fn pass_on(&mut self, view: ViewId, batch: Batch, limits: &Limits) {
        if view == self.cast.view && self.passing_bytes < limits.log_bytes / 2 {
            self.passing_bytes += batch.bytes().len();
            self.passing.push_back(batch);
        }
    }

    fn next_batch(&mut self, requests: &mut Requests) -> Option<Batch> {
        let passing = self.passing.pop_front();
        self.passing_bytes -= passing.as_ref().map_or(0, |batch| batch.bytes().len());
        passing.or_else(|| requests.next_batch())
    }

    fn offer(&mut self, requests: &mut Requests, state: &mut State, limits: &Limits) {
        let Some(coordinator) = self.coordinator() else { return };
        while self.ways.get(&coordinator).is_some_and(|way| way.room(limits) > 0)
            && let Some(batch) = self.next_batch(requests)
        {
            self.ways
                .entry(coordinator)
                .and_modify(|way| way.push(&[tag::FORWARDED], batch.bytes()));
        }
        let State { log, service, .. } = state;
        while coordinator == self.cast.me
            && !self.instance.defers_requests()
            && !self.is_overloaded(log, limits)
        {
            let undecided = log.weight_after(log.committed()) + log.notebook().weight();
            let may_write = undecided < limits.log_bytes as u64 / 2;
            let batch = match self.protocol.registers() {
                true if !self.reaches_quorum(limits) => None,
                true => requests.next_for_registers(may_write, undecided, &**service),
                false => may_write.then(|| self.next_batch(requests)).flatten(),
            };
            let Some(batch) = batch else { break };
            self.instance.handle(Event::Request(batch), log);
        }
    }

    fn reaches_quorum(&self, limits: &Limits) -> bool {
        self.ways.values().filter(|way| way.room(limits) > 0).count() + 1 >= quorum(self.cast.seats)
    }

    /// Passes on the messages that may leave. Returns whether any was for this member itself.
    fn deliver(&mut self, log: &mut Log, env: &Surroundings) -> bool {
        let mut own = Vec::new();
        let is_silenced = self.is_silenced(env);
        while !is_silenced && let Some((to, message)) = self.instance.poll_message(log) {
            match self.ways.get_mut(&to) {
                Some(way) => way.push(&[], &message),
                None => own.push(message),
            }
        }
        own.iter().for_each(|own| self.instance.handle(Event::Message(self.cast.me, own), log));
        !own.is_empty()
    }
}
