//! What keeps an unwinder from using a table at all.

use std::collections::BTreeMap;

use understudy_model::cpu::Span;
use understudy_model::frames::scan::Verdict;

use super::file::File;
use crate::frames::binary::dwarf::index;
use crate::frames::binary::{exidx, sframe};

/// The name of a section, and what is wrong with it.
type Flaw = (&'static str, String);

pub struct Flaws<'a> {
    file: &'a File,
    /// By the start of the function.
    misses: BTreeMap<u64, index::Miss>,
    index_flaw: Option<index::Flaw>,
}

impl<'a> Flaws<'a> {
    pub fn new(file: &'a File) -> Self {
        let binary = &file.binary;
        let (misses, index_flaw) = match index::check(&binary.dwarf, &binary.headers, &binary.data)
        {
            Ok(misses) => (BTreeMap::from_iter(misses), None),
            Err(flaw) => (BTreeMap::new(), Some(flaw)),
        };
        Self {
            file,
            misses,
            index_flaw,
        }
    }

    pub fn of_function(&self, span: Span, instructions: &[(u64, Verdict)]) -> Vec<Flaw> {
        let mut flaws = Vec::new();
        if let Some((address, _)) = instructions.iter().find(|one| one.1 == Verdict::Damaged) {
            for (table, _, steps) in self.file.entries(*address) {
                flaws.extend(steps.err().map(|damage| (table, damage.to_string())));
            }
        }
        if let Some(damage) = self.file.binary.exidx.damage(span.address) {
            flaws.push((exidx::NAME, damage.to_string()));
        }
        if let Some((_, miss)) = self.misses.range(span.address..span.end()).next() {
            flaws.push((index::NAME, miss.to_string()));
        }
        flaws
    }

    /// Those that belong to no one function.
    pub fn of_tables(&self) -> Vec<Flaw> {
        let mut flaws = Vec::new();
        for table in &self.file.binary.dwarf.tables {
            if let Some((offset, damage)) = table.strays.first() {
                flaws.push((table.name(), format!("the entry at {offset:#x}: {damage}")));
            }
        }
        if let Some(flaw) = &self.file.binary.exidx.flaw {
            flaws.push((exidx::NAME, flaw.clone()));
        }
        if let Some(Err(damage)) = &self.file.sframe {
            flaws.push((sframe::NAME, damage.to_string()));
        }
        if let Some(flaw) = &self.index_flaw {
            flaws.push((index::NAME, flaw.to_string()));
        }
        flaws
    }
}
