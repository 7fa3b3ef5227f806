//! The registers of a thread as plain data, which the kernel changes while the CPU stands still.
//!
//! On a CPU that is no [`Arch`] they are only those that system calls use, and the rest stay in the CPU. A program
//! there can have neither a second thread nor a signal handler.

use understudy_model::code::{Arch, Registers, slot};
use understudy_model::cpu::Cpu;
use unicorn_engine::{
    RegisterARM as Arm, RegisterARM64 as A64, RegisterPPC as Ppc, RegisterX86 as X86, Unicorn,
    uc_error,
};

use super::abi::{abi, general_register};
pub use crate::cpu::arm::THUMB;
use crate::cpu::{family, ffi};

const ARM_USER_MODE: u64 = 0x10;
/// Interrupts are enabled, and bit 1 is always set.
const X86_FIRST_FLAGS: u64 = 0x202;
/// `AC`, `OF`, `DF`, `TF`, `SF`, `ZF`, `AF`, `PF` and `CF`.
const X86_USER_FLAGS: u64 = 0x4_0dd5;

/// The floating-point and vector registers.
#[derive(Clone, Default)]
pub struct Floats {
    /// `xmm`, `v` or `q` registers.
    pub vectors: [u128; 32],
    /// `mxcsr`, `fpcr` or `fpscr`.
    pub control: u64,
    /// AArch64's `fpsr`, or x87's status word.
    pub status: u64,
    /// x87's registers in their physical order, its control word, and its full tag word.
    pub x87: [u128; 8],
    pub x87_control: u64,
    pub x87_tags: u64,
}

impl Floats {
    pub fn at_start(cpu: Cpu) -> Self {
        Self {
            control: if cpu == Cpu::X86_64 { 0x1f80 } else { 0 },
            x87_control: 0x37f,
            x87_tags: 0xffff,
            ..Self::default()
        }
    }
}

#[derive(Clone)]
pub struct Context {
    pub cpu: Cpu,
    /// By their numbers in DWARF.
    pub general: [u64; 32],
    /// Without a Thumb bit.
    pub pc: u64,
    /// `rflags`, `nzcv`, `cpsr` or `cr`.
    pub flags: u64,
    pub thread_pointer: u64,
    pub gs_base: u64,
    pub floats: Floats,
}

impl Context {
    pub fn at_start(cpu: Cpu, start: u64, sp: u64) -> Self {
        let mut context = Self {
            cpu,
            general: [0; 32],
            pc: 0,
            flags: 0,
            thread_pointer: 0,
            gs_base: 0,
            floats: Floats::at_start(cpu),
        };
        if let Some(arch) = Arch::of(cpu) {
            context.set_registers(&Self::first_registers(arch));
        }
        context.set_sp(sp);
        context.jump(start);
        context
    }

    fn first_registers(arch: Arch) -> Registers {
        let mut registers = Registers::new(arch);
        for slot in arch.slots() {
            registers.slots[slot] = match slot {
                slot::FP | slot::THUMB_FP | slot::LINK.. => 0,
                // The loader of glibc 2.36 uses r4 before it sets it.
                1 if arch == Arch::Arm => 0,
                // With a value of its own in each register, a table that mixes two up is caught.
                _ => 0x5a7e_0001 + 0x100 * slot as u64,
            };
        }
        registers
    }

    /// Whether it has every register, so that the thread can be put aside.
    pub fn is_whole(&self) -> bool {
        Arch::of(self.cpu).is_some()
    }

    pub fn sp(&self) -> u64 {
        self.general[abi(self.cpu).stack_pointer]
    }

    pub fn set_sp(&mut self, sp: u64) {
        self.general[abi(self.cpu).stack_pointer] = sp;
    }

    pub fn is_thumb(&self) -> bool {
        self.cpu == Cpu::Arm && self.flags & THUMB != 0
    }

    /// Gives a system call its value or its `errno`. PowerPC tells them apart by `cr0.so`, and the rest by the sign.
    pub fn set_result(&mut self, result: Result<u64, i32>) {
        const SUMMARY_OVERFLOW: u64 = 1 << 28;
        if self.cpu.is_powerpc() {
            self.flags &= !SUMMARY_OVERFLOW;
        }
        let value = match result {
            Ok(value) => value,
            Err(errno) if self.cpu.is_powerpc() => {
                self.flags |= SUMMARY_OVERFLOW;
                errno as u64
            }
            Err(errno) => i64::from(-errno) as u64,
        };
        self.general[abi(self.cpu).result] = value & self.cpu.address_max();
    }

    /// Takes the flags that a program may set, and gives the rest their fixed values.
    pub fn set_flags(&mut self, flags: u64) {
        self.flags = match self.cpu {
            Cpu::Aarch64 => flags & 0xf000_0000,
            Cpu::Arm => flags & 0xfe0f_fc20 | ARM_USER_MODE,
            Cpu::I386 | Cpu::X86_64 => flags & X86_USER_FLAGS | X86_FIRST_FLAGS,
            _ => flags,
        };
    }

