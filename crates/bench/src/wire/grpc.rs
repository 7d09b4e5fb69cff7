//! Unary gRPC calls, many at a time on one HTTP/2 connection.

use bytes::{BufMut, Bytes};
use h2::client::SendRequest;
use http::{
    HeaderMap, HeaderValue, Uri, header,
    uri::{Authority, Scheme},
};
use prost::Message;
use recipe_client::{Credentials, Error, stream};

/// A flag for compression, and a length.
const PREFIX_BYTES: usize = 5;
/// Large enough that flow control never holds a reply back.
const WINDOW_BYTES: u32 = 1 << 30;
const OK: u32 = 0;
const UNKNOWN: u32 = 2;

pub(super) struct Channel {
    sender: SendRequest<Bytes>,
    scheme: Scheme,
    authority: Authority,
}

/// A server's refusal of one call.
pub(super) struct Status {
    pub(super) code: u32,
    pub(super) message: String,
}

impl Channel {
    pub(super) async fn open(
        address: &str,
        credentials: Option<&Credentials>,
    ) -> Result<Self, Error> {
        let scheme = credentials.map_or(Scheme::HTTP, |_| Scheme::HTTPS);
        let credentials = credentials.map(|credentials| credentials.with_alpn(b"h2"));
        let stream = stream::open(address, credentials.as_ref()).await?;
        let authority = address.parse().map_err(|_| Error::Address { address: address.into() })?;
        let (sender, connection) = h2::client::Builder::new()
            .initial_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .handshake(stream)
            .await
            .map_err(|_| Error::Closed { address: address.into() })?;
        tokio::spawn(connection);
        Ok(Self { sender, scheme, authority })
    }

    /// The outer error is the connection's, and the inner one the call's.
    pub(super) async fn call<Reply: Message + Default>(
        &self,
        method: &'static str,
        request: impl Message,
    ) -> Result<Result<Reply, Status>, Error> {
        let mut body = Vec::with_capacity(PREFIX_BYTES + request.encoded_len());
        body.put_u8(0);
        body.put_u32(request.encoded_len() as u32);
        request.encode(&mut body).expect("a vector grows");
        let answer = self.round_trip(method, body.into()).await;
        let (trailers, body) =
            answer.map_err(|_| Error::Closed { address: self.authority.to_string() })?;

        let text = |name| trailers.get(name).and_then(|value| value.to_str().ok());
        let code = text("grpc-status").and_then(|code| code.parse().ok()).unwrap_or(UNKNOWN);
        let reply = body.get(PREFIX_BYTES..).and_then(|message| Reply::decode(message).ok());
        Ok(reply.filter(|_| code == OK).ok_or_else(|| Status {
            code,
            message: text("grpc-message").unwrap_or("the reply is not gRPC").to_owned(),
        }))
    }

    async fn round_trip(
        &self,
        method: &'static str,
        body: Bytes,
    ) -> Result<(HeaderMap, Vec<u8>), h2::Error> {
        let uri = Uri::builder().scheme(self.scheme.clone()).authority(self.authority.clone());
        let request =
            http::Request::post(uri.path_and_query(method).build().expect("the parts are valid"))
                .header(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"))
                .header(header::TE, HeaderValue::from_static("trailers"))
                .body(())
                .expect("the headers are valid");
        let (response, mut outgoing) =
            self.sender.clone().ready().await?.send_request(request, false)?;
        outgoing.send_data(body, true)?;

        let (head, mut incoming) = response.await?.into_parts();
        let mut body = Vec::new();
        while let Some(chunk) = incoming.data().await.transpose()? {
            incoming.flow_control().release_capacity(chunk.len())?;
            body.extend_from_slice(&chunk);
        }
        // A refusal has no trailers, and gives its status in the headers.
        Ok((incoming.trailers().await?.unwrap_or(head.headers), body))
    }
}
