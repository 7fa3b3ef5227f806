//! The address space: virtual pages on a fixed block of physical memory.
//!
//! Mapping and unmapping in unicorn is slow, so that happens once and its TLB hook asks this table.

use understudy_model::cpu::Span;
use unicorn_engine::Prot;

use super::Error;

pub const PAGE: u64 = 4096;

/// Bytes of physical memory. The host provides only the pages that are touched.
pub const PHYSICAL_LEN: u64 = 16 << 20;

/// What code may do with a page besides reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Run it.
    Execute,
    /// Write it.
    Write,
}

impl Access {
    pub(super) fn protection(self) -> Prot {
        match self {
            Self::Execute => Prot::READ | Prot::EXEC,
            Self::Write => Prot::READ | Prot::WRITE,
        }
    }
}

/// What memory holds where nothing has been put.
#[derive(Clone, Copy)]
pub struct Filling {
    /// It chooses the noise.
    pub seed: u64,
    /// The pages that start in here hold zeros instead.
    pub zeros: Span,
}

impl Filling {
    pub(super) fn page(&self, address: u64) -> [u8; PAGE as usize] {
        let mut bytes = [0; PAGE as usize];
        if !self.zeros.contains(address) {
            fastrand::Rng::with_seed(address ^ self.seed).fill(&mut bytes);
        }
        bytes
    }
}

/// Pages that are contiguous in both address spaces.
#[derive(Clone, Copy)]
pub struct Region {
    pub pages: Span,
    pub physical: u64,
    pub access: Access,
}

#[derive(Default)]
pub struct Space {
    pub regions: Vec<Region>,
}

impl Space {
    /// The physical address of a byte, and its region.
    pub fn translate(&self, address: u64) -> Option<(u64, Region)> {
        let region = self
            .regions
            .iter()
            .rev()
            .find(|region| region.pages.contains(address))?;
        Some((region.physical + (address - region.pages.address), *region))
    }

    pub fn add(&mut self, pages: Span, access: Access) -> Result<Region, Error> {
        let physical = self
            .regions
            .last()
            .map_or(0, |last| last.physical + last.pages.len);
        if pages.len > PHYSICAL_LEN - physical {
            return Err(Error::OutOfMemory);
        }
        let region = Region {
            pages,
            physical,
            access,
        };
        self.regions.push(region);
        Ok(region)
    }
}

/// The whole pages that a span touches.
pub fn pages(span: Span) -> Span {
    let first = span.address / PAGE;
    let last = span.address.saturating_add(span.len.saturating_sub(1)) / PAGE;
    Span::new(first * PAGE, (last - first + 1).saturating_mul(PAGE))
}
