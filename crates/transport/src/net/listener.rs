//! A listening socket that outlives accept errors.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{Sleep, sleep};

const BACKLOG: u32 = 1024;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// A listening socket. When accepting fails, as it does once descriptors run out, it pauses and
/// tries again.
#[derive(Debug)]
pub struct Listener {
    inner: TcpListener,
    /// Set from an error until the next success.
    pause: Option<Pin<Box<Sleep>>>,
}

impl Listener {
    /// Listens on `address`, inside a tokio runtime. `[::]` stands for every interface, in IPv4
    /// and, where the machine has it, IPv6.
    pub fn bind(mut address: SocketAddr) -> io::Result<Self> {
        let socket = match address {
            SocketAddr::V4(_) => TcpSocket::new_v4()?,
            SocketAddr::V6(_) => match TcpSocket::new_v6() {
                Ok(socket) => {
                    SockRef::from(&socket).set_only_v6(false)?;
                    socket
                }
                Err(_) if address.ip() == Ipv6Addr::UNSPECIFIED => {
                    address.set_ip(Ipv4Addr::UNSPECIFIED.into());
                    TcpSocket::new_v4()?
                }
                Err(error) => return Err(error),
            },
        };
        // A restarted node must not wait for its old connections to leave TIME_WAIT.
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Ok(Listener { inner: socket.listen(BACKLOG)?, pause: None })
    }

    /// The address that it listens on.
    pub fn local_address(&self) -> io::Result<SocketAddr> {
        self.inner.local_addr()
    }

    /// The next connection.
    pub fn poll_accept(&mut self, cx: &mut Context<'_>) -> Poll<TcpStream> {
        loop {
            if let Some(pause) = &mut self.pause {
                ready!(pause.as_mut().poll(cx));
            }
            match ready!(self.inner.poll_accept(cx)) {
                Ok((stream, _)) => {
                    self.pause = None;
                    return Poll::Ready(stream);
                }
                // That caller hung up while it was queued.
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if self.pause.is_none() {
                        tracing::warn!(%error, "cannot accept connections for now");
                    }
                    self.pause = Some(Box::pin(sleep(PAUSE_AFTER_ERROR)));
                }
            }
        }
    }
}
