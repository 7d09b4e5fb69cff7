//! Cleaning up after this process however it ends, `kill -9` included.
//!
//! Two shells wait for the end of a pipe that only this process holds. They are outside its
//! process group, so Ctrl-C does not reach them.

use std::{
    io,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
};

pub(super) struct Janitor {
    /// Leads the process group that it kills.
    killer: Child,
    remover: Child,
}

impl Janitor {
    pub(super) fn hire(directory: &Path) -> io::Result<Self> {
        let on_our_end = |script: &str| {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", &format!("read -r _; {script}"), "janitor"]).arg(directory);
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            shell.process_group(0).spawn()
        };
        // A process that is dying may still add a file, which a second attempt removes.
        let remover = on_our_end(r#"rm -rf -- "$1"; sleep 1; rm -rf -- "$1""#)?;
        Ok(Self { killer: on_our_end("kill -KILL 0")?, remover })
    }

    /// Makes `command` start a process that cannot outlive this one.
    pub(super) fn oversee(&self, command: &mut Command) {
        command.process_group(self.killer.id() as i32);
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        let _ = self.remover.kill();
        // Waiting closes a shell's input, so the killer still does its work.
        for shell in [&mut self.remover, &mut self.killer] {
            let _ = shell.wait();
        }
    }
}
