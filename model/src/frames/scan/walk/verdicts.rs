//! Judges each instruction that a path comes to, by each table.

use super::{Cursor, Walk};
use crate::frames::row::{Cfa, Place, Row};
use crate::frames::scan::conventions::Reliance;
use crate::frames::scan::coverage::Verdict;
use crate::frames::scan::image::{Description, Exemption};
use crate::frames::scan::judge::Judge;
use crate::frames::scan::listing::Rules;
use crate::frames::scan::mistake::{Discrepancy, Mistake};
use crate::frames::scan::state::{State, WORDS};
use crate::frames::scan::survey::Standing;
use crate::frames::scan::value::{RETURN_ADDRESS, SAVED, STACK, Slots, members};
use crate::frames::slot;

/// What the tables make of one state.
#[derive(Clone, Copy)]
pub struct Assessment {
    /// The verdict, apart from what is wrong.
    verdict: Verdict,
    wrong: Slots,
    /// The rows under which all is right, as long as none of what is watched is written.
    holds_under: Option<Rules>,
    watched: u64,
}

impl Assessment {
    pub const NONE: Self = Self {
        verdict: Verdict::Unreached,
        wrong: 0,
        holds_under: None,
        watched: 0,
    };

    /// Whether it is that of a later state too, which saves judging most instructions.
    pub fn holds(&self, rules: Rules, state: &State) -> bool {
        self.holds_under == Some(rules) && state.written & self.watched == 0
    }
}

/// A mistake on a path that may turn out to be impossible.
pub struct Suspicion {
    /// A position among the steps.
    pub step: usize,
    pub mistake: Mistake,
    /// Whether the rule seems to be about the caller's frame, and not about one that the code is about to switch to.
    pub is_about_own_stack: bool,
    /// Whether its table is only for exceptions.
    pub holds_only_at_calls: bool,
}

/// What a row reads, as in [`State::written`].
fn read_by(row: &Row) -> u64 {
    let Cfa::Offset(base, _) = row.cfa else {
        return u64::MAX;
    };
    let mut in_place = u64::from(SAVED | RETURN_ADDRESS);
    for (slot, place) in &row.places {
        if !matches!(place, Place::Saved(_)) {
            return u64::MAX;
        }
        in_place &= !(1 << slot);
    }
    in_place | 1 << base | 1 << slot::SP | WORDS
}

impl Walk<'_, '_> {
    /// The rows that hold at an instruction, each with the callee-saved registers that it must describe.
    fn rows(&self, line: u32) -> impl Iterator<Item = (&Description, &std::rc::Rc<Row>, Slots)> {
        let is_call = self.listing[line].is_call;
        let keeps_registers = !self.listing.region(line).keeps_no_registers;
        let steps = self.listing.steps(line);
        let steps =
            steps.filter(move |(description, _)| is_call || !description.holds_only_at_calls);
        steps.map(move |(description, step)| {
            let registers = if keeps_registers {
                description.registers
            } else {
                0
            };
            (description, &step.row, registers)
        })
    }

    pub(super) fn assessment(&self, line: u32, state: &State) -> Assessment {
        let region = self.listing.region(line);
        let mut assessment = Assessment::NONE;
        for (_, row, registers) in self.rows(line) {
            if row.is_outermost() {
                assessment.verdict = assessment.verdict.max(Verdict::Outermost);
                assessment.wrong |= RETURN_ADDRESS;
                continue;
            }
            let judgement = Judge::new(state, row, self.listing.address(line)).judge(registers);
            let verdict = match judgement.undecided {
                0 => Verdict::Right,
                STACK => Verdict::FrameLost,
                _ => Verdict::ValueLost,
            };
            assessment.verdict = assessment.verdict.max(verdict);
            assessment.wrong |= judgement.wrong;
            assessment.watched |= read_by(row);
        }
        let mut descriptions = region.descriptions.iter();
        // An expression may read the pc.
        let is_lasting =
            assessment.watched != u64::MAX && !descriptions.any(|one| one.holds_only_at_calls);
        if is_lasting && assessment.wrong == 0 && assessment.verdict <= Verdict::Right {
            assessment.holds_under = Some(self.listing[line].rules);
        }
        if assessment.verdict == Verdict::Unreached {
            assessment.verdict = match region.exemption {
                Some(Exemption::Damaged) => Verdict::Damaged,
                Some(Exemption::SignalFrame) => Verdict::SignalFrame,
                None if !region.descriptions.is_empty() => Verdict::BetweenCalls,
                None if self.standing == Standing::StartUp => Verdict::StartUp,
                None => Verdict::Uncovered,
            };
        }
        assessment
    }

