//! A service of your own: a vault that gives up a secret for a short PIN, and destroys it after a
//! few wrong guesses. A host that puts an old disk back does not get the guesses back.
//!
//! ```sh
//! cargo run --release --example pin_vault -- up demo
//! ```
//!
//! In another terminal:
//!
//! ```sh
//! export RECIPE_CLUSTER=demo
//! target/release/examples/pin_vault call DEPOSIT alice 1234 "her disk's key"
//! target/release/examples/pin_vault call OPEN alice 1111
//! ```
//!
//! `client.rs` is the same from Rust, with types, and `specification.rs` is what the simulator checks.

mod service;
mod specification;

use recipe_sdk::prelude::*;
use recipe_sdk::protocols::Raft;

fn main() -> ExitCode {
    CommandLine::new()
        .protocol::<Raft>()
        .service(service::PinVault)
        .specification::<specification::Deposits>()
        .run()
}
