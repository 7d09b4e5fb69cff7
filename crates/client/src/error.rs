//! What can go wrong between a client and a server.

use std::{io, path::PathBuf, time::Duration};

use crate::resp::Malformed;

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
    #[error(
        "TLS with {address} failed: {cause}; \
         check that the server speaks TLS 1.3 and that these credentials are for it"
    )]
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
