//! Where a path goes after an instruction: jumps, calls, landing pads and returns.

use super::{Cursor, Dispatch, Doubt, Head, Walk};
use crate::frames::Arch;
use crate::frames::scan::conventions::Reliance;
use crate::frames::scan::graph::Exit;
use crate::frames::scan::instruction::{Control, LINK, SP, Target, Width};
use crate::frames::scan::judge::truth;
use crate::frames::scan::jump_table::JumpTable;
use crate::frames::scan::state::State;
use crate::frames::scan::summary::{Returns, Summary};
use crate::frames::scan::survey::Standing;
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
fn is_as_at_entry(state: &State) -> bool {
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
            self.cross(cursor, next, state);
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
    fn jump_blindly(&mut self, cursor: Cursor, import: Option<&str>, state: &State) {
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

    /// The name of the function in another file that a value points to.
    fn import_behind(&self, value: Value) -> Option<&'_ str> {
        match value {
            Value::Element(slot) if slot.count == 1 && slot.is_plain() => {
                self.survey.image.import(slot.table.into())
            }
            _ => None,
        }
    }

    fn jump_to_value(&mut self, cursor: Cursor, value: Value, thumb: u64, state: &State) {
        if value.base().is_some() && value.candidates() == RETURN_ADDRESS {
            return self.leave(cursor, value, state);
        }
        if let Some(target) = value.as_constant() {
            return self.jump(cursor, state.arch.add(0, target) | thumb, state);
        }
        let import = self.import_behind(value).map(str::to_owned);
        if import.is_none() && matches!(value, Value::Element(_) | Value::Indexed { .. }) {
            let table = self.table_of(cursor.line, value, thumb);
            if !self.dispatches[table as usize].table.targets.is_empty() {
                return self.enter(cursor, Head::Table(table), state);
            }
        }
        if import.is_none()
            && !is_as_at_entry(state)
            && self.listing.region(cursor.line).is_covered()
        {
            let table = self.labels(cursor.line);
            self.enter(cursor, Head::Table(table), state);
        }
        self.jump_blindly(cursor, import.as_deref(), state);
    }

    fn table_of(&mut self, line: u32, value: Value, thumb: u64) -> u32 {
        if let Some(known) = self.dispatch_by_value.get(&value) {
            return *known;
        }
        let image = self.survey.image;
        let table = self
            .table_reader
            .read(image, self.listing, line, value, thumb);
        self.add_table(line, value, table)
    }

    fn labels(&mut self, line: u32) -> u32 {
        let span = self.listing.region(line).span;
        let key = Value::constant(span.address as i64);
        if let Some(known) = self.dispatch_by_value.get(&key) {
            return *known;
        }
        let (image, pointers) = (self.survey.image, &self.survey.landmarks.pointers);
        let table = self
            .table_reader
            .labels(image, self.listing, line, pointers);
        self.add_table(line, key, table)
    }

    fn add_table(&mut self, line: u32, key: Value, table: JumpTable) -> u32 {
        self.data.extend(table.data);
        let position = self.dispatches.len() as u32;
        self.dispatches.push(Dispatch {
            table,
            line,
            node: None,
        });
        self.dispatch_by_value.insert(key, position);
        position
    }

    /// Leads the state of a table's node to each of its cases.
    pub(super) fn dispatch(&mut self, mut cursor: Cursor, table: u32, state: &State) {
        let dispatch = &self.dispatches[table as usize];
        let (targets, is_bounded) = (dispatch.table.targets.clone(), dispatch.table.is_bounded);
        cursor.line = dispatch.line;
        cursor.assessment = self.assessment(cursor.line, state);
        for target in targets {
            let Some(line) = self.listing.line(target) else {
                continue;
            };
            if self.fits(cursor, line, state) {
                self.arrive(cursor, line, state);
            } else {
                self.may_have_strayed |=
                    self.listing[line].rules.region != self.listing[cursor.line].rules.region;
                self.doubt(cursor, line, state, is_bounded, is_bounded);
            }
        }
    }

    fn doubt(
        &mut self,
        from: Cursor,
        to: u32,
        state: &State,
        is_last_resort: bool,
        is_likely: bool,
    ) {
        self.doubts.push(Doubt {
            from,
            to,
            state: state.clone(),
            is_last_resort,
            is_likely,
        });
    }

    /// A return, to this address.
    fn leave(&mut self, cursor: Cursor, target: Value, state: &State) {
        if let Some(target) = target.as_constant() {
            return self.jump(cursor, state.arch.add(0, target), state);
        }
        let is_to_caller = target.candidates() & RETURN_ADDRESS != 0;
        let is_balanced = state.sp() == truth(state.arch, slot::SP);
        let exit = match state.sp().base() {
            _ if is_balanced && is_to_caller && target.base().is_some() => {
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

    fn call(&mut self, cursor: Cursor, target: Target, state: &mut State) -> Option<u32> {
        let callee = match target {
            Target::Address(target) => self.direct_callee(cursor, target, state)?,
            Target::Register(register) | Target::ThumbRegister(register) => {
                let import = self.import_behind(state.get(register));
                import.map_or(Summary::UNKNOWN, Summary::of_import)
            }
        };
        state.call(&callee);
        self.throw(cursor, state);
        self.resume(cursor, callee.returns, state)
    }

    /// What a call does, or `None` if it only pushes an address and the path has been led on.
    fn direct_callee(&mut self, cursor: Cursor, target: u64, state: &mut State) -> Option<Summary> {
        let address = state.arch.code_address(target);
        let image = self.survey.image;
        if image.code(address).is_empty() {
            // A weak function that is missing is at zero.
            self.is_implausible |= address != 0 && image.import(address).is_none();
            return Some(
                image
                    .import(address)
                    .map_or(Summary::UNKNOWN, Summary::of_import),
            );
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
        let thumb = self.listing[cursor.line].pointer - self.listing.address(cursor.line);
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
            self.doubt(cursor, line, landed, true, false);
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
                self.doubt(cursor, first, state, true, false);
            }
            Returns::Never => {}
            _ if fits => return Some(next),
            _ => self.doubt(cursor, next, state, false, returns == Returns::Surely),
        }
        None
    }
}

/// How many of the constants that were loaded last may be in a pool that follows a call.
const LITERALS_MAX: usize = 256;
