//! What a walker is given, and what it answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::shadow::Call;
use super::{Arch, Layout, Memory, Phase, Registers, slot};
use crate::ByteOrder;
use crate::notation::{Address, address, addresses, bytes};

/// The most callers that a walker is asked for.
pub const DEPTH_MAX: usize = 128;

/// Bytes below the stack pointer that a sample holds. Only on x86 are they safe from an interrupt.
pub const BELOW_SP: u64 = 128;

/// The registers, stack and modules of a program that a profiler has interrupted. This is a stack walker's input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sample {
    /// The registers at the interrupted instruction.
    #[serde(flatten)]
    pub registers: Registers,
    /// Whether a 32-bit program runs under a 64-bit kernel.
    pub compat: bool,
    /// A copy of the stack. [`Self::word`] reads addresses from it.
    pub stack: Stack,
    /// The program and its libraries.
    pub modules: Arc<[Module]>,
    /// How many callers are wanted, at most.
    pub depth_max: usize,
    /// The right answer. It is for known defects' predicates, and not for a walker.
    pub truth: Truth,
}

/// A copy of part of a thread's stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stack {
    /// The address of the first byte, which is a little below the stack pointer.
    #[serde(with = "address")]
    pub address: u64,
    /// The stack's contents, from `address` upwards.
    #[serde(with = "bytes")]
    pub bytes: Vec<u8>,
}

/// An ELF file that is loaded in the sampled process: the program, or one of its libraries.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Module {
    /// The path of the ELF file. It is empty for a generated program.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    /// A generated program's ELF file. It is empty where there is a path.
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "bytes")]
    pub image: Vec<u8>,
    /// The load bias, which is added to an address in the file to give its address in memory.
    #[serde(with = "address")]
    pub bias: u64,
    /// The module's lowest address in memory.
    #[serde(with = "address")]
    pub start: u64,
    /// The address just past the module's last byte in memory.
    #[serde(with = "address")]
    pub end: u64,
}

/// The calls that were really made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Truth {
    /// The true callers, innermost first.
    pub callers: Vec<Caller>,
    /// Whether the stack has further callers, on which a walker is not judged.
    pub goes_on: bool,
    /// How the chain of frame pointers was corrupted, or `None` if it is intact.
    pub corruption: Option<Corruption>,
    /// The part of its function that the sampled instruction is in. Only a generated sample has this.
    pub phase: Option<Phase>,
    #[doc(hidden)]
    #[serde(with = "addresses")]
    pub saved: Vec<u64>,
}

/// A function that waits for a call to return.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Caller {
    /// The return address, with its Thumb bit and without a signature.
    #[serde(with = "address")]
    pub pc: u64,
    /// The caller's stack pointer.
    #[serde(with = "address")]
    pub sp: u64,
    /// The frame record of the function that it called, if the frame pointer leads to one.
    pub record: Option<Layout>,
}

/// A frame pointer, in its register or on the stack, that has been overwritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Corruption {
    /// The frame pointer points back at the innermost frame record.
    Cycle,
    /// The frame pointer points at unmapped memory above the stack.
    Unmapped,
    /// The frame pointer is off by two bytes.
    Misaligned,
    /// The frame pointer points at the last word of the stack.
    MappingEnd,
}

/// A stack walker's answer: the callers that it found in a [`Sample`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a list of `callers`")]
#[non_exhaustive]
pub struct Backtrace {
    /// The return addresses, innermost first, without the sample's own pc. A last one of zero is ignored.
    #[serde(with = "addresses")]
    pub callers: Vec<u64>,
    /// Whether the walker admits that there may be more callers than it lists.
    #[serde(default)]
    pub unsure: bool,
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub restored: BTreeMap<String, Address>,
}

impl Backtrace {
    /// Creates a complete backtrace from return addresses, innermost first. Add [`Self::unsure()`] if the walk stopped
    /// early.
    pub fn new(callers: impl IntoIterator<Item = u64>) -> Self {
        Self {
            callers: Vec::from_iter(callers),
            ..Self::default()
        }
    }

    /// Admits that the walk stopped early. What it lists must still be right.
    #[must_use]
    pub fn unsure(self) -> Self {
        Self {
            unsure: true,
            ..self
        }
    }

