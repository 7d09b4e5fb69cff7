//! The safe layer over `rdma-sys`. Every object is destroyed on drop, and no reference to memory
//! that a card can touch is ever made.

mod completions;
mod id;
mod queue_pair;
mod region;

use std::ffi::c_int;
use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::ptr::NonNull;
use std::task::{Context, Poll, ready};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub use self::id::{Event, Id};
pub use self::queue_pair::QueuePair;
pub use self::region::try_registering;

/// How many messages may be on their way in each direction. Both sides must agree on it.
pub const SLOTS: usize = 32;
/// The longest message. Both sides must agree on it.
pub const SLOT_BYTES: usize = 16 * 1024;

/// An object of the libraries, and the call that destroys it.
struct Owned<T> {
    pointer: NonNull<T>,
    destroy: unsafe fn(*mut T),
}

// SAFETY: both libraries let any thread use and destroy their objects.
unsafe impl<T> Send for Owned<T> {}

impl<T> Owned<T> {
    /// Takes what a constructor returned, where null stands for the error in `errno`.
    ///
    /// # Safety
    ///
    /// `destroy` must be right for `pointer`, and the result dropped before what it depends on.
    unsafe fn new(pointer: *mut T, destroy: unsafe fn(*mut T)) -> io::Result<Self> {
        Ok(Owned { pointer: NonNull::new(pointer).ok_or_else(io::Error::last_os_error)?, destroy })
    }

    fn get(&self) -> *mut T {
        self.pointer.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: promised by the caller of `new`.
        unsafe { (self.destroy)(self.get()) }
    }
}

/// The descriptor of a channel of events.
struct Doorbell(AsyncFd<RawFd>);

impl Doorbell {
    /// # Safety
    ///
    /// `descriptor` must stay open until the result is dropped.
    unsafe fn new(descriptor: RawFd) -> io::Result<Self> {
        // SAFETY: promised by the caller.
        unsafe {
            rustix::io::ioctl_fionbio(BorrowedFd::borrow_raw(descriptor), true)?;
            Ok(Doorbell(AsyncFd::register_with_interest(descriptor, Interest::READABLE)?))
        }
    }

    /// Calls `take` if an event may be there.
    fn poll<T>(
        &self,
        cx: &mut Context<'_>,
        mut take: impl FnMut() -> io::Result<T>,
    ) -> Poll<io::Result<T>> {
        loop {
            if let Ok(taken) = ready!(self.0.poll_read_ready(cx))?.try_io(|_| take()) {
                return Poll::Ready(taken);
            }
        }
    }
}

/// Most calls of rdma_cm return -1 and set `errno`, and most verbs return the error's number.
fn check(status: c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        1.. => Err(io::Error::from_raw_os_error(status)),
        _ => Err(io::Error::last_os_error()),
    }
}
