//! Mutual TLS 1.3, ended inside the replica.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rcgen::ExtendedKeyUsagePurpose::ServerAuth;
use recipe_attestation::{Binding, ClusterId, PublicKey, server_binding};
use recipe_core::Entropy;
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::{cipher_suite, kx_group};
use rustls::pki_types::{PrivatePkcs8KeyDer, UnixTime};
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::time_provider::TimeProvider;
use rustls::{RootCertStore, ServerConfig};

use crate::Failure;
use crate::certificates::{DAY, Validity};
use crate::secrets::Secrets;

const CERTIFICATE_DAYS: u32 = 90;
/// Leaves two thirds of a certificate's life for noticing that renewal fails.
const RENEW_AFTER_DAYS: u32 = 30;

/// The date that the host last gave, in seconds since 1970.
#[derive(Debug, Default)]
pub(super) struct HostDate(AtomicU64);

impl HostDate {
    pub fn set(&self, unix: Duration) {
        self.0.store(unix.as_secs(), Relaxed);
    }

    pub fn get(&self) -> Duration {
        Duration::from_secs(self.0.load(Relaxed))
    }
}

impl TimeProvider for HostDate {
    fn current_time(&self) -> Option<UnixTime> {
        Some(UnixTime::since_unix_epoch(self.get()))
    }
}

/// A certificate that this incarnation has issued itself, for a key that never leaves it.
pub(super) struct Identity {
    pub secrets: Secrets,
    pub config: Arc<ServerConfig>,
    /// In DER.
    pub certificate: Vec<u8>,
    pub validity: Validity,
    issued_at: Duration,
}

impl Identity {
    pub fn issue(
        secrets: Secrets,
        names: &[String],
        date: &Arc<HostDate>,
        entropy: &mut Entropy,
    ) -> Result<Self, Failure> {
        let (issued_at, validity) = (date.get(), Validity::of(CERTIFICATE_DAYS, date.get()));
        let (config, certificate) =
            configure(&secrets, names.into(), validity, date.clone(), entropy)
                .map_err(|error| Failure::Certificate(error.to_string()))?;
        Ok(Identity { secrets, config: config.into(), certificate, validity, issued_at })
    }

    pub fn binding(&self, (cluster, owner): (ClusterId, PublicKey)) -> Binding {
        server_binding(cluster, owner, &self.certificate)
    }

    /// It is also due after the clock was put back, or it would not be valid yet.
    pub fn is_due(&self, today: Duration) -> bool {
        today.saturating_sub(self.issued_at) >= DAY * RENEW_AFTER_DAYS
            || self.issued_at.saturating_sub(today) >= DAY / 2
    }
}

fn configure(
    secrets: &Secrets,
    names: Vec<String>,
    validity: Validity,
    date: Arc<HostDate>,
    entropy: &mut Entropy,
) -> Result<(ServerConfig, Vec<u8>), Box<dyn Error>> {
    // rustls steers users to a provider with post-quantum key exchange, which ring lacks.
    #[allow(deprecated)]
    let defaults = rustls::crypto::ring::default_provider();
    let cipher_suites = vec![
        cipher_suite::TLS13_AES_128_GCM_SHA256,
        cipher_suite::TLS13_AES_256_GCM_SHA384,
        cipher_suite::TLS13_CHACHA20_POLY1305_SHA256,
    ];
    // The default order starts with P-384, which costs milliseconds a handshake.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    let provider = Arc::new(CryptoProvider { cipher_suites, kx_groups, ..defaults });

    let mut roots = RootCertStore::empty();
    roots.add(secrets.client_root.clone().into())?;
    let verifier =
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?;
    let (certificate, key) =
        secrets.server_authority.issue("Recipe replica", names, ServerAuth, validity, entropy)?;
    let mut config = ServerConfig::builder_with_details(provider, date)
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_client_cert_verifier(verifier)
        .with_single_cert(vec![certificate.der().clone()], PrivatePkcs8KeyDer::from(key).into())?;
    config.ignore_client_order = true;
    // Every connection shows its certificate afresh.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok((config, certificate.der().to_vec()))
}
