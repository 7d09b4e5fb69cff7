//! A simulator that plays the hostile host against real Recipe replicas.
//!
//! It runs whole clusters in one thread, from one seed: the real protocol, shield, journal, store,
//! TLS front and cold start. Only the hosts are simulated, and they lie.
//!
//! To test a protocol, call the [conformance suite](conformance) from a test:
//!
//! ```no_run
//! # use recipe_raft::Raft as MyProtocol;
//! recipe_sim::conformance::<MyProtocol>();
//! ```
//!
//! To test one schedule, script a [`Cluster`]:
//!
//! ```
//! use recipe_core::ProtocolKind;
//! use recipe_sim::{Cluster, Op, Outcome, Settings};
//!
//! let mut cluster = Cluster::start(ProtocolKind::of::<recipe_raft::Raft>(), Settings::default());
//! let [a, b, _] = cluster.seats();
//! assert!(cluster.call(a, Op::set("k", "v")).is_ok());
//! cluster.crash(a);
//! assert_eq!(cluster.call(b, Op::get("k")), Outcome::value("v"));
//! cluster.assert_guarantees();
//! ```

#![forbid(unsafe_code)]

mod agenda;
mod campaign;
mod checks;
mod clients;
mod cluster;
mod diagram;
mod dice;
mod director;
mod directory;
mod engine;
mod host;
mod nemesis;
mod operation;
mod plan;
mod reach;
mod restore;
mod run;
mod script;
mod settings;
mod specification;
mod trace;

pub use campaign::{
    CONFORMANCE_RUNS, Campaign, CampaignError, command_line, conformance, service_conformance,
};
pub use checks::{
    Fate, Guarantee, Observation, Step, Transaction, Violation, check_observations,
    check_transactions,
};
pub use clients::Ticket;
pub use cluster::{Cluster, Process};
pub use directory::{HostFiles, OwnerFiles};
pub use host::{Build, ClockRate, Disk, Frame, Lane, Weather};
pub use operation::{Op, Outcome};
pub use reach::{Event, Reach};
pub use run::{Run, run, run_traced, run_with};
pub use settings::{MOST_DRIFT_PERCENT, Settings};
pub use specification::{ServiceKind, Specification};
pub use trace::Trace;
