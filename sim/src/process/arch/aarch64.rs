//! AArch64: its registers, its clock instructions, and the ways in which its kernel treats a traced call.
//!
//! The kernel's side is in `arch/arm64/kernel/`: `el0_svc_common`, `report_syscall` and `do_signal`.
#![allow(unsafe_code)]

use std::io;

use framehop::aarch64::{PtrAuthMask, UnwindRegsAarch64};
use nix::sys::ptrace::{self, regset};
use seccompiler::TargetArch;
pub use syscalls::aarch64::Sysno;

use crate::process::ptrace::{SignalOrigin, Tracee};
use crate::process::stack::FrameRegisters;
use crate::process::syscall::*;
use crate::process::{Handled, Memory};

pub const TARGET: TargetArch = TargetArch::aarch64;

/// The file name of glibc's loader.
pub const LOADER: &str = "ld-linux-aarch64.so.1";

/// The call that gets a file's status by a folder and a path.
pub const STAT_AT: Sysno = Sysno::fstatat;

/// How far below its stack pointer a function may keep data.
pub const RED_ZONE_LEN: u64 = 0;

/// `O_LARGEFILE` as the kernel has it. It sets that on every open file of a 64-bit program.
pub const O_LARGEFILE: i32 = 0o400000;

/// Whether a thread that has stopped for a signal still shows which call it is returning from. `do_signal` forgets
/// the call before that stop, and the result has overwritten the first argument.
pub const SIGNAL_STOP_SHOWS_CALL: bool = false;

/// Whether a new program still faults when it reads the CPU's clock, if the old one did. `arch_setup_new_exec` ends that.
pub const EXEC_KEEPS_CLOCK_TRAP: bool = false;

const INSTRUCTION_LEN: u64 = 4;
const NT_ARM_SYSTEM_CALL: usize = 0x404;
const NO_CALL: i32 = -1;
const NUMBER_REGISTER: usize = 8;
/// At a stop before or after a call, the kernel shows in this register which it is, and drops what is written to it.
const DIRECTION_REGISTER: usize = 7;
const FRAME_POINTER: usize = 29;
const LINK_REGISTER: usize = 30;
/// Above these bits, a return address may have a signature.
const ADDRESS_BITS: u32 = 48;

/// The general registers of a stopped thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Registers {
    general: libc::user_regs_struct,
    /// The kernel keeps it apart from x8.
    number: i32,
    /// What x0 held before a result was put there.
    first_argument: u64,
}

/// Gets or sets a set of registers, and returns how many bytes of it the thread has.
fn transfer<T>(
    request: libc::c_uint,
    tracee: Tracee,
    set: usize,
    value: &mut T,
) -> io::Result<usize> {
    let mut buffer = libc::iovec {
        iov_base: std::ptr::from_mut(value).cast(),
        iov_len: size_of::<T>(),
    };
    // SAFETY: the kernel stays within the buffer, and each caller's type is made of integers.
    let result = unsafe { libc::ptrace(request, tracee.id().as_raw(), set, &raw mut buffer) };
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(buffer.iov_len)
}

impl Registers {
    /// For a 32-bit program, whose registers have another layout, they are all zero.
    pub fn of(tracee: Tracee) -> io::Result<Self> {
        let zeros = libc::user_regs_struct {
            regs: [0; 31],
            sp: 0,
            pc: 0,
            pstate: 0,
        };
        let mut general = zeros;
        let set = libc::NT_PRSTATUS as usize;
        if transfer(libc::PTRACE_GETREGSET, tracee, set, &mut general)? < size_of_val(&general) {
            general = zeros;
        }
        let mut number = NO_CALL;
        transfer(
            libc::PTRACE_GETREGSET,
            tracee,
            NT_ARM_SYSTEM_CALL,
            &mut number,
        )?;
        Ok(Self {
            general,
            number,
            first_argument: general.regs[0],
        })
    }

    pub fn give_to(&self, tracee: Tracee) {
        let mut number = self.number;
        // They fail only for a thread that has been killed, whose end is reported all the same.
        let _ = ptrace::setregs(tracee.id(), self.general);
        let _ = transfer(
            libc::PTRACE_SETREGSET,
            tracee,
            NT_ARM_SYSTEM_CALL,
            &mut number,
        );
    }

    /// `None` outside a system call.
    pub fn number(&self) -> Option<u64> {
        (self.number != NO_CALL).then_some(self.number as u64)
    }

    pub fn arguments(&self) -> [u64; 6] {
        let [_, x1, x2, x3, x4, x5, ..] = self.general.regs;
        [self.first_argument, x1, x2, x3, x4, x5]
    }

    pub fn result(&self) -> i64 {
        self.general.regs[0] as i64
    }

    /// For a stop that has been asked for at a call's start and end: whether this is the start.
    pub fn is_before_call(&self) -> bool {
        self.number().is_some() && self.general.regs[DIRECTION_REGISTER] == 0
    }

    pub fn stack_pointer(&self) -> u64 {
        self.general.sp
    }

    pub fn instruction_pointer(&self) -> u64 {
        self.general.pc
    }

