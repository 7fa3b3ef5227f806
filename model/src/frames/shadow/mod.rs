//! The true call stack, kept from the branches that a CPU takes. It reads no unwind table.

mod stack;

use std::collections::BTreeMap;

use super::flow::Flow;
use super::{Registers, slot};
pub use stack::{Base, Call, Frame, Link, SAVED_SLOTS, Stack};

/// A jump that lowers the stack pointer by more than this has left its stack.
const FRAME_LEN_MAX: u64 = 8 << 20;
/// A jump to where a call has returned in another function, with sp lower by more than this, has changed stacks.
const STACK_LEN_MIN: u64 = 2048;
/// A jump to another function with more than this still on the stack is no tail call. A PLT leaves two words.
const TAIL_CALL_LEN_MAX: u64 = 64;
/// An exception's landing pad starts without the arguments that were pushed for the call.
const ARGUMENTS_LEN_MAX: u64 = 128;

/// What is known about the instruction at which a branch has arrived.
#[derive(Clone, Copy, Default)]
pub struct Landing {
    /// Whether a function starts there.
    pub starts_function: bool,
    /// Whether it is in the same function as the branch.
    pub is_local: bool,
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
    /// It went from the bottom of a stack to the start of another function.
    Restarted,
}

/// The calls that have not returned.
pub struct Shadow {
    current: Stack,
    /// The stacks that were left, by the sp with which they would go on. Any thread may take one up.
    parked: BTreeMap<u64, Stack>,
}

impl Shadow {
    /// One with no call.
    pub fn new(base: Base) -> Self {
        Self {
            current: Stack::new(base),
            parked: BTreeMap::new(),
        }
    }

    /// The outermost first.
    #[inline]
    pub fn calls(&self) -> &[Call] {
        &self.current.calls
    }

    /// The innermost call.
    #[inline]
    pub fn innermost(&self) -> Option<(&Call, Frame)> {
        Some((self.current.calls.last()?, *self.current.frames.last()?))
    }

    /// The call of the function that has made a local call, if the innermost is one.
    pub fn around_local_calls(&self) -> Option<(&Call, Frame)> {
        let Stack { calls, frames, .. } = &self.current;
        let index = frames.iter().rposition(|frame| frame.link != Link::Local)?;
        (index + 1 < calls.len()).then(|| (&calls[index], frames[index]))
    }

    /// What is under the outermost call.
    pub fn base(&self) -> Base {
        self.current.base
    }

    /// Up to `len` of the innermost calls, as far as instructions made them, and whether they are the whole of a
    /// thread's stack.
    pub fn ordinary_calls(&self, len: usize) -> (&[Call], bool) {
        let Stack { calls, frames, .. } = &self.current;
        let is_ordinary = |frame: &&Frame| matches!(frame.link, Link::Called | Link::Local);
        let count = frames
            .iter()
            .rev()
            .take(len)
            .take_while(is_ordinary)
            .count();
        let is_whole = count == calls.len() && self.base() == Base::Thread;
        (&calls[calls.len() - count..], is_whole)
    }

    /// Changes to another thread's stack, and returns the one that is left.
    pub fn replace(&mut self, stack: Stack) -> Stack {
        std::mem::replace(&mut self.current, stack)
    }

    /// Adds a call that is known in another way.
    pub fn push(&mut self, call: Call, frame: Frame) {
        self.current.calls.push(call);
        self.current.frames.push(frame);
    }

    /// Adds the call of a function that is about to run its first instruction.
    pub fn enter(&mut self, return_address: u64, now: &Registers, link: Link) {
        let mut call = Call::at(now);
        call.0[slot::LINK] = return_address;
        call.0[slot::SP] = now.sp().wrapping_add(now.arch.call_len());
        let mut frame = Frame::new(link);
        if link == Link::Planted {
            // No caller has left anything in the registers.
            frame.unknown = SAVED_SLOTS;
        }
        self.push(call, frame);
    }

    /// A stack with no call is at the start of a function, which may have been handed a return address.
    pub fn start(&mut self, planted: Option<u64>, now: &Registers) {
        if self.current.base == Base::Unknown {
            self.current.base = Base::Fiber;
        }
        if let Some(return_address) = planted {
            self.enter(return_address, now, Link::Planted);
        }
    }

    /// A signal has come before an instruction.
    pub fn interrupt(&mut self, interrupted: &Registers) {
        let mut call = Call::at(interrupted);
        call.0[slot::LINK] = interrupted.pc;
        self.push(call, Frame::new(Link::Interrupted));
    }

    /// Follows a `sigreturn`, and returns what was interrupted. The handler may have changed where it goes on.
    pub fn resume(&mut self, now: &Registers, top_of_stack: Option<u64>) -> Option<Call> {
        let Some(index) = self.current.last_interruption() else {
            self.switch_to(Stack::default());
            return None;
        };
        let interrupted = self.current.calls[index];
        self.current.truncate(index);
        let is_call = now.pc != interrupted.pc()
            && now.lr().or(top_of_stack) == Some(interrupted.pc())
            && now.sp().wrapping_add(now.arch.call_len()) == interrupted.sp();
        if is_call {
            self.enter(interrupted.pc(), now, Link::Called);
        } else if now.sp() != interrupted.sp() {
            self.switch_to(Stack::default());
        }
        Some(interrupted)
    }

