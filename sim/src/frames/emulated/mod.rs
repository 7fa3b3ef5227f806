//! Follows every instruction of an emulated program, through its threads and its signal handlers.

mod space;
mod thread;

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow::{self, Break, Continue};

use understudy_model::cpu::Span;
use understudy_model::frames::flow::{self, Flow};
use understudy_model::frames::row::Recovered;
use understudy_model::frames::shadow::{Base, Call, Frame, Link, Shadow, Stack};
use understudy_model::frames::{Arch, Memory, Registers, slot};

use super::site::{Branch, return_address};
use super::{Exit, Moment, Site, Trace, Witness};
use crate::cpu::Error;
use crate::cpu::linux::{
    Bank, Ending, Executable, FIRST_THREAD, Launch, Observer, Space, View, misread,
};
use thread::{Arrival, Birth, Thread};

/// The most calls under way at once. A program that has a frame for each overflows its stack first.
const CALLS_MAX: usize = 1 << 20;

/// What makes the next step from a site quick.
struct Shortcuts {
    /// False once other code has taken its place.
    is_current: bool,
    /// The site that followed it last time, which saves a search.
    successor: usize,
    may_change_floats: bool,
}

struct Tracer<'a, W> {
    witness: &'a mut W,
    sites: Vec<Site>,
    /// By site.
    shortcuts: Vec<Shortcuts>,
    by_address: HashMap<u64, usize>,
    /// Where the calls that have been made return to.
    return_sites: HashSet<u64>,
    /// The sp of each return to an instruction that a signal has kept from its first run.
    early_returns: HashMap<u64, u64>,
    last: Option<usize>,
    registers: Registers,
    floats_are_stale: bool,
    shadow: Shadow,
    thread_number: u32,
    thread: Thread,
    waiting: HashMap<u32, (Thread, Stack)>,
    has_thread_ended: bool,
    unreturned: HashSet<u64>,
}

/// Runs a program to its end on an emulated CPU.
pub fn trace(
    executable: Executable,
    launch: &Launch,
    witness: &mut impl Witness,
) -> Result<Trace, Error> {
    let mut tracer = Tracer {
        witness,
        sites: Vec::new(),
        shortcuts: Vec::new(),
        by_address: HashMap::new(),
        return_sites: HashSet::new(),
        early_returns: HashMap::new(),
        last: None,
        registers: Registers::new(executable.arch()),
        floats_are_stale: true,
        shadow: Shadow::new(Base::Thread),
        thread_number: FIRST_THREAD,
        thread: Thread::new(Birth::Over),
        waiting: HashMap::new(),
        has_thread_ended: false,
        unreturned: HashSet::new(),
    };
    let finished = executable.run(launch, &mut tracer)?;
    for number in Vec::from_iter(tracer.waiting.keys().copied()) {
        tracer.end_thread(number);
    }
    tracer.end_thread(tracer.thread_number);
    Ok(Trace {
        finished,
        sites: tracer.sites,
        last: tracer.last,
        unreturned: tracer.unreturned,
    })
}

