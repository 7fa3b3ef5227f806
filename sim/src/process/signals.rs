//! What a signal does to the thread that takes it. See signal(7).

use super::arch::Registers;
use super::ptrace::Tracee;
use super::tracer::Tracer;
use super::{Call, Memory, Pid, ProcFs, Service};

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

/// For the first process of a pid namespace, which the kernel spares every signal that it has no handler for. Says whether
/// it has been killed: while it is traced it is spared its own faults too, and would repeat one for ever.
pub fn kill_init_after_fault(service: &mut impl Service, tracee: Tracee, signal: i32) -> bool {
    let is_fault = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE].contains(&signal)
        && tracee.signal_origin().is_ok_and(|origin| origin.code > 0);
    if is_fault {
        service.warn(format!(
            "the first process of a pid namespace has crashed with signal {signal}, which its parent sees as SIGKILL"
        ));
        tracee.signal(libc::SIGKILL);
    }
    is_fault
}

/// Tells a service of a bad address, before the signal for it is delivered. Says whether the signal is to be dropped.
pub fn mend_fault(service: &mut impl Service, tracer: &mut Tracer, tid: Pid, signal: i32) -> bool {
    if signal != libc::SIGSEGV {
        return false;
    }
    let tracee = tracer.tracee(tid);
    let Some(origin) = tracee.signal_origin().ok().filter(|origin| origin.code > 0) else {
        return false;
    };
    let Some(mut thread) = Call::at_fault(tracer, tid) else {
        return false;
    };
    let is_mended = service.faulted(&mut thread, origin.address);
    if is_mended {
        thread.registers.give_to(tracee);
    }
    is_mended
}

/// For a thread that has stopped after an exec. The filter kills a 32-bit program at its first call.
pub fn check_new_program(service: &mut impl Service, tracee: Tracee) -> Option<Registers> {
    let registers = Registers::of(tracee).ok()?;
    if !registers.is_64_bit() {
        service.complain("a 32-bit program cannot be supervised, and is killed".into());
        return None;
    }
    if tracee.get::<u8>(registers.stack_pointer()).is_err() && !tracee.has_been_killed() {
        service.complain(
            "a program whose file may be executed but not read cannot be supervised, and is killed; make it readable"
                .into(),
        );
        tracee.signal(libc::SIGKILL);
        return None;
    }
    Some(registers)
}
