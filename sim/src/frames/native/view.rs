//! The memory of a thread that stands still, as a witness reads it.

use std::cell::RefCell;
use std::path::Path;

use understudy_model::cpu::Span;
use understudy_model::frames::flow::call_before;
use understudy_model::frames::{Arch, Memory};

use super::files::Files;
use super::regions;
use super::space::Space;
use crate::frames::Process;
use crate::process::Memory as Bytes;
use crate::process::debugger::Tracee;

/// The slots of a frame are mostly in one block.
const BLOCK_LEN: u64 = 512;
const CALL_LEN_MAX: u64 = 7;

/// The blocks that have been read since the thread last ran.
#[derive(Default)]
pub struct Cache(RefCell<Vec<(u64, [u8; BLOCK_LEN as usize])>>);

impl Cache {
    pub fn clear(&mut self) {
        self.0.get_mut().clear();
    }
}

pub struct View<'a> {
    pub tracee: Tracee,
    pub space: &'a Space,
    pub cache: &'a Cache,
}

impl View<'_> {
    /// Whether an address may be executed. Only for code from no file, or for data, is that slow to find out.
    pub fn is_code(&self, address: u64) -> bool {
        let mut known = self.space.known_code.borrow_mut();
        let is_in = |all: &[Span]| all.iter().any(|span| span.contains(address));
        if self.space.mapping(address).is_some() || is_in(&known) {
            return true;
        }
        if self.number(address, 1).is_none() {
            return false;
        }
        let code = regions::of(self.tracee)
            .into_iter()
            .filter(|region| region.is_code);
        *known = code.map(|region| region.span).collect();
        is_in(&known)
    }

    /// Whether a call instruction ends at an address of code.
    pub fn follows_call(&self, address: u64, files: &Files) -> bool {
        let code_before = |len: u64| {
            let start = address.wrapping_sub(len);
            match self.space.watched(start) {
                Some(listed) => Some(
                    files
                        .text(listed)?
                        .from(listed)
                        .get(..len as usize)?
                        .to_vec(),
                ),
                None => self.bytes(Span::new(start, len)),
            }
        };
        // A mapping may start less than the longest call before it.
        let code = (2..=CALL_LEN_MAX).rev().find_map(code_before);
        code.is_some_and(|code| call_before(Arch::X86_64, address, &code).is_some())
    }
}

impl Bytes for View<'_> {
    fn read_some(&self, address: u64, bytes: &mut [u8]) -> usize {
        let (start, offset) = (
            address - address % BLOCK_LEN,
            (address % BLOCK_LEN) as usize,
        );
        if offset + bytes.len() > BLOCK_LEN as usize {
            return self.tracee.read_some(address, bytes);
        }
        let mut blocks = self.cache.0.borrow_mut();
        let known = blocks.iter().position(|(other, _)| *other == start);
        if known.is_none() {
            let mut block = [0; BLOCK_LEN as usize];
            if self.tracee.read_into(start, &mut block).is_err() {
                return 0;
            }
            blocks.push((start, block));
        }
        let (_, block) = &blocks[known.unwrap_or(blocks.len() - 1)];
        bytes.copy_from_slice(&block[offset..][..bytes.len()]);
        bytes.len()
    }

    fn write_some(&self, address: u64, bytes: &[u8]) -> usize {
        let written = self.tracee.write_some(address, bytes);
        for (start, block) in self.cache.0.borrow_mut().iter_mut() {
            for (at, byte) in (address..).zip(&bytes[..written]) {
                if let Some(cached) = block.get_mut(at.wrapping_sub(*start) as usize) {
                    *cached = *byte;
                }
            }
        }
        written
    }
}

impl Memory for View<'_> {
    fn number(&self, address: u64, len: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read_into(address, &mut bytes[..len as usize]).ok()?;
        Some(u64::from_le_bytes(bytes))
    }
}

impl Process for View<'_> {
    fn origin(&self, _: u64) -> Option<(&Path, u64)> {
        None
    }

    fn mapping(&self, address: u64) -> Option<Span> {
        let mut spans = regions::of(self.tracee)
            .into_iter()
            .map(|region| region.span);
        spans.find(|span| span.contains(address))
    }

    fn bytes(&self, span: Span) -> Option<Vec<u8>> {
        self.tracee.read(span.address, span.len as usize).ok()
    }

    fn listed(&self, address: u64) -> u64 {
        let mapping = self.space.mapping(address);
        mapping.map_or(address, |mapping| mapping.listed(address))
    }
}
