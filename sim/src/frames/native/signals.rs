//! Delivers a program's own signals, and judges the frames that the kernel makes for them.

use std::collections::HashMap;
use std::io;
use std::ops::ControlFlow::{self, Continue};

use iced_x86::{Mnemonic, Register};
use understudy_model::frames::Memory as _;
use understudy_model::frames::shadow::Link;

use super::cpu::Cpu;
use super::instruction::{self, Kind};
use super::pursuit::{Pursuit, Stop, asked, view};
use super::view::View;
use crate::frames::Guide;
use crate::process::debugger::{Debugger, Event, Registers, Tracee};
use crate::process::{Memory, Sysno};

/// How many deliveries of each signal a process is followed into.
const DELIVERIES_MAX: u32 = 16;
/// Where the registers are in a `ucontext_t`.
const REGISTERS_OFFSET: u64 = 40;
const INSTRUCTION_LEN_MAX: usize = 15;
const SYSCALL_LEN: u64 = 2;
/// Beyond the red zone.
const SCRATCH_DEPTH: u64 = 256;

/// A `struct sigaction` of the kernel's: the handler, the flags, the restorer and the mask.
type Action = [u64; 4];

/// What the threads of a process share about signals.
#[derive(Clone, Default)]
pub struct Handlers {
    deliveries: HashMap<i32, u32>,
    /// What the program has set for `SIGTRAP`, and the instruction that has done so.
    trap: Option<(Action, u64)>,
}

impl Handlers {
    /// A thread is about to call `rt_sigaction` for `SIGTRAP`. Returns the old handler that it must be told of.
    pub fn note_trap_action(&mut self, tracee: Tracee, registers: Registers) -> Option<u64> {
        let old = self.trap.map(|([handler, ..], _)| handler);
        if let Ok(action) = tracee.get::<Action>(registers.arguments()[1]) {
            self.trap = Some((action, registers.instruction_pointer() - SYSCALL_LEN));
        }
        old.filter(|_| registers.arguments()[2] != 0)
    }

    /// The kernel takes a process's action for `SIGTRAP` away if a breakpoint is hit while that is blocked or ignored.
    /// This gives it back before a trap of the program's own. Returns whether to deliver that.
    pub fn prepare_trap(&mut self, tracee: Tracee, debugger: &mut Debugger) -> io::Result<bool> {
        let Some((action @ [handler, flags, ..], instruction)) = self.trap else {
            return Ok(true);
        };
        if handler == libc::SIG_IGN as u64 {
            return Ok(tracee.signal_origin().is_ok_and(|origin| origin.code > 0));
        }
        if flags & u64::from(libc::SA_RESETHAND as u32) != 0 {
            self.trap = None;
        }
        if handler == libc::SIG_DFL as u64 || debugger.is_caught(tracee, libc::SIGTRAP) {
            return Ok(true);
        }
        set_trap_action(action, instruction, tracee, debugger)
    }

    /// Delivers a signal. Returns the registers if the thread then stands still before its handler.
    pub fn deliver(
        &mut self,
        tracee: Tracee,
        signal: i32,
        debugger: &mut Debugger,
    ) -> io::Result<Option<Cpu>> {
        let count = self.deliveries.entry(signal).or_default();
        if *count >= DELIVERIES_MAX
            || !debugger.is_caught(tracee, signal)
            || is_loading_flags(tracee)
        {
            tracee.deliver(signal);
            return Ok(None);
        }
        *count += 1;
        tracee.deliver_until_handler(signal);
        let event = next_event(tracee, debugger)?;
        let code = tracee.signal_origin().map_or(0, |origin| origin.code);
        match event {
            // This is how `signal_delivered` reports.
            Event::Signal(libc::SIGTRAP) if code == libc::SIGTRAP => return Ok(Cpu::of(tracee)),
            // The handler has gone meanwhile, and the thread has run one instruction.
            Event::Signal(libc::SIGTRAP)
                if code == libc::TRAP_TRACE || code == libc::TRAP_BRKPT =>
            {
                tracee.resume()
            }
            _ => debugger.put_back(tracee, event),
        }
        Ok(None)
    }
}

/// For a thread that stops again at once.
fn next_event(tracee: Tracee, debugger: &mut Debugger) -> io::Result<Event> {
    loop {
        if let Some(event) = debugger.next_event_of(tracee)? {
            return Ok(event);
        }
    }
}

/// A step before `popf` or `iret` would leave the trap flag set in the signal's context.
fn is_loading_flags(tracee: Tracee) -> bool {
    let mut bytes = [0; INSTRUCTION_LEN_MAX];
    let len = Cpu::of(tracee).map_or(0, |cpu| tracee.read_some(cpu.0.rip, &mut bytes));
    instruction::decode(0, &bytes[..len]).is_some_and(|one| {
        use Mnemonic::{Iret, Iretd, Iretq, Popf, Popfq};
        matches!(one.mnemonic(), Popf | Popfq | Iret | Iretd | Iretq)
    })
}

