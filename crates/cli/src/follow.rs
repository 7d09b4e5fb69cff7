//! Noticing that files change under a running process.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use recipe_replica::SignedCharter;
use recipe_transport::TcpTransport;
use recipe_transport::net::Listener;
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::Instrument;

use crate::config::ConfigFile;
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

/// A transport that dials the addresses in `cluster.toml`, and follows edits to them.
pub fn transport(
    config: &ConfigFile,
    charter: &SignedCharter,
    listener: Option<Listener>,
) -> TcpTransport {
    let (sender, addresses) = watch::channel(config.peer_addresses());
    let (path, charter) = (config.path().to_owned(), charter.clone());
    let follow = async move {
        let mut file = Watched::new(path.clone());
        while !sender.is_closed() {
            if file.has_changed() {
                let read = ConfigFile::read(&path);
                match read.and_then(|config| config.check_terms(&charter).map(|()| config)) {
                    Ok(config) => drop(sender.send_replace(config.peer_addresses())),
                    Err(error) => tracing::warn!("ignoring an edit: {}", one_line(&error)),
                }
            }
            sleep(PERIOD).await;
        }
    };
    tokio::spawn(follow.in_current_span());
    TcpTransport::following(addresses, listener)
}
