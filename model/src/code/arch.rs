//! The registers that matter to a stack frame, in one order for every CPU.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::cpu::Cpu;
use crate::notation::Address;

/// Positions in [`Registers`]. What a callee must give back comes first, so that one comparison covers it.
pub mod slot {
    use std::ops::Range;

    /// `x29`, `r11` or `rbp`.
    pub const FP: usize = 0;
    /// `r7`, which is the frame pointer of Thumb code.
    pub const THUMB_FP: usize = 4;
    /// `d8` to `d15`.
    pub const FLOATS: Range<usize> = 11..19;
    /// Every callee-saved register.
    pub const SAVED: Range<usize> = 0..19;
    /// The stack pointer.
    pub const SP: usize = 19;
    /// The link register. In a caller's state it is the return address, on every CPU.
    pub const LINK: usize = 20;
    /// The first register that a callee may destroy.
    pub const SCRATCH: usize = 21;
    /// How many there are.
    pub const COUNT: usize = 40;
}

/// A CPU on which stacks are checked. All are little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Arch {
    /// 64-bit Arm.
    Aarch64,
    /// 32-bit Arm, in ARM or Thumb state.
    Arm,
    /// 64-bit x86.
    X86_64,
}

/// A name and a DWARF number for each slot. A slot that the CPU lacks has no name.
type Table = [(&'static str, u16); slot::COUNT];

const NONE: (&str, u16) = ("", u16::MAX);

#[rustfmt::skip]
const AARCH64: Table = [
    ("x29", 29), ("x19", 19), ("x20", 20), ("x21", 21), ("x22", 22), ("x23", 23), ("x24", 24), ("x25", 25),
    ("x26", 26), ("x27", 27), ("x28", 28),
    ("d8", 72), ("d9", 73), ("d10", 74), ("d11", 75), ("d12", 76), ("d13", 77), ("d14", 78), ("d15", 79),
    ("sp", 31), ("x30", 30),
    ("x0", 0), ("x1", 1), ("x2", 2), ("x3", 3), ("x4", 4), ("x5", 5), ("x6", 6), ("x7", 7), ("x8", 8), ("x9", 9),
    ("x10", 10), ("x11", 11), ("x12", 12), ("x13", 13), ("x14", 14), ("x15", 15), ("x16", 16), ("x17", 17), ("x18", 18),
];

#[rustfmt::skip]
const ARM: Table = [
    ("r11", 11), ("r4", 4), ("r5", 5), ("r6", 6), ("r7", 7), ("r8", 8), ("r9", 9), ("r10", 10), NONE, NONE, NONE,
    ("d8", 264), ("d9", 265), ("d10", 266), ("d11", 267), ("d12", 268), ("d13", 269), ("d14", 270), ("d15", 271),
    ("sp", 13), ("lr", 14),
    ("r0", 0), ("r1", 1), ("r2", 2), ("r3", 3), ("r12", 12),
    NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE,
];

#[rustfmt::skip]
const X86_64: Table = [
    ("rbp", 6), ("rbx", 3), ("r12", 12), ("r13", 13), ("r14", 14), ("r15", 15), NONE, NONE, NONE, NONE, NONE,
    NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE,
    ("rsp", 7), NONE,
    ("rax", 0), ("rdx", 1), ("rcx", 2), ("rsi", 4), ("rdi", 5), ("r8", 8), ("r9", 9), ("r10", 10), ("r11", 11),
    NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE,
];

impl Arch {
    fn table(self) -> &'static Table {
        match self {
            Self::Aarch64 => &AARCH64,
            Self::Arm => &ARM,
            Self::X86_64 => &X86_64,
        }
    }

    /// Returns the size of an address in bytes: 4 on 32-bit Arm, and otherwise 8.
    #[inline]
    pub fn word_size(self) -> u64 {
        if self == Self::Arm { 4 } else { 8 }
    }

    /// Strips the Thumb bit or the pointer-authentication signature from a return address.
    #[inline]
    pub fn code_address(self, return_address: u64) -> u64 {
        match self {
            Self::Aarch64 => return_address & ((1 << 48) - 1),
            Self::Arm => return_address & !1,
            Self::X86_64 => return_address,
        }
    }
}

#[doc(hidden)]
impl Arch {
    pub fn cpu(self) -> Cpu {
        match self {
            Self::Aarch64 => Cpu::Aarch64,
            Self::Arm => Cpu::Arm,
            Self::X86_64 => Cpu::X86_64,
        }
    }

    pub fn of(cpu: Cpu) -> Option<Self> {
        [Self::Aarch64, Self::Arm, Self::X86_64]
            .into_iter()
            .find(|arch| arch.cpu() == cpu)
    }

    /// Address arithmetic, which wraps at the CPU's width.
    #[inline]
    pub fn add(self, address: u64, offset: i64) -> u64 {
        let sum = address.wrapping_add_signed(offset);
        if self == Self::Arm {
            sum & 0xffff_ffff
        } else {
            sum
        }
    }

    /// What a call pushes.
    #[inline]
    pub fn call_len(self) -> u64 {
        if self == Self::X86_64 { 8 } else { 0 }
    }

    /// Bytes below the stack pointer that an interrupt leaves alone.
    pub fn red_zone(self) -> u64 {
        if self == Self::X86_64 { 128 } else { 0 }
    }

    /// The slots that it has.
    pub fn slots(self) -> impl Iterator<Item = usize> {
        (0..slot::COUNT).filter(move |slot| self.table()[*slot].1 != NONE.1)
    }

    /// Those that a callee may destroy.
    pub fn scratch_slots(self) -> std::ops::Range<usize> {
        let scratch = &self.table()[slot::SCRATCH..];
        slot::SCRATCH..slot::SCRATCH + scratch.partition_point(|(_, number)| *number != NONE.1)
    }

    pub fn name_of(self, slot: usize) -> &'static str {
        self.table()[slot].0
    }

    pub fn slot_named(self, name: &str) -> Option<usize> {
        let alias = match name {
            "sp" => Some(slot::SP),
            "fp" => Some(slot::FP),
            "lr" if self != Self::X86_64 => Some(slot::LINK),
            _ => None,
        };
        alias.or_else(|| self.slots().find(|slot| self.name_of(*slot) == name))
    }

    /// DWARF's number for a slot. On x86, the return address has the number after the registers.
    pub fn dwarf_of(self, slot: usize) -> u16 {
        if (self, slot) == (Self::X86_64, slot::LINK) {
            16
        } else {
            self.table()[slot].1
        }
    }

    pub fn slot_of(self, dwarf: u16) -> Option<usize> {
        match dwarf {
            // gcc describes `d8` as its halves `s16` and `s17`, under their obsolete numbers.
            80..96 if self == Self::Arm && dwarf.is_multiple_of(2) => {
                Some(slot::FLOATS.start + usize::from(dwarf - 80) / 2)
            }
            _ => self.slots().find(|slot| self.table()[*slot].1 == dwarf),
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Aarch64 => "AArch64",
            Self::Arm => "ARM",
            Self::X86_64 => "x86-64",
        })
    }
}

