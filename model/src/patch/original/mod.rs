//! Compares a call through a trampoline with a call of the unpatched function.
//!
//! Both run from the same registers, in a memory in which every address can be read and written. So any code will do,
//! a real library's too. A call out of the function returns at once.

mod cut;

use std::collections::BTreeMap;

use super::oracle::{Breach, breach};
use super::rules::WRONG_ORIGINAL;
use super::{Flaw, Guarded, Scene, stack};
use crate::code::Sweep;
use crate::code::instruction::Control;
use crate::cpu::{Cpu, Executed, MemoryAccess, Register, Registers, Span, Stop};

/// The most that a trampoline is taken to put on the stack.
const PUSHED_LEN_MAX: u64 = 1024;
/// The most instructions that it is taken to stand for.
const MOVED_MAX: usize = 16;

/// What a call did.
pub struct Trace {
    /// The registers at its start.
    pub before: Registers,
    /// The addresses of its stack.
    pub stack: Span,
    /// The instructions that ran.
    pub steps: Vec<Executed>,
    /// What they loaded and stored.
    pub accesses: Vec<MemoryAccess>,
    /// The moments at which the two calls must agree.
    pub checkpoints: Vec<Checkpoint>,
}

/// A moment at which something outside the function can see the call.
pub struct Checkpoint {
    /// What happens.
    pub event: Event,
    /// The registers just before it.
    pub registers: Registers,
    /// How many accesses came before it.
    pub accesses: usize,
}

/// What happens at a [`Checkpoint`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// It calls the function at this address.
    Call(u64),
    /// The emulator steps over this instruction: a system call, a trap, or one that it cannot run.
    Skipped(Executed),
    /// It leaves the code for good, or gets no further.
    End(Stop),
}

/// What a comparison comes to.
pub enum Comparison {
    /// They do the same.
    Same,
    /// They do not.
    Different(Breach),
    /// From these registers, the unpatched function reaches no checkpoint, or depends on what is left on the stack.
    Inconclusive,
}

/// Judges the trampoline's call, `actual`, by the unpatched function's.
pub fn compare(unpatched: &Scene, right: &Trace, scene: &Scene, actual: &Trace) -> Comparison {
    let pair = Pair::new(unpatched, right, scene, actual);
    let checkpoints = pair.checkpoints_to_compare();
    if checkpoints.is_empty()
        || pair.reads_leftovers()
        || pair.unsafe_stack(unpatched, right).is_some()
    {
        return Comparison::Inconclusive;
    }
    for (expected, found) in checkpoints.iter().zip(&actual.checkpoints) {
        if let Some(difference) = pair.difference(expected, found) {
            return Comparison::Different(cut::explain(scene, actual, difference));
        }
    }
    match pair.unsafe_stack(scene, actual) {
        Some(mut found) => {
            found.text = format!("in a call of the original, {}", found.text);
            Comparison::Different(found)
        }
        None => Comparison::Same,
    }
}

struct Pair<'a> {
    unpatched: &'a Scene<'a>,
    right: &'a Trace,
    scene: &'a Scene<'a>,
    actual: &'a Trace,
    /// Where the unpatched function's calls return to.
    return_addresses: Vec<u64>,
}

fn wrong(flaw: Flaw, text: impl std::fmt::Display) -> Breach {
    let text = format!("a call of the original {text}");
    breach(&WRONG_ORIGINAL, flaw, None, text)
}

impl<'a> Pair<'a> {
    fn new(
        unpatched: &'a Scene<'a>,
        right: &'a Trace,
        scene: &'a Scene<'a>,
        actual: &'a Trace,
    ) -> Self {
        let is_call = |step: &&Executed| matches!(unpatched.control(step), Control::Call(_));
        let calls = right.steps.iter().filter(is_call);
        Self {
            unpatched,
            right,
            scene,
            actual,
            return_addresses: calls.map(|call| call.pointer() + call.span.len).collect(),
        }
    }

