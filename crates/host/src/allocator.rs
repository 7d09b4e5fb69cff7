//! How much freed memory the C library's allocator keeps for its next use.

/// Has each block of 4 MiB or more go back to the kernel when it is freed.
///
/// Left alone, glibc soon takes blocks of up to 32 MiB from its heap, where the gaps between long
/// values keep a hundred megabytes or more, which a small machine lacks.
pub fn return_large_blocks() {
    set_thresholds(4 << 20, 8 << 20);
}

/// Keeps enough freed memory for all the copies of a long command.
///
/// Left alone, glibc returns it after each one, and faulting it in again takes a third of the next one's time.
pub fn keep_large_blocks() {
    set_thresholds(32 << 20, 128 << 20);
}

/// Blocks of `mapped_bytes` or more get mappings of their own, and the heap shrinks once `kept_bytes` are
/// free at its end.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn set_thresholds(mapped_bytes: i32, kept_bytes: i32) {
    for (option, bytes) in
        [(libc::M_MMAP_THRESHOLD, mapped_bytes), (libc::M_TRIM_THRESHOLD, kept_bytes)]
    {
        // SAFETY: it takes two numbers, and changes a setting under the allocator's own lock.
        #[allow(unsafe_code)]
        let _ = unsafe { libc::mallopt(option, bytes) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn set_thresholds(_: i32, _: i32) {}
