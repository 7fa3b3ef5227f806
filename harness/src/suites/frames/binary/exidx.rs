//! The index of `.ARM.exidx`.

use object::elf::PT_ARM_EXIDX;
use understudy_model::cpu::Span;
use understudy_model::frames::exidx::{Entry, Error, relative};
use understudy_model::frames::{Arch, Memory};
use understudy_sim::cpu::linux::Headers;

use super::{Loaded, around};

pub const NAME: &str = ".ARM.exidx";

/// `None` cannot be unwound.
type Instructions = Result<Option<Entry>, Error>;

pub struct Table {
    /// Each holds up to the next.
    entries: Vec<(Span, Instructions)>,
    /// The first thing that is wrong with the index itself. The entry is left out.
    pub flaw: Option<String>,
}

impl Table {
    pub fn read(headers: &Headers, data: &[u8]) -> Self {
        let mut table = Self {
            entries: Vec::new(),
            flaw: None,
        };
        let segment = headers.find(PT_ARM_EXIDX).map(|segment| segment.in_memory);
        let Some(span) = segment.filter(|span| span.len > 0 && headers.arch() == Arch::Arm) else {
            return table;
        };
        let (file, end) = (Loaded(headers, data), headers.extent().end());
        // A linker gives no entry to the code before the first function that can be unwound.
        table.entries.push((Span::new(0, end), Ok(None)));
        for place in (span.address..span.end()).step_by(8) {
            let Some(word) = file.number(place, 4) else {
                table
                    .flaw
                    .get_or_insert("it runs past the end of the file".into());
                break;
            };
            let start = relative(place, word as u32) & !1;
            if word >> 31 == 1 || start > end {
                let flaw = format!("the entry at {place:#x} is for no address in the file");
                table.flaw.get_or_insert(flaw);
                continue;
            }
            if table
                .entries
                .last()
                .is_some_and(|(last, _)| last.address > start)
            {
                let flaw = format!("the entry at {place:#x} is out of order");
                table.flaw.get_or_insert(flaw);
            }
            table
                .entries
                .push((Span::new(start, end - start), Entry::read(&file, place + 4)));
        }
        table.entries.sort_by_key(|(span, _)| span.address);
        super::keep_apart(&mut table.entries, |(span, _)| span);
        table
    }

    pub fn around(&self, address: u64) -> Span {
        around(&self.entries, |(span, _)| *span, address).0
    }

    fn find(&self, address: u64) -> Option<&(Span, Instructions)> {
        let index = around(&self.entries, |(span, _)| *span, address).1?;
        Some(&self.entries[index])
    }

    /// The inner `None` says that the code cannot be unwound.
    pub fn at(&self, address: u64) -> Option<Option<&Entry>> {
        self.find(address).map(|_| Some(self.entry(address)?.1))
    }

    /// The entry by which an address can be unwound, with its code.
    pub fn entry(&self, address: u64) -> Option<(Span, &Entry)> {
        let (span, instructions) = self.find(address)?;
        Some((*span, instructions.as_ref().ok()?.as_ref()?))
    }

    /// What is wrong, if the entry around an address cannot be read.
    pub fn damage(&self, address: u64) -> Option<&Error> {
        self.find(address)?.1.as_ref().err()
    }

    /// The first address of each entry that can be unwound.
    pub fn starts(&self) -> impl Iterator<Item = u64> {
        let usable = self
            .entries
            .iter()
            .filter(|(_, entry)| matches!(entry, Ok(Some(_))));
        usable.map(|(span, _)| span.address)
    }
}
