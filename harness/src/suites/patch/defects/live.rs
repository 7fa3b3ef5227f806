//! Finds out how each call of a patcher has changed a function that threads are running.

use understudy_model::cpu::Cpu;
use understudy_model::patch::{Case, Step, Write};

use super::Seen;
use super::jump::{Encodings, is_return, left_by, outside_sled, stored_byte, stores_in};

/// The ways in which the real patchers change a function.
#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    /// It stores nothing there.
    Untouched,
    /// Each store has the bytes that will stay.
    Plain,
    /// It stores a branch to itself over the first instruction, waits, and then copies: that instruction last.
    Guarded,
}

/// The manner of each call in a live answer, if each is a known one and leaves a known jump or the old code.
pub fn manners(seen: &Seen, encodings: Encodings) -> Option<Vec<Manner>> {
    let case = seen.case;
    let patch = seen.answer?;
    let mut manners = Vec::new();
    let mut stores_so_far = Vec::new();
    for steps in patch.steps()?.split_inclusive(is_return) {
        let stores = outside_sled(case, stores_in(steps));
        stores_so_far.extend(&stores);
        if !leave_old_code(case, &stores_so_far) {
            left_by(&stores_so_far, case, patch, encodings)?;
        }
        let manner = if stores.is_empty() {
            Manner::Untouched
        } else if is_plain(case, steps) {
            Manner::Plain
        } else if is_guarded(case, steps) {
            Manner::Guarded
        } else {
            return None;
        };
        manners.push(manner);
    }
    Some(manners)
}

fn leave_old_code(case: &Case, stores: &[&Write]) -> bool {
    let old_code = case.site_code();
    let mut addresses = stores
        .iter()
        .flat_map(|store| store.address..store.span().end());
    addresses.all(|address| {
        let old = old_code.get(address.wrapping_sub(case.site) as usize);
        stored_byte(stores, address) == old.copied()
    })
}

/// Whether no store is changed by a later one.
fn all_stay(stores: &[&Write]) -> bool {
    stores.iter().all(|store| {
        (store.address..)
            .zip(&store.bytes)
            .all(|(address, byte)| stored_byte(stores, address) == Some(*byte))
    })
}

/// A patcher that takes its patch back after a failure copies twice.
fn is_plain(case: &Case, steps: &[Step]) -> bool {
    steps
        .split(|step| *step == Step::ProtectFails)
        .all(|part| all_stay(&outside_sled(case, stores_in(part))))
}

fn branch_to_itself(cpu: Cpu) -> Vec<u8> {
    match cpu {
        Cpu::I386 | Cpu::X86_64 => vec![0xeb, 0xfe],
        Cpu::Aarch64 => cpu.byte_order().words(&[0x1400_0000]),
        Cpu::Riscv64 => vec![0x01, 0xa0],
        _ => cpu.byte_order().words(&[0x4800_0000]),
    }
}

fn is_guarded(case: &Case, steps: &[Step]) -> bool {
    let Some(wait) = steps.iter().position(|step| *step == Step::Wait) else {
        return false;
    };
    let (before, after) = steps.split_at(wait);
    let until_failure = after.split(|step| *step == Step::ProtectFails).next();
    let copies = outside_sled(case, stores_in(until_failure.unwrap_or_default()));
    let [guard] = outside_sled(case, stores_in(before))[..] else {
        return false;
    };
    let Some((head, tail)) = copies.split_last() else {
        return false;
    };
    // RISC-V swaps a whole word, of which the branch is the first half.
    let branch = branch_to_itself(case.abi.cpu());
    let guard_end = guard.address + branch.len() as u64;
    guard.bytes.starts_with(&branch)
        && tail.iter().all(|store| store.address >= guard_end)
        && head.span() == guard.span()
        && is_plain(case, after)
}
