use understudy_model::cpu::Register;
use unicorn_engine::{Arch, Mode, RegisterRISCV as R};

use super::{Error, Family, Machine, Modes, bank};

pub struct Riscv;

impl Family for Riscv {
    fn engine(&self) -> (Arch, Mode) {
        (Arch::RISCV, Mode::RISCV64)
    }

    fn boot(&self, machine: &mut Machine) -> Result<(), Error> {
        // Floating point, and user mode.
        machine.engine.reg_write(R::MSTATUS, 3 << 13)?;
        Ok(machine.engine.reg_write(R::PRIV, 0)?)
    }

    /// `x0` is always zero.
    fn registers(&self) -> Vec<(Register, i32)> {
        bank(Register::General, 32, R::X0)
            .skip(1)
            .chain(bank(Register::Float, 32, R::F0))
            .chain([(Register::FloatControl, R::FRM.into())])
            .collect()
    }

    fn condition_codes(&self) -> u128 {
        0
    }

    /// Rounding.
    fn modes(&self, _: Register) -> Modes {
        Modes::free(3)
    }

    fn program_counter(&self) -> i32 {
        R::PC.into()
    }

    fn unsupported(&self, code: &[u8], _: bool) -> Option<&'static str> {
        match code {
            [0x73, 0, 0, 0, ..] => Some("a system call"),
            [opcode, ..] if opcode & 0x7f == 0x57 => Some("a vector instruction"),
            _ => None,
        }
    }
}
