//! A generated program as an ELF executable, with symbols, `.eh_frame` and its index.

use gimli::write::{
    Address, CallFrameInstruction as Cfi, CommonInformationEntry, EhFrame, EndianVec,
};
use gimli::write::{FrameDescriptionEntry, FrameTable};
use gimli::{Encoding, Format, LittleEndian, Register};
use object::write::elf::{FileHeader, ProgramHeader, SectionHeader, Sym, Writer};
use object::{Endianness, elf};
use understudy_model::ByteOrder::Little;
use understudy_model::frames::program::{Frame, Image, Routine};
use understudy_model::frames::{Arch, Module, slot};

/// Where the file's first byte is loaded.
fn base(image: &Image) -> u64 {
    image.target.entry() & !0xfff
}

pub fn module(image: &Image) -> Module {
    let mut module = Module::default();
    module.image = executable(image);
    (module.start, module.end) = (base(image), base(image) + module.image.len() as u64);
    module
}

fn extent(routine: &Routine) -> (u64, u64) {
    (
        routine.instructions[0].address,
        routine
            .instructions
            .iter()
            .map(|one| one.code.len() as u64)
            .sum(),
    )
}

/// The instructions that turn one set of rules into another.
fn changes(arch: Arch, old: Option<&Frame>, new: &Frame) -> Vec<Cfi> {
    let register = |slot: usize| Register(arch.dwarf_of(slot));
    let cfa = (old.map(|old| old.cfa) != Some(new.cfa))
        .then(|| Cfi::Cfa(register(new.cfa.0), new.cfa.1 as i32));
    let saved = new
        .saved
        .iter()
        .filter(|(slot, _)| old.is_none_or(|old| !old.saved.contains_key(slot)));
    let restored = old
        .iter()
        .flat_map(|old| old.saved.keys())
        .filter(|slot| !new.saved.contains_key(slot));
    cfa.into_iter()
        .chain(saved.map(|(slot, offset)| Cfi::Offset(register(*slot), *offset as i32)))
        .chain(restored.map(|slot| Cfi::Restore(register(*slot))))
        .chain(
            old.is_some_and(|old| old.is_signed != new.is_signed)
                .then_some(Cfi::NegateRaState),
        )
        .collect()
}

fn eh_frame(image: &Image) -> Vec<u8> {
    let arch = image.target.layout.arch();
    let encoding = Encoding {
        address_size: arch.word_size() as u8,
        format: Format::Dwarf32,
        version: 1,
    };
    let return_address = Register(arch.dwarf_of(slot::LINK));
    let mut common = CommonInformationEntry::new(encoding, 1, -4, return_address);
    for instruction in changes(arch, None, &image.routines[0].instructions[0].frame) {
        common.add_instruction(instruction);
    }
    let mut table = FrameTable::default();
    let common = table.add_cie(common);
    for routine in &image.routines {
        let (start, len) = extent(routine);
        let mut entry = FrameDescriptionEntry::new(Address::Constant(start), len as u32);
        if start == image.target.entry() {
            entry.add_instruction(0, Cfi::Undefined(return_address));
        }
        for pair in routine.instructions.windows(2) {
            for instruction in changes(arch, Some(&pair[0].frame), &pair[1].frame) {
                entry.add_instruction((pair[1].address - start) as u32, instruction);
            }
        }
        table.add_fde(common, entry);
    }
    let mut section = EhFrame(EndianVec::new(LittleEndian));
    table
        .write_eh_frame(&mut section)
        .expect("every offset is a multiple of four");
    [section.0.slice(), &[0; 4]].concat()
}

/// The `.eh_frame_hdr` for an `.eh_frame` that starts at `address`. The index follows it.
fn eh_frame_hdr(image: &Image, eh_frame: &[u8], address: u64) -> Vec<u8> {
    // A version, and the encodings of the table's address, of the count and of the entries.
    let mut index = vec![1, 0x1b, 0x03, 0x3b];
    let own_address = (address + eh_frame.len() as u64).next_multiple_of(8);
    let after = |offset: usize| offset + 4 + Little.number(&eh_frame[offset..][..4]) as usize;
    let mut words = vec![
        address.wrapping_sub(own_address + 4),
        image.routines.len() as u64,
    ];
    // The one common entry comes first.
    let mut offset = after(0);
    for routine in &image.routines {
        words.push(extent(routine).0.wrapping_sub(own_address));
        words.push((address + offset as u64).wrapping_sub(own_address));
        offset = after(offset);
    }
    index.extend(
        words
            .into_iter()
            .flat_map(|word| (word as u32).to_le_bytes()),
    );
    index
}

