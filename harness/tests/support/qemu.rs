//! A patched function as a program for qemu-user. It starts at the function, and its hook traps.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use object::write::elf::{FileHeader, ProgramHeader, Writer};
use object::{Endianness, elf};
use understudy::ByteOrder;
use understudy::internal::find_program;
use understudy_model::cpu::{Cpu, Span};
use understudy_model::patch::Scene;

/// The largest page of any of the CPUs.
const PAGE: u64 = 0x1_0000;

/// Whether qemu-user can place the scene: it maps everything between the two ends.
pub fn fits(scene: &Scene) -> bool {
    let (site, hook) = (scene.case.site, scene.case.hook);
    site.min(hook) >= 2 * PAGE
        && site.max(hook) < (scene.case.abi.cpu().address_max() - (1 << 28)).min(1 << 38)
}

/// Writes the program, and returns the command that runs it after any further options.
pub fn command(scene: &Scene, options: &[&str], path: &Path) -> Command {
    fs::write(path, program(scene)).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    let name = match scene.case.abi.cpu() {
        Cpu::I386 => "qemu-i386",
        Cpu::X86_64 => "qemu-x86_64",
        Cpu::Aarch64 => "qemu-aarch64",
        Cpu::Arm => "qemu-arm",
        Cpu::Riscv64 => "qemu-riscv64",
        Cpu::Ppc32 => "qemu-ppc",
        Cpu::Ppc64 => "qemu-ppc64",
        Cpu::Ppc64Le => "qemu-ppc64le",
    };
    // The trap must not cost a core dump. The limit is inherited.
    let limit = rustix::process::Rlimit {
        current: Some(0),
        maximum: Some(0),
    };
    rustix::process::setrlimit(rustix::process::Resource::Core, limit).unwrap();
    let mut command = Command::new(find_program(name, "qemu-user").unwrap());
    if scene.case.abi.cpu() == Cpu::Ppc64Le {
        command.args(["-cpu", "power10"]);
    }
    command
        .args(options)
        .arg(path)
        .stdin(Stdio::null())
        .stderr(Stdio::null());
    command
}

fn program(scene: &Scene) -> Vec<u8> {
    let cpu = scene.case.abi.cpu();
    let (machine, flags, trap) = match cpu {
        Cpu::I386 => (elf::EM_386, 0, 0xcc),
        Cpu::X86_64 => (elf::EM_X86_64, 0, 0xcc),
        Cpu::Aarch64 => (elf::EM_AARCH64, 0, 0),
        // Zeros are instructions here.
        Cpu::Arm => (elf::EM_ARM, elf::EF_ARM_EABI_VER5, 0xde),
        Cpu::Riscv64 => (elf::EM_RISCV, 0, 0),
        Cpu::Ppc32 => (elf::EM_PPC, 0, 0),
        // Marked as ELFv2, the entry point is code and not a descriptor. The CPU is the same.
        Cpu::Ppc64 | Cpu::Ppc64Le => (elf::EM_PPC64, 2, 0),
    };
    let around = |address: u64| {
        Span::new(
            address / PAGE * PAGE,
            (address % PAGE + 256).next_multiple_of(PAGE),
        )
    };
    let segments = Span::merged([scene.case.site, scene.case.hook].map(around));
    // A GNU property note with GNU_PROPERTY_AARCH64_FEATURE_1_BTI makes the pages guarded.
    let note = scene.case.context.bti.then(|| {
        ByteOrder::Little.words(&[
            4,
            16,
            5,
            u32::from_le_bytes(*b"GNU\0"),
            0xc000_0000,
            4,
            1,
            0,
        ])
    });

    let mut bytes = Vec::new();
    let endianness = if cpu.byte_order() == ByteOrder::Big {
        Endianness::Big
    } else {
        Endianness::Little
    };
    let mut writer = Writer::new(endianness, cpu.word_size() == 8, &mut bytes);
    writer.reserve_file_header();
    writer.reserve_program_headers(segments.len() as u32 + u32::from(note.is_some()));
    let mut parts: Vec<(u32, u64, Vec<u8>)> =
        Vec::from_iter(note.map(|note| (elf::PT_GNU_PROPERTY, 0, note)));
    for segment in segments {
        let mut contents = vec![trap; segment.len as usize];
        for (span, known) in scene
            .memory
            .iter()
            .filter(|(span, _)| segment.covers(*span))
        {
            contents[(span.address - segment.address) as usize..][..known.len()]
                .copy_from_slice(known);
        }
        parts.push((elf::PT_LOAD, segment.address, contents));
    }
    let align = |kind| if kind == elf::PT_LOAD { PAGE } else { 8 };
    let offsets: Vec<usize> = parts
        .iter()
        .map(|(kind, _, contents)| writer.reserve(contents.len(), align(*kind) as usize))
        .collect();
    let header = FileHeader {
        os_abi: 0,
        abi_version: 0,
        e_type: elf::ET_EXEC,
        e_machine: machine,
        e_entry: scene.case.site_pointer(),
        e_flags: flags,
    };
    writer.write_file_header(&header).unwrap();
    writer.write_align_program_headers();
    for ((p_type, address, contents), offset) in parts.iter().zip(&offsets) {
        let len = contents.len() as u64;
        writer.write_program_header(&ProgramHeader {
            p_type: *p_type,
            p_flags: elf::PF_R | elf::PF_X,
            p_offset: *offset as u64,
            p_vaddr: *address,
            p_paddr: *address,
            p_filesz: len,
            p_memsz: len,
            p_align: align(*p_type),
        });
    }
    for ((.., contents), offset) in parts.iter().zip(offsets) {
        writer.pad_until(offset);
        writer.write(contents);
    }
    bytes
}
