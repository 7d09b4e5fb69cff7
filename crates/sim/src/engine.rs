//! Moves simulated time: plays each host's event loop around its replica.

use std::time::Duration;

use bytes::Bytes;
use recipe_core::Seat;
use recipe_core::shield::Header;
use recipe_core::store::StoreError;
use recipe_core::transport::Route;
use recipe_replica::{DiskReply, DiskRequest, Failure, FileKind, Limits};

use crate::agenda::{Input, Task};
use crate::checks::shows_plaintext;
use crate::cluster::{FRAME_BYTES, Machine, Running};
use crate::host::{Endpoint, Packet};
use crate::trace::Line;
use crate::{Cluster, Disk, Event, Guarantee, Process, Violation};

/// A host takes up to this long to get round to a step, so that inputs form batches.
const STEP_DELAY: Duration = Duration::from_micros(150);
/// How many frames a paused process's sockets hold.
const PAUSED_BACKLOG: usize = 300;

/// The most that a replica may buffer, when no command is longer than `limits.command_bytes` and
/// its store holds at most `data_bytes`.
fn buffer_bound(limits: &Limits, seats: usize, connections: usize, data_bytes: usize) -> usize {
    let message = limits.message_bytes + limits.unit_bytes + limits.command_bytes + FRAME_BYTES;
    let log = 4 * limits.log_bytes.max(data_bytes) + limits.pending_bytes + 2 * message;
    // Where every member takes requests, all may have theirs on one way, or in records.
    let unpaced = seats * (limits.pending_bytes + message);
    let peer = limits.log_bytes + 4 * limits.window_bytes + 4 * message + unpaced;
    log + seats * peer + connections * (limits.output_bytes + 2 * message)
}

impl Cluster {
    /// Does the next thing that is due by `until`, and returns which process it stepped, if any.
    /// `None` means that the time has come, or a guarantee is violated.
    pub(crate) fn advance(&mut self, until: Duration) -> Option<Option<Process>> {
        if self.violation.is_some() {
            return None;
        }
        let Some((at, task)) = self.agenda.take_due(until) else {
            self.now = self.now.max(until);
            return None;
        };
        self.now = at;
        *self.true_time.lock().expect("no holder panics") = at;
        match task {
            Task::Step(id) => {
                self.step(id);
                return Some(Some(Process(id)));
            }
            Task::Tick(id) => self.tick(id),
            Task::Arrive(packet) => self.arrive(packet),
            Task::Deliver(id, input) => self.deliver(id, input),
            Task::ToClient(connection, traffic) => self.deliver_to_client(connection, traffic),
            Task::FinishDisk(id, request) => {
                if let Some(reply) = self.disk_of(id).and_then(|disk| disk.finish(request)) {
                    self.deliver(id, Input::Disk(reply));
                }
            }
        }
        Some(None)
    }

    fn disk_of(&mut self, id: usize) -> Option<&mut Disk> {
        let Running { party, own_disk, .. } = self.processes.get_mut(&id)?;
        Some(own_disk.as_mut().unwrap_or_else(|| self.disks.entry(*party).or_default()))
    }

    pub(crate) fn schedule_step(&mut self, id: usize) {
        if let Some(running) = self.processes.get_mut(&id)
            && !std::mem::replace(&mut running.is_step_due, true)
        {
            self.agenda.add(
                self.now + Duration::from_micros(1) + self.dice.up_to(STEP_DELAY),
                Task::Step(id),
            );
        }
    }

    fn tick(&mut self, id: usize) {
        let Some(running) = self.processes.get_mut(&id) else { return };
        self.agenda.add(self.now + running.clock.tick(), Task::Tick(id));
        if running.backlog.is_some() {
            return;
        }
        match &mut running.machine {
            Machine::Owner(owner) => owner.handle_tick(running.clock.read()),
            Machine::Replica(replica) => {
                replica.handle_tick(running.clock.read());
                let bound = buffer_bound(
                    &self.settings.limits,
                    self.directory.hosts.len(),
                    running.connections.len(),
                    self.clients.data_bytes(),
                );
                let buffered = replica.buffered_bytes();
                if buffered > bound {
                    let summary = format!(
                        "seat {} buffers {buffered} bytes, where its limits allow {bound}",
                        running.party
                    );
                    self.violate(Violation::new(Guarantee::Bounded, summary));
                }
            }
        }
        self.schedule_step(id);
    }

