//! `docs/deployment.md` and `deploy/`, tried with real nodes.
//!
//! The ignored tests need root, `ip` and `nft`. `.ci/deployment` runs them.
#![cfg(target_os = "linux")]

mod alerts;
mod endpoint;
mod gramine;
mod guide;
mod kubernetes;
#[allow(dead_code)]
#[path = "../cluster/harness/load.rs"]
mod load;
mod network;
#[allow(dead_code)]
#[path = "../cluster/harness/process.rs"]
mod process;
mod site;
mod three_hosts;
#[path = "../cluster/harness/wait.rs"]
mod wait;

// The borrowed modules look for these here.
use endpoint::Endpoint;
use wait::{wait_for, wait_until};
