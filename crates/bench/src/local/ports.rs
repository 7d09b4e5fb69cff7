//! Free ports that stay free, among parallel benchmarks and tests.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result};

// All below the ephemeral range, where an outgoing connection could take a stopped node's port.
const FIRST_PORT: u32 = 10_000;
const BLOCKS: u32 = 70;
/// A base port spans three runs of ports, 100 apart, so five bases interleave in 300 ports.
const BASES_PER_BLOCK: u32 = 5;
const BASES: u32 = BLOCKS * BASES_PER_BLOCK;

/// A base port. No seat uses the base itself, so listening on it marks the rest as taken.
pub struct BasePort {
    /// Seat N may use this plus N, plus 100 + N and plus 200 + N.
    pub number: u16,
    _claim: TcpListener,
}

impl BasePort {
    /// Finds ports on loopback for fewer than 20 `seats`.
    pub fn reserve(seats: u16) -> Result<Self> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok();
        let attempt = |_| {
            let index = (std::process::id() * 61 + NEXT.fetch_add(1, Ordering::Relaxed)) % BASES;
            let (block, place) = (index / BASES_PER_BLOCK, index % BASES_PER_BLOCK);
            let number = (FIRST_PORT + 300 * block + 20 * place) as u16;
            let _claim = bind(number)?;
            let mut ports = (1..=seats).flat_map(|seat| [seat, 100 + seat, 200 + seat]);
            let free = ports.all(|offset| bind(number + offset).is_some());
            free.then_some(BasePort { number, _claim })
        };
        (0..BASES).find_map(attempt).context("there are no free ports from 10000 to 31000")
    }
}
