//! Non-blocking sockets for a single task that serves many connections.

mod address;
mod listener;
mod origin;
mod ready;
mod socket;
mod socket_set;
mod stream;

pub use address::Address;
pub use listener::Listener;
pub use origin::Origin;
pub use socket::Socket;
pub use socket_set::SocketSet;
pub use stream::Stream;
