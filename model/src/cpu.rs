//! Names for CPUs and their registers, shared by the models and the emulator.

use serde::{Deserialize, Serialize};

/// The order of a number's bytes in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ByteOrder {
    /// Least significant byte first.
    Little,
    /// Most significant byte first.
    Big,
}

impl ByteOrder {
    /// Decodes an unsigned number from up to eight bytes in this byte order.
    pub fn number(self, bytes: &[u8]) -> u64 {
        let push = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
        match self {
            Self::Little => bytes.iter().rev().fold(0, push),
            Self::Big => bytes.iter().fold(0, push),
        }
    }

    /// Encodes the low `len` bytes of a number in this byte order. It panics if `len` is over 8.
    pub fn bytes(self, value: u64, len: usize) -> Vec<u8> {
        match self {
            Self::Little => value.to_le_bytes()[..len].to_vec(),
            Self::Big => value.to_be_bytes()[8 - len..].to_vec(),
        }
    }

    /// Encodes a 32-bit word, such as an instruction, in this byte order.
    pub fn word(self, value: u32) -> [u8; 4] {
        match self {
            Self::Little => value.to_le_bytes(),
            Self::Big => value.to_be_bytes(),
        }
    }

    /// Encodes 32-bit words one after another, each in this byte order.
    pub fn words(self, values: &[u32]) -> Vec<u8> {
        values.iter().flat_map(|value| self.word(*value)).collect()
    }
}

/// An instruction set in one mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cpu {
    /// 32-bit x86.
    I386,
    /// 64-bit x86.
    X86_64,
    /// 64-bit Arm.
    Aarch64,
    /// 32-bit Arm, in ARM or Thumb state.
    Arm,
    /// 32-bit big-endian PowerPC.
    Ppc32,
    /// 64-bit big-endian PowerPC.
    Ppc64,
    /// 64-bit little-endian PowerPC.
    Ppc64Le,
    /// 64-bit RISC-V.
    Riscv64,
}

/// What is known of a CPU.
struct Facts {
    word_size: u64,
    byte_order: ByteOrder,
    instruction_alignment: u64,
    stack_pointer: u8,
    link_register: Option<Register>,
    elf_machine: u16,
}

impl Cpu {
    /// Every CPU.
    pub const ALL: [Self; 8] = [
        Self::I386,
        Self::X86_64,
        Self::Aarch64,
        Self::Arm,
        Self::Ppc32,
        Self::Ppc64,
        Self::Ppc64Le,
        Self::Riscv64,
    ];

    /// The CPU of an ELF file, by its `e_machine`, its class and its byte order.
    pub fn of_elf(machine: u16, is_64: bool, order: ByteOrder) -> Option<Self> {
        Self::ALL.into_iter().find(|cpu| {
            cpu.elf_machine() == machine
                && (cpu.word_size() == 8) == is_64
                && cpu.byte_order() == order
        })
    }

    /// Whether it is one of the three PowerPCs.
    pub fn is_powerpc(self) -> bool {
        matches!(self, Self::Ppc32 | Self::Ppc64 | Self::Ppc64Le)
    }

    /// Whether its functions find their data through a TOC, as on 64-bit PowerPC.
    pub fn has_toc(self) -> bool {
        matches!(self, Self::Ppc64 | Self::Ppc64Le)
    }

    fn facts(self) -> Facts {
        use ByteOrder::{Big, Little};
        use Register::{General, Link};
        let (
            word_size,
            byte_order,
            instruction_alignment,
            stack_pointer,
            link_register,
            elf_machine,
        ) = match self {
            Self::I386 => (4, Little, 1, 4, None, 3),
            Self::X86_64 => (8, Little, 1, 4, None, 62),
            Self::Aarch64 => (8, Little, 4, 31, Some(General(30)), 183),
            Self::Arm => (4, Little, 2, 13, Some(General(14)), 40),
            Self::Ppc32 => (4, Big, 4, 1, Some(Link), 20),
            Self::Ppc64 => (8, Big, 4, 1, Some(Link), 21),
            Self::Ppc64Le => (8, Little, 4, 1, Some(Link), 21),
            Self::Riscv64 => (8, Little, 2, 2, Some(General(1)), 243),
        };
        Facts {
            word_size,
            byte_order,
            instruction_alignment,
            stack_pointer,
            link_register,
            elf_machine,
        }
    }

    /// Bytes in an address.
    pub fn word_size(self) -> u64 {
        self.facts().word_size
    }

    /// The highest address.
    pub fn address_max(self) -> u64 {
        u64::MAX >> (64 - 8 * self.word_size())
    }

    /// The order of data and of instruction words.
    pub fn byte_order(self) -> ByteOrder {
        self.facts().byte_order
    }

    /// Every instruction starts at a multiple of this.
    pub fn instruction_alignment(self) -> u64 {
        self.facts().instruction_alignment
    }

    /// The stack pointer.
    pub fn stack_pointer(self) -> Register {
        Register::General(self.facts().stack_pointer)
    }

    /// Where a call leaves the return address; `None` if it goes on the stack.
    pub fn link_register(self) -> Option<Register> {
        self.facts().link_register
    }

    /// `e_machine` in its ELF files.
    pub fn elf_machine(self) -> u16 {
        self.facts().elf_machine
    }

