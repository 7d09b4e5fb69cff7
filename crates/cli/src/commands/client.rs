//! `recipe client`: who may use the cluster.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use clap::{Args, Subcommand, value_parser};
use itertools::Itertools;
use recipe_host::days_left;
use recipe_replica::Rights;
use recipe_replica::owner::{DEFAULT_CLIENT_DAYS, TermsChange};

use crate::directory::{ClusterDirectory, client_pems};
use crate::options::parse_client;
use crate::output::{self, shell_word};
use crate::owner::{Onlooker, lock_for_change};

#[derive(Subcommand)]
pub enum Command {
    /// Make a client's files in clients/NAME/, and have the cluster serve it
    Add {
        #[command(flatten)]
        certificate: Certificate,
        /// It may not write
        #[arg(long)]
        read_only: bool,
        /// It may name only keys that start with this. May be repeated
        #[arg(long, value_name = "PREFIX")]
        prefix: Vec<OsString>,
    },
    /// Give a client a new certificate and key; the last one stays valid until it expires
    Renew(Certificate),
    /// End all of a client's certificates, and close its connections
    Revoke(Named),
    /// Print each client, its rights and the days that its certificate has left
    List {
        /// The directory with cluster.toml and owner/
        #[arg(value_name = "DIR")]
        directory: PathBuf,
    },
}

#[derive(Args)]
pub struct Named {
    /// The directory with cluster.toml and owner/
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// The client. The one in client/ is called default
    #[arg(value_parser = parse_client)]
    name: String,
}

#[derive(Args)]
pub struct Certificate {
    #[command(flatten)]
    client: Named,
    /// How long its certificate lasts
    #[arg(long, default_value_t = DEFAULT_CLIENT_DAYS, value_parser = value_parser!(u32).range(1..=36500))]
    days: u32,
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Add { certificate: Certificate { client, days }, read_only, prefix } => {
            ensure!(
                prefix.iter().all(|prefix| !prefix.is_empty()),
                "an empty --prefix would allow every key; name one, or leave the flag out"
            );
            let prefixes = prefix.into_iter().map(OsString::into_vec).collect();
            let (name, rights) = (client.name.clone(), Rights { read_only, prefixes });
            change(&client, TermsChange::AddClient { name, rights, days }).await
        }
        Command::Renew(Certificate { client, days }) => {
            change(&client, TermsChange::RenewClient { name: client.name.clone(), days }).await
        }
        Command::Revoke(client) => {
            change(&client, TermsChange::RevokeClient(client.name.clone())).await
        }
        Command::List { directory } => list(&ClusterDirectory::new(&directory)).await,
    }
}

async fn change(Named { directory, name }: &Named, change: TermsChange) -> Result<()> {
    let directory = ClusterDirectory::new(directory);
    let _changing = (!change.is_revocation()).then(|| lock_for_change(&directory)).transpose()?;
    let mut onlooker = Onlooker::new(&directory)?;
    let Some(files) = onlooker.change_terms(change).await? else {
        return output::print_line(format_args!("Client {name} is revoked."));
    };
    // Only now, so that a client which reads them at once is never turned away.
    let home = shell_word(&directory.client_named(name));
    directory.write_client(name, &client_pems(&files)).map_err(|error| {
        anyhow!("cannot write {home}: {error}; mend that, and run `recipe client renew`")
    })?;
    output::print_line(format_args!(
        "Wrote {home}. Give the client those three files, and cluster.toml."
    ))
}

async fn list(directory: &ClusterDirectory) -> Result<()> {
    let mut onlooker = Onlooker::of_live_cluster(directory).await?;
    let steward = &*onlooker.steward();
    let clients = steward.charter().charter().clients().cloned().unwrap_or_default();
    let width = clients.keys().map(String::len).fold("CLIENT".len(), usize::max);
    let mut table = format!("{:width$}  DAYS LEFT  MAY    KEYS\n", "CLIENT");
    for (name, client) in &clients {
        let Some(Rights { read_only, prefixes }) = steward.rights_of(client) else { continue };
        let days = client.certificates.last().map_or(0, |latest| days_left(latest.expires_at));
        let may = if read_only { "read" } else { "write" };
        let keys = match prefixes.is_empty() {
            true => "all".into(),
            false => prefixes.iter().map(|it| format!("\"{}\"", it.escape_ascii())).join(" "),
        };
        table += &format!("{name:width$}  {days:>9}  {may:5}  {keys}\n");
    }
    output::print(table)
}
