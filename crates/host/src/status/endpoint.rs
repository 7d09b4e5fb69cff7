//! Serving the status.

use std::collections::VecDeque;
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
use recipe_core::transport::Transport;
use recipe_replica::Replica;
use recipe_transport::net::Listener;
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::{NodeStatus, PATH};

const MAX_CONNECTIONS: usize = 16;
const MAX_REQUEST_BYTES: usize = 16 * 1024;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);

type Query = oneshot::Sender<NodeStatus>;

/// The event loop's end of the HTTP server, which runs in tasks of its own.
pub(crate) struct Endpoint {
    cluster: String,
    queries: mpsc::Receiver<Query>,
    server: JoinHandle<()>,
}

impl Endpoint {
    pub fn start(listener: Listener, cluster: String) -> Self {
        let (sender, queries) = mpsc::channel(MAX_CONNECTIONS);
        Endpoint { cluster, queries, server: tokio::spawn(accept(listener, sender)) }
    }

    /// Answers the requests that wait.
    pub fn answer(&mut self, cx: &mut Context<'_>, replica: &Replica, transport: &dyn Transport) {
        while let Poll::Ready(Some(query)) = self.queries.poll_recv(cx) {
            let (cluster, dropped) = (self.cluster.clone(), transport.dropped());
            let _ = query.send(NodeStatus { cluster, dropped, replica: replica.status() });
        }
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn accept(mut listener: Listener, queries: mpsc::Sender<Query>) {
    let mut connections = VecDeque::<JoinHandle<()>>::new();
    loop {
        let stream = poll_fn(|cx| listener.poll_accept(cx)).await;
        connections.retain(|connection| !connection.is_finished());
        // The oldest makes room, so that silent connections cannot lock operators out.
        if connections.len() >= MAX_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        connections.push_back(tokio::spawn(serve(stream, queries.clone())));
        // Lets the newcomer be served before a queue of others can evict it.
        tokio::task::yield_now().await;
    }
}

async fn serve(stream: TcpStream, queries: mpsc::Sender<Query>) {
    let service = service_fn(|request| respond(request, &queries));
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(MAX_REQUEST_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    let _ = timeout(CONNECTION_TIMEOUT, connection).await;
}

async fn respond(
    request: Request<Incoming>,
    queries: &mpsc::Sender<Query>,
) -> Result<Response<Full<Bytes>>, Box<dyn Error + Send + Sync>> {
    let response = Response::builder();
    let (response, body) = match (request.method(), request.uri().path()) {
        (&Method::GET, PATH) => {
            let (query, answer) = oneshot::channel();
            queries.send(query).await?;
            let body = serde_json::to_vec(&answer.await?)?;
            (response.header(CONTENT_TYPE, "application/json"), body)
        }
        (_, PATH) => {
            let response = response.status(StatusCode::METHOD_NOT_ALLOWED);
            (response.header(ALLOW, "GET"), Vec::new())
        }
        _ => (response.status(StatusCode::NOT_FOUND), Vec::new()),
    };
    Ok(response.body(body.into())?)
}
