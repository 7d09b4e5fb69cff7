//! Runs the examples as processes, with parts of the harness that tests `recipe` itself.

#![allow(dead_code, reason = "the shared parts offer more than is needed here")]

mod cluster;
#[path = "../../../tests/cluster/harness/files.rs"]
pub mod files;
#[path = "../../../tests/cluster/harness/process.rs"]
mod process;
#[path = "../../../tests/cluster/harness/wait.rs"]
mod wait;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub use cluster::Cluster;
pub use process::{Process, run};
use serde_json::Value;
pub use wait::{wait_for, wait_until};

/// The root of this repository.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// An example's binary.
pub fn example(name: &str) -> Command {
    static BINARIES: LazyLock<Vec<PathBuf>> = LazyLock::new(build_examples);
    process::program(BINARIES.iter().find(|path| path.ends_with(name)).unwrap())
}

/// `cargo test --test` alone would leave old binaries. After a plain `cargo test` this builds nothing.
fn build_examples() -> Vec<PathBuf> {
    let output = outside_cargo(env!("CARGO"))
        .args(["build", "--workspace", "--examples", "--message-format=json-render-diagnostics"])
        .current_dir(checkout())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    messages.filter_map(|message| Some(message.unwrap()["executable"].as_str()?.into())).collect()
}

/// A program without the variables that Cargo gives a test. Build scripts watch them, so a build
/// that saw them would start afresh.
pub fn outside_cargo(program: &str) -> Command {
    let mut command = process::program(program);
    let prefixes = ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"];
    for (name, _) in std::env::vars_os() {
        if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}