    /// Leaves out an end that is the emulator's limit, and whatever follows the function's own last instruction.
    fn checkpoints_to_compare(&self) -> &'a [Checkpoint] {
        let case = self.scene.case;
        let function_end = case.site + case.context.site_len.unwrap_or(0);
        let all = &self.right.checkpoints[..];
        let last = self.right.steps.last();
        let ends_with_jump =
            last.is_some_and(|step| matches!(self.unpatched.control(step), Control::Jump(_)));
        let is_meaningless = |checkpoint: &Checkpoint| match checkpoint.event {
            Event::End(Stop::Left(pointer)) => {
                case.abi.cpu().code_address(pointer) == function_end && !ends_with_jump
            }
            Event::End(_) => true,
            _ => false,
        };
        let is_trap = |checkpoint: &Checkpoint| match checkpoint.event {
            Event::Skipped(step) => self.unpatched.control(&step) == Control::Trap,
            _ => false,
        };
        match (all.iter().position(is_trap), all.last()) {
            (Some(trap), _) => &all[..=trap],
            (None, Some(last)) if is_meaningless(last) => &all[..all.len() - 1],
            _ => all,
        }
    }

    /// Whether the function reads stack that it has not written and the trampoline has, as it may to keep sp aligned.
    fn reads_leftovers(&self) -> bool {
        let below_entry =
            |span: Span| self.right.stack.covers(span) && span.end() <= self.entry_sp();
        let stores_to = |accesses: &[MemoryAccess], span: Span| {
            let mut stores = accesses.iter().filter(|access| access.is_store);
            stores.any(|store| store.span.overlaps(span))
        };
        let accesses = &self.right.accesses;
        accesses.iter().enumerate().any(|(position, load)| {
            let is_unwritten = |byte| !stores_to(&accesses[..position], Span::new(byte, 1));
            let is_leftover = |byte| stores_to(&self.actual.accesses, Span::new(byte, 1));
            !load.is_store
                && below_entry(load.span)
                && (load.span.address..load.span.end())
                    .any(|byte| is_unwritten(byte) && is_leftover(byte))
        })
    }

    fn entry_sp(&self) -> u64 {
        self.right.before[self.scene.case.abi.cpu().stack_pointer()] as u64
    }

    fn difference(&self, expected: &Checkpoint, found: &Checkpoint) -> Option<Breach> {
        if !self.is_same_event(expected.event, found.event) {
            return Some(wrong(Flaw::GoesAstray, self.describe(found.event)));
        }
        if let Event::Skipped(step) = expected.event
            && self.unpatched.control(&step) != Control::SystemCall
        {
            return None;
        }
        self.wrong_registers(expected, found)
            .or_else(|| self.stray_load(found))
            .or_else(|| self.wrong_memory(expected, found))
    }

    fn is_same_event(&self, expected: Event, found: Event) -> bool {
        let (Event::Skipped(old), Event::Skipped(new)) = (expected, found) else {
            return expected == found;
        };
        let instructions = self.scene.case.abi.convention().instructions;
        instructions.is_moved_copy(
            (old.span.address, self.unpatched.bytes(old.span)),
            (new.span.address, self.scene.bytes(new.span)),
        )
    }

    fn describe(&self, event: Event) -> String {
        match event {
            Event::Call(pointer) | Event::End(Stop::Left(pointer))
                if self.scene.is_arrival(pointer) =>
            {
                "reaches the hook".to_owned()
            }
            Event::Call(pointer) => format!("calls {pointer:#x}"),
            Event::End(Stop::Left(pointer)) => format!("goes to {pointer:#x}"),
            Event::End(Stop::BadAccess(page)) => format!("faults on the page at {page:#x}"),
            Event::End(Stop::Endless) => "never gets out".to_owned(),
            _ => "meets an invalid instruction, or one that the function does not have".to_owned(),
        }
    }

    /// A moved call returns to the trampoline.
    fn is_moved_return_address(&self, expected: u128, found: u128) -> bool {
        let is_in_trampoline = |pointer: u64| {
            let mut blocks = self.scene.patch.allocated().iter();
            blocks.any(|block| block.span().contains(pointer))
        };
        self.return_addresses.contains(&(expected as u64)) && is_in_trampoline(found as u64)
    }

    /// Whether the trampoline has branched to this address, as it may through any register that is no longer needed.
    fn is_branch_target(&self, value: u128) -> bool {
        let is_target = |checkpoint: &Checkpoint| match checkpoint.event {
            Event::Call(pointer) | Event::End(Stop::Left(pointer)) => u128::from(pointer) == value,
            _ => false,
        };
        let mut steps = self.actual.steps.iter();
        steps.any(|step| u128::from(step.pointer()) == value)
            || self.actual.checkpoints.iter().any(is_target)
    }

    /// The registers that the ABI names, and any other integer register in which the function has put something.
    fn wrong_registers(&self, expected: &Checkpoint, found: &Checkpoint) -> Option<Breach> {
        let convention = self.scene.case.abi.convention();
        let cpu = convention.cpu;
        let right = &expected.registers;
        let actual = &found.registers;
        let mut others = vec![Guarded::whole("sp", cpu.stack_pointer())];
        if let Some(link) = cpu.link_register() {
            others.push(Guarded::whole("link register", link));
        }
        for number in 0..32 {
            let register = Register::General(number);
            let is_listed = |guarded: &Guarded| guarded.register == register && guarded.mask == !0;
            if right[register] != actual[register]
                && right[register] != self.right.before[register]
                && !self.is_branch_target(actual[register])
                && !convention.guarded().chain(&others).any(is_listed)
            {
                others.push(Guarded::whole(&cpu.name_of_general(number), register));
            }
        }
        let mut values = Vec::new();
        for guarded in others.iter().chain(convention.guarded()) {
            let should_be = right[guarded.register] & guarded.mask;
            let is = actual[guarded.register] & guarded.mask;
            if is != should_be && !self.is_moved_return_address(should_be, is) {
                values.push((guarded.name.clone(), should_be, is));
            }
        }
        if values.is_empty() {
            return None;
        }
        let names = Vec::from_iter(values.iter().map(|(name, ..)| name.as_str())).join(", ");
        let mut breach = wrong(Flaw::OtherResult, format_args!("ends with a wrong {names}"));
        breach.values = values;
        Some(breach)
    }

    /// What the function's instructions would load from among its code, whether or not their conditions held.
    fn literals(&self) -> Vec<Span> {
        const LITERAL_LEN_MAX: u64 = 16;
        let cpu = self.scene.case.abi.cpu();
        let mut literals = Vec::new();
        if matches!(cpu, Cpu::Arm | Cpu::Aarch64) {
            let case = self.scene.case;
            let mut sweep = Sweep::new(cpu, case.site_pointer(), &case.context.site_code);
            for _ in 0..MOVED_MAX {
                if sweep.next().is_some()
                    && let Some(address) = sweep.literal()
                {
                    literals.push(Span::new(address, LITERAL_LEN_MAX));
                }
            }
        }
        literals
    }

    /// A load from the wrong place may yield the right value, or one that decides a branch the same way.
    fn stray_load(&self, found: &Checkpoint) -> Option<Breach> {
        let literals = self.literals();
        let is_expected = |span: Span| {
            literals.iter().any(|literal| literal.covers(span))
                || self.actual.stack.covers(span)
                || self
                    .scene
                    .memory
                    .iter()
                    .any(|(known, _)| known.covers(span))
                || self
                    .right
                    .accesses
                    .iter()
                    .any(|own| own.span.contains(span.address))
        };
        let mut accesses = self.actual.accesses[..found.accesses].iter();
        let load = accesses.find(|access| !access.is_store && !is_expected(access.span))?;
        let text = format!(
            "reads {:#x}, which the function does not",
            load.span.address
        );
        Some(wrong(Flaw::OtherResult, text))
    }

    /// Each byte that some accesses have stored, or `None` for one that is part of a return address.
    fn stored_bytes(&self, accesses: &[MemoryAccess]) -> BTreeMap<u64, Option<u8>> {
        let order = self.scene.case.abi.cpu().byte_order();
        let mut bytes = BTreeMap::new();
        for store in accesses.iter().filter(|access| access.is_store) {
            let value = order.bytes(store.value, store.span.len.min(8) as usize);
            let is_return_address = self.return_addresses.contains(&store.value);
            for (address, byte) in (store.span.address..=u64::MAX).zip(value) {
                bytes.insert(address, if is_return_address { None } else { Some(byte) });
            }
        }
        bytes
    }

    fn wrong_memory(&self, expected: &Checkpoint, found: &Checkpoint) -> Option<Breach> {
        let right = self.stored_bytes(&self.right.accesses[..expected.accesses]);
        let actual = self.stored_bytes(&self.actual.accesses[..found.accesses]);
        let sp = expected.registers[self.scene.case.abi.cpu().stack_pointer()] as u64;
        let is_below = |byte: u64, top: u64| self.right.stack.contains(byte) && byte < top;
        let is_missing = |(byte, value): &(&u64, &Option<u8>)| {
            value.is_some() && actual.get(byte) != Some(value) && !is_below(**byte, sp)
        };
        if let Some((byte, _)) = right.iter().find(is_missing) {
            let text = format!(
                "does not leave at {} what the function does",
                self.place(*byte)
            );
            return Some(wrong(Flaw::OtherResult, text));
        }
        // A function that has switched stacks lends the trampoline what lies below the new one.
        let is_pushed = |byte: u64| {
            let mut steps = self.actual.steps.iter();
            !self.right.stack.contains(byte)
                && steps.any(|step| step.sp.wrapping_sub(byte) <= PUSHED_LEN_MAX)
        };
        let is_extra = |byte: &&u64| {
            !right.contains_key(byte) && !is_below(**byte, self.entry_sp()) && !is_pushed(**byte)
        };
        let byte = actual.keys().find(is_extra)?;
        let text = format!("writes {}, which the function does not", self.place(*byte));
        Some(wrong(Flaw::OtherResult, text))
    }

    fn place(&self, address: u64) -> String {
        if self.right.stack.contains(address) {
            format!("sp{:+}", address.wrapping_sub(self.entry_sp()) as i64)
        } else {
            format!("{address:#x}")
        }
    }

    fn unsafe_stack(&self, scene: &Scene, trace: &Trace) -> Option<Breach> {
        stack::unsafe_stack(scene, &trace.steps, &trace.accesses, self.entry_sp())
    }
}