/// What unwinding reads.
pub trait Memory {
    /// The little-endian number of `len` bytes, at most eight, if they may be read.
    fn number(&self, address: u64, len: u64) -> Option<u64>;
}

/// A CPU that is about to run an instruction: its integer registers, and `d8` to `d15`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Named", try_from = "Named")]
#[non_exhaustive]
pub struct Registers {
    /// The architecture that these registers belong to.
    pub arch: Arch,
    /// The address of the instruction that is about to run.
    pub pc: u64,
    /// Whether the CPU is in Thumb state.
    pub thumb: bool,
    #[doc(hidden)]
    pub slots: [u64; slot::COUNT],
}

impl Registers {
    #[doc(hidden)]
    pub fn new(arch: Arch) -> Self {
        Self {
            arch,
            pc: 0,
            thumb: false,
            slots: [0; slot::COUNT],
        }
    }

    /// The stack pointer.
    #[inline]
    pub fn sp(&self) -> u64 {
        self.slots[slot::SP]
    }

    /// Returns the frame pointer: `x29`, `rbp`, `r11`, or `r7` in Thumb code. Code without frame pointers may keep
    /// anything there.
    pub fn fp(&self) -> u64 {
        self.slots[if self.thumb { slot::THUMB_FP } else { slot::FP }]
    }

    /// Returns the link register, or `None` on x86-64.
    #[inline]
    pub fn lr(&self) -> Option<u64> {
        (self.arch != Arch::X86_64).then_some(self.slots[slot::LINK])
    }

    /// Returns a register by its name, such as `x19`, `r4`, `rbx` or `d8`, or `None` if there is no such register here.
    pub fn named(&self, name: &str) -> Option<u64> {
        self.arch.slot_named(name).map(|slot| self.slots[slot])
    }

    /// Returns a register by its DWARF number, or `None` if there is no such register here.
    pub fn numbered(&self, dwarf: u16) -> Option<u64> {
        match (self.arch, dwarf) {
            (Arch::X86_64, 16) | (Arch::Arm, 15) | (Arch::Aarch64, 32) => Some(self.pc),
            _ => self.arch.slot_of(dwarf).map(|slot| self.slots[slot]),
        }
    }
}

/// [`Registers`] in JSON.
#[derive(Serialize, Deserialize)]
struct Named {
    arch: Arch,
    pc: Address,
    thumb: bool,
    registers: BTreeMap<String, Address>,
}

impl From<Registers> for Named {
    fn from(
        Registers {
            arch,
            pc,
            thumb,
            slots,
        }: Registers,
    ) -> Self {
        let registers = arch
            .slots()
            .map(|slot| (arch.name_of(slot).to_owned(), Address(slots[slot])))
            .collect();
        Self {
            arch,
            pc: Address(pc),
            thumb,
            registers,
        }
    }
}

impl TryFrom<Named> for Registers {
    type Error = String;

    fn try_from(
        Named {
            arch,
            pc,
            thumb,
            registers,
        }: Named,
    ) -> Result<Self, String> {
        let mut slots = [0; slot::COUNT];
        for (name, value) in registers {
            slots[arch
                .slot_named(&name)
                .ok_or_else(|| format!("{arch} has no register `{name:.40}`"))?] = value.0;
        }
        Ok(Self {
            arch,
            pc: pc.0,
            thumb,
            slots,
        })
    }
}
