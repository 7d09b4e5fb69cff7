//! Reading X.509 certificates and revocation lists.

use x509_cert::Certificate;
use x509_cert::crl::CertificateList;
use x509_cert::der::{AnyRef, Decode, Reader, SliceReader};
use x509_cert::time::Time;

use crate::EvidenceError;

pub const CERTIFICATE_TAG: &str = "CERTIFICATE";

pub fn parse(der: &[u8]) -> Result<Certificate, EvidenceError> {
    Certificate::from_der(der).map_err(|error| EvidenceError::malformed("a certificate", error))
}

pub fn parse_list(der: &[u8]) -> Result<CertificateList, EvidenceError> {
    CertificateList::from_der(der)
        .map_err(|error| EvidenceError::malformed("a revocation list", error))
}

pub fn parse_pem(text: &[u8]) -> Result<Vec<pem::Pem>, EvidenceError> {
    pem::parse_many(text).map_err(|error| EvidenceError::malformed("PEM", error))
}

pub fn dates(certificate: &Certificate) -> (u64, u64) {
    let validity = certificate.tbs_certificate().validity();
    (seconds(validity.not_before), seconds(validity.not_after))
}

/// A list that never expired would hide every later revocation, so that is refused.
pub fn list_dates(list: &CertificateList) -> Result<(u64, u64), EvidenceError> {
    let list = &list.tbs_cert_list;
    let undated = || EvidenceError::malformed("a revocation list", "it has no next update");
    Ok((seconds(list.this_update), seconds(list.next_update.ok_or_else(undated)?)))
}

pub fn common_name(certificate: &Certificate) -> Option<String> {
    certificate.tbs_certificate().subject().common_name().ok()?.map(String::from)
}

pub fn public_key(certificate: &Certificate) -> &[u8] {
    certificate.tbs_certificate().subject_public_key_info().subject_public_key.raw_bytes()
}

pub fn extension<'a>(certificate: &'a Certificate, oid: &str) -> Option<&'a [u8]> {
    let (oid, extensions) = (oid.parse().ok()?, certificate.tbs_certificate().extensions()?);
    let found = extensions.iter().find(|extension| extension.extn_id == oid)?;
    Some(found.extn_value.as_bytes())
}

/// The bytes of a certificate or list that its signature covers, exactly as they came.
pub fn signed_part(der: &[u8]) -> Option<&[u8]> {
    SliceReader::new(AnyRef::from_der(der).ok()?.value()).ok()?.tlv_bytes().ok()
}

fn seconds(time: Time) -> u64 {
    time.to_unix_duration().as_secs()
}
