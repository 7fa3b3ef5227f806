//! Where a relocated number is put to use.

use super::Code;
use super::instruction::{CALL, Class, EXIT, Instruction, jump, operation};
use super::machine::argument_count;

/// How far a number is followed.
const DISTANCE_MAX: usize = 512;
const FRAME_POINTER: u8 = 10;

/// The registers, as a set, whose values an instruction needs.
fn inputs(instruction: Instruction) -> u16 {
    let [dst, src] = [instruction.dst, instruction.src].map(|register| 1 << register);
    let operand = if instruction.has_register_operand() {
        src
    } else {
        0
    };
    match instruction.class() {
        _ if instruction.opcode == EXIT => 1,
        _ if instruction.opcode == CALL && instruction.src == 0 => {
            (2 << argument_count(instruction.constant).unwrap_or(5)) - 2
        }
        _ if instruction.opcode == CALL => 0b11_1110,
        Class::Load => 0,
        Class::LoadRegister => src,
        Class::StoreConstant => dst,
        Class::StoreRegister => dst | src,
        Class::Arithmetic32 | Class::Arithmetic64 if instruction.operation() == operation::MOVE => {
            operand
        }
        Class::Jump32 | Class::Jump64 if instruction.operation() == jump::ALWAYS => 0,
        _ => dst | operand,
    }
}

impl Code {
    /// The load, store, call or jump that first needs what an instruction gives, or else that instruction.
    ///
    /// A compiler gives a constant no line of its own, and moves it far from the statement that it is for.
    pub fn first_use(&self, position: usize) -> usize {
        let first = self.instructions[position];
        let function = self
            .function_at(position)
            .map(|index| &self.functions[index]);
        let (Some(function), Class::Load | Class::Arithmetic32 | Class::Arithmetic64) =
            (function, first.class())
        else {
            return position;
        };
        let mut holders: u16 = 1 << first.dst;
        let mut spills = Vec::new();
        let mut next = first.next(position);
        while next < function.range.end.min(position + DISTANCE_MAX) {
            let instruction = self.instructions[next];
            let mut has_it = inputs(instruction) & holders != 0;
            match instruction.class() {
                Class::StoreRegister if has_it && instruction.dst == FRAME_POINTER => {
                    spills.push(instruction.offset)
                }
                Class::LoadRegister
                | Class::StoreConstant
                | Class::StoreRegister
                | Class::Jump32
                | Class::Jump64
                    if has_it =>
                {
                    return next;
                }
                Class::StoreConstant | Class::StoreRegister => {}
                Class::Jump64 if instruction.opcode == CALL => holders &= !0b11_1111,
                Class::Jump32 | Class::Jump64 => {}
                class => {
                    let is_fill = class == Class::LoadRegister && instruction.src == FRAME_POINTER;
                    has_it |= is_fill && spills.contains(&instruction.offset);
                    holders =
                        holders & !(1 << instruction.dst) | u16::from(has_it) << instruction.dst;
                }
            }
            next = instruction.next(next);
        }
        position
    }
}
