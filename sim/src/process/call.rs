//! A system call at which a thread has stopped.

use std::cell::Cell;
use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use understudy_model::machine::FaultSite;

use super::arch::{NEWEST_CALL, Registers, Sysno};
use super::memory::PATH_MAX;
use super::ptrace::{Event, Tracee};
use super::stack::FrameRegisters;
use super::syscall::{self, Birth, Restart, Syscall};
use super::tracer::{Thread, Tracer};
use super::{HostFile, Memory, Pid, PidNamespaces, ProcFs, Service, filter};

/// Enough for two paths.
pub const SCRATCH_LEN: u64 = 2 * PATH_MAX as u64;

/// What becomes of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The kernel makes it.
    Pass,
    /// The kernel makes it with these arguments.
    Rewrite([u64; 6]),
    /// It returns this.
    Return(i64),
    /// It waits for a signal, or for [`Order::Wake`](super::Order::Wake).
    Block,
}

/// Why a call has no verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    /// It fails.
    Errno(i32),
    /// It is to be made again.
    Repeat,
    /// It is to be asked about again when it has its turn.
    Defer,
    /// The thread has been killed.
    Gone,
}

/// The result of handling a call.
pub type Handled<T = Verdict> = Result<T, Halt>;

/// Where a thread is within its call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// Nothing has been made yet.
    Entry,
    /// Its own call, or one in its place, has returned.
    Returned,
    /// It has made this task, and has yet to return.
    GaveBirth(Pid),
}

/// A thread that has stopped before a system call.
pub struct Call<'a> {
    /// The thread.
    pub tid: Pid,
    /// Its process.
    pub process: Pid,
    /// The virtual time since the start, or else the real one.
    pub now: Duration,
    /// Whether a deterministic machine only tries a wait again, which on Linux would still be asleep.
    pub sleeps_on: bool,
    pub(super) tracee: Tracee,
    pub(super) tracer: &'a mut Tracer,
    pub(super) number: Sysno,
    /// As they were when it stopped.
    pub(super) registers: Registers,
    pub(super) stage: Stage,
    pub(super) has_turn: bool,
    /// What it wants its turn for.
    pub(super) site: Option<FaultSite>,
    /// Whether a service has said that it changes something.
    pub(super) is_change: bool,
    pub(super) reads_cpu_time: bool,
    /// Whether it has asked for a turn, and has had it.
    pub(super) has_taken_turn: bool,
    /// The host's files that a service has written for it.
    pub(super) written_files: Vec<(u64, u64)>,
    /// As [`Self::inject_at`].
    gate: Option<u64>,
    last_descriptor: Cell<Option<(i32, Option<HostFile>)>>,
}

fn known_number(registers: &Registers) -> Option<Sysno> {
    let number = registers
        .number()
        .filter(|number| *number <= NEWEST_CALL as u64)?;
    Sysno::new(number as usize)
}

impl<'a> Call<'a> {
    /// A call that is not known is answered at once, and then there is nothing more to do than to resume the thread.
    pub(super) fn at_entry(tracer: &'a mut Tracer, tid: Pid, now: Duration) -> Handled<Self> {
        let thread = tracer.thread(tid).ok_or(Halt::Gone)?;
        let registers = Registers::of(thread.tracee).or(Err(Halt::Gone))?;
        let Some(number) = known_number(&registers) else {
            registers
                .returning((-libc::ENOSYS).into())
                .give_to(thread.tracee);
            return Err(Halt::Errno(libc::ENOSYS));
        };
        Ok(Self {
            now,
            ..Self::new(tracer, tid, thread, number, registers)
        })
    }

    /// For a thread that has stopped for a signal: the call that it is returning from, if any. `last_watched` is the
    /// last one whose end has been seen, for a kernel that no longer shows it.
    pub(super) fn after_return(
        tracer: &'a mut Tracer,
        tid: Pid,
        last_watched: Option<Registers>,
    ) -> Option<Self> {
        let thread = tracer.thread(tid)?;
        let mut registers = Registers::of(thread.tracee).ok()?;
        if let Some(call) = last_watched
            && call.returning(call.result()) == registers
        {
            registers = call;
        }
        Some(Self {
            stage: Stage::Returned,
            ..Self::new(tracer, tid, thread, known_number(&registers)?, registers)
        })
    }

