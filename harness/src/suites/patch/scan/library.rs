//! The code and the functions of an ELF file.

use std::collections::{HashMap, HashSet};

use object::elf::EF_PPC64_ABI;
use object::{FileFlags, Object, ObjectKind, ObjectSection, SectionKind};
use understudy_model::ByteOrder;
use understudy_model::cpu::{Cpu, Span};
use understudy_model::patch::Abi;

use super::extents::{self, Extent};
use crate::elf_symbols::{self, CodeSymbol, DAMAGED};
use crate::error::{Context, Error, Result};

/// The properties whose lowest bit turns on BTI, and CET's tracking of indirect branches.
const FEATURES: [u64; 2] = [0xc000_0000, 0xc000_0002];

pub struct Function {
    pub span: Span,
    /// Without versions, and the plainest first.
    pub names: Vec<String>,
    pub local_entry: u64,
    pub is_indirect: bool,
    pub is_sized: bool,
    pub is_thumb: bool,
}

impl Function {
    pub fn pointer(&self) -> u64 {
        self.span.address | u64::from(self.is_thumb)
    }
}

pub struct Library<'a> {
    /// That of its functions, but for those in Thumb state.
    pub abi: Abi,
    pub has_landing_pads: bool,
    /// In order, and one for each address.
    pub functions: Vec<Function>,
    /// Those of code, in order.
    pub sections: Vec<(Span, &'a [u8])>,
    /// What the symbols say is data among the code.
    pub data: Vec<Span>,
    /// Each function that has a symbol or an entry in an unwind table, in order.
    pub extents: Vec<Extent>,
}

fn abi_of(file: &object::File, data: &[u8]) -> Result<Abi> {
    let order = if file.is_little_endian() {
        ByteOrder::Little
    } else {
        ByteOrder::Big
    };
    let (machine, word) = (
        order.number(&data[18..20]),
        if file.is_64() { 8 } else { 4 },
    );
    let is_v2 =
        matches!(file.flags(), FileFlags::Elf { e_flags, .. } if e_flags & EF_PPC64_ABI == 2);
    let fits = |cpu: Cpu| {
        (cpu.elf_machine().into(), cpu.word_size(), cpu.byte_order()) == (machine, word, order)
    };
    let abi = Abi::ALL
        .iter()
        .copied()
        .find(|abi| fits(abi.cpu()) && !(*abi == Abi::Ppc64ElfV1 && is_v2));
    abi.ok_or_else(|| {
        let known = Vec::from_iter(Abi::ALL.iter().map(Abi::to_string));
        let (cpu, endian) = (
            file.architecture(),
            if file.is_little_endian() {
                "little"
            } else {
                "big"
            },
        );
        let version = if is_v2 && machine == u64::from(Cpu::Ppc64.elf_machine()) {
            " under ELFv2"
        } else {
            ""
        };
        Error::new(format!(
            "it is for another CPU or ABI, {endian}-endian {cpu:?}{version}; the ABIs are {}",
            known.join(", ")
        ))
    })
}

fn has_landing_pads(file: &object::File, cpu: Cpu) -> bool {
    let note = file
        .section_by_name(".note.gnu.property")
        .and_then(|section| section.data().ok())
        .unwrap_or_default();
    let (mut rest, number) = (note.get(16..).unwrap_or_default(), |bytes| {
        cpu.byte_order().number(bytes)
    });
    while let Some(property) = rest.get(..12) {
        if FEATURES[usize::from(cpu != Cpu::Aarch64)] == number(&property[..4]) {
            return number(&property[8..]) & 1 == 1;
        }
        rest = rest
            .get(8 + number(&property[4..8]).next_multiple_of(cpu.word_size()) as usize..)
            .unwrap_or_default();
    }
    false
}

/// Under ELFv1 a symbol names a descriptor, whose first word is the code's address. This finds that word.
fn descriptors(file: &object::File) -> impl Fn(u64) -> Option<u64> {
    let table = file
        .section_by_name(".opd")
        .and_then(|section| Some((section.address(), section.data().ok()?.to_vec())));
    let relocations = file
        .dynamic_relocations()
        .into_iter()
        .flatten()
        .filter(|_| table.is_some());
    let relocated = HashMap::<u64, u64>::from_iter(
        relocations.map(|(place, relocation)| (place, relocation.addend() as u64)),
    );
    move |address| {
        let (start, bytes) = table.as_ref()?;
        let stored = ByteOrder::Big.number(
            bytes
                .get(address.checked_sub(*start)? as usize..)?
                .get(..8)?,
        );
        Some(stored)
            .filter(|stored| *stored != 0)
            .or(relocated.get(&address).copied())
    }
}

/// A function is hooked by the name that it exports.
fn obscurity(symbol: &CodeSymbol) -> (bool, usize, usize) {
    let len = symbol.name.len();
    let prefix_len = len - symbol.name.trim_start_matches(['_', '.']).len();
    (symbol.is_local, prefix_len, len)
}

