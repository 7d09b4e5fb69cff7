//! The untrusted part of a Recipe node: event loop, disk and status endpoint.
//!
//! A replica does no I/O, so this crate does all of it. A [`Node`] is one task on a current-thread
//! tokio runtime, which moves bytes between the replica and its clients, its peers and the disk
//! threads. An [`Owner`] does the same for the owner's commands.
//!
//! To run a node, lock its [`DataDirectory`], bind its ports, make the replica with the time from
//! a [`SystemClock`], and await [`Node::run`].
//!
//! ```
//! use std::sync::Arc;
//!
//! use recipe_core::transport::Transport;
//! use recipe_core::{Entropy, ProtocolKind, Seat};
//! use recipe_host::{DataDirectory, Node, SystemClock, file_arena, status};
//! use recipe_replica::owner::Founding;
//! use recipe_replica::{KeyValue, Limits, Replica, SeatState, Setup};
//! use recipe_transport::TcpTransport;
//! use recipe_transport::net::{Address, Listener};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let directory = tempfile::tempdir()?;
//! # let path = directory.path();
//! let mut entropy = Entropy::from_system();
//! let founding = Founding {
//!     protocol: "raft",
//!     service: "key-value",
//!     platform: "software",
//!     seats: 1,
//!     today: SystemClock::start().now().unix,
//!     ..Founding::default()
//! };
//! let mut cluster = founding.found(&mut entropy)?;
//!
//! let listen = || Listener::bind(([127, 0, 0, 1], 0).into());
//! let (transport, metrics) = (TcpTransport::new([], Some(listen()?)), listen()?);
//! let address = Address { host: "127.0.0.1".into(), port: metrics.local_address()?.port() };
//! let (platform, clock) = (recipe_attestation::platform("software")?, SystemClock::start());
//! let setup = Setup {
//!     charter: cluster.charter,
//!     seat: Seat::try_from(1)?,
//!     ticket: cluster.tickets.remove(0),
//!     server_names: vec!["localhost".into()],
//!     platform: platform.clone(),
//!     protocol: ProtocolKind::of::<recipe_raft::Raft>(),
//!     service: Arc::new(KeyValue),
//!     entropy,
//!     arena: Box::new(file_arena(path)?),
//!     max_frame_bytes: transport.max_frame_bytes(),
//!     limits: Limits::default(),
//! };
//! let node = Node {
//!     replica: Replica::new(setup, clock.now())?,
//!     clock,
//!     platform,
//!     process: Default::default(),
//!     data: Arc::new(DataDirectory::try_lock(path)?.ok_or("the directory is in use")?),
//!     keep_charter: Box::new(drop),
//!     transport: Box::new(transport),
//!     clients: listen()?,
//!     metrics,
//! };
//! tokio::select! {
//!     failure = node.run() => panic!("it stopped: {}", failure?),
//!     // It serves nobody until the owner has started it.
//!     status = status::fetch(&address) => assert_eq!(status?.replica.state, SeatState::Waiting),
//! }
//! # Ok(())
//! # }
//! ```

mod allocator;
mod arena;
mod clients;
mod clock;
pub mod collateral;
mod disk;
mod durable;
mod node;
mod owner;
mod ownership;
pub mod resources;
pub mod status;
mod temporary;
mod worker;

pub use arena::file_arena;
pub use clock::{SystemClock, days_left};
pub use disk::{Access, DataDirectory, Volume, VolumeFile};
pub use durable::{DirectoryLock, make_directory, replace_file, sync_directory, update_file};
pub use node::{Node, Process};
pub use owner::{Owner, OwnerStore};
pub use ownership::{explain_denial, own_directory_like, own_like};
pub use temporary::Temporary;
