//! Why a replica does not start, or stops.

use recipe_attestation::{AdmissionError, ClusterId};
use recipe_core::runtime::Breach;
use recipe_core::store::StoreError;

use crate::FileName;

/// What it was given does not fit together.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetupError {
    /// The charter names another service.
    #[error(
        "this cluster runs the service {required:?}, not {given:?}; use the program that founded it"
    )]
    Service {
        /// What the charter says.
        required: String,
        /// What this replica was given.
        given: String,
    },
    /// The charter does not say which service may run on the cluster's data.
    #[error("the charter names no service, so no program may run it")]
    NoService,
    /// The key or the platform is not the charter's.
    #[error("these files do not belong together: {0}")]
    Admission(#[from] AdmissionError),
    /// The protocol is not the charter's.
    #[error("the cluster runs protocol {required:?}, not {given:?}")]
    Protocol {
        /// The charter's protocol.
        required: String,
        /// The one that was given.
        given: &'static str,
    },
    /// The transport's frames are too small.
    #[error("the transport's frames of {0} bytes are too small; 4096 bytes are needed")]
    FrameSize(usize),
}

/// Why a replica has stopped for good. It has acknowledged nothing that it should not have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The store refused.
    #[error("{0}; restart this replica, and it will rejoin")]
    Store(#[from] StoreError),
    /// The host could not read or write the disk.
    #[error("the disk failed: {0}; mend it and restart this replica")]
    Disk(String),
    /// A file has a format that this release does not know.
    #[error(
        "{file} has format version {version}, which this release cannot read; run the release that wrote it"
    )]
    UnknownFormat {
        /// The file.
        file: FileName,
        /// Its version.
        version: u32,
    },
    /// A file was written for another cluster.
    #[error(
        "{file} belongs to another cluster, {cluster}; give this replica its own data directory"
    )]
    ForeignFile {
        /// The file.
        file: FileName,
        /// The cluster that it names.
        cluster: ClusterId,
    },
    /// No certificate can be made for this replica's names.
    #[error("cannot serve clients: {0}; check this seat's host name")]
    Certificate(String),
    /// The owner has taken its seat out of the cluster, which no longer needs it.
    #[error("the owner has removed this seat; its directory can be deleted")]
    Removed,
    /// The owner has given its seat to another host.
    #[error(
        "the owner has given this seat a new ticket; run it from the directory that `recipe member replace` wrote"
    )]
    Replaced,
    /// Its host asked it to [shut down](crate::Replica::shut_down).
    #[error("it has shut down")]
    ShutDown,
    /// The owner has rotated the keys without having attested this incarnation.
    #[error("the owner has revoked a build or a key since this replica began")]
    Superseded,
    /// The log has entries for a version of the service that this build lacks.
    #[error(
        "the log holds entries for version {0} of the service, which this build lacks; run a build that has it"
    )]
    ServiceVersion(u32),
    /// A committed entry is none that a replica makes. Skipping it could lose an acknowledged write.
    #[error(
        "entry {0} of the log cannot be read; run the release that wrote it, or report this as a bug"
    )]
    UnreadableEntry(u64),
    /// The protocol has a bug.
    #[error("the protocol broke a duty: {0}")]
    Protocol(#[from] Breach),
}
