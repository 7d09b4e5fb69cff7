//! Transports that carry Recipe's sealed frames.
//!
//! [`TcpTransport`] implements [`recipe_core::transport::Transport`] on tokio. It is built from the
//! parts in [`net`], which the host uses for its client sockets too.

pub mod net;
mod tcp;

pub use tcp::{Addresses, TcpTransport};
