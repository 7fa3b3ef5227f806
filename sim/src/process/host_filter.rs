//! What a seccomp filter of the host's, such as Docker's, refuses before the supervisor could see it.
#![allow(unsafe_code)]

use std::io;

/// Those of `clone3` and `bpf` that it refuses.
pub fn calls_refused_by_host() -> Vec<&'static str> {
    let mut refused = Vec::new();
    // SAFETY: it takes no pointer.
    if unsafe { libc::prctl(libc::PR_GET_SECCOMP) } != libc::SECCOMP_MODE_FILTER as i32 {
        return refused;
    }
    for (name, number) in [("clone3", libc::SYS_clone3), ("bpf", libc::SYS_bpf)] {
        // SAFETY: the kernel refuses these arguments as invalid, and does nothing.
        unsafe { libc::syscall(number, -1, 0, 0) };
        if matches!(
            io::Error::last_os_error().raw_os_error(),
            Some(libc::ENOSYS | libc::EPERM)
        ) {
            refused.push(name);
        }
    }
    refused
}
