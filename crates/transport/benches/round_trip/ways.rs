//! The transports that are compared, each with an end that waits and one that dials.

use recipe_core::Seat;
use recipe_core::transport::Transport;
use recipe_transport::TcpTransport;
use recipe_transport::net::{Address, Listener};

use crate::party::Outcome;

#[derive(Clone, Copy)]
pub enum Way {
    Tcp,
    #[cfg(feature = "dpdk")]
    Dpdk,
}

impl Way {
    pub const ALL: &[Way] = &[
        Way::Tcp,
        #[cfg(feature = "dpdk")]
        Way::Dpdk,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Way::Tcp => "tcp",
            #[cfg(feature = "dpdk")]
            Way::Dpdk => "dpdk",
        }
    }

    /// Also returns the number that [`dial`](Self::dial) finds it by.
    pub fn wait(self) -> Outcome<(Box<dyn Transport>, u32)> {
        match self {
            Way::Tcp => {
                let listener = Listener::bind(([127, 0, 0, 1], 0).into())?;
                let port = listener.local_address()?.port();
                Ok((Box::new(TcpTransport::new([], Some(listener))), port.into()))
            }
            #[cfg(feature = "dpdk")]
            Way::Dpdk => Ok((memif("server", std::process::id(), None)?, std::process::id())),
        }
    }

    pub fn dial(self, seat: Seat, number: u32) -> Outcome<Box<dyn Transport>> {
        match self {
            Way::Tcp => {
                let address = Address { host: "127.0.0.1".into(), port: number.try_into()? };
                Ok(Box::new(TcpTransport::new([(seat, address)], None)))
            }
            #[cfg(feature = "dpdk")]
            Way::Dpdk => memif("client", number, Some(seat)),
        }
    }
}

/// The addresses exist only on the shared memory between the two ends.
#[cfg(feature = "dpdk")]
fn memif(role: &str, number: u32, server: Option<Seat>) -> Outcome<Box<dyn Transport>> {
    use recipe_transport::dpdk::{DpdkTransport, Settings};

    let address = |last: u8| Address { host: format!("192.0.2.{last}"), port: 7500 };
    let device = format!("net_memif0,role={role},socket=/recipe-{number},socket-abstract=yes");
    let own = address(if server.is_some() { 2 } else { 1 });
    let addresses = server.map(|seat| (seat, address(1))).into_iter().collect();
    let (settings, addresses) =
        (Settings::new(device.as_str().into()), tokio::sync::watch::channel(addresses).1);
    Ok(Box::new(DpdkTransport::open(&settings, &own, addresses)?))
}
