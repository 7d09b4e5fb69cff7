//! A client's identity, and the authority that it trusts.

use std::{fmt, path::Path, sync::Arc};

use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{
        CertificateDer, PrivateKeyDer,
        pem::{self, PemObject},
    },
};
use tokio_rustls::TlsConnector;

use crate::Error;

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
        let [ca_path, cert_path, key_path] =
            ["ca.pem", "cert.pem", "key.pem"].map(|name| dir.join(name));

        let mut roots = RootCertStore::empty();
        for authority in read_certificates(&ca_path)? {
            roots
                .add(authority)
                .map_err(|_| unusable(&ca_path, "its certificate is damaged"))?;
        }
        let chain = read_certificates(&cert_path)?;
        let key = PrivateKeyDer::from_pem_file(&key_path)
            .map_err(|cause| unreadable(&key_path, "private key", cause))?;

        // Deprecated for its lack of post-quantum key exchange, but ring is what replicas use.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])
            .expect("ring supports TLS 1.3")
            .with_root_certificates(roots)
            .with_client_auth_cert(chain, key)
            .map_err(|cause| match cause {
                rustls::Error::InvalidCertificate(_) => {
                    unusable(&cert_path, "its certificate is damaged or not X.509 v3")
                }
                rustls::Error::InconsistentKeys(_) => {
                    unusable(&key_path, "it is not the key of cert.pem")
                }
                other => unusable(&key_path, other),
            })?;
        Ok(Self {
            config: Arc::new(config),
        })
    }

    pub(crate) fn connector(&self) -> TlsConnector {
        TlsConnector::from(self.config.clone())
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    CertificateDer::pem_file_iter(path)
        .and_then(|items| items.collect::<Result<Vec<_>, _>>())
        .and_then(|found| match found.is_empty() {
            true => Err(pem::Error::NoItemsFound),
            false => Ok(found),
        })
        .map_err(|cause| unreadable(path, "certificate", cause))
}

fn unreadable(path: &Path, wanted: &str, cause: pem::Error) -> Error {
    match cause {
        pem::Error::Io(cause) => unusable(path, cause),
        // The parser's own message may quote the file, which may be a secret.
        _ => unusable(path, format_args!("it holds no {wanted} in PEM form")),
    }
}

fn unusable(path: &Path, reason: impl fmt::Display) -> Error {
    Error::Credentials {
        path: path.to_owned(),
        reason: reason.to_string(),
    }
}
