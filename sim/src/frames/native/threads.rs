//! The threads and processes of a native run, and what each of their stops leads to.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::ops::ControlFlow::{self, Continue};
use std::path::Path;
use std::process::ExitStatus;
use std::rc::Rc;

use understudy_model::cpu::Span;
use understudy_model::frames::shadow::{Base, Shadow};

use super::copies::Copies;
use super::cpu::Cpu;
use super::mapping::Mapper;
use super::pursuit::{Context, Pursuit, Stop, asked, failed};
use super::signals::Handlers;
use super::space::Space;
use crate::frames::Guide;
use crate::process::debugger::{Event, Registers, Tracee, birth_by, known_call};
use crate::process::{Memory, Sysno};

const PAGE: u64 = 4096;
/// How many new threads are followed from each `clone` instruction.
const BIRTHS_MAX: u32 = 8;

#[derive(Clone, Default)]
struct Thread {
    /// There is none before the first exec, or where its memory is out of reach.
    space: Option<Rc<RefCell<Space>>>,
    handlers: Rc<RefCell<Handlers>>,
    state: State,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Running,
    /// It has yet to stop for the first time, and is to be followed from there.
    Newborn,
    /// It is on its way from an exec to the breakpoint at this address.
    Starting(u64),
    /// It is asking for the handler of `SIGTRAP`, which a breakpoint may have reset from this.
    AskingForHandler(u64),
}

pub struct Threads<'a> {
    /// That of the first process, once it has ended.
    pub status: Option<ExitStatus>,
    pub has_executed: bool,
    /// The listed address at which a signal has last been delivered.
    pub last_signal_at: u64,
    /// Whether any code was given up because the program may change it.
    pub has_left_code: bool,
    pub notes: BTreeSet<String>,
    first: Tracee,
    program: &'a Path,
    all: HashMap<Tracee, Thread>,
    /// The new threads that have stopped before their parents have told of them.
    early: HashSet<Tracee>,
    /// By the listed address after a `clone`.
    births: HashMap<u64, u32>,
    copies: Copies,
}

fn pages(address: u64, len: u64) -> Span {
    let len = len.saturating_add(PAGE - 1) / PAGE * PAGE;
    Span::new(address, len.min(u64::MAX - address))
}

impl<'a> Threads<'a> {
    pub fn new(first: Tracee, program: &'a Path) -> Self {
        Self {
            status: None,
            has_executed: false,
            last_signal_at: 0,
            has_left_code: false,
            notes: BTreeSet::new(),
            first,
            program,
            all: HashMap::from([(first, Thread::default())]),
            early: HashSet::new(),
            births: HashMap::new(),
            copies: Copies::default(),
        }
    }

    pub fn hear(
        &mut self,
        tracee: Tracee,
        event: Event,
        context: &mut Context<impl Guide>,
    ) -> ControlFlow<Stop> {
        if let Event::End(status) = event {
            self.all.remove(&tracee);
            self.early.remove(&tracee);
            if tracee == self.first {
                self.status = Some(status);
            }
            return Continue(());
        }
        let Some(thread) = self.all.get(&tracee).cloned() else {
            self.early.insert(tracee);
            return Continue(());
        };
        // Without registers it has been killed, and its end comes next.
        let Some(cpu) = Cpu::of(tracee) else {
            return Continue(());
        };
        if let (Event::Return, State::AskingForHandler(handler)) = (event, thread.state) {
            if cpu.0.rax == 0 {
                // The kernel has just written there, and resets nothing but the handler.
                let _ = tracee.put(cpu.0.rdx, handler);
            }
            self.set_state(tracee, State::Running);
            tracee.resume();
            return Continue(());
        }
        match (event, &thread.space) {
            (Event::Signal(signal), _) => {
                return self.on_signal(tracee, &thread, signal, cpu, context);
            }
            (Event::Pause, Some(space)) if thread.state == State::Newborn => {
                self.set_state(tracee, State::Running);
                return Pursuit::new(context, &mut space.borrow_mut(), tracee, cpu)
                    .run_from_birth();
            }
            (Event::GroupStop, _) => {
                tracee.listen();
                return Continue(());
            }
            (Event::Call, _) => {
                self.on_call(tracee, &thread, cpu.0.into(), context);
                return Continue(());
            }
            (Event::Return, Some(space)) if (cpu.0.rax as i64) >= 0 => {
                let span = pages(cpu.0.rax, cpu.0.rsi);
                space.borrow_mut().remove(span);
                if cpu.0.r10 & libc::MAP_ANONYMOUS as u64 == 0 {
                    asked(
                        self.mapper(context)
                            .add(span, tracee, &mut space.borrow_mut()),
                    )?;
                }
            }
            (Event::Birth, _) => self.on_birth(tracee, &thread, cpu.0.into(), context),
            (Event::Exec, _) => self.on_exec(tracee, cpu, context)?,
            _ => {}
        }
        tracee.resume();
        Continue(())
    }

