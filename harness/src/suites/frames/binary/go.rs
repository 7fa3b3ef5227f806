//! Where a file's Go code is. Go's calling convention has no callee-saved register.

use object::{Object, ObjectSection, ObjectSymbol};
use understudy_model::cpu::Span;
use understudy_model::frames::Arch;

use super::reader::{Damage, Reader};

/// The magic numbers of Go 1.18's and Go 1.20's table of functions, from the runtime's `symtab.go`.
const MAGIC: [u64; 2] = [0xffff_fff0, 0xffff_fff1];

/// An empty span if there is none.
pub fn code(arch: Arch, file: &object::File) -> Span {
    let nothing = Span::new(0, 0);
    if file.section_by_name(".go.buildinfo").is_none() {
        return nothing;
    }
    let address_of = |name| file.symbol_by_name(name).map(|symbol| symbol.address());
    if let (Some(start), Some(end)) = (address_of("runtime.text"), address_of("runtime.etext")) {
        return Span::new(start, end.saturating_sub(start));
    }
    let Some(text) = file.section_by_name(".text") else {
        return nothing;
    };
    let text = Span::new(text.address(), text.size());
    let table = [".gopclntab", ".data.rel.ro.gopclntab"]
        .into_iter()
        .find_map(|name| file.section_by_name(name)?.data().ok());
    match table.map(|table| listed(arch, table)) {
        Some(Ok(span)) if text.covers(span) => span,
        _ => text,
    }
}

/// The code that the runtime's own table is about.
fn listed(arch: Arch, table: &[u8]) -> Result<Span, Damage> {
    let word = arch.word_size();
    let mut header = Reader::new(arch, 0, table);
    let magic = header.unsigned(4)?;
    if !MAGIC.contains(&magic) {
        return Err(Damage::Version(magic as u8));
    }
    header.take(4)?;
    let function_count = header.unsigned(word)?;
    header.take(word)?;
    let start = header.unsigned(word)?;
    header.take(4 * word)?;
    let functions_offset = header.unsigned(word)?;

    // Each function has two offsets, and the end of the last one follows.
    let mut functions = Reader::new(arch, 0, table);
    functions.take(functions_offset)?;
    functions.take(function_count.saturating_mul(8))?;
    Ok(Span::new(start, functions.unsigned(4)?))
}
