//! The untrusted part of a Recipe node: event loop, disk and status endpoint.
//!
//! A replica does no I/O, so this crate does all of it. A [`Node`] is one task on a current-thread
//! tokio runtime, which moves bytes between the replica and its clients, its peers and two disk
//! threads. An [`Owner`] does the same for the owner's commands.
//!
//! To run a node, lock its [`DataDirectory`], bind its ports, make the replica with the time from
//! a [`SystemClock`], and await [`Node::run`].

mod arena;
mod clients;
mod clock;
mod disk;
mod durable;
mod node;
mod owner;
pub mod status;

pub use arena::file_arena;
pub use clock::SystemClock;
pub use disk::{Access, DataDirectory, Volume, VolumeFile};
pub use durable::{DirectoryLock, make_directory, replace_file, sync_directory, update_file};
pub use node::Node;
pub use owner::{Owner, OwnerStore};
