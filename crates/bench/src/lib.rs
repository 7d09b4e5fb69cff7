//! A load generator for Recipe and other RESP servers.
//!
//! [`run`] preloads the keys, warms up, and then measures several runs of a YCSB workload back to
//! back. The load is closed-loop: each connection sends a batch of requests, waits for all of their
//! replies, and sends the next. Every reply is checked, and only correct ones count as throughput.
//!
//! It sends nothing but `GET` and `SET`, on keys that start with [`KEY_PREFIX`], and leaves those
//! keys behind.
//!
//! ```no_run
//! use recipe_bench::{Options, Target};
//!
//! let target = Target {
//!     addresses: vec!["localhost:6379".to_owned()],
//!     credentials: None,
//! };
//! let report = recipe_bench::run(&target, &Options::default())?;
//! println!("{report}");
//! assert!(report.is_clean());
//! # Ok::<(), recipe_bench::Error>(())
//! ```

#![forbid(unsafe_code)]

mod error;
mod options;
mod phases;
mod progress;
mod record;
mod report;
mod tally;
mod worker;
mod workload;

pub use error::Error;
pub use options::{Options, Target};
pub use phases::run;
pub use record::KEY_PREFIX;
pub use report::{Failures, Latency, Report, Throughput};
