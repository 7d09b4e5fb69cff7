//! Why a benchmark could not start.

use std::io;

/// Why there is no report. What goes wrong once the load is running is counted in the report.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option is out of range.
    #[error("{flag} is out of range; {advice}")]
    Option {
        /// The option at fault, as it is written on the command line.
        flag: &'static str,
        /// What to give instead.
        advice: String,
    },
    /// The target lists no address.
    #[error("there is no server to measure; give at least one address")]
    NoAddress,
    /// A server could not be reached, trusted or understood.
    #[error(transparent)]
    Connect(#[from] recipe_client::Error),
    /// The keys could not be stored.
    #[error(
        "cannot preload the keys: {cause}; \
         check that the server takes writes, and whether it expects TLS"
    )]
    Preload {
        /// The failure, with the server's address.
        cause: String,
    },
    /// The operating system refused the event loop its resources.
    #[error("cannot start the event loop or its timers: {0}; check the limit on open files")]
    Runtime(io::Error),
}
