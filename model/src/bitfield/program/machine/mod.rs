//! Follows every path of a program that the verifier would.

mod calls;
mod memory;
mod pointers;
mod registers;
mod sizes;

pub use calls::helper::argument_count;
pub use sizes::stale_strides;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::bits::Read;
use super::instruction::{self, Class, Instruction, jump};
use super::reads::{Access, Use};
use super::state::{State, Value};
use super::{Cause, Fault, World};

/// How many states are kept apart at one instruction. Further ones are joined, which ends every loop.
const STATES_MAX: usize = 32;
/// Five times what the verifier allows itself.
const STEPS_MAX: u64 = 5_000_000;

crate::names! {
    /// Why some paths were not followed.
    pub enum Stop {
        /// It has too many paths.
        Steps = "has more paths than the limit of 5,000,000 instructions allows",
        /// Where such a jump leads is not known.
        IndirectJump = "jumps through a table, which is not followed",
    }
}

/// What all the paths of a program have come to.
#[derive(Default)]
pub struct Trace {
    /// Each cause once for each relocation.
    pub faults: Vec<Fault>,
    /// The settings that were read while they had no value, with the constants that they were compared with.
    pub comparisons: BTreeMap<usize, BTreeSet<u64>>,
    pub stop: Option<Stop>,
}

impl Trace {
    pub fn has(&self, fault: &Fault) -> bool {
        self.faults
            .iter()
            .any(|own| own.site == fault.site && own.cause == fault.cause)
    }
}

/// Whether a path goes on.
#[derive(PartialEq)]
enum Flow {
    Next,
    End,
}

struct Machine<'a> {
    world: &'a World<'a>,
    settings: &'a [Option<u64>],
    jump_targets: HashSet<usize>,
    seen: HashMap<Vec<usize>, Vec<State>>,
    waiting: Vec<State>,
    /// The functions that have been started with nothing known.
    entered: HashSet<usize>,
    stale_strides: HashSet<u64>,
    /// By a frame and an offset in it, the size of the latest copy to there.
    copies: HashMap<(usize, i64), u64>,
    reported: HashSet<(usize, Cause)>,
    trace: Trace,
}

/// Runs a program. A setting that has no value may have any.
pub fn run(world: &World, program: usize, settings: &[Option<u64>]) -> Trace {
    let code = world.code;
    let mut machine = Machine {
        world,
        settings,
        jump_targets: HashSet::new(),
        seen: HashMap::new(),
        waiting: Vec::new(),
        entered: HashSet::new(),
        stale_strides: stale_strides(world, program),
        copies: HashMap::new(),
        reported: HashSet::new(),
        trace: Trace::default(),
    };
    for index in code.linked_functions(program) {
        let function = &code.functions[index];
        let targets = function
            .range
            .clone()
            .filter_map(|position| code.instructions[position].jump_target(position));
        machine.jump_targets.extend(targets);
        if function.is_global && world.verifies_uncalled_functions {
            machine.enter(index);
        }
    }
    machine.enter(program);
    machine.follow_all();
    machine.trace
}

