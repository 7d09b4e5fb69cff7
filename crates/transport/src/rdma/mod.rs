//! Frames over RDMA: reliable connections, set up through rdma_cm.
//!
//! A connection is a byte stream, cut into two-sided sends between registered buffers, so dialling,
//! framing and reconnection are those of [`StreamTransport`]. No memory is open to remote access.

mod credits;
mod stream;
#[allow(unsafe_code)]
mod verbs;

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use rustix::io::Errno;

pub use self::stream::RdmaStream;
use self::verbs::{Event, Id};
use crate::net::Address;
use crate::{Network, StreamTransport};

/// Carries frames over RDMA.
pub type RdmaTransport = StreamTransport<RdmaListener>;

/// Takes RDMA connections on every card.
pub struct RdmaListener(Id);

impl RdmaListener {
    /// Listens on the port of `address`, inside a tokio runtime.
    ///
    /// It first checks that this machine can keep connections to so many `peers`, and that a card
    /// has the host of `address`, unless that is a name. An error says what to do.
    pub fn bind(address: &Address, peers: usize) -> io::Result<Self> {
        let id = Id::new().map_err(explain_missing)?;
        // With less, idle strangers could take all of it before any is evicted.
        verbs::try_registering(peers + RdmaTransport::MAX_ACCEPTED + 1).map_err(explain_missing)?;
        if let Ok(ip) = address.host.parse::<IpAddr>() {
            let mut probe = Id::new()?;
            if probe.bind((ip, 0).into()).is_err() || !probe.has_device() {
                return Err(io::Error::other(format!(
                    "no RDMA card of this machine has the address {ip}; give the seat the address \
                     of an interface that `rdma link` lists"
                )));
            }
        }
        let port = address.port;
        Self::listen(id, port).map_err(|error| {
            let problem = format!(
                "cannot listen on RDMA port {port}: {error}; stop what has it, or choose another"
            );
            io::Error::new(error.kind(), problem)
        })
    }

    fn listen(mut id: Id, port: u16) -> io::Result<Self> {
        // Unlike a listener on one address, this outlives a card that is reset.
        if id.bind((Ipv6Addr::UNSPECIFIED, port).into()).is_err() {
            id.bind((Ipv4Addr::UNSPECIFIED, port).into())?;
        }
        id.listen()?;
        Ok(RdmaListener(id))
    }
}

impl Network for RdmaListener {
    type Stream = RdmaStream;

    fn poll_accept(&mut self, cx: &mut Context<'_>) -> Poll<RdmaStream> {
        let accepted = match ready!(self.0.poll_event(cx)) {
            Ok(Event::Request(id)) => reported(RdmaStream::accept(id)).ok(),
            other => reported(other).ok().and(None),
        };
        accepted.map(Poll::Ready).unwrap_or_else(|| {
            cx.waker().wake_by_ref();
            Poll::Pending
        })
    }

    async fn connect(address: SocketAddr) -> io::Result<RdmaStream> {
        let connected = RdmaStream::connect(address).await;
        reported(
            connected.map_err(|error| io::Error::new(error.kind(), format!("{address}: {error}"))),
        )
    }
}

/// Logs the first failure that is this machine's fault. It would recur with each attempt.
fn reported<T>(outcome: io::Result<T>) -> io::Result<T> {
    static WAS_REPORTED: AtomicBool = AtomicBool::new(false);
    outcome.inspect_err(|error| {
        if error.kind() != ErrorKind::ConnectionAborted && !WAS_REPORTED.swap(true, Ordering::Relaxed)
        {
            tracing::warn!(
                "cannot make an RDMA connection: {error}; check `rdma link`, the routes and `ulimit -l`"
            );
        }
    })
}

fn explain_missing(error: io::Error) -> io::Error {
    let problem = match Errno::from_io_error(&error) {
        // The bindings' answer to every call when they could not load the library.
        Some(Errno::OPNOTSUPP) => {
            "cannot load the RDMA libraries; install librdmacm1, libibverbs1 and ibverbs-providers"
        }
        Some(Errno::NODEV | Errno::NOENT | Errno::NOSYS) => {
            "found no RDMA device; check that `rdma link` lists one, that the rdma_ucm module is \
             loaded, and that ibverbs-providers is installed"
        }
        Some(Errno::ACCESS) => {
            "may not use the RDMA devices; give this user read and write access to /dev/infiniband/*"
        }
        Some(Errno::NOMEM | Errno::PERM) => {
            "cannot lock memory for RDMA, which takes up to 80 MiB; raise `ulimit -l`"
        }
        _ => return io::Error::other(format!("cannot use RDMA: {error}; check `rdma link`")),
    };
    io::Error::new(error.kind(), problem)
}
