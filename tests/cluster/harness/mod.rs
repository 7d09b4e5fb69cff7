//! What the tests share. Everything that it starts or writes is cleaned up on drop.

mod client;
mod cluster;
mod detour;
pub mod files;
pub mod in_process;
mod load;
mod process;
mod proxy;
pub mod volatile;
mod wait;
pub mod wire;

pub use client::{Endpoint, read_until_closed, tls_provider};
pub use cluster::{Cluster, SEATS};
pub use detour::Detour;
pub use load::Load;
pub use process::{Finished, Process, run};
pub use proxy::{Proxy, Way};
pub use wait::{PATIENCE, wait_for, wait_until, wait_up_to};

/// The binary under test.
pub fn recipe() -> std::process::Command {
    process::program(env!("CARGO_BIN_EXE_recipe"))
}

/// Whether `needle` occurs in `bytes`.
pub fn contains(bytes: &[u8], needle: &[u8]) -> bool {
    bytes.windows(needle.len()).any(|window| window == needle)
}
