//! Tells a patcher that has mistaken an instruction's length from one that has moved it wrongly.

use super::Trace;
use crate::code::Sweep;
use crate::cpu::{Cpu, Span};
use crate::patch::oracle::Breach;
use crate::patch::rules::WRONG_ORIGINAL;
use crate::patch::{Cause, Flaw, Scene};

/// No patcher moves more of a function.
const MOVED_LEN_MAX: usize = 48;

/// The same breach with a cause of its own, if the trampoline has only a part of an instruction.
pub fn explain(scene: &Scene, actual: &Trace, breach: Breach) -> Breach {
    let Some(end) = copy_ends_at(scene).or_else(|| goes_back_to(scene, actual)) else {
        return breach;
    };
    let Some(instruction) = instruction_around(scene, end) else {
        return breach;
    };
    let kept = end - instruction.address;
    Breach {
        violation: WRONG_ORIGINAL.broken(Cause::Flaw(Flaw::CutInstruction)),
        text: format!(
            "the trampoline has only {kept} of the {} bytes of the instruction at +{}, and {}",
            instruction.len,
            instruction.address - scene.case.site,
            breach.text
        ),
        at: Some(instruction.address),
        ..breach
    }
}

/// The function's instruction that has this address after its first byte.
fn instruction_around(scene: &Scene, address: u64) -> Option<Span> {
    let case = scene.case;
    let cpu = case.abi.cpu();
    let code = &case.context.site_code;
    let sweep = Sweep::new(
        cpu,
        case.site_pointer(),
        &code[..code.len().min(MOVED_LEN_MAX)],
    );
    let mut spans = sweep
        .map(|(pointer, instruction)| Span::new(cpu.code_address(pointer), instruction.len.into()));
    spans.find(|span| span.address < address && address < span.end())
}

/// On x86, the address in the function up to which the trampoline is a plain copy, unless what differs from there on
/// is an offset that had to change.
fn copy_ends_at(scene: &Scene) -> Option<u64> {
    let case = scene.case;
    if !matches!(case.abi.cpu(), Cpu::I386 | Cpu::X86_64) {
        return None;
    }
    let old = &case.context.site_code;
    let copy = scene.bytes(Span::new(scene.patch.original()?, MOVED_LEN_MAX as u64));
    let len = old
        .iter()
        .zip(copy)
        .take_while(|(old, new)| old == new)
        .count();
    let end = case.site + len as u64;
    let instruction = instruction_around(scene, end)?;
    let bytes = &old[(instruction.address - case.site) as usize..];
    let instructions = case.abi.convention().instructions;
    let is_the_same_anywhere = instructions.is_moved_copy((0x1000, bytes), (0x2000, bytes));
    if is_the_same_anywhere {
        Some(end)
    } else {
        None
    }
}

/// Where the call first goes from the trampoline to bytes of the function that are as they were.
fn goes_back_to(scene: &Scene, actual: &Trace) -> Option<u64> {
    let first = actual.steps.iter().find(|step| !scene.is_allocated(step))?;
    if scene.is_old(first) {
        Some(first.span.address)
    } else {
        None
    }
}
