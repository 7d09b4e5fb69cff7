//! A batch as concurrent calls to etcd. The messages have only the fields that are used here.

use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};
use prost::Message;
use rand::Rng;
use recipe_client::{Credentials, Error, Frame};

use super::grpc::{Channel, Status};
use crate::{ledger::Ledger, workload::Request};

/// The gRPC codes for a missed deadline, too many requests and no leader.
const TRANSIENT_CODES: [u32; 3] = [4, 8, 14];
const STATUS_TIMEOUT: Duration = Duration::from_secs(5);

/// Serves as a `RangeRequest`, which is linearizable by default, and as a `PutRequest`.
#[derive(Message)]
struct KeyRequest {
    #[prost(bytes, tag = 1)]
    key: Vec<u8>,
    /// Empty in a `RangeRequest`, where it then asks for the one key.
    #[prost(bytes, tag = 2)]
    value: Vec<u8>,
}

#[derive(Message)]
struct RangeResponse {
    #[prost(message, repeated, tag = 2)]
    found: Vec<KeyValue>,
}

#[derive(Message)]
struct KeyValue {
    #[prost(bytes, tag = 5)]
    value: Vec<u8>,
}

#[derive(Message)]
struct StatusResponse {
    #[prost(message, required, tag = 1)]
    header: ResponseHeader,
    #[prost(uint64, tag = 4)]
    leader: u64,
}

#[derive(Message)]
struct ResponseHeader {
    #[prost(uint64, tag = 2)]
    member: u64,
}

enum Answer {
    Stored,
    Found(Option<KeyValue>),
}

pub(crate) struct Etcd(Channel);

impl Etcd {
    pub(crate) async fn open(
        address: &str,
        credentials: Option<&Credentials>,
    ) -> Result<Self, Error> {
        Channel::open(address, credentials).await.map(Self)
    }

    /// A member that does not say so in time is taken not to lead.
    pub(crate) async fn is_leader(&self) -> Result<bool, Error> {
        let call = self.0.call("/etcdserverpb.Maintenance/Status", ());
        let Ok(status) = tokio::time::timeout(STATUS_TIMEOUT, call).await else {
            return Ok(false);
        };
        let status = status?;
        Ok(status.is_ok_and(|status: StatusResponse| status.leader == status.header.member))
    }

    pub(super) async fn exchange(
        &self,
        ledger: &mut Ledger<'_>,
        rng: &mut impl Rng,
    ) -> Result<(), Error> {
        let mut calls = FuturesUnordered::new();
        for (position, &request) in ledger.batch.iter().enumerate() {
            let mut value = Vec::new();
            if let Request::Set(key) = request {
                ledger.shared.workload.values.write(key, rng.next_u32(), &mut value);
            }
            calls.push(async move { (position, self.call(request, value).await) });
        }
        while let Some((position, answer)) = calls.next().await {
            ledger.note_arrival();
            match answer? {
                Ok(Answer::Stored) => ledger.settle(position, Frame::Simple(b"OK")),
                Ok(Answer::Found(None)) => ledger.settle(position, Frame::Nil),
                Ok(Answer::Found(Some(found))) => {
                    ledger.settle(position, Frame::Bulk(&found.value))
                }
                Err(Status { code, message }) => {
                    let kind = if TRANSIENT_CODES.contains(&code) { "UNKNOWN" } else { "ERR" };
                    ledger.settle(position, Frame::Error(format!("{kind} {message}").as_bytes()));
                }
            }
        }
        Ok(())
    }

    async fn call(
        &self,
        request: Request,
        value: Vec<u8>,
    ) -> Result<Result<Answer, Status>, Error> {
        let (Request::Get(key) | Request::Set(key)) = request;
        let message = KeyRequest { key: key.name().into(), value };
        Ok(match request {
            Request::Get(_) => {
                let reply = self.0.call("/etcdserverpb.KV/Range", message).await?;
                reply.map(|mut reply: RangeResponse| Answer::Found(reply.found.pop()))
            }
            Request::Set(_) => {
                self.0.call("/etcdserverpb.KV/Put", message).await?.map(|()| Answer::Stored)
            }
        })
    }
}
