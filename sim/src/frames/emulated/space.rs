//! The emulator's memory, as a witness reads it.

use std::path::Path;

use understudy_model::cpu::Span;

use crate::cpu::linux::Space;
use crate::frames::Process;

impl Process for Space {
    fn origin(&self, address: u64) -> Option<(&Path, u64)> {
        self.origin(address)
    }

    fn mapping(&self, address: u64) -> Option<Span> {
        self.mapping(address)
    }

    fn bytes(&self, span: Span) -> Option<Vec<u8>> {
        self.bytes(span)
    }

    fn listed(&self, address: u64) -> u64 {
        address
    }
}
