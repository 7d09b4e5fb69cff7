//! Noticing that files change under a running process.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use recipe_replica::SignedCharter;
use recipe_transport::{Addresses, TcpTransport};
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use crate::config::{Config, ConfigFile, TransportKind};
use crate::output::one_line;

/// How often files are looked at. Polling works on every file system, and with every editor.
pub const PERIOD: Duration = Duration::from_millis(500);

/// A small file, and what it held when last looked at.
pub struct Watched {
    path: PathBuf,
    /// The inner `None` is a file that could not be read.
    seen: Option<Option<Vec<u8>>>,
}

impl Watched {
    pub fn new(path: PathBuf) -> Self {
        Watched { path, seen: None }
    }

    /// True at the first look, because the file may have changed since the caller read it.
    pub fn has_changed(&mut self) -> bool {
        let contents = Some(fs::read(&self.path).ok());
        std::mem::replace(&mut self.seen, contents) != self.seen
    }
}

/// The owner's way to the seats, which is TCP whatever they use among themselves.
pub fn transport(config: &ConfigFile, charter: &SignedCharter) -> TcpTransport {
    TcpTransport::following(addresses(config, charter, Config::peer_addresses), None)
}

/// The addresses that `pick` takes from `cluster.toml`, as the file is edited.
pub fn addresses(
    config: &ConfigFile,
    charter: &SignedCharter,
    pick: fn(&Config) -> Addresses,
) -> watch::Receiver<Addresses> {
    let (sender, addresses) = watch::channel(pick(config));
    let kind = config.transport.kind;
    let (path, charter) = (config.path().to_owned(), charter.clone());
    let span = tracing::Span::current();
    // Reading a file can block, and the caller's thread may be a replica's.
    spawn_blocking(move || {
        let _span = span.entered();
        let mut file = Watched::new(path.clone());
        while !sender.is_closed() {
            if file.has_changed() {
                match reread(&path, &charter, kind) {
                    Ok(config) => drop(sender.send_replace(pick(&config))),
                    Err(error) => tracing::warn!("ignoring an edit: {}", one_line(&error)),
                }
            }
            std::thread::sleep(PERIOD);
        }
    });
    addresses
}

/// The file as it is now, with a warning for each edit that a running process cannot follow.
fn reread(path: &Path, charter: &SignedCharter, running: TransportKind) -> Result<Config> {
    let file = ConfigFile::read(path)?;
    file.check_terms(charter)?;
    if let Err(error) = file.check_against(charter) {
        tracing::warn!("taking only the addresses of an edit: {}", one_line(&error));
    }
    let mut config = Config::clone(&file);
    // Until the restart, another transport's addresses are of no use.
    if std::mem::replace(&mut config.transport.kind, running) != running {
        tracing::warn!("{} names another transport; restart every seat to use it", path.display());
    }
    Ok(config)
}
