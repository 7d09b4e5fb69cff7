//! The safe layer over `recipe-dpdk-sys`: a port with one queue in each direction.
//!
//! Packets are copied in and out, so no reference to memory that a card can touch is ever made.

mod eal;
mod log;
mod start;

use std::collections::VecDeque;
use std::io;
use std::ptr::{copy_nonoverlapping, null_mut};

use recipe_dpdk_sys::*;

use self::start::Started;
use super::Settings;
use crate::datagram::packet::Mac;

pub const BURST: usize = 32;
/// Packets that may wait for room in the device's queue.
const MAX_BACKLOG: usize = 4096;
const ETHERNET_HEADER_BYTES: usize = 14;
const QUEUE: u16 = 0;

/// The only handle to a running port.
pub struct Port {
    started: Started,
    backlog: VecDeque<*mut rte_mbuf>,
    copy: Box<[u8]>,
}

impl Port {
    pub fn open(settings: &Settings) -> io::Result<Self> {
        let copy = vec![0; ETHERNET_HEADER_BYTES + usize::from(settings.mtu)].into();
        Ok(Port { started: eal::lend(settings)?, backlog: VecDeque::new(), copy })
    }

    pub fn mac(&self) -> Mac {
        self.started.mac
    }

    /// Shows `each` a copy of up to [`BURST`] packets, cut off at the MTU, and returns how many.
    pub fn receive(&mut self, mut each: impl FnMut(&[u8])) -> usize {
        let mut burst = [null_mut(); BURST];
        // SAFETY: nobody else uses the queue, and `burst` has that much room.
        let count =
            unsafe { rte_eth_rx_burst(self.started.id, QUEUE, burst.as_mut_ptr(), BURST as u16) };
        for &packet in &burst[..count.into()] {
            // SAFETY: the packet is ours until it is freed, and both buffers are that long.
            let length = unsafe {
                let length = self.copy.len().min(recipe_mbuf_data_len(packet).into());
                copy_nonoverlapping(recipe_mbuf_data(packet), self.copy.as_mut_ptr(), length);
                length
            };
            each(&self.copy[..length]);
        }
        if count > 0 {
            // SAFETY: the packets are ours, and are not used again.
            unsafe { rte_pktmbuf_free_bulk(burst.as_mut_ptr(), count.into()) };
        }
        count.into()
    }

    /// How many more packets may be queued.
    pub fn room(&self) -> usize {
        MAX_BACKLOG - self.backlog.len()
    }

    /// Queues the packet made of `parts`, and returns whether there was room.
    pub fn queue(&mut self, parts: &[&[u8]]) -> bool {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        if self.room() == 0 || length > self.copy.len() {
            return false;
        }
        // SAFETY: the pool is never freed, and `append` gives either that much room or null.
        unsafe {
            let packet = rte_pktmbuf_alloc(self.started.pool.as_ptr());
            if packet.is_null() {
                return false;
            }
            let mut end = rte_pktmbuf_append(packet, length as u16).cast::<u8>();
            if end.is_null() {
                rte_pktmbuf_free(packet);
                return false;
            }
            for part in parts {
                copy_nonoverlapping(part.as_ptr(), end, part.len());
                end = end.add(part.len());
            }
            self.backlog.push_back(packet);
        }
        true
    }

    /// Gives the device as many queued packets as it takes, and returns how many.
    pub fn transmit(&mut self) -> usize {
        let before = self.backlog.len();
        while !self.backlog.is_empty() {
            let packets = self.backlog.as_mut_slices().0;
            let count = packets.len().min(4 * BURST) as u16;
            // SAFETY: nobody else uses the queue, and the packets that it takes leave the backlog.
            let taken =
                unsafe { rte_eth_tx_burst(self.started.id, QUEUE, packets.as_mut_ptr(), count) };
            self.backlog.drain(..usize::from(taken));
            if taken == 0 {
                break;
            }
        }
        before - self.backlog.len()
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        for packet in self.backlog.drain(..) {
            // SAFETY: the device has not taken it.
            unsafe { rte_pktmbuf_free(packet) };
        }
        eal::give_back(self.started.id);
    }
}