    fn set_state(&mut self, tracee: Tracee, state: State) {
        if let Some(thread) = self.all.get_mut(&tracee) {
            thread.state = state;
        }
    }

    fn mapper<'b, G>(&'b mut self, context: &'b mut Context<G>) -> Mapper<'b, G> {
        Mapper {
            files: &mut context.coverage.files,
            guide: context.guide,
            program: self.program,
            notes: &mut self.notes,
        }
    }

    fn on_call(
        &mut self,
        tracee: Tracee,
        thread: &Thread,
        registers: Registers,
        context: &mut Context<impl Guide>,
    ) {
        if !context.debugger.permit(tracee, registers) {
            tracee.resume();
            return;
        }
        let [address, len, protection, ..] = registers.arguments();
        match (known_call(registers), &thread.space) {
            (Some(Sysno::mmap), _) => return tracee.resume_until_return(),
            (Some(Sysno::rt_sigaction), _) if address == libc::SIGTRAP as u64 => {
                let mut handlers = thread.handlers.borrow_mut();
                if let Some(old) = handlers.note_trap_action(tracee, registers) {
                    self.set_state(tracee, State::AskingForHandler(old));
                    return tracee.resume_until_return();
                }
            }
            (Some(Sysno::mprotect | Sysno::pkey_mprotect), Some(space)) => {
                let (span, mut space) = (pages(address, len), space.borrow_mut());
                if space.overlaps(span) {
                    space.drop_stale(tracee);
                }
                if protection & libc::PROT_WRITE as u64 != 0 && space.overlaps(span) {
                    let files = &context.coverage.files;
                    for listed in space.leave_alone(span, files) {
                        let name = files.path_of(listed).display();
                        self.notes.insert(format!("the program made code of {name} writable, which was not checked from then on"));
                        self.has_left_code = true;
                    }
                }
            }
            _ => {}
        }
        tracee.resume();
    }

    fn on_birth(
        &mut self,
        tracee: Tracee,
        parent: &Thread,
        registers: Registers,
        context: &mut Context<impl Guide>,
    ) {
        let (Ok(child), Some(birth)) = (tracee.related(), birth_by(tracee, registers)) else {
            return;
        };
        let mut thread = parent.clone();
        thread.state = State::Running;
        if !birth.has(libc::CLONE_SIGHAND) {
            thread.handlers = Rc::new(RefCell::new(parent.handlers.borrow().clone()));
        }
        if let Some(space) = &parent.space {
            let mut space = space.borrow_mut();
            if !birth.has(libc::CLONE_VM) {
                let forked = space.forked(child, &context.coverage.files);
                thread.space = self.reached(child, forked);
            } else if !birth.has(libc::CLONE_VFORK) {
                space.has_had_threads = true;
            }
            if has_own_stack(tracee, registers)
                && let Some(listed) = space.watched(registers.instruction_pointer())
            {
                let count = self.births.entry(listed).or_default();
                if *count < BIRTHS_MAX {
                    *count += 1;
                    thread.state = State::Newborn;
                }
            }
        }
        self.all.insert(child, thread);
        if self.early.remove(&child) {
            context.debugger.put_back(child, Event::Pause);
        }
    }

