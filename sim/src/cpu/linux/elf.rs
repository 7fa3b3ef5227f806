//! The headers by which a kernel loads an ELF file.

use object::Endianness;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use understudy_model::code::Arch;
use understudy_model::cpu::{ByteOrder, Cpu, Span};

const DAMAGED: &str = "the ELF file is cut short or corrupt";

/// A program header.
#[derive(Clone, Copy)]
pub struct Segment {
    /// `p_type`.
    pub kind: u32,
    /// `p_flags`.
    pub flags: u32,
    /// Its bytes in the file.
    pub in_file: Span,
    /// Its addresses.
    pub in_memory: Span,
}

/// An executable or a shared library for one of the CPUs that run programs.
pub struct Headers {
    /// That CPU.
    pub cpu: Cpu,
    /// Whether it can be loaded anywhere.
    pub is_movable: bool,
    /// Where it starts.
    pub entry: u64,
    /// Every segment that is loaded lies inside the file.
    pub segments: Vec<Segment>,
    /// Where the program headers are in the file.
    pub(super) table: Span,
    /// The largest `p_align` of the segments that are loaded, among the powers of two.
    pub(super) alignment: u64,
}

impl Headers {
    /// Reads a file for one of the CPUs whose registers an observer can see. The error says what the file is instead.
    pub fn parse(data: &[u8]) -> Result<Self, String> {
        Self::parse_for(
            data,
            |cpu| Arch::of(cpu).is_some(),
            "programs run for little-endian AArch64, ARM and x86-64",
        )
    }

    /// The same for any CPU that is emulated.
    pub fn parse_any(data: &[u8]) -> Result<Self, String> {
        Self::parse_for(
            data,
            |_| true,
            "code runs for i386, x86-64, little-endian ARM and AArch64, PowerPC and 64-bit RISC-V",
        )
    }

    /// The CPU of a file that [`Self::parse`] has read.
    pub fn arch(&self) -> Arch {
        Arch::of(self.cpu).expect("`parse` takes no other CPU")
    }

    fn parse_for(data: &[u8], is_wanted: fn(Cpu) -> bool, choice: &str) -> Result<Self, String> {
        match data {
            [0x7f, b'E', b'L', b'F', elf::ELFCLASS32, ..] => {
                Self::of::<FileHeader32<Endianness>>(data, is_wanted, choice)
            }
            [0x7f, b'E', b'L', b'F', ..] => {
                Self::of::<FileHeader64<Endianness>>(data, is_wanted, choice)
            }
            [] => Err("the file is empty".into()),
            _ => Err("this is not an ELF file".into()),
        }
    }

