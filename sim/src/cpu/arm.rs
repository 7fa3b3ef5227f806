use understudy_model::cpu::Register;
use unicorn_engine::{Arch, ArmCpuModel, Mode, RegisterARM as A};

use super::{Error, Family, Machine, bank};

pub struct Arm;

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
        ];
        bank(Register::General, 13, A::R0)
            .chain(rest.map(|(register, number)| (register, number.into())))
            .chain(bank(Register::Float, 32, A::D0))
            .collect()
    }

    fn condition_codes(&self) -> u128 {
        0xf000_0000
    }

    fn program_counter(&self) -> i32 {
        A::PC.into()
    }

    fn unsupported(&self, code: &[u8]) -> Option<&'static str> {
        (code.get(3)? & 15 == 15).then_some("a system call")
    }
}
