//! A seat's ports, reached by its host's name.

use std::fs;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::time::Duration;

use redis::io::tcp::TcpSettings;
use redis::io::tcp::socket2::TcpKeepalive;
use redis::{
    Client, ClientTlsConfig, Connection, IntoConnectionInfo, Pipeline, RedisResult, TlsCertificates,
};

use crate::wait::{PATIENCE, wait_for};

/// A host that has changed its address never answers, and every caller tries again.
const TIMEOUT: Duration = Duration::from_secs(2);
const KEEPALIVE: Duration = Duration::from_secs(1);

/// A client port, and the directory with the PEM files for it.
pub struct Endpoint {
    pub host: &'static str,
    pub port: u16,
    pub credentials: PathBuf,
}

impl Endpoint {
    pub fn try_connect(&self) -> RedisResult<Connection> {
        let [ca, client_cert, client_key] = ["ca.pem", "cert.pem", "key.pem"]
            .map(|it| fs::read(self.credentials.join(it)).unwrap());
        let client_tls = Some(ClientTlsConfig { client_cert, client_key });
        let url = format!("rediss://{}:{}", self.host, self.port);
        // A pipeline would wait out a read timeout once for each reply, so the kernel has to give up.
        let keepalive = TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE);
        let settings = TcpSettings::default().set_keepalive(keepalive).set_user_timeout(TIMEOUT);
        let target = url.into_connection_info()?.set_tcp_settings(settings);
        let client =
            Client::build_with_tls(target, TlsCertificates { client_tls, root_cert: Some(ca) })?;
        let connection = client.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(PATIENCE))?;
        Ok(connection)
    }

    pub fn read<T: redis::FromRedisValue>(&self, reads: &Pipeline) -> T {
        wait_for("reads to succeed", || reads.query(&mut self.try_connect().ok()?).ok())
    }
}

/// Waits until a GET of `path` has this status, and returns the body.
#[track_caller]
pub fn wait_for_http(host: &str, port: u16, path: &str, status: u16) -> String {
    let get = || {
        let (mut stream, mut response) = (TcpStream::connect((host, port))?, String::new());
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n").as_bytes())?;
        stream.read_to_string(&mut response)?;
        io::Result::Ok(response)
    };
    wait_for(&format!("status {status} from {host}{path}"), || {
        let response = get().ok()?;
        let (head, body) = response.split_once("\r\n\r\n")?;
        head.starts_with(&format!("HTTP/1.1 {status}")).then(|| body.to_owned())
    })
}
