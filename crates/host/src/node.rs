//! The event loop of a node.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Context, Poll};

use recipe_attestation::Platform;
use recipe_core::store::StoreError;
use recipe_core::transport::Transport;
use recipe_replica::{Failure, Replica, SignedCharter, TICK};
use recipe_transport::net::Listener;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::task::coop::unconstrained;

use crate::clients::Clients;
use crate::clock::Ticker;
use crate::disk::Disk;
use crate::status::{Endpoint, Latencies, NodeStatus, SelfCheck};
use crate::worker::Worker;
use crate::{SystemClock, Volume};

/// Descriptors that clients may not use up: a replica that cannot open a file has to stop.
const RESERVED_DESCRIPTORS: u64 = 144;

/// What outlasts an incarnation. Clones share it.
#[derive(Clone, Default)]
pub struct Process {
    /// Set it, as a signal handler can, to [shut the replica down](Replica::shut_down).
    pub should_stop: Arc<AtomicBool>,
    altered_values: Arc<AtomicU64>,
}

/// A replica and everything that it is attached to.
pub struct Node {
    /// The trusted state machine.
    pub replica: Replica,
    /// The clock that the replica was made with.
    pub clock: SystemClock,
    /// The platform that the replica was made with.
    pub platform: Arc<dyn Platform>,
    /// What this incarnation shares with the others of its process.
    pub process: Process,
    /// Where the replica's files are.
    pub data: Arc<dyn Volume>,
    /// Keeps a changed charter for the next incarnation. It runs on a thread of its own, and may block.
    pub keep_charter: Box<dyn FnMut(SignedCharter) + Send>,
    /// The way to its peers and the owner.
    pub transport: Box<dyn Transport>,
    /// The client port.
    pub clients: Listener,
    /// The port that serves its [status and metrics](crate::status).
    pub metrics: Listener,
}

impl Node {
    /// Runs the replica until it stops for good, and returns the reason.
    ///
    /// Await it on a current-thread runtime. It raises the process's limit on open files.
    /// Ending or dropping it waits for the disk requests that are under way.
    pub async fn run(mut self) -> io::Result<Failure> {
        let policy = self.replica.charter().policy().clone();
        let latencies = Latencies::new();
        let clients = Clients::new(self.clients, descriptors_for_clients(), &mut self.replica);
        let disk = Disk::start(self.data, self.replica.limits().journal_bytes)?;
        let keep = self.keep_charter;
        let mut host = Host {
            replica: self.replica,
            clock: self.clock,
            process: self.process,
            self_check: SelfCheck::start(self.platform, policy)?,
            ticker: Ticker::new(self.clock, TICK),
            disk,
            charters: Worker::start("charters", |charters| charters.into_iter().for_each(keep))?,
            transport: self.transport,
            clients,
            status: Endpoint::start(self.metrics, latencies.clone()),
            latencies,
        };
        // A turn bounds its own work, and tokio's budget would only cut batches short.
        Ok(unconstrained(poll_fn(|cx| host.poll(cx))).await)
    }
}

struct Host {
    replica: Replica,
    clock: SystemClock,
    process: Process,
    self_check: SelfCheck,
    latencies: Latencies,
    ticker: Ticker,
    disk: Disk,
    charters: Worker<SignedCharter>,
    transport: Box<dyn Transport>,
    clients: Clients,
    status: Endpoint,
}

impl Host {
    /// One turn. It always yields, so that the runtime looks at sockets and timers between turns.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Failure> {
        self.replica.stamp_requests(self.clock.elapsed());
        let more_input = self.gather_input(cx);
        let more_work = self.replica.step();
        if let Some(charter) = self.replica.poll_charter() {
            self.self_check.follow(charter.charter().policy());
            self.charters.submit(charter);
        }
        if let Some(failure) = self.replica.failure().cloned() {
            let is_altered = failure == Failure::Store(StoreError::Tampered);
            self.process.altered_values.fetch_add(is_altered.into(), Relaxed);
            return Poll::Ready(failure);
        }
        let needs_step = self.hand_out_output();
        self.observe(cx);
        if more_input || more_work || needs_step {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    fn observe(&mut self, cx: &mut Context<'_>) {
        if let stamps @ [_, ..] = self.replica.answered_requests() {
            let now = self.clock.elapsed();
            stamps.iter().for_each(|&stamp| self.latencies.add(now.saturating_sub(stamp)));
        }
        self.status.answer(cx, || {
            let altered_values = self.process.altered_values.load(Relaxed);
            let mut status = NodeStatus::of(
                &self.replica,
                self.transport.dropped(),
                self.self_check.latest(),
                altered_values,
            );
            status.replica.damage = status.replica.damage.or_else(|| self.disk.recent_loss());
            status
        });
    }

    fn gather_input(&mut self, cx: &mut Context<'_>) -> bool {
        let replica = &mut self.replica;
        // The tick goes first, so that input after a stall is not stamped with the time before it.
        if let Some(now) = self.ticker.take_due(cx) {
            replica.handle_tick(now);
            self.clients.expire();
            if self.process.should_stop.load(Relaxed) {
                replica.shut_down();
            }
        }
        while let Some(reply) = self.disk.take_reply(cx) {
            replica.handle_disk(reply);
        }
        let mut deliver = |route, frame: &[u8]| replica.handle_frame(route, frame);
        let frames = self.transport.poll_receive(cx, &mut deliver);
        self.clients.receive(cx, replica);
        frames.is_ready()
    }

    /// Starts the slowest work first: a sync, then a round trip, then replies.
    fn hand_out_output(&mut self) -> bool {
        while let Some(request) = self.replica.poll_disk() {
            self.disk.submit(request);
        }
        while let Some((route, frame)) = self.replica.poll_frame() {
            self.transport.send(route, &frame);
        }
        self.transport.flush();
        self.clients.send(&mut self.replica)
    }
}

fn descriptors_for_clients() -> usize {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    // Where this is refused, the old limit stands.
    let _ = setrlimit(Resource::Nofile, limit);
    let total = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let share = total.saturating_sub(RESERVED_DESCRIPTORS).max(total / 4);
    usize::try_from(share).unwrap_or(usize::MAX)
}
