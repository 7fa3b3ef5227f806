//! A BPF object with its sections joined, and its references to itself resolved.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::instruction::Instruction;
use crate::ByteOrder;

/// All the code of an object. Positions count instructions.
pub struct Code {
    /// The object's byte order.
    pub order: ByteOrder,
    /// Before relocation.
    pub instructions: Vec<Instruction>,
    /// In order.
    pub functions: Vec<Function>,
    /// What calls and wide loads refer to, by their positions.
    pub links: BTreeMap<usize, Link>,
    /// The memory that cannot change after loading.
    pub areas: Vec<Area>,
    /// The values that are set at load time.
    pub settings: Vec<Setting>,
    /// By the position of an instruction, the number of its CO-RE relocation.
    pub sites: BTreeMap<usize, usize>,
}

/// A program, or a function that programs call.
pub struct Function {
    /// Its symbol.
    pub name: String,
    /// Its instructions.
    pub range: Range<usize>,
    /// Whether it is a program.
    pub is_program: bool,
    /// Whether the verifier checks it by itself, and knows nothing of its arguments.
    pub is_global: bool,
}

/// What an instruction refers to.
pub enum Link {
    /// A function at a position.
    Function(usize),
    /// A place in an area.
    Area(usize, i64),
    /// A value that is set at load time.
    Setting(usize),
    /// The address of a kernel's symbol, or 0 if its BTF lacks it.
    WeakSymbol(String),
    /// A map, a variable or a kernel's symbol. Its address is not 0.
    Other,
}

/// Read-only memory.
#[derive(Default)]
pub struct Area {
    /// As in the object.
    pub bytes: Vec<u8>,
    /// The variables that a loader may set.
    pub variables: Vec<Range<i64>>,
    /// The settings in them, by offset.
    pub settings: BTreeMap<i64, usize>,
}

/// A number that is set at load time.
pub struct Setting {
    /// A variable, or a part of one such as `config.mode`.
    pub name: String,
    /// In bytes.
    pub size: u8,
    /// Whether its type is signed.
    pub is_signed: bool,
    /// Whether it can only be 0 or 1.
    pub is_bool: bool,
    /// What the object has. One that comes from the kernel has none.
    pub initial: Option<u64>,
}

impl Code {
    /// The number of the function around a position.
    pub fn function_at(&self, position: usize) -> Option<usize> {
        let after = self
            .functions
            .partition_point(|function| function.range.start <= position);
        after
            .checked_sub(1)
            .filter(|index| self.functions[*index].range.contains(&position))
    }

    /// Whether some jump of its function leads from one side of an instruction to the other.
    pub fn is_jumped_over(&self, position: usize) -> bool {
        let mut starts = self
            .function_at(position)
            .map_or(0..0, |index| self.functions[index].range.clone());
        starts.any(|start| {
            let target = self.instructions[start].jump_target(start);
            target.is_some_and(|target| (start > position) != (target > position))
        })
    }

    /// A function, and all that it can call.
    pub fn linked_functions(&self, function: usize) -> BTreeSet<usize> {
        let mut linked = BTreeSet::from([function]);
        let mut waiting = vec![function];
        while let Some(caller) = waiting.pop() {
            for (_, link) in self.links.range(self.functions[caller].range.clone()) {
                if let Link::Function(position) = link
                    && let Some(callee) = self.function_at(*position)
                    && linked.insert(callee)
                {
                    waiting.push(callee);
                }
            }
        }
        linked
    }

    /// The relocations of a function, and of all that it can call.
    pub fn linked_sites(&self, function: usize) -> Vec<usize> {
        let ranges = self
            .linked_functions(function)
            .into_iter()
            .map(|index| self.functions[index].range.clone());
        ranges
            .flat_map(|range| self.sites.range(range))
            .map(|(_, site)| *site)
            .collect()
    }
}
