//! Walks the stack of a stopped thread by its files' unwind tables.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use framehop::{
    CacheNative, FrameAddress, MayAllocateDuringUnwind, Module, UnwindRegsNative, Unwinder as _,
    UnwinderNative,
};
use procfs::process::{MMPermissions, MMapPath};

use super::CodeAddress;
use super::tables::{Bytes, Tables};
use crate::process::{Memory, Pid, ProcFs};

const DEPTH_MAX: usize = 64;
/// How much of a stack is read at a time.
const WINDOW_LEN: usize = 8 << 10;

/// The registers from which a walk starts.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct FrameRegisters {
    pub instruction_pointer: u64,
    pub(in crate::process) others: UnwindRegsNative,
}

/// Part of a file, as code in a process.
struct Mapping {
    addresses: Range<u64>,
    file_offset: u64,
    path: Arc<Path>,
    /// The file's own address for its start, once its tables have been loaded.
    own_start: Option<u64>,
}

/// For one process, until it maps other code.
pub struct Unwinder {
    mappings: Vec<Mapping>,
    modules: UnwinderNative<Bytes, MayAllocateDuringUnwind>,
    cache: CacheNative<MayAllocateDuringUnwind>,
}

/// The part of a stack that has been read last.
#[derive(Default)]
struct Window {
    start: u64,
    bytes: Vec<u8>,
}

impl Window {
    fn held(&self, address: u64) -> Option<u64> {
        let rest = self
            .bytes
            .get(address.wrapping_sub(self.start) as usize..)?;
        rest.first_chunk().copied().map(u64::from_le_bytes)
    }

    fn word(&mut self, memory: &impl Memory, address: u64) -> Option<u64> {
        if self.held(address).is_none() {
            self.start = address;
            self.bytes.resize(WINDOW_LEN, 0);
            let len = memory.read_some(address, &mut self.bytes);
            self.bytes.truncate(len);
        }
        self.held(address)
    }
}

impl Unwinder {
    /// For the process of this thread.
    pub fn new(proc_fs: &ProcFs, thread: Pid) -> Self {
        let mut mappings = Vec::new();
        for map in proc_fs.maps(thread).into_iter().flatten() {
            if let MMapPath::Path(path) = map.pathname
                && map.perms.contains(MMPermissions::EXECUTE)
            {
                mappings.push(Mapping {
                    addresses: map.address.0..map.address.1,
                    file_offset: map.offset,
                    path: path.into(),
                    own_start: None,
                });
            }
        }
        Self {
            mappings,
            modules: UnwinderNative::new(),
            cache: CacheNative::new(),
        }
    }

    /// Loads the tables for an address, if it is the first in its file.
    fn locate(&mut self, address: u64) -> Option<CodeAddress> {
        let mapping = self
            .mappings
            .iter_mut()
            .find(|one| one.addresses.contains(&address))?;
        let Range { start, end } = mapping.addresses;
        if mapping.own_start.is_none() {
            let tables = Tables::of(&mapping.path)?;
            let mut sections = tables.sections.clone();
            sections.base_svma =
                tables.address_of(mapping.file_offset..mapping.file_offset + (end - start))?;
            mapping.own_start = Some(sections.base_svma);
            self.modules
                .add_module(Module::new(String::new(), start..end, start, sections));
        }
        Some(CodeAddress {
            file: mapping.path.clone(),
            address: mapping.own_start?.wrapping_add(address - start),
        })
    }

    /// The innermost first.
    pub fn walk(&mut self, memory: &impl Memory, start: FrameRegisters) -> Vec<CodeAddress> {
        let mut registers = start.others;
        let mut window = Window::default();
        let mut read = |address| window.word(memory, address).ok_or(());
        let mut frame = FrameAddress::from_instruction_pointer(start.instruction_pointer);
        let mut all = Vec::new();
        for _ in 0..DEPTH_MAX {
            all.extend(self.locate(frame.address_for_lookup()));
            let caller =
                self.modules
                    .unwind_frame(frame, &mut registers, &mut self.cache, &mut read);
            match caller
                .ok()
                .flatten()
                .and_then(FrameAddress::from_return_address)
            {
                Some(caller) => frame = caller,
                None => break,
            }
        }
        all
    }
}
