//! Follows one thread from a breakpoint for as long as it meets code that is due, and then lets it run free.

use std::io;
use std::ops::ControlFlow::{self, Break, Continue};

use understudy_model::frames::shadow::{Base, Call, Link, Shadow};
use understudy_model::frames::{Memory, Registers, slot};

use super::coverage::{Coverage, Depth};
use super::cpu::Cpu;
use super::frontier::Frontier;
use super::instruction::{self, Kind};
use super::recovery::Recovery;
use super::space::Space;
use super::stretch::{Arrival, Runner};
use super::view::{Cache, View};
use crate::frames::site::Branch;
use crate::frames::{Exit, Guide, Moment, Process};
use crate::process::debugger::{Debugger, Tracee};

/// For how many stops a thread is followed after a wrong answer, through any code, to see how its function ends.
const STOPS_AFTER_WRONG: u32 = 32;
/// The same for a new thread, whose first instructions its parent may have used up.
const STOPS_AFTER_BIRTH: u32 = 16;

/// Why a run ends early.
pub enum Stop {
    /// The witness has asked for it.
    Asked,
    Failed(io::Error),
}

pub fn asked<T>(flow: ControlFlow<(), T>) -> ControlFlow<Stop, T> {
    flow.map_break(|()| Stop::Asked)
}

pub fn failed<T>(result: io::Result<T>) -> ControlFlow<Stop, T> {
    match result {
        Ok(value) => Continue(value),
        Err(error) => Break(Stop::Failed(error)),
    }
}

/// What all pursuits share.
pub struct Context<'a, G> {
    pub debugger: Debugger,
    pub coverage: Coverage,
    pub frontier: Frontier,
    pub guide: &'a mut G,
}

pub struct Pursuit<'a, 'b, G> {
    pub context: &'a mut Context<'b, G>,
    pub space: &'a mut Space,
    pub tracee: Tracee,
    pub cpu: Cpu,
    pub shadow: Shadow,
    pub cache: Cache,
    pub runner: Runner,
    /// The site that has just run, and the address after it.
    pub from: Option<(usize, u64)>,
    /// The call that has just returned, if a table was wrong in it.
    returned: Option<Call>,
    /// For how many more stops it goes on through code that is not due.
    pub patience: u32,
    /// The registers of a new thread that has yet to take a branch or to change one.
    pub newborn: Option<Registers>,
}

/// The thread's memory, with the other fields still free to be borrowed.
macro_rules! view {
    ($pursuit:expr) => {
        &View {
            tracee: $pursuit.tracee,
            space: $pursuit.space,
            cache: &$pursuit.cache,
        }
    };
}
pub(super) use view;

impl<'a, 'b, G: Guide> Pursuit<'a, 'b, G> {
    /// For a thread that stands still, and of whose calls nothing is known.
    pub fn new(
        context: &'a mut Context<'b, G>,
        space: &'a mut Space,
        tracee: Tracee,
        cpu: Cpu,
    ) -> Self {
        Self {
            context,
            space,
            tracee,
            cpu,
            shadow: Shadow::new(Base::Unknown),
            cache: Cache::default(),
            runner: Runner::new(tracee),
            from: None,
            returned: None,
            patience: 0,
            newborn: None,
        }
    }

    /// For one that `clone` has just put on a stack of its own.
    pub fn run_from_birth(mut self) -> ControlFlow<Stop> {
        self.shadow = Shadow::new(Base::Thread);
        self.newborn = Some(self.cpu.registers());
        self.patience = STOPS_AFTER_BIRTH;
        self.run()
    }

    /// Afterwards the thread runs, or its next event has been put back.
    pub fn run(mut self) -> ControlFlow<Stop> {
        while let Some(site) = self.arrive()? {
            let address = self.context.coverage.sites[site].span.address;
            let is_due = self.context.coverage.is_due(address);
            if is_due || self.from.is_some() || self.patience > 0 {
                self.visit(site)?;
            }
            self.context.coverage.update(address);
            if !is_due && self.patience == 0 {
                break;
            }
            self.patience = self.patience.saturating_sub(1);
            match self.advance(site)? {
                Arrival::There => {}
                Arrival::NotStarted => break,
                Arrival::Lost => return Continue(()),
            }
        }
        self.space
            .catch_up(self.cpu.0.rip, &self.context.coverage.files);
        self.runner.release(&self.cpu);
        Continue(())
    }

