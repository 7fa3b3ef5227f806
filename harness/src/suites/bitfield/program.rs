//! The BPF objects of generated cases: one program, with one instruction for each relocation.

use object::write::{Object, Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, SectionKind, SymbolFlags, SymbolKind, SymbolScope,
};
use understudy_model::ByteOrder;
use understudy_model::bitfield::btf::ext::RelocationRecord;
use understudy_model::bitfield::program::instruction::{self, EXIT, MOVE_IMMEDIATE};
use understudy_model::bitfield::relocation::{Patch, RelocationKind};
use understudy_model::bitfield::{Case, algorithms, btf};

use super::objects::{Job, JobRelocation};

/// In the order of the fields of a load.
const KINDS: [RelocationKind; 5] = [
    RelocationKind::FieldOffset,
    RelocationKind::FieldSize,
    RelocationKind::LeftShift,
    RelocationKind::RightShift,
    RelocationKind::FieldSigned,
];
const SECTION: &str = "socket";
/// It is the first that is added.
const SECTION_INDEX: u32 = 1;
const PROGRAM: &str = "read";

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
    draft(case).into_object()
}

/// A case as a loader of whole objects takes it.
pub fn job_of(case: &Case) -> Job {
    draft(case).into_job(case.target_btf())
}

fn draft(case: &Case) -> Draft {
    let order = case.field().byte_order;
    let mut draft = Draft::new(
        btf::encode(case.program(), order),
        order,
        case.type_id(),
        &case.access(),
    );
    for (kind, value) in KINDS.into_iter().zip(immediates(case)) {
        draft.add(kind, Patch::new(MOVE_IMMEDIATE, 0, (value as i32).into()));
    }
    draft
}

/// An object whose relocations are all of one access.
pub struct Draft {
    types: btf::Encoder,
    order: ByteOrder,
    type_id: u32,
    access_offset: u32,
    code: Vec<u8>,
    relocations: Vec<(RelocationRecord, Patch)>,
}

impl Draft {
    pub fn new(mut types: btf::Encoder, order: ByteOrder, type_id: u32, access: &str) -> Self {
        Self {
            access_offset: types.string(access),
            types,
            order,
            type_id,
            code: Vec::with_capacity(64),
            relocations: Vec::with_capacity(KINDS.len()),
        }
    }

    pub fn add(&mut self, kind: RelocationKind, original: Patch) {
        let record = RelocationRecord {
            instruction_offset: self.code.len() as u32,
            type_id: self.type_id,
            access_offset: self.access_offset,
            kind: kind as u32,
        };
        self.relocations.push((record, original));
        instruction::encode(original, self.order, &mut self.code);
    }

    pub fn into_job(self, target_btf: Vec<u8>) -> Job {
        let relocation = |(record, original): &(RelocationRecord, Patch)| {
            let index = record.instruction_offset / instruction::LEN as u32;
            JobRelocation::new(record, SECTION_INDEX, PROGRAM, index, *original)
        };
        Job {
            byte_order: self.order,
            relocations: self.relocations.iter().map(relocation).collect(),
            object: self.into_object(),
            target_btf,
            target_files: Vec::new(),
        }
    }

    fn into_object(mut self) -> Vec<u8> {
        instruction::encode(Patch::new(EXIT, 0, 0), self.order, &mut self.code);
        let records = Vec::from_iter(self.relocations.iter().map(|(record, _)| *record));
        let relocations = self.types.relocations(SECTION, &records);

        let endianness = if self.order == ByteOrder::Little {
            Endianness::Little
        } else {
            Endianness::Big
        };
        let mut object = Object::new(BinaryFormat::Elf, Architecture::Bpf, endianness);
        let size = self.code.len() as u64;
        let mut add = |name: &str, kind, data| {
            let section = object.add_section(Vec::new(), name.into(), kind);
            object.set_section_data(section, data, 8);
            section
        };
        let section = SymbolSection::Section(add(SECTION, SectionKind::Text, self.code));
        add(".BTF", SectionKind::Other, self.types.into_bytes());
        add(".BTF.ext", SectionKind::Other, relocations);
        object.add_symbol(Symbol {
            name: PROGRAM.into(),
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
}
