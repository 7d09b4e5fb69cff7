//! A connection to a seat that has introduced itself, and shown its evidence.

use std::{sync::Arc, time::Duration};

use super::files::Files;
use crate::{Connection, Error, Reply, config::ListedSeat};

/// How long a seat has to connect, introduce itself and show its evidence.
const OPEN_TIMEOUT: Duration = Duration::from_secs(3);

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
