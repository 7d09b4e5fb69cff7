//! What replicas and the owner say to each other, inside sealed frames.

use recipe_attestation::{Incarnation, SignedCharter};
use recipe_core::lease::Grant;
use recipe_core::{Batch, Index, Position, ViewId};
use serde::{Deserialize, Serialize};

use crate::secrets::Entrusted;
use crate::views::{Gathering, Report, View};

/// Orders charters. Two copies of the owner's directory may each sign the same version: the one
/// that a view announces wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Edition {
    pub version: u64,
    pub is_announced: bool,
}

/// A message on the control lane. That lane may lose messages, so each of these is repeated for as
/// long as it matters, and is harmless when it comes twice.
#[derive(Serialize, Deserialize)]
pub(crate) enum Control {
    /// From the owner, and from a replica that cannot report yet.
    Starting {
        edition: Edition,
        needs_secrets: bool,
    },
    /// From a member that lacks the secrets of the latest rotation.
    WantSecrets,
    Secrets(Box<Entrusted>),
    Charter {
        charter: Box<SignedCharter>,
        is_announced: bool,
    },
    Report(Edition, Box<Report>),
    AskLease {
        view: ViewId,
        round: u64,
    },
    GrantLease {
        view: ViewId,
        round: u64,
        grant: Grant,
    },
    /// From the owner: leave all earlier generations for good.
    Halt {
        generation: u64,
    },
    /// From the owner: `source` has the highest log, and is to end it with the halted seats' records.
    /// No other replica may, even on the same seat.
    HandOver {
        generation: u64,
        source: Incarnation,
        gathering: Gathering,
    },
    /// From the owner: the first view of a generation.
    Begin(View),
}

/// A message on the bulk lane.
#[derive(Serialize, Deserialize)]
pub(crate) enum Bulk<'a> {
    /// Asks for what leads from `applied` to `target`, or else to the latest committed entry.
    Fetch {
        id: u64,
        applied: Position,
        target: Option<Position>,
    },
    /// Asks for the whole state, if it is applied at least up to `index` and to `position`.
    Copy {
        id: u64,
        index: Index,
        position: Position,
    },
    /// Asks where the log ends, and for the records after this position.
    Gather {
        id: u64,
        after: Position,
    },
    /// From a voter that is not active: a batch for the protocol.
    Relay {
        view: ViewId,
        batch: Batch,
    },
    Part {
        id: u64,
        #[serde(with = "serde_bytes")]
        part: &'a [u8],
    },
    Unavailable {
        id: u64,
    },
}

pub(crate) fn encode_into(value: &impl Serialize, out: &mut Vec<u8>) {
    postcard::to_extend(value, out).expect("plain data encodes, and memory takes it");
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_into(value, &mut bytes);
    bytes
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    postcard::from_bytes(bytes).ok()
}
