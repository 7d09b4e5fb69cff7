//! `recipe bench`'s sweeps. The tests that need other programs or root are ignored, and fail
//! without them: `peers` and `remote` want etcd and Valkey on the PATH, and an install of
//! BFT-SMaRt named by `BFT_SMART`; `unsealed` wants that build named by `RECIPE_UNSEALED`.

mod network;
mod peers;
mod remote;
mod sweeps;
mod unsealed;

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::harness::{recipe, run};

const BRIEFLY: &str = "--keys 50 --connections 3 --duration 300ms --warmup 0 --runs 1 --timeout 50";

/// A short sweep, with the options in `line`.
fn bench(line: &str) -> Command {
    let mut command = recipe();
    command.arg("bench").args(BRIEFLY.split(' ')).args(line.split_whitespace());
    command
}

#[track_caller]
fn results(command: &mut Command) -> Value {
    serde_json::from_str(&run(command.arg("--json")).succeeds()).unwrap()
}

/// One field of each item of a list in the results, as text.
fn column(results: &Value, list: &str, field: &str) -> Vec<String> {
    let items = results[list].as_array().unwrap().iter();
    items.map(|item| item.pointer(field).unwrap().to_string().replace('"', "")).collect()
}

/// Asserts that exactly these `systems` were measured, and that each served requests.
#[track_caller]
fn assert_served(results: &Value, systems: &[&str]) {
    assert_eq!(column(results, "rows", "/system"), systems, "{results}");
    assert!(!column(results, "rows", "/operations").contains(&"0".into()), "{results}");
}

fn path_in(variable: &str) -> PathBuf {
    let path = std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set"));
    std::path::absolute(path).unwrap()
}
