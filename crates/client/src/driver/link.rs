//! A connection to a seat that has introduced itself, and shown its evidence.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use recipe_attestation::{ClusterId, EvidenceError, Platform, Policy, PublicKey, server_binding};
use serde::Deserialize;
use toml::Spanned;

use crate::{
    Connection, Credentials, Error, Options, Reply,
    config::{ListedSeat, PolicyTable, SeatTable, Source},
};

/// How long a seat has to connect, introduce itself and show its evidence.
const OPEN_TIMEOUT: Duration = Duration::from_secs(3);

/// The keys of `cluster.toml` that a client needs. It passes over the others.
#[derive(Deserialize)]
struct Document {
    cluster: Spanned<String>,
    platform: Spanned<String>,
    owner: Option<Spanned<String>>,
    policy: Option<Spanned<PolicyTable>>,
    seat: Vec<SeatTable>,
}

/// What a client's files say.
pub(super) struct Files {
    pub seats: Vec<ListedSeat>,
    credentials: Credentials,
    /// `None` if evidence is not checked, or there is no hardware to make any.
    expected: Option<Expected>,
}

/// What a seat's evidence has to show.
struct Expected {
    platform: Arc<dyn Platform>,
    policy: Policy,
    cluster: ClusterId,
    owner: PublicKey,
}

impl Files {
    pub fn read(options: &Options) -> Result<Self, Error> {
        let source = Source::read(&options.config)?;
        let Document { cluster, platform, owner, policy, seat } = source.parse()?;
        let id = hex::FromHex::from_hex(cluster.get_ref()).map_err(|_| {
            let problem = "a cluster's id has 32 hexadecimal digits; copy the owner's file again";
            source.error::<Error>(Some(cluster.span()), problem)
        })?;
        let platform = options.checks_evidence.then(|| source.platform(&platform)).transpose()?;
        let expect = |platform| {
            let owner = owner.as_ref().ok_or_else(|| {
                source.error::<Error>(None, "it has no `owner`; copy the owner's file again")
            })?;
            let policy = policy.as_ref().map(|table| source.policy(table)).transpose()?;
            let (policy, owner) = (policy.unwrap_or_default(), source.owner(owner)?);
            Ok::<_, Error>(Expected { platform, policy, cluster: ClusterId(id), owner })
        };
        Ok(Files {
            seats: source.seats(&seat)?,
            credentials: Credentials::load(&options.credentials)?,
            expected: platform.filter(|it| it.has_hardware()).map(expect).transpose()?,
        })
    }

    async fn check_evidence(&self, connection: &mut Connection) -> Result<(), Error> {
        let Some(Expected { platform, policy, cluster, owner }) = &self.expected else {
            return Ok(());
        };
        let binding = server_binding(*cluster, *owner, &connection.certificate);
        let verdict = match connection.call(&[b"RECIPE.EVIDENCE"]).await? {
            Reply::Bulk(evidence) => {
                let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
                platform.verify(&evidence, &binding, policy, now).map(drop)
            }
            Reply::Error(message) => Err(EvidenceError::Unavailable(message)),
            _ => Err(EvidenceError::WrongPlatform(platform.name())),
        };
        verdict.map_err(|cause| Error::Evidence { address: connection.address.clone(), cause })
    }
}

pub(super) struct Link {
    pub connection: Connection,
    pub seat: u8,
    /// The protocol has a total order, and so has sessions.
    pub is_ordered: bool,
    pub is_active: bool,
    /// As this seat last said. 0 stands for none.
    pub coordinator: i64,
    pub command_bytes: usize,
    /// The names of the commands that would change this connection for all who share it.
    stateful: String,
    /// The number that the seat gives the next command, and whether it logs reads.
    pub numbering: Option<(u64, bool)>,
}

impl Link {
    pub async fn open(files: Arc<Files>, seat: ListedSeat) -> Result<Link, Error> {
        let address = seat.host.at(seat.client_port);
        let opening = async {
            let mut connection = Connection::open(&address, Some(&files.credentials)).await?;
            let hello = connection.call(&[b"RECIPE.HELLO"]).await?;
            let mut link = Link::greeted(connection, seat.id.number(), hello)?;
            files.check_evidence(&mut link.connection).await.map(|()| link)
        };
        let opened = tokio::time::timeout(OPEN_TIMEOUT, opening).await;
        opened.unwrap_or(Err(Error::Timeout { address, waited: OPEN_TIMEOUT }))
    }

    fn greeted(connection: Connection, seat: u8, hello: Reply) -> Result<Link, Error> {
        use Reply::{Integer, Simple};
        let parts = if let Reply::Array(parts) = &hello { &parts[..] } else { &[] };
        let [
            Integer(ordered),
            Integer(active),
            Integer(coordinator),
            Integer(bytes),
            Simple(names),
            ..,
        ] = parts
        else {
            return Err(declined(&connection, hello));
        };
        Ok(Link {
            connection,
            seat,
            is_ordered: *ordered == 1,
            is_active: *active == 1,
            coordinator: *coordinator,
            command_bytes: (*bytes).try_into().unwrap_or(usize::MAX),
            stateful: names.clone(),
            numbering: None,
        })
    }

    pub fn is_stateful(&self, name: &str) -> bool {
        self.stateful.split(' ').any(|listed| listed == name)
    }

    /// Has the log register a session, and returns its id.
    pub async fn open_session(&mut self) -> Result<String, Error> {
        self.numbering = None;
        match self.connection.call(&[b"RECIPE.OPEN"]).await? {
            Reply::Simple(id) => Ok(id),
            other => Err(declined(&self.connection, other)),
        }
    }
}

pub(super) fn declined(connection: &Connection, reply: Reply) -> Error {
    let message = match reply {
        Reply::Error(message) => message,
        _ => "something that no seat of a Recipe cluster would; check cluster.toml".into(),
    };
    Error::Declined { address: connection.address.clone(), message }
}
