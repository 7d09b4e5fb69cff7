//! An async client for Recipe clusters.
//!
//! A [`Client`] checks each seat's evidence, follows the coordinator, fails over, and retries so that
//! a write takes effect once. Its clones share one connection, on which their calls are pipelined.
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = recipe_client::Client::connect("my-cluster").await?;
//! client.set("greeting", "hello").await?;
//! assert_eq!(client.get("greeting").await?.as_deref(), Some(&b"hello"[..]));
//! match client.incr("visits").await {
//!     Ok(visits) => println!("{visits}"),
//!     Err(error) if error.is_outcome_known() => println!("not counted: {error}"),
//!     Err(error) => println!("counted once or not at all: {error}"),
//! }
//! # Ok(())
//! # }
//! ```
//!
//! # One bare connection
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
//!
//! A server's refusal is a [`Reply`], and an [`Error`] means that there was no reply:
//!
//! ```
//! use recipe_client::{Connection, Reply};
//! # use tokio::io::{AsyncReadExt, AsyncWriteExt};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! # let address = listener.local_addr()?.to_string();
//! # tokio::spawn(async move {
//! #     let (mut client, _) = listener.accept().await?;
//! #     client.read_exact(&mut [0; b"*1\r\n$3\r\nFLY\r\n".len()]).await?;
//! #     client.write_all(b"-ERR unknown command\r\n").await
//! # });
//! let mut connection = Connection::open(&address, None).await?;
//! assert_eq!(connection.call(&[b"FLY"]).await?, Reply::Error("ERR unknown command".into()));
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod certificates;
mod client;
mod commands;
#[doc(hidden)]
pub mod config;
mod connection;
mod credentials;
mod driver;
mod error;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod inbox;
mod options;
mod pipeline;
mod reply;
pub mod resp;
mod scan;
#[doc(hidden)]
pub mod stream;
mod transaction;

pub use client::Client;
pub use connection::Connection;
pub use credentials::Credentials;
pub use error::{CallError, Error};
pub use options::Options;
pub use pipeline::Pipeline;
pub use reply::Reply;
pub use resp::Frame;
pub use scan::Scan;
pub use transaction::Watch;
