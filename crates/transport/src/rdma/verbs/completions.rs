//! A completion queue that can wake a task.

use std::io;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::task::{Context, Poll};

use rdma_sys::*;

use super::{Doorbell, Owned, check};

pub struct Completions {
    // Dropped in this order.
    doorbell: Doorbell,
    queue: Owned<ibv_cq>,
    channel: Owned<ibv_comp_channel>,
    /// Whether the next completion will ring the doorbell.
    is_armed: bool,
}

impl Completions {
    /// # Safety
    ///
    /// `card` must outlive the result.
    pub unsafe fn new(card: *mut ibv_context, entries: usize) -> io::Result<Self> {
        // SAFETY: the channel outlives the queue and the doorbell, also if this fails midway.
        unsafe {
            let channel =
                Owned::new(ibv_create_comp_channel(card), |it| _ = ibv_destroy_comp_channel(it))?;
            let queue = ibv_create_cq(card, entries as i32, null_mut(), channel.get(), 0);
            let queue = Owned::new(queue, |it| _ = ibv_destroy_cq(it))?;
            let doorbell = Doorbell::new((*channel.get()).fd)?;
            Ok(Completions { doorbell, queue, channel, is_armed: false })
        }
    }

    pub fn get(&self) -> *mut ibv_cq {
        self.queue.get()
    }

    /// Has the task woken by the next completion, but not by those that are already there.
    pub fn arm(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let take = || {
            let (mut queue, mut context) = (null_mut(), null_mut());
            // SAFETY: the channel is alive, and its events are of our queue.
            unsafe {
                check(ibv_get_cq_event(self.channel.get(), &mut queue, &mut context))?;
                ibv_ack_cq_events(queue, 1);
            }
            Ok(())
        };
        while let Poll::Ready(()) = self.doorbell.poll(cx, take)? {
            self.is_armed = false;
        }
        if !std::mem::replace(&mut self.is_armed, true) {
            // SAFETY: the queue is alive.
            check(unsafe { ibv_req_notify_cq(self.get(), 0) })?;
        }
        Ok(())
    }

    /// Takes as many completions as there are and `room` holds.
    pub fn take<'r>(&mut self, room: &'r mut [MaybeUninit<ibv_wc>]) -> io::Result<&'r [ibv_wc]> {
        // A provider fills in only the fields that apply.
        room.fill(MaybeUninit::zeroed());
        let first = room.as_mut_ptr().cast();
        // SAFETY: it writes at most that many entries, and zero is valid in each of their fields.
        unsafe {
            let count = usize::try_from(ibv_poll_cq(self.get(), room.len() as i32, first))
                .map_err(|_| io::Error::other("the completion queue has failed"))?;
            Ok(std::slice::from_raw_parts(first, count))
        }
    }
}
