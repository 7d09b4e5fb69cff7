//! An endpoint of rdma_cm, which is to a queue pair what a socket's address is to its data.

use std::ffi::CStr;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::ptr::null_mut;
use std::task::{Context, Poll, ready};

use rdma_sys::rdma_cm_event_type::*;
use rdma_sys::*;
use socket2::{Domain, SockAddr};

use super::{Doorbell, Owned, check};

const BACKLOG: i32 = 64;
const RESOLVE_TIMEOUT_MS: i32 = 1000;
/// With [`ACK_TIMEOUT`], a silent peer fails the connection in about two seconds.
const RETRIES: u8 = 6;
/// An exponent: 4.096 µs × 2^16 is 268 ms.
const ACK_TIMEOUT: u8 = 16;
// From rdma_cma.h. The bindings leave them out.
const OPTION_ID: i32 = 0;
const OPTION_ID_ACK_TIMEOUT: i32 = 3;

/// An endpoint with a channel of events to itself.
pub struct Id {
    // Dropped in this order.
    id: Owned<rdma_cm_id>,
    channel: Channel,
}

struct Channel {
    doorbell: Doorbell,
    channel: Owned<rdma_event_channel>,
}

pub enum Event {
    /// An address or a route was resolved, or the connection established.
    Done,
    /// Someone has connected to this listener. Dropping the endpoint refuses them.
    Request(Id),
    Other,
}

impl Channel {
    fn new() -> io::Result<Self> {
        // SAFETY: the descriptor is open until the channel is destroyed, after the doorbell.
        unsafe {
            let channel =
                Owned::new(rdma_create_event_channel(), |it| rdma_destroy_event_channel(it))?;
            Ok(Channel { doorbell: Doorbell::new((*channel.get()).fd)?, channel })
        }
    }
}

impl Id {
    pub fn new() -> io::Result<Self> {
        let (channel, mut id) = (Channel::new()?, null_mut());
        let space = rdma_port_space::RDMA_PS_TCP;
        // SAFETY: the channel outlives the endpoint.
        unsafe {
            check(rdma_create_id(channel.channel.get(), &mut id, null_mut(), space))?;
            Ok(Id { id: Owned::new(id, |it| _ = rdma_destroy_id(it))?, channel })
        }
    }

    pub(super) fn get(&self) -> *mut rdma_cm_id {
        self.id.get()
    }

    pub fn has_device(&self) -> bool {
        // SAFETY: the endpoint is alive.
        unsafe { !(*self.get()).verbs.is_null() }
    }

    /// The address of the other end, once there is one.
    pub fn peer(&self) -> Option<IpAddr> {
        // SAFETY: the endpoint is alive, and every member of the union is plain numbers.
        unsafe {
            let address = &(*self.get()).route.addr.dst_addr_union;
            match Domain::from(i32::from(address.dst_addr.sa_family)) {
                Domain::IPV4 => Some(address.dst_sin.sin_addr.s_addr.to_ne_bytes().into()),
                Domain::IPV6 => Some(address.dst_sin6.sin6_addr.s6_addr.into()),
                _ => None,
            }
        }
    }

    pub fn bind(&mut self, address: SocketAddr) -> io::Result<()> {
        let address = SockAddr::from(address);
        // SAFETY: the endpoint is alive, and the address is only read.
        check(unsafe { rdma_bind_addr(self.get(), address.as_ptr().cast_mut().cast()) })
    }

    pub fn listen(&mut self) -> io::Result<()> {
        // SAFETY: the endpoint is alive.
        check(unsafe { rdma_listen(self.get(), BACKLOG) })
    }

    pub fn resolve_address(&mut self, address: SocketAddr) -> io::Result<()> {
        let address = SockAddr::from(address);
        let target = address.as_ptr().cast_mut().cast();
        // SAFETY: the endpoint is alive, and the address is only read.
        check(unsafe { rdma_resolve_addr(self.get(), null_mut(), target, RESOLVE_TIMEOUT_MS) })
    }

    pub fn resolve_route(&mut self) -> io::Result<()> {
        // SAFETY: the endpoint is alive.
        check(unsafe { rdma_resolve_route(self.get(), RESOLVE_TIMEOUT_MS) })
    }

    pub fn connect(&mut self) -> io::Result<()> {
        // SAFETY: the endpoint is alive, and the terms are only read.
        check(unsafe { rdma_connect(self.get(), &mut self.terms()) })
    }

    pub fn accept(&mut self) -> io::Result<()> {
        // SAFETY: the endpoint is alive, and the terms are only read.
        check(unsafe { rdma_accept(self.get(), &mut self.terms()) })
    }

    /// The terms allow no RDMA reads, and no retry when a receiver has no buffer: credits rule
    /// that out.
    fn terms(&mut self) -> rdma_conn_param {
        let mut timeout = ACK_TIMEOUT;
        // SAFETY: the option is one byte, and zero is valid in every field of the terms.
        unsafe {
            // Where this is refused, the path's own timeout stands.
            rdma_set_option(
                self.get(),
                OPTION_ID,
                OPTION_ID_ACK_TIMEOUT,
                (&raw mut timeout).cast(),
                1,
            );
            rdma_conn_param { retry_count: RETRIES, ..std::mem::zeroed() }
        }
    }

    /// The next event. One that ends the connection is an error, of the kind `ConnectionAborted`
    /// if the cause lies with the peer or the way to it.
    pub fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Event>> {
        let take = || {
            let mut event = null_mut();
            // SAFETY: the event is valid until it is acknowledged.
            unsafe {
                check(rdma_get_cm_event(self.channel.channel.get(), &mut event))?;
                let fields = ((*event).event, (*event).status, (*event).id);
                rdma_ack_cm_event(event);
                Ok(fields)
            }
        };
        let (kind, status, id) = ready!(self.channel.doorbell.poll(cx, take))?;
        Poll::Ready(match kind {
            RDMA_CM_EVENT_ADDR_RESOLVED
            | RDMA_CM_EVENT_ROUTE_RESOLVED
            | RDMA_CM_EVENT_ESTABLISHED => Ok(Event::Done),
            // SAFETY: a request brings a new endpoint, which moves off our channel or is destroyed.
            RDMA_CM_EVENT_CONNECT_REQUEST => unsafe {
                let (id, channel) =
                    (Owned::new(id, |it| _ = rdma_destroy_id(it))?, Channel::new()?);
                let request = Id { id, channel };
                check(rdma_migrate_id(request.get(), request.channel.channel.get()))?;
                Ok(Event::Request(request))
            },
            RDMA_CM_EVENT_ADDR_CHANGE | RDMA_CM_EVENT_TIMEWAIT_EXIT => Ok(Event::Other),
            RDMA_CM_EVENT_ADDR_ERROR if -status == rustix::io::Errno::NODEV.raw_os_error() => {
                Err(io::Error::other("no RDMA card leads there"))
            }
            _ => {
                // SAFETY: it returns a static string for any value.
                let name = unsafe { CStr::from_ptr(rdma_event_str(kind)) }.to_string_lossy();
                Err(io::Error::new(ErrorKind::ConnectionAborted, format!("{name} ({status})")))
            }
        })
    }
}
