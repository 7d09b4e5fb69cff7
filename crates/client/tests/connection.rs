//! Connections to scripted servers, with and without TLS.

use std::{fs, sync::Arc, time::Duration};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use recipe_client::{Connection, Credentials, Error, Reply};
use rustls::{RootCertStore, ServerConfig, server::WebPkiClientVerifier};
use tempfile::TempDir;
use tokio::{
    io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpSocket},
};
use tokio_rustls::TlsAcceptor;

const PING: &[u8] = b"*1\r\n$4\r\nPING\r\n";

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn issue(&self, name: &str) -> (rcgen::Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new([name.to_owned()]).unwrap();
        (params.signed_by(&key, &self.0).unwrap(), key)
    }

    fn client_directory(&self, trusted: &Authority) -> TempDir {
        let (dir, (certificate, key)) = (TempDir::new().unwrap(), self.issue("client"));
        fs::write(dir.path().join("ca.pem"), trusted.0.pem()).unwrap();
        fs::write(dir.path().join("cert.pem"), certificate.pem()).unwrap();
        fs::write(dir.path().join("key.pem"), key.serialize_pem()).unwrap();
        dir
    }

    fn acceptor(&self, name: &str) -> TlsAcceptor {
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let (certificate, key) = self.issue(name);
        let key = key.serialize_der().try_into().unwrap();
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier.build().unwrap())
            .with_single_cert(vec![certificate.der().clone()], key);
        Arc::new(config.unwrap()).into()
    }
}

/// Starts a server that takes one connection, and answers one PING with `reply`.
async fn server(tls: Option<TlsAcceptor>, reply: impl AsRef<[u8]>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let reply = reply.as_ref().to_vec();
    tokio::spawn(async move {
        let (socket, _) = listener.accept().await?;
        let Some(tls) = tls else {
            return answer(socket, &reply).await;
        };
        match tls.accept(socket).into_fallible().await {
            Ok(stream) => answer(stream, &reply).await,
            // Closing with bytes unread would reset the connection, and might lose the alert.
            Err((_, mut socket)) => io::copy(&mut socket, &mut io::sink()).await.map(drop),
        }
    });
    address
}

async fn answer(mut stream: impl AsyncRead + AsyncWrite + Unpin, reply: &[u8]) -> io::Result<()> {
    let mut command = [0; PING.len()];
    stream.read_exact(&mut command).await?;
    assert_eq!(command, PING);
    stream.write_all(reply).await?;
    stream.shutdown().await
}

async fn ping(address: &str, directory: Option<&TempDir>) -> Result<Reply, Error> {
    let credentials = directory.map(|dir| Credentials::load(dir.path()).unwrap());
    let mut connection = Connection::open(address, credentials.as_ref()).await?;
    connection.call(&[b"PING"]).await
}

#[tokio::test]
async fn a_reply_of_many_tls_records_arrives_whole() {
    let (cluster, value) = (Authority::new(), "v".repeat(1_000_000));
    let reply = format!("*3\r\n+PONG\r\n$1000000\r\n{value}\r\n-ERR no\r\n");
    let address = server(Some(cluster.acceptor("127.0.0.1")), reply).await;
    let reply = ping(&address, Some(&cluster.client_directory(&cluster))).await;
    let expected = vec![
        Reply::Simple("PONG".into()),
        Reply::Bulk(value.into()),
        Reply::Error("ERR no".into()),
    ];
    assert!(reply.unwrap() == Reply::Array(expected));
}

#[tokio::test]
async fn both_sides_must_hold_the_right_certificate() {
    let (cluster, other) = (Authority::new(), Authority::new());
    for (server_name, directory) in [
        ("127.0.0.1", cluster.client_directory(&other)),
        ("127.0.0.1", other.client_directory(&cluster)),
        ("another.host", cluster.client_directory(&cluster)),
    ] {
        let address = server(Some(cluster.acceptor(server_name)), "+PONG\r\n").await;
        let outcome = ping(&address, Some(&directory)).await;
        assert!(matches!(outcome, Err(Error::Tls { .. })), "{outcome:?}");
    }
}

#[tokio::test]
async fn each_failure_has_its_own_error() {
    let cut_short = ping(&server(None, "$5\r\nab").await, None).await;
    assert!(matches!(cut_short, Err(Error::Closed { .. })));

    let expects_tls = server(Some(Authority::new().acceptor("127.0.0.1")), "").await;
    let not_resp = ping(&expects_tls, None).await;
    assert!(matches!(not_resp, Err(Error::Protocol { .. })));

    let not_listening = TcpSocket::new_v4().unwrap();
    not_listening.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let refused = ping(&not_listening.local_addr().unwrap().to_string(), None).await;
    assert!(matches!(refused, Err(Error::Connect { .. })));

    let no_port = ping("localhost", None).await;
    assert!(matches!(no_port, Err(Error::Address { .. })));
}

#[tokio::test]
async fn a_handshake_with_a_silent_server_ends() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, cluster) = (silent.local_addr().unwrap().to_string(), Authority::new());
    let outcome = ping(&address, Some(&cluster.client_directory(&cluster))).await;
    assert!(outcome.unwrap_err().to_string().contains("no answer"));
}

#[tokio::test]
async fn a_cancelled_call_cannot_leave_its_reply_to_the_next() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let mut connection = Connection::open(&address, None).await.unwrap();
    let first = tokio::time::timeout(Duration::from_millis(1), connection.call(&[b"PING"])).await;
    assert!(first.is_err());
    let second = connection.call(&[b"PING"]).await;
    assert!(matches!(second, Err(Error::OutOfStep { .. })));
}

#[test]
fn unusable_credentials_name_the_file() {
    let cluster = Authority::new();
    let damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    let another_key = KeyPair::generate().unwrap().serialize_pem();
    for name in ["ca.pem", "cert.pem", "key.pem"] {
        for contents in [None, Some(""), Some(damaged), Some(&another_key)] {
            let directory = cluster.client_directory(&cluster);
            let path = directory.path().join(name);
            match contents {
                Some(contents) => fs::write(&path, contents).unwrap(),
                None => fs::remove_file(&path).unwrap(),
            }
            let message = Credentials::load(directory.path()).unwrap_err().to_string();
            assert!(message.contains(path.to_str().unwrap()), "{message}");
        }
    }
}
