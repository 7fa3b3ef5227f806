//! What the host refuses, as Docker's seccomp filter does, before the supervisor could see it.
#![allow(unsafe_code)]

use std::io;

use nix::sys::personality::{self, Persona};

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

/// Whether programs can be started with the same addresses each time.
pub fn can_fix_addresses() -> bool {
    let Ok(persona) = personality::get() else {
        return false;
    };
    let is_allowed = personality::set(persona | Persona::ADDR_NO_RANDOMIZE).is_ok();
    // It counts only for the programs that this thread starts.
    let _ = personality::set(persona);
    is_allowed
}

/// Whether programs can be stopped when they read the CPU's own clock.
pub fn can_trap_cpu_clock() -> bool {
    rustix::process::time_stamp_counter_readability().is_ok()
}
