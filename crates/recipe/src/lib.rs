//! Recipe turns a crash-tolerant replication protocol into one that withstands Byzantine hosts.
//! This crate is all of it as one dependency, and its [`prelude`] is the one `use` line.
//!
//! A cluster runs a [`Protocol`], which orders requests, and a [`Service`], which answers them.
//! Write either, or both. Recipe seals every message, keeps the journal, and handles failover,
//! restarts and changes of membership.
//!
//! # A protocol
//!
//! A protocol reacts to requests and messages, and acts through its [`Context`]. In this one the
//! coordinator sends each batch to all members, and each member tells all what it has synced.
//!
//! ```
//! use recipe_sdk::prelude::*;
//!
//! #[message]
//! enum Message {
//!     Append(Entry),
//!     Synced(Index),
//! }
//!
//! /// How much of the log each seat has on its disk.
//! struct Gossip(std::collections::BTreeMap<Seat, Index>);
//!
//! impl Protocol for Gossip {
//!     type Message = Message;
//!     const NAME: &'static str = "gossip";
//!
//!     fn start(_: &mut Context<Self>) -> Self {
//!         Gossip(Default::default())
//!     }
//!
//!     fn on_request(&mut self, batch: Batch, cx: &mut Context<Self>) {
//!         let entry = Entry { rank: 0, batch };
//!         cx.broadcast(Message::Append(entry.clone()));
//!         cx.append(entry);
//!     }
//!
//!     fn on_message(&mut self, from: Seat, message: Message, cx: &mut Context<Self>) {
//!         match message {
//!             Message::Append(entry) => _ = cx.append(entry),
//!             Message::Synced(index) => _ = self.0.insert(from, index),
//!         }
//!     }
//!
//!     fn on_synced(&mut self, cx: &mut Context<Self>) {
//!         self.0.insert(cx.me(), cx.synced());
//!         cx.broadcast(Message::Synced(cx.synced()));
//!     }
//!
//!     fn on_flush(&mut self, cx: &mut Context<Self>) {
//!         cx.commit(cx.reached_by_quorum(self.0.values().copied()).min(cx.last_index()));
//!     }
//! }
//!
//! // A simulated cluster of real replicas. It outlives a crash, though `Gossip` says nothing of one.
//! use recipe_sdk::sim::{Cluster, Op, Outcome, Settings};
//!
//! let mut cluster = Cluster::start(ProtocolKind::of::<Gossip>(), Settings::default());
//! let [a, b, _] = cluster.seats();
//! assert!(cluster.call(a, Op::set("colour", "red")).is_ok());
//! cluster.crash(a);
//! assert_eq!(cluster.call(b, Op::get("colour")), Outcome::value("red"));
//! cluster.assert_guarantees();
//! ```
//!
//! # Testing and running it
//!
//! One line tests a protocol against hundreds of simulated clusters with hostile hosts, and one
//! gives it the whole `recipe` command line. Build both with `--release`.
//!
//! ```no_run
//! # use recipe_sdk::{prelude::*, protocols::Raft as Gossip};
//! fn main() -> ExitCode {
//!     CommandLine::new().protocol::<Gossip>().run()
//! }
//!
//! #[test]
//! fn conforms() {
//!     conformance::<Gossip>();
//! }
//! ```
//!
//! `cargo run --release -- up demo` then starts three replicas, and prints how to connect.
//!
//! # A service
//!
//! A service keeps its state in the store, which makes it durable, secret and proof against rollback.
//!
//! ```
//! use recipe_sdk::prelude::*;
//!
//! /// `TICKET` gives out 1, 2, 3 and so on, and no number twice.
//! struct Tickets;
//!
//! impl Service for Tickets {
//!     fn access(&self, command: Command) -> Access {
//!         if command.is("TICKET") { Access::Write } else { Access::None }
//!     }
//!
//!     fn read(&self, _: Command, _: &Contents, reply: Reply) -> Result<(), StoreError> {
//!         reply.error("ERR the only command is TICKET");
//!         Ok(())
//!     }
//!
//!     fn write(&self, _: Command, store: &mut Writer, reply: Reply) -> Result<(), StoreError> {
//!         let last = store.get_vec(b"last")?;
//!         let last = last.and_then(|bytes| bytes.try_into().ok()).map_or(0, i64::from_le_bytes);
//!         store.set(b"last", &(last + 1).to_le_bytes())?;
//!         reply.integer(last + 1);
//!         Ok(())
//!     }
//! }
//!
//! // `main` would run this, and users would send `call TICKET --cluster demo`.
//! let command_line = CommandLine::new().protocol::<recipe_sdk::protocols::Raft>().service(Tickets);
//! ```
//!
//! # Where next
//!
//! | To | See |
//! |---|---|
//! | learn a protocol's duties | [`Protocol`] |
//! | learn a service's duties | [`Service`] |
//! | script one schedule of faults | [`sim::Cluster`] |
//! | talk to a cluster | [`client`] |
//! | seal messages between two parties, with no cluster | [`shield`] |
//!
//! The repository has a tutorial in `docs/tutorial.md`, and whole programs in `examples/`.

#![forbid(unsafe_code)]
#![allow(clippy::test_attr_in_doctest, reason = "the docs show how to write a test")]

pub mod prelude;

/// The built-in protocols.
pub mod protocols {
    pub use recipe_abd::Abd;
    pub use recipe_allconcur::AllConcur;
    pub use recipe_chain::Chain;
    pub use recipe_raft::Raft;
}

pub use recipe_cli::{CommandLine, main};
#[doc(inline)]
pub use recipe_client as client;
pub use recipe_core::{
    Access, Batch, Command, Commands, Context, Entropy, Entry, Handover, Index, MAX_RANK,
    MAX_SEATS, NoSuchSeat, Position, Protocol, ProtocolKind, Rank, Register, Reply, Scope, Seat,
    Seats, Service, Signature, Slot, ViewId, cipher, lease, quorum, registers, shield, store,
    transport,
};
/// Lets a type be a protocol's [`Message`](Protocol::Message), or a part of one.
///
/// ```
/// use recipe_sdk::prelude::*;
///
/// #[message]
/// #[derive(Clone, Debug)]
/// struct Proposal<T> {
///     from: Seat,
///     value: T,
///     #[serde(skip)]
///     seen: bool,
/// }
///
/// fn sendable<M: recipe_sdk::serde::Serialize + recipe_sdk::serde::de::DeserializeOwned>() {}
/// sendable::<Proposal<Batch>>();
/// ```
///
/// It finds serde through this crate, so do not rename the dependency.
pub use recipe_macros::message;
pub use recipe_replica::KeyValue;
#[doc(inline)]
pub use recipe_sim as sim;
/// For messages that need more than [`message`].
pub use serde;
/// The runtime that the [`client`] needs.
pub use tokio;
