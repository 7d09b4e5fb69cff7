//! A simulated cluster's parts, and how its processes start and end.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use recipe_attestation::PolicyEdit;
use recipe_core::audit::Audit;
use recipe_core::{ProtocolKind, Seat, Seats};
use recipe_replica::owner::{OwnerSetup, Steward};
use recipe_replica::{ConnectionId, Failure, Limits, Replica, Setup, SetupError, Status};

use crate::agenda::{Agenda, Input, Task};
use crate::checks::{Execution, History, Witness};
use crate::clients::Clients;
use crate::dice::Dice;
use crate::directory::Directory;
use crate::host::{Build, HostClock, HostMemory, Network, SimulatedPlatform, TrueTime};
use crate::{
    ClockRate, Disk, Event, Guarantee, HostFiles, OwnerFiles, Reach, Settings, Trace, Violation,
};

/// Names one run of a replica or of the owner's command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Process(pub(crate) usize);

pub(crate) enum Machine {
    Replica(Box<Replica>),
    Owner(Box<Steward>),
}

/// A process that is alive.
pub(crate) struct Running {
    /// Its seat's number, or 0 for the owner.
    pub party: u8,
    pub machine: Machine,
    pub clock: HostClock,
    pub memory: HostMemory,
    /// A seat's second replica works on a copy of its disk.
    pub own_disk: Option<Disk>,
    /// When each of its disk's two queues falls idle.
    pub disk_idle_at: [Duration; 2],
    /// What has arrived while it is paused.
    pub backlog: Option<VecDeque<Input>>,
    pub is_step_due: bool,
    pub connections: BTreeMap<ConnectionId, usize>,
    pub last_noted: String,
}

impl Running {
    pub fn status(&self) -> Option<Status> {
        if let Machine::Replica(replica) = &self.machine { Some(replica.status()) } else { None }
    }
}

fn plaintext_in_memory() -> Violation {
    Violation::new(Guarantee::Confidential, "a value reached host memory in clear")
}

pub(crate) const FRAME_BYTES: usize = 4096;

/// A cluster with its hosts, its owner and its clients, in simulated time.
///
/// Time passes only inside [`run_for`](Self::run_for) and the methods that wait. All the while the
/// guarantees are checked, and the first violation stops the clock.
pub struct Cluster {
    pub(crate) protocol: ProtocolKind,
    pub(crate) settings: Settings,
    pub(crate) directory: Directory,
    pub(crate) dice: Dice,
    pub(crate) now: Duration,
    pub(crate) true_time: TrueTime,
    pub(crate) agenda: Agenda,
    pub(crate) processes: BTreeMap<usize, Running>,
    /// The party of every process that has ever run.
    pub(crate) parties: Vec<u8>,
    pub(crate) failures: BTreeMap<Process, Failure>,
    pub(crate) disks: BTreeMap<u8, Disk>,
    pub(crate) clock_rates: BTreeMap<u8, ClockRate>,
    pub(crate) sync_times: BTreeMap<u8, Duration>,
    pub(crate) network: Network,
    pub(crate) latest_generation: u64,
    pub(crate) clients: Clients,
    pub(crate) history: History,
    pub(crate) executions: (mpsc::Sender<Execution>, mpsc::Receiver<Execution>),
    pub(crate) audit: Audit,
    pub(crate) reach: Reach,
    pub(crate) trace: Trace,
    pub(crate) violation: Option<Violation>,
}

impl Cluster {
    /// A cluster whose replicas are running, and wait for their first cold start.
    ///
    /// # Panics
    /// If a cluster cannot have that many seats, or a user's service is given to registers.
    pub fn new(protocol: ProtocolKind, settings: Settings) -> Cluster {
        assert!(
            settings.service.is_none() || !protocol.registers(),
            "a service's sequential behaviour can be checked only on a protocol with a total order"
        );
        let mut cluster = Cluster {
            protocol,
            settings,
            directory: Directory::new(protocol.name(), &settings),
            dice: Dice::new(settings.seed),
            now: Duration::ZERO,
            true_time: TrueTime::default(),
            agenda: Agenda::default(),
            processes: BTreeMap::new(),
            parties: Vec::new(),
            failures: BTreeMap::new(),
            disks: BTreeMap::new(),
            clock_rates: BTreeMap::new(),
            sync_times: BTreeMap::new(),
            network: Network::default(),
            latest_generation: 0,
            clients: Clients::default(),
            history: History::new(settings.service),
            executions: mpsc::channel(),
            audit: Audit::begin(),
            reach: Reach::default(),
            trace: Trace::new(settings.is_traced),
            violation: None,
        };
        Seat::all(settings.seats).for_each(|seat| _ = cluster.launch(seat, None));
        cluster
    }

    fn spawn(
        &mut self,
        party: u8,
        machine: Machine,
        mut clock: HostClock,
        memory: HostMemory,
        own_disk: Option<Disk>,
    ) -> Process {
        let id = self.parties.len();
        clock.rate = self.clock_rates.get(&party).copied().unwrap_or_default();
        let (disk_idle_at, backlog, is_step_due, connections, last_noted) = Default::default();
        let running = Running {
            party,
            machine,
            clock,
            memory,
            own_disk,
            disk_idle_at,
            backlog,
            is_step_due,
            connections,
            last_noted,
        };
        self.parties.push(party);
        self.processes.insert(id, running);
        self.agenda.add(self.now + self.dice.millis(0..5), Task::Tick(id));
        self.trace.note(party, self.now, || format!("process {id} starts"));
        Process(id)
    }

