//! What the kernel does when the CPU stops: a system call, a signal, or an instruction of its own.

use std::ops::ControlFlow::{self, Break, Continue};

use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
use understudy_model::code::Memory;
use understudy_model::cpu::{Cpu, Register, Span};
use unicorn_engine::MemType;

use super::clock::INSTRUCTION_TIME;
use super::kernel::Kernel;
use super::signals::{Cause, Signal};
use super::{Ending, abi, features};
use crate::cpu::memory::PAGE;
use crate::cpu::{Access, Error, Machine};

/// Why the CPU has stopped.
pub enum Trap {
    /// The thread's turn is over, before the instruction at this address.
    Preempted(u64),
    /// x86's `syscall`.
    Syscall,
    /// `cpuid`, with its leaf and subleaf.
    Cpuid(u64, u64),
    /// `rdtsc`, or `rdtscp` if the flag is set.
    TimeStamp(bool),
    /// An exception, by QEMU's number.
    Exception(u32),
    /// An access to this address.
    Fault(u64, MemType),
    /// An invalid instruction, or a hint.
    Undefined,
    End(Ending),
}

/// QEMU's numbers for the exceptions of the Arm CPUs.
const SUPERVISOR_CALL: u32 = 2;
const PREFETCH_ABORT: u32 = 3;
const DATA_ABORT: u32 = 4;
const BREAKPOINT: u32 = 7;
/// Its numbers for the system calls of i386, and of both PowerPC and RISC-V.
const INT_80: u32 = 0x80;
const SC_OR_ECALL: u32 = 8;
/// `si_code` of a signal that has no more exact one.
pub const SI_KERNEL: i32 = 0x80;

impl Kernel {
    /// `last` is the instruction that ran last.
    pub fn answer(
        &mut self,
        trap: Trap,
        last: Span,
        spare: &mut Machine,
    ) -> Result<ControlFlow<Ending>, Error> {
        let ticks = self.clock.as_nanos() as u64;
        let context = &mut self.thread_mut().context;
        match trap {
            Trap::Preempted(address) => context.pc = address,
            Trap::Syscall => {
                context.pc = last.end();
                context.general[2] = context.pc;
                context.general[11] = context.flags;
                return Ok(self.enter());
            }
            Trap::Cpuid(leaf, subleaf) => {
                context.pc = last.end();
                context.general[..4].copy_from_slice(&cpuid(spare, leaf, subleaf)?);
                let file = self.space.origin(last.address).map(|(path, _)| path);
                self.features.see_cpuid(leaf, file);
            }
            Trap::TimeStamp(names_cpu) => {
                context.pc = last.end();
                context.general[0] = ticks & 0xffff_ffff;
                context.general[1] = ticks >> 32;
                if names_cpu {
                    context.general[2] = 0;
                }
            }
            Trap::Exception(number) => return Ok(self.take_exception(number, last)),
            Trap::Fault(address, kind) => return Ok(self.take_fault(address, kind)),
            Trap::Undefined => return Ok(self.take_undefined(last)),
            Trap::End(ending) => return Ok(Break(ending)),
        }
        Ok(Continue(()))
    }

    fn take_exception(&mut self, number: u32, last: Span) -> ControlFlow<Ending> {
        if self.cpu.is_powerpc() && number != SC_OR_ECALL && self.read_processor_version() {
            return Continue(());
        }
        let pc = self.thread().context.pc;
        let (signal, code, address) = match (self.cpu, number) {
            (Cpu::X86_64, 0) => (SIGFPE, 1, pc),
            (Cpu::X86_64, 1) => (SIGTRAP, libc::TRAP_TRACE, pc),
            (Cpu::X86_64, 3) => (SIGTRAP, SI_KERNEL, 0),
            (Cpu::X86_64, 16 | 19) => (SIGFPE, 0, pc),
            (Cpu::X86_64, _) => (SIGSEGV, SI_KERNEL, 0),
            (Cpu::I386, INT_80) => return self.enter(),
            (Cpu::Ppc32 | Cpu::Ppc64 | Cpu::Ppc64Le | Cpu::Riscv64, SC_OR_ECALL) => {
                return self.enter();
            }
            (Cpu::I386 | Cpu::Ppc32 | Cpu::Ppc64 | Cpu::Ppc64Le | Cpu::Riscv64, _) => {
                (SIGILL, 1, pc)
            }
            (_, SUPERVISOR_CALL) => return self.enter(),
            (_, BREAKPOINT) => (SIGTRAP, libc::TRAP_BRKPT, pc),
            (_, PREFETCH_ABORT | DATA_ABORT) => (SIGBUS, libc::BUS_ADRALN, 0),
            _ => return self.take_undefined(last),
        };
        let cause = Cause::Fault {
            address,
            vector: number,
            is_write: false,
        };
        self.force(Signal::new(signal, code, cause), Ending::Invalid)
    }

