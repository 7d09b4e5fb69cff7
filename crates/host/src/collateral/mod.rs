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

pub use keeper::{Keeper, keep, unix_time};
use recipe_attestation::{Collateral, EvidenceError, Tee};
pub use source::Source;

/// Many times the size of any real quote or collateral.
const MAX_BYTES: u64 = 1 << 20;

/// Usable collateral could not be had.
#[derive(Debug, thiserror::Error)]
pub enum CollateralError {
    /// The machine gave no quote, or the collateral does not verify with it.
    #[error(transparent)]
    Evidence(#[from] EvidenceError),
    /// Any other reason.
    #[error("{0}")]
    Other(String),
}

/// Asks `source` for the collateral that goes with `quote`. It is not verified.
pub fn fetch(tee: Tee, quote: &[u8], source: &Source) -> Result<Collateral, CollateralError> {
    match tee {
        Tee::Sgx | Tee::Tdx => intel::fetch(tee, quote, source),
        Tee::Snp => amd::fetch(quote, source),
    }
}

/// Reads a quote's or collateral's file, and refuses one that is far too large to be either.
pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut contents = Vec::new();
    if File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut contents)? as u64 > MAX_BYTES {
        return Err(io::Error::other(format!("it has over {MAX_BYTES} bytes")));
    }
    Ok(contents)
}
