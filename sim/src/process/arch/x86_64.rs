//! x86-64: its registers, its clock instructions, and the old system calls that newer architectures lack.

use std::io;

use framehop::x86_64::UnwindRegsX86_64;
use nix::sys::ptrace::{self, regset};
use seccompiler::TargetArch;
pub use syscalls::x86_64::Sysno;

use crate::process::ptrace::{SignalOrigin, Tracee};
use crate::process::stack::FrameRegisters;
use crate::process::syscall::*;
use crate::process::{Handled, Memory};

pub const TARGET: TargetArch = TargetArch::x86_64;

/// The file name of glibc's loader.
pub const LOADER: &str = "ld-linux-x86-64.so.2";

/// The call that gets a file's status by a folder and a path.
pub const STAT_AT: Sysno = Sysno::newfstatat;

/// How far below its stack pointer a function may keep data.
pub const RED_ZONE_LEN: u64 = 128;

/// `O_LARGEFILE` as the kernel has it. It sets that on every open file of a 64-bit program.
pub const O_LARGEFILE: i32 = 0o100000;

/// Whether a thread that has stopped for a signal still shows which call it is returning from.
pub const SIGNAL_STOP_SHOWS_CALL: bool = true;

/// Whether a new program still faults when it reads the CPU's clock, if the old one did.
pub const EXEC_KEEPS_CLOCK_TRAP: bool = true;

const SYSCALL_INSTRUCTION_LEN: u64 = 2;
const CODE_SEGMENT_64_BIT: u64 = 0x33;
const NO_CALL: u64 = u64::MAX;

/// The general registers of a stopped thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Registers(libc::user_regs_struct);

impl From<libc::user_regs_struct> for Registers {
    fn from(all: libc::user_regs_struct) -> Self {
        Self(all)
    }
}

impl From<Registers> for libc::user_regs_struct {
    fn from(registers: Registers) -> Self {
        registers.0
    }
}

impl Registers {
    pub fn of(tracee: Tracee) -> io::Result<Self> {
        Ok(Self(ptrace::getregs(tracee.id())?))
    }

    pub fn give_to(&self, tracee: Tracee) {
        // It fails only for a thread that has been killed, whose end is reported all the same.
        let _ = ptrace::setregs(tracee.id(), self.0);
    }

    /// `None` outside a system call.
    pub fn number(&self) -> Option<u64> {
        (self.0.orig_rax != NO_CALL).then_some(self.0.orig_rax)
    }

    pub fn arguments(&self) -> [u64; 6] {
        let all = &self.0;
        [all.rdi, all.rsi, all.rdx, all.r10, all.r8, all.r9]
    }

    pub fn result(&self) -> i64 {
        self.0.rax as i64
    }

    /// For a stop that has been asked for at a call's start and end: whether this is the start. The kernel presets the result.
    pub fn is_before_call(&self) -> bool {
        self.number().is_some() && self.result() == -i64::from(libc::ENOSYS)
    }

    pub fn stack_pointer(&self) -> u64 {
        self.0.rsp
    }

    pub fn instruction_pointer(&self) -> u64 {
        self.0.rip
    }

    pub fn for_unwinding(&self) -> FrameRegisters {
        FrameRegisters {
            instruction_pointer: self.0.rip,
            others: UnwindRegsX86_64::new(self.0.rip, self.0.rsp, self.0.rbp),
        }
    }

    pub fn at(mut self, instruction_pointer: u64) -> Self {
        self.0.rip = instruction_pointer;
        self
    }

    pub fn is_64_bit(&self) -> bool {
        self.0.cs == CODE_SEGMENT_64_BIT
    }

    /// For another call in place of this one.
    pub fn calling(mut self, number: Sysno, arguments: &[u64]) -> Self {
        let all = &mut self.0;
        all.orig_rax = number as u64;
        let slots = [
            &mut all.rdi,
            &mut all.rsi,
            &mut all.rdx,
            &mut all.r10,
            &mut all.r8,
            &mut all.r9,
        ];
        for (slot, value) in slots.into_iter().zip(arguments) {
            *slot = *value;
        }
        self
    }

    /// For a call that is over, whether or not it has been made.
    pub fn returning(mut self, result: i64) -> Self {
        self.0.orig_rax = NO_CALL;
        self.0.rax = result as u64;
        self
    }

    /// For a call that is to be made again from its start, after any signal's handler.
    pub fn repeating(mut self) -> Self {
        self.0.rip -= SYSCALL_INSTRUCTION_LEN;
        self.returning(self.0.orig_rax as i64)
    }

    /// For a call that has been made, and has yet to return.
    pub fn with_result(mut self, result: i64) -> Self {
        self.0.rax = result as u64;
        self
    }

    /// The length of the instruction that has just faulted, if it reads the CPU's clock.
    fn clock_instruction_len(&self, memory: &impl Memory) -> Option<u64> {
        const RDTSC: [u8; 2] = [0x0f, 0x31];
        const RDTSCP: [u8; 3] = [0x0f, 0x01, 0xf9];
        if memory.get(self.0.rip) == Ok(RDTSC) {
            Some(2)
        } else if memory.get(self.0.rip) == Ok(RDTSCP) {
            Some(3)
        } else {
            None
        }
    }

