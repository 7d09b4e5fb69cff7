//! `recipe-client` against real clusters.

mod commands;
mod failures;
mod pulses;
pub mod sessions;

use std::sync::LazyLock;

use recipe_client::{Client, Options};
use tokio::runtime::{Builder, Handle};

use crate::harness::{Cluster, PATIENCE};

/// Runs clients' tasks in the background, while a test waits for processes.
pub static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let handle = runtime.handle().clone();
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

pub fn wait<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.block_on(work)
}

pub fn options(cluster: &Cluster) -> Options {
    Options::new(&cluster.directory).timeout(PATIENCE)
}

pub fn connect(cluster: &Cluster) -> Client {
    wait(options(cluster).connect()).unwrap()
}