    fn reached(&mut self, tracee: Tracee, space: io::Result<Space>) -> Option<Rc<RefCell<Space>>> {
        if let Err(error) = &space
            && tracee.signal(0)
            && error.raw_os_error() != Some(libc::ESRCH)
        {
            self.notes.insert(format!(
                "the memory of a process is out of reach ({error}), and its code is not checked"
            ));
        }
        space.ok().map(|space| Rc::new(RefCell::new(space)))
    }

    fn on_exec(
        &mut self,
        tracee: Tracee,
        cpu: Cpu,
        context: &mut Context<impl Guide>,
    ) -> ControlFlow<Stop> {
        self.has_executed = true;
        if let Ok(former) = tracee.related() {
            self.all.remove(&former);
        }
        if !Registers::from(cpu.0).is_64_bit() {
            self.notes
                .insert("a 32-bit program cannot be followed, and was killed".into());
        }
        let thread = Thread {
            space: self.reached(tracee, Space::of(tracee)),
            handlers: Rc::default(),
            state: State::Starting(cpu.0.rip),
        };
        if let Some(space) = &thread.space {
            let mut space = space.borrow_mut();
            asked(
                self.mapper(context)
                    .add(Span::new(0, u64::MAX), tracee, &mut space),
            )?;
            if let Some(listed) = space.watched(cpu.0.rip) {
                context.coverage.update(listed);
                space.catch_up(cpu.0.rip, &context.coverage.files);
            }
        }
        self.all.insert(tracee, thread);
        Continue(())
    }

    fn on_signal(
        &mut self,
        tracee: Tracee,
        thread: &Thread,
        signal: i32,
        mut cpu: Cpu,
        context: &mut Context<impl Guide>,
    ) -> ControlFlow<Stop> {
        let Some(space) = &thread.space else {
            tracee.deliver(signal);
            return Continue(());
        };
        let (mut space, mut handlers) = (space.borrow_mut(), thread.handlers.borrow_mut());
        if signal == libc::SIGTRAP {
            let address = cpu.0.rip.wrapping_sub(1);
            let origin = tracee.signal_origin();
            let is_breakpoint = origin.is_ok_and(|origin| origin.code == libc::SI_KERNEL);
            if is_breakpoint && space.is_ours(address, &context.coverage.files) {
                cpu.0.rip = address;
                self.set_state(tracee, State::Running);
                let mut pursuit = Pursuit::new(context, &mut space, tracee, cpu);
                if thread.state == State::Starting(address) {
                    pursuit.shadow = Shadow::new(Base::Thread);
                }
                return pursuit.run();
            }
            if is_breakpoint
                && space.watched(address).is_none()
                && self.copies.mend(address, &space, &context.coverage.files)
            {
                cpu.0.rip = address;
                cpu.give_to(tracee);
                tracee.resume();
                return Continue(());
            }
            if !failed(handlers.prepare_trap(tracee, &mut context.debugger))? {
                tracee.resume();
                return Continue(());
            }
        }
        self.last_signal_at = space.watched(cpu.0.rip).unwrap_or(cpu.0.rip);
        match failed(handlers.deliver(tracee, signal, &mut context.debugger))? {
            Some(cpu) => Pursuit::new(context, &mut space, tracee, cpu).run_from_handler(),
            None => Continue(()),
        }
    }
}

/// Whether a `clone` gives its child a stack.
fn has_own_stack(tracee: Tracee, registers: Registers) -> bool {
    use linux_raw_sys::general::clone_args;

    let [first, second, ..] = registers.arguments();
    match known_call(registers) {
        Some(Sysno::clone) => second != 0,
        Some(Sysno::clone3) => {
            let address = first + std::mem::offset_of!(clone_args, stack) as u64;
            tracee.get::<u64>(address).is_ok_and(|stack| stack != 0)
        }
        _ => false,
    }
}
