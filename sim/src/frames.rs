//! Keeps the true call stack of an emulated program, and shows it to a witness at every instruction.

use std::collections::HashMap;
use std::ops::ControlFlow::{self, Break, Continue};

use understudy_model::cpu::Span;
use understudy_model::frames::flow::{self, Flow};
use understudy_model::frames::phase::{self, Height};
use understudy_model::frames::shadow::{Call, Landing, Move, Shadow};
use understudy_model::frames::{Arch, Memory, Phase, Registers, slot};

use crate::cpu::Error;
use crate::cpu::linux::{
    Bank, Ending, Executable, Finished, Launch, Observer, Space, View, misread,
};

/// The most calls under way at once. A program that has a frame for each overflows its stack first.
const CALLS_MAX: usize = 1 << 20;

/// What a witness makes of an instruction.
#[derive(Clone, Copy, Default)]
pub struct Interest {
    /// Whether it wants to see it.
    pub is_watched: bool,
    /// Whether it then needs the registers that a callee may destroy.
    pub needs_scratch: bool,
    /// Whether a function starts there.
    pub starts_function: bool,
}

/// An instruction that has run. Sites are numbered in the order in which they first do.
pub struct Site {
    /// Where it is.
    pub span: Span,
    /// Whether it is Thumb code.
    pub thumb: bool,
    /// What it may do to the call stack.
    pub flow: Flow,
    /// Whether it has ever ended a call without returning from it.
    pub escapes: bool,
    /// Whether any instruction but the next has followed it.
    pub has_branched: bool,
    interest: Interest,
    /// False once other code has taken its place.
    is_current: bool,
    /// The site that followed it last time, which saves a search.
    successor: usize,
    may_change_floats: bool,
    resumed_with: u64,
    height: Height,
}

/// A program before one instruction.
pub struct Moment<'a> {
    /// That instruction's number.
    pub site: usize,
    /// The registers.
    pub registers: &'a Registers,
    /// The memory.
    pub space: &'a Space,
    /// The truth.
    pub shadow: &'a Shadow,
}

/// What judges a run. It can end one.
pub trait Witness {
    /// An instruction is about to run for the first time, after the site `previous`.
    fn meet(
        &mut self,
        site: &Site,
        previous: Option<usize>,
        space: &Space,
    ) -> ControlFlow<(), Interest>;
    /// A watched instruction is about to run.
    fn see(&mut self, moment: &Moment) -> ControlFlow<()>;
    /// The program has written to its standard output or error.
    fn print(&mut self, bytes: &[u8]);
}

/// A run that is over.
pub struct Trace {
    /// How it ended.
    pub finished: Finished,
    /// Every instruction that ran.
    pub sites: Vec<Site>,
    /// The number of the last one.
    pub last: Option<usize>,
    /// The calls that were under way at the end.
    pub unreturned: Vec<Call>,
}

struct Tracer<'a, W> {
    witness: &'a mut W,
    sites: Vec<Site>,
    by_address: HashMap<u64, usize>,
    previous: Option<usize>,
    registers: Registers,
    floats_are_stale: bool,
    shadow: Shadow,
}

/// Runs a program to its end.
pub fn trace(
    executable: Executable,
    launch: &Launch,
    witness: &mut impl Witness,
) -> Result<Trace, Error> {
    let mut tracer = Tracer {
        witness,
        sites: Vec::new(),
        by_address: HashMap::new(),
        previous: None,
        registers: Registers::new(executable.arch()),
        floats_are_stale: true,
        shadow: Shadow::default(),
    };
    let finished = executable.run(launch, &mut tracer)?;
    Ok(Trace {
        finished,
        sites: tracer.sites,
        last: tracer.previous,
        unreturned: tracer.shadow.calls().to_vec(),
    })
}

