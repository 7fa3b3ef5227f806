//! From the steps of a walk to verdicts, without those of paths that cannot run.

use super::Walk;
use super::verdicts::Suspicion;
use crate::cpu::Span;
use crate::frames::scan::coverage::Verdict;
use crate::frames::scan::graph::{Exit, Point, Prospects};
use crate::frames::scan::judge::Reliance;
use crate::frames::scan::mistake::Mistake;
use crate::frames::scan::summary::{Returns, Summary};

/// Random bytes seldom make so many ordinary instructions in a row.
const CONVINCING_LEN: usize = 8;

/// What one function's paths have shown.
pub struct Outcome {
    pub verdicts: Vec<(Span, Verdict)>,
    pub mistakes: Vec<Mistake>,
    /// The functions that it calls, with what it needs of each.
    pub calls: Vec<(u64, Reliance)>,
    pub summary: Summary,
    /// Whether it ends as a function that was called does.
    pub is_function: bool,
    /// Whether it is at least code.
    pub is_code: bool,
}

impl Walk<'_, '_> {
    pub(super) fn give_up(self) -> Outcome {
        let lines = 0..self.listing.lines.len() as u32;
        let reached = lines.filter(|line| self.listing[*line].is_reached);
        Outcome {
            verdicts: Vec::from_iter(
                reached.map(|line| (self.listing.span(line), Verdict::TooManyPaths)),
            ),
            mistakes: Vec::new(),
            calls: self.calls,
            summary: Summary::UNKNOWN,
            is_function: true,
            is_code: true,
        }
    }

    pub(super) fn conclude(mut self) -> Outcome {
        let mut mistakes = Vec::new();
        if !self.suspicions.is_empty() || self.nodes.iter().any(|node| node.is_tentative) {
            let prospects = self.graph.prospects(self.nodes.len());
            self.drop_unconfirmed(&prospects);
            for suspicion in std::mem::take(&mut self.suspicions) {
                mistakes.extend(self.try_suspicion(suspicion, &prospects));
            }
        }
        let mut verdicts = vec![Verdict::Unreached; self.listing.lines.len()];
        for (_, line, verdict) in &self.steps {
            verdicts[*line as usize] = verdicts[*line as usize].max(*verdict);
        }
        let lines = (0..)
            .zip(verdicts)
            .filter(|(_, verdict)| *verdict != Verdict::Unreached);
        let mut verdicts =
            Vec::from_iter(lines.map(|(line, verdict)| (self.listing.span(line), verdict)));

        let is_function = self.graph.has(Exit::Proper) && !self.graph.has(Exit::Unbalanced);
        let is_convincing = is_function || verdicts.len() >= CONVINCING_LEN;
        verdicts.extend(self.data.iter().map(|span| (*span, Verdict::Data)));
        self.calls.sort_unstable();
        self.calls.dedup();
        if self.summary.returns == Returns::Never {
            self.summary.destroyed = 0;
        }
        Outcome {
            verdicts,
            mistakes,
            calls: self.calls,
            summary: self.summary,
            is_function: is_function && !self.is_implausible,
            is_code: is_convincing && !self.is_implausible,
        }
    }

    fn point_of_step(&self, step: usize) -> Point {
        let (node, line, _) = self.steps[step];
        Point {
            node,
            pointer: self.listing[line].pointer,
        }
    }

    /// Forgets the tentative steps that do not lead to a proper return.
    fn drop_unconfirmed(&mut self, prospects: &Prospects) {
        for step in 0..self.steps.len() {
            let point = self.point_of_step(step);
            if self.nodes[point.node as usize].is_tentative
                && (!prospects.leads_to(point, Exit::Proper)
                    || prospects.leads_to(point, Exit::Unbalanced))
            {
                self.steps[step].2 = Verdict::Unreached;
            }
        }
    }

    /// Returns the mistake if its path can run and returns to the caller, or at least goes nowhere else.
    fn try_suspicion(&mut self, suspicion: Suspicion, prospects: &Prospects) -> Option<Mistake> {
        let point = self.point_of_step(suspicion.step);
        let leads_to = |exit| prospects.leads_to(point, exit);
        let verdict = &mut self.steps[suspicion.step].2;
        if *verdict == Verdict::Unreached {
            return None;
        }
        if leads_to(Exit::Proper) {
            return Some(suspicion.mistake);
        }
        if suspicion.mistake.row.is_outermost() {
            return None;
        }
        let switches = leads_to(Exit::Switch) && !leads_to(Exit::Unknown);
        if leads_to(Exit::Unbalanced) || switches && !suspicion.is_about_own_stack {
            *verdict = Verdict::LeavesElsewhere;
            return None;
        }
        Some(suspicion.mistake)
    }
}
