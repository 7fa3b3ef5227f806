//! Calls: what the callee does, where its exception lands, and whether it comes back.

use super::{Cursor, Trust, Walk};
use crate::code::instruction::{LINK, SP, Target};
use crate::frames::Arch;
use crate::frames::scan::state::State;
use crate::frames::scan::summary::{Returns, Summary};
use crate::frames::scan::survey::Standing;
use crate::frames::scan::value::Value;

/// How many of the constants that were loaded last may be in a pool that follows a call.
const LITERALS_MAX: usize = 256;

impl Walk<'_, '_> {
    pub(super) fn call(
        &mut self,
        cursor: Cursor,
        target: Target,
        state: &mut State,
    ) -> Option<u32> {
        let callee = match target {
            Target::Address(target) => self.direct_callee(cursor, target, state)?,
            Target::Register(register) | Target::ThumbRegister(register) => {
                let import = self.import_behind(state.get(register));
                import.map_or(Summary::UNKNOWN, Summary::of_import)
            }
        };
        state.call(&callee);
        self.listing[cursor.line].is_call = true;
        if !self.is_rule_judged_after(cursor.line, callee.returns) {
            self.assess_during_call(cursor, state);
        }
        self.throw(cursor, state);
        self.resume(cursor, callee.returns, state)
    }

    /// Whether the instruction after a call shows all that is wrong while the callee runs, because it has the same rows.
    fn is_rule_judged_after(&mut self, call: u32, returns: Returns) -> bool {
        let mut descriptions = self.listing.region(call).descriptions.iter();
        if returns == Returns::Never || descriptions.any(|one| one.holds_only_at_calls) {
            return false;
        }
        let next = self.listing.next(call);
        next.is_some_and(|next| self.listing[next].rules == self.listing[call].rules)
    }

    /// What a call does, or `None` if it only pushes an address and the path has been led on.
    fn direct_callee(&mut self, cursor: Cursor, target: u64, state: &mut State) -> Option<Summary> {
        let address = state.arch.code_address(target);
        let image = self.survey.image;
        if image.code(address).is_empty() {
            let import = image.import(address);
            // A weak function that is missing is at zero.
            self.is_implausible |= address != 0 && import.is_none();
            return Some(import.map_or(Summary::UNKNOWN, Summary::of_import));
        }
        let region = self.listing.region(cursor.line);
        let next = self.listing.following(cursor.line);
        let is_inside = region.span.contains(address) && address != region.span.address;
        let is_local = is_inside && (region.is_covered() || target == next);
        let mut standing = self.standing;
        if is_local || cursor.is_tentative && !self.survey.is_function(target) {
            standing = Standing::Guessed;
        }
        let mut summary = None;
        if !(is_local && target == next) {
            summary = self.survey.summary(target, standing);
        }
        if summary.is_some() || !is_local {
            self.calls.push((target, self.reliance(cursor.line, state)));
            return summary.or(Some(Summary::UNKNOWN));
        }
        let return_address = Value::constant(next as i64);
        if state.arch == Arch::X86_64 {
            state.set(SP, state.sp().plus(-8));
            state.store(state.sp(), return_address, 8);
        } else {
            state.set(LINK, return_address);
        }
        self.jump(cursor, target, state);
        None
    }

    /// Leads a call's exception to its landing pad.
    fn throw(&mut self, cursor: Cursor, state: &State) {
        let address = self.listing.span(cursor.line).end() - 1;
        let pads = &self.listing.region(cursor.line).landing_pads;
        let before = &pads[..pads.partition_point(|(calls, _)| calls.address <= address)];
        let Some(&(_, pad)) = before.last().filter(|(calls, _)| calls.contains(address)) else {
            return;
        };
        let thumb = self.listing.thumb_bit(cursor.line);
        let Some(line) = self.listing.line(pad | thumb) else {
            return;
        };
        let step = self.listing.steps(cursor.line).next();
        let arguments_len = step.map_or(0, |(_, step)| step.arguments_len);
        let mut popped;
        let mut landed = state;
        if arguments_len > 0 {
            popped = state.clone();
            popped.set(SP, state.sp().plus(arguments_len as i64));
            landed = &popped;
        }
        // A range may also hold calls that cannot throw, and that are made with another stack.
        if self.fits(cursor, line, landed) {
            self.arrive(cursor, line, landed);
        } else {
            self.doubt(cursor, line, landed, Trust::LastResort);
        }
    }

    /// Goes on after a call. A call leaves the frame as it was, so a table that changes there suggests that it never returns.
    fn resume(&mut self, cursor: Cursor, returns: Returns, state: &State) -> Option<u32> {
        let next = self.listing.next(cursor.line)?;
        let region = self.listing[cursor.line].rules.region;
        let mut first = next;
        while self.listing[first].instruction.is_padding
            && self.listing[first].rules.region == region
        {
            first = self.listing.next(first)?;
        }
        let is_covered = self.listing.region(cursor.line).is_covered();
        let is_literal = state.arch != Arch::X86_64
            && self
                .data
                .iter()
                .rev()
                .take(LITERALS_MAX)
                .any(|literal| literal.contains(self.listing.address(first)));
        // Without a table, only the start of another function ends this one.
        let is_past_end = if is_covered || self.listing.region(first).is_covered() {
            self.listing[first].rules.region != region
        } else {
            self.survey.is_function(self.listing[first].pointer)
        };
        if is_past_end || is_literal {
            return None;
        }
        let fits = self.fits(cursor, first, state);
        match returns {
            Returns::Never if fits && is_covered && state.arch != Arch::Arm => {
                self.doubt(cursor, first, state, Trust::LastResort);
            }
            Returns::Never => {}
            _ if fits => return Some(next),
            Returns::Perhaps => self.doubt(cursor, next, state, Trust::Faint),
            Returns::Surely => {
                let is_same_frame = self.listing[first].rules == self.listing[cursor.line].rules;
                let trust = if is_same_frame {
                    Trust::Strong
                } else {
                    Trust::Likely
                };
                self.doubt(cursor, next, state, trust);
            }
        }
        None
    }
}
