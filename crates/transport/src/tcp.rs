//! Frames over TCP.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::task::{Context, Poll};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

use crate::net::Listener;
use crate::stream::{Network, StreamTransport};

const KEEPALIVE_PERIOD: Duration = Duration::from_secs(15);

/// Carries frames over TCP.
///
/// ```
/// use std::task::Poll;
///
/// use recipe_core::Seat;
/// use recipe_core::transport::{Route, Transport};
/// use recipe_transport::TcpTransport;
/// use recipe_transport::net::{Address, Listener};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let listener = Listener::bind("127.0.0.1:0".parse()?)?;
/// let address = Address { host: "127.0.0.1".into(), port: listener.local_address()?.port() };
/// let seat = Seat::try_from(1)?;
/// let mut ends = [TcpTransport::new([(seat, address)], None), TcpTransport::new([], Some(listener))];
///
/// ends[0].send(Route::Seat(seat), b"a sealed frame");
/// let mut arrived = None;
/// let frame = std::future::poll_fn(|cx| {
///     for end in &mut ends {
///         if end.poll_receive(cx, &mut |_, frame| arrived = Some(frame.to_vec())).is_ready() {
///             cx.waker().wake_by_ref();
///         }
///         end.flush();
///     }
///     arrived.take().map_or(Poll::Pending, Poll::Ready)
/// });
/// assert_eq!(frame.await, b"a sealed frame");
/// # Ok(())
/// # }
/// ```
pub type TcpTransport = StreamTransport<Listener>;

impl Network for Listener {
    type Stream = TcpStream;

    fn poll_accept(&mut self, cx: &mut Context<'_>) -> Poll<TcpStream> {
        Listener::poll_accept(self, cx).map(with_timeouts)
    }

    async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
        let stream = TcpStream::connect(address).await?;
        // Dialling a closed local port in the ephemeral range can connect a socket to itself.
        if stream.local_addr()? == address {
            stream.set_zero_linger()?;
            return Err(ErrorKind::ConnectionRefused.into());
        }
        Ok(with_timeouts(stream))
    }
}

fn with_timeouts(stream: TcpStream) -> TcpStream {
    if let Err(error) = detect_black_hole(&stream) {
        tracing::debug!(%error, "cannot set TCP timeouts");
    }
    stream
}

/// Has the kernel end a connection whose packets vanish. A seat's is replaced sooner for its silence,
/// so this is for the others. It must be slow, because it also ends one whose reader has only stalled.
fn detect_black_hole(stream: &TcpStream) -> io::Result<()> {
    let socket = SockRef::from(stream);
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(3 * KEEPALIVE_PERIOD))?;
    let keepalive = TcpKeepalive::new().with_time(KEEPALIVE_PERIOD).with_interval(KEEPALIVE_PERIOD);
    socket.set_tcp_keepalive(&keepalive)
}