    fn arrive(&mut self, packet: Packet) {
        // A cut also takes what is on its way.
        if self.network.cuts.contains(&(packet.from.party, packet.to.party)) {
            return;
        }
        // A host with two replicas on its seat gives each frame to whichever it likes.
        let addressed = packet.to.process.map(Process);
        if let Some(Process(id)) =
            addressed.or_else(|| self.dice.choose(self.processes_of(packet.to.party)))
        {
            self.deliver(id, Input::Frame(packet.route, packet.bytes));
        }
    }

    pub(crate) fn deliver(&mut self, id: usize, input: Input) {
        let Some(running) = self.processes.get_mut(&id) else { return };
        if let Some(backlog) = &mut running.backlog {
            if backlog.len() < PAUSED_BACKLOG || !matches!(input, Input::Frame(..)) {
                backlog.push_back(input);
            }
            return;
        }
        match (input, &mut running.machine) {
            (Input::Frame(route, bytes), Machine::Replica(replica)) => {
                replica.handle_frame(route, &bytes)
            }
            (Input::Frame(route, bytes), Machine::Owner(owner)) => {
                owner.handle_frame(route, &bytes)
            }
            (Input::Disk(reply), Machine::Replica(replica)) => replica.handle_disk(reply),
            (Input::Client(connection, traffic), _) => {
                self.deliver_from_client(id, connection, traffic)
            }
            (Input::Disk(_), Machine::Owner(_)) => {}
        }
        self.schedule_step(id);
    }

    fn step(&mut self, id: usize) {
        let Some(running) = self.processes.get_mut(&id) else { return };
        running.is_step_due = false;
        if running.backlog.is_some() {
            return;
        }
        let (party, mut requests, mut has_more) = (running.party, Vec::new(), false);
        let frames: Vec<_> = match &mut running.machine {
            Machine::Owner(owner) => {
                owner.step();
                let files = &mut self.directory.owner;
                files.record = owner.poll_record().unwrap_or(files.record);
                owner.poll_charter().into_iter().for_each(|charter| files.charter = charter);
                std::iter::from_fn(|| owner.poll_frame()).collect()
            }
            Machine::Replica(replica) => {
                has_more = replica.step();
                let files =
                    Seat::try_from(party).ok().and_then(|seat| self.directory.hosts.get_mut(&seat));
                if let (Some(charter), Some(files), None) =
                    (replica.poll_charter(), files, &running.own_disk)
                {
                    files.keep_charter(charter);
                }
                requests.extend(std::iter::from_fn(|| replica.poll_disk()));
                std::iter::from_fn(|| replica.poll_frame()).collect()
            }
        };
        self.observe(id);
        requests.into_iter().for_each(|request| self.start_disk(id, request));
        frames.into_iter().for_each(|(route, bytes)| {
            self.transmit(Endpoint { party, process: Some(id) }, route, bytes)
        });
        if self.serve_clients(id) || has_more {
            self.schedule_step(id);
        }
        self.end_if_failed(id);
    }

    fn observe(&mut self, id: usize) {
        for write in self.audit.take_writes() {
            if let Err(violation) = self.history.note_issue(&write) {
                self.violate(violation);
            }
        }
        while let Ok(execution) = self.executions.1.try_recv() {
            if let Err(violation) = self.history.note_execution(execution, self.now) {
                self.violate(violation);
            }
        }
        let Some(running) = self.processes.get_mut(&id).filter(|_| self.settings.is_traced) else {
            return;
        };
        let state = match &running.machine {
            Machine::Owner(owner) => format!("{:?}", owner.progress()),
            Machine::Replica(replica) => {
                let status = replica.status();
                let role = if status.coordinator { ", coordinator" } else { "" };
                format!(
                    "{:?} in epoch {}{role}, applied {}",
                    status.state, status.epoch, status.applied
                )
            }
        };
        if state != running.last_noted {
            self.trace.note(running.party, self.now, || state.clone());
            running.last_noted = state;
        }
    }

