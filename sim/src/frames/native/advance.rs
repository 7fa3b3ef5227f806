//! Gets a thread that is being followed from one site to the next.

use std::ops::ControlFlow::{self, Continue};
use std::rc::Rc;

use super::frontier::Position;
use super::instruction::{self, Kind};
use super::pursuit::{Context, Pursuit, Stop, asked, failed, view};
use super::stretch::Arrival;
use super::text::BREAKPOINT;
use super::view::View;
use crate::frames::Guide;

impl<G: Guide> Pursuit<'_, '_, G> {
    /// Gets the thread past a site, and past the instructions after it that change nothing for their row.
    pub fn advance(&mut self, site: usize) -> ControlFlow<Stop, Arrival> {
        let Context {
            coverage,
            frontier,
            guide,
            ..
        } = &mut *self.context;
        let (instruction, kind) = (coverage.steps[site].instruction, coverage.steps[site].kind);
        let (pc, view) = (self.cpu.0.rip, view!(self));
        let position = Position {
            site,
            cpu: &self.cpu,
            view,
        };
        let mut destination = None;
        if matches!(kind, Kind::IndirectJump | Kind::Call | Kind::Return) {
            destination = self.cpu.destination(&instruction, view);
        }
        let target = destination.and_then(|address| self.space.watched(address));
        if coverage.sites[site].interest.is_watched {
            frontier.extend(&position, coverage);
            if let Some(target) = target
                && kind != Kind::Return
                && instruction::target(&instruction).is_none()
            {
                frontier.branch(&position, target, coverage, *guide);
                if kind == Kind::IndirectJump && coverage.steps[site].function.contains(target) {
                    coverage.add_edge(site, target);
                }
            }
        }
        if kind == Kind::Call {
            self.patience = 0;
        }
        let after = self.cpu.after(&instruction, view);
        if after.is_none() && kind == Kind::Straight {
            return self.run_stretch(site);
        }
        let Some(after) = after else {
            // The CPU must run it, and nobody knows when or where the thread is seen next.
            coverage.retire(instruction.ip());
            if let (Some(address), Some(target)) = (destination, target) {
                coverage.update(target);
                self.space.catch_up(address, &coverage.files);
            }
            return Continue(Arrival::NotStarted);
        };
        coverage.update(instruction.ip());
        self.space.catch_up(pc, &coverage.files);
        self.from = Some((site, pc + instruction.len() as u64));
        self.cpu = after;
        Continue(Arrival::There)
    }

    /// Judges the instructions after a site for which nothing changes, and has the CPU run them in one go.
    fn run_stretch(&mut self, first: usize) -> ControlFlow<Stop, Arrival> {
        let (start, mut now) = (self.cpu.0.rip, self.cpu.registers());
        let mut last = first;
        let listed_end = loop {
            let Context {
                coverage, guide, ..
            } = &mut *self.context;
            let span = coverage.sites[last].span;
            now.pc += span.len;
            let has_room = self.space.watched(now.pc) == Some(span.end())
                && coverage
                    .files
                    .text(span.end())
                    .is_some_and(|text| text.can_arm(span.end()));
            if !has_room {
                // A trap of the program's own may be stepped over by its handler.
                let after_trap = span.end() + 1;
                if coverage.steps[last].function.contains(after_trap)
                    && coverage
                        .files
                        .text(span.end())
                        .is_some_and(|text| text.from(span.end())[0] == BREAKPOINT)
                    && coverage.is_plausible(after_trap)
                {
                    coverage.update(after_trap);
                }
                coverage.retire(coverage.sites[first].span.address);
                return Continue(Arrival::NotStarted);
            }
            if !coverage.steps[last].is_quiet || self.newborn.is_some() {
                break span.end();
            }
            let Some(next) = asked(coverage.meet(span.end(), Some(last), view!(self), *guide))?
            else {
                break span.end();
            };
            let (before, step) = (&coverage.steps[last], &coverage.steps[next]);
            let is_alike = step.kind == Kind::Straight
                && step.function.address == before.function.address
                && step.row.as_ref().map(Rc::as_ptr) == before.row.as_ref().map(Rc::as_ptr)
                && coverage.sites[next].interest.is_watched;
            let has_breakpoint = coverage
                .files
                .text(span.end())
                .is_some_and(|text| text.is_wanted(span.end()));
            if !is_alike || has_breakpoint {
                break span.end();
            }
            self.judge(next, &now)?;
            last = next;
        };
        let Context {
            debugger, coverage, ..
        } = &mut *self.context;
        let end = now.pc;
        self.space.catch_up(start, &coverage.files);
        self.space.set(start, Some(false), &mut coverage.files);
        self.space.set(end, Some(true), &mut coverage.files);
        let arrival = failed(self.runner.run_to(end, &mut self.cpu, debugger))?;
        if arrival == Arrival::Lost {
            // It may go on later, or have a signal at each instruction.
            coverage.update(listed_end);
            if coverage.steps[last].is_quiet {
                coverage.add_edge(last, listed_end);
            }
        }
        self.space.set(start, None, &mut coverage.files);
        self.space.set(end, None, &mut coverage.files);
        self.cache.clear();
        self.from = Some((last, end));
        Continue(arrival)
    }
}
