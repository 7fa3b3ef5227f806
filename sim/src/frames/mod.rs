//! Keeps the true call stack of a program, and shows it to a witness before its instructions.

mod emulated;
#[cfg(target_arch = "x86_64")]
pub mod native;
mod site;

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::Path;
use std::rc::Rc;

pub use emulated::trace;
pub use site::Site;
use understudy_model::cpu::Span;
use understudy_model::frames::row::{Recovered, Row};
use understudy_model::frames::shadow::{Call, Shadow};
use understudy_model::frames::{Memory, Phase, Registers};

use crate::cpu::linux::Finished;

/// The memory of a program that stands still.
pub trait Process: Memory {
    /// The file from which a byte was mapped and its offset there, unless the witness has been told of the file.
    fn origin(&self, address: u64) -> Option<(&Path, u64)>;
    /// The mapping around an address.
    fn mapping(&self, address: u64) -> Option<Span>;
    /// A copy of some memory.
    fn bytes(&self, span: Span) -> Option<Vec<u8>>;
    /// The address under which sites list the code at an address. Processes that share a file share its sites.
    fn listed(&self, address: u64) -> u64;
}

/// What a witness makes of an instruction.
#[derive(Clone, Copy, Default)]
pub struct Interest {
    /// Whether it wants to see it.
    pub is_watched: bool,
    /// Whether it then needs the registers that a callee may destroy.
    pub needs_scratch: bool,
    /// Whether a function starts there. A part that goes on in another's frame, as `f.cold` does, is none.
    pub starts_function: bool,
    /// Where its function starts.
    pub function: u64,
}

/// A program before one instruction.
pub struct Moment<'a, P> {
    /// That instruction's number.
    pub site: usize,
    /// The registers.
    pub registers: &'a Registers,
    /// The memory.
    pub space: &'a P,
    /// The truth.
    pub shadow: &'a Shadow,
    /// Whether the thread is new, and has done nothing yet but find out that it is not its parent.
    pub is_newborn: bool,
}

/// How a function was left.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// To its caller.
    Return,
    /// To anywhere else, as by `longjmp` or a change of stacks.
    Escape,
    /// By `sigreturn`, to where the saved context says.
    Resumption,
}

/// What judges a run. It can end one.
pub trait Witness {
    /// An instruction is about to run for the first time, after the site `previous`.
    fn meet(
        &mut self,
        site: &Site,
        previous: Option<usize>,
        space: &impl Process,
    ) -> ControlFlow<(), Interest>;
    /// A watched instruction is about to run. The answer has a bit for each slot that its table gets wrong.
    fn see(&mut self, moment: &Moment<impl Process>) -> ControlFlow<(), u32>;
    /// A function has been left, and the CPU is now as given. One at the bottom of a stack has no call.
    fn leave(&mut self, call: Option<&Call>, exit: Exit, now: &Registers, space: &impl Process);
    /// The caller that the table gives for a watched instruction, if it has one.
    fn claimed_caller(&self, moment: &Moment<impl Process>) -> Option<Recovered>;
    /// Whether an address of a file is in its code.
    fn is_code(&mut self, address: u64, space: &impl Process) -> bool;
    /// The program has written to its standard output or error.
    fn print(&mut self, bytes: &[u8]);
}

/// A witness that can tell a native run where to stop. Its addresses are listed ones.
pub trait Guide: Witness {
    /// A file has been mapped for the first time, and is listed with this bias. `image` stands in for the file.
    /// Returns where the watched code in it may be entered.
    fn load(&mut self, path: &Path, image: Option<Vec<u8>>, bias: u64)
    -> ControlFlow<(), Vec<u64>>;
    /// The function around an address.
    fn function(&self, address: u64) -> Span;
    /// The rules at an address.
    fn row(&self, address: u64) -> Option<Rc<Row>>;
    /// A watched instruction has led to code that comes from no file.
    fn pass_over(&mut self);
    /// It is asked many times a second.
    fn wants_to_stop(&self) -> bool;
}

/// A run that is over.
pub struct Trace {
    /// How it ended.
    pub finished: Finished,
    /// Every instruction that ran.
    pub sites: Vec<Site>,
    /// The number of the last one.
    pub last: Option<usize>,
    /// The return addresses of the calls that were under way when their thread ended.
    pub unreturned: HashSet<u64>,
}

impl Trace {
    /// The phase of each site that was watched.
    pub fn phases(&self) -> Vec<Phase> {
        site::phases(&self.sites)
    }
}
