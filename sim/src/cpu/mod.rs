//! Emulated CPUs in user mode, on unicorn.
//!
//! ```
//! use understudy_model::cpu::{Cpu, Register, Span, Stop};
//! use understudy_sim::cpu::{Access, Machine};
//!
//! let mut machine = Machine::new(Cpu::X86_64)?;
//! let code = Span::new(0x1000, 5);
//! machine.map(code, Access::Execute)?;
//! machine.write(code.address, &[0xb8, 42, 0, 0, 0])?; // mov eax, 42
//! assert_eq!(machine.run(code.address, &[code], 10)?, Stop::Left(0x1005));
//! assert_eq!(machine.get(Register::General(0))?, 42);
//! # Ok::<(), understudy_sim::cpu::Error>(())
//! ```

mod aarch64;
mod arm;
mod engine;
mod ffi;
pub mod linux;
mod machine;
mod memory;
mod ppc;
mod riscv;
mod watch;
mod x86;

pub use machine::{Machine, Reach, Snapshot};
pub use memory::{Access, Filling};
use understudy_model::cpu::{Cpu, Register, Registers, Span, Stop};
use unicorn_engine::{Arch, Mode, uc_error};

use crate::address_space::Shortage;

/// A failure of the emulator itself. What the emulated code does wrong is a [`Stop`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// unicorn refused a call.
    #[error("the emulator failed: {0:?}")]
    Unicorn(uc_error),
    /// The host has no room for it.
    #[error(transparent)]
    Shortage(#[from] Shortage),
    /// More was mapped than a machine has memory.
    #[error("the emulator is out of memory")]
    OutOfMemory,
    /// The harness used an address that it had not mapped.
    #[error("the emulator has nothing mapped at {0:#x}")]
    Unmapped(u64),
    /// Code that the machine runs for its own purposes did not reach its end.
    #[error("the emulator's own code stopped early: {0:?}")]
    Helper(Stop),
}

impl From<uc_error> for Error {
    fn from(error: uc_error) -> Self {
        Self::Unicorn(error)
    }
}

/// What differs between CPUs. Each has one file.
trait Family: Sync {
    fn engine(&self) -> (Arch, Mode);

    /// unicorn's number for the CPU model, where its default will not do.
    fn model(&self) -> Option<i32> {
        None
    }

    /// What unused bytes of code pages hold. Translation stops at it, which keeps runs cheap.
    fn trap_byte(&self) -> u8 {
        0
    }

    /// Enables what a Linux program can use, and drops to user mode.
    fn boot(&self, machine: &mut Machine) -> Result<(), Error>;

    /// The registers that unicorn reads and writes, with its numbers for them.
    fn registers(&self) -> Vec<(Register, i32)>;

    /// The bits of [`Register::Flags`] that may have any value.
    fn condition_codes(&self) -> u128;

    fn program_counter(&self) -> i32;

    /// What one of the registers of floating-point modes may hold.
    fn modes(&self, register: Register) -> Modes;

    /// Sets the registers that unicorn has no numbers for.
    fn set_hidden(&self, _machine: &mut Machine, _values: &Registers) -> Result<(), Error> {
        Ok(())
    }

    /// Reads the registers that unicorn has no numbers for.
    fn get_hidden(&self, _machine: &mut Machine, _values: &mut Registers) -> Result<(), Error> {
        Ok(())
    }

    /// Lets a caller skip reading the other registers. It is worth having where that is slow.
    fn is_integer_only(&self, _code: &[u8]) -> bool {
        false
    }

    /// The kind of an instruction that is valid on real CPUs, and that unicorn skips or misreads.
    fn unsupported(&self, code: &[u8], is_thumb: bool) -> Option<&'static str>;

    /// Whether unicorn takes an instruction for another one, and raises no exception.
    fn misreads(&self, _code: &[u8]) -> bool {
        false
    }

    /// Runs an instruction that unicorn took for invalid, and returns all of its bytes.
    fn emulate(&self, _machine: &mut Machine, _address: u64) -> Result<Option<Span>, Error> {
        Ok(None)
    }
}

/// What a register of floating-point modes may hold at a call.
#[derive(Default)]
struct Modes {
    fixed: u128,
    free: u128,
}

impl Modes {
    fn free(free: u128) -> Self {
        Self { fixed: 0, free }
    }
}

fn family(cpu: Cpu) -> &'static dyn Family {
    match cpu {
        Cpu::I386 => &x86::X86 { long_mode: false },
        Cpu::X86_64 => &x86::X86 { long_mode: true },
        Cpu::Aarch64 => &aarch64::Aarch64,
        Cpu::Arm => &arm::Arm,
        Cpu::Ppc32 => &ppc::Ppc(Cpu::Ppc32),
        Cpu::Ppc64 => &ppc::Ppc(Cpu::Ppc64),
        Cpu::Ppc64Le => &ppc::Ppc(Cpu::Ppc64Le),
        Cpu::Riscv64 => &riscv::Riscv,
    }
}

/// A bank whose registers unicorn numbers in a row.
fn bank(
    register: fn(u8) -> Register,
    count: u8,
    first: impl Into<i32>,
) -> impl Iterator<Item = (Register, i32)> {
    (0..count).map(register).zip(first.into()..)
}
