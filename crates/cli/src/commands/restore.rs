//! `recipe restore`: a new cluster from a backup.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use recipe_core::{Entropy, Seat};
use recipe_host::{SystemClock, make_directory, own_like};
use recipe_replica::SignedCharter;
use recipe_replica::owner::{ClientFiles, DEFAULT_CLIENT, Provenance, Restorer};

use super::init::{self, Founded, Staging};
use crate::CommandLine;
use crate::directory::{
    CHARTER, ClusterDirectory, DATA, OWNER_KEYS, check_access, client_pems, read_stored,
};
use crate::output::{self, shell_word};
use crate::signals::interruption;

const READ_BYTES: usize = 1 << 20;
/// Above the first record of any backup.
const HEAD_BYTES: usize = 256 << 20;

#[derive(Args)]
#[group(id = "restore")]
pub struct Options {
    /// The file that `recipe backup` wrote
    file: PathBuf,
    #[command(flatten)]
    new: init::Options,
    /// A directory with the owner/ of the cluster that was backed up
    #[arg(long, value_name = "OLD_DIR")]
    from: PathBuf,
    /// Restore a backup from before a revocation or a rotation, having made sure that it is your own
    #[arg(long)]
    trust_retired_key: bool,
}

pub async fn run(options: Options, command_line: &CommandLine) -> Result<()> {
    let interrupted = interruption()?;
    tokio::select! {
        restored = restore(options, command_line) => restored,
        () = interrupted => bail!("interrupted, and nothing was restored; run this again"),
    }
}

async fn restore(
    Options { file, mut new, from, trust_retired_key }: Options,
    command_line: &CommandLine,
) -> Result<()> {
    let old_owner = ClusterDirectory::new(&from).owner();
    let keys = read_stored(&old_owner.join(OWNER_KEYS))?;
    let charter: SignedCharter = read_stored(&old_owner.join(CHARTER))?;
    let (directory, shown) = (ClusterDirectory::new(&new.directory), file.display());
    let unreadable = |error| anyhow!("cannot read {shown}: {error}; name a backup");
    let unusable = |error| anyhow!("cannot restore {shown}: {error}");
    let unwritable = |error| {
        anyhow!("cannot write {}: {error}; name a place with room", directory.root().display())
    };

    check_access(&file)?;
    let mut backup = File::open(&file).map_err(unreadable)?;
    let (mut start, mut provenance) = (Vec::new(), None);
    while provenance.is_none() && start.len() < HEAD_BYTES {
        let more = start.len().max(READ_BYTES) as u64;
        if (&mut backup).take(more).read_to_end(&mut start).map_err(unreadable)? == 0 {
            break;
        }
        provenance = Provenance::read(&keys, charter.charter(), &start).map_err(unusable)?;
    }
    // Without one the backup is unusable, and the restorer says why.
    let Provenance { charter: latest, has_retired_key } = provenance
        .unwrap_or(Provenance { charter: charter.charter().clone(), has_retired_key: false });
    ensure!(
        trust_retired_key || !has_retired_key,
        "{shown} is sealed under a key that has been replaced, so whoever was locked out could have \
         forged it; if you kept it from them, add --trust-retired-key"
    );
    let mut backup = start.as_slice().chain(backup);
    new.default_to(&latest);
    let Founded { config, mut secrets } = new.found(command_line, Some(&keys))?;
    let service = latest.service().context("the old charter names no service, so no program may restore it; use a later copy of its owner/")?;
    ensure!(
        secrets.charter.charter().service() == Some(service),
        "the backup is of the service {service:?}; restore it with the program that runs that"
    );
    let (today, entropy) = (SystemClock::start().now().unix, &mut Entropy::from_system());
    let clients = secrets.inherit_clients(&latest, today, entropy)?;
    let mut restorer = Restorer::new(&keys, charter.charter(), secrets, trust_retired_key, entropy)
        .map_err(unusable)?;
    let staging = Staging::begin(&directory)?;
    let copies = config.seats.iter().map(|seat| create_checkpoint(&staging.directory(), seat.id));
    let copies = copies.collect::<io::Result<Vec<_>>>().map_err(unwritable)?;

    let mut buffer = vec![0; READ_BYTES];
    while let count @ 1.. = backup.read(&mut buffer).map_err(unreadable)? {
        let sealed = restorer.feed(&buffer[..count]).map_err(unusable)?;
        copies.iter().try_for_each(|mut copy| copy.write_all(&sealed)).map_err(unwritable)?;
        // Lets a signal be seen.
        tokio::task::yield_now().await;
    }
    let founded = Founded { config, secrets: restorer.finish().map_err(unusable)? };
    copies.iter().try_for_each(File::sync_all).map_err(unwritable)?;
    for (name, files) in clients.iter().filter_map(|(name, it)| Some((name, it.as_ref()?))) {
        staging.directory().write_client(name, &client_pems(files)).map_err(unwritable)?;
    }
    staging.finish(&founded)?;
    founded.announce(&directory)?;
    announce_clients(&directory, &clients)
}

fn announce_clients(
    directory: &ClusterDirectory,
    named: &BTreeMap<String, Option<ClientFiles>>,
) -> Result<()> {
    let mut text = String::from(
        "Clients keep their rights, but not their certificates. Each needs cluster.toml and its new files:\n",
    );
    let named = named.iter().map(|(name, files)| (name.as_str(), files.is_some()));
    for (name, has_files) in [(DEFAULT_CLIENT, true)].into_iter().chain(named) {
        let files = match has_files {
            true => shell_word(&directory.client_named(name)),
            false => format!("none, as it had expired; run `{} client renew`", output::name()),
        };
        text += &format!("  {name}: {files}\n");
    }
    output::print(text)
}

fn create_checkpoint(directory: &ClusterDirectory, seat: Seat) -> io::Result<File> {
    let data = directory.node(seat).join(DATA);
    make_directory(&directory.node(seat))?;
    make_directory(&data)?;
    let path = data.join(Restorer::FILE.to_string());
    let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    own_like(&file, &data.metadata()?)?;
    recipe_host::sync_directory(&data)?;
    Ok(file)
}
