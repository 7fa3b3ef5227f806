use std::fmt;

use serde::{Deserialize, Serialize};

use super::Case;
use super::isa::{self, BranchProtection, InstructionSet};
use super::stack::Frame;
use crate::cpu::{Cpu, Register};

/// A CPU with a calling convention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "&str")]
#[non_exhaustive]
pub enum Abi {
    /// `i386-sysv`: 32-bit x86, with the arguments on the stack.
    I386,
    /// `i386-regparm3`: the first three arguments are in `eax`, `edx` and `ecx`.
    I386Regparm3,
    /// `x86_64-sysv`: x86-64 with the System V ABI.
    X86_64,
    /// `aapcs64`: 64-bit Arm.
    Aarch64,
    /// `ppc32-sysv`: 32-bit big-endian PowerPC.
    Ppc32,
    /// `ppc64-elfv1`: 64-bit big-endian PowerPC, with function descriptors.
    Ppc64ElfV1,
    /// `ppc64-elfv2`: 64-bit little-endian PowerPC, with global and local entry points.
    Ppc64ElfV2,
    /// `riscv64-lp64d`: 64-bit RISC-V, with double-precision floating-point registers.
    Riscv64,
    /// `aapcs32-arm`: 32-bit Arm, and a function in ARM state.
    Arm,
    /// `aapcs32-thumb`: 32-bit Arm, and a function in Thumb state.
    Thumb,
}

/// Everything that differs between ABIs.
pub struct Convention {
    /// The name in files and reports.
    pub name: &'static str,
    /// The CPU that runs it.
    pub cpu: Cpu,
    /// What the hook receives.
    pub arguments: Vec<Guarded>,
    /// What the caller expects to keep.
    pub callee_saved: Vec<Guarded>,
    /// What a function may do with the stack.
    pub frame: Frame,
    /// The CPU's landing pads, if it has any.
    pub protection: Option<&'static dyn BranchProtection>,
    /// How its code is written.
    pub instructions: &'static dyn InstructionSet,
    /// The reference's jump to the hook, for writing at the given address.
    pub(super) reference: fn(&Case, u64) -> Option<Vec<u8>>,
}

impl Convention {
    /// The arguments, and then the callee-saved registers.
    pub fn guarded(&self) -> impl Iterator<Item = &Guarded> {
        self.arguments.iter().chain(&self.callee_saved)
    }
}

/// The bits of a register that a patch must leave alone.
pub struct Guarded {
    /// The ABI's name for those bits.
    pub name: String,
    /// Where they are.
    pub register: Register,
    /// Which they are.
    pub mask: u128,
}

impl Guarded {
    pub(super) fn whole(name: &str, register: Register) -> Self {
        Self::part(name, register, u128::MAX)
    }

    pub(super) fn part(name: &str, register: Register, mask: u128) -> Self {
        Self {
            name: name.to_owned(),
            register,
            mask,
        }
    }

    pub(super) fn numbered(
        prefix: &str,
        bank: fn(u8) -> Register,
        numbers: std::ops::RangeInclusive<u8>,
    ) -> impl Iterator<Item = Self> {
        numbers.map(move |number| Self::whole(&format!("{prefix}{number}"), bank(number)))
    }
}

impl Abi {
    /// Every ABI.
    pub const ALL: &[Self] = &[
        Self::I386,
        Self::I386Regparm3,
        Self::X86_64,
        Self::Aarch64,
        Self::Ppc32,
        Self::Ppc64ElfV1,
        Self::Ppc64ElfV2,
        Self::Riscv64,
        Self::Arm,
        Self::Thumb,
    ];

    #[doc(hidden)]
    pub fn convention(self) -> &'static Convention {
        match self {
            Self::I386 => &isa::x86::I386,
            Self::I386Regparm3 => &isa::x86::I386_REGPARM3,
            Self::X86_64 => &isa::x86::X86_64,
            Self::Aarch64 => &isa::aarch64::AAPCS64,
            Self::Ppc32 => &isa::ppc::PPC32,
            Self::Ppc64ElfV1 => &isa::ppc::ELF_V1,
            Self::Ppc64ElfV2 => &isa::ppc::ELF_V2,
            Self::Riscv64 => &isa::riscv::LP64D,
            Self::Arm => &isa::arm::ARM,
            Self::Thumb => &isa::arm::THUMB,
        }
    }

    #[doc(hidden)]
    pub fn cpu(self) -> Cpu {
        self.convention().cpu
    }

    /// The same ABI for code in another function, which on 32-bit Arm may be in the other state.
    #[doc(hidden)]
    pub fn in_state(self, is_thumb: bool) -> Self {
        match self {
            Self::Arm | Self::Thumb if is_thumb => Self::Thumb,
            Self::Thumb => Self::Arm,
            _ => self,
        }
    }

    /// Every instruction of a function starts at a multiple of this.
    #[doc(hidden)]
    pub fn instruction_alignment(self) -> u64 {
        if self == Self::Arm {
            4
        } else {
            self.cpu().instruction_alignment()
        }
    }
}

impl From<Abi> for &str {
    fn from(abi: Abi) -> Self {
        abi.convention().name
    }
}

impl fmt::Display for Abi {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str((*self).into())
    }
}

impl TryFrom<String> for Abi {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::ALL
            .iter()
            .copied()
            .find(|abi| name.trim().eq_ignore_ascii_case((*abi).into()))
            .ok_or_else(|| {
                let known: Vec<&str> = Self::ALL.iter().map(|abi| (*abi).into()).collect();
                format!(
                    "unknown ABI `{name:.40}`; the ABIs are {}",
                    known.join(", ")
                )
            })
    }
}
