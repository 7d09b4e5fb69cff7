//! The build without sealing, and what keeps it away from real clusters.

use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::process::{self, Command};

use anyhow::{Context, Result, ensure};
use recipe_core::cipher::SEALS;

/// Holds the benchmark's process id, so it is of no use left behind in a shell or a unit file.
const PERMIT_VARIABLE: &str = "RECIPE_BENCH_PARENT";
const REFUSAL: &str = "this build has the feature dangerous-no-sealing and protects nothing; \
    use a normal build, and name this one to its `bench --unsealed`";

/// Stops a build without sealing, unless `recipe bench` started it.
pub fn refuse_if_unsealed() -> Result<()> {
    let is_permitted = std::env::var(PERMIT_VARIABLE) == Ok(parent_id().to_string());
    ensure!(SEALS || is_permitted, REFUSAL);
    Ok(())
}

pub fn permit(command: &mut Command) {
    command.env(PERMIT_VARIABLE, process::id().to_string());
}

/// Knows such a build by its refusal. With any other, sealing would seem to cost nothing.
pub fn check(program: &Path) -> Result<PathBuf> {
    let program = std::path::absolute(program)?;
    let probe = Command::new(&program).args(["status", "--cluster", "/dev/null"]).output();
    let probe =
        probe.with_context(|| format!("cannot run {} for --unsealed", program.display()))?;
    ensure!(
        String::from_utf8_lossy(&probe.stderr).contains(REFUSAL),
        "{} is not a build without sealing; build one with --features dangerous-no-sealing",
        program.display()
    );
    Ok(program)
}
