//! What a host's name stands for at present.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::net::lookup_host;
use tokio::time::sleep;
use tracing::Instrument;

use crate::net::Address;

/// Datagrams have no connection whose end would prompt a fresh look.
const LOOK_UP_EVERY: Duration = Duration::from_secs(1);

/// An address. A name is looked up again and again by a task, which ends when this is dropped.
pub struct Location {
    /// 0.0.0.0 until the name has resolved.
    ip: Arc<AtomicU32>,
    port: u16,
}

impl Location {
    pub fn new(address: &Address) -> Self {
        let literal = address.host.parse::<Ipv4Addr>();
        let ip = Arc::new(AtomicU32::new(literal.as_ref().map_or(0, |ip| ip.to_bits())));
        if literal.is_err() {
            tokio::spawn(look_up(address.host.clone(), Arc::downgrade(&ip)).in_current_span());
        }
        Location { ip, port: address.port }
    }

    pub fn get(&self) -> Option<SocketAddrV4> {
        let bits = self.ip.load(Ordering::Relaxed);
        (bits != 0).then(|| SocketAddrV4::new(bits.into(), self.port))
    }
}

async fn look_up(host: String, result: Weak<AtomicU32>) {
    let mut is_first = true;
    loop {
        let found = lookup_host((host.as_str(), 0)).await.into_iter().flatten();
        // The lowest, so that a name server that rotates its answers changes nothing.
        let lowest = found.filter_map(|address| match address {
            SocketAddr::V4(address) => Some(address.ip().to_bits()),
            SocketAddr::V6(_) => None,
        });
        match (lowest.min(), result.upgrade()) {
            (_, None) => return,
            (Some(bits), Some(result)) => result.store(bits, Ordering::Relaxed),
            (None, _) if is_first => {
                tracing::warn!("{host} has no IPv4 address yet, which DPDK needs")
            }
            (None, _) => {}
        }
        is_first = false;
        sleep(LOOK_UP_EVERY).await;
    }
}
