//! Code that relies on the size that a struct had at compile time, which no relocation corrects.

use std::collections::HashSet;

use super::Machine;
use crate::bitfield::program::instruction::{Class, Instruction, operation};
use crate::bitfield::program::number::{Number, Origin};
use crate::bitfield::program::state::Value;
use crate::bitfield::program::{Cause, World};

/// The constant by which an instruction multiplies.
fn factor(instruction: Instruction) -> Option<u64> {
    let is_arithmetic = matches!(
        instruction.class(),
        Class::Arithmetic32 | Class::Arithmetic64
    );
    if !is_arithmetic || instruction.has_register_operand() {
        return None;
    }
    match instruction.operation() {
        operation::MULTIPLY => Some(instruction.constant as u64),
        operation::LEFT_SHIFT => 1_u64.checked_shl(instruction.constant as u32),
        _ => None,
    }
}

/// The constants by which a program multiplies, and which are its sizes of structs that have another in the kernel.
pub fn stale_strides(world: &World, program: usize) -> HashSet<u64> {
    let code = world.code;
    let mut sizes = HashSet::new();
    for site in code.linked_sites(program) {
        let site = &world.sites[&site];
        sizes.extend(site.stale_root_size);
        sizes.extend(site.stale_element_size);
    }
    let functions = code.linked_functions(program).into_iter();
    let instructions =
        functions.flat_map(|index| &code.instructions[code.functions[index].range.clone()]);
    let factors = instructions.filter_map(|instruction| factor(*instruction));
    factors.filter(|factor| sizes.contains(factor)).collect()
}

impl Machine<'_> {
    /// Marks an index that has been multiplied by a stale size.
    pub(super) fn scaled(&self, instruction: Instruction, product: Number) -> Number {
        match factor(instruction) {
            Some(size)
                if product.origin == Origin::Plain
                    && product.value().is_none()
                    && self.stale_strides.contains(&size) =>
            {
                product.from(Origin::Scaled(size))
            }
            _ => product,
        }
    }

    /// Whether the program multiplies by the stale size of the struct that a relocation starts at.
    pub(super) fn may_index_root(&self, site: usize) -> bool {
        let size = self.world.sites[&site].stale_root_size;
        size.is_some_and(|size| self.stale_strides.contains(&size))
    }

    /// Judges the pointer to which a member's offset is added, as in `pointer[index].member`.
    pub(super) fn check_root(&mut self, base: &Value, site: usize) {
        if let Origin::Scaled(size) = base.number().origin
            && self.world.sites[&site].stale_root_size == Some(size)
        {
            self.report(site, Some(Cause::StaleStride));
        }
    }

    /// Judges what is added to a pointer into an array of structs, as in `pointer->array[index].member`.
    pub(super) fn check_step(&mut self, base: &Value, added: Number) {
        let (&Value::Field { site, .. } | &Value::Element { site }) = base else {
            return;
        };
        let Some(size) = self.world.sites[&site].stale_element_size else {
            return;
        };
        let is_whole_elements = match (added.origin, added.value()) {
            (Origin::Scaled(factor), _) => factor == size,
            (Origin::Plain, Some(bytes)) => bytes > 0 && bytes.is_multiple_of(size),
            _ => false,
        };
        if is_whole_elements {
            self.report(site, Some(Cause::StaleStride));
        }
    }

    /// Judges a load of a member from a copy of its struct on the stack.
    pub(super) fn check_copy(&mut self, base: &Value, site: usize) {
        let own = &self.world.sites[&site];
        if let &Value::Stack { frame, offset } = base
            && own.is_past_declared_end
            && self.copies.get(&(frame, offset)).copied() == own.stale_root_size
        {
            self.report(site, Some(Cause::OutsideCopy));
        }
    }
}
