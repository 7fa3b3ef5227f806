//! Where a path goes after an instruction: straight on, to a label, or out of the function.

use super::{Cursor, Doubt, Trust, Walk};
use crate::code::instruction::{Control, LINK, SP, Target, Width};
use crate::frames::Arch;
use crate::frames::scan::conventions::Reliance;
use crate::frames::scan::graph::Exit;
use crate::frames::scan::judge::truth;
use crate::frames::scan::state::State;
use crate::frames::scan::summary::{Returns, Summary};
use crate::frames::scan::value::{Base, RETURN_ADDRESS, Value, members};
use crate::frames::slot;

/// What a state has where a function that it jumps to looks for its return address.
fn pending_return_address(state: &State) -> Value {
    match state.arch {
        Arch::X86_64 => state.load(state.sp(), Width::unsigned(8)),
        _ => state.get(LINK),
    }
}

/// Whether the frame has been taken down, as for a tail call.
pub fn is_as_at_entry(state: &State) -> bool {
    state.sp() == Value::entry(SP) && pending_return_address(state) == Value::entry(LINK)
}

impl Walk<'_, '_> {
    /// Returns the next instruction if the path goes straight on.
    pub(super) fn transfer(
        &mut self,
        cursor: Cursor,
        control: Control,
        state: &mut State,
    ) -> Option<u32> {
        match control {
            Control::Next => return self.fall_through(cursor, state),
            Control::Call(target) => return self.call(cursor, target, state),
            Control::SystemCall => {
                if state.call_kernel() {
                    return self.fall_through(cursor, state);
                }
            }
            Control::Jump(Target::Address(target)) => self.jump(cursor, target, state),
            Control::Jump(target) if self.is_linked_by_hand(cursor, state) => {
                return self.call(cursor, target, state);
            }
            Control::Jump(Target::Register(register)) => {
                self.jump_to_value(cursor, state.get(register), 0, state);
            }
            Control::Jump(Target::ThumbRegister(register)) => {
                self.jump_to_value(cursor, state.get(register), 1, state);
            }
            Control::Return(register) => self.leave(cursor, state.get(register), state),
            Control::Trap => {}
            Control::Invalid => self.exit(cursor, Exit::Unknown, Summary::UNKNOWN),
        }
        None
    }

    /// As by ARM's `mov lr, pc`.
    fn is_linked_by_hand(&self, cursor: Cursor, state: &State) -> bool {
        let next = self.listing.following(cursor.line);
        pending_return_address(state).as_constant() == Some(next as i64)
    }

    fn exit(&mut self, cursor: Cursor, exit: Exit, summary: Summary) {
        self.graph.exits.push((self.point(cursor), exit));
        self.summary.include(summary);
    }

    /// Ends a path that returns to the caller, by itself or through a function that does as `rest` says.
    fn exit_properly(&mut self, cursor: Cursor, state: &State, mut rest: Summary) {
        rest.kept &= !state.written;
        for slot in members(state.changed_saved()) {
            rest.destroyed |= !state.get(slot as u8).candidates() & 1 << slot;
        }
        self.exit(cursor, Exit::Proper, rest);
    }

    /// The next instruction, unless that is in another region.
    pub(super) fn fall_through(&mut self, cursor: Cursor, state: &State) -> Option<u32> {
        let pointer = self.listing.following(cursor.line);
        let region = self.listing.region(cursor.line);
        let is_inside = region.span.contains(state.arch.code_address(pointer));
        if is_inside && (region.is_covered() || !self.survey.is_called(pointer)) {
            return self.listing.next(cursor.line);
        }
        let Some(next) = self.listing.next(cursor.line) else {
            self.is_implausible = true;
            return None;
        };
        // A compiler ends a function without a return where it knows that no path goes on.
        let is_into_nothing = !self.listing.region(next).is_covered()
            && self.listing.region(cursor.line).is_covered()
            && self.listing[next].instruction.is_padding;
        if is_as_at_entry(state) || !is_into_nothing && !self.survey.is_function(pointer) {
            let exits = self.graph.exits.len();
            self.cross(cursor, next, state);
            self.run_ons += self.graph.exits.len() - exits;
        }
        None
    }

