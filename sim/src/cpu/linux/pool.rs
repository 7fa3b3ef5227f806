//! The physical memory of a program, which unicorn and the harness both use.
#![allow(unsafe_code)]

use unicorn_engine::{Prot, Unicorn, uc_error};

use crate::address_space::{Mapping, Shortage};

/// Bytes that start as zeros.
pub struct Pool(Mapping);

impl Pool {
    pub fn new(len: usize) -> Result<Self, Shortage> {
        Mapping::new("the emulated program", len).map(Self)
    }

    /// Makes the pool an engine's physical memory.
    ///
    /// # Safety
    ///
    /// The engine must not run, or be asked to read or write memory, after the pool is dropped or
    /// while a slice from [`Self::bytes`] or [`Self::bytes_mut`] is in use.
    pub unsafe fn attach(&self, engine: &mut Unicorn<()>) -> Result<(), uc_error> {
        let start = self.0.bytes().as_ptr().cast();
        // SAFETY: the mapping has this many bytes, and the caller answers for when they are used.
        unsafe { engine.mem_map_ptr(0, self.0.bytes().len() as u64, Prot::ALL, start) }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the pool owns the mapping, and by the terms of `attach` no engine uses it meanwhile.
        unsafe { self.0.bytes().as_ref() }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and `&mut self` rules out any other slice.
        unsafe { self.0.bytes().as_mut() }
    }
}
