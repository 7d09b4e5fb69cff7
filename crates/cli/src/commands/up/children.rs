//! The processes of `recipe up`, one for each seat.

use std::process::Stdio;

use anyhow::{Context, Result, bail};
use futures_util::future::select_all;
use recipe_core::Seat;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tracing::level_filters::LevelFilter;

use crate::commands::node::LAUNCHED;
use crate::directory::ClusterDirectory;

#[derive(Default)]
pub struct Children(Vec<NodeProcess>);

struct NodeProcess {
    seat: Seat,
    child: Child,
    reports: Lines<BufReader<ChildStdout>>,
    /// The child exits when this closes, so it cannot outlive even a `kill -9` of this process.
    _lifeline: Option<ChildStdin>,
}

impl Children {
    /// Starts a seat's process, and waits until it has its data directory and its ports.
    pub async fn launch(
        &mut self,
        directory: &ClusterDirectory,
        seat: Seat,
        log: Option<LevelFilter>,
    ) -> Result<()> {
        let program = std::env::current_exe().context("cannot find this program's file")?;
        let mut child = Command::new(program)
            .args(["node", "--supervised", "--id", &seat.to_string()])
            .args(log.map(|level| format!("--log={level}")))
            .arg("--")
            .arg(directory.root())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // Ctrl-C then reaches this process alone, and is not mistaken for crashes.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot start a process for seat {seat}"))?;
        let stdout = child.stdout.take().context("the child has no stdout")?;
        let index = self.0.len();
        self.0.push(NodeProcess {
            seat,
            reports: BufReader::new(stdout).lines(),
            _lifeline: child.stdin.take(),
            child,
        });
        let process = &mut self.0[index];
        match process.reports.next_line().await {
            Ok(Some(line)) if line == LAUNCHED => Ok(()),
            Ok(Some(error)) => bail!("seat {seat}: {error}"),
            _ => bail!("seat {seat}: {}", process.exit_reason().await),
        }
    }

    /// Waits for a process to end, and says why it did. Returns `None` when none is left.
    pub async fn next_exit(&mut self) -> Option<(Seat, String)> {
        if self.0.is_empty() {
            return None;
        }
        let exits = self.0.iter_mut().map(|process| Box::pin(process.child.wait()));
        let (_, index, _) = select_all(exits).await;
        let reason = self.0[index].exit_reason().await;
        Some((self.0.remove(index).seat, reason))
    }

    /// Ends every process. Killing is safe: whatever was acknowledged has been synced.
    pub async fn stop(mut self) {
        for process in &mut self.0 {
            let _ = process.child.start_kill();
        }
        for process in &mut self.0 {
            let _ = process.child.wait().await;
        }
    }
}

impl NodeProcess {
    async fn exit_reason(&mut self) -> String {
        if let Ok(Some(error)) = self.reports.next_line().await {
            return error;
        }
        match self.child.wait().await {
            Ok(status) => format!("its process ended with {status}"),
            Err(error) => format!("its process was lost: {error}"),
        }
    }
}
