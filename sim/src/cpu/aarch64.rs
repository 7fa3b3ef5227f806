use understudy_model::ByteOrder::Little;
use understudy_model::cpu::{Register, Span};
use unicorn_engine::{Arch, Arm64CpuModel, Mode, RegisterARM64 as A, RegisterARM64CP};

use super::{Error, Family, Machine, Modes, bank};

pub struct Aarch64;

/// System registers as `op1`, `CRn`, `CRm` and `op2`, with the bits to set in each.
const SYSTEM: [([u32; 4], u64); 7] = [
    // SCR_EL3 and HCR_EL2: a 64-bit, non-secure world where pointer authentication does not trap.
    ([6, 1, 1, 0], 1 | 1 << 10 | 3 << 16),
    ([4, 1, 1, 0], 1 << 31 | 3 << 40),
    // SCTLR_EL1: the four keys, and cache maintenance from EL0.
    ([0, 1, 0, 0], 3 << 30 | 3 << 26 | 7 << 13),
    // CPACR_EL1: floating point and SIMD.
    ([0, 1, 0, 2], 3 << 20),
    // TCR_EL1: 48-bit addresses whose top byte is ignored.
    ([0, 2, 0, 2], 16 | 16 << 16 | 1 << 37),
    // APIAKeyLo_EL1 and APIBKeyLo_EL1: any two keys that differ.
    ([0, 2, 1, 0], 0x0123_4567_89ab_cdef),
    ([0, 2, 1, 2], 0x0fed_cba9_8765_4321),
];

impl Family for Aarch64 {
    fn engine(&self) -> (Arch, Mode) {
        (Arch::ARM64, Mode::LITTLE_ENDIAN)
    }

    /// Only this one has pointer authentication.
    fn model(&self) -> Option<i32> {
        Some(Arm64CpuModel::MAX.into())
    }

    fn boot(&self, machine: &mut Machine) -> Result<(), Error> {
        for ([op1, crn, crm, op2], bits) in SYSTEM {
            let mut register = RegisterARM64CP {
                op0: 3,
                op1,
                crn,
                crm,
                op2,
                val: 0,
            };
            machine.engine.reg_read_arm64_coproc(&mut register)?;
            register.val |= bits;
            machine.engine.reg_write_arm64_coproc(&register)?;
        }
        // msr elr_el1, x0; msr spsr_el1, xzr; eret
        let words = [0xd518_4020, 0xd518_401f, 0xd69f_03e0];
        let code = Span::new(machine.home(), 12);
        machine.set(Register::General(0), code.end())?;
        machine.write(code.address, &Little.words(&words))?;
        machine.run_own(code)
    }

    fn registers(&self) -> Vec<(Register, i32)> {
        let rest = [
            (Register::General(29), A::X29),
            (Register::General(30), A::X30),
            (Register::General(31), A::SP),
            (Register::Flags, A::NZCV),
            (Register::FloatControl, A::FPCR),
        ];
        bank(Register::General, 29, A::X0)
            .chain(rest.map(|(register, number)| (register, number.into())))
            .chain(bank(Register::Vector, 32, A::Q0))
            .collect()
    }

    fn condition_codes(&self) -> u128 {
        0xf000_0000
    }

    /// Rounding, flushing to zero, and the default NaN.
    fn modes(&self, _: Register) -> Modes {
        Modes::free(0x03c0_0000)
    }

    fn program_counter(&self) -> i32 {
        A::PC.into()
    }

    fn unsupported(&self, code: &[u8], _: bool) -> Option<&'static str> {
        match u32::from_le_bytes(*code.first_chunk()?) {
            word if word & 0xffe0_001f == 0xd400_0001 => Some("a system call"),
            word if word & 0xffff_ffe0 == 0xd53b_d040 => Some("an access to thread-local storage"),
            word if word >> 25 & 0xf == 0b0010 => Some("an SVE instruction"),
            _ => None,
        }
    }
}
