//! Finds the caller of a thread that has run free.
//!
//! A branch changes nothing but the pc. So the row of a branch that has been found right gives the truth at its
//! target, without a word from the row that is to be judged there.

use understudy_model::frames::row::Place;
use understudy_model::frames::shadow::{Base, Call, Frame, Link, SAVED_SLOTS, Shadow, Stack};
use understudy_model::frames::{Memory, Registers, oracle, slot};

use super::coverage::{Coverage, Depth, Step};
use super::instruction::Kind;
use super::view::View;
use crate::frames::Process;

const PC_AND_SP: u32 = 1 << slot::LINK | 1 << slot::SP;

#[derive(Clone, Copy)]
pub enum Truth {
    Caller(Call, Frame),
    /// Nothing has called the function.
    Bottom,
}

impl Truth {
    fn is_call(&self) -> bool {
        matches!(self, Self::Caller(_, frame) if frame.link == Link::Called)
    }

    pub fn give_to(self, shadow: &mut Shadow) {
        match self {
            Self::Caller(call, frame) => shadow.push(call, frame),
            Self::Bottom => {
                shadow.replace(Stack::new(Base::Uncalled));
            }
        }
    }
}

/// A thread before an instruction.
pub struct Recovery<'a> {
    pub site: usize,
    pub now: &'a Registers,
    pub view: &'a View<'a>,
    pub coverage: &'a Coverage,
}

impl Recovery<'_> {
    fn step(&self) -> &Step {
        &self.coverage.steps[self.site]
    }

    /// The truth by the branches that lead here, or by the start of a function.
    pub fn truth(&self) -> Option<Truth> {
        let site = &self.coverage.sites[self.site];
        let sources = self.coverage.sources(site.span.address);
        let mut candidates = sources.iter().filter_map(|source| self.by_source(*source));
        if let Some(first) = candidates.next() {
            // Nobody knows which of them was taken, so one that agrees is enough.
            let mut all = [first]
                .into_iter()
                .chain(candidates)
                .chain(self.as_called());
            return all.find(|truth| self.agrees(truth)).or(Some(first));
        }
        if site.interest.starts_function {
            return self
                .at_entry()
                .or(sources.is_empty().then_some(Truth::Bottom));
        }
        // A function whose first row already has a frame, and leads nowhere, has been called all the same.
        self.as_called().filter(|_| self.by_own_row().is_none())
    }

    /// The truth at the start of a function, if the top of the stack is the return address of a call.
    fn as_called(&self) -> Option<Truth> {
        let step = self.step();
        if step.function.address != step.instruction.ip() {
            return None;
        }
        self.at_entry().filter(Truth::is_call)
    }

    /// What the instruction's own row says, if that is a caller. It cannot judge that row, but can the next ones.
    pub fn by_own_row(&self) -> Option<Truth> {
        let step = self.step();
        if step.wrong & PC_AND_SP != 0 {
            return None;
        }
        self.by_row(step).filter(Truth::is_call)
    }

    fn agrees(&self, truth: &Truth) -> bool {
        let Some(row) = &self.step().row else {
            return true;
        };
        let claimed = row.apply(self.now, self.view);
        match truth {
            Truth::Caller(call, frame) => oracle::wrong_slots(call, &claimed) & !frame.unknown == 0,
            Truth::Bottom => oracle::wrong_slots_at_bottom(&claimed) == 0,
        }
    }

    fn by_source(&self, source: usize) -> Option<Truth> {
        let step = &self.coverage.steps[source];
        // A return leaves its address just below sp.
        let below = self.view.number(self.now.sp().wrapping_sub(8), 8);
        if step.kind == Kind::Call && below != Some(self.now.pc) {
            return None;
        }
        let truth = if step.is_tried && step.wrong & PC_AND_SP == 0 {
            self.by_row(step)?
        } else {
            self.by_depth(step.depth)?
        };
        let Truth::Caller(call, _) = truth else {
            return Some(truth);
        };
        // Where a table has been wrong, the call itself is kept.
        if step.wrong != 0
            && let Some((kept, frame)) = self
                .coverage
                .suspect_call(self.view.listed(call.pc()), call.sp())
        {
            return Some(Truth::Caller(kept, frame));
        }
        Some(truth)
    }

    fn by_row(&self, step: &Step) -> Option<Truth> {
        let row = step.row.as_ref()?;
        let recovered = row.apply(self.now, self.view);
        let has_had_caller = step.depth != Depth::Unknown;
        if recovered.is_outermost() || recovered.get(slot::LINK) == Some(0) && !has_had_caller {
            return Some(Truth::Bottom);
        }
        let mut unknown = step.wrong | recovered.unreadable | recovered.undefined;
        // After an epilogue, a row may still name slots that have been popped. On another path they hold anything.
        for (slot, place) in &row.places {
            if let Place::Saved(offset) = place
                && recovered.call.sp().wrapping_add_signed(*offset) < self.now.sp()
                && slot::SAVED.contains(slot)
                && recovered.call.0[*slot] != self.now.slots[*slot]
            {
                unknown |= 1 << slot;
            }
        }
        if unknown & PC_AND_SP != 0 {
            return None;
        }
        self.caller(recovered.call, unknown)
    }

    fn by_depth(&self, depth: Depth) -> Option<Truth> {
        let Depth::Always(depth) = depth else {
            return None;
        };
        let call = self.call_above(depth)?;
        if !self.view.follows_call(call.pc(), &self.coverage.files) {
            return None;
        }
        self.caller(call, SAVED_SLOTS)
    }

    fn at_entry(&self) -> Option<Truth> {
        self.caller(self.call_above(8)?, 0)
    }

    /// The call whose sp is this far above the thread's, with the saved registers as they are now.
    fn call_above(&self, depth: u64) -> Option<Call> {
        let mut call = Call::at(self.now);
        call.0[slot::SP] = self.now.sp().wrapping_add(depth);
        call.0[slot::LINK] = self.view.number(call.sp().wrapping_sub(8), 8)?;
        Some(call)
    }

    fn caller(&self, call: Call, unknown: u32) -> Option<Truth> {
        if !self.view.is_code(call.pc()) {
            return None;
        }
        let is_called = self.view.follows_call(call.pc(), &self.coverage.files)
            || self
                .coverage
                .restorers
                .contains(&self.view.listed(call.pc()));
        let frame = if is_called {
            Frame {
                link: Link::Called,
                unknown,
            }
        } else {
            Frame {
                link: Link::Planted,
                unknown: SAVED_SLOTS,
            }
        };
        Some(Truth::Caller(call, frame))
    }
}
