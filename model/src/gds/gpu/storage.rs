//! The bytes of one device buffer. Only the blocks that have been touched take memory.

use std::collections::BTreeMap;

/// What device memory holds until it is written. A real GPU's holds whatever was there before.
pub const FRESH_BYTE: u8 = 0xa5;

pub const BLOCK_LEN: u64 = 1 << 20;

#[derive(Default)]
pub struct Storage {
    blocks: BTreeMap<u64, Box<[u8]>>,
}

impl Storage {
    /// The bytes from `offset` up to `len` more, or to the end of their block.
    pub fn piece(&mut self, buffer_len: u64, offset: u64, len: u64) -> &mut [u8] {
        let start = offset / BLOCK_LEN * BLOCK_LEN;
        let fresh = || vec![FRESH_BYTE; BLOCK_LEN.min(buffer_len - start) as usize].into();
        let rest = &mut self.blocks.entry(start).or_insert_with(fresh)[(offset - start) as usize..];
        let len = rest.len().min(len as usize);
        &mut rest[..len]
    }
}
