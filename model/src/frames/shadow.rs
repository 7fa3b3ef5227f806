//! The true call stack, kept from the branches that a CPU takes. It reads no unwind table.

use std::collections::BTreeMap;

use super::flow::Flow;
use super::{Registers, slot};

/// A jump that lowers the stack pointer by more than this has left its stack.
const FRAME_LEN_MAX: u64 = 8 << 20;
/// A jump to another function with more than this still on the stack is no tail call. A PLT leaves two words.
const TAIL_CALL_LEN_MAX: u64 = 64;
/// An exception's landing pad starts without the arguments that were pushed for the call.
const ARGUMENTS_LEN_MAX: u64 = 128;

/// What a caller must get back: its callee-saved registers, its sp, and its pc in the link register's slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call(pub [u64; slot::SCRATCH]);

impl Call {
    /// Those registers as they are.
    #[inline]
    pub fn at(registers: &Registers) -> Self {
        Self(
            *registers
                .slots
                .first_chunk()
                .expect("the slots of a call come first"),
        )
    }

    /// The return address, with its Thumb bit.
    #[inline]
    pub fn pc(&self) -> u64 {
        self.0[slot::LINK]
    }

    /// The stack pointer before the call.
    #[inline]
    pub fn sp(&self) -> u64 {
        self.0[slot::SP]
    }
}

/// What is known about the instruction at which a branch has arrived.
#[derive(Clone, Copy, Default)]
pub struct Landing {
    /// Whether a function starts there.
    pub starts_function: bool,
    /// The stack pointer with which a call last returned there, or 0.
    pub resumed_with: u64,
    /// On x86, the word at the stack pointer if a function starts there.
    pub top_of_stack: Option<u64>,
}

/// What a branch did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    /// It stayed in its frame, or made a tail call.
    Stayed,
    /// It made a call.
    Called,
    /// It ended the innermost call.
    Returned,
    /// It ended calls without returning from them, as `longjmp` does, or changed to another stack.
    Escaped,
}

#[derive(Default)]
struct Thread {
    calls: Vec<Call>,
    /// Whether nothing called the outermost function.
    is_whole: bool,
}

/// The calls that have not returned.
pub struct Shadow {
    current: Thread,
    /// The stacks that were left, by the sp with which they would go on.
    parked: BTreeMap<u64, Thread>,
}

impl Default for Shadow {
    fn default() -> Self {
        Self {
            current: Thread {
                calls: Vec::new(),
                is_whole: true,
            },
            parked: BTreeMap::new(),
        }
    }
}

impl Shadow {
    /// The outermost first.
    #[inline]
    pub fn calls(&self) -> &[Call] {
        &self.current.calls
    }

    /// False on a coroutine's stack, whose first function was not called.
    pub fn is_whole(&self) -> bool {
        self.current.is_whole
    }

    /// Follows an instruction to the state after it. `next` is the return address that it would save.
    pub fn follow(&mut self, flow: Flow, next: u64, now: &Registers, landing: Landing) -> Move {
        let arch = now.arch;
        let has_branched = now.pc != arch.code_address(next);
        let has_linked = now.lr().is_none_or(|link| link == next);
        // A jump is a call if the address after it is where a return address goes, as with `mov lr, pc`.
        let is_linked_by_hand = has_branched && now.lr().or(landing.top_of_stack) == Some(next);
        match flow {
            Flow::Plain if is_linked_by_hand => self.call(next, now),
            Flow::Plain => Move::Stayed,
            // A call of the next instruction only fetches the pc, unless a function happens to start there.
            Flow::Call if has_linked && (has_branched || landing.starts_function) => {
                self.call(next, now)
            }
            Flow::Call => Move::Stayed,
            _ if self.calls().last().is_some_and(|top| {
                arch.code_address(top.pc()) == now.pc && now.sp() >= top.sp()
            }) =>
            {
                self.current.calls.pop();
                Move::Returned
            }
            _ if !has_branched && flow == Flow::Indirect => Move::Stayed,
            _ if is_linked_by_hand => self.call(next, now),
            _ if !has_branched && now.lr().is_some() => Move::Stayed,
            _ => self.jump(flow, now, landing),
        }
    }

    fn call(&mut self, next: u64, now: &Registers) -> Move {
        let mut call = Call::at(now);
        call.0[slot::LINK] = next;
        call.0[slot::SP] = now.sp().wrapping_add(now.arch.call_len());
        self.current.calls.push(call);
        Move::Called
    }

    fn jump(&mut self, flow: Flow, now: &Registers, landing: Landing) -> Move {
        let sp = now.sp();
        // The function that left may have made one more call, without a frame of its own.
        let resumed = self.parked.get(&sp).and_then(|thread| {
            let mut latest = thread
                .calls
                .iter()
                .enumerate()
                .rev()
                .take_while(|(_, call)| call.sp() == sp);
            latest
                .find(|(_, call)| now.arch.code_address(call.pc()) == now.pc)
                .map(|(index, _)| index)
        });
        if let Some(index) = resumed
            && let Some(mut thread) = self.parked.remove(&sp)
        {
            thread.calls.truncate(index);
            return self.switch_to(thread);
        }
        let Some(top) = self.calls().last() else {
            return Move::Stayed;
        };
        let keeps_link = now
            .lr()
            .is_none_or(|link| now.arch.code_address(link) == now.arch.code_address(top.pc()));
        let stays = match top.sp().wrapping_sub(now.arch.call_len()).checked_sub(sp) {
            Some(0) => keeps_link || (flow == Flow::Indirect && landing.resumed_with != sp),
            Some(used) => {
                flow == Flow::Indirect
                    && used
                        <= if landing.starts_function {
                            TAIL_CALL_LEN_MAX
                        } else {
                            FRAME_LEN_MAX
                        }
            }
            None => false,
        };
        if stays {
            return Move::Stayed;
        }
        let kept = self
            .calls()
            .iter()
            .rposition(|call| call.sp() > sp)
            .map_or(0, |last| last + 1);
        match self.calls().get(kept) {
            Some(ended)
                if !landing.starts_function
                    && (sp - ended.sp() <= ARGUMENTS_LEN_MAX || landing.resumed_with == sp) =>
            {
                self.current.calls.truncate(kept);
                Move::Escaped
            }
            _ => self.switch_to(Thread::default()),
        }
    }

    fn switch_to(&mut self, thread: Thread) -> Move {
        let left = std::mem::replace(&mut self.current, thread);
        if let Some(top) = left.calls.last() {
            self.parked.insert(top.sp(), left);
        }
        Move::Escaped
    }
}