    /// Ends the local calls whose return addresses have been dropped from the stack.
    #[inline]
    pub fn drop_local_calls(&mut self, now: &Registers) {
        while let Some((call, frame)) = self.innermost()
            && frame.link == Link::Local
            && now.sp() > call.sp().wrapping_sub(now.arch.call_len())
        {
            self.current.truncate(self.calls().len() - 1);
        }
    }

    /// Follows an instruction to the state after it. `next` is the return address that it would save.
    pub fn follow(&mut self, flow: Flow, next: u64, now: &Registers, landing: Landing) -> Move {
        let arch = now.arch;
        let has_branched = now.pc != arch.code_address(next);
        let has_linked = now.lr().is_none_or(|link| link == next);
        // A jump is a call if the address after it is where a return address goes, as with `mov lr, pc`.
        let is_linked_by_hand = has_branched && now.lr().or(landing.top_of_stack) == Some(next);
        match flow {
            Flow::Plain if is_linked_by_hand => self.call(next, now, landing),
            Flow::Plain if has_branched && self.calls().is_empty() => self.tail_call(landing),
            Flow::Plain => Move::Stayed,
            // A call of the next instruction only fetches the pc, unless a function happens to start there.
            Flow::Call if has_linked && (has_branched || landing.starts_function) => {
                self.call(next, now, landing)
            }
            Flow::Call => Move::Stayed,
            _ if self.try_return(now) => Move::Returned,
            _ if !has_branched && flow == Flow::Indirect => Move::Stayed,
            _ if is_linked_by_hand => self.call(next, now, landing),
            _ if !has_branched && now.lr().is_some() => Move::Stayed,
            _ => self.jump(flow, now, landing),
        }
    }

    fn call(&mut self, next: u64, now: &Registers, landing: Landing) -> Move {
        let link = if landing.is_local && !landing.starts_function {
            Link::Local
        } else {
            Link::Called
        };
        self.enter(next, now, link);
        Move::Called
    }

    /// Ends the innermost call if the CPU is where that returns to. Local calls may be left open.
    fn try_return(&mut self, now: &Registers) -> bool {
        let stack = &mut self.current;
        for (index, call) in stack.calls.iter().enumerate().rev() {
            if now.arch.code_address(call.pc()) == now.pc && now.sp() >= call.sp() {
                stack.return_from(index);
                return true;
            }
            if stack.frames[index].link != Link::Local {
                break;
            }
        }
        false
    }

    /// For a jump on a stack with no call.
    fn tail_call(&self, landing: Landing) -> Move {
        if landing.starts_function && self.base() != Base::Unknown {
            Move::Restarted
        } else {
            Move::Stayed
        }
    }

    fn jump(&mut self, flow: Flow, now: &Registers, landing: Landing) -> Move {
        let sp = now.sp();
        // The function that left may have made one more call, without a frame of its own.
        let resumed = self.parked.get(&sp).and_then(|stack| {
            let mut latest = stack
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
            && let Some(mut stack) = self.parked.remove(&sp)
        {
            stack.return_from(index);
            return self.switch_to(stack);
        }
        // A retpoline returns from a local call to make a jump.
        let depth = self.calls().len();
        self.drop_local_calls(now);
        let flow = if self.calls().len() < depth {
            Flow::Indirect
        } else {
            flow
        };
        let Some(top) = self.calls().last() else {
            if flow == Flow::Indirect && (landing.starts_function || landing.is_local) {
                return self.tail_call(landing);
            }
            return self.switch_to(Stack::default());
        };
        let is_long_jump = landing.resumed_with == sp && !landing.is_local;
        // A handler's own stack may lie above the one that it jumps back to.
        let mut interruption = None;
        if is_long_jump && top.sp() > sp {
            let latest = self.current.last_interruption();
            interruption = latest.filter(|index| self.calls()[*index].sp() <= sp);
        }
        let keeps_link = now
            .lr()
            .is_none_or(|link| now.arch.code_address(link) == now.arch.code_address(top.pc()));
        let used_max = if landing.starts_function {
            TAIL_CALL_LEN_MAX
        } else if is_long_jump {
            STACK_LEN_MIN
        } else {
            FRAME_LEN_MAX
        };
        let stays = match top.sp().wrapping_sub(now.arch.call_len()).checked_sub(sp) {
            Some(0) => keeps_link || (flow == Flow::Indirect && landing.resumed_with != sp),
            Some(used) => flow == Flow::Indirect && used <= used_max && interruption.is_none(),
            None => false,
        };
        if stays {
            return Move::Stayed;
        }
        let end = interruption.unwrap_or(self.calls().len());
        let kept = self.calls()[..end]
            .iter()
            .rposition(|call| call.sp() > sp)
            .map_or(0, |last| last + 1);
        match self.calls().get(kept) {
            Some(ended)
                if !landing.starts_function
                    && (sp - ended.sp() <= ARGUMENTS_LEN_MAX || landing.resumed_with == sp) =>
            {
                self.current.truncate(kept);
                Move::Escaped
            }
            _ => self.switch_to(Stack::default()),
        }
    }

    fn switch_to(&mut self, stack: Stack) -> Move {
        let left = self.replace(stack);
        if let Some(top) = left.calls.last() {
            self.parked.insert(top.sp(), left);
        }
        Move::Escaped
    }
}
