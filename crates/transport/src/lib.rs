//! Transports that carry Recipe's sealed frames.
//!
//! Each implements [`recipe_core::transport::Transport`] on tokio. [`TcpTransport`] is built from
//! the parts in [`net`], which the host uses for its client sockets too. The modules `dpdk` and
//! `rdma`, behind the features of those names, bypass the kernel; [`WithOwnerPort`] keeps a seat
//! that uses one within the owner's reach.

mod addresses;
#[cfg(any(feature = "dpdk", feature = "fuzzing"))]
mod datagram;
#[cfg(feature = "dpdk")]
pub mod dpdk;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod junk;
pub mod net;
mod owner_port;
#[cfg(feature = "rdma")]
pub mod rdma;
#[cfg(any(feature = "dpdk", feature = "rdma"))]
mod spin;
mod stream;
mod tcp;

pub use addresses::Addresses;
pub use owner_port::WithOwnerPort;
pub use stream::{Network, StreamTransport};
pub use tcp::TcpTransport;
