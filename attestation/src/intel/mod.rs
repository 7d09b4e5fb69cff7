//! Intel SGX and TDX. `dcap-qvl` checks the signatures and finds the firmware's level.

mod report;
mod tcb;

/// Intel's collateral for one platform.
pub use dcap_qvl::QuoteCollateralV3 as Collateral;
use dcap_qvl::QuotePolicy;
use dcap_qvl::quote::Quote;
use dcap_qvl::verify::QuoteVerifier;
use dcap_qvl::{QeIdentity, TcbInfo};
pub(crate) use report::claims;
pub(crate) use tcb::part_names;

use crate::error::printable;
use crate::validity::{Validity, parse_date};
use crate::{EvidenceError, Findings, Policy, Tee, certificate};

/// The SHA-256 of the Intel SGX Root CA, which also stands behind TDX.
const ROOT: &str = "44a0196b2b99f889b8e149e95b807a350e7424964399e885a7cbb8ccfab674d3";

/// What to ask Intel's service for, to get a quote's collateral.
pub struct Order {
    /// The platform's family, in hexadecimal.
    pub fmspc: String,
    /// Who issued its certificate: `processor` or `platform`.
    pub authority: &'static str,
}

impl Order {
    /// Reads it from the certificate in `quote`.
    pub fn of(tee: Tee, quote: &[u8]) -> Result<Self, EvidenceError> {
        let quote = report::parse(tee, quote)?;
        let lacking = |error| {
            let what = "the quote has no PCK certificate, so set up the host's quote provider";
            EvidenceError::malformed(what, error)
        };
        Ok(Order {
            fmspc: hex::encode_upper(dcap_qvl::intel::quote_fmspc(&quote).map_err(lacking)?),
            authority: dcap_qvl::intel::quote_ca(&quote).map_err(lacking)?.as_id_str(),
        })
    }
}

pub(crate) fn examine(
    tee: Tee,
    quote: &[u8],
    collateral: &Collateral,
    policy: &Policy,
    now: u64,
) -> Result<Findings, EvidenceError> {
    let parsed = report::parse(tee, quote)?;
    let root = certificate::parse_pem(collateral.tcb_info_issuer_chain.as_bytes())?.pop();
    let root = root.ok_or_else(|| EvidenceError::malformed("its collateral", "it has no root"))?;
    policy.check_root(root.contents(), ROOT)?;

    let info: TcbInfo = serde_json::from_str(&collateral.tcb_info)
        .map_err(|error| EvidenceError::malformed("its TCB info", error))?;
    let validity = validity(&parsed, collateral, &info)?;
    let moment = validity.check(now)?;
    // Debug mode and the TCB's status are for our own policy to judge.
    let verified = QuoteVerifier::new(root.into_contents())
        .allow_debug(true)
        .verify_with_policy(quote, collateral, moment, &QuotePolicy::claims_only(moment))
        .map_err(|error| refusal(&format!("{error:#}")))?;
    report::check_settings(tee, quote)?;
    Ok(Findings {
        claims: claims(tee, quote)?,
        tcb: tcb::appraise(tee, &verified, &info, validity),
    })
}

/// The dates of everything that is about to be verified, so that a refusal can name the culprit.
fn validity(
    quote: &Quote,
    collateral: &Collateral,
    info: &TcbInfo,
) -> Result<Validity, EvidenceError> {
    let mut validity = Validity::ALWAYS;
    let identity: QeIdentity = serde_json::from_str(&collateral.qe_identity)
        .map_err(|error| EvidenceError::malformed("its QE identity", error))?;
    for (what, start, end) in [
        ("TCB info", &info.issue_date, &info.next_update),
        ("QE identity", &identity.issue_date, &identity.next_update),
    ] {
        validity.narrow(what, (parse_date(start)?, parse_date(end)?));
    }
    for (what, list) in [
        ("root revocation list", &collateral.root_ca_crl),
        ("PCK revocation list", &collateral.pck_crl),
    ] {
        validity.narrow(what, certificate::list_dates(&certificate::parse_list(list)?)?);
    }
    let pck_chain = match &collateral.pck_certificate_chain {
        Some(chain) => chain.as_bytes(),
        None => {
            quote.raw_cert_chain().map_err(|error| EvidenceError::malformed("the quote", error))?
        }
    };
    for (what, chain) in [
        ("PCK certificate chain", pck_chain),
        ("TCB info's certificate chain", collateral.tcb_info_issuer_chain.as_bytes()),
        ("QE identity's certificate chain", collateral.qe_identity_issuer_chain.as_bytes()),
    ] {
        for link in certificate::parse_pem(chain)? {
            validity.narrow(what, certificate::dates(&certificate::parse(link.contents())?));
        }
    }
    Ok(validity)
}

/// Names one of `dcap-qvl`'s errors, which are only text. Whatever the text, it is a refusal.
fn refusal(text: &str) -> EvidenceError {
    use EvidenceError::{NotAuthentic, RevokedCertificate, RevokedTcb, UnknownTcb, UnsafeSetting};
    let known = [
        ("CertRevoked", RevokedCertificate),
        ("TCB status is invalid: Revoked", RevokedTcb),
        ("No matching TCB level", UnknownTcb),
        ("is below minimum required", UnknownTcb),
        ("TD migration is enabled", UnsafeSetting("it can be migrated")),
        ("Invalid MR service TD", UnsafeSetting("it is bound to a service TD")),
        ("SERVTD_EXT is enabled", UnsafeSetting("it is bound to a service TD")),
        ("SEPT_VE_DISABLE", UnsafeSetting("SEPT_VE_DISABLE is off")),
        ("Reserved bits in TD attributes", UnsafeSetting("it has unknown attributes")),
    ];
    let found = known.into_iter().find(|(sign, _)| text.contains(sign));
    found.map_or_else(|| NotAuthentic(printable(text)), |(_, error)| error)
}
