//! Walks a stack by its unwind tables: once as they say, and once with every step checked.

use std::rc::Rc;

use super::exidx::Entry;
use super::flow::{self, Flow, call_before};
use super::row::{Cfa, Recovered, Row};
use super::{Arch, Backtrace, Memory, Registers, slot};

/// The longest call instruction that is recognised.
const CALL_LEN_MAX: u64 = 7;
/// The most bytes of an epilogue before its return.
const EPILOGUE_LEN: u64 = 16;

/// What a walker may know of a program's files.
pub trait Code {
    /// The DWARF rules at an address.
    fn row(&self, address: u64) -> Option<Rc<Row>>;
    /// The `.ARM.exidx` entry for an address.
    fn entry(&self, address: u64) -> Option<Entry>;
    /// Where the function around an address starts.
    fn function(&self, address: u64) -> Option<u64>;
    /// Up to `len` bytes of code that end at an address.
    fn before(&self, address: u64, len: u64) -> &[u8];
}

/// Unwinds one frame. `is_caller` says that the pc is a return address, and so is past its call.
fn step(
    registers: &Registers,
    is_caller: bool,
    code: &impl Code,
    memory: &impl Memory,
) -> Option<Recovered> {
    let address = registers.pc.wrapping_sub(is_caller.into());
    match code.row(address) {
        Some(row) => Some(row.apply(registers, memory)),
        None if is_caller => Some(code.entry(address)?.apply(registers, memory)),
        None => None,
    }
}

/// `unwind` is told whether it is in a caller.
fn walk(
    start: &Registers,
    depth_max: usize,
    unwind: impl Fn(&Registers, bool) -> Option<Recovered>,
) -> Backtrace {
    let (arch, mut registers, mut backtrace) = (start.arch, start.clone(), Backtrace::default());
    while backtrace.callers.len() < depth_max {
        let Some(caller) = unwind(&registers, !backtrace.callers.is_empty()) else {
            return backtrace.unsure();
        };
        if caller.is_outermost() {
            break;
        }
        let Some(pc) = caller.get(slot::LINK).filter(|pc| *pc != 0) else {
            return backtrace.unsure();
        };
        backtrace.callers.push(pc);
        registers.slots[..slot::SCRATCH].copy_from_slice(&caller.call.0);
        (registers.pc, registers.thumb) = (arch.code_address(pc), arch == Arch::Arm && pc & 1 == 1);
    }
    backtrace
}

/// The backtrace that the tables give, with the first caller's registers.
pub fn trusting(
    start: &Registers,
    depth_max: usize,
    code: &impl Code,
    memory: &impl Memory,
) -> Backtrace {
    let first = step(start, false, code, memory);
    let restored = start
        .arch
        .slots()
        .filter(|slot| *slot <= slot::SP)
        .filter_map(|slot| Some((slot, first?.get(slot)?)));
    let backtrace = walk(start, depth_max, |registers, is_caller| {
        step(registers, is_caller, code, memory)
    });
    restored.fold(backtrace, |backtrace, (slot, value)| {
        backtrace.restoring(start.arch.name_of(slot), value)
    })
}

/// The callers that the tables give above a caller, whose pc is in the link register's slot.
pub fn onward(
    mut caller: Registers,
    depth_max: usize,
    code: &impl Code,
    memory: &impl Memory,
) -> Vec<u64> {
    caller.pc = caller.arch.code_address(caller.slots[slot::LINK]);
    walk(&caller, depth_max, |registers, _| {
        step(registers, true, code, memory)
    })
    .callers
}

/// The part of memory that belongs to a function and to its callers.
struct Live<'a, M> {
    memory: &'a M,
    from: u64,
}

impl<M: Memory> Memory for Live<'_, M> {
    fn number(&self, address: u64, len: u64) -> Option<u64> {
        (address >= self.from).then(|| self.memory.number(address, len))?
    }
}

/// The reference walker. It stops, and says that it is unsure, at the first frame that it cannot vouch for.
///
/// The stack pointer must rise with each caller, so it ends on any stack.
pub fn wary(
    start: &Registers,
    depth_max: usize,
    code: &impl Code,
    memory: &impl Memory,
) -> Backtrace {
    walk(start, depth_max, |callee, is_caller| {
        if !is_caller && is_undescribed_epilogue(callee, code) {
            return None;
        }
        let from = callee
            .sp()
            .saturating_sub(if is_caller { 0 } else { start.arch.red_zone() });
        let caller = step(callee, is_caller, code, &Live { memory, from })?;
        (caller.is_outermost() || is_plausible(callee, is_caller, &caller, code)?).then_some(caller)
    })
}

fn is_plausible(
    callee: &Registers,
    is_caller: bool,
    caller: &Recovered,
    code: &impl Code,
) -> Option<bool> {
    let (arch, sp, return_address) = (callee.arch, caller.get(slot::SP)?, caller.get(slot::LINK)?);
    let pc = arch.code_address(return_address);
    let rises = sp > callee.sp() || (sp == callee.sp() && !is_caller && arch.call_len() == 0);
    let call = call_before(arch, return_address, code.before(pc, CALL_LEN_MAX))?;
    // A stale link register leads back into the same function. So does a recursion, whose call shows it.
    let own = code.function(callee.pc.wrapping_sub(is_caller.into()));
    let is_fresh = code.function(pc - 1) != own || (own.is_some() && call.target == own);
    Some(
        rises
            && sp.is_multiple_of(arch.word_size())
            && (arch != Arch::Aarch64 || pc == return_address)
            && is_fresh,
    )
}

/// Some compilers leave epilogues out of their tables: the CFA's register has just changed, and its rule has not.
fn is_undescribed_epilogue(
    &Registers {
        arch, pc, thumb, ..
    }: &Registers,
    code: &impl Code,
) -> bool {
    let cfa = |address| match code.row(address)?.cfa {
        Cfa::Offset(base, offset) => Some((base, offset)),
        Cfa::Computed(_) => None,
    };
    let (Some(rule), recent) = (cfa(pc), code.before(pc, EPILOGUE_LEN)) else {
        return false;
    };
    let latest_first = (0..recent.len())
        .step_by(if thumb { 2 } else { 4 })
        .rev()
        .map(|start| &recent[start..]);
    latest_first
        .take_while(|rest| flow::of(arch, thumb, rest) != Flow::Return)
        .any(|rest| {
            flow::takes_down(arch, thumb, rest)[usize::from(rule.0 != slot::SP)]
                && cfa(pc - rest.len() as u64) == Some(rule)
        })
}
