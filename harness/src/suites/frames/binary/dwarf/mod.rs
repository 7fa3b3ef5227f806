//! `.eh_frame` and `.debug_frame`.

mod entries;
pub mod expression;
pub mod index;
mod rows;

use std::rc::Rc;

use object::elf::PF_X;
use understudy_model::cpu::Span;
use understudy_model::frames::row::{Row, Step};
use understudy_sim::cpu::linux::Headers;

use super::reader::Damage;
use super::{around, section};
use crate::error::Result;
pub use entries::Entry;
use entries::{Format, Section};

/// One section.
pub struct Table {
    section: Section,
    /// In the order of their code.
    pub entries: Vec<Entry>,
    /// The offsets of the damaged entries that do not tell which code they are about.
    pub strays: Vec<(usize, Damage)>,
}

pub struct Tables {
    /// `.eh_frame` comes first, and a run uses it where both cover an address.
    pub tables: Vec<Table>,
}

impl Table {
    fn new(section: Section, headers: &Headers) -> Self {
        let mut entries = Vec::new();
        let mut strays = Vec::new();
        for mut entry in section.entries() {
            let start = section.arch.code_address(entry.span.address);
            let mut code = headers.loaded().filter(|one| one.flags & PF_X != 0);
            let segment = code.find(|one| start > 0 && one.in_memory.contains(start));
            // A linker leaves the entries of code that it has dropped.
            let Some(segment) = segment.filter(|_| entry.span.len > 0) else {
                if let Err(damage) = entry.body {
                    strays.push((entry.offset, damage));
                }
                continue;
            };
            entry.span.address = start;
            if entry.span.len > segment.in_memory.end() - start {
                entry.span.len = segment.in_memory.end() - start;
                entry.body = entry.body.and(Err(Damage::Range));
            }
            entries.push(entry);
        }
        entries.sort_by_key(|entry| entry.span.address);
        super::keep_apart(&mut entries, |entry| &mut entry.span);
        Self {
            section,
            entries,
            strays,
        }
    }

    pub fn name(&self) -> &'static str {
        self.section.name()
    }

    /// The entry around an address, or else the gap between two.
    pub fn around(&self, address: u64) -> (Span, Option<&Entry>) {
        let (span, index) = around(&self.entries, |entry| entry.span, address);
        (span, index.map(|index| &self.entries[index]))
    }

    /// An entry's rows, which are not kept.
    pub fn steps(&self, entry: &Entry) -> Result<Vec<Step>, Damage> {
        rows::of(&self.section, entry)
    }

    fn kept_steps<'a>(&self, entry: &'a Entry) -> Result<&'a [Step], &'a Damage> {
        entry.steps.get_or_init(|| self.steps(entry)).as_deref()
    }
}

impl Tables {
    pub fn read(headers: &Headers, data: &[u8], files: &[object::File]) -> Result<Self> {
        let new = |format, address, bytes: &[u8], is_len_known| {
            let section = Section {
                format,
                arch: headers.arch(),
                address,
                bytes: bytes.to_vec(),
                is_len_known,
            };
            Table::new(section, headers)
        };
        let mut tables = Vec::new();
        if let Some((address, bytes)) = section(files, ".eh_frame")? {
            tables.push(new(Format::EhFrame, address, &bytes, true));
        } else if let Some(address) = index::table_address(headers, data)
            && let Some(bytes) = headers.from(data, address)
        {
            tables.push(new(Format::EhFrame, address, bytes, false));
        }
        if let Some((address, bytes)) = section(files, ".debug_frame")? {
            tables.push(new(Format::DebugFrame, address, &bytes, true));
        }
        Ok(Self { tables })
    }

    /// The entry around an address, or the gap between two.
    pub fn around(&self, address: u64) -> Span {
        let spans = self.tables.iter().map(|table| table.around(address).0);
        spans.fold(Span::new(0, u64::MAX), super::overlap)
    }

    /// The entry that a run uses at an address.
    fn entry(&self, address: u64) -> Option<(&Table, &Entry)> {
        let mut tables = self.tables.iter();
        tables.find_map(|table| Some((table, table.around(address).1?)))
    }

    /// The name of the section and what is wrong, if the entry around an address cannot be read.
    pub fn damage(&self, address: u64) -> Option<(&'static str, &Damage)> {
        let (table, entry) = self.entry(address)?;
        Some((table.name(), table.kept_steps(entry).err()?))
    }

    /// Whether the entry around an address says that its caller was interrupted, and made no call.
    pub fn is_signal_frame(&self, address: u64) -> bool {
        self.entry(address)
            .is_some_and(|(_, entry)| entry.is_signal_frame())
    }

    /// The code of the entry around an address, and where its language's data is.
    pub fn language_data(&self, address: u64) -> Option<(Span, u64)> {
        let (_, entry) = self.entry(address)?;
        let table = entry.body.as_ref().ok()?.exception_table;
        (table != 0).then_some((entry.span, table))
    }

    pub fn is_empty(&self) -> bool {
        self.tables.iter().all(|table| table.entries.is_empty())
    }

    /// The rules at an address, and the name of their section. A damaged entry has none.
    pub fn row(&self, address: u64) -> Option<(Rc<Row>, &'static str)> {
        let (steps, name) = self.steps_up_to(address)?;
        Some((steps.last()?.row.clone(), name))
    }

    /// Whether the entry around an address has signed the return address by then, even if it is signed no longer.
    pub fn has_signed_by(&self, address: u64) -> bool {
        self.steps_up_to(address)
            .is_some_and(|(steps, _)| steps.iter().any(|step| step.row.is_signed))
    }

    /// The rows of the entry around an address that start at or before it, and the name of their section.
    fn steps_up_to(&self, address: u64) -> Option<(&[Step], &'static str)> {
        let (table, entry) = self.entry(address)?;
        let steps = table.kept_steps(entry).ok()?;
        let count = steps.partition_point(|step| step.start <= address);
        Some((&steps[..count], table.name()))
    }
}

impl Entry {
    pub fn is_signal_frame(&self) -> bool {
        self.body
            .as_ref()
            .is_ok_and(|body| body.common.is_signal_frame)
    }
}
