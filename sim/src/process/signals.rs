//! What a signal does to the thread that takes it. See signal(7).

use super::arch::Registers;
use super::ptrace::Tracee;
use super::{Pid, ProcFs, Service};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    RunsHandler,
    /// It is ignored, or it stops or continues the process.
    Survived,
    Kills,
}

pub fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

impl Effect {
    pub fn of(proc_fs: &ProcFs, thread: Pid, signal: i32) -> Self {
        let Some([caught, ignored]) = proc_fs.status_fields(thread, ["SigCgt", "SigIgn"], 16)
        else {
            return Self::Survived;
        };
        if caught & bit(signal) != 0 {
            return Self::RunsHandler;
        }
        match signal {
            _ if ignored & bit(signal) != 0 => Self::Survived,
            libc::SIGCHLD | libc::SIGURG | libc::SIGWINCH | libc::SIGCONT => Self::Survived,
            libc::SIGSTOP | libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU => Self::Survived,
            _ => Self::Kills,
        }
    }
}

pub fn is_ignored(proc_fs: &ProcFs, thread: Pid, signal: i32) -> bool {
    let may_stop = matches!(
        signal,
        libc::SIGSTOP | libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU
    );
    !may_stop && Effect::of(proc_fs, thread, signal) == Effect::Survived
}

/// Tells a service of a bad address, before the signal for it is delivered.
pub fn report_fault(service: &mut impl Service, tracee: Tracee, process: Pid, signal: i32) {
    if signal == libc::SIGSEGV
        && let Ok(origin) = tracee.signal_origin()
        && origin.code > 0
    {
        service.faulted(process, origin.address);
    }
}

/// For a thread that has stopped after an exec. The filter kills a 32-bit program at its first call.
pub fn check_new_program(service: &mut impl Service, tracee: Tracee) -> Option<Registers> {
    let registers = Registers::of(tracee).ok()?;
    if !registers.is_64_bit() {
        service.complain("a 32-bit program cannot be supervised, and is killed".into());
        return None;
    }
    Some(registers)
}