    /// Whether the tables are as right at `to`, in this state, as they are where the path comes from.
    pub(super) fn fits(&mut self, from: Cursor, to: u32, state: &State) -> bool {
        from.assessment.holds(self.listing[to].rules, state)
            || self.assessment(to, state).wrong & !from.assessment.wrong == 0
    }

    /// Judges the instruction that a path has come to.
    pub(super) fn assess(&mut self, cursor: &mut Cursor, state: &mut State) {
        if !cursor
            .assessment
            .holds(self.listing[cursor.line].rules, state)
        {
            cursor.assessment = self.assessment(cursor.line, state);
        }
        self.summary.kept &= !state.written;
        state.written = 0;
        if cursor.assessment.wrong != 0 {
            let suspicions = self.suspect(*cursor, state, self.steps.len());
            self.suspicions.extend(suspicions);
        }
        self.listing[cursor.line].is_reached |= !cursor.is_tentative;
        self.steps
            .push((cursor.node, cursor.line, cursor.assessment.verdict));
    }

    /// An unwinder that comes from a callee uses the call's rows, although the call has destroyed registers since.
    pub(super) fn assess_during_call(&mut self, cursor: Cursor, state: &State) {
        if cursor
            .assessment
            .holds(self.listing[cursor.line].rules, state)
        {
            return;
        }
        let during = self.assessment(cursor.line, state);
        let step = self.steps.len() - 1;
        self.steps[step].2 = during.verdict.max(cursor.assessment.verdict);
        if during.wrong & !cursor.assessment.wrong != 0 {
            let suspicions = self.suspect(cursor, state, step);
            self.suspicions.extend(suspicions);
        }
    }

    fn suspect(&self, cursor: Cursor, state: &State, step: usize) -> Vec<Suspicion> {
        let mut suspicions = Vec::new();
        for (description, row, registers) in self.rows(cursor.line) {
            let judge = Judge::new(state, row, self.listing.address(cursor.line));
            let wrong = if row.is_outermost() {
                RETURN_ADDRESS
            } else {
                judge.judge(registers).wrong
            };
            let slots = members(wrong);
            let mistake = Mistake {
                pointer: self.listing[cursor.line].pointer,
                table: description.table,
                row: row.clone(),
                discrepancies: slots.map(|slot| Discrepancy::new(&judge, slot)).collect(),
                is_during_call: step < self.steps.len(),
                entry: self.entry,
                branch: self.nodes[cursor.node as usize].origin,
            };
            if wrong != 0 {
                suspicions.push(Suspicion {
                    step,
                    mistake,
                    is_about_own_stack: judge.is_about_own_stack(),
                    holds_only_at_calls: description.holds_only_at_calls,
                });
            }
        }
        suspicions
    }

    /// Which registers the call at an instruction needs to be given back.
    pub(super) fn reliance(&self, line: u32, state: &State) -> Reliance {
        let mut rows = self
            .rows(line)
            .filter(|(_, _, registers)| registers.count_ones() > 1);
        match rows.next() {
            Some((_, row, _)) => Reliance::of_row(row),
            None => Reliance::of_state(state),
        }
    }
}
