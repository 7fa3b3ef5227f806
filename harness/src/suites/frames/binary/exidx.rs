//! The index of `.ARM.exidx`.

use object::elf::PT_ARM_EXIDX;
use understudy_model::cpu::Span;
use understudy_model::frames::exidx::{Entry, relative};
use understudy_model::frames::{Arch, Memory};
use understudy_sim::cpu::linux::Headers;

use super::{Loaded, around};

/// Each entry holds up to the next. `None` cannot be unwound.
pub struct Table(Vec<(Span, Option<Entry>)>);

impl Table {
    pub fn read(headers: &Headers, data: &[u8]) -> Result<Self, String> {
        let segment = headers
            .find(PT_ARM_EXIDX)
            .filter(|_| headers.arch == Arch::Arm);
        let (span, file) = (
            segment.map_or(Span::new(0, 0), |segment| segment.in_memory),
            Loaded(headers, data),
        );
        // A linker gives no entry to the code before the first function that can be unwound.
        let mut entries = Vec::from_iter((span.len > 0).then_some((Span::new(0, 0), None)));
        for place in (span.address..span.end()).step_by(8) {
            let word = file
                .number(place, 4)
                .ok_or("it runs past the end of the file")?;
            let start = relative(place, word as u32) & !1;
            if word >> 31 == 1 || start > headers.extent().end() {
                return Err(format!(
                    "the entry at {place:#x} is for no address in the file"
                ));
            }
            if let Some((last, _)) = entries.last_mut() {
                last.len = start
                    .checked_sub(last.address)
                    .ok_or(format!("the entry at {place:#x} is out of order"))?;
            }
            let entry = Entry::read(&file, place + 4)
                .map_err(|error| format!("for the code at {start:#x}: {error}"))?;
            entries.push((Span::new(start, headers.extent().end() - start), entry));
        }
        Ok(Self(entries))
    }

    pub fn around(&self, address: u64) -> Span {
        around(&self.0, |(span, _)| *span, address).0
    }

    /// The inner `None` says that the code cannot be unwound.
    pub fn at(&self, address: u64) -> Option<Option<&Entry>> {
        around(&self.0, |(span, _)| *span, address)
            .1
            .map(|index| self.0[index].1.as_ref())
    }
}
