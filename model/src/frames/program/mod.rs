//! Small programs that are all calls, as each compiler would write them, and samples of their runs.

mod compile;
mod encode;
mod run;

pub use compile::{Frame, Image, Instruction, Routine};
pub use run::Run;

use super::{Corruption, Layout};

/// What a function does between its prologue and its epilogue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Nothing.
    Leaf,
    /// It calls the next function.
    Call,
    /// It takes its frame down, and jumps to the next function.
    TailCall,
    /// It calls itself until a counter runs out, and then the next function.
    Recursion,
    /// Its last instruction calls the next function, so the return address is past its end.
    NoReturn,
}

/// The shape of one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// What it does.
    pub action: Action,
    /// Whether it keeps a frame pointer.
    pub has_record: bool,
    /// Whether it uses two callee-saved registers. Without a record, one is the frame pointer's.
    pub saves: bool,
    /// Its local variables, in units of 16 bytes and at most 15.
    pub locals: u8,
    /// Whether it moves sp in its body. That needs a record.
    pub allocates: bool,
    /// Whether it first pushes its argument registers, as a variadic function on ARM does.
    pub is_variadic: bool,
}

impl Shape {
    /// A function of one instruction.
    pub const EMPTY: Self = Self {
        action: Action::Leaf,
        has_record: false,
        saves: false,
        locals: 0,
        allocates: false,
        is_variadic: false,
    };
}

/// The compiler, and where the program runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The convention of the functions that call.
    pub layout: Layout,
    /// Whether they sign their return addresses.
    pub signs: bool,
    /// Whether a 32-bit program has a 64-bit kernel.
    pub compat: bool,
    /// Whether the stack is at lower addresses than the code.
    pub stack_is_low: bool,
    /// Whether a 64-bit program lies above 4 GiB, as a position-independent one does.
    pub code_is_high: bool,
}

impl Target {
    /// The address of `_start`.
    pub fn entry(self) -> u64 {
        if self.code_is_high && self.layout.arch().word_size() == 8 {
            0x5555_5540_0100
        } else {
            0x40_0100
        }
    }
}

/// A chain of functions. `_start` calls the first, and the last goes on to an empty one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    /// How it is built and run.
    pub target: Target,
    /// Only the last may be a leaf.
    pub shapes: Vec<Shape>,
    /// How often a recursion calls itself.
    pub recursions: u8,
}

/// What is done to a sample's chain of frame pointers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damage {
    /// The value that is written.
    pub kind: Corruption,
    /// Where: 0 is the register, and each next one is a saved frame pointer further out.
    pub link: usize,
}
