//! How a client is set up.

use std::{path::PathBuf, time::Duration};

use crate::{Client, Error};

/// Keeps a deadline within what a clock can hold.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// Settings for a [`Client`]. The files that they name are read again whenever it connects to a seat.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) config: PathBuf,
    pub(crate) credentials: PathBuf,
    pub(crate) timeout: Duration,
    pub(crate) overtime: Duration,
    pub(crate) first_seat: Option<u8>,
    pub(crate) checks_evidence: bool,
}

impl Options {
    /// The defaults, for the cluster whose `cluster.toml` and `client/` are in `directory`.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        let directory = directory.into();
        Options {
            config: directory.join("cluster.toml"),
            credentials: directory.join("client"),
            timeout: Duration::from_secs(30),
            overtime: Duration::ZERO,
            first_seat: None,
            checks_evidence: true,
        }
    }

    /// Takes `ca.pem`, `cert.pem` and `key.pem` from this directory instead of `client/`.
    pub fn credentials(self, directory: impl Into<PathBuf>) -> Self {
        Options { credentials: directory.into(), ..self }
    }

    /// How long a call may take, with all its retries. The default is 30 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Options { timeout: timeout.min(LONGEST_TIMEOUT), ..self }
    }

    /// For a client that makes one call, as the `recipe` command does: up to this much time does not
    /// count towards the timeout, while an active seat has the call and none has refused it.
    #[doc(hidden)]
    pub fn overtime(self, overtime: Duration) -> Self {
        Options { overtime, ..self }
    }

    /// Tries this seat before the others, instead of a random one.
    pub fn first_seat(self, seat: u8) -> Self {
        Options { first_seat: Some(seat), ..self }
    }

    /// Trusts any seat that the cluster's authority has certified, as a stock Redis client does,
    /// whatever its build, and however old its firmware and collateral have become.
    pub fn dangerous_skip_evidence(self) -> Self {
        Options { checks_evidence: false, ..self }
    }

    /// Connects to a seat. This tries each once, and fails if none will do.
    ///
    /// # Panics
    /// Outside a Tokio runtime with I/O and time.
    pub async fn connect(self) -> Result<Client, Error> {
        Client::start(self).await
    }
}
