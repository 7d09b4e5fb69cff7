//! A library for `LD_PRELOAD` that delays each sync by as many milliseconds as the file that
//! `SLOW_SYNC_FILE` names holds. `disk.rs` builds it.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::time::{Duration, Instant};
use std::{env, fs, mem, ptr, thread};

const RTLD_NEXT: *mut c_void = ptr::without_provenance_mut(usize::MAX);
/// A sync that is waiting reads the delay again this often, so that a test can end a stall.
const POLL_PERIOD: Duration = Duration::from_millis(20);

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
}

fn delay() -> Option<Duration> {
    let text = fs::read_to_string(env::var_os("SLOW_SYNC_FILE")?).ok()?;
    text.parse().ok().map(Duration::from_millis)
}

fn call_late(name: &CStr, file: c_int) -> c_int {
    let start = Instant::now();
    while let Some(left) = delay().and_then(|delay| delay.checked_sub(start.elapsed())) {
        thread::sleep(left.min(POLL_PERIOD));
    }
    // SAFETY: the C library has a function of this type under both names.
    let real: extern "C" fn(c_int) -> c_int =
        unsafe { mem::transmute(dlsym(RTLD_NEXT, name.as_ptr())) };
    real(file)
}

#[unsafe(no_mangle)]
extern "C" fn fsync(file: c_int) -> c_int {
    call_late(c"fsync", file)
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(file: c_int) -> c_int {
    call_late(c"fdatasync", file)
}
