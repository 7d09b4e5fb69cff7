//! Starting a port.

use std::ffi::CString;
use std::ptr::{NonNull, null};

use recipe_dpdk_sys::*;

use super::log::check;
use super::{MAX_BACKLOG, Mac, QUEUE};

/// Enough for what arrives while the replica is busy or naps.
pub const RECEIVE_SLOTS: u16 = 2048;
const TRANSMIT_SLOTS: u16 = 1024;
const CACHED_BUFFERS: u32 = 256;
/// One less than a power of two, as pools like it.
const BUFFERS: u32 = 8191;
const _: () = assert!(
    (RECEIVE_SLOTS + TRANSMIT_SLOTS) as u32 + MAX_BACKLOG as u32 + 2 * CACHED_BUFFERS < BUFFERS
);

/// A running port, and the pool of its packets. Both last as long as the process.
#[derive(Clone, Copy)]
pub struct Started {
    pub id: u16,
    pub pool: NonNull<rte_mempool>,
    pub mac: Mac,
}

// SAFETY: any thread may use a pool.
unsafe impl Send for Started {}

/// # Safety
///
/// The EAL must be running, and the port unused.
pub unsafe fn start(id: u16, mtu: u16) -> Result<Started, String> {
    // Cards size their buffers in KiB, and want room for Ethernet's header, tags and checksum.
    let buffer_bytes = (mtu + 64).next_multiple_of(1024).max(2048) + RTE_PKTMBUF_HEADROOM as u16;
    let name = CString::new(format!("recipe{id}")).map_err(|error| error.to_string())?;
    let mut configuration = rte_eth_conf::default();
    configuration.rxmode.mtu = mtu.into();
    let (mut receive, mut transmit) = (RECEIVE_SLOTS, TRANSMIT_SLOTS);
    let mut mac = rte_ether_addr::default();
    // SAFETY: the calls come in the order that DPDK asks for, and keep no pointer but the pool's.
    unsafe {
        check(rte_eth_dev_configure(id, 1, 1, &configuration))?;
        check(rte_eth_dev_adjust_nb_rx_tx_desc(id, &mut receive, &mut transmit))?;
        let node = rte_eth_dev_socket_id(id);
        let pool =
            rte_pktmbuf_pool_create(name.as_ptr(), BUFFERS, CACHED_BUFFERS, 0, buffer_bytes, node);
        let pool = NonNull::new(pool).ok_or("no memory for its packets")?;
        check(rte_eth_rx_queue_setup(id, QUEUE, receive, node as u32, null(), pool.as_ptr()))?;
        check(rte_eth_tx_queue_setup(id, QUEUE, transmit, node as u32, null()))?;
        check(rte_eth_dev_start(id))?;
        check(rte_eth_macaddr_get(id, &mut mac))?;
        Ok(Started { id, pool, mac: mac.addr_bytes })
    }
}