impl<W: Witness> Tracer<'_, W> {
    /// Finds or makes the site of an instruction that was not expected. The flag says that it is new.
    #[cold]
    fn find(&mut self, view: &View, span: Span) -> ControlFlow<Ending, (usize, bool)> {
        let known = self.by_address.get(&span.address).copied();
        let number = known.unwrap_or(self.sites.len());
        let mut previous = None;
        if let Arrival::After(site) = self.thread.arrival {
            self.shortcuts[site].successor = number;
            self.sites[site].has_branched |= self.sites[site].span.end() != span.address;
            previous = Some(site);
        }
        if known.is_some() {
            return Continue((number, false));
        }
        let arch = self.registers.arch;
        let thumb = arch == Arch::Arm && view.is_thumb();
        let code = view.space.bytes(span).unwrap_or_default();
        let mut site = Site::new(span, thumb, flow::of(arch, thumb, &code));
        site.interest = self
            .witness
            .meet(&site, previous, view.space)
            .map_break(|()| Ending::Stopped)?;
        site.resumed_with = self.early_returns.remove(&span.address).unwrap_or(0);
        if site.flow == Flow::Call {
            self.return_sites.insert(span.end());
        }
        self.sites.push(site);
        self.shortcuts.push(Shortcuts {
            is_current: true,
            successor: number,
            may_change_floats: flow::may_change_floats(arch, thumb, &code),
        });
        self.by_address.insert(span.address, number);
        if let Some(kind) = misread(arch, &code) {
            self.last = Some(number);
            return Break(Ending::Unsupported(kind.into()));
        }
        Continue((number, true))
    }

    /// Brings the shadow stack up to the state in `self.registers`, which is before the site `to`.
    #[inline]
    fn arrive(&mut self, arrival: Arrival, to: Option<usize>, space: &Space) {
        let now = &self.registers;
        match arrival {
            Arrival::After(from) => {
                let next = self.sites[from].span.end() | u64::from(self.sites[from].thumb);
                let branch = Branch {
                    from,
                    to,
                    next,
                    now,
                };
                if branch.follow(&mut self.sites, &mut self.shadow, space, self.witness) {
                    self.start_stack(to, space);
                }
            }
            Arrival::Start => {}
            Arrival::Handler => {
                let restorer = return_address(now, space).unwrap_or(0);
                self.shadow.enter(restorer, now, Link::Called);
            }
            Arrival::Resumption => {
                let interrupted = self.shadow.resume(now, space.number(now.sp(), 8));
                self.witness
                    .leave(interrupted.as_ref(), Exit::Resumption, now, space);
            }
        }
    }

    /// A function starts at the bottom of a stack. It may have been handed a return address.
    #[cold]
    fn start_stack(&mut self, site: Option<usize>, space: &Space) {
        let now = &self.registers;
        let link = return_address(now, space).unwrap_or(0);
        let address = now.arch.code_address(link);
        // A function that others call may have been preempted before its first instruction.
        let is_ordinary = site.is_some_and(|site| self.sites[site].was_called);
        let is_left_over =
            address == now.pc || self.return_sites.contains(&address) && !is_ordinary;
        if space.origin(address).is_some() {
            let is_planted = !is_left_over && self.witness.is_code(address, space);
            self.shadow.start(is_planted.then_some(link), now);
        } else if space
            .mapping(address)
            .is_none_or(|around| around.contains(now.sp()))
        {
            self.shadow.start(None, now);
        } else {
            // Memory from no file may be a JIT compiler's code, or not.
            self.shadow.replace(Stack::new(Base::Unknown));
        }
    }

    /// Takes a table's word for the caller of a function whose start was not seen, as on a stack that Go has moved.
    /// The rows that follow must agree with it.
    #[cold]
    fn assume(&mut self, claimed: &Recovered, space: &Space) {
        let (Some(pc), Some(_)) = (claimed.get(slot::LINK), claimed.get(slot::SP)) else {
            return;
        };
        let address = self.registers.arch.code_address(pc);
        if space.origin(address).is_some() && self.witness.is_code(address, space) {
            let frame = Frame {
                link: Link::Planted,
                unknown: claimed.unreadable | claimed.undefined,
            };
            self.shadow.push(claimed.call, frame);
        }
    }

    /// Follows the signals that have come since the thread's last step. Only now is their memory at hand.
    #[cold]
    fn follow_interruptions(&mut self, space: &Space) {
        for (arrival, interrupted) in std::mem::take(&mut self.thread.interruptions) {
            let to = self.by_address.get(&interrupted.pc).copied();
            let has_faulted = matches!(arrival, Arrival::After(from) if Some(from) == to);
            if to.is_none() && self.return_sites.contains(&interrupted.pc) {
                self.early_returns.insert(interrupted.pc, interrupted.sp());
            }
            self.registers = interrupted;
            if !has_faulted {
                self.arrive(arrival, to, space);
            }
            self.shadow.interrupt(&self.registers);
        }
        self.floats_are_stale = true;
    }

    /// Whether a new thread has yet to take a branch or to change a register.
    #[cold]
    fn is_newborn(&mut self, view: &mut View, arrival: Arrival, span: Span) -> bool {
        let mut now = self.registers.clone();
        view.read(Bank::Saved, &mut now);
        view.read(Bank::Scratch, &mut now);
        let is_newborn = match (&self.thread.birth, arrival) {
            (Birth::UnderWay(first), Arrival::After(from)) => {
                first.slots == now.slots && self.sites[from].span.end() == span.address
            }
            (_, Arrival::Start) => true,
            _ => false,
        };
        self.thread.birth = if is_newborn {
            Birth::UnderWay(Box::new(now))
        } else {
            Birth::Over
        };
        is_newborn
    }

    #[inline]
    fn expected(&self, span: Span) -> Option<usize> {
        let Arrival::After(previous) = self.thread.arrival else {
            return None;
        };
        let number = self.shortcuts[previous].successor;
        let is_right =
            self.sites[number].span.address == span.address && self.shortcuts[number].is_current;
        is_right.then_some(number)
    }
}

