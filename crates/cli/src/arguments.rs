//! The command line's grammar. Each command's own options are in its module.

use anyhow::{Result, bail};
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tracing::level_filters::LevelFilter;

use crate::commands::{
    attest, backup, bench, call, client, init, keys, member, node, owner, policy, restore, sim,
    start, status, up,
};
use crate::{CommandLine, examples, output};

/// The subcommands that send Redis's commands, which another service need not know.
const KEY_VALUE_COMMANDS: [&str; 4] = ["get", "set", "del", "bench"];

#[derive(Parser)]
#[command(name = "recipe", version, arg_required_else_help = false)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// What to log on stderr: off, error, warn, info, debug or trace
    #[arg(long, global = true, env = "RECIPE_LOG", value_name = "LEVEL")]
    #[arg(display_order = 100)]
    pub log: Option<LevelFilter>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a whole cluster on this machine, making it first if needed
    Up(up::Options),
    /// Write the directory of a new cluster
    Init(init::Options),
    /// Run one seat's replica in this process
    Node(node::Options),
    /// Cold-start a cluster whose nodes are waiting, as its owner
    Start(start::Options),
    /// Add, remove or replace seats of a live cluster, as its owner
    #[command(subcommand, arg_required_else_help = false)]
    Member(member::Command),
    /// Change which builds and machines may be replicas, as the cluster's owner
    #[command(subcommand, arg_required_else_help = false)]
    Policy(policy::Command),
    /// Add, renew, revoke or list the cluster's clients, as its owner
    #[command(subcommand, arg_required_else_help = false)]
    Client(client::Command),
    /// Look after the owner's keys
    #[command(subcommand, arg_required_else_help = false)]
    Owner(owner::Command),
    /// Write a live cluster's data to one sealed file, as its owner
    Backup(backup::Options),
    /// Write the directory of a new cluster that holds a backup's data
    Restore(restore::Options),
    /// Print a key's value; exit 1 if it has none
    Get(keys::KeyOptions),
    /// Give a key a value
    Set(keys::SetOptions),
    /// Delete a key, and print how many keys that removed
    Del(keys::KeyOptions),
    /// Send any command to the cluster's service, and print the reply
    Call(call::Options),
    /// Show the state of each seat
    Status(status::Options),
    /// Check a TEE's evidence, or get this machine's
    #[command(subcommand, arg_required_else_help = false)]
    Attest(attest::Command),
    /// Measure a cluster, or compare protocols with BFT-SMaRt, etcd and Valkey
    Bench(Box<bench::Options>),
    /// Test a protocol against simulated hostile hosts; exit 1 if a guarantee fails
    Sim(sim::Options),
}

impl Arguments {
    /// Returns `None` after answering `--help` or `--version`.
    pub fn from_process(command_line: &CommandLine) -> Result<Option<Self>> {
        let matches = grammar(command_line).try_get_matches();
        match matches.and_then(|matches| Arguments::from_arg_matches(&matches)) {
            Ok(arguments) => Ok(Some(arguments)),
            Err(error) => match error.kind() {
                ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => {
                    output::print(output::renamed(&error.to_string())).map(|()| None)
                }
                _ => bail!("{}; see `{} --help`", summarise(&error), attempted_command()),
            },
        }
    }
}

fn grammar(command_line: &CommandLine) -> clap::Command {
    let (name, is_key_value) = (output::name(), command_line.is_key_value());
    let what = if is_key_value { "key-value cluster" } else { "service" };
    let about = format!("Runs and uses a replicated, shielded {what}. To try one: {name} up demo");
    let hidden = KEY_VALUE_COMMANDS.iter().filter(|_| !is_key_value);
    hidden.fold(
        examples::attach(Arguments::command().display_name(name).about(about), name),
        |grammar, command| grammar.mut_subcommand(command, |command| command.hide(true)),
    )
}

/// Clap's message and tips, without its usage text.
fn summarise(error: &clap::Error) -> String {
    let text = error.to_string();
    let paragraphs: Vec<_> = text
        .trim_start_matches("error: ")
        .split("\n\n")
        .take_while(|part| !part.starts_with("Usage:") && !part.starts_with("For more"))
        .map(|part| part.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    paragraphs.join("; ")
}

fn attempted_command() -> String {
    let grammar = Arguments::command();
    match std::env::args_os().skip(1).find_map(|word| grammar.find_subcommand(word)) {
        Some(command) => format!("recipe {}", command.get_name()),
        None => "recipe".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grammar_is_consistent() {
        Arguments::command().debug_assert();
    }
}