fn executable(image: &Image) -> Vec<u8> {
    let (arch, thumb) = (
        image.target.layout.arch(),
        u64::from(image.target.layout.is_thumb()),
    );
    let instructions = image
        .routines
        .iter()
        .flat_map(|routine| &routine.instructions);
    let text =
        Vec::from_iter(instructions.flat_map(|instruction| instruction.code.iter().copied()));
    let table = eh_frame(image);
    let table_address = (image.target.entry() + text.len() as u64).next_multiple_of(8);
    let index = eh_frame_hdr(image, &table, table_address);
    let sections = [
        (".text", text, elf::SHF_ALLOC | elf::SHF_EXECINSTR),
        (".eh_frame", table, elf::SHF_ALLOC),
        (".eh_frame_hdr", index, elf::SHF_ALLOC),
    ];

    let mut file = Vec::new();
    let mut writer = Writer::new(Endianness::Little, arch.word_size() == 8, &mut file);
    writer.reserve_file_header();
    writer.reserve_program_headers(2);
    writer.reserve_until((image.target.entry() - base(image)) as usize);
    let places = sections.each_ref().map(|(name, bytes, _)| {
        (
            writer.reserve_section_index(),
            writer.add_section_name(name.as_bytes()),
            writer.reserve(bytes.len(), 8) as u64,
        )
    });
    let (text_index, loaded_len) = (Some(places[0].0), writer.reserved_len() as u64);
    let names = Vec::from_iter(image.routines.iter().map(|routine| {
        writer.reserve_symbol_index(text_index);
        writer.add_string(routine.name.as_bytes())
    }));
    writer.reserve_symtab_section_index();
    writer.reserve_symtab();
    writer.reserve_strtab_section_index();
    writer.reserve_strtab();
    writer.reserve_shstrtab_section_index();
    writer.reserve_shstrtab();
    writer.reserve_section_headers();

    let (e_machine, e_flags) = match arch {
        Arch::Aarch64 => (elf::EM_AARCH64, 0),
        Arch::Arm => (elf::EM_ARM, elf::EF_ARM_EABI_VER5),
        _ => (elf::EM_X86_64, 0),
    };
    let header = FileHeader {
        os_abi: 0,
        abi_version: 0,
        e_type: elf::ET_EXEC,
        e_machine,
        e_entry: image.target.entry() | thumb,
        e_flags,
    };
    writer
        .write_file_header(&header)
        .expect("a vector can grow");
    writer.write_align_program_headers();
    writer.write_program_header(&ProgramHeader {
        p_type: elf::PT_LOAD,
        p_flags: elf::PF_R | elf::PF_X,
        p_offset: 0,
        p_vaddr: base(image),
        p_paddr: base(image),
        p_filesz: loaded_len,
        p_memsz: loaded_len,
        p_align: 4096,
    });
    let (index_offset, index_len) = (places[2].2, sections[2].1.len() as u64);
    writer.write_program_header(&ProgramHeader {
        p_type: elf::PT_GNU_EH_FRAME,
        p_flags: elf::PF_R,
        p_offset: index_offset,
        p_vaddr: base(image) + index_offset,
        p_paddr: base(image) + index_offset,
        p_filesz: index_len,
        p_memsz: index_len,
        p_align: 4,
    });
    for ((_, bytes, _), (.., offset)) in sections.iter().zip(places) {
        writer.pad_until(offset as usize);
        writer.write(bytes);
    }
    writer.write_null_symbol();
    for (routine, name) in image.routines.iter().zip(names) {
        let (start, st_size) = extent(routine);
        let st_info = elf::STB_GLOBAL << 4 | elf::STT_FUNC;
        let st_value = start | thumb;
        writer.write_symbol(&Sym {
            name: Some(name),
            section: text_index,
            st_info,
            st_other: 0,
            st_shndx: 0,
            st_value,
            st_size,
        });
    }
    writer.write_strtab();
    writer.write_shstrtab();
    writer.write_null_section_header();
    for ((_, bytes, flags), (_, name, offset)) in sections.iter().zip(places) {
        writer.write_section_header(&SectionHeader {
            name: Some(name),
            sh_type: elf::SHT_PROGBITS,
            sh_flags: (*flags).into(),
            sh_addr: base(image) + offset,
            sh_offset: offset,
            sh_size: bytes.len() as u64,
            sh_link: 0,
            sh_info: 0,
            sh_addralign: 8,
            sh_entsize: 0,
        });
    }
    writer.write_symtab_section_header(1);
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    file
}
