//! The bounds on a replica's buffers, and its timeouts.

use std::num::NonZeroU64;
use std::time::Duration;

use recipe_core::shield::Sender;

use crate::Capacity;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// How many bytes of the store one `MGET` or transaction may read. A transaction is refused by this
/// as it is applied, so it is the same for all replicas and for all stored entries.
pub(crate) const MAX_READ_BYTES: usize = 64 * MIB;

/// The longest new key, as far as the service says which of its arguments are keys.
pub(crate) const MAX_KEY_BYTES: usize = 64 * KIB;

/// The most words in one command or transaction. It runs in one step, while all other clients wait.
pub(crate) const MAX_WORDS: usize = 1 << 18;

/// The most sessions. Their eviction decides which writes run, so it too is the same everywhere.
pub(crate) const MAX_SESSIONS: usize = 16_384;
/// How many bytes of unacknowledged replies are kept for one session, and for all together.
pub(crate) const SESSION_REPLY_BYTES: usize = 4 * MIB;
pub(crate) const SESSIONS_REPLY_BYTES: usize = 32 * MIB;

/// Sizes and timeouts. Safety rests on none of them, and the defaults suit real clusters.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most client connections.
    pub connections: usize,
    /// The most clients' handshakes in progress. One of the largest crowd makes way for a new one.
    pub handshakes: usize,
    /// The memory for all clients' commands, transactions and unread replies together.
    pub client_memory_bytes: usize,
    /// How much of that is the store's, which takes it back as it fills.
    pub lent_memory_bytes: usize,
    /// How much this seat can store. Only its host knows, so by default there is no limit.
    pub capacity: Capacity,
    /// The longest command, as it is sent, and the longest transaction with its watched keys.
    pub command_bytes: usize,
    /// How much of a connection's pipeline is taken as one unit.
    pub unit_bytes: usize,
    /// How many bytes of replies may wait for one client before its commands do.
    pub output_bytes: usize,
    /// How many bytes of one replica's writes may be on their way through the log.
    pub pending_bytes: usize,
    /// How many bytes of replies the table of clients keeps for one client.
    pub kept_reply_bytes: usize,
    /// The size at which batches, messages and parts of a state are cut.
    pub message_bytes: usize,
    /// How many bytes a lane sends ahead of their acknowledgement.
    pub window_bytes: usize,
    /// How much log is kept for members that lag, and may be uncommitted or unsynced. Also how much
    /// may queue for one peer.
    pub log_bytes: usize,
    /// How much log is kept at most while a seat copies the whole store. It needs the writes of that
    /// time afterwards, so up to this limit the log may grow as long as the store.
    pub catch_up_log_bytes: usize,
    /// The journal is checkpointed when it is longer than this and than half the data.
    pub journal_bytes: u64,
    /// How many frames a channel seals under one key.
    pub frames_per_key: NonZeroU64,
    /// How long a request may take before it fails. Slow links and disks stretch it.
    pub request_timeout: Duration,
    /// How long a member may be silent, or requests may stall, before a new view is due.
    pub suspect_after: Duration,
    /// How long the scrub rests after it has checked every value.
    pub scrub_pause: Duration,
}

impl Limits {
    /// How many bytes of replies make a unit, a batch or a step long enough.
    pub(crate) fn step_reply_bytes(&self) -> usize {
        (self.output_bytes / 16).max(1)
    }

    /// How much of its time a request may spend waiting for memory. One that went on with none to
    /// spare would fail the whole batch that it joined.
    pub(crate) fn wait_for_memory(&self) -> Duration {
        self.request_timeout / 2
    }
}

impl Default for Limits {
    fn default() -> Self {
        Limits {
            connections: 10_000,
            handshakes: 2048,
            client_memory_bytes: 1024 * MIB,
            lent_memory_bytes: 0,
            capacity: Capacity::UNLIMITED,
            command_bytes: 17 * MIB,
            unit_bytes: MIB,
            output_bytes: 64 * MIB,
            pending_bytes: 8 * MIB,
            kept_reply_bytes: 4 * MIB,
            message_bytes: 256 * KIB,
            window_bytes: 4 * MIB,
            log_bytes: 64 * MIB,
            catch_up_log_bytes: 256 * MIB,
            journal_bytes: 64 << 20,
            frames_per_key: Sender::FRAMES_PER_KEY,
            request_timeout: Duration::from_secs(4),
            suspect_after: Duration::from_secs(1),
            scrub_pause: Duration::from_secs(60),
        }
    }
}