    fn of<Elf: FileHeader<Endian = Endianness>>(
        data: &[u8],
        is_wanted: fn(Cpu) -> bool,
        choice: &str,
    ) -> Result<Self, String> {
        let damaged = |error: object::Error| format!("{DAMAGED}: {error}");
        let header = Elf::parse(data).map_err(damaged)?;
        let endian = header.endian().map_err(damaged)?;
        let machine = header.e_machine(endian);
        let is_64 = header.is_class_64();
        let order = if endian == Endianness::Big {
            ByteOrder::Big
        } else {
            ByteOrder::Little
        };
        let Some(cpu) = Cpu::of_elf(machine, is_64, order).filter(|cpu| is_wanted(*cpu)) else {
            return Err(format!("{}; {choice}", foreign(machine, is_64, endian)));
        };
        let is_movable = match header.e_type(endian) {
            elf::ET_EXEC => false,
            elf::ET_DYN => true,
            elf::ET_REL => {
                return Err("this is an object file; link it first".into());
            }
            _ => return Err("this ELF file is not a program".into()),
        };
        let all = header.program_headers(endian, data).map_err(damaged)?;
        let segment = |one: &Elf::ProgramHeader| Segment {
            kind: one.p_type(endian),
            flags: one.p_flags(endian),
            in_file: Span::new(one.p_offset(endian).into(), one.p_filesz(endian).into()),
            in_memory: Span::new(one.p_vaddr(endian).into(), one.p_memsz(endian).into()),
        };
        let table = Span::new(header.e_phoff(endian).into(), size_of_val(all) as u64);
        let alignments = all
            .iter()
            .filter(|one| one.p_type(endian) == elf::PT_LOAD)
            .map(|one| one.p_align(endian).into())
            .filter(|alignment: &u64| alignment.is_power_of_two());
        let headers = Self {
            cpu,
            is_movable,
            entry: header.e_entry(endian).into(),
            segments: all.iter().map(segment).collect(),
            table,
            alignment: alignments.max().unwrap_or(1),
        };
        let fits = |Segment {
                        in_file, in_memory, ..
                    }: &Segment| {
            (in_file.len == 0 || in_file.end() <= data.len() as u64)
                && in_file.len <= in_memory.len
                && in_memory.end() < 1 << 47
        };
        let (all_fit, is_empty) = (
            headers.loaded().all(fits),
            headers.loaded().next().is_none(),
        );
        match all_fit {
            false => Err(format!("{DAMAGED}: a segment runs past its end")),
            true if is_empty => Err(format!("{DAMAGED}: it has nothing to load")),
            true => Ok(headers),
        }
    }

    /// Says why it cannot be started, if it cannot.
    pub fn check_is_program(&self) -> Result<(), String> {
        if self.entry == 0 {
            return Err(
                "this is a library with no entry point; give a program that calls it".into(),
            );
        }
        Ok(())
    }

    /// The segments that are loaded.
    pub fn loaded(&self) -> impl Iterator<Item = &Segment> {
        self.segments
            .iter()
            .filter(|segment| segment.kind == elf::PT_LOAD)
    }

    /// The first segment of a kind.
    pub fn find(&self, kind: u32) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.kind == kind)
    }

    /// From the lowest address that is loaded to the highest.
    pub fn extent(&self) -> Span {
        let start = self
            .loaded()
            .map(|segment| segment.in_memory.address)
            .min()
            .unwrap_or(0);
        Span::new(
            start,
            self.loaded()
                .map(|segment| segment.in_memory.end() - start)
                .max()
                .unwrap_or(0),
        )
    }

    /// The address at which a byte of the file is loaded.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let segment = self
            .loaded()
            .find(|segment| segment.in_file.contains(offset))?;
        Some(segment.in_memory.address + (offset - segment.in_file.address))
    }

    /// The address at which the program headers are loaded.
    pub fn address_of_table(&self) -> Option<u64> {
        self.address_of(self.table.address)
    }

    /// The file's bytes from an address to the end of its segment.
    pub fn from<'a>(&self, data: &'a [u8], address: u64) -> Option<&'a [u8]> {
        self.loaded().find_map(
            |Segment {
                 in_file, in_memory, ..
             }| {
                let offset = address
                    .checked_sub(in_memory.address)
                    .filter(|offset| *offset < in_file.len)?;
                data.get((in_file.address + offset) as usize..in_file.end() as usize)
            },
        )
    }
}

fn foreign(machine: u16, is_64: bool, endian: Endianness) -> String {
    let name = match machine {
        elf::EM_386 => "x86",
        elf::EM_AARCH64 => "AArch64",
        elf::EM_ARM => "ARM",
        elf::EM_X86_64 => "x86-64",
        elf::EM_PPC | elf::EM_PPC64 => "PowerPC",
        elf::EM_RISCV => "RISC-V",
        elf::EM_S390 => "s390",
        elf::EM_MIPS => "MIPS",
        _ => &format!("ELF machine {machine}"),
    };
    let (bits, order) = (
        if is_64 { 64 } else { 32 },
        if endian == Endianness::Big {
            "big"
        } else {
            "little"
        },
    );
    format!("it is for another CPU: {bits}-bit {order}-endian {name}")
}
