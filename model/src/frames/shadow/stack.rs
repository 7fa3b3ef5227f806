//! Calls, and the stacks that hold them.

use crate::frames::{Registers, slot};

/// A bit for each callee-saved register.
pub const SAVED_SLOTS: u32 = (1 << slot::SAVED.end) - 1;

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

/// How a function came by its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// By a call, or as a signal's handler.
    Called,
    /// By a call within one function. That is a subroutine, or only a way to get an address.
    Local,
    /// It is the first on its stack, and was handed a return address, as `makecontext` does.
    Planted,
    /// It is a signal's restorer, and its caller is the instruction that was interrupted.
    Interrupted,
}

/// What goes with a [`Call`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// How it was made.
    pub link: Link,
    /// A bit for each slot of the call whose value means nothing.
    pub unknown: u32,
}

impl Frame {
    /// One of which everything is known.
    pub fn new(link: Link) -> Self {
        Self { link, unknown: 0 }
    }
}

/// What is under the outermost call of a stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Base {
    /// The function with which the kernel started a thread.
    Thread,
    /// The function with which the program started a stack of its own.
    Fiber,
    /// A function that was entered unseen, with no return address. It starts a stack, or goes on in another's frame.
    Uncalled,
    /// A function whose start was not seen. It may have callers.
    #[default]
    Unknown,
}

/// The calls on one stack.
#[derive(Clone, Default)]
pub struct Stack {
    pub(super) calls: Vec<Call>,
    /// One for each call.
    pub(super) frames: Vec<Frame>,
    pub(super) base: Base,
}

impl Stack {
    /// One with no call.
    pub fn new(base: Base) -> Self {
        Self {
            base,
            ..Self::default()
        }
    }

    /// The outermost first.
    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.calls.truncate(len);
        self.frames.truncate(len);
    }

    /// Ends a call, with those that it has made. Nothing is known of what lies under a planted one.
    pub(super) fn return_from(&mut self, index: usize) {
        if self.frames[index].link == Link::Planted {
            self.base = Base::Unknown;
        }
        self.truncate(index);
    }

    pub(super) fn last_interruption(&self) -> Option<usize> {
        self.frames
            .iter()
            .rposition(|frame| frame.link == Link::Interrupted)
    }
}
