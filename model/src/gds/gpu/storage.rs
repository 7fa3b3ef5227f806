//! The bytes of one device buffer. Only the blocks that have been touched take memory.

use std::collections::BTreeMap;
use std::rc::Rc;

/// What device memory holds until it is written. A real GPU's holds whatever was there before.
pub const FRESH_BYTE: u8 = 0xa5;

pub const BLOCK_LEN: u64 = 1 << 20;

/// A copy shares each block with its original until one of them touches it.
#[derive(Clone)]
pub struct Storage {
    len: u64,
    blocks: BTreeMap<u64, Rc<Vec<u8>>>,
}

impl Storage {
    pub fn new(len: u64) -> Self {
        Self {
            len,
            blocks: BTreeMap::new(),
        }
    }

    /// The bytes from `offset` up to `len` more, or to the end of their block.
    pub fn piece(&mut self, offset: u64, len: u64) -> &mut [u8] {
        let start = offset / BLOCK_LEN * BLOCK_LEN;
        let block_len = BLOCK_LEN.min(self.len - start) as usize;
        let block = self
            .blocks
            .entry(start)
            .or_insert_with(|| Rc::new(vec![FRESH_BYTE; block_len]));
        let rest = &mut Rc::make_mut(block)[(offset - start) as usize..];
        let len = rest.len().min(len as usize);
        &mut rest[..len]
    }
}