    /// Claims the first caller's `sp`, or one of its callee-saved registers, which is then judged too.
    #[must_use]
    pub fn restoring(mut self, register: &str, value: u64) -> Self {
        self.restored.insert(register.to_owned(), Address(value));
        self
    }
}

impl Memory for Stack {
    fn number(&self, address: u64, len: u64) -> Option<u64> {
        let start = usize::try_from(address.checked_sub(self.address)?).ok()?;
        Some(ByteOrder::Little.number(self.bytes.get(start..)?.get(..len as usize)?))
    }
}

impl Stack {
    #[doc(hidden)]
    pub fn new(address: u64, bytes: Vec<u8>) -> Self {
        Self { address, bytes }
    }

    /// Returns whether the byte at this address is in the copy.
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.bytes.len() as u64
    }
}

impl Sample {
    /// Returns the architecture of the sampled program.
    pub fn arch(&self) -> Arch {
        self.registers.arch
    }

    /// Reads the pointer-sized word at `address`, or returns `None` if it is not all in the stack.
    pub fn word(&self, address: u64) -> Option<u64> {
        self.stack.number(address, self.arch().word_size())
    }

    /// The sample of a moment at which `calls` are under way, outermost first. `is_whole` says that nothing
    /// called the first of them.
    #[doc(hidden)]
    pub fn new(
        registers: Registers,
        stack: Stack,
        modules: Arc<[Module]>,
        calls: &[Call],
        is_whole: bool,
    ) -> Self {
        let mut sample = Self {
            registers,
            compat: false,
            stack,
            modules,
            depth_max: DEPTH_MAX,
            truth: Truth::default(),
        };
        let mut callee = (Call::at(&sample.registers), sample.registers.thumb);
        // A caller on another stack is out of a walker's reach.
        for call in calls
            .iter()
            .rev()
            .take(DEPTH_MAX)
            .take_while(|call| call.sp() >= sample.stack.address)
        {
            if call.sp() > sample.stack.address + sample.stack.bytes.len() as u64 {
                break;
            }
            let record = sample.record_of(&callee.0, callee.1, call);
            sample.truth.callers.push(Caller {
                pc: call.pc(),
                sp: call.sp(),
                record,
            });
            callee = (*call, sample.arch() == Arch::Arm && call.pc() & 1 == 1);
        }
        sample.truth.goes_on = !is_whole || sample.truth.callers.len() < calls.len();
        sample.truth.saved = calls
            .last()
            .map_or(Vec::new(), |call| call.0[slot::SAVED].to_vec());
        sample
    }

    /// The layout by which a function's frame pointer leads to the state of its caller.
    fn record_of(&self, function: &Call, is_thumb: bool, caller: &Call) -> Option<Layout> {
        let arch = self.arch();
        Layout::ALL
            .into_iter()
            .filter(|layout| layout.arch() == arch && layout.is_thumb() == is_thumb)
            .find(|layout| {
                let (fp, callers_fp) = (
                    function.0[layout.frame_pointer()],
                    caller.0[layout.frame_pointer()],
                );
                let at = |offset| self.word(arch.add(fp, offset));
                let (link, returns) = layout.offsets();
                let is_return_address =
                    |value| arch.code_address(value) == arch.code_address(caller.pc());
                fp != callers_fp
                    && (function.sp()..caller.sp()).contains(&fp)
                    && link.is_none_or(|offset| at(offset) == Some(callers_fp))
                    && returns.is_none_or(|offset| at(offset).is_some_and(is_return_address))
            })
    }

    /// Says what is wrong with a sample from a file.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), String> {
        if !(1..=DEPTH_MAX).contains(&self.depth_max) || self.truth.callers.len() > self.depth_max {
            Err(format!(
                "`depth_max` must be from 1 to {DEPTH_MAX}, and cover the true callers"
            ))
        } else if self
            .stack
            .address
            .checked_add(self.stack.bytes.len() as u64)
            .is_none()
        {
            Err("the stack runs past the highest address".into())
        } else if !self.truth.callers.is_empty() && self.truth.saved.len() != slot::SAVED.len() {
            Err(format!("`saved` must have {} values", slot::SAVED.len()))
        } else if self
            .modules
            .iter()
            .any(|module| module.path.is_empty() == module.image.is_empty())
        {
            Err("a module needs either a `path` or an `image`".into())
        } else {
            Ok(())
        }
    }
}