    /// For a thread that has stopped for a fault of its own, and so is in no call.
    pub(super) fn at_fault(tracer: &'a mut Tracer, tid: Pid) -> Option<Self> {
        let thread = tracer.thread(tid)?;
        let registers = Registers::of(thread.tracee).ok()?;
        Some(Self {
            stage: Stage::Returned,
            ..Self::new(tracer, tid, thread, Sysno::restart_syscall, registers)
        })
    }

    fn new(
        tracer: &'a mut Tracer,
        tid: Pid,
        thread: Thread,
        number: Sysno,
        registers: Registers,
    ) -> Self {
        Self {
            tid,
            process: thread.process,
            now: Duration::ZERO,
            tracee: thread.tracee,
            tracer,
            number,
            registers,
            stage: Stage::Entry,
            sleeps_on: false,
            has_turn: true,
            site: None,
            is_change: false,
            reads_cpu_time: false,
            has_taken_turn: false,
            written_files: Vec::new(),
            gate: None,
            last_descriptor: Cell::new(None),
        }
    }

    pub(super) fn decode(&self) -> Handled<Syscall> {
        let syscall = syscall::decode(self.number, self.arguments(), self)?;
        Ok(syscall.with_pids(|pid| self.thread_named(pid)))
    }

    /// The thread that the caller means by a pid. Those of a decoded call have been translated already.
    pub fn thread_named(&self, pid: Pid) -> Pid {
        let namespaces = self.pid_namespaces();
        namespaces.thread_named(namespaces.of(self.tid), pid)
    }

    /// Those that programs have made.
    pub fn pid_namespaces(&self) -> &PidNamespaces {
        &self.tracer.pid_namespaces
    }

    /// Gives the supervisor a duplicate of one of the thread's descriptors.
    pub fn borrow_descriptor(&self, fd: i32) -> io::Result<OwnedFd> {
        use rustix::process::{PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
        let first = self
            .tracer
            .thread(self.process)
            .map(|thread| thread.tracee.id().as_raw());
        let on_host = first.and_then(rustix::process::Pid::from_raw);
        let process = pidfd_open(on_host.ok_or(io::ErrorKind::NotFound)?, PidfdFlags::empty())?;
        Ok(pidfd_getfd(process, fd, PidfdGetfdFlags::empty())?)
    }

    /// Says that the answer depends on how much CPU time tasks have used.
    pub fn mark_as_reading_cpu_time(&mut self) {
        self.reads_cpu_time = true;
    }

    /// For messages.
    pub fn name(&self) -> &'static str {
        self.number.name()
    }

    /// For [`Verdict::Rewrite`].
    pub fn arguments(&self) -> [u64; 6] {
        self.registers.arguments()
    }

    /// `/proc`, as the thread sees it.
    pub fn proc_fs(&self) -> &ProcFs {
        &self.tracer.proc_fs
    }

    /// What one of the thread's descriptors is open on.
    pub fn descriptor(&self, fd: i32) -> Option<HostFile> {
        if let Some((last, file)) = self.last_descriptor.get()
            && last == fd
        {
            return file;
        }
        let file = self.proc_fs().descriptor(self.tid, fd);
        self.last_descriptor.set(Some((fd, file)));
        file
    }

    /// Makes this a scheduling point. On a deterministic machine it first fails, and the call is asked about again when the
    /// scheduler lets it go on. So nothing may be changed before it.
    pub fn take_turn(&mut self, site: impl FnOnce() -> FaultSite) -> Handled<()> {
        if self.has_turn {
            self.has_taken_turn = true;
            return Ok(());
        }
        self.site = Some(site());
        Err(Halt::Defer)
    }

    /// Says that the call changes what other threads of its process can see. They may then go first after it, too.
    pub fn mark_as_change(&mut self) {
        self.is_change = true;
    }

    /// Says that the service has written the host's file with this device and inode.
    pub fn mark_as_writing(&mut self, file: (u64, u64)) {
        self.written_files.push(file);
    }

    /// Where the thread is.
    pub fn frame_registers(&self) -> FrameRegisters {
        self.registers.for_unwinding()
    }