    /// Goes to a function with every flag clear. On ARM, the lowest bit selects Thumb.
    pub fn jump(&mut self, target: u64) {
        let is_thumb = self.cpu == Cpu::Arm && target & 1 == 1;
        self.pc = target - u64::from(is_thumb);
        self.set_flags(if is_thumb { THUMB } else { 0 });
    }

    /// The vector register that holds `d8` to `d15`, and how far up in it.
    fn place_of_float(&self, slot: usize) -> (usize, usize) {
        let number = 8 + slot - slot::FLOATS.start;
        if self.cpu == Cpu::Arm {
            (number / 2, 64 * (number % 2))
        } else {
            (number, 0)
        }
    }

    pub fn registers(&self) -> Registers {
        let arch = Arch::of(self.cpu).expect("only a whole context is shown");
        let mut registers = Registers::new(arch);
        registers.pc = self.pc;
        registers.thumb = self.is_thumb();
        for slot in arch.slots() {
            registers.slots[slot] = if slot::FLOATS.contains(&slot) {
                let (vector, shift) = self.place_of_float(slot);
                (self.floats.vectors[vector] >> shift) as u64
            } else {
                self.general[usize::from(arch.dwarf_of(slot))]
            };
        }
        registers
    }

    pub fn set_registers(&mut self, registers: &Registers) {
        self.jump(registers.pc | u64::from(registers.thumb));
        for slot in registers.arch.slots() {
            let value = registers.slots[slot];
            if slot::FLOATS.contains(&slot) {
                let (vector, shift) = self.place_of_float(slot);
                self.floats.vectors[vector] &= !(u128::from(u64::MAX) << shift);
                self.floats.vectors[vector] |= u128::from(value) << shift;
            } else {
                self.general[usize::from(registers.arch.dwarf_of(slot))] = value;
            }
        }
    }

    /// Each register of at most 64 bits but the pc, with unicorn's number for it.
    fn narrow(&mut self) -> Vec<(i32, &mut u64)> {
        let cpu = self.cpu;
        let floats = &mut self.floats;
        let mut all = Vec::with_capacity(40);
        let general_count = match cpu {
            Cpu::Aarch64 => {
                all.push((A64::TPIDR_EL0.into(), &mut self.thread_pointer));
                all.push((A64::NZCV.into(), &mut self.flags));
                all.push((A64::FPCR.into(), &mut floats.control));
                all.push((A64::FPSR.into(), &mut floats.status));
                32
            }
            Cpu::Arm => {
                all.push((Arm::C13_C0_3.into(), &mut self.thread_pointer));
                all.push((Arm::CPSR.into(), &mut self.flags));
                all.push((Arm::FPSCR.into(), &mut floats.control));
                15
            }
            Cpu::I386 => 8,
            Cpu::Ppc32 | Cpu::Ppc64 | Cpu::Ppc64Le => {
                all.push((Ppc::CR.into(), &mut self.flags));
                32
            }
            Cpu::Riscv64 => 32,
            Cpu::X86_64 => {
                all.push((X86::FS_BASE.into(), &mut self.thread_pointer));
                all.push((X86::RFLAGS.into(), &mut self.flags));
                all.push((X86::GS_BASE.into(), &mut self.gs_base));
                all.push((X86::MXCSR.into(), &mut floats.control));
                all.push((X86::FPSW.into(), &mut floats.status));
                all.push((X86::FPCW.into(), &mut floats.x87_control));
                all.push((X86::FPTAG.into(), &mut floats.x87_tags));
                16
            }
        };
        let numbers = (0..general_count).map(|dwarf| general_register(cpu, dwarf));
        all.extend(numbers.zip(&mut self.general));
        all
    }

    /// Each wider register, with unicorn's number for it.
    fn wide(&mut self) -> impl Iterator<Item = (i32, &mut u128)> {
        let (first, vector_count, x87_count) = match self.cpu {
            Cpu::Aarch64 => (A64::Q0 as i32, 32, 0),
            Cpu::Arm => (Arm::Q0 as i32, 16, 0),
            Cpu::X86_64 => (X86::XMM0 as i32, 16, 8),
            _ => (0, 0, 0),
        };
        let vectors = (first..).zip(&mut self.floats.vectors[..vector_count]);
        vectors.chain((X86::FP0 as i32..).zip(&mut self.floats.x87[..x87_count]))
    }

    pub fn save(&mut self, engine: &Unicorn<()>) -> Result<(), uc_error> {
        self.pc = ffi::get(engine, family(self.cpu).program_counter())? as u64;
        for (number, value) in self.narrow() {
            *value = ffi::get(engine, number)? as u64;
        }
        for (number, value) in self.wide() {
            *value = ffi::get(engine, number)?;
        }
        Ok(())
    }

    /// Returns the address at which to start the CPU.
    pub fn load(&mut self, engine: &mut Unicorn<()>) -> Result<u64, uc_error> {
        for (number, value) in self.narrow() {
            ffi::set(engine, number, (*value).into())?;
        }
        for (number, value) in self.wide() {
            ffi::set(engine, number, *value)?;
        }
        Ok(self.pc | u64::from(self.is_thumb()))
    }
}
