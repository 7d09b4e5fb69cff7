//! The examples at the end of `--help`. A test parses each of them.

/// By command; the empty name is the program itself.
const EXAMPLES: &[(&str, &[&str])] = &[
    ("", &["up demo", "status --cluster demo", "start --help"]),
    ("up", &["up demo", "up five --nodes 5 --base-port 8400"]),
    (
        "init",
        &[
            "init demo",
            "init prod --hosts a.example,b.example,c.example --platform tdx --measurement $BUILD",
        ],
    ),
    ("node", &["node demo --id 2", "node prod --id 2 --collateral-from https://pccs.example:8081"]),
    ("start", &["start demo", "start demo --without 3", "start demo --watch"]),
    (
        "member",
        &["member add demo", "member remove demo 1 2", "member replace demo 2 --host localhost"],
    ),
    (
        "policy",
        &[
            "policy allow prod $BUILD",
            "policy revoke prod $BUILD",
            "policy set prod --accept-advisory INTEL-SA-00615",
        ],
    ),
    (
        "client",
        &[
            "client add demo reports --read-only --prefix orders/",
            "client renew demo default",
            "client revoke demo reports",
        ],
    ),
    (
        "attest",
        &[
            "attest measure --platform tdx",
            "attest verify --platform tdx quote --collateral collateral.json",
        ],
    ),
    ("owner", &["owner rotate demo"]),
    ("backup", &["backup demo monday.backup"]),
    ("restore", &["restore monday.backup revived --from demo --base-port 8400"]),
    ("get", &["get greeting --cluster demo", "get orders/1 --cluster demo --client reports"]),
    ("set", &["set greeting hello --cluster demo"]),
    ("del", &["del greeting --cluster demo"]),
    ("call", &["call --cluster demo INCR visits"]),
    ("status", &["status --cluster demo", "status --cluster demo --json"]),
    ("bench", &["bench --cluster demo", "bench --compare"]),
    ("sim", &["sim --protocol raft --runs 1000", "sim --protocol raft --seed 17 --runs 1"]),
];

/// Gives a program of this `name`, and each of its commands, their examples.
pub fn attach(grammar: clap::Command, name: &str) -> clap::Command {
    EXAMPLES.iter().fold(grammar, |grammar, &(command, lines)| {
        let lines: String = lines.iter().map(|line| format!("\n  {name} {line}")).collect();
        let explain = |command: clap::Command| command.after_help(format!("Examples:{lines}"));
        if command.is_empty() { explain(grammar) } else { grammar.mut_subcommand(command, explain) }
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;
    use clap::error::ErrorKind;

    use super::*;
    use crate::arguments::Arguments;

    #[test]
    fn every_command_has_examples_that_parse() {
        for command in Arguments::command().get_subcommands().map(clap::Command::get_name) {
            assert!(EXAMPLES.iter().any(|&(name, _)| name == command), "{command} has none");
        }
        for line in EXAMPLES.iter().flat_map(|(_, lines)| *lines) {
            let line = format!("recipe {}", line.replace("$BUILD", "00"));
            if let Err(error) = Arguments::command().try_get_matches_from(line.split(' ')) {
                assert_eq!(error.kind(), ErrorKind::DisplayHelp, "{line}: {error}");
            }
        }
    }
}
