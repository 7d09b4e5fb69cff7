//! What a host may ask about its replica.

use std::time::Duration;

use recipe_attestation::Charter;

use super::Replica;
use crate::member::Member;
use crate::{Counters, Hindrance, Limits, SeatState, Status};

impl Replica {
    /// Stamps the requests that are taken from now on with `time`, on any clock of the host's.
    pub fn stamp_requests(&mut self, time: Duration) {
        self.env.front.tally.restamp(time);
    }

    /// The stamps of the requests that were answered since the last stamp was set.
    pub fn answered_requests(&self) -> &[Duration] {
        &self.env.front.tally.answered
    }

    /// The latest charter that it knows.
    pub fn charter(&self) -> &Charter {
        self.env.links.charter()
    }

    /// The limits that it was made with.
    pub fn limits(&self) -> &Limits {
        &self.env.limits
    }

    /// How many bytes its queues and its log hold.
    pub fn buffered_bytes(&self) -> usize {
        self.env.links.buffered_bytes()
            + self.env.front.pool.buffered_bytes()
            + self.member().map_or(0, Member::buffered_bytes)
    }

    /// What it is doing.
    pub fn status(&self) -> Status {
        let member = self.member();
        let view = member.and_then(|member| member.views.own().view_id()).unwrap_or_default();
        let state = member.map_or(SeatState::Waiting, Member::seat_state);
        let applied = member.map_or(0, |member| member.state.applied.index);
        let vitals = member.map(|member| member.vitals(&self.env)).unwrap_or_default();
        let tally = &self.env.front.tally;
        Status {
            seat: self.seat,
            state,
            hindrance: member.map_or(Some(Hindrance::NoMajority), |it| it.hindrance(&self.env)),
            hears: member.map(|member| member.views.own().hears).unwrap_or_default(),
            round_trip_ms: vitals.round_trip.as_millis() as u64,
            sync_ms: vitals.sync.as_millis() as u64,
            coordinator: state == SeatState::Active
                && member.and_then(Member::coordinator) == Some(self.seat),
            generation: view.generation,
            epoch: view.epoch,
            applied,
            lag: member.map_or(0, |member| member.views.furthest()).saturating_sub(applied),
            stored_bytes: member.map_or(0, |member| member.state.store.payload_bytes()),
            connections: self.env.front.pool.count() as u64,
            client_memory_bytes: self.env.front.pool.memory_bytes() as u64,
            store_percent: member
                .map_or(0, |member| self.env.limits.capacity.percent_used_by(&member.state.store)),
            seats: self.charter().seats.len() as u64,
            is_shutting_down: self.shut_down_by.is_some(),
            keys: member.map_or(0, |member| member.state.store.key_count()),
            unsettled_bytes: member.map_or(0, |member| member.state.log.notebook().weight()),
            trusted_clock: self.env.trusted_clock.is_some(),
            charter_version: self.env.links.charter().version,
            certificate_expires_at: self.env.front.certificate_expires_at(),
            damage: member.and_then(Member::damage),
            counters: Counters {
                reads: tally.reads,
                writes: tally.writes,
                failed_requests: tally.failed,
                shed_connections: self.env.front.pool.shed,
                ignored_batches: member.map_or(0, |member| member.state.ignored_batches),
                evictions: member.map_or(0, |member| member.state.evictions),
                ..self.env.counters.clone()
            },
        }
    }
}