    /// Has injected calls use the system call instruction that ends at this address.
    pub fn inject_at(&mut self, gate: u64) {
        self.gate = Some(gate);
    }

    /// The address of [`SCRATCH_LEN`] bytes in the thread's memory.
    pub fn scratch(&mut self) -> Handled<u64> {
        if let Some(address) = self
            .tracer
            .thread(self.tid)
            .and_then(|thread| thread.scratch)
        {
            return Ok(address);
        }
        let protection = (libc::PROT_READ | libc::PROT_WRITE) as u64;
        let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64;
        let address = self.inject(
            Sysno::mmap,
            &[0, SCRATCH_LEN, protection, flags, u64::MAX, 0],
        )?;
        self.tracer.set_scratch(self.tid, Some(address));
        Ok(address)
    }

    /// The address of a zero byte. Every address on a stack has one, so this does without the scratch.
    pub fn empty_string(&self) -> Handled<u64> {
        let stack = self.registers.stack_pointer();
        let mut top = [1; 512];
        self.read_some(stack, &mut top);
        let offset = top
            .iter()
            .position(|byte| *byte == 0)
            .ok_or(Halt::Errno(libc::EFAULT))?;
        Ok(stack + offset as u64)
    }

    /// Puts a string in the scratch, at this offset, and returns its address.
    pub fn put_string(&mut self, offset: u64, text: &[u8]) -> Handled<u64> {
        if offset + text.len() as u64 >= SCRATCH_LEN {
            return Err(Halt::Errno(libc::ENAMETOOLONG));
        }
        let address = self.scratch()? + offset;
        self.write(address, &[text, b"\0"].concat())?;
        Ok(address)
    }

    /// Has the thread make a call that does not wait.
    pub fn inject(&mut self, number: Sysno, arguments: &[u64]) -> Handled<u64> {
        match self.make(number, arguments)? {
            result if Restart::of(result).is_some() => Err(Halt::Repeat),
            errno @ -4095..0 => Err(Halt::Errno(-errno as i32)),
            value => Ok(value as u64),
        }
    }

    /// Has the thread make its own call, which does not wait, with these arguments.
    pub fn perform(&mut self, arguments: [u64; 6]) -> Handled<u64> {
        self.inject(self.number, &arguments)
    }

    /// Traps more calls in every thread of the process from now on. Returns false if their filters differ.
    pub fn trap_more(&mut self, is_trapped: impl Fn(&Syscall) -> bool) -> Handled<bool> {
        let instructions = filter::additional(is_trapped);
        let header = self.scratch()?;
        let body = header + size_of::<libc::sock_fprog>() as u64;
        self.put(
            header,
            [
                (instructions.len() / size_of::<libc::sock_filter>()) as u64,
                body,
            ],
        )?;
        self.write(body, &instructions)?;
        let flags = libc::SECCOMP_FILTER_FLAG_TSYNC | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        let odd_thread = self.inject(
            Sysno::seccomp,
            &[libc::SECCOMP_SET_MODE_FILTER.into(), flags, header],
        )?;
        Ok(odd_thread == 0)
    }

    /// Lets a call that makes a process or a thread go ahead, and returns the new one.
    pub fn give_birth(&mut self, birth: &Birth) -> Handled<Pid> {
        self.tracee.resume_until_return();
        if self.wait_for_stop()? != Event::Birth {
            self.stage = Stage::Returned;
            return match self.result()? {
                result if Restart::of(result).is_some() => Err(Halt::Repeat),
                errno => Err(Halt::Errno(-errno as i32)),
            };
        }
        let process = birth.has(libc::CLONE_THREAD).then_some(self.process);
        let child = self
            .tracee
            .related()
            .and_then(|child| self.tracer.admit(child, process, self.tid));
        let child = child.or(Err(Halt::Gone))?;
        self.stage = Stage::GaveBirth(child);
        Ok(child)
    }

    /// Makes a call, and returns what the kernel has left in the register.
    pub(super) fn make(&mut self, number: Sysno, arguments: &[u64]) -> Handled<i64> {
        self.enter_kernel(number, arguments)?;
        self.finish_call()
    }