    /// Brings the shadow stack up to the thread's state. Returns its site, unless it must run free from there.
    fn arrive(&mut self) -> ControlFlow<Stop, Option<usize>> {
        let Context {
            coverage, guide, ..
        } = &mut *self.context;
        let (now, view) = (self.cpu.registers(), view!(self));
        let is_restorer = |listed: &u64| {
            let text = coverage.files.text(*listed);
            coverage.restorers.contains(listed)
                || text.is_some_and(|text| instruction::is_sigreturn(text.from(*listed)))
        };
        let listed = self.space.watched(now.pc);
        let mut site = None;
        if let Some(listed) = listed.filter(|listed| !is_restorer(listed)) {
            let previous = self.from.map(|(from, _)| from);
            site = asked(coverage.meet(listed, previous, view, *guide))?;
        }
        if let Some((from, next)) = self.from {
            coverage.sites[from].has_branched |= now.pc != next;
            // The call that a `longjmp` goes back to may have returned unseen.
            if let Some(site) = site
                && coverage.steps[from].kind == Kind::IndirectJump
                && view.follows_call(now.pc, &coverage.files)
            {
                coverage.sites[site].resumed_with = now.sp();
            }
            let innermost = self.shadow.calls().last().copied();
            let branch = Branch {
                from,
                to: site,
                next,
                now: &now,
            };
            if branch.follow(&mut coverage.sites, &mut self.shadow, view, *guide) {
                let top = view.number(now.sp(), 8).unwrap_or(0);
                self.shadow.start(view.is_code(top).then_some(top), &now);
            }
            if let Some(call) = innermost.filter(|call| call.pc() != now.pc && call.sp() < now.sp())
                && coverage.sites[from].escapes
            {
                coverage.end_suspect(view.listed(call.pc()), call.sp());
            }
            if self.space.mapping(now.pc).is_none() && coverage.sites[from].interest.is_watched {
                guide.pass_over();
            }
            if now.pc != next
                || self
                    .newborn
                    .as_ref()
                    .is_some_and(|first| first.slots != now.slots)
            {
                self.newborn = None;
            }
        }
        let Some(listed) = listed else {
            return Continue(None);
        };
        if site.is_none() {
            coverage.retire(listed);
        }
        self.returned = coverage.end_suspect(listed, now.sp());
        if let Some(call) = &self.returned {
            guide.leave(Some(call), Exit::Return, &now, view);
        }
        Continue(site)
    }

    /// Has a site judged, with whatever can be found out about its caller.
    fn visit(&mut self, site: usize) -> ControlFlow<Stop> {
        let (now, coverage) = (self.cpu.registers(), &self.context.coverage);
        if !coverage.sites[site].interest.is_watched {
            self.patience = 0;
            return Continue(());
        }
        self.shadow.drop_local_calls(&now);
        let mut assumed = None;
        if self.shadow.calls().is_empty() && self.shadow.base() == Base::Unknown {
            // Such a call may have changed registers that it should have kept.
            let mut before = now.clone();
            if let Some(call) = self.returned {
                before.slots[slot::SAVED].copy_from_slice(&call.0[slot::SAVED]);
            }
            let recovery = Recovery {
                site,
                now: &before,
                view: view!(self),
                coverage,
            };
            // An exception lands where no branch of the function leads.
            let has_landed = self.from.is_some_and(|(from, _)| {
                coverage.steps[from].kind == Kind::IndirectJump && coverage.sites[from].escapes
            });
            let truth = if has_landed { None } else { recovery.truth() };
            match truth {
                Some(truth) => truth.give_to(&mut self.shadow),
                None => assumed = recovery.by_own_row(),
            }
        }
        self.judge(site, &now)?;
        if let Some(truth) = assumed {
            truth.give_to(&mut self.shadow);
            self.context.coverage.steps[site].is_tried = true;
        }
        Continue(())
    }

    pub fn judge(&mut self, site: usize, now: &Registers) -> ControlFlow<Stop> {
        let (coverage, view) = (&mut self.context.coverage, view!(self));
        let moment = Moment {
            site,
            registers: now,
            space: view,
            shadow: &self.shadow,
            is_newborn: self.newborn.is_some(),
        };
        let wrong = asked(self.context.guide.see(&moment))?;
        let step = &mut coverage.steps[site];
        if wrong != 0 && (step.visits < step.visits_max || wrong & !step.wrong != 0) {
            self.patience = STOPS_AFTER_WRONG;
        }
        step.wrong |= wrong;
        if self.newborn.is_none() {
            step.visits = step.visits.saturating_add(1);
        }
        let Some((call, frame)) = self.shadow.innermost() else {
            let is_judged = self.shadow.base() != Base::Unknown && self.newborn.is_none();
            step.is_tried |= is_judged && step.row.is_some();
            return Continue(());
        };
        step.is_tried |= step.row.is_some();
        let depth = Depth::Always(call.sp().wrapping_sub(now.sp()));
        if step.depth == Depth::Unknown {
            step.depth = depth;
            coverage.sites[site].measure(now, &self.shadow);
        } else if step.depth != depth {
            step.depth = Depth::Varies;
        }
        if wrong != 0
            && matches!(frame.link, Link::Called | Link::Local)
            && let Some(return_address) = self.space.watched(call.pc())
            && self.may_return_to(return_address)
        {
            let coverage = &mut self.context.coverage;
            coverage.suspect(return_address, *call, frame);
            self.space.catch_up(call.pc(), &coverage.files);
        }
        Continue(())
    }

    /// Whether an instruction is known to be at a return address, or would be given a breakpoint as one.
    fn may_return_to(&self, address: u64) -> bool {
        let Context {
            coverage, guide, ..
        } = &*self.context;
        let is_wanted = coverage
            .files
            .text(address)
            .is_some_and(|text| text.is_wanted(address));
        let is_inside = guide.function(address - 1).contains(address);
        // The frontier has passed judgement on every call that was met.
        let was_met = (2..=7).any(|len| {
            let call = coverage
                .site_at(address - len)
                .map(|site| &coverage.sites[site]);
            call.is_some_and(|call| call.span.end() == address && call.interest.is_watched)
        });
        is_wanted
            || coverage.site_at(address).is_some()
            || !was_met && is_inside && coverage.is_plausible(address)
    }
}
