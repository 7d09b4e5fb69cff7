//! Keeping the C library's allocator from holding memory that a small machine lacks.

/// Has each block of 4 MiB or more go back to the kernel when it is freed.
///
/// Left alone, glibc soon takes blocks of up to 32 MiB from its heap, where the gaps between long
/// values keep a hundred megabytes or more. That is faster, so it is worth it where memory is plenty.
pub fn return_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (option, bytes) in [(libc::M_MMAP_THRESHOLD, 4 << 20), (libc::M_TRIM_THRESHOLD, 8 << 20)] {
        // SAFETY: it takes two numbers, and changes a setting under the allocator's own lock.
        #[allow(unsafe_code)]
        let _ = unsafe { libc::mallopt(option, bytes) };
    }
}
