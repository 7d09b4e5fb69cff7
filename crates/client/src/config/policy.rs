//! The `[policy]` table, which shows what the owner has signed.

use std::collections::{BTreeMap, BTreeSet};

use recipe_attestation::Policy;
use serde::Deserialize;

/// A policy as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PolicyTable {
    measurements: Vec<String>,
    accepted_advisories: BTreeSet<String>,
    minimum_tcb: BTreeMap<String, u32>,
    date_floor: u64,
    dangerous_allow_debug: bool,
    dangerous_root: Option<String>,
}

impl PolicyTable {
    pub(super) fn parse(&self) -> Result<Policy, String> {
        let measurements = self.measurements.iter().map(|text| text.parse());
        let root = self.dangerous_root.as_ref().map(hex::FromHex::from_hex).transpose();
        Ok(Policy {
            measurements: measurements.collect::<Result<_, _>>()?,
            minimum_tcb: self.minimum_tcb.clone(),
            accepted_advisories: self.accepted_advisories.clone(),
            date_floor: self.date_floor,
            dangerous_allow_debug: self.dangerous_allow_debug,
            dangerous_root: root.ok().ok_or("dangerous_root is not a SHA-256 in hexadecimal")?,
        })
    }
}
