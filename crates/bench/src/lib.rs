//! A load generator that compares Recipe with BFT-SMaRt, etcd and Valkey.
//!
//! [`run`] preloads the keys, warms up, and then measures several runs of a YCSB workload back to
//! back. Each connection sends a batch of requests and waits for all of their replies, in a closed
//! loop or at a fixed rate. Every reply is checked, and only correct ones count as throughput.
//!
//! It only reads and writes keys that start with [`KEY_PREFIX`], and leaves those keys behind.
//!
//! ```no_run
//! use recipe_bench::{Api, Options, Target};
//!
//! let target = Target {
//!     addresses: vec!["localhost:6379".to_owned()],
//!     credentials: None,
//!     api: Api::Resp,
//! };
//! let report = recipe_bench::run(&target, &Options::default())?;
//! println!("{report}");
//! assert!(report.is_clean());
//! # Ok::<(), recipe_bench::Error>(())
//! ```
//!
//! A [`sweep`] does that for many workloads and systems, among them the [`peers`], which it starts
//! as [`local`] processes or finds already running.

#![forbid(unsafe_code)]

mod cpu;
mod error;
mod grid;
mod ledger;
mod load;
mod measure;
mod options;
mod pace;
mod progress;
mod record;
mod report;
mod shared;
mod spread;
mod tally;
mod wire;
mod worker;
mod workload;

pub mod local;
pub mod peers;
pub mod sweep;

pub use error::Error;
pub use grid::{Grid, listed_or};
pub use measure::run;
pub use options::{Api, Options, Target};
pub use record::KEY_PREFIX;
pub use report::{Failures, Latency, LatencySpread, Report};
pub use spread::Spread;