    /// What assemblers call [`Register::General`] with this number.
    pub fn name_of_general(self, number: u8) -> String {
        const X86: [&str; 8] = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"];
        match (self, X86.get(usize::from(number))) {
            (Self::I386, Some(name)) => format!("e{name}"),
            (Self::X86_64, Some(name)) => format!("r{name}"),
            (Self::Aarch64 | Self::Riscv64, _) => format!("x{number}"),
            _ => format!("r{number}"),
        }
    }

    /// The address that a pointer to code leads to, which on ARM is without the bit that selects Thumb.
    pub fn code_address(self, pointer: u64) -> u64 {
        if self == Self::Arm {
            pointer & !1
        } else {
            pointer
        }
    }

    /// Whether a store to code reaches instruction fetch without cache maintenance.
    pub fn fetches_coherently(self) -> bool {
        matches!(self, Self::I386 | Self::X86_64)
    }
}

impl std::fmt::Display for Cpu {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::I386 => "i386",
            Self::X86_64 => "x86-64",
            Self::Aarch64 => "AArch64",
            Self::Arm => "ARM",
            Self::Ppc32 => "32-bit PowerPC",
            Self::Ppc64 => "big-endian 64-bit PowerPC",
            Self::Ppc64Le => "little-endian 64-bit PowerPC",
            Self::Riscv64 => "RISC-V",
        })
    }
}

/// A register that a user program can see, numbered as instructions encode it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    /// An integer register. On AArch64, 31 is `sp`.
    General(u8),
    /// An `f` register, an ARM `d` register or an x86 `mm` register.
    Float(u8),
    /// A 128-bit `xmm` or `v` register.
    Vector(u8),
    /// The condition codes: `eflags`, `nzcv` or `cr`.
    Flags,
    /// PowerPC's `lr`.
    Link,
    /// PowerPC's `ctr`.
    Count,
    /// The floating-point modes: `mxcsr`, `fpcr`, `fpscr` or `frm`.
    FloatControl,
    /// x87's control word.
    X87Control,
    /// x87's tag word, which says which of its registers are in use.
    X87Tags,
}

/// A value for every [`Register`]; those that a CPU lacks stay zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registers([u128; 102]);

impl Default for Registers {
    fn default() -> Self {
        Self([0; 102])
    }
}

impl Register {
    fn slot(self) -> usize {
        match self {
            Self::General(number) => usize::from(number),
            Self::Float(number) => 32 + usize::from(number),
            Self::Vector(number) => 64 + usize::from(number),
            Self::Flags => 96,
            Self::Link => 97,
            Self::Count => 98,
            Self::FloatControl => 99,
            Self::X87Control => 100,
            Self::X87Tags => 101,
        }
    }
}

impl std::ops::Index<Register> for Registers {
    type Output = u128;

    fn index(&self, register: Register) -> &u128 {
        &self.0[register.slot()]
    }
}

impl std::ops::IndexMut<Register> for Registers {
    fn index_mut(&mut self, register: Register) -> &mut u128 {
        &mut self.0[register.slot()]
    }
}

/// Some bytes of memory: an instruction, a store or a stretch of code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// The first byte.
    pub address: u64,
    /// How many bytes.
    pub len: u64,
}

impl Span {
    /// `len` bytes from `address`.
    pub fn new(address: u64, len: u64) -> Self {
        Self { address, len }
    }

    /// One past the last byte, or the highest address if there is no such place.
    pub fn end(self) -> u64 {
        self.address.saturating_add(self.len)
    }

    /// Whether this byte is inside.
    pub fn contains(self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.len
    }

    /// Whether all of `other` is inside.
    pub fn covers(self, other: Self) -> bool {
        self.contains(other.address) && other.end() <= self.end()
    }

    /// Whether the two share a byte.
    pub fn overlaps(self, other: Self) -> bool {
        self.address.max(other.address) < self.end().min(other.end())
    }

    /// The same bytes as the fewest spans, in address order.
    pub fn merged(spans: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut spans: Vec<Self> = spans.into_iter().filter(|span| span.len > 0).collect();
        spans.sort_by_key(|span| span.address);
        spans.dedup_by(|next, kept| {
            let touches = next.address <= kept.end();
            if touches {
                kept.len = kept.end().max(next.end()) - kept.address;
            }
            touches
        });
        spans
    }
}

/// An instruction that has run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Executed {
    /// Its bytes.
    pub span: Span,
    /// The stack pointer before it.
    pub sp: u64,
    /// Whether the CPU was in Thumb state.
    pub is_thumb: bool,
}

impl Executed {
    /// Its address, with its Thumb bit.
    pub fn pointer(&self) -> u64 {
        self.span.address | u64::from(self.is_thumb)
    }
}

/// A load or a store. An instruction makes several for more than eight bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryAccess {
    /// The position of its instruction among those that ran.
    pub step: usize,
    /// The bytes.
    pub span: Span,
    /// Whether it writes them.
    pub is_store: bool,
    /// What it writes.
    pub value: u64,
}

/// Why a stretch of code stopped running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Control went to this address, outside the code; nothing there has run. It has a Thumb bit.
    Left(u64),
    /// The last instruction read or wrote this address, which it may not.
    BadAccess(u64),
    /// The last instruction is invalid, privileged or a trap.
    Exception,
    /// The limit on steps was reached.
    Endless,
    /// The emulator cannot run the last instruction, which is of this kind.
    Unsupported(&'static str),
}