impl<W: Witness> Tracer<'_, W> {
    /// Finds or makes the site of an instruction that was not expected. The flag says that it is new.
    #[cold]
    fn find(&mut self, view: &View, span: Span) -> ControlFlow<Ending, (usize, bool)> {
        let known = self.by_address.get(&span.address).copied();
        let number = known.unwrap_or(self.sites.len());
        if let Some(previous) = self.previous {
            self.sites[previous].successor = number;
            self.sites[previous].has_branched |= self.sites[previous].span.end() != span.address;
        }
        if known.is_none() {
            let arch = self.registers.arch;
            let (thumb, code) = (
                arch == Arch::Arm && view.is_thumb(),
                view.space.bytes(span).unwrap_or_default(),
            );
            let mut site = Site {
                span,
                thumb,
                flow: flow::of(arch, thumb, &code),
                escapes: false,
                interest: Interest::default(),
                is_current: true,
                successor: number,
                may_change_floats: flow::may_change_floats(arch, thumb, &code),
                has_branched: false,
                resumed_with: 0,
                height: Height::default(),
            };
            site.interest = self
                .witness
                .meet(&site, self.previous, view.space)
                .map_break(|()| Ending::Stopped)?;
            self.sites.push(site);
            self.by_address.insert(span.address, number);
            if let Some(kind) = misread(arch, &code) {
                self.previous = Some(number);
                return Break(Ending::Unsupported(kind.into()));
            }
        }
        Continue((number, known.is_none()))
    }

    /// Lets the shadow stack follow the branch from one site to another.
    fn follow(&mut self, from: usize, to: usize, space: &Space) -> ControlFlow<Ending> {
        let (branch, target) = (&self.sites[from], &self.sites[to]);
        let starts_function = target.interest.starts_function;
        let top_of_stack = (starts_function && self.registers.lr().is_none())
            .then(|| space.number(self.registers.sp(), 8))
            .flatten();
        let landing = Landing {
            starts_function,
            resumed_with: target.resumed_with,
            top_of_stack,
        };
        match self.shadow.follow(
            branch.flow,
            branch.span.end() | u64::from(branch.thumb),
            &self.registers,
            landing,
        ) {
            Move::Called if self.shadow.calls().len() > CALLS_MAX => {
                return Break(Ending::Unsupported(format!(
                    "more than {CALLS_MAX} nested calls"
                )));
            }
            Move::Returned => self.sites[to].resumed_with = self.registers.sp(),
            Move::Escaped => self.sites[from].escapes = true,
            Move::Called | Move::Stayed => {}
        }
        Continue(())
    }
}

fn height(registers: &Registers, call: &Call) -> Height {
    let (sp, fp) = (registers.sp(), registers.fp());
    let callers_fp = call.0[if registers.thumb {
        slot::THUMB_FP
    } else {
        slot::FP
    }];
    let len = call
        .sp()
        .saturating_sub(sp)
        .saturating_sub(registers.arch.call_len());
    Height {
        len,
        has_pointer: fp != callers_fp && (sp..call.sp()).contains(&fp),
    }
}

impl<W: Witness> Observer for Tracer<'_, W> {
    #[inline]
    fn step(&mut self, view: &mut View, span: Span) -> ControlFlow<Ending> {
        let expected = self.previous.map(|previous| self.sites[previous].successor);
        let (number, is_new) = match expected.map(|number| (number, &self.sites[number])) {
            Some((number, site)) if site.span.address == span.address && site.is_current => {
                (number, false)
            }
            _ => self.find(view, span)?,
        };
        let Site {
            interest,
            thumb,
            may_change_floats,
            ..
        } = self.sites[number];
        let may_matter = |previous: &usize| {
            interest.starts_function || self.sites[*previous].flow != Flow::Plain
        };
        let branch = self.previous.replace(number).filter(may_matter);
        if interest.is_watched || branch.is_some() {
            (self.registers.pc, self.registers.thumb) = (span.address, thumb);
            view.read(Bank::Saved, &mut self.registers);
            if std::mem::take(&mut self.floats_are_stale) {
                view.read(Bank::Floats, &mut self.registers);
            }
        }
        self.floats_are_stale |= may_change_floats;
        if let Some(branch) = branch {
            self.follow(branch, number, view.space)?;
        }
        if !interest.is_watched {
            return Continue(());
        }
        if interest.needs_scratch {
            view.read(Bank::Scratch, &mut self.registers);
        }
        if is_new && let Some(call) = self.shadow.calls().last() {
            self.sites[number].height = height(&self.registers, call);
        }
        let moment = Moment {
            site: number,
            registers: &self.registers,
            space: view.space,
            shadow: &self.shadow,
        };
        self.witness.see(&moment).map_break(|()| Ending::Stopped)
    }

    fn forget(&mut self, code: Span) {
        for number in
            (code.address..code.end()).filter_map(|address| self.by_address.remove(&address))
        {
            self.sites[number].is_current = false;
        }
    }

    fn print(&mut self, bytes: &[u8]) {
        self.witness.print(bytes);
    }
}

impl Trace {
    /// The phase of each site that was watched.
    pub fn phases(&self) -> Vec<Phase> {
        let mut order = Vec::from_iter(0..self.sites.len());
        order.sort_by_key(|number| self.sites[*number].span.address);
        let runs_into = |first: &usize, second: &usize| {
            let (first, second) = (&self.sites[*first], &self.sites[*second]);
            !first.has_branched
                && first.span.end() == second.span.address
                && !second.interest.starts_function
        };
        let mut phases = vec![Phase::Body; self.sites.len()];
        for stretch in order.chunk_by(runs_into) {
            let heights = Vec::from_iter(stretch.iter().map(|number| self.sites[*number].height));
            let returns = stretch
                .last()
                .is_some_and(|last| self.sites[*last].flow == Flow::Return);
            for (number, phase) in stretch.iter().zip(phase::of_stretch(&heights, returns)) {
                phases[*number] = phase;
            }
        }
        phases
    }
}
