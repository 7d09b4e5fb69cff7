//! Every parser's check, for libFuzzer and for the property tests in `tests/parsers`.
//!
//! Those that need only public items are here, and the others are beside their parsers.

mod evidence;
mod frames;
mod pattern;
mod service;

use recipe_attestation::fuzzing as attestation;
use recipe_core::fuzzing::Target;
use recipe_replica::fuzzing as replica;
use recipe_transport::fuzzing as transport;

pub const TARGETS: [Target; 22] = [
    replica::RESP,
    replica::DIALOGUE,
    service::SERVICE,
    pattern::PATTERN,
    recipe_client::fuzzing::REPLIES,
    transport::STREAM,
    transport::DATAGRAMS,
    frames::FRAMES,
    replica::PIECES,
    replica::LANE,
    replica::MESSAGES,
    replica::LINKS,
    attestation::HANDSHAKE,
    attestation::PROOF,
    attestation::CHARTER,
    evidence::EVIDENCE,
    replica::FILES,
    replica::JOURNAL,
    replica::PAGES,
    replica::BACKUP_FILE,
    replica::BACKUP_PARTS,
    replica::STORED,
];

/// Runs a check, and fails it if its memory followed what the input claims and not what it holds.
pub fn run(target: &Target, input: &[u8]) -> bool {
    let mut is_accepted = false;
    let peak_bytes = allocation_counter::measure(|| is_accepted = (target.check)(input)).bytes_max;
    assert!(peak_bytes <= (1 << 20) + 128 * input.len() as u64, "it took {peak_bytes} bytes");
    is_accepted
}
