//! Instructions as text, for readers.

use capstone::{Arch, Capstone, Endian, ExtraMode, Mode, NO_EXTRA_MODE};
use understudy_model::ByteOrder;
use understudy_model::cpu::Cpu;

pub struct Disassembler(Option<Capstone>);

impl Disassembler {
    pub fn new(cpu: Cpu) -> Self {
        let (arch, mode) = match cpu {
            Cpu::I386 => (Arch::X86, Mode::Mode32),
            Cpu::X86_64 => (Arch::X86, Mode::Mode64),
            Cpu::Aarch64 => (Arch::ARM64, Mode::Arm),
            Cpu::Arm => (Arch::ARM, Mode::Arm),
            Cpu::Ppc32 => (Arch::PPC, Mode::Mode32),
            Cpu::Ppc64 | Cpu::Ppc64Le => (Arch::PPC, Mode::Mode64),
            Cpu::Riscv64 => (Arch::RISCV, Mode::RiscV64),
        };
        let endian = if cpu.byte_order() == ByteOrder::Big {
            Endian::Big
        } else {
            Endian::Little
        };
        let compressed = (cpu == Cpu::Riscv64).then_some(ExtraMode::RiscVC);
        Self(Capstone::new_raw(arch, mode, compressed.into_iter(), Some(endian)).ok())
    }

    pub fn thumb() -> Self {
        Self(Capstone::new_raw(Arch::ARM, Mode::Thumb, NO_EXTRA_MODE, None).ok())
    }

    pub fn in_state(cpu: Cpu, is_thumb: bool) -> Self {
        if is_thumb {
            Self::thumb()
        } else {
            Self::new(cpu)
        }
    }

    /// The length and text of the instruction that starts these bytes.
    pub fn decode(&self, address: u64, bytes: &[u8]) -> Option<(usize, String)> {
        let decoded = self.0.as_ref()?.disasm_count(bytes, address, 1).ok()?;
        let instruction = decoded.first()?;
        Some((
            instruction.len(),
            format!("{} {}", instruction.mnemonic()?, instruction.op_str()?)
                .trim_end()
                .to_owned(),
        ))
    }
}
