//! The instructions that have run, and what the branches between them do to the call stack.

use understudy_model::cpu::Span;
use understudy_model::frames::flow::Flow;
use understudy_model::frames::phase::{self, Height};
use understudy_model::frames::shadow::{Landing, Link, Move, Shadow};
use understudy_model::frames::{Memory, Phase, Registers, slot};

use super::{Exit, Interest, Process, Witness};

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
    pub(super) interest: Interest,
    /// The stack pointer with which a call last returned to it, or 0.
    pub(super) resumed_with: u64,
    /// Whether a call has led to it.
    pub(super) was_called: bool,
    height: Height,
}

impl Site {
    pub(super) fn new(span: Span, thumb: bool, flow: Flow) -> Self {
        Self {
            span,
            thumb,
            flow,
            escapes: false,
            has_branched: false,
            interest: Interest::default(),
            resumed_with: 0,
            was_called: false,
            height: Height::default(),
        }
    }

    /// Notes how much of a frame there is before it.
    pub(super) fn measure(&mut self, registers: &Registers, shadow: &Shadow) {
        let Some(call) = shadow.calls().last() else {
            return;
        };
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
        self.height = Height {
            len,
            has_pointer: fp != callers_fp && (sp..call.sp()).contains(&fp),
        };
    }
}

/// Where a function that is about to start would return to.
pub(super) fn return_address(registers: &Registers, memory: &impl Memory) -> Option<u64> {
    registers.lr().or_else(|| memory.number(registers.sp(), 8))
}

/// An instruction that has just run, and the state in which it has left the CPU.
pub(super) struct Branch<'a> {
    pub from: usize,
    /// There is none for code that has not been met.
    pub to: Option<usize>,
    /// The return address that it would save.
    pub next: u64,
    pub now: &'a Registers,
}

impl Branch<'_> {
    /// Lets the shadow stack follow it. Returns whether a function starts there at the bottom of a stack.
    #[inline]
    pub fn follow(
        &self,
        sites: &mut [Site],
        shadow: &mut Shadow,
        space: &impl Process,
        witness: &mut impl Witness,
    ) -> bool {
        let (now, branch) = (self.now, &sites[self.from]);
        let mut landing = Landing::default();
        if let Some(target) = self.to.map(|to| &sites[to]) {
            landing.starts_function = target.interest.starts_function;
            landing.is_local = target.interest.function == branch.interest.function;
            landing.resumed_with = target.resumed_with;
        }
        if landing.starts_function && now.lr().is_none() && branch.flow != Flow::Call {
            landing.top_of_stack = space.number(now.sp(), 8);
        }
        let mut left = None;
        if matches!(branch.flow, Flow::Return | Flow::Indirect) {
            left = shadow.innermost().map(|(call, frame)| (*call, frame.link));
        }
        let call = left.as_ref().map(|(call, _)| call);
        let flow = branch.flow;
        let is_new_stack = match shadow.follow(flow, self.next, now, landing) {
            Move::Stayed => false,
            Move::Called => {
                if let Some(to) = self.to {
                    sites[to].was_called = true;
                }
                false
            }
            Move::Restarted => true,
            // A jump to the return address with a higher sp is an exception that lands there.
            Move::Returned
                if flow == Flow::Indirect && call.is_some_and(|call| call.sp() != now.sp()) =>
            {
                sites[self.from].escapes = true;
                witness.leave(call, Exit::Escape, now, space);
                false
            }
            Move::Returned => {
                if let Some(to) = self.to {
                    sites[to].resumed_with = now.sp();
                }
                witness.leave(call, Exit::Return, now, space);
                matches!(left, Some((_, Link::Planted)))
            }
            Move::Escaped => {
                sites[self.from].escapes = true;
                witness.leave(call, Exit::Escape, now, space);
                shadow.calls().is_empty()
            }
        };
        is_new_stack && landing.starts_function
    }
}

pub(super) fn phases(sites: &[Site]) -> Vec<Phase> {
    let mut order = Vec::from_iter(0..sites.len());
    order.sort_by_key(|number| sites[*number].span.address);
    let runs_into = |first: &usize, second: &usize| {
        let (first, second) = (&sites[*first], &sites[*second]);
        !first.has_branched
            && first.span.end() == second.span.address
            && !second.interest.starts_function
    };
    let mut phases = vec![Phase::Body; sites.len()];
    for stretch in order.chunk_by(runs_into) {
        let heights = Vec::from_iter(stretch.iter().map(|number| sites[*number].height));
        let returns = stretch
            .last()
            .is_some_and(|last| sites[*last].flow == Flow::Return);
        for (number, phase) in stretch.iter().zip(phase::of_stretch(&heights, returns)) {
            phases[*number] = phase;
        }
    }
    phases
}
