//! The `recipe` command, also as a library.
//!
//! A protocol of your own gets the whole command line from a `main` like the built-in one:
//!
//! ```no_run
//! use recipe_core::ProtocolKind;
//!
//! fn main() -> std::process::ExitCode {
//!     recipe_cli::main(&[ProtocolKind::of::<recipe_raft::Raft>()])
//! }
//! ```
//!
//! [`CommandLine`] also chooses the service.

#![forbid(unsafe_code)]

mod arguments;
mod command_line;
mod commands;
mod config;
mod directory;
mod examples;
mod follow;
mod options;
mod output;
mod owner;
mod precautions;
mod protocols;
mod request;
mod signals;
mod spool;
mod survey;

use std::process::ExitCode;

use anyhow::{Context, Result};
use recipe_core::ProtocolKind;

use crate::arguments::{Arguments, Command};
pub use crate::command_line::CommandLine;
use crate::commands::{
    attest, backup, bench, call, client, init, keys, member, node, policy, restore, sim, start,
    status, up,
};

/// The exit status of every error. Status 1 is left for an answer of "no", such as a missing key.
const FAILURE: u8 = 2;

/// Runs the command that the process's arguments name. `--protocol` chooses among `protocols`, and
/// the first is the default.
pub fn main(protocols: &[ProtocolKind]) -> ExitCode {
    let mut command_line = CommandLine::new();
    command_line.protocols.extend(protocols);
    command_line.run()
}

fn run(command_line: &CommandLine) -> Result<ExitCode> {
    let protocols = command_line.protocols();
    let Some(arguments) = Arguments::from_process(command_line)? else {
        return Ok(ExitCode::SUCCESS);
    };
    bench::refuse_if_unsealed()?;
    // Simulated replicas would bury the report under their logs.
    let is_simulated = matches!(arguments.command, Command::Sim(_));
    let log = arguments.log.or(is_simulated.then_some(tracing::level_filters::LevelFilter::OFF));
    let supervised = matches!(&arguments.command, Command::Node(node) if node.supervised);
    output::start_logging(log, supervised);
    precautions::forbid_core_dumps();
    match arguments.command {
        Command::Init(options) => init::run(&options, command_line)?,
        Command::Node(options) => return node::run(&options, command_line),
        Command::Start(options) => block_on(start::run(&options))?,
        Command::Up(options) => block_on(up::run(&options, command_line, log))?,
        Command::Member(command) => block_on(member::run(command))?,
        Command::Policy(command) => block_on(policy::run(command))?,
        Command::Client(command) => block_on(client::run(command))?,
        Command::Owner(command) => block_on(commands::owner::run(&command))?,
        Command::Backup(options) => block_on(backup::run(&options))?,
        Command::Restore(options) => block_on(restore::run(options, command_line))?,
        Command::Get(options) => return block_on(keys::get(&options)),
        Command::Set(options) => block_on(keys::set(&options))?,
        Command::Del(options) => block_on(keys::del(&options))?,
        Command::Call(options) => block_on(call::run(&options))?,
        Command::Status(options) => block_on(status::run(&options, protocols))?,
        Command::Attest(command) => return attest::run(&command),
        Command::Sim(options) => return block_on(sim::run(&options, command_line)),
        Command::Bench(options) => bench::run(&options, protocols)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .context("cannot start the event loop")?;
    let result = runtime.block_on(command);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}
