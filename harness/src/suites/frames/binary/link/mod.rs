//! Links one object file by itself, in memory, so that the rest can read it as a program.
//!
//! The whole file becomes one segment, and each section stays where it is in the file.

mod relocate;

use object::elf::{self, SHF_ALLOC, SHF_COMPRESSED, SHT_ARM_EXIDX};
use object::{Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget};
use object::{SectionFlags, SectionKind, SymbolSection};
use understudy_model::cpu::Span;
use understudy_model::frames::Arch;

use super::DAMAGED;
use crate::error::{Context, Error, Result};
use relocate::Reference;

/// Where the file is loaded.
const BASE: u64 = 0x10000;
/// The distance between the addresses that stand for symbols of other files.
const IMPORT_LEN: u64 = 16;

pub struct Linked {
    pub data: Vec<u8>,
    /// For each symbol, an address past the end that stands for it or for its word of the GOT.
    pub imports: Vec<(u64, String)>,
}

/// Where the fields that are rewritten lie in the headers of one class of file.
struct Layout {
    word: usize,
    program_headers: usize,
    section_headers: usize,
    program_header_len: usize,
    section_len: usize,
    symbol_len: usize,
    symbol_value: usize,
}

const ELF32: Layout = Layout {
    word: 4,
    program_headers: 28,
    section_headers: 32,
    program_header_len: 42,
    section_len: 40,
    symbol_len: 16,
    symbol_value: 4,
};
const ELF64: Layout = Layout {
    word: 8,
    program_headers: 32,
    section_headers: 40,
    program_header_len: 54,
    section_len: 64,
    symbol_len: 24,
    symbol_value: 8,
};
const TYPE_FIELD: usize = 16;

struct Linker<'a> {
    arch: Arch,
    layout: &'static Layout,
    file: object::File<'a>,
    data: Vec<u8>,
    /// By section, its bytes in `data`.
    extents: Vec<Span>,
    /// By section. One that is not loaded is at zero.
    addresses: Vec<u64>,
    exidx: Span,
}

pub fn link(arch: Arch, object: &[u8]) -> Result<Linked> {
    let mut linker = Linker {
        arch,
        layout: if arch == Arch::Arm { &ELF32 } else { &ELF64 },
        file: object::File::parse(object).context(DAMAGED)?,
        data: object.to_vec(),
        extents: Vec::new(),
        addresses: Vec::new(),
        exidx: Span::new(0, 0),
    };
    linker.place_sections()?;
    linker.write_program_headers()?;
    linker.write_section_headers()?;
    linker.write_symbols()?;
    linker.apply_relocations()?;
    let imports = linker.file.symbols().map(|symbol| {
        let name = symbol.name().unwrap_or_default().to_owned();
        (linker.import_address(symbol.index().0), name)
    });
    Ok(Linked {
        imports: imports.collect(),
        data: linker.data,
    })
}

fn flags(section: &object::Section) -> u64 {
    match section.flags() {
        SectionFlags::Elf { sh_flags } => sh_flags,
        _ => 0,
    }
}