impl<W: Witness> Observer for Tracer<'_, W> {
    #[inline]
    fn step(&mut self, view: &mut View, span: Span) -> ControlFlow<Ending> {
        if !self.thread.interruptions.is_empty() {
            self.follow_interruptions(view.space);
        }
        let (number, is_new) = match self.expected(span) {
            Some(number) => (number, false),
            None => self.find(view, span)?,
        };
        self.last = Some(number);
        let Site {
            interest, thumb, ..
        } = self.sites[number];
        let arrival = std::mem::replace(&mut self.thread.arrival, Arrival::After(number));
        let may_move = match arrival {
            Arrival::After(from) => {
                interest.starts_function || self.sites[from].flow != Flow::Plain
            }
            _ => true,
        };
        if interest.is_watched || may_move {
            (self.registers.pc, self.registers.thumb) = (span.address, thumb);
            view.read(Bank::Saved, &mut self.registers);
            if std::mem::take(&mut self.floats_are_stale) {
                view.read(Bank::Floats, &mut self.registers);
            }
        }
        self.floats_are_stale |= self.shortcuts[number].may_change_floats;
        if may_move {
            self.arrive(arrival, Some(number), view.space);
            if self.shadow.calls().len() > CALLS_MAX {
                let what = format!("more than {CALLS_MAX} nested calls");
                return Break(Ending::Unsupported(what));
            }
        }
        let is_newborn =
            !matches!(self.thread.birth, Birth::Over) && self.is_newborn(view, arrival, span);
        if !interest.is_watched {
            return Continue(());
        }
        self.shadow.drop_local_calls(&self.registers);
        if interest.needs_scratch {
            view.read(Bank::Scratch, &mut self.registers);
        }
        if is_new {
            self.sites[number].measure(&self.registers, &self.shadow);
        }
        let moment = Moment {
            site: number,
            registers: &self.registers,
            space: view.space,
            shadow: &self.shadow,
            is_newborn,
        };
        self.witness.see(&moment).map_break(|()| Ending::Stopped)?;
        if may_move
            && self.shadow.calls().is_empty()
            && self.shadow.base() == Base::Unknown
            && let Some(claimed) = self.witness.claimed_caller(&moment)
        {
            self.assume(&claimed, view.space);
        }
        Continue(())
    }

    fn forget(&mut self, code: Span) {
        for number in
            (code.address..code.end()).filter_map(|address| self.by_address.remove(&address))
        {
            self.shortcuts[number].is_current = false;
        }
    }

    fn print(&mut self, bytes: &[u8]) {
        self.witness.print(bytes);
    }

    fn switch_thread(&mut self, number: u32) {
        if number == self.thread_number {
            return;
        }
        let new = || (Thread::new(Birth::Due), Stack::new(Base::Thread));
        let (thread, stack) = self.waiting.remove(&number).unwrap_or_else(new);
        let left = (
            std::mem::replace(&mut self.thread, thread),
            self.shadow.replace(stack),
        );
        if !std::mem::take(&mut self.has_thread_ended) {
            self.waiting.insert(self.thread_number, left);
        }
        self.thread_number = number;
        self.floats_are_stale = true;
    }

    fn end_thread(&mut self, number: u32) {
        if number == self.thread_number {
            self.has_thread_ended = true;
            self.unreturned
                .extend(self.shadow.calls().iter().map(Call::pc));
        }
        if let Some((_, stack)) = self.waiting.remove(&number) {
            self.unreturned.extend(stack.calls().iter().map(Call::pc));
        }
    }

    fn enter_handler(&mut self, interrupted: &Registers) {
        let arrival = std::mem::replace(&mut self.thread.arrival, Arrival::Handler);
        self.thread
            .interruptions
            .push((arrival, interrupted.clone()));
    }

    fn leave_handler(&mut self) {
        self.thread.arrival = Arrival::Resumption;
        self.floats_are_stale = true;
    }
}
