//! Where a file's symbols, tables and relocations say that functions start.

use object::elf::STV_DEFAULT;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolFlags, SymbolKind};
use understudy_model::ByteOrder::Little;
use understudy_model::cpu::Span;
use understudy_model::frames::scan::Landmarks;

use super::pointers::Pointers;
use crate::elf_symbols;
use crate::frames::binary::{Binary, around};

pub fn find(
    binary: &Binary,
    files: &[object::File],
    code: Vec<Span>,
    pointers: &Pointers,
) -> Landmarks {
    let arch = binary.headers.arch;
    let section_of = |pointer| {
        let (span, index) = around(&code, |span| *span, arch.code_address(pointer));
        index.and(Some(span))
    };
    let is_code = |pointer: &u64| section_of(*pointer).is_some();
    let mut landmarks = Landmarks {
        entry: Some(binary.headers.entry).filter(is_code),
        ..Landmarks::default()
    };

    for symbol in files.iter().flat_map(elf_symbols::read) {
        if !symbol.is_in_section || !is_code(&symbol.address) || is_preamble(symbol.name) {
            continue;
        }
        if symbol.is_label {
            landmarks.labels.push(symbol.address);
        } else {
            landmarks.functions.push(symbol.address);
        }
    }
    let targets = pointers.targets.iter().map(|(_, target)| *target);
    let stored = stored_pointers(binary, &files[0]);
    landmarks.pointers = targets.chain(stored).filter(is_code).collect();
    for table in &binary.dwarf.tables {
        landmarks
            .entries
            .extend(table.entries.iter().map(|entry| entry.span.address));
    }
    landmarks.entries.extend(binary.exidx.starts());
    let has_no_name = |pointer: &u64| binary.symbols.at(arch.code_address(*pointer)).is_none();
    let initialisers = binary.symbols.initialisers.iter().copied();
    landmarks.start_up = initialisers.filter(is_code).filter(has_no_name).collect();
    let sections = [".init", ".fini"].map(|name| files[0].section_by_name(name));
    landmarks
        .start_up
        .extend(sections.iter().flatten().map(|section| section.address()));

    let exports = files[0].dynamic_symbols().filter(is_public);
    landmarks.exported = exports.map(|symbol| symbol.address()).collect();
    let globals = files
        .iter()
        .flat_map(|file| file.symbols())
        .filter(is_public);
    landmarks.public = globals.map(|symbol| symbol.address()).collect();
    landmarks.data = data(files, section_of);
    for list in [
        &mut landmarks.functions,
        &mut landmarks.labels,
        &mut landmarks.pointers,
    ] {
        list.sort_unstable();
        list.dedup();
    }
    landmarks.code = code;
    landmarks
}

/// The words of data, in a file whose pointers have no relocations that name them.
fn stored_pointers<'a>(binary: &Binary, file: &'a object::File) -> impl Iterator<Item = u64> + 'a {
    let is_needed = !binary.headers.is_movable || file.section_by_name(".relr.dyn").is_some();
    let word_len = binary.headers.arch.word_size() as usize;
    let is_data = move |section: &object::Section| {
        is_needed
            && matches!(
                section.kind(),
                SectionKind::Data | SectionKind::ReadOnlyData
            )
    };
    let contents = file
        .sections()
        .filter(is_data)
        .filter_map(|section| section.data().ok());
    contents.flat_map(move |bytes| bytes.chunks_exact(word_len).map(|word| Little.number(word)))
}

/// Whether a symbol names the bytes before a function, which hold its type for kCFI and never run.
fn is_preamble(name: &str) -> bool {
    let is_real = name.starts_with("__cfi_check")
        || name.starts_with("__cfi_slowpath")
        || name == "__cfi_init";
    name.starts_with("__pfx_") || name.starts_with("__cfi_") && !is_real
}

fn is_public(symbol: &object::Symbol) -> bool {
    let is_visible =
        matches!(symbol.flags(), SymbolFlags::Elf { st_other, .. } if st_other & 3 == STV_DEFAULT);
    is_visible && symbol.is_global() && !symbol.is_undefined()
}

/// The objects among the code, and what Arm's mapping symbols mark as data.
fn data(files: &[object::File], section_of: impl Fn(u64) -> Option<Span>) -> Vec<Span> {
    let mut spans = Vec::new();
    let mut mappings = Vec::new();
    for symbol in files.iter().flat_map(|file| file.symbols()) {
        let (address, name) = (symbol.address(), symbol.name().unwrap_or_default());
        let Some(section) = section_of(address).filter(|_| symbol.section_index().is_some()) else {
            continue;
        };
        if let Some(kind @ ("$a" | "$t" | "$x" | "$d")) = name.split('.').next() {
            mappings.push((address, kind != "$d", section.end()));
        } else if symbol.kind() == SymbolKind::Data || is_preamble(name) {
            spans.push(Span::new(address, symbol.size()));
        }
    }
    mappings.sort_unstable();
    for (index, (start, is_code, section_end)) in mappings.iter().enumerate() {
        let next = mappings.get(index + 1).map_or(u64::MAX, |(next, ..)| *next);
        if !is_code {
            spans.push(Span::new(*start, next.min(*section_end) - start));
        }
    }
    spans
}