    /// For a thread that has got `SIGSEGV` for reading the CPU's clock, and goes on with this reading.
    pub fn after_reading_clock(mut self, memory: &impl Memory, ticks: u64) -> Option<Self> {
        let len = self.clock_instruction_len(memory)?;
        self.0.rip += len;
        self.0.rax = ticks & u64::from(u32::MAX);
        self.0.rdx = ticks >> 32;
        if len == 3 {
            self.0.rcx = 0;
        }
        Some(self)
    }

    /// Whether the next instruction does something else when it is stepped.
    pub fn is_changed_by_stepping(&self, _memory: &impl Memory) -> bool {
        false
    }
}

/// Whether a `SIGTRAP` is the end of a single step. A breakpoint instruction gives `SI_KERNEL`.
pub fn is_end_of_step(origin: &SignalOrigin) -> bool {
    origin.code > 0 && origin.code != libc::SI_KERNEL
}

/// The floating-point and vector registers of a stopped thread.
#[derive(PartialEq, Eq, Hash)]
pub struct VectorRegisters([u32; 32], [u32; 64]);

impl VectorRegisters {
    pub fn of(tracee: Tracee) -> io::Result<Self> {
        let all = ptrace::getregset::<regset::NT_PRFPREG>(tracee.id())?;
        Ok(Self(all.st_space, all.xmm_space))
    }
}

/// `None` for a call that every architecture decodes alike.
pub fn decode_own(number: Sysno, arguments: &Arguments<impl Memory>) -> Handled<Option<Syscall>> {
    use Sysno::*;
    let int = |index| arguments.int(index);
    let word = |index| arguments.word(index);
    let path = |index| arguments.path(None, index, 0);
    let link_itself = |index| arguments.path(None, index, libc::AT_SYMLINK_NOFOLLOW);
    let file = |name, action| Syscall::File(name, action);
    let fork_with = |flags: i32| Syscall::Birth(Birth::new(flags as u64));
    Ok(Some(match number {
        open => arguments.open(None, 0, int(1), 0),
        creat => arguments.open(None, 0, libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC, 0),
        stat => file(path(0), FileAction::Status(StatusForm::Stat(word(1)))),
        lstat => file(
            link_itself(0),
            FileAction::Status(StatusForm::Stat(word(1))),
        ),
        access => file(path(0), arguments.check_access(1, 0)),
        readlink => file(link_itself(0), FileAction::ReadLink(arguments.buffer(1))),
        mkdir => file(link_itself(0), FileAction::Mkdir(word(1) as u32)),
        rmdir => file(link_itself(0), FileAction::Rmdir),
        unlink => file(link_itself(0), FileAction::Unlink),
        mknod => file(link_itself(0), FileAction::MakeNode),
        symlink => file(link_itself(1), FileAction::MakeLink),
        chmod => file(path(0), FileAction::Chmod(word(1) as u32)),
        chown => file(path(0), arguments.chown(1)),
        lchown => file(link_itself(0), arguments.chown(1)),
        utime | utimes => file(path(0), arguments.touch(1)),
        futimesat => file(arguments.path_or_folder(0), arguments.touch(2)),
        link => Syscall::TwoFiles(link_itself(0), link_itself(1), TwoFileAction::Link),
        rename => Syscall::TwoFiles(link_itself(0), link_itself(1), TwoFileAction::Rename(0)),
        getdents => Syscall::Descriptor(
            int(0),
            DescriptorAction::List(arguments.buffer(1), EntryForm::TypeLast),
        ),
        dup2 => Syscall::Descriptor(int(0), DescriptorAction::Duplicate(Some(int(1)))),
        poll => Syscall::Wait(arguments.poll(), arguments.milliseconds(2)),
        select => Syscall::Wait(
            arguments.select(),
            arguments.updated_timeout(4, Unit::Microseconds)?,
        ),
        epoll_wait => Syscall::Wait(arguments.epoll(), arguments.milliseconds(3)),
        pause => Syscall::Wait(Awaited::Time, None),
        alarm => Syscall::Timer(TimerCall::Alarm(word(0) as u32)),
        time => Syscall::Clock(ClockCall::ReadSeconds(word(0))),
        fork => fork_with(0),
        vfork => fork_with(libc::CLONE_VFORK | libc::CLONE_VM),
        clone => Syscall::Birth(Birth {
            child_tid: word(3),
            ..Birth::new(word(0) & CLONE_FLAGS)
        }),
        arch_prctl | getpgrp | pipe | eventfd | epoll_create => Syscall::Local,
        _ => return Ok(None),
    }))
}

/// The arguments of a `clone` that has no new stack.
pub fn clone_arguments(flags: u64, child_tid: u64) -> [u64; 5] {
    [flags, 0, 0, child_tid, 0]
}

/// `movabs rax, target; jmp rax`. Only a variadic function takes anything in `rax`.
pub fn jump_to(target: u64) -> Vec<u8> {
    [&[0x48, 0xb8][..], &target.to_le_bytes(), &[0xff, 0xe0]].concat()
}

/// Whether [`jump_to`] fits in a function of this address and size. Compilers pad each one to 16 bytes.
pub fn has_room_for_jump(address: u64, size: u64) -> bool {
    size >= jump_to(0).len() as u64 || address.is_multiple_of(16)
}