impl Machine<'_> {
    fn enter(&mut self, function: usize) {
        if self.entered.insert(function) {
            let start = self.world.code.functions[function].range.start;
            self.waiting.push(State::at_entry(start));
        }
    }

    fn follow_all(&mut self) {
        let mut steps = 0;
        while let Some(mut state) = self.waiting.pop() {
            while self.is_new(&mut state) && self.step(&mut state) == Flow::Next {
                steps += 1;
                if steps > STEPS_MAX {
                    self.trace.stop = Some(Stop::Steps);
                    return;
                }
            }
        }
    }

    /// Whether a state could find anything that earlier ones could not. It may come to stand for several.
    fn is_new(&mut self, state: &mut State) -> bool {
        if !self.jump_targets.contains(&state.position) {
            return true;
        }
        let seen = self.seen.entry(state.trail()).or_default();
        if seen.iter().rev().any(|earlier| earlier.covers(state)) {
            return false;
        }
        if let Some(summary) = seen.get_mut(STATES_MAX) {
            *state = summary.join(state);
            if state == summary {
                return false;
            }
            *summary = state.clone();
        } else {
            seen.push(state.clone());
        }
        true
    }

    fn step(&mut self, state: &mut State) -> Flow {
        let position = state.position;
        let Some(&original) = self.world.code.instructions.get(position) else {
            return Flow::End;
        };
        state.position = original.next(position);
        let site = self.world.code.sites.get(&position).copied();
        // Only a jump that the verifier would reject leaves the program's own functions.
        if site.is_some_and(|site| !self.world.sites.contains_key(&site)) {
            return Flow::End;
        }
        let mut instruction = original;
        if let Some(site) = site {
            self.report(site, self.world.sites[&site].cause);
            let Some(patch) = self.world.sites[&site].patch else {
                // The verifier stops here. Going on finds the program's other faults too.
                if !original.is_store() {
                    *state.register(original.dst) = Value::UNKNOWN;
                }
                return Flow::Next;
            };
            instruction = original.patched(patch);
        }
        let is_resized = instruction::access_size(instruction.opcode)
            != instruction::access_size(original.opcode);
        match instruction.class() {
            Class::Arithmetic32 | Class::Arithmetic64 => self.compute(state, instruction, site),
            Class::Load => self.load_constant(state, instruction, position, site),
            Class::LoadRegister => self.load(state, instruction, site, is_resized),
            Class::StoreConstant | Class::StoreRegister => self.store(state, instruction, site),
            Class::Jump32 | Class::Jump64 => return self.jump(state, instruction, position),
        }
        Flow::Next
    }

    fn jump(&mut self, state: &mut State, instruction: Instruction, position: usize) -> Flow {
        let Some(target) = instruction.jump_target(position) else {
            if instruction.operation() == jump::CALL {
                return self.call(state, instruction, position);
            }
            return self.exit(state);
        };
        let is_taken = if instruction.operation() != jump::ALWAYS {
            self.compare(state, instruction)
        } else if instruction.has_register_operand() {
            self.trace.stop = Some(Stop::IndirectJump);
            return Flow::End;
        } else {
            Some(true)
        };
        match is_taken {
            Some(true) => state.position = target,
            Some(false) => {}
            None => self.waiting.push(State {
                position: target,
                frames: state.frames.clone(),
            }),
        }
        Flow::Next
    }

    fn record(&mut self, fault: Fault) {
        if self.reported.insert((fault.site, fault.cause)) {
            self.trace.faults.push(fault);
        }
    }

    fn report(&mut self, site: usize, cause: Option<Cause>) {
        if let Some(cause) = cause {
            self.record(Fault {
                site,
                cause,
                window: None,
                is_write: false,
            });
        }
    }

    fn report_access(&mut self, access: &Access, cause: Option<Cause>, is_write: bool) {
        if let Some(cause) = cause {
            self.record(Fault {
                site: access.read.site,
                cause,
                window: Some(access.window()),
                is_write,
            });
        }
    }

    /// The relocated offset of a field.
    fn offset_of(&self, site: usize) -> i64 {
        match self.world.sites[&site].patch {
            Some(patch) if instruction::form(patch.opcode) == Some(instruction::Form::Access) => {
                patch.offset.into()
            }
            Some(patch) => patch.constant,
            None => 0,
        }
    }

    fn access(&self, read: Read) -> Option<Access> {
        let [local, target] = self.world.sites[&read.site].shapes?;
        Some(Access {
            read,
            local,
            target,
            offset: self.offset_of(read.site),
        })
    }

    /// The program does something with a value that depends on all of its bits.
    fn consume(&mut self, value: &Value, purpose: Use) {
        if let Value::Bits(bits) = value
            && !bits.follows_shifts
            && let Some(access) = self.access(bits.read)
        {
            self.report_access(&access, access.judge_plain(bits.used(), purpose), false);
        }
    }
}
