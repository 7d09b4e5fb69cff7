//! A client's identity, and the authority that it trusts.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    ClientConfig, RootCertStore,
    crypto::{CryptoProvider, ring::kx_group},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsConnector;

use crate::Error;

const FILES: [&str; 3] = ["ca.pem", "cert.pem", "key.pem"];

/// What a client needs for mutual TLS 1.3. Clones are cheap.
#[derive(Clone)]
pub struct Credentials {
    config: Arc<ClientConfig>,
}

impl Credentials {
    /// Reads `ca.pem`, `cert.pem` and `key.pem` from `dir`.
    ///
    /// Only servers certified by `ca.pem` are trusted; the system's authorities are not.
    pub fn load(dir: &Path) -> Result<Self, Error> {
        let paths = FILES.map(|name| dir.join(name));
        let [ca, cert, key] =
            paths.each_ref().map(|path| std::fs::read(path).map_err(|cause| unusable(path, cause)));
        Self::parse([&ca?, &cert?, &key?], &paths)
    }

    /// Like [`load`](Self::load), from the contents of the three files.
    pub fn from_pem(ca: &[u8], cert: &[u8], key: &[u8]) -> Result<Self, Error> {
        Self::parse([ca, cert, key], &FILES.map(PathBuf::from))
    }

    fn parse(pems: [&[u8]; 3], paths: &[PathBuf; 3]) -> Result<Self, Error> {
        // The parser would pass over a block that follows a byte order mark.
        let [ca, cert, key] =
            pems.map(|pem| pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem));
        let [ca_path, cert_path, key_path] = paths;
        let mut roots = RootCertStore::empty();
        for authority in certificates(ca, ca_path)? {
            roots.add(authority).map_err(|_| unusable(ca_path, "its certificate is damaged"))?;
        }
        let chain = certificates(cert, cert_path)?;
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| lacks(key_path, "private key"))?;

        // Deprecated for its lack of post-quantum key exchange, but ring is what replicas use.
        #[allow(deprecated)]
        let defaults = rustls::crypto::ring::default_provider();
        // The default order starts with P-384, which costs milliseconds a handshake.
        let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1];
        let provider = Arc::new(CryptoProvider { kx_groups, ..defaults });
        let config = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])
            .expect("ring supports TLS 1.3")
            .with_root_certificates(roots)
            .with_client_auth_cert(chain, key)
            .map_err(|cause| match cause {
                rustls::Error::InvalidCertificate(_) => {
                    unusable(cert_path, "its certificate is damaged or not X.509 v3")
                }
                rustls::Error::InconsistentKeys(_) => {
                    unusable(key_path, "it is not the key of cert.pem")
                }
                other => unusable(key_path, other),
            })?;
        Ok(Self { config: Arc::new(config) })
    }

    /// The settings for a TLS connection that is not made through this crate.
    pub fn tls_config(&self) -> Arc<ClientConfig> {
        self.config.clone()
    }

    /// The same identity, for a server that insists on hearing `protocol` named in the handshake.
    pub fn with_alpn(&self, protocol: &[u8]) -> Self {
        let mut config = ClientConfig::clone(&self.config);
        config.alpn_protocols = vec![protocol.to_vec()];
        Self { config: Arc::new(config) }
    }

    pub(crate) fn connector(&self) -> TlsConnector {
        TlsConnector::from(self.tls_config())
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

fn certificates(pem: &[u8], path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| lacks(path, "certificate"))
}

/// The parser's own message may quote the file, which may be a secret.
fn lacks(path: &Path, wanted: &str) -> Error {
    unusable(path, format_args!("it holds no {wanted} in PEM form"))
}

fn unusable(path: &Path, reason: impl fmt::Display) -> Error {
    Error::Credentials { path: path.to_owned(), reason: reason.to_string() }
}
