//! What can go wrong between a client and a server.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use recipe_attestation::EvidenceError;

use crate::{Reply, certificates, resp::Malformed};

/// A failure to reach a server or to understand it.
///
/// An error that the server itself sends is not one of these, but a
/// [`Reply::Error`](crate::Reply::Error).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A credentials file is missing or unusable.
    #[error("cannot use {}: {reason}; copy the cluster's client directory again", path.display())]
    Credentials {
        /// The file at fault.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// `cluster.toml` is missing or unusable.
    #[error("{0}")]
    Config(String),
    /// A seat's evidence does not meet the policy in `cluster.toml`.
    #[error(
        "the evidence of {address} is refused: {cause}; \
         check that cluster.toml is the owner's latest, and see `recipe status`"
    )]
    Evidence {
        /// The seat's address.
        address: String,
        /// Why it is refused.
        cause: EvidenceError,
    },
    /// A seat answered, but will not serve this client now.
    #[error("{address} answered: {message}")]
    Declined {
        /// The seat's address.
        address: String,
        /// What it said.
        message: String,
    },
    /// A seat serves a generation that a cold start has ended, so its data has forked.
    #[error(
        "{address} is still in generation {generation}, and this client has met generation {latest}; \
         restart that seat, so that it joins the others"
    )]
    Superseded {
        /// The seat's address.
        address: String,
        /// The seat's generation.
        generation: u64,
        /// The latest that the client has met.
        latest: u64,
    },
    /// The client's earlier calls left no room for this one until its time was up.
    #[error("too many calls are under way; make fewer at once, or raise the timeout")]
    Backlog,
    /// The runtime in which the client connected has shut down.
    #[error("the client's runtime has shut down; connect again in the present one")]
    Stopped,
    /// The address is not of the form `host:port`.
    #[error("{address:?} is not an address; write host:port, or [host]:port for IPv6")]
    Address {
        /// The address as given.
        address: String,
    },
    /// No TCP connection could be made.
    #[error("cannot connect to {address}: {cause}; check that the server is running there")]
    Connect {
        /// The server's address.
        address: String,
        /// What the operating system reported.
        cause: io::Error,
    },
    /// TLS failed: one side refused the other's certificate, or the server does not speak it.
    #[error("{}", certificates::explain(address, cause).unwrap_or_else(|| format!(
        "TLS with {address} failed: {cause}; \
         check that the server speaks TLS 1.3 and that these credentials are for it"
    )))]
    Tls {
        /// The server's address.
        address: String,
        /// What TLS reported.
        cause: io::Error,
    },
    /// The connection ended. Commands without a reply may or may not have taken effect.
    #[error("{address} closed the connection; reconnect, and check whether any write took effect")]
    Closed {
        /// The server's address.
        address: String,
    },
    /// No reply came in time. The command may or may not take effect.
    #[error(
        "{address} did not reply within {waited:?}; \
         reconnect, and check whether any write took effect"
    )]
    Timeout {
        /// The server's address.
        address: String,
        /// How long the client waited.
        waited: Duration,
    },
    /// The server sent something other than RESP2.
    #[error("{address} sent {cause}; check the port, and whether the server expects TLS")]
    Protocol {
        /// The server's address.
        address: String,
        /// What was wrong with the bytes.
        cause: Malformed,
    },
    /// Replies can no longer be matched to commands, so nothing was sent.
    #[error("the connection to {address} has an unfinished command; open a new connection")]
    OutOfStep {
        /// The server's address.
        address: String,
    },
}

impl Error {
    /// Whether one side refused the other's certificate, which waiting for a seat will not mend.
    pub fn is_about_certificates(&self) -> bool {
        matches!(self, Error::Tls { address, cause } if certificates::explain(address, cause).is_some())
    }

    /// Whether a seat said that the owner has revoked the client's certificate.
    pub fn is_revocation(&self) -> bool {
        matches!(self, Error::Declined { message, .. } if message.starts_with("NOAUTH"))
    }
}

/// Why a call through a [`Client`](crate::Client) has no result.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// The cluster answered with this error, whose first word is its kind: `ERR`, `NOPERM` and so on.
    #[error("the cluster refused: {0}")]
    Refused(String),
    /// It was not sent, because no cluster, or not this one, could run it.
    #[error("{0}")]
    Invalid(String),
    /// No seat served it in time. It has changed nothing, and never will.
    #[error("{}", unavailable(.0))]
    Unavailable(Arc<Error>),
    /// It has taken effect once, or will, or never does. For a pipeline that holds for each command.
    #[error("the write may or may not take effect: {0}")]
    Unknown(Arc<Error>),
    /// It ran, but its reply is not of the type that was expected.
    #[error("the reply is of the wrong type; check that this is a key-value cluster")]
    Unexpected(Reply),
}

fn unavailable(cause: &Error) -> String {
    match cause.is_about_certificates() || cause.is_revocation() {
        true => format!("{cause} (nothing was changed)"),
        false => format!("no seat is serving, and nothing was changed: {cause}"),
    }
}

impl CallError {
    /// Whether it is certain what the call did. If not, read before you repeat it.
    pub fn is_outcome_known(&self) -> bool {
        !matches!(self, CallError::Unknown(_))
    }
}