    pub fn for_unwinding(&self) -> FrameRegisters {
        FrameRegisters {
            instruction_pointer: self.general.pc,
            others: UnwindRegsAarch64::new_with_ptr_auth_mask(
                PtrAuthMask((1 << ADDRESS_BITS) - 1),
                self.general.regs[LINK_REGISTER],
                self.general.sp,
                self.general.regs[FRAME_POINTER],
            ),
        }
    }

    pub fn at(mut self, instruction_pointer: u64) -> Self {
        self.general.pc = instruction_pointer;
        self
    }

    pub fn is_64_bit(&self) -> bool {
        self.general.pc != 0
    }

    /// For another call in place of this one.
    pub fn calling(mut self, number: Sysno, arguments: &[u64]) -> Self {
        self.number = number as i32;
        self.general.regs[NUMBER_REGISTER] = number as u64;
        self.general.regs[0] = self.first_argument;
        self.general.regs[..arguments.len()].copy_from_slice(arguments);
        self.first_argument = self.general.regs[0];
        self
    }

    /// For a call that is over, whether or not it has been made.
    pub fn returning(mut self, result: i64) -> Self {
        self.number = NO_CALL;
        self.first_argument = result as u64;
        self.with_result(result)
    }

    /// For a call that is to be made again from its start, after any signal's handler.
    pub fn repeating(mut self) -> Self {
        self.general.pc -= INSTRUCTION_LEN;
        self.returning(self.first_argument as i64)
    }

    /// For a call that has been made, and has yet to return.
    pub fn with_result(mut self, result: i64) -> Self {
        self.general.regs[0] = result as u64;
        self
    }

    /// For a thread that has got `SIGSEGV` for reading the CPU's clock, and goes on with this reading.
    pub fn after_reading_clock(mut self, memory: &impl Memory, ticks: u64) -> Option<Self> {
        const MRS_CNTFRQ: u32 = 0xd53b_e000;
        const MRS_CNTVCT: u32 = 0xd53b_e040;
        const MRS_CNTVCTSS: u32 = 0xd53b_e0c0;
        const DESTINATION: u32 = 0x1f;
        const TICKS_PER_SECOND: u64 = 1_000_000_000;
        let instruction: u32 = memory.get(self.general.pc).ok()?;
        let value = match instruction & !DESTINATION {
            MRS_CNTFRQ => TICKS_PER_SECOND,
            MRS_CNTVCT | MRS_CNTVCTSS => ticks,
            _ => return None,
        };
        // Register 31 discards what it is given.
        let destination = (instruction & DESTINATION) as usize;
        if let Some(register) = self.general.regs.get_mut(destination) {
            *register = value;
        }
        self.general.pc += INSTRUCTION_LEN;
        Some(self)
    }

    /// Whether the next instruction does something else when it is stepped. Each step clears the exclusive monitor, so
    /// a store-exclusive always fails.
    pub fn is_changed_by_stepping(&self, memory: &impl Memory) -> bool {
        const STORE_EXCLUSIVE: u32 = 0x0800_0000;
        const ITS_FIXED_BITS: u32 = 0x3fc0_0000;
        memory
            .get::<u32>(self.general.pc)
            .is_ok_and(|instruction| instruction & ITS_FIXED_BITS == STORE_EXCLUSIVE)
    }
}

/// Whether a `SIGTRAP` is the end of a single step. One over a system call looks as if process 0 had sent it.
pub fn is_end_of_step(origin: &SignalOrigin) -> bool {
    origin.code == libc::TRAP_TRACE || (origin.code == libc::SI_USER && origin.address == 0)
}

/// The floating-point and vector registers of a stopped thread.
#[derive(PartialEq, Eq, Hash)]
pub struct VectorRegisters([u128; 32]);

impl VectorRegisters {
    pub fn of(tracee: Tracee) -> io::Result<Self> {
        let all = ptrace::getregset::<regset::NT_PRFPREG>(tracee.id())?;
        Ok(Self(all.vregs))
    }
}

/// `None` for a call that every architecture decodes alike.
pub fn decode_own(number: Sysno, arguments: &Arguments<impl Memory>) -> Handled<Option<Syscall>> {
    Ok(Some(match number {
        Sysno::clone => Syscall::Birth(Birth {
            child_tid: arguments.word(4),
            ..Birth::new(arguments.word(0) & CLONE_FLAGS)
        }),
        Sysno::rt_sigaction => Syscall::SetSignalAction(arguments.int(0), arguments.word(1)),
        _ => return Ok(None),
    }))
}

/// The arguments of a `clone` that has no new stack.
pub fn clone_arguments(flags: u64, child_tid: u64) -> [u64; 5] {
    [flags, 0, 0, 0, child_tid]
}

/// `bti c; ldr x16, 8; br x16`, and then the target. A call may change x16 on its way.
pub fn jump_to(target: u64) -> Vec<u8> {
    let code = [0xd503_245f_u32, 0x5800_0050, 0xd61f_0200].map(u32::to_le_bytes);
    [code.as_flattened(), &target.to_le_bytes()].concat()
}

/// Whether [`jump_to`] fits in a function of this address and size.
pub fn has_room_for_jump(_address: u64, size: u64) -> bool {
    size >= jump_to(0).len() as u64
}
