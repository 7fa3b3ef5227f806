//! Where a process has its GPU's buffers.
//!
//! The addresses are reserved in the process if they can be. Under `ulimit -v` they cannot, and any
//! part of them would be taken from the program's own allocations. They then lie, unreserved, where
//! Linux maps nothing unless it is asked to, and only pinned memory counts against the limit.

use understudy_model::cpu::Span;
use understudy_model::gds::gpu::ADDRESS_SPACE;

use crate::address_space;
use crate::process::{Call, Halt, Handled, Sysno};

/// Below position-independent programs, and above the addresses that Go, V8 and mimalloc ask for.
const UNRESERVED_BASE: u64 = 0x5000_0000_0000;

const PRIVATE: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

/// Returns the first of the [`ADDRESS_SPACE`] addresses of a process's GPU.
pub fn choose(call: &mut Call) -> Handled<u64> {
    match map(call, Span::new(0, ADDRESS_SPACE), libc::PROT_NONE, PRIVATE) {
        Err(Halt::Errno(libc::ENOMEM)) => Ok(UNRESERVED_BASE),
        reserved => reserved,
    }
}

/// The most bytes that a process may have allocated at once. What its buffers hold is kept in this
/// process, whose limit all jobs share.
pub fn capacity() -> u64 {
    address_space::limit().map_or(u64::MAX, |limit| limit / 4)
}

/// Lets the process use a pinned buffer, or makes any use of it fault again.
pub fn set_access(call: &mut Call, buffer: Span, is_open: bool) -> Handled<()> {
    let fixed = PRIVATE | libc::MAP_FIXED;
    if is_open {
        map(call, buffer, libc::PROT_READ | libc::PROT_WRITE, fixed)?;
    } else if Span::new(UNRESERVED_BASE, ADDRESS_SPACE).covers(buffer) {
        call.inject(Sysno::munmap, &[buffer.address, buffer.len])?;
    } else {
        map(call, buffer, libc::PROT_NONE, fixed)?;
    }
    Ok(())
}

fn map(call: &mut Call, span: Span, protection: i32, flags: i32) -> Handled<u64> {
    let no_file = u64::MAX;
    let arguments = [
        span.address,
        span.len,
        protection as u64,
        flags as u64,
        no_file,
        0,
    ];
    call.inject(Sysno::mmap, &arguments)
}
