//! DPDK's messages, which it would print. They go to the debug log, and explain errors.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use recipe_dpdk_sys::*;

/// The first message since it was last taken. Later ones tend to be consequences.
static FIRST: Mutex<Option<String>> = Mutex::new(None);

pub fn capture() {
    let functions = cookie_io_functions_t { write: Some(write), ..Default::default() };
    // SAFETY: the stream is never closed. Null would leave DPDK its own.
    unsafe { rte_openlog_stream(fopencookie(null_mut(), c"w".as_ptr(), functions)) };
}

unsafe extern "C" fn write(_: *mut c_void, bytes: *const c_char, length: usize) -> __ssize_t {
    // SAFETY: the C library passes a buffer of that length.
    let text = String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(bytes.cast(), length) });
    tracing::debug!("DPDK: {}", text.trim());
    FIRST.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(|| text.trim().into());
    length as __ssize_t
}

pub fn take_first() -> Option<String> {
    FIRST.lock().unwrap_or_else(PoisonError::into_inner).take()
}

/// Turns a call's negative status into DPDK's own account of it.
pub fn check(status: i32) -> Result<(), String> {
    let said = take_first();
    if status >= 0 {
        return Ok(());
    }
    // SAFETY: it returns a string for any number, valid until this thread's next call.
    let meaning = unsafe { CStr::from_ptr(rte_strerror(-status)) };
    Err(said.unwrap_or_else(|| meaning.to_string_lossy().into()))
}
