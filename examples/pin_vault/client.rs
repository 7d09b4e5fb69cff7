//! What an application links: the vault's commands, with types.

use std::error::Error;

use recipe_sdk::client::{Connection, Credentials, Reply};

/// After an error a guess may have been counted, so ask [`VaultClient::guesses_left`] and do not
/// just send it again.
pub type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// What came of a guess.
#[derive(Debug, PartialEq)]
pub enum Opening {
    Secret(Vec<u8>),
    WrongPin { guesses_left: u8 },
    Destroyed,
    NoDeposit,
}

/// A connection to one seat of a vault. Any seat will do.
pub struct VaultClient(Connection);

impl VaultClient {
    pub async fn connect(address: &str, credentials: &Credentials) -> Result<Self> {
        Ok(VaultClient(Connection::open(address, Some(credentials)).await?))
    }

    /// Returns false if the name is taken.
    pub async fn deposit(&mut self, name: &str, pin: &str, secret: &[u8]) -> Result<bool> {
        match self.0.call(&[b"DEPOSIT", name.as_bytes(), pin.as_bytes(), secret]).await? {
            Reply::Integer(made) => Ok(made == 1),
            other => Err(failure(other)),
        }
    }

    pub async fn open(&mut self, name: &str, pin: &str) -> Result<Opening> {
        match self.0.call(&[b"OPEN", name.as_bytes(), pin.as_bytes()]).await? {
            Reply::Bulk(secret) => Ok(Opening::Secret(secret)),
            Reply::Integer(0) => Ok(Opening::Destroyed),
            Reply::Integer(left) => Ok(Opening::WrongPin { guesses_left: left.try_into()? }),
            Reply::Nil => Ok(Opening::NoDeposit),
            other => Err(failure(other)),
        }
    }

    /// `None` if there is no such deposit.
    pub async fn guesses_left(&mut self, name: &str) -> Result<Option<u8>> {
        match self.0.call(&[b"GUESSES", name.as_bytes()]).await? {
            Reply::Integer(left) => Ok(Some(left.try_into()?)),
            Reply::Nil => Ok(None),
            other => Err(failure(other)),
        }
    }
}

fn failure(reply: Reply) -> Box<dyn Error + Send + Sync> {
    match reply {
        Reply::Error(message) => message.into(),
        _ => "the reply is of the wrong type; check that this cluster is a PIN vault".into(),
    }
}