/// Has a thread that is about to take `SIGTRAP` call `rt_sigaction` first. Returns whether it is then as it was.
fn set_trap_action(
    action: Action,
    instruction: u64,
    tracee: Tracee,
    debugger: &mut Debugger,
) -> io::Result<bool> {
    let (Some(before), Ok(record)) = (Cpu::of(tracee), nix::sys::ptrace::getsiginfo(tracee.id()))
    else {
        return Ok(true);
    };
    let scratch = before.0.rsp.wrapping_sub(SCRATCH_DEPTH);
    if tracee.get(instruction) != Ok([0x0f_u8, 0x05]) || tracee.put(scratch, action).is_err() {
        return Ok(true);
    }
    let mut call = before;
    call.0.rip = instruction;
    call.0.orig_rax = u64::MAX;
    call.0.rax = Sysno::rt_sigaction as u64;
    call.0.rdi = libc::SIGTRAP as u64;
    call.0.rsi = scratch;
    call.0.rdx = 0;
    call.0.r10 = size_of::<u64>() as u64;
    call.give_to(tracee);
    let mask = tracee.swap_signal_mask(!(1 << (libc::SIGTRAP - 1)));
    // The step ends in another `SIGTRAP`, whose place the program's own then takes.
    loop {
        tracee.step();
        match next_event(tracee, debugger)? {
            Event::Signal(libc::SIGTRAP) => break,
            event @ (Event::End(_) | Event::Exec) => {
                debugger.put_back(tracee, event);
                return Ok(false);
            }
            _ => {}
        }
    }
    tracee.swap_signal_mask(mask);
    before.give_to(tracee);
    let _ = nix::sys::ptrace::setsiginfo(tracee.id(), &record);
    Ok(true)
}

impl<G: Guide> Pursuit<'_, '_, G> {
    /// For a thread before the first instruction of a signal's handler.
    pub fn run_from_handler(mut self) -> ControlFlow<Stop> {
        let now = self.cpu.registers();
        let context = now.sp() + 8;
        let saved = self.tracee.get::<[u64; 17]>(context + REGISTERS_OFFSET);
        let (Some(restorer), Ok(saved)) = (view!(self).number(now.sp(), 8), saved) else {
            return self.run();
        };
        let mut interrupted = self.cpu;
        for (place, index) in [
            (&mut interrupted.0.rbp, libc::REG_RBP),
            (&mut interrupted.0.rbx, libc::REG_RBX),
            (&mut interrupted.0.r12, libc::REG_R12),
            (&mut interrupted.0.r13, libc::REG_R13),
            (&mut interrupted.0.r14, libc::REG_R14),
            (&mut interrupted.0.r15, libc::REG_R15),
            (&mut interrupted.0.rsp, libc::REG_RSP),
            (&mut interrupted.0.rip, libc::REG_RIP),
        ] {
            *place = saved[index as usize];
        }
        self.shadow.interrupt(&interrupted.registers());
        self.judge_restorer(restorer, context)?;
        self.shadow.enter(restorer, &now, Link::Called);
        self.run()
    }

    /// Judges a restorer in the state to which the handler would return. It cannot have a breakpoint, since
    /// unwinders read its code.
    fn judge_restorer(&mut self, restorer: u64, sp: u64) -> ControlFlow<Stop> {
        let mut returned = self.cpu;
        returned.0.rip = restorer;
        returned.0.rsp = sp;
        let Some(first) = self.space.watched(restorer) else {
            return Continue(());
        };
        self.context.coverage.restorers.insert(first);
        self.context.coverage.update(first);
        self.space.catch_up(restorer, &self.context.coverage.files);
        let mut previous = None;
        while let Some(listed) = self.space.watched(returned.0.rip) {
            let coverage = &mut self.context.coverage;
            let met = coverage.meet(listed, previous, view!(self), self.context.guide);
            let Some(site) = asked(met)? else {
                break;
            };
            let step = &coverage.steps[site];
            let (one, kind) = (step.instruction, step.kind);
            if step.visits < step.visits_max {
                self.judge(site, &returned.registers())?;
            }
            let sets_number = one.op0_register().full_register() == Register::RAX
                && one.mnemonic() == Mnemonic::Mov;
            if kind != Kind::Straight
                || !(sets_number || matches!(one.mnemonic(), Mnemonic::Nop | Mnemonic::Endbr64))
            {
                break;
            }
            returned.0.rip += one.len() as u64;
            previous = Some(site);
        }
        Continue(())
    }
}
