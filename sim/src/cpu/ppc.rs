use understudy_model::cpu::{Cpu, Register, Registers, Span};
use unicorn_engine::{Arch, Mode, RegisterPPC as P};

use super::memory::PAGE;
use super::{Error, Family, Machine, Modes, bank, ffi};

pub struct Ppc(pub Cpu);

const LITTLE_ENDIAN: u128 = 1;
const FLOATING_POINT: u128 = 1 << 13;
const USER_MODE: u128 = 1 << 14;
const VSX: u128 = 1 << 23;
const ALTIVEC: u128 = 1 << 25;
const SIXTY_FOUR_BIT: u128 = 1 << 63;

const LVX: u32 = 103;
const STVX: u32 = 231;
/// Bytes in the code that moves all 32 vector registers.
const MOVER_LEN: u64 = 32 * 8;

/// The primary opcode of the first word of a Power10 prefixed instruction.
const PREFIX: u32 = 1;

/// unicorn has no numbers for the vector registers, so code moves them through the data page.
impl Ppc {
    fn mover(machine: &Machine, opcode: u32) -> Span {
        Span::new(
            machine.home() + if opcode == LVX { 0 } else { 2 * MOVER_LEN },
            MOVER_LEN,
        )
    }

    fn move_vectors(machine: &mut Machine, opcode: u32) -> Result<(), Error> {
        const POINTER: Register = Register::General(3);
        let kept = machine.get(POINTER)?;
        machine.set(POINTER, machine.home() + PAGE)?;
        machine.run_own(Self::mover(machine, opcode))?;
        machine.set(POINTER, kept)
    }
}

impl Family for Ppc {
    /// The 64-bit engine exists only as big-endian; a bit of the MSR changes that.
    fn engine(&self) -> (Arch, Mode) {
        (
            Arch::PPC,
            Mode::BIG_ENDIAN
                | if self.0 == Cpu::Ppc32 {
                    Mode::PPC32
                } else {
                    Mode::PPC64
                },
        )
    }

    fn boot(&self, machine: &mut Machine) -> Result<(), Error> {
        let mode = match self.0 {
            Cpu::Ppc32 => 0,
            Cpu::Ppc64Le => SIXTY_FOUR_BIT | VSX | LITTLE_ENDIAN,
            _ => SIXTY_FOUR_BIT | VSX,
        };
        ffi::set(
            &mut machine.engine,
            P::MSR.into(),
            mode | FLOATING_POINT | ALTIVEC | USER_MODE,
        )?;
        for opcode in [LVX, STVX] {
            // lvx or stvx vN, 0, r3; addi r3, r3, 16
            let words: Vec<u32> = (0..32)
                .flat_map(|vector| [31 << 26 | vector << 21 | 3 << 11 | opcode << 1, 0x3863_0010])
                .collect();
            machine.write(
                Self::mover(machine, opcode).address,
                &self.0.byte_order().words(&words),
            )?;
        }
        Ok(())
    }

    fn registers(&self) -> Vec<(Register, i32)> {
        bank(Register::General, 32, P::R0)
            .chain(bank(Register::Float, 32, P::FPR0))
            .chain([
                (Register::Flags, P::CR.into()),
                (Register::Link, P::LR.into()),
                (Register::Count, P::CTR.into()),
                (Register::FloatControl, P::FPSCR.into()),
            ])
            .collect()
    }

    fn condition_codes(&self) -> u128 {
        u32::MAX.into()
    }

    /// Rounding.
    fn modes(&self, _: Register) -> Modes {
        Modes::free(3)
    }

    fn program_counter(&self) -> i32 {
        P::PC.into()
    }

    fn set_hidden(&self, machine: &mut Machine, values: &Registers) -> Result<(), Error> {
        let bytes: Vec<u8> = (0..32)
            .flat_map(|number| values[Register::Vector(number)].to_le_bytes())
            .collect();
        machine.write(machine.home() + PAGE, &bytes)?;
        Self::move_vectors(machine, LVX)
    }

    fn get_hidden(&self, machine: &mut Machine, values: &mut Registers) -> Result<(), Error> {
        Self::move_vectors(machine, STVX)?;
        let mut bytes = [[0; 16]; 32];
        machine.read(machine.home() + PAGE, bytes.as_flattened_mut())?;
        for (number, bytes) in (0..).zip(bytes) {
            values[Register::Vector(number)] = u128::from_le_bytes(bytes);
        }
        Ok(())
    }

    /// Branches, addition and logic with an immediate, rotations, and moves of `lr` and `ctr`.
    fn is_integer_only(&self, code: &[u8]) -> bool {
        let word = code
            .get(..4)
            .map_or(0, |bytes| self.0.byte_order().number(bytes));
        let (opcode, extended, special) = (word >> 26, word >> 1 & 0x3ff, word >> 11 & 0x3ff);
        // A form that sets the condition register copies a bit of `xer` into it, which stays zero.
        matches!((opcode, extended, special), (14..=16 | 18 | 20 | 21 | 24..=30, ..) | (19, 16 | 528, _) | (31, 339 | 467, 0x100 | 0x120))
    }

    fn unsupported(&self, code: &[u8], _: bool) -> Option<&'static str> {
        let word = |at: usize| {
            code.get(at..at + 4)
                .map(|bytes| self.0.byte_order().number(bytes) as u32)
        };
        let first = word(0)?;
        if first >> 26 == 17 {
            return Some("a system call");
        }
        // Every valid pair of prefix type and suffix opcode that `emulate` does not run.
        let valid = matches!(
            (first >> 24 & 3, word(4)? >> 26),
            (0, 41..=43 | 46 | 47 | 50 | 51 | 54..=56 | 58 | 60..=62) | (1, 32..=34) | (2, 32 | 34 | 36 | 38 | 40 | 42 | 44 | 48 | 50 | 52 | 54) | (3, _)
        );
        (first >> 26 == PREFIX && self.0 != Cpu::Ppc32 && valid)
            .then_some("a Power10 prefixed instruction")
    }

    /// `paddi` and `pld`, the two Power10 instructions that make an address.
    fn emulate(&self, machine: &mut Machine, address: u64) -> Result<Option<Span>, Error> {
        let (Ok(prefix), Ok(suffix)) = (
            machine.read_number(address, 4),
            machine.read_number(address.wrapping_add(4), 4),
        ) else {
            return Ok(None);
        };
        let (relative, base) = (prefix >> 20 & 1 == 1, (suffix >> 16 & 31) as u8);
        // One that crosses a 64-byte boundary raises an alignment interrupt.
        if self.0 == Cpu::Ppc32
            || prefix >> 26 != u64::from(PREFIX)
            || address % 64 == 60
            || (relative && base != 0)
        {
            return Ok(None);
        }
        let displacement = (((prefix << 16 | suffix & 0xffff) << 30) as i64) >> 30;
        let origin = match (relative, base) {
            (true, _) => address,
            (false, 0) => 0,
            (false, _) => machine.get(Register::General(base))?,
        };
        let sum = origin.wrapping_add_signed(displacement);
        let value = match (prefix >> 23 & 7, suffix >> 26) {
            (0b100, 14) => Some(sum),
            (0b000, 57) => machine.read_number(sum, 8).ok(),
            _ => None,
        };
        value
            .map(|value| {
                machine
                    .set(Register::General((suffix >> 21 & 31) as u8), value)
                    .map(|()| Span::new(address, 8))
            })
            .transpose()
    }
}
