//! What each ABI lets a function do with the stack, and the rules about that.

use std::collections::BTreeMap;
use std::ops::Range;

use super::oracle::{Breach, Execution, breach};
use super::rules::{CALLER_STACK_WRITE, UNSAFE_STACK};
use super::scene::R2;
use super::{Flaw, Scene};
use crate::ByteOrder::Little;
use crate::cpu::{Cpu, Executed, MemoryAccess};

/// The stack at a function's entry. Offsets count from the stack pointer.
pub struct Frame {
    /// Bytes below the stack pointer that a signal leaves alone.
    pub red_zone: u64,
    /// The parts of the caller's frame that a callee may write, apart from one another.
    pub writable: &'static [Range<u64>],
    /// Where the caller may keep its TOC pointer.
    pub toc_slot: Option<u64>,
}

#[allow(clippy::single_range_in_vec_init)]
impl Frame {
    /// i386 psABI 2.2.2, "The Stack Frame". The return slot is left to `return-address`.
    pub(super) const I386: Self = Self {
        writable: &[0..4],
        ..Self::WITHOUT_RED_ZONE
    };

    /// x86-64 psABI 3.2.2, "The Stack Frame".
    pub(super) const X86_64: Self = Self {
        red_zone: 128,
        writable: &[0..8],
        toc_slot: None,
    };

    /// AAPCS64 and AAPCS32, "Universal stack constraints"; RISC-V psABI, "Integer Calling Convention".
    pub(super) const WITHOUT_RED_ZONE: Self = Self {
        red_zone: 0,
        writable: &[],
        toc_slot: None,
    };

    /// System V ABI, PowerPC supplement, "The Stack Frame": the LR save word.
    pub(super) const PPC32: Self = Self {
        writable: &[4..8],
        ..Self::WITHOUT_RED_ZONE
    };

    /// 64-bit PowerPC ELF ABI 1.9, 3.2.2: the CR and LR save areas, the TOC save area, and the eight doublewords of the
    /// parameter save area whose arguments are in registers.
    pub(super) const ELF_V1: Self = Self {
        red_zone: 288,
        writable: &[8..24, 40..112],
        toc_slot: Some(40),
    };

    /// 64-bit ELF V2 ABI, "The Stack Frame" and "Protected Zone": the CR save word, and the LR and TOC save
    /// doublewords. A caller need not have a parameter save area.
    pub(super) const ELF_V2: Self = Self {
        red_zone: 512,
        writable: &[8..12, 16..32],
        toc_slot: Some(24),
    };

    /// The word that [`Execution::stack_word`] is: the TOC slot, or else the one at the stack pointer.
    pub fn watched_word(&self) -> u64 {
        self.toc_slot.unwrap_or(0)
    }
}

pub(super) fn caller_stack_write(scene: &Scene, run: &Execution) -> Option<Breach> {
    let convention = scene.case.abi.convention();
    let sp = run.before[convention.cpu.stack_pointer()] as u64;
    let is_forbidden = |byte: u64| {
        let writable = convention.frame.writable;
        byte >= sp && !writable.iter().any(|range| range.contains(&(byte - sp)))
    };
    let mut stores = run.accesses.iter().filter(|access| access.is_store);
    if let Some(store) =
        stores.find(|store| (store.span.address..store.span.end()).any(is_forbidden))
    {
        let text = format!(
            "{} bytes are stored at sp{:+}, in the caller's frame",
            store.span.len,
            store.span.address.wrapping_sub(sp) as i64
        );
        let at = run.steps[store.step].span.address;
        return Some(breach(&CALLER_STACK_WRITE, Flaw::AboveSp, Some(at), text));
    }
    toc_slot(scene, run)
}

