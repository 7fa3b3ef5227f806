//! The BPF program that the loaders relocate: five instructions, one for each number.

use object::write::{Object, Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, SectionKind, SymbolFlags, SymbolKind, SymbolScope,
};
use understudy_model::ByteOrder;
use understudy_model::bitfield::{Case, algorithms, btf};

/// `enum bpf_core_relo_kind`: byte offset, byte size, left shift, right shift and signedness.
const KINDS: [u32; 5] = [0, 1, 4, 5, 3];
const SECTION: &str = "socket";
const MOV64_IMMEDIATE: u8 = 0xb7;
const EXIT: u8 = 0x95;

/// What the compiler left in the five instructions. Loaders check some of it.
pub fn immediates(case: &Case) -> [u32; 5] {
    let load = algorithms::declared_size(case.program_field());
    [
        load.byte_offset,
        load.byte_size,
        load.left_shift,
        load.right_shift,
        load.signed.into(),
    ]
    .map(|value| value as u32)
}

/// An ELF object for a real loader to relocate against [`Case::target_btf`].
///
/// It has one program, `read`. Its first five instructions are `r0 = N`, and after relocation
/// their constants are the fields of a [`Load`](super::Load), in order.
pub fn program_object(case: &Case) -> Vec<u8> {
    let order = case.field().byte_order;
    let instructions = immediates(case)
        .into_iter()
        .map(|value| (MOV64_IMMEDIATE, value))
        .chain([(EXIT, 0)]);
    let code: Vec<u8> = instructions
        .flat_map(|(opcode, value)| [opcode, 0, 0, 0].into_iter().chain(order.word(value)))
        .collect();
    let mut types = btf::encode(case.program(), order);
    let relocations = types.relocations(SECTION, case.type_id(), &case.access(), &KINDS);

    let endianness = if order == ByteOrder::Little {
        Endianness::Little
    } else {
        Endianness::Big
    };
    let mut object = Object::new(BinaryFormat::Elf, Architecture::Bpf, endianness);
    let size = code.len() as u64;
    let mut add = |name: &str, kind, data| {
        let section = object.add_section(Vec::new(), name.into(), kind);
        object.set_section_data(section, data, 8);
        section
    };
    let section = SymbolSection::Section(add(SECTION, SectionKind::Text, code));
    add(".BTF", SectionKind::Other, types.into_bytes());
    add(".BTF.ext", SectionKind::Other, relocations);
    object.add_symbol(Symbol {
        name: "read".into(),
        value: 0,
        size,
        kind: SymbolKind::Text,
        scope: SymbolScope::Dynamic,
        weak: false,
        section,
        flags: SymbolFlags::None,
    });
    object
        .write()
        .expect("the object has nothing that ELF cannot hold")
}
