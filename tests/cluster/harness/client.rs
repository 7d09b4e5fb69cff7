//! Clients that owe nothing to Recipe's own: the `redis` crate, and bare TLS.

use std::fs;
use std::io::{self, Read};
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;

use redis::{Client, ClientTlsConfig, Connection, Pipeline, RedisResult, TlsCertificates};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::{PATIENCE, wait_for};

/// A client port, and the directory with the PEM files for it.
#[derive(Clone)]
pub struct Endpoint {
    pub port: u16,
    pub credentials: PathBuf,
}

impl Endpoint {
    pub fn try_connect(&self) -> RedisResult<Connection> {
        let certificates = TlsCertificates {
            client_tls: Some(ClientTlsConfig {
                client_cert: self.pem("cert"),
                client_key: self.pem("key"),
            }),
            root_cert: Some(self.pem("ca")),
        };
        let url = format!("rediss://127.0.0.1:{}", self.port);
        let client = Client::build_with_tls(url, certificates)?;
        let connection = client.get_connection_with_timeout(PATIENCE)?;
        connection.set_read_timeout(Some(PATIENCE))?;
        connection.set_write_timeout(Some(PATIENCE))?;
        Ok(connection)
    }

    #[track_caller]
    pub fn connect(&self) -> Connection {
        self.try_connect().unwrap()
    }

    /// Runs reads, again if the replica is between views.
    #[track_caller]
    pub fn read<T: redis::FromRedisValue>(&self, reads: &Pipeline) -> T {
        wait_for("reads to succeed", || reads.query(&mut self.try_connect().ok()?).ok())
    }

    /// Bare TLS with the client's certificate.
    pub fn tls(&self) -> StreamOwned<ClientConnection, TcpStream> {
        self.tls_as(Some(self))
    }

    /// Bare TLS with the certificate of `identity`, if any.
    pub fn tls_as(&self, identity: Option<&Endpoint>) -> StreamOwned<ClientConnection, TcpStream> {
        let certificate = |pem: Vec<u8>| CertificateDer::from_pem_slice(&pem).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(certificate(self.pem("ca"))).unwrap();
        let builder = ClientConfig::builder_with_provider(tls_provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        let config = match identity {
            None => builder.with_no_client_auth(),
            Some(identity) => {
                let key = PrivateKeyDer::from_pem_slice(&identity.pem("key")).unwrap();
                let chain = vec![certificate(identity.pem("cert"))];
                builder.with_client_auth_cert(chain, key).unwrap()
            }
        };
        let name = "localhost".try_into().unwrap();
        let session = ClientConnection::new(Arc::new(config), name).unwrap();
        StreamOwned::new(session, Endpoint::tcp(self.port))
    }

    /// Bare TCP to any port of the cluster.
    pub fn tcp(port: u16) -> TcpStream {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    fn pem(&self, name: &str) -> Vec<u8> {
        fs::read(self.credentials.join(format!("{name}.pem"))).unwrap()
    }
}

/// What the server sends before it ends the connection, in whatever way.
#[track_caller]
pub fn read_until_closed(stream: &mut impl Read) -> String {
    let mut bytes = Vec::new();
    if let Err(error) = stream.read_to_end(&mut bytes) {
        assert_ne!(error.kind(), io::ErrorKind::WouldBlock, "the connection stayed open");
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Ring, as replicas use. It is deprecated only for its lack of post-quantum key exchange.
#[allow(deprecated)]
pub fn tls_provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