    fn end_if_failed(&mut self, id: usize) {
        let Some(Running { machine: Machine::Replica(replica), memory, party, .. }) =
            self.processes.get(&id)
        else {
            return;
        };
        let (Some(failure), party) = (replica.failure().cloned(), *party) else { return };
        let summary = format!("seat {party} stopped: {failure}");
        match failure {
            Failure::Store(StoreError::Tampered) if memory.is_altered() => {
                self.reach.add(Event::TamperingCaught, 1)
            }
            Failure::Disk(_) | Failure::Replaced | Failure::Superseded | Failure::ShutDown => {}
            Failure::Removed => self.reach.add(Event::Removal, 1),
            Failure::Protocol(_) => self.violate(Violation::new(Guarantee::Duty, &summary)),
            _ => self.violate(Violation::new(Guarantee::Bounded, &summary)),
        }
        self.trace.note(party, self.now, || summary);
        self.failures.insert(Process(id), failure);
        self.kill(Process(id));
    }

    /// Everything that leaves a replica passes here.
    pub(crate) fn inspect(&mut self, bytes: &[u8], place: &str) {
        if shows_plaintext(bytes) {
            self.violate(Violation::new(
                Guarantee::Confidential,
                format!("a key or value was in clear {place}"),
            ));
        }
    }

    fn start_disk(&mut self, id: usize, request: DiskRequest) {
        let mut queue = 0;
        if let DiskRequest::Write { file, bytes, .. } = &request {
            self.inspect(bytes, "on a disk");
            self.trace.absorb(self.now, bytes);
            queue = usize::from(file.kind == FileKind::Journal);
        }
        let Some(begun) = self.disk_of(id).map(|disk| disk.begin(&request)) else { return };
        let Some(running) = self.processes.get_mut(&id) else { return };
        let idle_at = &mut running.disk_idle_at[queue];
        *idle_at = (*idle_at).max(self.now) + self.dice.up_to(self.settings.disk_latency);
        if queue == 1 || matches!(request, DiskRequest::Publish { .. } | DiskRequest::List) {
            *idle_at += self.sync_times.get(&running.party).copied().unwrap_or_default();
        }
        self.agenda.add(
            *idle_at,
            match begun {
                Ok(()) => Task::FinishDisk(id, request),
                Err(reason) => Task::Deliver(id, Input::Disk(DiskReply::Failed(reason))),
            },
        );
    }

    fn transmit(&mut self, from: Endpoint, route: Route, bytes: Bytes) {
        self.inspect(&bytes, "on the network");
        self.trace.absorb(self.now, &bytes);
        if bytes.len() > FRAME_BYTES {
            self.violate(Violation::new(
                Guarantee::Bounded,
                "a frame is longer than the transport allows",
            ));
        }
        if let Some(header) = Header::peek(&bytes) {
            self.reach.add(
                Event::Rekey,
                u64::from(header.counter >= self.settings.limits.frames_per_key.get()),
            );
            if header.view.generation > self.latest_generation {
                self.reach.add(Event::ColdStart, self.history.cold_starts.min(1));
                self.latest_generation = header.view.generation;
                self.history.cold_starts += 1;
            }
        }
        let (to, route) = match (route, Seat::try_from(from.party)) {
            (Route::Seat(seat), _) => (
                Endpoint { party: seat.number(), process: None },
                Route::Return(from.process.unwrap_or(0) as u64),
            ),
            (Route::Return(id), Ok(seat)) => (
                Endpoint { party: self.parties[id as usize], process: Some(id as usize) },
                Route::Seat(seat),
            ),
            (Route::Return(_), Err(_)) => return,
        };
        let (mut packet, mut extras) = (Packet { from, to, route, bytes }, Vec::new());
        let luck = (&mut self.dice, &mut self.reach);
        let arrives_at = self.network.carry(
            &mut packet,
            self.now,
            self.directory.hosts.len(),
            luck,
            &mut extras,
        );
        self.trace.add(|| Line::Frame {
            from: from.party,
            to: to.party,
            sent_at: self.now,
            arrives_at,
            label: packet.label(),
        });
        for (at, packet) in extras.into_iter().chain(arrives_at.map(|at| (at, packet))) {
            self.agenda.add(at, Task::Arrive(packet));
        }
    }
}
