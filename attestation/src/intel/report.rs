//! What an SGX or TDX quote claims.

use std::mem::offset_of;

use dcap_qvl::quote::{Quote, TDReport10};
use ring::digest::{SHA384, digest};
use sgx_types::{
    SGX_FLAGS_DEBUG, SGX_FLAGS_MODE64BIT, SGX_HASH_SIZE, sgx_quote_t, sgx_report_body_t,
};

use crate::findings::Claims;
use crate::{EvidenceError, Measurement, Tee};

/// A TD's DEBUG attribute, and the three that let its host profile it.
const TD_UNDER_DEBUG: u8 = 0b0111_0001;

pub fn parse(tee: Tee, quote: &[u8]) -> Result<Quote, EvidenceError> {
    let quote =
        Quote::parse(quote).map_err(|error| EvidenceError::malformed("the quote", error))?;
    let is_right = match tee {
        // Later versions put the report elsewhere.
        Tee::Sgx => quote.header.is_sgx() && quote.header.version == 3,
        _ => !quote.header.is_sgx() && !quote.report.is_sgx(),
    };
    if is_right { Ok(quote) } else { Err(EvidenceError::WrongPlatform(tee.as_str())) }
}

pub fn claims(tee: Tee, quote: &[u8]) -> Result<Claims, EvidenceError> {
    if let Some(domain) = parse(tee, quote)?.report.as_td10() {
        return Ok(domain_claims(domain));
    }
    let enclave: [u8; SGX_HASH_SIZE] = field(quote, offset_of!(sgx_report_body_t, mr_enclave))?;
    Ok(Claims {
        measurement: Measurement(enclave.to_vec()),
        registers: vec![("mrenclave", enclave.to_vec())],
        report_data: field(quote, offset_of!(sgx_report_body_t, report_data))?,
        debug: enclave_flags(quote)? & SGX_FLAGS_DEBUG != 0,
    })
}

/// MRENCLAVE leaves out the mode, and the same bytes are another program in 32 bits. A TD's
/// settings are checked by `dcap-qvl`.
pub fn check_settings(tee: Tee, quote: &[u8]) -> Result<(), EvidenceError> {
    if tee == Tee::Sgx && enclave_flags(quote)? & SGX_FLAGS_MODE64BIT == 0 {
        return Err(EvidenceError::UnsafeSetting("the enclave is not in 64-bit mode"));
    }
    Ok(())
}

/// MRTD is the firmware alone. The RTMRs hold what it booted, and MRCONFIGID what a confidential
/// container runtime may start.
fn domain_claims(report: &TDReport10) -> Claims {
    let names = ["mrtd", "rtmr0", "rtmr1", "rtmr2", "rtmr3", "mrconfigid"];
    let TDReport10 { mr_td, rt_mr0, rt_mr1, rt_mr2, rt_mr3, mr_config_id, .. } = *report;
    let values = [mr_td, rt_mr0, rt_mr1, rt_mr2, rt_mr3, mr_config_id];
    let booted = digest(&SHA384, values[1..].as_flattened());
    Claims {
        measurement: Measurement([&mr_td, booted.as_ref()].concat()),
        registers: names.into_iter().zip(values.map(Vec::from)).collect(),
        report_data: report.report_data,
        debug: report.td_attributes[0] & TD_UNDER_DEBUG != 0,
    }
}

fn enclave_flags(quote: &[u8]) -> Result<u64, EvidenceError> {
    field(quote, offset_of!(sgx_report_body_t, attributes.flags)).map(u64::from_le_bytes)
}

/// A field of an SGX quote's report. Version 3's header is as long as `sgx_quote_t`'s.
fn field<const N: usize>(quote: &[u8], offset: usize) -> Result<[u8; N], EvidenceError> {
    let rest = quote.get(offset_of!(sgx_quote_t, report_body) + offset..);
    let field = rest.and_then(|rest| rest.first_chunk().copied());
    field.ok_or_else(|| EvidenceError::malformed("the quote", "it is too short"))
}