impl<'a> Library<'a> {
    pub fn read(data: &'a [u8]) -> Result<Self> {
        if !data.starts_with(b"\x7fELF") {
            return Err(Error::new(
                "this is not an ELF file; `libc.so` and the like may be linker scripts that name the real one",
            ));
        }
        let file = object::File::parse(data).context(DAMAGED)?;
        let abi = abi_of(&file, data)?;
        if !matches!(file.kind(), ObjectKind::Dynamic | ObjectKind::Executable) {
            return Err(Error::new(
                "this ELF file is neither a library nor a program; link it first",
            ));
        }
        let mut sections = Vec::new();
        for section in file
            .sections()
            .filter(|section| section.kind() == SectionKind::Text)
        {
            let bytes = section.data().context(DAMAGED)?;
            sections.push((Span::new(section.address(), bytes.len() as u64), bytes));
        }
        sections.retain(|(span, _)| {
            span.len > 0 && span.address.checked_add(span.len + 4096).is_some()
        });
        sections.sort_by_key(|(span, _)| span.address);
        let mut library = Self {
            abi,
            has_landing_pads: has_landing_pads(&file, abi.cpu()),
            functions: Vec::new(),
            sections,
            data: Vec::new(),
            extents: Vec::new(),
        };
        library.find_functions(&file);
        if library.functions.is_empty() {
            return Err(Error::new(
                "it has no symbols for its functions, or has lost its section headers",
            ));
        }
        let section_of = |address| Some(library.sections[library.section_at(address)?].0);
        library.data = elf_symbols::data_among_code(std::slice::from_ref(&file), section_of);
        let mut extents = extents::read(&file);
        extents.retain(|Extent { span, .. }| {
            span.len > 0 && library.section_at(span.address).is_some()
        });
        extents.extend(
            library
                .functions
                .iter()
                .map(|function| Extent::plain(function.span)),
        );
        // ARM's table has one entry for neighbours that unwind alike, so the shorter extent is the better.
        extents.sort_by_key(|Extent { span, .. }| (span.address, span.len));
        extents.dedup_by_key(|extent| extent.span.address);
        library.extents = extents;
        Ok(library)
    }

    fn find_functions(&mut self, file: &object::File) {
        let through_descriptor = descriptors(file);
        let cpu = self.abi.cpu();
        let mut thumb_functions = HashSet::new();
        let mut found = Vec::new();
        for mut symbol in elf_symbols::read(file) {
            symbol.address = through_descriptor(symbol.address).unwrap_or(symbol.address);
            // Nothing calls the part of a function that the compiler has moved out of line.
            let is_function = !symbol.is_label && !symbol.name.contains(".cold");
            let mut alignment = self.abi.instruction_alignment();
            if is_function && cpu.code_address(symbol.address) != symbol.address {
                symbol.address = cpu.code_address(symbol.address);
                thumb_functions.insert(symbol.address);
                alignment = Abi::Thumb.instruction_alignment();
            }
            let is_aligned = symbol.address.is_multiple_of(alignment);
            if is_function && is_aligned && !self.code(symbol.address).is_empty() {
                found.push(symbol);
            }
        }
        let mut groups = elf_symbols::by_address(found, obscurity)
            .into_iter()
            .peekable();
        while let Some(aliases) = groups.next() {
            let address = aliases.address;
            let is_sized = aliases.size > 0;
            let to_next = groups
                .peek()
                .map_or(u64::MAX, |next| next.address - address);
            let len = if is_sized { aliases.size } else { to_next };
            let local_entry = if self.abi == Abi::Ppc64ElfV2 && aliases.local_entry_bits > 1 {
                1 << aliases.local_entry_bits
            } else {
                0
            };
            self.functions.push(Function {
                span: Span::new(address, len.min(self.code(address).len() as u64)),
                names: aliases.names,
                local_entry,
                is_indirect: aliases.is_indirect,
                is_sized,
                is_thumb: thumb_functions.contains(&address),
            });
        }
    }

    /// The page on which its code starts.
    pub fn start(&self) -> u64 {
        self.sections
            .first()
            .map_or(0, |(span, _)| span.address & !0xffff)
    }

    /// Where its code ends.
    pub fn end(&self) -> u64 {
        self.sections.last().map_or(0, |(span, _)| span.end())
    }

    /// The position of the section around an address.
    pub fn section_at(&self, address: u64) -> Option<usize> {
        let count = self
            .sections
            .partition_point(|(span, _)| span.address <= address);
        let index = count.checked_sub(1)?;
        if self.sections[index].0.contains(address) {
            Some(index)
        } else {
            None
        }
    }

    /// The bytes from an address to the end of its section.
    pub fn code(&self, address: u64) -> &'a [u8] {
        self.section_at(address).map_or(&[], |index| {
            let (span, bytes) = self.sections[index];
            &bytes[(address - span.address) as usize..]
        })
    }

    /// The extent of the function around an address.
    pub fn extent_at(&self, address: u64) -> Option<Span> {
        let count = self
            .extents
            .partition_point(|extent| extent.span.address <= address);
        let span = self.extents[..count].last()?.span;
        if span.contains(address) {
            Some(span)
        } else {
            None
        }
    }

    /// The position of the last function that starts at or before an address.
    pub fn function_before(&self, address: u64) -> Option<usize> {
        self.functions
            .partition_point(|function| function.span.address <= address)
            .checked_sub(1)
    }

    /// How far it is from the end of some code to the next symbol, or to the next section.
    pub fn room_after(&self, code: Span) -> u64 {
        let next = self.functions.get(
            self.functions
                .partition_point(|function| function.span.address < code.end()),
        );
        let next_section = self
            .sections
            .iter()
            .map(|(span, _)| span.address)
            .find(|start| *start >= code.end());
        next.map(|function| function.span.address)
            .into_iter()
            .chain(next_section)
            .min()
            .map_or(u64::MAX, |next| next - code.end())
    }

    /// An address by its symbol.
    pub fn place(&self, address: u64) -> String {
        match self
            .function_before(address)
            .map(|index| &self.functions[index])
            .filter(|function| function.span.contains(address))
        {
            Some(function) if function.span.address == address => {
                format!("`{}`", function.names[0])
            }
            Some(function) => format!(
                "`{}+{:#x}`",
                function.names[0],
                address - function.span.address
            ),
            None => format!("the unnamed code at {address:#x}"),
        }
    }
}
