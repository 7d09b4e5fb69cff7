//! The `recipe` binary, run as real processes on loopback.
//!
//! Three modules are ignored by default. `long` takes minutes, `stock_tools` needs `redis-cli` and
//! `redis-benchmark` with TLS, and `timings` prints figures that need a release build:
//!
//! ```text
//! cargo test -p recipe-cli --test cluster -- --ignored long::
//! cargo test -p recipe-cli --test cluster -- --ignored stock_tools
//! cargo test -p recipe-cli --test cluster --release -- --ignored timings --nocapture --test-threads 1
//! ```
//!
//! So are the parts of `bench` that need other programs, and `differential` and `libraries`,
//! which `.ci/clients` runs, and the long forms of `soak` and `slow`, which `.ci/long` runs.

#[macro_use]
mod protocols;

mod accidents;
mod arena;
mod attested;
mod backup;
mod bad_connections;
mod bad_disks;
mod bad_setup;
mod bench;
mod blocked_files;
mod client_commands;
mod client_rights;
mod cold_start;
mod differential;
mod edited_files;
mod failover;
mod format;
mod harness;
mod init;
mod keyspace;
mod libraries;
mod limits;
mod long;
mod lost_files;
mod members;
mod missing_clauses;
mod monitoring;
mod power_loss;
#[cfg(target_os = "linux")]
mod precautions;
mod redis_commands;
mod registers;
mod retries;
mod rotation;
mod rust_client;
mod secrecy;
mod service_versions;
#[cfg(target_os = "linux")]
mod slow;
#[cfg(target_os = "linux")]
mod small_machines;
#[cfg(target_os = "linux")]
mod soak;
mod stock_tools;
mod timings;
mod transactions;
mod trusted_clock;
mod turned_away;
mod unfinished_changes;
mod up;
mod wrong_machines;
