use understudy_model::cpu::Register;
use unicorn_engine::{Arch, ArmCpuModel, Mode, RegisterARM as A, Unicorn};

use super::{Error, Family, Machine, Modes, bank};

pub struct Arm;

/// The bit of the status register that selects Thumb.
pub const THUMB: u64 = 1 << 5;
/// The bits of ARM's status register that hold the state of an `it` block.
const IT_STATE: u64 = 0x0600_fc00;

/// For each load or store that misses its TLB or has a hook, unicorn writes the state of the `it` block to the status register.
/// Translated code counts on zeros there, so the next block of code would run under the old condition.
pub fn clear_it_state<D>(engine: &mut Unicorn<D>) {
    if let Ok(status) = engine.reg_read(A::CPSR)
        && status & IT_STATE != 0
    {
        let _ = engine.reg_write(A::CPSR, status & !IT_STATE);
    }
}

pub fn is_thumb<D>(engine: &Unicorn<D>) -> bool {
    engine
        .reg_read(A::CPSR)
        .is_ok_and(|status| status & THUMB != 0)
}

impl Family for Arm {
    fn engine(&self) -> (Arch, Mode) {
        (Arch::ARM, Mode::LITTLE_ENDIAN)
    }

    /// This one has version 8's cryptography.
    fn model(&self) -> Option<i32> {
        Some(ArmCpuModel::MAX.into())
    }

    fn boot(&self, machine: &mut Machine) -> Result<(), Error> {
        // Access to floating point, the unit itself, and user mode.
        for (register, value) in [
            (A::C1_C0_2, 0xf << 20),
            (A::FPEXC, 1 << 30),
            (A::CPSR, 0x10),
        ] {
            machine.engine.reg_write(register, value)?;
        }
        Ok(())
    }

    fn registers(&self) -> Vec<(Register, i32)> {
        let rest = [
            (Register::General(13), A::SP),
            (Register::General(14), A::LR),
            (Register::Flags, A::APSR_NZCV),
            (Register::FloatControl, A::FPSCR),
        ];
        bank(Register::General, 13, A::R0)
            .chain(rest.map(|(register, number)| (register, number.into())))
            .chain(bank(Register::Float, 32, A::D0))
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

    fn unsupported(&self, code: &[u8], is_thumb: bool) -> Option<&'static str> {
        match (is_thumb, code) {
            (true, [_, 0xdf, ..]) => Some("a system call"),
            (false, [_, _, _, last, ..]) if last & 15 == 15 => Some("a system call"),
            (true, [0x1d, 0xee, 0x70, second, ..]) | (false, [0x70, second, 0x1d, 0xee, ..])
                if second & 15 == 15 =>
            {
                Some("an access to thread-local storage")
            }
            _ => None,
        }
    }
}
