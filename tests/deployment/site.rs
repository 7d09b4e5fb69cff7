//! The machines' files and hardware, and a shell on each.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use recipe_attestation::Tee;
use recipe_test_vendor::{Device, Guest, Vendor};
use tempfile::TempDir;

use crate::process::{program, run};

const RECIPE: &str = env!("CARGO_BIN_EXE_recipe");

pub struct Site {
    vendor: Vendor,
    devices: [Device; 3],
    scratch: TempDir,
}

impl Site {
    pub fn new(tee: Tee) -> Self {
        let (vendor, scratch) = (Vendor::new(tee), TempDir::new().unwrap());
        let devices = [(); 3].map(|()| Device::new(&vendor, Guest::default()));
        let site = Site { vendor, devices, scratch };
        let collateral = site.vendor.collateral(&Guest::default()).to_file();
        fs::write(site.home("bin").join("collateral"), collateral).unwrap();
        // The two departures from the guide: `init` trusts the test root, and leaves each seat its
        // collateral, since no node here may fetch any.
        let script = format!(
            r#"#!/bin/sh -e
            [ "$1" = init ] || exec {recipe} "$@"
            {recipe} "$@" --dangerous-root {root}
            for node in "$2"/node-*; do cp "${{0%/*}}/collateral" "$node"; done"#,
            recipe = shlex::try_quote(RECIPE).unwrap(),
            root = hex::encode(site.vendor.root()),
        );
        // A file that this process wrote could still be open in a fork, and then cannot be run.
        fs::write(site.home("bin").join("wrapper"), script).unwrap();
        run(&mut site.shell("bin", "install wrapper recipe")).succeeds();
        site
    }

    /// The directory of the machine with this name.
    pub fn home(&self, machine: &str) -> PathBuf {
        let home = self.scratch.path().join(machine);
        fs::create_dir_all(&home).unwrap();
        home
    }

    /// Runs a script on a machine that shares the test's network.
    pub fn shell(&self, machine: &str, script: &str) -> Command {
        self.shell_through(program("env"), machine, script)
    }

    /// Runs a script by way of `launcher`. Its last command takes the shell's place, and its signals.
    pub fn shell_through(&self, mut launcher: Command, machine: &str, script: &str) -> Command {
        let (most, last) = script.trim_end().rsplit_once('\n').unwrap_or(("", script));
        let path = format!("{}:{}", self.home("bin").display(), env::var("PATH").unwrap());
        launcher.args(["sh", "-ec", &format!("{most}\nexec {last}")]);
        launcher.current_dir(self.home(machine)).env("PATH", path);
        launcher.env("MEASUREMENT", self.vendor.measurement(Guest::default().build).to_string());
        launcher
    }

    /// The value of `RECIPE_TEE_DIR` on a seat's host.
    pub fn device(&self, seat: u16) -> &Path {
        self.devices[usize::from(seat) - 1].path()
    }
}
