//! A reliable queue pair with its buffers. Both of its queues complete in order, so the slots of
//! each are used as a ring.

use std::ffi::CStr;
use std::io::{self, ErrorKind};
use std::mem::{MaybeUninit, zeroed};
use std::ptr::null_mut;
use std::task::Context;

use rdma_sys::*;

use super::completions::Completions;
use super::region::Region;
use super::{Id, Owned, SLOT_BYTES, SLOTS, check};

/// The id of every receive. That of a send is the number of slots that its completion frees.
const RECEIVE: u64 = 0;
const COMPLETIONS_PER_POLL: usize = 16;

pub struct QueuePair {
    // Dropped in this order, so the card has let go of the buffers before they are freed.
    queues: Owned<rdma_cm_id>,
    outgoing: Region,
    incoming: Region,
    completions: Completions,
    id: Id,
    next_send: usize,
    free_slots: usize,
    next_receive: usize,
}

/// What one look at the completions brought.
pub struct Harvest {
    pub completions: usize,
    pub bytes: usize,
}

impl QueuePair {
    /// Gives an endpoint that has found its card a queue pair, with every receive posted.
    pub fn new(id: Id) -> io::Result<Self> {
        if !id.has_device() {
            return Err(ErrorKind::NotConnected.into());
        }
        // SAFETY: the card and its default domain last as long as the endpoint, which is dropped
        // last. Zero is valid in every attribute.
        let mut pair = unsafe {
            let (card, domain) = ((*id.get()).verbs, (*id.get()).pd);
            let completions = Completions::new(card, 2 * SLOTS)?;
            let (outgoing, incoming) = (Region::register(domain)?, Region::register(domain)?);
            let mut attributes: ibv_qp_init_attr = zeroed();
            attributes.qp_type = ibv_qp_type::IBV_QPT_RC;
            (attributes.send_cq, attributes.recv_cq) = (completions.get(), completions.get());
            (attributes.cap.max_send_wr, attributes.cap.max_send_sge) = (SLOTS as u32, 1);
            (attributes.cap.max_recv_wr, attributes.cap.max_recv_sge) = (SLOTS as u32, 1);
            check(rdma_create_qp(id.get(), domain, &mut attributes))?;
            let queues = Owned::new(id.get(), |it| rdma_destroy_qp(it))?;
            let (next_send, free_slots, next_receive) = (0, SLOTS, 0);
            QueuePair {
                queues,
                outgoing,
                incoming,
                completions,
                id,
                next_send,
                free_slots,
                next_receive,
            }
        };
        pair.post_receives(SLOTS)?;
        Ok(pair)
    }

    pub fn id(&mut self) -> &mut Id {
        &mut self.id
    }

    pub fn free_slots(&self) -> usize {
        self.free_slots
    }

    /// How many messages [`send`](Self::send) makes of `bytes`.
    pub fn slots_for(bytes: &[u8]) -> usize {
        bytes.len().div_ceil(SLOT_BYTES).max(1)
    }

    /// Posts `bytes` as one chain of messages, of which the first carries `word` and the others 0.
    /// There must be enough free slots.
    pub fn send(&mut self, bytes: &[u8], word: u32) -> io::Result<()> {
        let count = Self::slots_for(bytes);
        self.free_slots = self.free_slots.checked_sub(count).ok_or(ErrorKind::WouldBlock)?;
        let mut entries = [MaybeUninit::<ibv_sge>::uninit(); SLOTS];
        let mut requests = [const { MaybeUninit::<ibv_send_wr>::uninit() }; SLOTS];
        let mut chain = null_mut();
        for (place, (entry, request)) in
            entries.iter_mut().zip(&mut requests).take(count).enumerate().rev()
        {
            let part = bytes.chunks(SLOT_BYTES).nth(place).unwrap_or_default();
            let slot = (self.next_send + place) % SLOTS;
            self.outgoing.write(slot, part);
            // SAFETY: zero is valid in every field.
            let request = request.write(unsafe { zeroed() });
            request.opcode = ibv_wr_opcode::IBV_WR_SEND_WITH_IMM;
            request.imm_data_invalidated_rkey_union.imm_data =
                if place == 0 { word.to_be() } else { 0 };
            request.sg_list = entry.write(self.outgoing.entry(slot, part.len()));
            // To some cards an entry of length 0 means 2 GiB.
            request.num_sge = (!part.is_empty()).into();
            if place == count - 1 {
                request.send_flags = ibv_send_flags::IBV_SEND_SIGNALED.0;
                request.wr_id = count as u64;
            }
            request.next = std::mem::replace(&mut chain, request);
        }
        self.next_send = (self.next_send + count) % SLOTS;
        // SAFETY: the chain is read during the call, and its slots rest until they complete.
        check(unsafe { ibv_post_send((*self.queues.get()).qp, chain, &mut null_mut()) })
    }

