//! Calls of functions and helpers, and returns.

use super::{Flow, Machine};
use crate::bitfield::program::Link;
use crate::bitfield::program::instruction::Instruction;
use crate::bitfield::program::reads::Use;
use crate::bitfield::program::state::{Frame, STACK_LEN, State, Value};

/// `MAX_CALL_FRAMES`. The verifier rejects a program that needs more.
const FRAMES_MAX: usize = 16;
const ARGUMENTS: std::ops::RangeInclusive<usize> = 1..=5;

/// Numbers from `include/uapi/linux/bpf.h`.
pub mod helper {
    /// How many arguments each helper takes, from helper 1 on and fifty to a line. Linux adds no more helpers.
    const ARGUMENT_COUNTS: &[u8] = b"\
        24230500555330021314422154353332310323221032311254\
        34424352242243254544444434141024255132244311111155\
        43334442155333321044511305312432222111114443423354\
        14212420203154534132311113414543321011445332314422\
        55333220442";

    pub fn argument_count(helper: i64) -> Option<usize> {
        let digit = ARGUMENT_COUNTS.get(usize::try_from(helper - 1).ok()?)?;
        Some(usize::from(digit - b'0'))
    }

    /// `bpf_map_lookup_elem`, `bpf_map_update_elem` and `bpf_map_delete_elem`, which write nothing.
    pub const MAP_ACCESSES: [i64; 3] = [1, 2, 3];
    /// `bpf_probe_read`, its forms for user and kernel memory, and `bpf_copy_from_user`.
    pub const COPIES: [i64; 4] = [4, 112, 113, 148];
    /// The forms of `bpf_probe_read` that stop at the end of a string.
    pub const STRING_COPIES: [i64; 3] = [45, 114, 115];
    /// `bpf_for_each_map_elem`, `bpf_find_vma`, `bpf_loop` and `bpf_user_ringbuf_drain`: the helper, the register in
    /// which it takes a context, and the one in which its callback gets that.
    pub const CALLBACKS: [(i64, usize, usize); 4] =
        [(164, 3, 4), (180, 4, 3), (181, 3, 2), (209, 3, 2)];
}

impl Machine<'_> {
    pub(super) fn call(
        &mut self,
        state: &mut State,
        instruction: Instruction,
        position: usize,
    ) -> Flow {
        let code = self.world.code;
        let helper = if instruction.src == 0 {
            instruction.constant
        } else {
            0
        };
        if let Some(&Link::Function(start)) = code.links.get(&position)
            && let Some(callee) = code.function_at(start)
        {
            if !code.functions[callee].is_global {
                return call_function(state, start);
            }
            self.enter(callee);
        }
        if helper::COPIES.contains(&helper) || helper::STRING_COPIES.contains(&helper) {
            self.copy(state, helper::COPIES.contains(&helper));
        } else if let Some(&(_, taken, given)) =
            helper::CALLBACKS.iter().find(|own| own.0 == helper)
        {
            self.call_back(state, position, taken, given);
        } else {
            self.call_other(state, helper);
        }
        state.registers()[..=*ARGUMENTS.end()].fill(Value::UNKNOWN);
        Flow::Next
    }

    fn copy(&mut self, state: &mut State, is_whole: bool) {
        let order = self.world.code.order;
        let [_, destination, size, source, ..] = state.registers().clone();
        self.consume(&size, Use::Equality);
        self.consume(&source, Use::Equality);
        let size = size
            .number()
            .value()
            .and_then(|size| i32::try_from(size).ok())
            .map(i64::from);
        let copied = match size {
            Some(size) if is_whole && size > 0 => self.read_field(&source, size, false),
            _ => None,
        };
        if let Value::Stack { frame, offset } = destination
            && let Some(stack) = state.stack(frame)
        {
            self.copies
                .insert((frame, offset), size.unwrap_or(0) as u64);
            match (size, copied) {
                (Some(size), Some(value)) => stack.store(offset, size, &value, order),
                (Some(size), None) => stack.forget(offset..offset.saturating_add(size), order),
                (None, _) => stack.forget_from(offset),
            }
        } else if let Some(value) = copied {
            self.consume(&value, Use::Other);
        }
    }

    /// The callback returns to the call itself, and so runs any number of times.
    fn call_back(&mut self, state: &mut State, position: usize, taken: usize, given: usize) {
        let arguments = state.registers().clone();
        let Some(start) = arguments[ARGUMENTS].iter().find_map(function_in) else {
            return;
        };
        self.jump_targets.insert(position);
        let mut inside = state.clone();
        let mut frame = Frame::new(inside.frames.len(), position);
        frame.registers[given] = arguments[taken].clone();
        inside.frames.push(frame);
        inside.position = start;
        if inside.frames.len() <= FRAMES_MAX {
            self.waiting.push(inside);
        }
    }

    /// A buffer's length is known only if it is the next argument.
    fn call_other(&mut self, state: &mut State, helper: i64) {
        let can_write = !helper::MAP_ACCESSES.contains(&helper);
        let count = helper::argument_count(helper);
        let order = self.world.code.order;
        let arguments = state.registers().clone();
        let arguments = &arguments[..=count.unwrap_or(*ARGUMENTS.end())];
        for index in 1..arguments.len() {
            // A function's further registers may hold leftovers.
            if index == 1 || count.is_some() {
                self.consume(&arguments[index], Use::Other);
            }
            if let Some(callback) =
                function_in(&arguments[index]).and_then(|start| self.world.code.function_at(start))
            {
                self.enter(callback);
            }
            let Value::Stack { frame, offset } = arguments[index] else {
                continue;
            };
            let Some(stack) = state.stack(frame) else {
                continue;
            };
            for value in stack.unloaded_from(offset) {
                self.consume(value, Use::Other);
            }
            let length = arguments
                .get(index + 1)
                .and_then(|next| next.number().value());
            match length {
                _ if !can_write => {}
                Some(length) if (1..=STACK_LEN as u64).contains(&length) => {
                    stack.forget(offset..offset.saturating_add(length as i64), order);
                }
                _ => stack.forget_from(offset),
            }
        }
    }

    pub(super) fn exit(&mut self, state: &mut State) -> Flow {
        let result = state.register(0).clone();
        if state.frames.len() == 1 {
            self.consume(&result, Use::Other);
            return Flow::End;
        }
        if let Some(frame) = state.frames.pop() {
            state.position = frame.return_to;
        }
        *state.register(0) = result;
        Flow::Next
    }
}

fn function_in(value: &Value) -> Option<usize> {
    match value {
        Value::Function(start) => Some(*start),
        _ => None,
    }
}

fn call_function(state: &mut State, start: usize) -> Flow {
    if state.frames.len() == FRAMES_MAX {
        return Flow::End;
    }
    let mut frame = Frame::new(state.frames.len(), state.position);
    *state.register(0) = Value::UNKNOWN;
    frame.registers[ARGUMENTS].swap_with_slice(&mut state.registers()[ARGUMENTS]);
    state.frames.push(frame);
    state.position = start;
    Flow::Next
}
