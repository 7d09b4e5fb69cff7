//! The `recipe` binary, run as real processes on loopback.
//!
//! Two modules are ignored by default. `stock_tools` needs `redis-cli` and `redis-benchmark` with
//! TLS, and `timings` prints figures that mean something only in a release build:
//!
//! ```text
//! cargo test -p recipe-cli --test cluster -- --ignored stock_tools
//! cargo test -p recipe-cli --test cluster --release -- --ignored timings --nocapture --test-threads 1
//! ```

mod bad_connections;
mod bad_setup;
mod client_commands;
mod cold_start;
mod failover;
mod harness;
mod init;
mod redis_commands;
mod retries;
mod secrecy;
mod stock_tools;
mod timings;
mod up;
