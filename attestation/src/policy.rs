//! What evidence has to show.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{EvidenceError, Measurement};

/// The owner's demands on evidence, for every platform. The default allows no build yet.
///
/// It is stored in charters, so its encoding never changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// The builds that may be replicas.
    pub measurements: BTreeSet<Measurement>,
    /// The lowest accepted security version of each named part of the platform. An entry replaces
    /// the part's default, even with a lower one.
    pub minimum_tcb: BTreeMap<String, u32>,
    /// Vendor advisories that do not count against a platform, such as `INTEL-SA-00615`.
    pub accepted_advisories: BTreeSet<String>,
    /// A Unix time that has passed. A clock that says less is taken to say this.
    pub date_floor: u64,
    /// Accepts a TEE in debug mode, whose memory its host can read.
    pub dangerous_allow_debug: bool,
    /// The SHA-256 of a root certificate to trust in place of the vendor's.
    pub dangerous_root: Option<[u8; 32]>,
}

impl Policy {
    /// Refuses a root certificate other than the one in force. `vendors` is a SHA-256 in hex.
    pub(crate) fn check_root(&self, root: &[u8], vendors: &str) -> Result<(), EvidenceError> {
        let found = hex::encode(ring::digest::digest(&ring::digest::SHA256, root));
        let trusted = self.dangerous_root.map_or_else(|| vendors.to_owned(), hex::encode);
        if found == trusted { Ok(()) } else { Err(EvidenceError::UntrustedRoot(found)) }
    }
}

/// What accepted evidence showed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Appraisal {
    /// The build, on a platform that measures it.
    pub measurement: Option<Measurement>,
    /// The Unix time at which the first of its certificates and collateral expires.
    pub expires_at: Option<u64>,
    /// The Unix time at which the last of them was issued.
    pub issued_at: Option<u64>,
    /// The verdict on the firmware, in Intel's words, such as `UpToDate`.
    pub tcb_status: Option<String>,
    /// The advisories that apply to the firmware.
    pub advisories: BTreeSet<String>,
    /// The security version of each part that [`Policy::minimum_tcb`] can name.
    pub tcb: BTreeMap<String, u32>,
}
