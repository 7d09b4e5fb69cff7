//! Serving the status.

use std::error::Error;
use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{ALLOW, CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use recipe_transport::net::{Listener, Origin, Stream};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::{Latencies, NodeStatus, PATH, metrics};

const MAX_CONNECTIONS: usize = 16;
const MAX_REQUEST_BYTES: usize = 16 * 1024;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);

type Query = oneshot::Sender<NodeStatus>;

/// What the server answers from.
#[derive(Clone)]
struct Sources {
    queries: mpsc::Sender<Query>,
    latencies: Latencies,
}

/// The event loop's end of the HTTP server, which runs in tasks of its own.
pub(crate) struct Endpoint {
    queries: mpsc::Receiver<Query>,
    server: JoinHandle<()>,
}

impl Endpoint {
    pub fn start(listener: Listener, latencies: Latencies) -> Self {
        let (sender, queries) = mpsc::channel(MAX_CONNECTIONS);
        let sources = Sources { queries: sender, latencies };
        Endpoint { queries, server: tokio::spawn(accept(listener, sources)) }
    }

    /// Answers the requests that wait.
    pub fn answer(&mut self, cx: &mut Context<'_>, status: impl Fn() -> NodeStatus) {
        while let Poll::Ready(Some(query)) = self.queries.poll_recv(cx) {
            let _ = query.send(status());
        }
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn accept(mut listener: Listener, sources: Sources) {
    let mut connections = Vec::<(Origin, JoinHandle<()>)>::new();
    loop {
        let stream = poll_fn(|cx| listener.poll_accept(cx)).await;
        connections.retain(|(_, connection)| !connection.is_finished());
        // One of a crowd makes room, so that it cannot lock out operators or fail a health check.
        let origins: Vec<_> = connections.iter().map(|&(origin, _)| origin).collect();
        if origins.len() >= MAX_CONNECTIONS
            && let Some(place) = Origin::to_evict(&origins)
        {
            connections.remove(place).1.abort();
        }
        connections.push((stream.origin(), tokio::spawn(serve(stream, sources.clone()))));
        // Lets the newcomer be served before a queue of others can evict it.
        tokio::task::yield_now().await;
    }
}

async fn serve(stream: TcpStream, sources: Sources) {
    let service = service_fn(|request| respond(request, &sources));
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(MAX_REQUEST_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    let _ = timeout(CONNECTION_TIMEOUT, connection).await;
}

async fn respond(
    request: Request<Incoming>,
    sources: &Sources,
) -> Result<Response<Full<Bytes>>, Box<dyn Error + Send + Sync>> {
    let response = Response::builder().header(ALLOW, "GET, HEAD, OPTIONS");
    // A balancer that is given no path asks for one of these. HAProxy's method is `OPTIONS`.
    let path = match request.uri().path() {
        "/" | "*" => "/readyz",
        path => path,
    };
    if ![PATH, "/metrics", "/healthz", "/readyz"].contains(&path) {
        return Ok(response.status(StatusCode::NOT_FOUND).body(Full::default())?);
    } else if ![Method::GET, Method::HEAD, Method::OPTIONS].contains(request.method()) {
        return Ok(response.status(StatusCode::METHOD_NOT_ALLOWED).body(Full::default())?);
    }
    // Even health waits for the event loop, so that a loop which hangs fails it.
    let (query, answer) = oneshot::channel();
    sources.queries.send(query).await?;
    let status = answer.await?;
    let state = format!("{}\n", <&str>::from(status.replica.state));
    let (code, kind, body) = match path {
        PATH => (StatusCode::OK, "application/json", serde_json::to_string(&status)?),
        "/metrics" => {
            (StatusCode::OK, metrics::CONTENT_TYPE, metrics::render(&status, &sources.latencies)?)
        }
        "/readyz" if !status.is_ready() => (StatusCode::SERVICE_UNAVAILABLE, "text/plain", state),
        _ => (StatusCode::OK, "text/plain", state),
    };
    Ok(response.status(code).header(CONTENT_TYPE, kind).body(body.into())?)
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpSocket;

    use super::*;

    #[tokio::test]
    async fn a_crowd_evicts_its_own_connections_and_not_an_older_one_from_elsewhere() {
        let listener = Listener::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = listener.local_address().unwrap();
        let _endpoint = Endpoint::start(listener, Latencies::new());
        let mut operator = TcpStream::connect(address).await.unwrap();
        let mut crowd = Vec::new();
        for _ in 0..2 * MAX_CONNECTIONS {
            let socket = TcpSocket::new_v4().unwrap();
            socket.bind(([127, 0, 0, 2], 0).into()).unwrap();
            crowd.push(socket.connect(address).await.unwrap());
        }
        let _evicted = crowd[MAX_CONNECTIONS].read_to_end(&mut Vec::new()).await;

        let mut answer = String::new();
        operator.write_all(b"GET /nothing HTTP/1.1\r\n\r\n").await.unwrap();
        operator.read_to_string(&mut answer).await.unwrap();
        assert!(answer.starts_with("HTTP/1.1 404"), "{answer}");
    }
}