    pub(crate) fn launch(&mut self, seat: Seat, own_disk: Option<Disk>) -> Process {
        let files = self.host_files(seat).clone();
        self.launch_from(seat, files, own_disk).expect("the setup fits its charter")
    }

    pub(crate) fn launch_from(
        &mut self,
        seat: Seat,
        files: HostFiles,
        own_disk: Option<Disk>,
    ) -> Result<Process, SetupError> {
        let (clock, memory) = (HostClock::new(self.now), HostMemory::default());
        // A lease is most at risk when its holder's clock is slow, and all the others are fast.
        let is_slow = self.settings.seed % self.settings.seats as u64 == seat.index() as u64;
        let drifted = |drift: u32| if is_slow { 100u32.saturating_sub(drift) } else { 100 + drift };
        let percent = self.settings.trusted_clock.map_or(100, drifted);
        let time = self.true_time.clone();
        let setup = Setup {
            charter: files.charter,
            seat,
            ticket: files.ticket,
            server_names: vec!["localhost".to_owned()],
            platform: Arc::new(SimulatedPlatform { build: files.build, time, percent }),
            protocol: self.protocol,
            service: Arc::new(Witness {
                process: self.parties.len(),
                own_service: self.settings.service.map(|kind| (kind.make)()),
                has_registers: self.protocol.registers(),
                executions: self.executions.0.clone(),
            }),
            entropy: self.dice.0.fork(),
            arena: Box::new(memory.clone()),
            max_frame_bytes: FRAME_BYTES,
            limits: Limits {
                capacity: files.capacity.unwrap_or(self.settings.limits.capacity),
                ..self.settings.limits
            },
        };
        let replica = Replica::new(setup, clock.read())?;
        Ok(self.spawn(seat.number(), Machine::Replica(Box::new(replica)), clock, memory, own_disk))
    }

    pub(crate) fn launch_owner(
        &mut self,
        without: Seats,
        policy_edit: Option<PolicyEdit>,
    ) -> Process {
        let clock = HostClock::new(self.now);
        let OwnerFiles { keys, charter, record } = self.directory.owner.clone();
        let setup = OwnerSetup {
            keys,
            charter,
            record,
            may_start: policy_edit.is_none(),
            policy_edit,
            platform: Arc::new(SimulatedPlatform {
                build: Build::default(),
                time: self.true_time.clone(),
                percent: 100,
            }),
            without,
            entropy: self.dice.0.fork(),
            max_frame_bytes: FRAME_BYTES,
        };
        let owner = Steward::new(setup, clock.read()).expect("the setup fits its charter");
        self.spawn(0, Machine::Owner(Box::new(owner)), clock, HostMemory::default(), None)
    }

    /// Ends a process. What it wrote stays in its host's cache.
    pub fn kill(&mut self, Process(id): Process) {
        let Some(running) = self.processes.remove(&id) else { return };
        self.trace.note(running.party, self.now, || format!("process {id} ends"));
        if let Some(status) = running.status() {
            self.reach.add_counters(&status.counters);
        }
        if running.memory.has_seen_plaintext() {
            self.violate(plaintext_in_memory());
        }
        let connections: Vec<_> = self.clients.to(Process(id)).collect();
        connections.into_iter().for_each(|connection| self.hang_up(connection));
    }

    pub(crate) fn processes_of(&self, party: u8) -> Vec<Process> {
        self.processes
            .iter()
            .filter(|(_, running)| running.party == party)
            .map(|(&id, _)| Process(id))
            .collect()
    }

    pub(crate) fn violate(&mut self, violation: Violation) {
        self.violation.get_or_insert(violation);
    }

    /// Notes that a host used a power.
    pub(crate) fn note_fault(&mut self, party: u8, name: &'static str) {
        self.reach.add(Event::Fault(name), 1);
        self.trace.note(party, self.now, || format!("FAULT: {name}"));
    }

    /// All that has been reached so far.
    pub fn reach(&self) -> Reach {
        let mut reach = self.reach.clone();
        self.processes
            .values()
            .filter_map(Running::status)
            .for_each(|status| reach.add_counters(&status.counters));
        reach.add(Event::Seal, self.audit.seals());
        reach
    }

    /// What has happened so far.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    /// The first violation so far, if any.
    pub fn check(&self) -> Result<(), Violation> {
        if let Some(violation) = &self.violation {
            return Err(violation.clone());
        }
        if self.audit.reuses() > 0 {
            return Err(Violation::new(
                Guarantee::Confidential,
                "one key and nonce sealed two plaintexts",
            ));
        }
        if self.processes.values().any(|running| running.memory.has_seen_plaintext()) {
            return Err(plaintext_in_memory());
        }
        self.history.check_linearizable(self.protocol.registers())
    }
}
