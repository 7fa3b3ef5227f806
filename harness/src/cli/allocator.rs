//! Ends the command with status 3, and not with an abort, when the host refuses it memory.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use super::INCOMPLETE;

/// The system's allocator, except that it does not return a failure.
pub struct ExitingAllocator;

fn or_exit(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        let message =
            b"error: the host refuses understudy more memory; raise `ulimit -v`, or lower --jobs\n";
        // Nothing here may allocate.
        let _ = rustix::io::write(rustix::stdio::stderr(), message);
        signal_hook::low_level::exit(INCOMPLETE.into());
    }
    block
}

// SAFETY: every call goes to `System` with the caller's arguments, and none unwinds.
unsafe impl GlobalAlloc for ExitingAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the contract of `GlobalAlloc::alloc`.
        or_exit(unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the contract of `GlobalAlloc::alloc_zeroed`.
        or_exit(unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the contract of `GlobalAlloc::realloc`, and the block is from `System`.
        or_exit(unsafe { System.realloc(block, layout, new_size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the contract of `GlobalAlloc::dealloc`, and the block is from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}
