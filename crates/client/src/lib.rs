//! An async client for Recipe clusters.
//!
//! A [`Connection`] speaks RESP2 to one server, over mutual TLS 1.3 when it is given
//! [`Credentials`] and over plain TCP otherwise.
//!
//! ```no_run
//! use recipe_client::{Connection, Credentials, Reply};
//!
//! # async fn example() -> Result<(), recipe_client::Error> {
//! let credentials = Credentials::load("my-cluster/client".as_ref())?;
//! let mut connection = Connection::open("localhost:7401", Some(&credentials)).await?;
//! connection.call(&[b"SET", b"greeting", b"hello"]).await?;
//! let reply = connection.call(&[b"GET", b"greeting"]).await?;
//! assert_eq!(reply, Reply::Bulk(b"hello".to_vec()));
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod connection;
mod credentials;
mod error;
mod inbox;
mod reply;
pub mod resp;
pub mod stream;

pub use connection::Connection;
pub use credentials::Credentials;
pub use error::Error;
pub use reply::Reply;
pub use resp::Frame;
