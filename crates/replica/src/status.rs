//! What a replica tells its host about itself. None of it reveals a key or a value.

use std::collections::BTreeMap;

use recipe_core::shield::Rejection;
use recipe_core::{Seat, Seats};
use serde::{Deserialize, Serialize};

/// The part that a replica plays.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::EnumIter, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SeatState {
    /// It runs the protocol and serves clients.
    Active,
    /// It has a vote, but is catching up.
    Inactive,
    /// It is catching up with a live cluster, and has no vote yet.
    Joining,
    /// It knows of no live majority, and may need the owner's cold start.
    Waiting,
}

/// Why a request through a seat would not succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Hindrance {
    /// It is [waiting](SeatState::Waiting).
    #[error("it knows of no live majority")]
    NoMajority,
    /// It is [joining](SeatState::Joining).
    #[error("it has no vote yet")]
    NotAdmitted,
    /// A sync has taken far longer than its disk's others.
    #[error("its disk does not sync")]
    DiskStalled,
    /// Too many of its peers' disks have stalled.
    #[error("no majority of the disks syncs")]
    MajorityDoesNotSync,
    /// It has a vote, but neither a coordinator nor a member to relay through.
    #[error("it has no way to a coordinator")]
    NotServing,
    /// Its requests wait, and nothing moves.
    #[error("its requests have stalled")]
    RequestsStalled,
}

/// A replica's state at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// Its seat.
    pub seat: Seat,
    /// The part that it plays.
    pub state: SeatState,
    /// Why a request through it would not succeed, if so.
    #[serde(default)]
    pub hindrance: Option<Hindrance>,
    /// The peers whose reports reach it.
    #[serde(default)]
    pub hears: Seats,
    /// The longest round trip to a member, less up to 80 ms.
    #[serde(default)]
    pub round_trip_ms: u64,
    /// How long its syncs take, the one under way included, less up to 40 ms.
    #[serde(default)]
    pub sync_ms: u64,
    /// Whether requests go to it.
    pub coordinator: bool,
    /// The generation of the latest view that it knows, or 0.
    pub generation: u64,
    /// The epoch of that view, or 0.
    pub epoch: u64,
    /// The index of the last entry that it applied.
    pub applied: u64,
    /// How many more entries a peer has reported applied.
    pub lag: u64,
    /// How many keys it holds.
    pub keys: u64,
    /// The size of those and their values.
    pub stored_bytes: u64,
    /// How much of its [capacity](crate::Capacity) they take.
    #[serde(default)]
    pub store_percent: u64,
    /// How many client connections are open.
    pub connections: u64,
    /// The memory that those and their requests take.
    #[serde(default)]
    pub client_memory_bytes: u64,
    /// How many seats its charter has.
    pub seats: u64,
    /// Whether it has been asked to shut down.
    pub is_shutting_down: bool,
    /// How much it holds, in bytes, of records and of writes to registers that are not yet in the
    /// log. `applied` and `keys` do not count those.
    #[serde(default)]
    pub unsettled_bytes: u64,
    /// Whether leases have a real term, because the owner trusts the platform's clock.
    #[serde(default)]
    pub trusted_clock: bool,
    /// The version of the latest charter that it knows.
    pub charter_version: u64,
    /// When its server certificate ends, in Unix time, if it has one yet.
    pub certificate_expires_at: Option<u64>,
    /// What was wrong with its disk when it started, until that is repaired.
    pub damage: Option<String>,
    /// What it has done since it started.
    pub counters: Counters,
}

/// Counts of events since a replica started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counters {
    /// Commands that read, as clients sent them here.
    pub reads: u64,
    /// Commands that write.
    pub writes: u64,
    /// Requests that ended in `TRYAGAIN` or `UNKNOWN`.
    pub failed_requests: u64,
    /// Client connections that were closed for one of the limits.
    pub shed_connections: u64,
    /// Frames that `verify` refused, by reason.
    pub rejected_frames: BTreeMap<Rejection, u64>,
    /// Handshakes that failed.
    pub refused_handshakes: u64,
    /// Frames that were sent again.
    pub retransmissions: u64,
    /// Views that it entered.
    pub views: u64,
    /// Times that it became the coordinator in the middle of a view.
    pub elections: u64,
    /// Lease rounds that it started.
    pub lease_rounds: u64,
    /// Groups of reads that a lease with a real term spared a round.
    pub local_reads: u64,
    /// Times that it turned a stopped view's records into entries.
    pub handovers: u64,
    /// Batches that it handed to a member while it was inactive.
    pub relayed_batches: u64,
    /// Batches that were committed again or out of turn, and ignored.
    pub ignored_batches: u64,
    /// Clients and unanswered replies that were dropped from the table of clients.
    pub evictions: u64,
    /// Times that it gave up on reaching a member within a view.
    pub broken_lanes: u64,
    /// Runs of entries that it fetched from peers.
    pub log_transfers: u64,
    /// Sets of pages that it fetched from peers.
    pub page_transfers: u64,
    /// Writes to its journal.
    pub syncs: u64,
    /// Checkpoints that it completed.
    pub checkpoints: u64,
}
