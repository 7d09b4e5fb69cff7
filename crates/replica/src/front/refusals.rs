//! Telling the operator why clients are turned away. Anyone can fail a handshake at any rate, so each
//! of a few fixed causes is logged only now and then.

use std::collections::BTreeMap;
use std::time::Duration;

use rustls::{AlertDescription, CertificateError, Error};

const LEAST_INTERVAL: Duration = Duration::from_secs(60);

/// For each cause, when it may next be logged, and how many refusals no line has told of.
#[derive(Default)]
pub(super) struct Refusals(BTreeMap<&'static str, (Duration, u64)>);

impl Refusals {
    pub fn note(&mut self, cause: &'static str, now: Duration) {
        let (due_at, untold) = self.0.entry(cause).or_default();
        *untold += 1;
        if now >= *due_at {
            *due_at = now + LEAST_INTERVAL;
            tracing::warn!(connections = std::mem::take(untold), "refused a client: {cause}");
        }
    }
}

/// Why a handshake failed, in words that hold nothing of the client's choosing.
pub(super) fn cause_of(error: &Error) -> &'static str {
    use CertificateError::{Expired, ExpiredContext, NotValidYet, NotValidYetContext};
    match error {
        Error::NoCertificatesPresented => "it showed no certificate; give it cert.pem and key.pem",
        Error::InvalidCertificate(Expired | ExpiredContext { .. }) => {
            "its certificate has expired; the owner has to renew it"
        }
        Error::InvalidCertificate(NotValidYet | NotValidYetContext { .. }) => {
            "its certificate is not valid yet; check this machine's date"
        }
        Error::InvalidCertificate(_) => {
            "its certificate is not from this cluster; give it this cluster's client directory"
        }
        Error::AlertReceived(AlertDescription::UnknownCA) => {
            "it does not trust this cluster's authority; give it this cluster's ca.pem"
        }
        Error::AlertReceived(_) => {
            "it rejected this seat's certificate; check its ca.pem, its date and the host name that it uses"
        }
        _ => "it does not speak TLS 1.3; turn that on in the client",
    }
}
