//! Fetching a machine's collateral from its vendor, and keeping it fresh.
//!
//! None of this is trusted: whoever gets the evidence verifies the collateral in it.

mod amd;
mod intel;
mod keeper;
mod schedule;
mod source;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub use keeper::{Keeper, keep};
use recipe_attestation::{Binding, Collateral, EvidenceError, Findings, Policy, Tee};
pub use source::Source;

pub use crate::clock::unix_time;

/// Many times the size of any real quote or collateral.
const MAX_BYTES: u64 = 1 << 20;

/// No handshake's hash gives this, so a quote for it is good for nothing but a trial.
pub(crate) const UNBOUND: Binding = [0; 64];

/// Usable collateral could not be had.
#[derive(Debug, thiserror::Error)]
pub enum CollateralError {
    /// The quote does not verify with the collateral.
    #[error("{0}")]
    Refused(EvidenceError),
    /// The machine gave no quote, or something could not be parsed.
    #[error(transparent)]
    Evidence(#[from] EvidenceError),
    /// Any other reason.
    #[error("{0}")]
    Other(String),
}

/// Asks `source` for the collateral that goes with `quote`, and [examines](Tee::examine) the two.
pub fn fetch(
    tee: Tee,
    quote: &[u8],
    source: &Source,
    policy: &Policy,
) -> Result<(Collateral, Findings), CollateralError> {
    let examine = |collateral| match tee.examine(quote, &collateral, policy, unix_time()) {
        Ok(found) => Ok((collateral, found)),
        Err(reason) => Err(CollateralError::Refused(reason)),
    };
    match tee {
        Tee::Sgx | Tee::Tdx => examine(intel::fetch(tee, quote, source)?),
        Tee::Snp => amd::fetch(quote, source, examine),
    }
}

/// Reads a quote's or collateral's file without any byte order mark, and refuses one that is far too
/// large to be either.
pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut contents = Vec::new();
    if File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut contents)? as u64 > MAX_BYTES {
        return Err(io::Error::other(format!("it has over {MAX_BYTES} bytes")));
    }
    Ok(contents.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&contents).to_vec())
}
