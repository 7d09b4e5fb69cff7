//! AMD SEV-SNP, on Milan, Genoa and Turin.

mod chain;
mod collateral;
mod order;
mod processor;
mod report;

use std::collections::BTreeMap;

pub use collateral::Collateral;
pub use order::Order;
pub(crate) use processor::part_names;
pub(crate) use report::Report;
use x509_cert::Certificate;
use x509_cert::der::Decode;

use self::chain::Chain;
use self::processor::Generation;
use self::report::Signer;
use crate::certificate::{extension, public_key};
use crate::findings::{Tcb, UP_TO_DATE};
use crate::{EvidenceError, Findings, Policy};

/// The advisory for firmware that has not checked memory for aliases, as BadRAM makes them.
pub const ALIAS_ADVISORY: &str = "AMD-SB-3015";
/// Recipe's own advisory for collateral without AMD's revocation list.
pub const NO_CRL_ADVISORY: &str = "RECIPE-NO-CRL";

const CHIP_ID_OID: &str = "1.3.6.1.4.1.3704.1.4";
const CLOUD_PROVIDER_OID: &str = "1.3.6.1.4.1.3704.1.5";

pub(crate) fn examine(
    quote: &[u8],
    collateral: &Collateral,
    policy: &Policy,
    now: u64,
) -> Result<Findings, EvidenceError> {
    let report = Report::parse(quote)?;
    let Chain { generation, key, validity } = Chain::verify(collateral, policy, now)?;
    report.verify_signature(public_key(&key))?;
    check_certificate(&report, generation, &key)?;
    report.check_settings()?;

    let (mut parts, mut default_minimums) = (BTreeMap::new(), BTreeMap::new());
    for part in generation.parts() {
        let (name, minimum) = generation.rule(part, report.processor());
        parts.insert(name.clone(), report.lowest_version(part).into());
        default_minimums.insert(name, minimum.into());
    }
    // AMD gives no verdict, so the default minimums stand in for one.
    let is_old = parts.iter().any(|(name, found)| Some(found) < default_minimums.get(name));
    let lacks = [
        (ALIAS_ADVISORY, !report.has_checked_aliases()),
        (NO_CRL_ADVISORY, collateral.revocations.is_none()),
    ];
    let advisories: Vec<_> =
        lacks.iter().filter(|(_, lacks)| *lacks).map(|(id, _)| id.to_string()).collect();
    let setup = if advisories.is_empty() { UP_TO_DATE } else { "ConfigurationNeeded" };
    let tcb = Tcb {
        status: if is_old { "OutOfDate" } else { setup }.to_owned(),
        verdicts: vec![(setup.to_owned(), advisories)],
        parts,
        default_minimums,
        validity,
    };
    Ok(Findings { claims: report.claims(), tcb })
}

/// A key is derived from one TCB. Without this check, the key of broken firmware could sign a
/// report that claims newer firmware.
fn check_certificate(
    report: &Report,
    generation: Generation,
    key: &Certificate,
) -> Result<(), EvidenceError> {
    let mismatch = |what| Err(EvidenceError::CertificateMismatch(what));
    for part in generation.parts() {
        let certified = extension(key, part.oid).and_then(|der| u8::from_der(der).ok());
        if certified != Some(report.reported_version(part)) {
            return mismatch("TCB");
        }
    }
    if report.processor().is_some_and(|processor| processor.generation() != Some(generation)) {
        return mismatch("processor");
    }
    match report.signer()? {
        Signer::Chip if extension(key, CHIP_ID_OID) != Some(report.chip_id(generation)) => {
            mismatch("chip id")
        }
        Signer::Cloud if extension(key, CLOUD_PROVIDER_OID).is_none() => mismatch("kind of key"),
        _ => Ok(()),
    }
}
