//! A connection to a seat that has introduced itself, and shown its evidence.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::Instant;

use super::files::Files;
use crate::{Connection, Error, Reply, config::ListedSeat};

/// How long a seat may be silent while it introduces itself, like each step of connecting.
const HELLO_PATIENCE: Duration = Duration::from_secs(5);
/// How long all steps may take together, or a seat could hold the client by trickling.
const OPEN_TIMEOUT: Duration = Duration::from_secs(30);

const NOT_JOINED: &str = "TRYAGAIN this seat has not joined a live cluster";

pub(super) struct Link {
    pub connection: Connection,
    latest_generation: Arc<AtomicU64>,
    pub seat: u8,
    /// The protocol has a total order, and so has sessions.
    pub is_ordered: bool,
    pub is_active: bool,
    /// As this seat last said. 0 stands for none.
    pub coordinator: i64,
    pub command_bytes: usize,
    /// How long its introduction took.
    pub round_trip: Duration,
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
            let start = Instant::now();
            // An earlier release sends no pulses, and is left when it is silent for too long.
            connection.queue(&[b"RECIPE.HELLO", b"PULSE"]);
            let hello = connection.next_reply(HELLO_PATIENCE).await?;
            let mut link =
                Link::greeted(connection, &files, seat.id.number(), hello, start.elapsed())?;
            files.check_evidence(&mut link.connection).await?;
            // Only now, because a seat without evidence could name a generation that fences all others.
            link.check_generation().map(|()| link)
        };
        let opened = tokio::time::timeout(OPEN_TIMEOUT, opening).await;
        opened.unwrap_or(Err(Error::Timeout { address, waited: OPEN_TIMEOUT }))
    }

    fn greeted(
        mut connection: Connection,
        files: &Files,
        seat: u8,
        hello: Reply,
        round_trip: Duration,
    ) -> Result<Link, Error> {
        use Reply::{Integer, Simple};
        let parts = if let Reply::Array(parts) = &hello { &parts[..] } else { &[] };
        let [
            Integer(ordered),
            Integer(active),
            Integer(coordinator),
            Integer(bytes),
            Simple(names),
            later @ ..,
        ] = parts
        else {
            return Err(declined(&connection, hello));
        };
        if let [Integer(generation), ..] = later {
            connection.generation = Some(generation.cast_unsigned());
        }
        Ok(Link {
            connection,
            latest_generation: files.latest_generation.clone(),
            seat,
            is_ordered: *ordered == 1,
            is_active: *active == 1,
            coordinator: *coordinator,
            command_bytes: (*bytes).try_into().unwrap_or(usize::MAX),
            round_trip,
            stateful: names.clone(),
            numbering: None,
        })
    }

    /// Notes this seat's generation, and fails if the client has met a later one. A cold start that
    /// left this seat out has ended its generation, so whatever it still serves is a fork.
    pub fn check_generation(&self) -> Result<(), Error> {
        let Some(generation) = self.connection.generation else { return Ok(()) };
        let latest = self.latest_generation.fetch_max(generation, Relaxed);
        if generation >= latest {
            return Ok(());
        }
        let address = self.connection.address.clone();
        Err(match generation {
            // It may yet join an earlier one, and run there what it was sent.
            0 => Error::Declined { address, message: NOT_JOINED.into() },
            _ => Error::Superseded { address, generation, latest },
        })
    }

    pub fn is_stateful(&self, name: &str) -> bool {
        self.stateful.split(' ').any(|listed| listed == name)
    }

    /// Has the log register a session, and returns its id.
    pub async fn open_session(&mut self, patience: Duration) -> Result<String, Error> {
        self.numbering = None;
        self.connection.queue(&[b"RECIPE.OPEN"]);
        match self.connection.next_reply(patience).await? {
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
