//! The symbols that name an ELF file's code.

use object::elf::STT_GNU_IFUNC;
use object::{Object, ObjectSymbol, SymbolFlags, SymbolKind};
use understudy_model::cpu::Span;

pub const DAMAGED: &str = "the ELF file is cut short or corrupt";

/// One name for some code.
pub struct CodeSymbol<'a> {
    /// Without its version, and never empty.
    pub name: &'a str,
    pub address: u64,
    /// Zero if the file does not say.
    pub size: u64,
    /// Whether it has no type, as in assembly without `.type`.
    pub is_label: bool,
    pub is_local: bool,
    /// Whether its code only chooses an implementation.
    pub is_indirect: bool,
    /// False for an absolute address.
    pub is_in_section: bool,
    /// The top three bits of `st_other`, in which ELFv2 encodes the local entry point.
    pub local_entry_bits: u8,
}

/// All the names of one address.
pub struct Aliases {
    pub address: u64,
    /// The largest that any of them has.
    pub size: u64,
    /// The plainest first.
    pub names: Vec<String>,
    /// Whether any of them is.
    pub is_indirect: bool,
    /// Those of the plainest.
    pub local_entry_bits: u8,
}

/// The functions and labels that a file defines, in its static and its dynamic table.
pub fn read<'a>(file: &object::File<'a>) -> Vec<CodeSymbol<'a>> {
    let mut found = Vec::new();
    for symbol in file.symbols().chain(file.dynamic_symbols()) {
        let SymbolFlags::Elf { st_info, st_other } = symbol.flags() else {
            continue;
        };
        let versioned = symbol.name().unwrap_or_default();
        let name = versioned.split('@').next().unwrap_or_default();
        // Arm's mapping symbols start with `$`, and an assembler's own labels with a dot.
        let is_label = symbol.kind() == SymbolKind::Unknown && !name.starts_with(['$', '.']);
        let is_code = symbol.kind() == SymbolKind::Text || is_label;
        if is_code && !symbol.is_undefined() && !name.is_empty() {
            found.push(CodeSymbol {
                name,
                address: symbol.address(),
                size: symbol.size(),
                is_label,
                is_local: symbol.is_local(),
                is_indirect: st_info & 15 == STT_GNU_IFUNC,
                is_in_section: symbol.section_index().is_some(),
                local_entry_bits: st_other >> 5,
            });
        }
    }
    found
}

/// Gathers symbols by address, in order. The name with the least `obscurity` is the plainest.
pub fn by_address<Key: Ord>(
    mut symbols: Vec<CodeSymbol>,
    obscurity: impl Fn(&CodeSymbol) -> Key,
) -> Vec<Aliases> {
    symbols.sort_by_cached_key(|symbol| {
        let tie_break = (symbol.name, symbol.size, symbol.local_entry_bits);
        (symbol.address, obscurity(symbol), tie_break)
    });
    symbols
        .chunk_by(|a, b| a.address == b.address)
        .map(gather)
        .collect()
}

fn gather(symbols: &[CodeSymbol]) -> Aliases {
    let mut names = Vec::from_iter(symbols.iter().map(|symbol| symbol.name.to_owned()));
    names.dedup();
    Aliases {
        address: symbols[0].address,
        size: symbols.iter().map(|symbol| symbol.size).max().unwrap_or(0),
        names,
        is_indirect: symbols.iter().any(|symbol| symbol.is_indirect),
        local_entry_bits: symbols[0].local_entry_bits,
    }
}

/// Whether a symbol names the bytes before a function, which hold its type for kCFI and never run.
pub fn is_preamble(name: &str) -> bool {
    let is_real = name.starts_with("__cfi_check")
        || name.starts_with("__cfi_slowpath")
        || name == "__cfi_init";
    name.starts_with("__pfx_") || name.starts_with("__cfi_") && !is_real
}

/// The objects among the code, and what Arm's mapping symbols mark as data.
pub fn data_among_code(
    files: &[object::File],
    section_of: impl Fn(u64) -> Option<Span>,
) -> Vec<Span> {
    let mut spans = Vec::new();
    let mut mappings = Vec::new();
    for symbol in files.iter().flat_map(|file| file.symbols()) {
        let address = symbol.address();
        let name = symbol.name().unwrap_or_default();
        if symbol.section_index().is_none() {
            continue;
        }
        let Some(section) = section_of(address) else {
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
