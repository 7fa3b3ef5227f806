//! Where a file's symbols, tables and relocations say that functions start.

use object::elf::STV_DEFAULT;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolFlags};
use understudy_model::ByteOrder::Little;
use understudy_model::cpu::Span;
use understudy_model::frames::scan::Landmarks;

use super::pointers::Pointers;
use crate::elf_symbols::{self, is_preamble};
use crate::frames::binary::{Binary, around};

pub fn find(
    binary: &Binary,
    files: &[object::File],
    code: Vec<Span>,
    pointers: &Pointers,
) -> Landmarks {
    let arch = binary.headers.arch();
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
    landmarks.data = elf_symbols::data_among_code(files, section_of);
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
    let word_len = binary.headers.arch().word_size() as usize;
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

fn is_public(symbol: &object::Symbol) -> bool {
    let is_visible =
        matches!(symbol.flags(), SymbolFlags::Elf { st_other, .. } if st_other & 3 == STV_DEFAULT);
    is_visible && symbol.is_global() && !symbol.is_undefined()
}