/// The caller reloads `r2` from its TOC slot after the call, so nothing else may be left there.
fn toc_slot(scene: &Scene, run: &Execution) -> Option<Breach> {
    let offset = scene.case.abi.convention().frame.toc_slot?;
    let (before, after) = run.stack_word;
    if after == before || u128::from(after) == run.before[R2] {
        return None;
    }
    let text =
        format!("the caller's TOC slot at sp+{offset} is left with something other than its r2");
    let at = run.last_store_to(scene, offset);
    Some(breach(&CALLER_STACK_WRITE, Flaw::TocSlot, at, text))
}

/// The first use of the stack that works only by luck. `entry_sp` is the stack pointer at the call.
pub(super) fn unsafe_stack(
    scene: &Scene,
    steps: &[Executed],
    accesses: &[MemoryAccess],
    entry_sp: u64,
) -> Option<Breach> {
    misaligned_access(scene, steps, accesses)
        .or_else(|| unprotected_value(scene, steps, accesses, entry_sp))
}

/// Arm ARM, "SP alignment checking", which Linux turns on with `SCTLR_EL1.SA0`.
fn misaligned_access(
    scene: &Scene,
    steps: &[Executed],
    accesses: &[MemoryAccess],
) -> Option<Breach> {
    if scene.case.abi.cpu() != Cpu::Aarch64 {
        return None;
    }
    let has_sp_as_base = |step: &Executed| {
        let word = Little.number(scene.bytes(step.span));
        let is_literal = word & 0x3b00_0000 == 0x1800_0000;
        word >> 5 & 31 == 31 && !is_literal
    };
    let mut accessing = accesses.iter().map(|access| &steps[access.step]);
    let step = accessing.find(|step| !step.sp.is_multiple_of(16) && has_sp_as_base(step))?;
    let text = format!(
        "memory is accessed through an sp that is {} past a multiple of 16, which raises SIGBUS",
        step.sp % 16
    );
    let at = Some(step.span.address);
    Some(breach(&UNSAFE_STACK, Flaw::MisalignedSp, at, text))
}

/// A value is loaded that has at some moment lain where the kernel puts a signal's frame.
fn unprotected_value(
    scene: &Scene,
    steps: &[Executed],
    accesses: &[MemoryAccess],
    entry_sp: u64,
) -> Option<Breach> {
    const STACK_DEPTH_MAX: u64 = 1 << 20;
    if accesses.is_empty() {
        return None;
    }
    let red_zone = scene.case.abi.convention().frame.red_zone;
    let stack = entry_sp.saturating_sub(STACK_DEPTH_MAX)..entry_sp;
    // Each stored byte, with the address of its instruction.
    let mut protected = BTreeMap::<u64, u64>::new();
    let mut exposed = BTreeMap::<u64, u64>::new();
    let mut accesses = accesses.iter().peekable();
    for (position, step) in steps.iter().enumerate() {
        let limit = step.sp.saturating_sub(red_zone);
        while let Some(lowest) = protected.first_entry()
            && *lowest.key() < limit
        {
            let (byte, writer) = lowest.remove_entry();
            exposed.insert(byte, writer);
        }
        while let Some(access) = accesses.next_if(|access| access.step == position) {
            let bytes = access.span.address..access.span.end();
            if access.is_store {
                for byte in bytes.filter(|byte| stack.contains(byte)) {
                    exposed.remove(&byte);
                    protected.insert(byte, step.span.address);
                }
            } else if let Some((byte, writer)) = exposed.range(bytes).next() {
                return Some(exposure(entry_sp - byte, red_zone, *writer));
            }
        }
    }
    None
}

fn exposure(depth: u64, red_zone: u64, writer: u64) -> Breach {
    let place = if red_zone == 0 {
        "below the stack pointer".to_owned()
    } else {
        format!("past the red zone of {red_zone} bytes")
    };
    let text = format!(
        "a value is kept at sp-{depth} while that is {place}, where a signal overwrites it"
    );
    breach(&UNSAFE_STACK, Flaw::BelowSp, Some(writer), text)
}