    /// Posts the next `count` slots of the ring as one chain.
    fn post_receives(&mut self, count: usize) -> io::Result<()> {
        let mut entries = [MaybeUninit::<ibv_sge>::uninit(); SLOTS];
        let mut requests = [MaybeUninit::<ibv_recv_wr>::uninit(); SLOTS];
        let mut next = null_mut();
        for (place, (entry, request)) in
            entries.iter_mut().zip(&mut requests).take(count).enumerate().rev()
        {
            let sg_list =
                entry.write(self.incoming.entry((self.next_receive + place) % SLOTS, SLOT_BYTES));
            next = request.write(ibv_recv_wr { wr_id: RECEIVE, next, sg_list, num_sge: 1 });
        }
        self.next_receive = (self.next_receive + count) % SLOTS;
        // SAFETY: the chain is read during the call, and its slots outlive the queue pair.
        check(unsafe { ibv_post_recv((*self.queues.get()).qp, next, &mut null_mut()) })
    }

    /// Has the task woken by the next completion, but not by those that are already there.
    pub fn wake_on_completion(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        self.completions.arm(cx)
    }

    /// Frees the slots of finished sends, copies as many messages into `buffer` as surely fit, and
    /// posts their receives again. `note` is given each message's word. An error is final.
    pub fn complete(
        &mut self,
        buffer: &mut [u8],
        mut note: impl FnMut(u32),
    ) -> io::Result<Harvest> {
        let mut room = [MaybeUninit::uninit(); COMPLETIONS_PER_POLL];
        let room = &mut room[..COMPLETIONS_PER_POLL.min(buffer.len() / SLOT_BYTES)];
        let completions = self.completions.take(room)?;
        let (mut messages, mut bytes) = (0, 0);
        for completion in completions {
            if completion.status != ibv_wc_status::IBV_WC_SUCCESS {
                return Err(failure(completion.status));
            }
            if completion.wr_id != RECEIVE {
                let freed = self.free_slots.saturating_add(completion.wr_id as usize);
                self.free_slots = freed.min(SLOTS);
                continue;
            }
            let length = SLOT_BYTES.min(completion.byte_len as usize);
            self.incoming
                .read((self.next_receive + messages) % SLOTS, &mut buffer[bytes..][..length]);
            (messages, bytes) = (messages + 1, bytes + length);
            // SAFETY: both members of the union are plain numbers.
            note(u32::from_be(unsafe { completion.imm_data_invalidated_rkey_union.imm_data }));
        }
        if messages > 0 {
            self.post_receives(messages)?;
        }
        Ok(Harvest { completions: completions.len(), bytes })
    }
}

fn failure(status: ibv_wc_status::Type) -> io::Error {
    let kind = match status {
        // The peer's message did not fit a slot.
        ibv_wc_status::IBV_WC_LOC_LEN_ERR => ErrorKind::FileTooLarge,
        _ => ErrorKind::ConnectionAborted,
    };
    // SAFETY: it returns a static string for any value.
    io::Error::new(kind, unsafe { CStr::from_ptr(ibv_wc_status_str(status)) }.to_string_lossy())
}
