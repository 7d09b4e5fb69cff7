//! Asking for the status.

use std::error::Error;
use std::io;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::Request;
use hyper::client::conn::http1;
use hyper::header::HOST;
use hyper_util::rt::TokioIo;
use recipe_transport::net::Address;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::{NodeStatus, PATH};

const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_BODY_BYTES: usize = 64 * 1024;

/// Asks the node whose metrics port is at `address`. It has two seconds to connect, and as many to
/// answer, with more on a path that was slow to connect.
pub async fn fetch(address: &Address) -> io::Result<NodeStatus> {
    let start = Instant::now();
    let stream =
        timeout(TIMEOUT, TcpStream::connect((address.host.as_str(), address.port))).await??;
    timeout(TIMEOUT + 3 * start.elapsed(), request(stream, address))
        .await?
        .map_err(io::Error::other)
}

async fn request(
    stream: TcpStream,
    address: &Address,
) -> Result<NodeStatus, Box<dyn Error + Send + Sync>> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    // It ends when the sender and the response are dropped.
    tokio::spawn(connection);
    let request =
        Request::get(PATH).header(HOST, address.to_string()).body(Empty::<Bytes>::new())?;
    let response = sender.send_request(request).await?;
    if !response.status().is_success() {
        return Err(format!("it answered {}", response.status()).into());
    }
    let body = Limited::new(response.into_body(), MAX_BODY_BYTES);
    Ok(serde_json::from_slice(&body.collect().await?.to_bytes())?)
}
