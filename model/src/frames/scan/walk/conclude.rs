//! From the steps of a walk to verdicts, without those of paths that cannot run.

use super::Walk;
use super::verdicts::Suspicion;
use crate::cpu::Span;
use crate::frames::scan::conventions::Reliance;
use crate::frames::scan::coverage::Verdict;
use crate::frames::scan::graph::{Exit, Point, Prospects};
use crate::frames::scan::listing::HOME;
use crate::frames::scan::mistake::Mistake;
use crate::frames::scan::summary::{Returns, Summary};

/// Random bytes seldom make so many ordinary instructions in a row.
const CONVINCING_LEN: usize = 16;
/// The same, if they end with a proper return.
const FUNCTION_LEN_MIN: usize = 2;

/// What one function's paths have shown.
pub struct Outcome {
    pub verdicts: Vec<(Span, Verdict)>,
    pub mistakes: Vec<Mistake>,
    /// The mistakes on paths of which nothing shows that they can run, as a return would.
    pub dead_ends: Vec<Mistake>,
    /// The mistakes in code that never returns and that its table takes for a function, with its start.
    pub intrusions: Vec<(u64, Mistake)>,
    /// The functions that it calls, with what it needs of each.
    pub calls: Vec<(u64, Reliance)>,
    pub summary: Summary,
    /// Whether it ends with the stack as it got it, if only by a jump to somewhere unknown.
    pub is_proper: bool,
    /// Whether it ends as a function that was called does.
    pub is_function: bool,
    /// Whether it is at least code.
    pub is_code: bool,
}

impl Outcome {
    fn new(mut summary: Summary, mut calls: Vec<(u64, Reliance)>) -> Self {
        if summary.returns == Returns::Never {
            summary.destroyed = 0;
        }
        calls.sort_unstable();
        calls.dedup();
        Self {
            verdicts: Vec::new(),
            mistakes: Vec::new(),
            dead_ends: Vec::new(),
            intrusions: Vec::new(),
            calls,
            summary,
            is_proper: false,
            is_function: false,
            is_code: false,
        }
    }

    pub fn has_mistakes(&self) -> bool {
        !self.mistakes.is_empty() || !self.dead_ends.is_empty()
    }

    /// Takes back all that rests on its having been called, and leaves only that it is code.
    pub fn withdraw(&mut self, at_most: Verdict) {
        self.mistakes.clear();
        self.dead_ends.clear();
        self.intrusions.clear();
        for (_, verdict) in &mut self.verdicts {
            *verdict = at_most.min(*verdict);
        }
    }
}

impl Walk<'_, '_> {
    pub(super) fn give_up(self) -> Outcome {
        let lines = 0..self.listing.lines.len() as u32;
        let reached = lines.filter(|line| self.listing[*line].is_reached);
        let verdicts = reached.map(|line| (self.listing.span(line), Verdict::TooManyPaths));
        Outcome {
            verdicts: verdicts.collect(),
            is_function: true,
            is_code: true,
            ..Outcome::new(Summary::UNKNOWN, self.calls)
        }
    }

    pub(super) fn conclude(mut self) -> Outcome {
        let mut outcome = Outcome::new(self.summary, std::mem::take(&mut self.calls));
        let has_tentative = self.nodes.iter().any(|node| node.is_tentative);
        if !self.suspicions.is_empty() || has_tentative || self.graph.has(Exit::Unbalanced) {
            let prospects = self.graph.prospects(self.nodes.len());
            self.drop_unconfirmed(&prospects);
            for suspicion in std::mem::take(&mut self.suspicions) {
                self.weigh(suspicion, &prospects, &mut outcome);
            }
        }
        let mut verdicts = vec![Verdict::Unreached; self.listing.lines.len()];
        for (_, line, verdict) in &self.steps {
            verdicts[*line as usize] = verdicts[*line as usize].max(*verdict);
        }
        outcome.verdicts.reserve(verdicts.len() + self.data.len());
        let lines = (0..)
            .zip(verdicts)
            .filter(|(_, verdict)| *verdict != Verdict::Unreached);
        outcome
            .verdicts
            .extend(lines.map(|(line, verdict)| (self.listing.span(line), verdict)));
        outcome
            .verdicts
            .extend(self.data.iter().map(|span| (*span, Verdict::Data)));

        if !self.is_implausible {
            let is_proper = self.graph.has(Exit::Proper) && !self.graph.has(Exit::Unbalanced);
            let lines = self.listing.lines.iter();
            let len = lines
                .filter(|line| line.is_reached && !line.instruction.is_padding)
                .count();
            outcome.is_proper = is_proper;
            outcome.is_function = is_proper && self.summary.returns == Returns::Surely;
            // A few bytes that only run into the next function may be its signature, as under `-fsanitize=function`.
            let ends_by_itself = is_proper && self.graph.exits.len() > self.run_ons;
            outcome.is_code = len >= CONVINCING_LEN || ends_by_itself && len >= FUNCTION_LEN_MIN;
        }
        outcome
    }

    fn point_of_step(&self, step: usize) -> Point {
        let (node, line, _) = self.steps[step];
        Point {
            node,
            pointer: self.listing[line].pointer,
        }
    }

    /// Forgets the tentative steps that do not lead to a proper return. Code that can only end unbalanced was not
    /// entered by a call, so its rules are not right either.
    fn drop_unconfirmed(&mut self, prospects: &Prospects) {
        let was_called = self.graph.has(Exit::Proper);
        for step in 0..self.steps.len() {
            let point = self.point_of_step(step);
            let is_proper = prospects.leads_to(point, Exit::Proper);
            let is_unbalanced = prospects.leads_to(point, Exit::Unbalanced);
            let verdict = &mut self.steps[step].2;
            if self.nodes[point.node as usize].is_tentative && (!is_proper || is_unbalanced) {
                *verdict = Verdict::Unreached;
            } else if is_unbalanced && !was_called && *verdict == Verdict::Right {
                *verdict = Verdict::LeavesElsewhere;
            }
        }
    }

    /// Keeps a mistake if its path can run, and goes nowhere but back to the caller.
    fn weigh(&mut self, suspicion: Suspicion, prospects: &Prospects, outcome: &mut Outcome) {
        let point = self.point_of_step(suspicion.step);
        let leads_to = |exit| prospects.leads_to(point, exit);
        let (_, line, verdict) = &mut self.steps[suspicion.step];
        let region = self.listing[*line].rules.region;
        let has_strayed = self.may_have_strayed && region != HOME;
        let mistake = suspicion.mistake;
        if *verdict == Verdict::Unreached {
            let intruded = self.intruded.iter().find(|(other, _)| *other == region);
            if let Some((_, start)) = intruded.filter(|_| !leads_to(Exit::Unbalanced)) {
                outcome.intrusions.push((*start, mistake));
            }
            return;
        }
        if leads_to(Exit::Proper) && !has_strayed {
            return outcome.mistakes.push(mistake);
        }
        if mistake.row.is_outermost() {
            return;
        }
        *verdict = Verdict::LeavesElsewhere;
        // `longjmp` loads another context, and gcc saves no register for `.ARM.exidx` where it cannot return.
        let may_destroy = leads_to(Exit::Switch) || suspicion.holds_only_at_calls;
        let is_excused = may_destroy && mistake.discrepancies.iter().all(|one| one.is_destroyed());
        if suspicion.is_about_own_stack && !leads_to(Exit::Unbalanced) && !is_excused {
            outcome.dead_ends.push(mistake);
        }
    }
}
