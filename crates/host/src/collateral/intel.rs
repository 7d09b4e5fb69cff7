//! Version 4 of the API that Intel's PCS and a PCCS share.

use recipe_attestation::intel::{self, Order};
use recipe_attestation::{Collateral, Tee};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::source::{Answer, get};
use super::{CollateralError, Source};

const PCS: &str = "https://api.trustedservices.intel.com";
/// The PCS does not serve the root's revocation list.
const ROOT_LIST: &str = "https://certificates.trustedservices.intel.com/IntelSGXRootCA.der";

#[derive(Deserialize)]
struct Signed<'a> {
    /// The signature covers these very bytes.
    #[serde(borrow, rename = "tcbInfo", alias = "enclaveIdentity")]
    document: &'a RawValue,
    signature: &'a str,
}

pub fn fetch(tee: Tee, quote: &[u8], source: &Source) -> Result<Collateral, CollateralError> {
    // A PCCS is often named with this path.
    let base = source.base(PCS)?.trim_end_matches("/sgx/certification/v4");
    let Order { fmspc, authority } = Order::of(tee, quote)?;
    let ask = |tee: Tee, path: &str| get(format!("{base}/{tee}/certification/v4/{path}"));

    let list = ask(Tee::Sgx, &format!("pckcrl?ca={authority}&encoding=der"))?;
    let info = ask(tee, &format!("tcb?fmspc={fmspc}"))?;
    let identity = ask(tee, "qe/identity")?;
    let root_list = if base == PCS { get(ROOT_LIST.into()) } else { ask(Tee::Sgx, "rootcacrl") }?;
    let (tcb_info, tcb_info_signature) = signed(&info)?;
    let (qe_identity, qe_identity_signature) = signed(&identity)?;
    Ok(Collateral::Intel(Box::new(intel::Collateral {
        pck_crl_issuer_chain: list.header(&["SGX-PCK-CRL-Issuer-Chain"])?,
        root_ca_crl: der(root_list),
        pck_crl: der(list),
        tcb_info_issuer_chain: info
            .header(&["TCB-Info-Issuer-Chain", "SGX-TCB-Info-Issuer-Chain"])?,
        tcb_info,
        tcb_info_signature,
        qe_identity_issuer_chain: identity.header(&["SGX-Enclave-Identity-Issuer-Chain"])?,
        qe_identity,
        qe_identity_signature,
        pck_certificate_chain: None,
    })))
}

fn signed(answer: &Answer) -> Result<(String, Vec<u8>), CollateralError> {
    let Signed { document, signature } =
        serde_json::from_slice(&answer.body).map_err(|error| answer.bad(error))?;
    Ok((document.get().to_owned(), hex::decode(signature).map_err(|error| answer.bad(error))?))
}

/// A PCCS may send a list in hexadecimal.
fn der(answer: Answer) -> Vec<u8> {
    hex::decode(answer.body.trim_ascii()).unwrap_or(answer.body)
}
