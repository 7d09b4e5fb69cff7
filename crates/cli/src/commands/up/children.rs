//! The processes of `recipe up`, one for each seat.

use std::collections::BTreeMap;
use std::fs;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use futures_util::future::select_all;
use recipe_core::Seat;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tracing::level_filters::LevelFilter;

use crate::commands::node::{Arena, LAUNCHED};
use crate::directory::{ClusterDirectory, TICKET};

pub struct Children<'a> {
    directory: &'a ClusterDirectory,
    arena: Arena,
    log: Option<LevelFilter>,
    running: Vec<NodeProcess>,
    /// The ticket that each seat was last launched with.
    tickets: BTreeMap<Seat, Option<Vec<u8>>>,
}

struct NodeProcess {
    seat: Seat,
    child: Child,
    reports: Lines<BufReader<ChildStdout>>,
    /// The child exits when this closes, so it cannot outlive even a `kill -9` of this process.
    _lifeline: Option<ChildStdin>,
}

impl<'a> Children<'a> {
    pub fn new(directory: &'a ClusterDirectory, arena: Arena, log: Option<LevelFilter>) -> Self {
        Children { directory, arena, log, running: Vec::new(), tickets: BTreeMap::new() }
    }

    /// Whether the seat was added or replaced since it was last launched.
    pub fn has_new_ticket(&self, seat: Seat) -> bool {
        self.ticket(seat).is_some_and(|held| self.tickets.get(&seat) != Some(&Some(held)))
    }

    fn ticket(&self, seat: Seat) -> Option<Vec<u8>> {
        fs::read(self.directory.node(seat).join(TICKET)).ok()
    }

    pub fn is_running(&self, seat: Seat) -> bool {
        self.running.iter().any(|process| process.seat == seat)
    }

    /// Starts a seat's process, and waits until it has its data directory and its ports.
    pub async fn launch(&mut self, seat: Seat) -> Result<()> {
        self.tickets.insert(seat, self.ticket(seat));
        let program = std::env::current_exe().context("cannot find this program's file")?;
        let mut child = Command::new(program)
            .args(["node", "--supervised", "--id", &seat.to_string()])
            .args(
                self.arena.to_possible_value().map(|arena| format!("--arena={}", arena.get_name())),
            )
            .args(self.log.map(|level| format!("--log={level}")))
            .arg("--")
            .arg(self.directory.root())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // Ctrl-C then reaches this process alone, and is not mistaken for crashes.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot start a process for seat {seat}"))?;
        let stdout = child.stdout.take().context("the child has no stdout")?;
        let mut process = NodeProcess {
            seat,
            reports: BufReader::new(stdout).lines(),
            _lifeline: child.stdin.take(),
            child,
        };
        let reason = match process.reports.next_line().await {
            Ok(Some(line)) if line == LAUNCHED => {
                self.running.push(process);
                return Ok(());
            }
            Ok(Some(error)) => error,
            _ => process.exit_reason().await,
        };
        bail!("seat {seat}: {reason}")
    }

    /// Waits for a process to end, and says why, unless its seat was removed. It is safe to cancel.
    /// Returns `None` when none is left.
    pub async fn next_exit(&mut self) -> Option<(Seat, Option<String>)> {
        if self.running.is_empty() {
            return None;
        }
        let exits = self.running.iter_mut().map(|process| Box::pin(process.child.wait()));
        let (status, index, _) = select_all(exits).await;
        let reason = match status {
            Ok(status) if status.success() => None,
            _ => Some(self.running[index].exit_reason().await),
        };
        Some((self.running.remove(index).seat, reason))
    }

    /// Ends every process. Killing is safe: whatever was acknowledged has been synced.
    pub async fn stop(mut self) {
        for process in &mut self.running {
            let _ = process.child.start_kill();
        }
        for process in &mut self.running {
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
