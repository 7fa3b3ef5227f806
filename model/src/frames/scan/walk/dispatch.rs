//! Jumps to the value of a register: through a table, to a label whose address is taken, or to another file.

use super::transfer::is_as_at_entry;
use super::{Cursor, Dispatch, Head, Trust, Walk};
use crate::frames::scan::jump_table::JumpTable;
use crate::frames::scan::state::State;
use crate::frames::scan::value::Value;

impl Walk<'_, '_> {
    /// The name of the function in another file that a value points to.
    pub(super) fn import_behind(&self, value: Value) -> Option<&'_ str> {
        match value {
            Value::Element(slot) if slot.count == 1 && slot.is_plain() => {
                self.survey.image.import(slot.table.into())
            }
            _ => None,
        }
    }

    pub(super) fn jump_to_value(
        &mut self,
        cursor: Cursor,
        value: Value,
        thumb: u64,
        state: &State,
    ) {
        if value.is_return_address() {
            return self.leave(cursor, value, state);
        }
        if let Some(target) = value.as_constant() {
            return self.jump(cursor, state.arch.add(0, target) | thumb, state);
        }
        let import = self.import_behind(value).map(str::to_owned);
        if import.is_none() && matches!(value, Value::Element(_) | Value::Indexed { .. }) {
            let table = self.table_of(cursor.line, value);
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

    fn table_of(&mut self, line: u32, value: Value) -> u32 {
        if let Some(known) = self.dispatch_by_value.get(&value) {
            return *known;
        }
        let image = self.survey.image;
        let table = self.table_reader.read(image, self.listing, line, value);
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
        let targets = dispatch.table.targets.clone();
        let trust = if dispatch.table.is_bounded {
            Trust::Strong
        } else {
            Trust::Faint
        };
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
                self.doubt(cursor, line, state, trust);
            }
        }
    }
}
