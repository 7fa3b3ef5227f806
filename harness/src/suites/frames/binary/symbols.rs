//! The names of a file's functions, and which of its code the toolchain supplies.

use std::collections::HashSet;

use object::{Object, ObjectSection, SectionKind};
use understudy_model::ByteOrder::Little;
use understudy_model::cpu::Span;
use understudy_model::frames::Arch;

use super::around;
use crate::elf_symbols::{self, Aliases, CodeSymbol};

/// The functions of `crt1.o`, `crti.o` and `crtbegin.o` that often have no unwind table.
const START_UP: [&str; 9] = [
    "_init",
    "_fini",
    "call_weak_fn",
    "frame_dummy",
    "register_tm_clones",
    "deregister_tm_clones",
    "__do_global_dtors_aux",
    "__do_init",
    "__do_fini",
];
/// How linkers name their stubs for far branches, for interworking, and for a Cortex-A53's errata.
const STUB_ENDINGS: [&str; 3] = ["_veneer", "_from_thumb", "_from_arm"];
const STUB_BEGINNINGS: [&str; 7] = [
    "__AArch64",
    "__ARMv",
    "__ARMV",
    "__Thumbv",
    "__CortexA53",
    "e843419",
    "e835769",
];

pub struct Symbol {
    pub span: Span,
    /// The plainest first.
    pub names: Vec<String>,
}

/// Code that no programmer could give an unwind table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Glue {
    Stub,
    StartUp,
}

pub struct Symbols {
    /// In order, and apart.
    functions: Vec<Symbol>,
    sections: Vec<(Span, String)>,
    /// The functions of `.init_array` and `.fini_array`, among which are `crtbegin.o`'s. They have their Thumb bits.
    pub initialisers: Vec<u64>,
    /// The names whose code only chooses an implementation.
    pub indirect: Vec<String>,
}

/// A backtrace reads best with a function's name that has no underscores before it.
fn obscurity(symbol: &CodeSymbol) -> (bool, usize, bool, usize) {
    let len = symbol.name.len();
    let underscores = len - symbol.name.trim_start_matches('_').len();
    (symbol.is_label, underscores, symbol.is_local, len)
}

impl Symbols {
    pub fn read(arch: Arch, files: &[object::File]) -> Self {
        let code = files[0]
            .sections()
            .filter(|section| section.kind() == SectionKind::Text);
        let sections = code.map(|one| {
            (
                Span::new(one.address(), one.size()),
                one.name().unwrap_or_default().to_owned(),
            )
        });
        let arrays = [".init_array", ".fini_array"]
            .into_iter()
            .filter_map(|name| files[0].section_by_name(name));
        let initialisers = arrays.flat_map(|array| {
            let span = Span::new(array.address(), array.size());
            let stored = array
                .data()
                .unwrap_or_default()
                .chunks(arch.word_size() as usize)
                .map(|word| Little.number(word));
            let relocations = files[0]
                .dynamic_relocations()
                .into_iter()
                .flatten()
                .filter(move |(place, _)| span.contains(*place));
            stored.chain(relocations.map(|(_, relocation)| relocation.addend() as u64))
        });
        let mut symbols = Self {
            functions: Vec::new(),
            sections: sections.collect(),
            initialisers: initialisers.collect(),
            indirect: Vec::new(),
        };

        symbols.sections.retain(|(span, _)| span.len > 0);
        symbols.sections.sort_by_key(|(span, _)| span.address);

        let mut found = Vec::new();
        for mut symbol in files.iter().flat_map(elf_symbols::read) {
            symbol.address = arch.code_address(symbol.address);
            if !symbol.is_in_section || symbols.section(symbol.address).is_none() {
                continue;
            }
            if symbol.is_indirect {
                symbols.indirect.push(symbol.name.to_owned());
            }
            found.push(symbol);
        }
        let typed = found.iter().filter(|symbol| !symbol.is_label);
        let typed = HashSet::<u64>::from_iter(typed.map(|symbol| symbol.address));
        let mut sized_until = 0;
        for aliases in elf_symbols::by_address(found, obscurity) {
            let Aliases {
                address,
                size,
                names,
                ..
            } = aliases;
            // A label inside a function is no function.
            // NASM names one after its function, and gives neither a size.
            let is_named_after = |last: &Symbol| {
                let rest = names[0].strip_prefix(&last.names[0]);
                rest.is_some_and(|rest| rest.starts_with('.')) && !typed.contains(&address)
            };
            if size == 0
                && (address < sized_until || symbols.functions.last().is_some_and(is_named_after))
            {
                continue;
            }
            if let Some(last) = symbols.functions.last_mut() {
                last.span.len = last.span.len.min(address - last.span.address);
            }
            let section_end = symbols
                .section(address)
                .map_or(address, |(span, _)| span.end());
            sized_until = sized_until.max(address.saturating_add(size));
            symbols.functions.push(Symbol {
                span: Span::new(
                    address,
                    if size == 0 { section_end } else { sized_until } - address,
                ),
                names,
            });
        }
        symbols
    }

    pub fn at(&self, address: u64) -> Option<&Symbol> {
        around(&self.functions, |symbol| symbol.span, address)
            .1
            .map(|index| &self.functions[index])
    }

    /// The space between the symbols on each side of an address.
    pub fn gap(&self, address: u64) -> Span {
        around(&self.functions, |symbol| symbol.span, address).0
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.functions.iter().flat_map(|symbol| &symbol.names)
    }

    /// The section of code around an address.
    pub fn section(&self, address: u64) -> Option<(Span, &str)> {
        let index = around(&self.sections, |(span, _)| *span, address).1?;
        let (span, name) = &self.sections[index];
        Some((*span, name))
    }

    /// What the file itself says of an address.
    pub fn glue(&self, address: u64) -> Option<Glue> {
        let is_stub = |name: &str| {
            STUB_ENDINGS.iter().any(|end| name.ends_with(end))
                || STUB_BEGINNINGS.iter().any(|start| name.starts_with(start))
        };
        match (
            self.section(address).map_or("", |(_, name)| name),
            self.at(address).map(|symbol| symbol.names[0].as_str()),
        ) {
            (section, _) if section.starts_with(".plt") || section == ".iplt" => Some(Glue::Stub),
            (".init" | ".fini", _) => Some(Glue::StartUp),
            (_, Some(name)) if is_stub(name) => Some(Glue::Stub),
            (_, Some(name)) => START_UP.contains(&name).then_some(Glue::StartUp),
            (_, None) => {
                let is_here = |pointer: &u64| [address, address | 1].contains(pointer);
                self.initialisers
                    .iter()
                    .any(is_here)
                    .then_some(Glue::StartUp)
            }
        }
    }
}
