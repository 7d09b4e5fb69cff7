//! Putting a refused certificate into words.

use std::io;

use rustls::{AlertDescription as Alert, CertificateError as Flaw, Error};

/// The cause and the next step, if TLS with `address` failed over either side's certificate.
pub(crate) fn explain(address: &str, failure: &io::Error) -> Option<String> {
    Some(match failure.get_ref()?.downcast_ref::<Error>()? {
        Error::AlertReceived(Alert::CertificateExpired) => format!(
            "the client certificate has expired, or is not valid yet, by the date at {address}; \
             have the owner run `recipe client renew`, and copy the new files"
        ),
        Error::AlertReceived(Alert::CertificateRequired) => {
            format!(
                "the client certificate did not suit {address}; copy the cluster's client directory again"
            )
        }
        Error::AlertReceived(
            Alert::UnknownCA
            | Alert::BadCertificate
            | Alert::DecryptError
            | Alert::CertificateUnknown
            | Alert::UnsupportedCertificate,
        ) => format!(
            "the client certificate is not from the cluster at {address}; \
             use that cluster's client directory"
        ),
        Error::InvalidCertificate(Flaw::UnknownIssuer) => format!(
            "the certificate of {address} is not from the authority in ca.pem, which is another \
             cluster's or out of date; use that cluster's latest client directory"
        ),
        Error::InvalidCertificate(flaw) => format!(
            "the certificate of {address} is refused: {flaw}; \
             check ca.pem, the host's name and this machine's date"
        ),
        _ => return None,
    })
}
