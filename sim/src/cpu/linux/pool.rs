//! The physical memory of a program, which unicorn and the harness both use.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use unicorn_engine::{Prot, Unicorn, uc_error};

/// The most memory that a program can touch. The host provides only the pages that it does.
pub const POOL_LEN: usize = 1 << 30;

/// Zeroed bytes. The emulated CPU changes them only between the hooks in which they are borrowed.
pub struct Pool(NonNull<[u8]>);

impl Pool {
    pub fn new() -> Self {
        Self(NonNull::from(Vec::leak(vec![0; POOL_LEN])))
    }

    /// The engine must not run once the pool is gone.
    pub fn attach(&self, engine: &mut Unicorn<()>) -> Result<(), uc_error> {
        // SAFETY: the pool has this many bytes. An engine runs only while its hooks live, and they own the pool.
        unsafe { engine.mem_map_ptr(0, POOL_LEN as u64, Prot::ALL, self.0.as_ptr().cast()) }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: no borrow outlasts a hook, during which the CPU stands still.
        unsafe { self.0.as_ref() }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`.
        unsafe { self.0.as_mut() }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: this is the allocation that `new` leaked, whose capacity is its length.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}
