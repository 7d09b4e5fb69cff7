//! Child processes, with their output captured.

use std::ffi::OsStr;
use std::fs;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::{wait_for, wait_until};

/// A program with Recipe's command line, free of the caller's settings.
pub fn program(path: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(path);
    command.env_remove("RECIPE_CLUSTER").env_remove("RECIPE_CLIENT").env_remove("RECIPE_LOG");
    // No test may reach a vendor's service.
    command.env("RECIPE_COLLATERAL_FROM", "offline");
    command
}

/// Runs a command to its end.
#[track_caller]
pub fn run(command: &mut Command) -> Finished {
    Process::spawn(command).finish()
}

/// A running process. Dropping it is a `kill -9`, and shows its stderr if the test is failing.
pub struct Process {
    child: Child,
    description: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// A process that has ended.
#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let description = format!("{command:?}");
        let child = command
            .stdin(Stdio::null())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {description}: {error}"));
        Process { child, description, stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// A figure of `/proc/PID/status`, such as `VmRSS`.
    #[cfg(target_os = "linux")]
    pub fn memory_mib(&self, field: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        line.unwrap().trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for `text` on stdout or stderr.
    #[track_caller]
    pub fn wait_to_say(&mut self, text: &str) {
        wait_until(text, || {
            let running = self.is_running();
            let said = self.stdout().contains(text) || self.stderr().contains(text);
            assert!(said || running, "it ended without saying {text:?}");
            said
        });
    }

    #[track_caller]
    pub fn finish(mut self) -> Finished {
        let status = wait_for(&self.description, || self.child.try_wait().unwrap());
        Finished {
            code: status.code(),
            stdout: fs::read(&self.stdout).unwrap(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- stderr of {}\n{}", self.description, self.stderr());
        }
    }
}

impl Finished {
    /// Asserts success, and returns stdout.
    #[track_caller]
    pub fn succeeds(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        String::from_utf8(self.stdout).unwrap()
    }

    /// Asserts exit status 2 and a one-line error that contains `cause`.
    #[track_caller]
    pub fn fails_with(self, cause: &str) {
        assert_eq!(self.stderr.lines().count(), 1, "{}", self.stderr);
        assert_eq!(String::from_utf8_lossy(&self.stdout), "");
        self.ends_with_error(cause);
    }

    /// Like [`fails_with`](Self::fails_with), for a command that may report progress first.
    #[track_caller]
    pub fn ends_with_error(self, cause: &str) {
        assert_eq!(self.code, Some(2), "{}", self.stderr);
        let line = self.stderr.lines().last().unwrap_or_default();
        assert!(line.starts_with("error: ") && line.contains(cause), "{}", self.stderr);
    }
}