    pub(super) fn jump(&mut self, cursor: Cursor, target: u64, state: &State) {
        let address = state.arch.code_address(target);
        let region = self.listing.region(cursor.line);
        let (span, is_covered) = (region.span, region.is_covered());
        let is_other_function = !span.contains(address) || !is_covered;
        if is_other_function && is_as_at_entry(state) && self.survey.is_function(target) {
            return self.tail_call(cursor, target, state);
        }
        let Some(line) = self.listing.line(target) else {
            return self.jump_outside(cursor, address, state);
        };
        // The label of a branch that cannot be taken may be the end of its function, or of an empty part.
        let is_past_end = is_covered && self.listing[line].instruction.is_padding;
        if span.contains(address) {
            self.arrive(cursor, line, state);
        } else if self.listing.region(line).is_covered() {
            self.cross(cursor, line, state);
        } else if !is_past_end {
            if is_covered && is_as_at_entry(state) {
                self.survey.other_starts.push(target);
            }
            self.cross(cursor, line, state);
        }
    }

    /// Goes on in another region.
    fn cross(&mut self, mut cursor: Cursor, to: u32, state: &State) {
        let pointer = self.listing[to].pointer;
        if self.survey.is_function(pointer) {
            if is_as_at_entry(state) {
                return self.tail_call(cursor, pointer, state);
            }
            if state.sp().base() != Some(Base::Entry(SP)) {
                return self.exit(cursor, Exit::Unknown, Summary::UNKNOWN);
            }
            cursor.is_tentative = true;
            self.intruded.push((self.listing[to].rules.region, pointer));
        } else if self.listing.region(to).is_covered() {
            self.is_implausible |= !self.listing.region(cursor.line).is_covered();
        }
        self.arrive(cursor, to, state);
    }

    fn jump_outside(&mut self, cursor: Cursor, address: u64, state: &State) {
        let import = self.survey.image.import(address);
        self.is_implausible |= import.is_none();
        self.jump_blindly(cursor, import, state);
    }

    /// A jump to where the file does not say. With the frame taken down, it is a tail call.
    pub(super) fn jump_blindly(&mut self, cursor: Cursor, import: Option<&str>, state: &State) {
        if is_as_at_entry(state) {
            let callee = import.map_or(Summary::UNKNOWN, Summary::of_import);
            return self.exit_properly(cursor, state, callee);
        }
        let exit = match state.sp().base() {
            Some(Base::Entry(SP)) => match state.sp().distance_from(Value::entry(SP)) {
                Some(1..) => Exit::Unbalanced,
                _ if import.is_some() => Exit::Unbalanced,
                _ => Exit::Unknown,
            },
            Some(base) if base.is_uncertain() => Exit::Unknown,
            _ => Exit::Switch,
        };
        self.exit(cursor, exit, Summary::UNKNOWN);
    }

    fn tail_call(&mut self, cursor: Cursor, target: u64, state: &State) {
        let callee = self.survey.summary(target, self.standing);
        self.calls.push((target, Reliance::on_all()));
        self.exit_properly(cursor, state, callee.unwrap_or(Summary::UNKNOWN));
    }

    pub(super) fn doubt(&mut self, from: Cursor, to: u32, state: &State, trust: Trust) {
        self.doubts.push(Doubt {
            from,
            to,
            state: state.clone(),
            trust,
        });
    }

    /// A return, to this address.
    pub(super) fn leave(&mut self, cursor: Cursor, target: Value, state: &State) {
        if let Some(target) = target.as_constant() {
            return self.jump(cursor, state.arch.add(0, target), state);
        }
        let is_to_caller = target.candidates() & RETURN_ADDRESS != 0;
        let is_balanced = state.sp() == truth(state.arch, slot::SP);
        let exit = match state.sp().base() {
            _ if is_balanced && target.is_return_address() => {
                let returned = Summary {
                    returns: Returns::Surely,
                    ..Summary::ENDLESS
                };
                return self.exit_properly(cursor, state, returned);
            }
            // A retpoline returns to what it has put on the stack.
            _ if is_balanced && is_to_caller || is_as_at_entry(state) && !is_to_caller => {
                Exit::Unknown
            }
            Some(Base::Entry(SP)) => Exit::Unbalanced,
            Some(base) if base.is_uncertain() => Exit::Unknown,
            _ => Exit::Switch,
        };
        self.exit(cursor, exit, Summary::UNKNOWN);
    }
}
