//! Where a stopped thread is: its native calls, and those of a Python interpreter in it.

mod python;
mod tables;
mod unwinder;

use std::path::Path;
use std::sync::Arc;

pub use python::{PythonFrame, PythonThread};
pub use unwinder::{FrameRegisters, Unwinder};

/// An instruction in a program or a library.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CodeAddress {
    /// The program or the library.
    pub file: Arc<Path>,
    /// As the file's own symbols count.
    pub address: u64,
}

/// Each list has its innermost frame first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stack {
    /// All but the first are within a call's instruction.
    pub native: Vec<CodeAddress>,
    /// Empty for a thread that runs no Python.
    pub python: Vec<PythonFrame>,
}