impl Linker<'_> {
    fn read(&self, offset: usize, len: usize) -> Result<u64> {
        let bytes = self.data.get(offset..offset.saturating_add(len));
        Ok(understudy_model::ByteOrder::Little.number(bytes.ok_or(Error::new(DAMAGED))?))
    }

    fn write(&mut self, offset: usize, len: usize, value: u64) -> Result<()> {
        let bytes = self.data.get_mut(offset..offset.saturating_add(len));
        bytes
            .ok_or(Error::new(DAMAGED))?
            .copy_from_slice(&value.to_le_bytes()[..len]);
        Ok(())
    }

    fn append(data: &mut Vec<u8>, bytes: &[u8]) -> Span {
        data.resize(data.len().next_multiple_of(4), 0);
        data.extend_from_slice(bytes);
        Span::new((data.len() - bytes.len()) as u64, bytes.len() as u64)
    }

    fn section_header(&self, index: usize) -> Result<usize> {
        let table = self.read(self.layout.section_headers, self.layout.word)? as usize;
        Ok(table.saturating_add(index * self.layout.section_len))
    }

    /// A compressed section is unpacked at the end of the file, and so are the pieces of `.ARM.exidx`, as one table.
    fn place_sections(&mut self) -> Result<()> {
        self.extents = vec![Span::new(0, 0); self.file.sections().count() + 1];
        let mut indices = Vec::new();
        for section in self.file.sections() {
            let (offset, len) = section.file_range().unwrap_or_default();
            let mut extent = Span::new(offset, len);
            // An assembler may leave Arm code unaligned in the file, where a linker would not.
            let is_misplaced = self.arch != Arch::X86_64
                && section.kind() == SectionKind::Text
                && !offset.is_multiple_of(4);
            if flags(&section) & u64::from(SHF_COMPRESSED) != 0 || is_misplaced {
                let bytes = section.uncompressed_data().context(DAMAGED)?;
                extent = Self::append(&mut self.data, &bytes);
            }
            self.extents[section.index().0] = extent;
            if self.arch == Arch::Arm && section.kind() == SectionKind::Elf(SHT_ARM_EXIDX) {
                let link_field = self.section_header(section.index().0)? + 24;
                indices.push((self.read(link_field, 4)? as usize, section));
            }
        }
        let extents = self.extents.clone();
        let code_of = |linked: usize| extents.get(linked).copied().unwrap_or_default();
        indices.sort_by_key(|(linked, _)| code_of(*linked).address);
        let start = Self::append(&mut self.data, &[]).address;
        for (linked, section) in indices {
            let bytes = section.data().context(DAMAGED)?;
            self.extents[section.index().0] = Self::append(&mut self.data, bytes);
            // What follows the section's code cannot be unwound.
            let distance = code_of(linked).end().wrapping_sub(self.data.len() as u64);
            let terminator = 1 << 32 | distance & 0x7fff_ffff;
            Self::append(&mut self.data, &terminator.to_le_bytes());
        }
        self.exidx = Span::new(start, self.data.len() as u64 - start);

        self.addresses = vec![0; self.extents.len()];
        for section in self.file.sections() {
            if flags(&section) & u64::from(SHF_ALLOC) != 0 && section.file_range().is_some() {
                let index = section.index().0;
                self.addresses[index] = BASE.wrapping_add(self.extents[index].address);
            }
        }
        Ok(())
    }

    fn write_program_headers(&mut self) -> Result<()> {
        self.data.resize(self.data.len().next_multiple_of(8), 0);
        let table = self.data.len();
        let whole = Span::new(0, table as u64);
        for (kind, extent) in [(elf::PT_LOAD, whole), (elf::PT_ARM_EXIDX, self.exidx)] {
            let (address, flags) = (BASE + extent.address, u64::from(elf::PF_R | elf::PF_X));
            let (kind, offset, len) = (u64::from(kind), extent.address, extent.len);
            let fields: &[u64] = if self.arch == Arch::Arm {
                &[kind, offset, address, address, len, len, flags, 1]
            } else {
                &[kind | flags << 32, offset, address, address, len, len, 1]
            };
            for field in fields {
                self.data.extend(&field.to_le_bytes()[..self.layout.word]);
            }
        }
        let header_len = (self.data.len() - table) as u64 / 2;
        self.write(TYPE_FIELD, 2, elf::ET_EXEC.into())?;
        self.write(self.layout.program_headers, self.layout.word, table as u64)?;
        self.write(self.layout.program_header_len, 2, header_len)?;
        self.write(self.layout.program_header_len + 2, 2, 2)
    }

    /// After the name and the type come the flags, the address, the offset and the size.
    fn write_section_headers(&mut self) -> Result<()> {
        let word = self.layout.word;
        for index in 1..self.extents.len() {
            let fields = self.section_header(index)? + 8;
            let flags = self.read(fields, word)? & !u64::from(SHF_COMPRESSED);
            let extent = self.extents[index];
            let values = [flags, self.addresses[index], extent.address, extent.len];
            for (position, value) in values.into_iter().enumerate() {
                self.write(fields + position * word, word, value)?;
            }
        }
        Ok(())
    }

    fn import_address(&self, symbol: usize) -> u64 {
        (BASE + self.data.len() as u64).next_multiple_of(IMPORT_LEN) + symbol as u64 * IMPORT_LEN
    }

    /// The address of a symbol whose bytes are in the file.
    fn definition(&self, symbol: &object::Symbol) -> Option<u64> {
        let SymbolSection::Section(section) = symbol.section() else {
            return None;
        };
        let has_bytes = self.extents.get(section.0)?.address != 0;
        has_bytes.then(|| self.addresses[section.0].wrapping_add(symbol.address()))
    }

    fn write_symbols(&mut self) -> Result<()> {
        let Some(table) = self.file.section_by_name(".symtab") else {
            return Ok(());
        };
        let first_value = self.extents[table.index().0].address as usize + self.layout.symbol_value;
        let defined = self
            .file
            .symbols()
            .filter_map(|symbol| Some((symbol.index().0, self.definition(&symbol)?)));
        for (index, address) in Vec::from_iter(defined) {
            self.write(
                first_value + index * self.layout.symbol_len,
                self.layout.word,
                address,
            )?;
        }
        Ok(())
    }

    fn apply_relocations(&mut self) -> Result<()> {
        for section in self.file.sections() {
            let index = section.index().0;
            for (offset, relocation) in section.relocations() {
                let (RelocationFlags::Elf { r_type }, RelocationTarget::Symbol(symbol)) =
                    (relocation.flags(), relocation.target())
                else {
                    continue;
                };
                let symbol = self.file.symbol_by_index(symbol).context(DAMAGED)?;
                let import = self.import_address(symbol.index().0);
                let reference = Reference {
                    kind: r_type,
                    place: self.addresses[index].wrapping_add(offset),
                    symbol: self.definition(&symbol).unwrap_or(import),
                    import,
                    addend: relocation.addend(),
                    is_function: symbol.kind() == object::SymbolKind::Text,
                };
                let extent = self.extents[index];
                let bytes = extent.address.saturating_add(offset) as usize..extent.end() as usize;
                let field = self.data.get_mut(bytes).unwrap_or_default();
                reference
                    .apply(self.arch, field)
                    .ok_or(Error::new(DAMAGED))?;
            }
        }
        Ok(())
    }
}