    /// As [`Self::make`], for a call that may wait, and only at the first stop. If it would, it is interrupted at once, as by a signal.
    pub(super) fn attempt(&mut self, number: Sysno, arguments: &[u64]) -> Handled<i64> {
        self.enter_kernel(number, arguments)?;
        self.tracee.interrupt();
        self.finish_call()
    }

    /// Brings the thread to the last stop before a call.
    pub(super) fn enter_kernel(&mut self, number: Sysno, arguments: &[u64]) -> Handled<()> {
        let mut registers = self.registers.calling(number, arguments);
        if let Some(gate) = self.gate {
            registers = registers.at(gate);
        }
        if self.stage == Stage::Entry {
            if registers != self.registers {
                registers.give_to(self.tracee);
            }
            return Ok(());
        }
        // It goes back to its instruction. No handler may run on the way.
        let mask = self.tracee.swap_signal_mask(u64::MAX);
        registers.repeating().give_to(self.tracee);
        let mut was_stopped = false;
        loop {
            self.tracee.resume_until_return();
            match self.wait_for_stop()? {
                Event::Return => break,
                event => was_stopped |= event == Event::Signal(libc::SIGSTOP),
            }
        }
        self.tracee.swap_signal_mask(mask);
        if was_stopped {
            self.tracee.signal(libc::SIGSTOP);
        }
        Ok(())
    }

    pub(super) fn finish_call(&mut self) -> Handled<i64> {
        self.stage = Stage::Returned;
        loop {
            self.tracee.resume_until_return();
            if self.wait_for_stop()? == Event::Return {
                return self.result();
            }
        }
    }

    fn result(&self) -> Handled<i64> {
        Ok(Registers::of(self.tracee).or(Err(Halt::Gone))?.result())
    }

    pub(super) fn wait_for_stop(&mut self) -> Handled<Event> {
        match self
            .tracer
            .wait_until_event(self.tracee)
            .or(Err(Halt::Gone))?
        {
            // Another thread's exec has taken its place.
            event @ (Event::End(_) | Event::Exec) => {
                self.tracer.put_back(self.tracee, event);
                Err(Halt::Gone)
            }
            event => Ok(event),
        }
    }

    /// The thread's own call can be passed on only from its first stop, so after an injected one it must begin again.
    pub(super) fn checked(&self, verdict: Verdict) -> Handled {
        if self.stage == Stage::Returned && !matches!(verdict, Verdict::Return(_)) {
            return Err(Halt::Repeat);
        }
        Ok(verdict)
    }

    /// Sets the registers of a call that is over, or is to be made again.
    pub(super) fn conclude(&self, result: Handled<i64>) {
        let registers = match result {
            Ok(value) => match Restart::of(value) {
                Some(restart) => self.registers.interrupted(restart),
                None => self.registers.returning(value),
            },
            Err(Halt::Errno(errno)) => self.registers.returning((-errno).into()),
            Err(Halt::Repeat | Halt::Defer) => self.registers.repeating(),
            Err(Halt::Gone) => return,
        };
        registers.give_to(self.tracee);
    }
}

/// Follows [`Order::Intercept`](super::Order::Intercept) for a thread that has stopped at a call, and says whether it was
/// before one. If so, the thread makes that call when it is resumed.
pub(super) fn intercept(
    tracer: &mut Tracer,
    service: &mut impl Service,
    tid: Pid,
    event: Event,
) -> bool {
    let registers = Registers::of(tracer.tracee(tid));
    if event != Event::Call && !registers.is_ok_and(|registers| registers.is_before_call()) {
        return false;
    }
    let Ok(mut call) = Call::at_entry(tracer, tid, Duration::ZERO) else {
        return false;
    };
    service.intercepted(&mut call);
    // The filter has yet to see a call that has not been trapped, and would take one that is skipped for an unknown one.
    if event == Event::Call || call.stage != Stage::Entry {
        call.conclude(Err(Halt::Repeat));
    }
    true
}

impl Memory for Call<'_> {
    fn read_some(&self, address: u64, bytes: &mut [u8]) -> usize {
        self.tracee.read_some(address, bytes)
    }

    fn write_some(&self, address: u64, bytes: &[u8]) -> usize {
        self.tracee.write_some(address, bytes)
    }
}
