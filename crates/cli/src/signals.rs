//! Ctrl-C and SIGTERM, for commands that have something to clean up.

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

/// Catches both signals from now on, and returns a wait for the first.
pub fn interruption() -> Result<impl Future<Output = ()>> {
    let listen_for = |kind| signal(kind).context("cannot listen for signals");
    let mut interrupt = listen_for(SignalKind::interrupt())?;
    let mut terminate = listen_for(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
