//! What `recipe up` prints once the cluster serves.

use std::fmt::Write;

use anyhow::Result;
use recipe_core::Seats;

use crate::CommandLine;
use crate::config::ConfigFile;
use crate::directory::{CLIENT_FILES, ClusterDirectory};
use crate::output::shell_word;

/// Every path in it is absolute, because the lines get pasted into another terminal.
pub fn text(
    command_line: &CommandLine,
    directory: &ClusterDirectory,
    config: &ConfigFile,
    absent: Seats,
) -> Result<String> {
    let directory = ClusterDirectory::new(&std::path::absolute(directory.root())?);
    let recipe = shell_word(&std::env::current_exe()?);
    let root = shell_word(directory.root());
    let [ca, cert, key] = CLIENT_FILES.map(|name| shell_word(&directory.client().join(name)));
    let seats = &config.seats;
    let addresses: Vec<_> = seats.iter().map(|seat| seat.client_address()).collect();
    let active = seats.iter().find(|seat| !absent.contains(seat.id));
    let seat = active.unwrap_or(&seats[0]);

    let (protocol, addresses) = (&config.protocol, addresses.join(", "));
    let mut text = format!("A {protocol} cluster is serving on {addresses}.\n");
    if let Some(caveat) = config.platform_caveat() {
        writeln!(text, "{caveat}")?;
    }
    let afterwards = config.durability.caveat().unwrap_or("Run this again to resume its data.");
    let suggestions: &[&str] = match command_line.is_key_value() {
        true => &["set greeting hello", "get greeting", "status"],
        false => &["call COMMAND ARGUMENTS...", "status"],
    };
    writeln!(text, "\nFrom another terminal:")?;
    for suggestion in suggestions {
        writeln!(text, "  {recipe} {suggestion} --cluster {root}")?;
    }
    writeln!(
        text,
        "\nOr with any Redis client, at any seat:\n  \
         redis-cli --tls -h {} -p {} --cacert {ca} --cert {cert} --key {key}\n\n\
         Ctrl-C stops the cluster. {afterwards}",
        seat.host, seat.ports.client,
    )?;
    Ok(text)
}
