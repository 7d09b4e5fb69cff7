//! The `[policy]` table, which shows what the owner has signed.

use std::collections::{BTreeMap, BTreeSet};

use recipe_attestation::{Platform, Policy};
use serde::Deserialize;
use toml::Spanned;

use super::{Result, Source};

/// A policy as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PolicyTable {
    measurements: Vec<Spanned<String>>,
    accepted_advisories: BTreeSet<String>,
    minimum_tcb: BTreeMap<String, Spanned<u32>>,
    date_floor: u64,
    dangerous_allow_debug: bool,
    dangerous_root: Option<Spanned<String>>,
}

impl PolicyTable {
    pub(super) fn read(&self, source: &Source, platform: &dyn Platform) -> Result<Policy> {
        let mut policy = Policy {
            accepted_advisories: self.accepted_advisories.clone(),
            date_floor: self.date_floor,
            dangerous_allow_debug: self.dangerous_allow_debug,
            ..Policy::default()
        };
        // It is checked as it grows, so that a refusal has a line.
        let check = |policy: &Policy| platform.check_policy(policy).map_err(|it| it.to_string());
        for measurement in &self.measurements {
            source.value(measurement, |text| {
                policy.measurements.insert(text.parse().map_err(|it| format!("{it}; correct it"))?);
                check(&policy)
            })?;
        }
        for (part, least) in &self.minimum_tcb {
            source.value(least, |&least| {
                policy.minimum_tcb.insert(part.clone(), least);
                check(&policy)
            })?;
        }
        if let Some(root) = &self.dangerous_root {
            let problem = "dangerous_root is not a SHA-256 in hexadecimal; correct it";
            let read = |text: &String| hex::FromHex::from_hex(text).map_err(|_| problem);
            policy.dangerous_root = Some(source.value(root, read)?);
        }
        Ok(policy)
    }
}