    fn take_fault(&mut self, address: u64, kind: MemType) -> ControlFlow<Ending> {
        const PAGE_FAULT: u32 = 14;
        const SEGV_MAPERR: i32 = 1;
        const SEGV_ACCERR: i32 = 2;
        if self.space.is_exhausted {
            let len = self.space.layout.memory_len;
            let what = if len < 1 << 30 {
                format!("more than {} MiB of memory", len >> 20)
            } else {
                format!("more than {} GiB of memory", len >> 30)
            };
            return Break(Ending::Unsupported(what));
        }
        let ending = if self.space.is_below_stack(address) {
            Ending::Overflow
        } else {
            Ending::Fault(address - address % PAGE)
        };
        let is_mapped = self.space.area(address).is_some();
        let code = if is_mapped { SEGV_ACCERR } else { SEGV_MAPERR };
        let cause = Cause::Fault {
            address,
            vector: PAGE_FAULT,
            is_write: kind == MemType::WRITE,
        };
        self.force(Signal::new(SIGSEGV, code, cause), ending)
    }

    fn take_undefined(&mut self, last: Span) -> ControlFlow<Ending> {
        const INVALID_OPCODE: u32 = 6;
        let code = self.space.bytes(last).unwrap_or_default();
        if abi::ends_with_hint(self.cpu, &code) {
            self.thread_mut().context.pc = last.end();
            return Continue(());
        }
        if self.cpu == Cpu::Aarch64 && self.read_system_register() {
            return Continue(());
        }
        let address = self.thread().context.pc;
        if self.has_handler(SIGILL) {
            self.note("an instruction is invalid or newer than the emulator, and the program's handler got SIGILL");
        }
        let cause = Cause::Fault {
            address,
            vector: INVALID_OPCODE,
            is_write: false,
        };
        // `ILL_ILLOPN` and `ILL_ILLOPC`.
        let code = if self.cpu == Cpu::X86_64 { 2 } else { 1 };
        self.force(Signal::new(SIGILL, code, cause), Ending::Invalid)
    }

    /// Runs an `mfpvr` that has just trapped, as Linux does. It is false for any other instruction.
    fn read_processor_version(&mut self) -> bool {
        const MFPVR: u64 = 0x7c1f_42a6;
        const TARGET: u64 = 31 << 21;
        let address = self.thread().context.pc.wrapping_sub(4);
        let word = self.number(address, 4).unwrap_or(0);
        if word & !TARGET != MFPVR {
            return false;
        }
        // A 7457, or a POWER8.
        let version = if self.cpu == Cpu::Ppc32 {
            0x8002_0102
        } else {
            0x004d_0200
        };
        self.thread_mut().context.general[(word & TARGET) as usize >> 21] = version;
        true
    }

    /// Runs an `mrs` that Linux lets a program use. It is false for any other instruction.
    fn read_system_register(&mut self) -> bool {
        const CNTFRQ_EL0: u64 = 0xd53b_e000;
        const CNTVCT_EL0: u64 = 0xd53b_e040;
        const ID_REGISTERS: std::ops::Range<u64> = 0xd538_0000..0xd538_0800;
        let word = self.space.number(self.thread().context.pc, 4).unwrap_or(0);
        let tick_ns = INSTRUCTION_TIME.as_nanos() as u64;
        let value = match word & !31 {
            CNTFRQ_EL0 => 1_000_000_000 / tick_ns,
            CNTVCT_EL0 => self.clock.as_nanos() as u64 / tick_ns,
            register if ID_REGISTERS.contains(&register) => {
                self.features.read_id_register(register & 0x7e0)
            }
            _ => return false,
        };
        let context = &mut self.thread_mut().context;
        let target = (word & 31) as usize;
        if target < 31 {
            context.general[target] = value;
        }
        context.pc += 4;
        true
    }
}

/// `rax`, `rdx`, `rcx` and `rbx`.
fn cpuid(spare: &mut Machine, leaf: u64, subleaf: u64) -> Result<[u64; 4], Error> {
    let code = Span::new(PAGE, 2);
    spare.map(code, Access::Execute)?;
    spare.write(code.address, &[0x0f, 0xa2])?;
    spare.set(Register::General(0), leaf)?;
    spare.set(Register::General(1), subleaf)?;
    spare.run(code.address, &[code], 1)?;
    let mut results = [0; 4];
    for (result, number) in results.iter_mut().zip([0, 2, 1, 3]) {
        *result = spare.get(Register::General(number))?;
    }
    if leaf == 1 {
        results[2] &= !features::RDRAND;
    }
    Ok(results)
}
