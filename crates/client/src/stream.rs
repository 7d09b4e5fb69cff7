//! From an address to a byte stream, with or without TLS.

use std::{io, net::Ipv6Addr, pin::Pin, time::Duration};

use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncRead, AsyncWrite, BufReader},
    net::TcpStream,
    time::timeout,
};

use crate::{Credentials, Error};

/// How long resolving and connecting may take, and then the handshake.
const OPEN_TIMEOUT: Duration = Duration::from_secs(5);
/// rustls asks for 4 KiB at a time. Reading ahead saves a system call for each of those.
const READ_AHEAD_BYTES: usize = 64 << 10;

/// Carries bytes both ways.
pub trait Duplex: AsyncRead + AsyncWrite + Send + Sync {}
impl<T: AsyncRead + AsyncWrite + Send + Sync> Duplex for T {}

/// An open connection.
pub type Stream = Pin<Box<dyn Duplex>>;

/// Connects as [`Connection::open`](crate::Connection::open) does, for a protocol other than RESP.
pub async fn open(address: &str, credentials: Option<&Credentials>) -> Result<Stream, Error> {
    Ok(open_certified(address, credentials).await?.0)
}

/// Also returns the certificate that the server has proven, which is empty without TLS.
pub(crate) async fn open_certified(
    address: &str,
    credentials: Option<&Credentials>,
) -> Result<(Stream, Vec<u8>), Error> {
    let bad_address = || Error::Address { address: address.to_owned() };
    let (host, port) = split(address).ok_or_else(bad_address)?;
    let name = ServerName::try_from(host).map_err(|_| bad_address())?;

    let socket = in_time(TcpStream::connect((host, port)))
        .await
        .and_then(|socket| socket.set_nodelay(true).map(|()| socket))
        .map_err(|cause| Error::Connect { address: address.to_owned(), cause })?;
    let socket = BufReader::with_capacity(READ_AHEAD_BYTES, socket);
    let Some(credentials) = credentials else {
        return Ok((Box::pin(socket), Vec::new()));
    };

    let handshake = credentials.connector().connect(name.to_owned(), socket);
    match in_time(handshake).await {
        Ok(stream) => {
            let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
            let certificate = certificate.map(|it| it.to_vec()).unwrap_or_default();
            Ok((Box::pin(stream), certificate))
        }
        Err(cause) => Err(Error::Tls { address: address.to_owned(), cause }),
    }
}

/// Names the failure of a stream that was open.
pub(crate) fn failure(address: &str, cause: io::Error) -> Error {
    let address = address.to_owned();
    // In TLS 1.3 a server's refusal of our certificate arrives only after the handshake.
    match cause.get_ref() {
        Some(inner) if inner.is::<rustls::Error>() => Error::Tls { address, cause },
        _ => Error::Closed { address },
    }
}

async fn in_time<T>(step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(OPEN_TIMEOUT, step).await.unwrap_or_else(|_| {
        let message = format!("no answer within {OPEN_TIMEOUT:?}");
        Err(io::Error::new(io::ErrorKind::TimedOut, message))
    })
}

fn split(address: &str) -> Option<(&str, u16)> {
    let (host, port) = address.rsplit_once(':')?;
    let host = match host.strip_prefix('[') {
        Some(rest) => rest.strip_suffix(']').filter(|inner| inner.parse::<Ipv6Addr>().is_ok())?,
        None if host.is_empty() || host.contains(':') => return None,
        None => host,
    };
    Some((host, port.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn splits_host_from_port() {
        assert_eq!(split("localhost:7401"), Some(("localhost", 7401)));
        assert_eq!(split("127.0.0.1:1"), Some(("127.0.0.1", 1)));
        assert_eq!(split("[::1]:7401"), Some(("::1", 7401)));
        for bad in ["", "a", "a:", ":1", "a:65536", "::1:1", "[::1]", "[a]:1"] {
            assert_eq!(split(bad), None, "{bad}");
        }
    }
}
