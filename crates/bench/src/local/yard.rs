//! The processes, files and ports of one system.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::{BasePort, janitor::Janitor};
use crate::cpu::Processes;

/// Four JVMs that start at once on a busy machine need much of this.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(20);

/// Whose CPU time a process's is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The system's.
    Server,
    /// The load generator's.
    Driver,
    /// Nobody's: it ends before the load begins.
    Setup,
}

/// Dropping it kills the processes and removes the files, and so does the end of this process.
pub struct Yard {
    processes: Vec<Process>,
    janitor: Janitor,
    directory: TempDir,
    base_port: BasePort,
}

struct Process {
    name: String,
    role: Role,
    child: Child,
    log: PathBuf,
}

impl Yard {
    /// Makes a directory under `parent`, and reserves ports for `seats` servers.
    pub fn open(parent: &Path, seats: u16) -> Result<Self> {
        // It holds the keys to servers that run as this user.
        let private = Permissions::from_mode(0o700);
        let directory = tempfile::Builder::new()
            .prefix("recipe-bench-")
            .permissions(private)
            .tempdir_in(parent)?;
        let janitor = Janitor::hire(directory.path()).context("cannot start /bin/sh")?;
        Ok(Self { processes: Vec::new(), janitor, directory, base_port: BasePort::reserve(seats)? })
    }

    /// The processes' working directory.
    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// The reserved port at `offset` from the [`BasePort`].
    pub fn port(&self, offset: u16) -> u16 {
        self.base_port.number + offset
    }

    pub(crate) fn address(&self, offset: u16) -> String {
        format!("127.0.0.1:{}", self.port(offset))
    }

    /// Starts a process, and returns the file that takes its output. Its input stays open.
    pub fn spawn(&mut self, name: &str, role: Role, command: &mut Command) -> Result<PathBuf> {
        let log = self.path().join(format!("{}.log", self.processes.len()));
        let output =
            File::create(&log).with_context(|| format!("cannot write {}", log.display()))?;
        self.janitor.oversee(command);
        command.current_dir(self.path()).stdin(Stdio::piped());
        let child = command.stdout(output.try_clone()?).stderr(output).spawn();
        let child =
            child.with_context(|| format!("cannot run {}", command.get_program().display()))?;
        self.processes.push(Process { name: name.into(), role, child, log: log.clone() });
        Ok(log)
    }

    /// Runs a step of the setup to its successful end.
    pub fn run(&mut self, name: &str, command: &mut Command) -> Result<()> {
        self.spawn(name, Role::Setup, command)?;
        self.wait_for(name, |yard| {
            let step = yard.processes.last_mut().map(|step| step.child.try_wait());
            matches!(step, Some(Ok(Some(status))) if status.success())
        })
    }

    /// Waits until every server and driver so far has printed `text`.
    pub fn wait_to_hear(&mut self, text: &str) -> Result<()> {
        self.wait_for(&format!("{text:?}"), |yard| {
            let mut lasting = yard.processes.iter().filter(|process| process.role != Role::Setup);
            lasting.all(|process| process.output().contains(text))
        })
    }

    /// Waits until `is_done`, unless a process fails first.
    pub fn wait_for(
        &mut self,
        what: &str,
        mut is_done: impl FnMut(&mut Self) -> bool,
    ) -> Result<()> {
        let start = Instant::now();
        while !is_done(self) {
            self.check_alive()?;
            ensure!(start.elapsed() < PATIENCE, "gave up waiting for {what} after {PATIENCE:?}");
            sleep(POLL);
        }
        Ok(())
    }

    /// Fails with the last words of a process that should not have ended.
    pub(crate) fn check_alive(&mut self) -> Result<()> {
        for process in &mut self.processes {
            let Some(status) = process.child.try_wait()? else { continue };
            if process.role != Role::Setup || !status.success() {
                let output = process.output();
                // Java indents a stack trace, whose first line is the one that explains.
                let explains = |line: &&str| line.starts_with(|first: char| !first.is_whitespace());
                let last_words = output.lines().rfind(explains).unwrap_or("no output");
                bail!("{} ended with {status}: {last_words}", process.name);
            }
        }
        Ok(())
    }

    /// Kills a server, counting from 0 in the order in which they were started.
    pub(crate) fn kill_server(&mut self, index: usize) {
        let mut servers = self.processes.iter_mut().filter(|process| process.role == Role::Server);
        let _ = servers.nth(index).map(|server| server.child.kill());
    }

    pub(crate) fn processes(&self) -> Processes {
        let ids = |role| {
            let chosen = self.processes.iter().filter(|process| process.role == role);
            chosen.map(|process| process.child.id()).collect()
        };
        Processes { servers: ids(Role::Server), drivers: ids(Role::Driver) }
    }
}

impl Process {
    fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
