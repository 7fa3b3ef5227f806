//! Judges unwind tables without running anything.
//!
//! Each function is executed on values such as "what the caller had in rbx" and "the caller's sp, less 24". A rule is
//! right at an instruction if it yields the caller's values on every path, whatever they are. The code alone says
//! what is where: a table only helps to tell which of two paths to try first.

mod conventions;
mod coverage;
mod execute;
mod graph;
mod image;
mod judge;
mod jump_table;
mod listing;
mod mistake;
mod state;
mod summary;
mod survey;
mod sweep;
mod value;
mod walk;

pub use coverage::Verdict;
pub use image::{Description, Exemption, Image, Region, Start};
pub use mistake::{Claimed, Discrepancy, Distance, Location, Mistake};
pub use walk::STEPS_PER_INSTRUCTION_MAX;

use crate::cpu::Span;
use crate::frames::Arch;
use coverage::Coverage;
use sweep::{guess_pointer, sweep};

/// Where a file says that its code and its functions are. On ARM, a pointer has its Thumb bit.
#[derive(Default)]
pub struct Landmarks {
    /// The sections of code, in order and apart.
    pub code: Vec<Span>,
    /// Where the kernel starts it.
    pub entry: Option<u64>,
    /// The start-up files' functions that have no symbol.
    pub start_up: Vec<u64>,
    /// The symbols of functions, in order.
    pub functions: Vec<u64>,
    /// Those that other files can call.
    pub exported: Vec<u64>,
    /// The global ones, which only what is linked with the file can call.
    pub public: Vec<u64>,
    /// The first address of each entry of a table.
    pub entries: Vec<u64>,
    /// The symbols in the code that have no type, and so no Thumb bit either.
    pub labels: Vec<u64>,
    /// What the data points to in the code, in order.
    pub pointers: Vec<u64>,
    /// What the symbols say is data among the code.
    pub data: Vec<Span>,
}

/// The verdicts on a file.
pub struct Scanned {
    arch: Arch,
    coverage: Coverage,
    /// In the order of their addresses. Paths that differ may each have one at the same instruction.
    pub mistakes: Vec<Mistake>,
    /// The start of each function that was found, in order.
    pub functions: Vec<u64>,
}

/// Follows every function of a file.
pub fn scan(image: &dyn Image, landmarks: &Landmarks) -> Scanned {
    survey::Survey::new(image, landmarks).run()
}

/// How many bytes the instruction at an address has. On ARM, the address has its Thumb bit.
pub fn instruction_len(image: &dyn Image, pointer: u64) -> usize {
    let available = image.code(image.arch().code_address(pointer)).len();
    let first = sweep(image, pointer, u64::MAX).next();
    first.map_or(0, |(_, instruction)| available.min(instruction.len.into()))
}

impl Scanned {
    /// The Thumb bit of the function that an address is in.
    pub fn thumb_bit(&self, address: u64) -> u64 {
        let count = self
            .functions
            .partition_point(|start| *start <= address | 1);
        let last = self.functions[..count].last();
        last.map_or(0, |start| start - self.arch.code_address(*start))
    }

    /// Gives each instruction of a span with its verdict. What is unreached is read straight on, and its padding left out.
    pub fn instructions(&self, image: &dyn Image, span: Span, mut take: impl FnMut(u64, Verdict)) {
        let verdicts = self.coverage.from(span.address);
        let verdicts = &verdicts[..verdicts.len().min(span.len as usize)];
        let mut offset = 0;
        while let Some(verdict) = verdicts.get(offset) {
            let address = span.address + offset as u64;
            if *verdict != Verdict::Unreached {
                if *verdict > Verdict::Continued {
                    take(address, *verdict);
                }
                offset += 1;
                continue;
            }
            let unreached = self.coverage.unreached(address, span.end() - address);
            let sweep = sweep(image, guess_pointer(image, address), unreached.end());
            for (pointer, _) in sweep.filter(|(_, instruction)| !instruction.is_padding) {
                take(image.arch().code_address(pointer), Verdict::Unreached);
            }
            offset += unreached.len as usize;
        }
    }
}
