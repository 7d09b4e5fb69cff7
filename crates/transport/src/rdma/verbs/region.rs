//! Memory that is registered with a card.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::io;
use std::ptr::{copy_nonoverlapping, null_mut};

use rdma_sys::*;
use rustix::io::Errno;

use super::{Owned, SLOT_BYTES, SLOTS};

/// Whole pages, so that the card is given no byte of anything else.
#[repr(align(4096))]
struct Slots {
    _bytes: [[u8; SLOT_BYTES]; SLOTS],
}

/// [`SLOTS`] buffers for one direction of a connection. They are reached only by copying.
pub struct Region {
    // Dropped in this order.
    registration: Owned<ibv_mr>,
    memory: Owned<u8>,
}

impl Region {
    /// # Safety
    ///
    /// `domain` must outlive the result.
    pub unsafe fn register(domain: *mut ibv_pd) -> io::Result<Self> {
        const LAYOUT: Layout = Layout::new::<Slots>();
        let access = ibv_access_flags::IBV_ACCESS_LOCAL_WRITE.0 as i32;
        // SAFETY: the memory outlives its registration.
        unsafe {
            let memory = Owned::new(alloc_zeroed(LAYOUT), |it| dealloc(it, LAYOUT))?;
            let registration = ibv_reg_mr(domain, memory.get().cast(), LAYOUT.size(), access);
            Ok(Region {
                registration: Owned::new(registration, |it| _ = ibv_dereg_mr(it))?,
                memory,
            })
        }
    }

    /// The start of a slot, which has room for `bytes`.
    fn slot(&self, slot: usize, bytes: usize) -> *mut u8 {
        assert!(slot < SLOTS && bytes <= SLOT_BYTES);
        self.memory.get().wrapping_add(slot * SLOT_BYTES)
    }

    /// Names the first `bytes` of a slot to the card.
    pub fn entry(&self, slot: usize, bytes: usize) -> ibv_sge {
        // SAFETY: the registration is alive.
        let lkey = unsafe { (*self.registration.get()).lkey };
        ibv_sge { addr: self.slot(slot, bytes) as u64, length: bytes as u32, lkey }
    }

    pub fn write(&mut self, slot: usize, bytes: &[u8]) {
        // SAFETY: the slot has room, and no slice points into it.
        unsafe { copy_nonoverlapping(bytes.as_ptr(), self.slot(slot, bytes.len()), bytes.len()) }
    }

    pub fn read(&self, slot: usize, into: &mut [u8]) {
        // SAFETY: the slot is that long, and no slice points into it.
        unsafe { copy_nonoverlapping(self.slot(slot, into.len()), into.as_mut_ptr(), into.len()) }
    }
}

/// Registers the buffers of so many connections with the first card, and frees them again.
pub fn try_registering(connections: usize) -> io::Result<()> {
    // SAFETY: the list ends with null, and each object is dropped before the one that it came from.
    unsafe {
        let cards = Owned::new(rdma_get_devices(null_mut()), |it| rdma_free_devices(it))?;
        if (*cards.get()).is_null() {
            return Err(Errno::NODEV.into());
        }
        let domain = Owned::new(ibv_alloc_pd(*cards.get()), |it| _ = ibv_dealloc_pd(it))?;
        let regions = (0..2 * connections).map(|_| Region::register(domain.get()));
        regions.collect::<io::Result<Vec<_>>>().map(drop)
    }
}
