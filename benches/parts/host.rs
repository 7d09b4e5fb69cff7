//! A host for a whole cluster, whose network is a function call and whose disks forget at once.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use recipe_client::Credentials;
use recipe_core::store::MappedArena;
use recipe_core::transport::Route;
use recipe_core::{Entropy, ProtocolKind, Seat, Seats, Service};
use recipe_replica::owner::{ClientFiles, Founding, OwnerSetup, Steward};
use recipe_replica::{
    Clock, DiskReply, DiskRequest, Durability, FileKind, KeyValue, Limits, Replica, SeatState,
    Setup, TICK,
};

pub const SERVER_NAME: &str = "localhost";
const MAX_FRAME_BYTES: usize = 64 << 10;
/// The owner's number on the network, where a seat's is its index.
const OWNER: usize = usize::MAX;
const MOST_TICKS_TO_START: usize = 10_000;
/// The clock moves with the work, not with the wall, so no timeout fires between benchmarks.
const TURNS_PER_TICK: usize = 1_000;

pub struct Host {
    replicas: Vec<Replica>,
    /// Only until the cluster serves.
    owner: Option<Steward>,
    coordinator: usize,
    clock: Clock,
    turns: usize,
    pub journal_bytes: usize,
}

impl Host {
    /// Founds and cold-starts a Raft cluster.
    pub fn start(seats: usize, durability: Durability) -> (Self, Credentials) {
        let protocol = ProtocolKind::of::<recipe_raft::Raft>();
        let platform = recipe_attestation::platform("software").expect("it is built in");
        let unix = SystemTime::UNIX_EPOCH.elapsed().expect("it is after 1970");
        let founding = Founding {
            protocol: protocol.name(),
            service: KeyValue.name(),
            platform: platform.name(),
            seats,
            durability,
            today: unix,
            ..Founding::default()
        };
        let cluster = founding.found(&mut Entropy::from_system()).expect("the seats are odd");
        let clock = Clock { monotonic: Duration::ZERO, unix };
        let replicas = Seat::all(seats).zip(cluster.tickets).map(|(seat, ticket)| {
            let setup = Setup {
                seat,
                ticket,
                protocol,
                charter: cluster.charter.clone(),
                platform: platform.clone(),
                server_names: vec![SERVER_NAME.into()],
                max_frame_bytes: MAX_FRAME_BYTES,
                limits: Limits::default(),
                service: Arc::new(KeyValue),
                arena: Box::new(MappedArena::anonymous()),
                entropy: Entropy::from_system(),
            };
            Replica::new(setup, clock).expect("the setup is consistent")
        });
        let replicas = replicas.collect();
        let setup = OwnerSetup {
            policy_edit: None,
            keys: cluster.keys,
            charter: cluster.charter,
            record: cluster.record,
            platform,
            may_start: true,
            without: Seats::default(),
            entropy: Entropy::from_system(),
            max_frame_bytes: MAX_FRAME_BYTES,
        };
        let owner = Some(Steward::new(setup, clock).expect("the setup is consistent"));
        let mut host = Self { replicas, owner, coordinator: 0, clock, turns: 0, journal_bytes: 0 };
        host.coordinator =
            (0..MOST_TICKS_TO_START).find_map(|_| host.try_start()).expect("it starts");
        host.owner = None;

        let ClientFiles { ca_pem, cert_pem, key_pem } = cluster.client;
        let credentials =
            Credentials::from_pem(ca_pem.as_bytes(), cert_pem.as_bytes(), key_pem.as_bytes());
        (host, credentials.expect("they were just made"))
    }

    pub fn coordinator(&mut self) -> &mut Replica {
        &mut self.replicas[self.coordinator]
    }

    /// Steps every replica once, and carries out what it asks for.
    pub fn turn(&mut self) {
        self.turns += 1;
        if self.turns.is_multiple_of(TURNS_PER_TICK) {
            self.tick();
        }
        for index in 0..self.replicas.len() {
            self.replicas[index].step();
            assert!(self.replicas[index].failure().is_none(), "a replica stopped");
            while let Some(request) = self.replicas[index].poll_disk() {
                self.answer(index, request);
            }
            while let Some((route, frame)) = self.replicas[index].poll_frame() {
                self.deliver(index, route, &frame);
            }
        }
    }

    /// Lets one tick pass, and returns the coordinator once every seat is active.
    fn try_start(&mut self) -> Option<usize> {
        self.tick();
        let owner = self.owner.as_mut()?;
        owner.handle_tick(self.clock);
        owner.step();
        while owner.poll_record().is_some() {}
        let frames: Vec<_> = std::iter::from_fn(|| owner.poll_frame()).collect();
        frames.iter().for_each(|(route, frame)| self.deliver(OWNER, *route, frame));
        (0..10).for_each(|_| self.turn());
        let statuses = || self.replicas.iter().map(Replica::status);
        let is_whole = statuses().all(|status| status.state == SeatState::Active);
        statuses().position(|status| is_whole && status.coordinator)
    }

    fn tick(&mut self) {
        self.clock.monotonic += TICK;
        self.replicas.iter_mut().for_each(|replica| replica.handle_tick(self.clock));
    }

    fn deliver(&mut self, from: usize, route: Route, frame: &[u8]) {
        let to = match route {
            Route::Seat(seat) => seat.index(),
            Route::Return(number) => number as usize,
        };
        let back = Route::Return(from as u64);
        match (self.replicas.get_mut(to), &mut self.owner) {
            (Some(replica), _) => replica.handle_frame(back, frame),
            (None, Some(owner)) => owner.handle_frame(back, frame),
            (None, None) => {}
        }
    }

    fn answer(&mut self, index: usize, request: DiskRequest) {
        let reply = match request {
            DiskRequest::List => DiskReply::Listed(Vec::new()),
            DiskRequest::Read { .. } => DiskReply::Failed("this disk keeps nothing".into()),
            DiskRequest::Write { file, bytes, .. } => {
                self.journal_bytes += if file.kind == FileKind::Journal { bytes.len() } else { 0 };
                DiskReply::Written(file)
            }
            DiskRequest::Publish { .. } => DiskReply::Published,
            DiskRequest::Remove { .. } => return,
        };
        self.replicas[index].handle_disk(reply);
    }
}
