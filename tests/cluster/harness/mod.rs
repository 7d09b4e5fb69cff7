//! What the tests share. Everything that it starts or writes is cleaned up on drop.

mod client;
mod cluster;
pub mod files;
pub mod in_process;
mod load;
mod process;
mod proxy;
pub mod volatile;

use std::thread::sleep;
use std::time::{Duration, Instant};

pub use client::{Endpoint, read_until_closed, tls_provider};
pub use cluster::{Cluster, SEATS};
pub use load::Load;
pub use process::{Finished, Process, recipe, run};
pub use proxy::Proxy;

/// Long enough for a machine that is busy with other things. No test asserts a speed.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `probe` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        sleep(Duration::from_millis(10));
    }
}

/// Waits until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Whether `needle` occurs in `bytes`.
pub fn contains(bytes: &[u8], needle: &[u8]) -> bool {
    bytes.windows(needle.len()).any(|window| window == needle)
}
