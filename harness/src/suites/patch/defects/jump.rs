//! Finds out which of a patcher's known jumps it has written.

use understudy_model::cpu::{Cpu, Span};
use understudy_model::patch::isa::{aarch64, x86};
use understudy_model::patch::{Case, Patch, Step, Write};

use super::Seen;

/// Every jump that a patcher is known to write at an address, as released and with its defects fixed.
pub type Encodings = fn(&Case, &Patch, u64) -> Vec<Vec<u8>>;

/// A known jump, where it was found.
pub struct Jump {
    pub address: u64,
    pub bytes: Vec<u8>,
}

impl Jump {
    pub fn span(&self) -> Span {
        Span::new(self.address, self.bytes.len() as u64)
    }
}

fn sled(case: &Case) -> Span {
    Span::new(
        case.hook + case.context.hook_local_entry,
        case.context.hook_sled,
    )
}

pub(super) fn stores_in(steps: &[Step]) -> Vec<&Write> {
    let mut stores = Vec::new();
    for step in steps {
        if let Step::Store(write) = step {
            stores.push(write);
        }
    }
    stores
}

pub(super) fn outside_sled<'a>(case: &Case, mut stores: Vec<&'a Write>) -> Vec<&'a Write> {
    stores.retain(|store| !sled(case).covers(store.span()));
    stores
}

pub(super) fn is_return(step: &Step) -> bool {
    matches!(step, Step::Succeeds | Step::Fails)
}

/// What the call that patches the function stores. A later one may undo it.
fn first_stores(patch: &Patch) -> Vec<&Write> {
    match patch.steps() {
        Some(steps) => stores_in(steps.split(is_return).next().unwrap_or_default()),
        None => patch.writes().iter().collect(),
    }
}

/// What the last of these stores to an address has left there.
pub(super) fn stored_byte(stores: &[&Write], address: u64) -> Option<u8> {
    let last = stores
        .iter()
        .rfind(|store| store.span().contains(address))?;
    Some(last.bytes[(address - last.address) as usize])
}

/// How far into a function a jump may be, each with the bytes before it that a patcher may store too.
fn placements(case: &Case) -> Vec<(u64, Vec<u8>)> {
    let mut all = vec![(0, Vec::new())];
    match case.abi.cpu() {
        Cpu::I386 => all.push((4, x86::ENDBR32.into())),
        Cpu::X86_64 => all.push((4, x86::ENDBR64.into())),
        Cpu::Aarch64 => all.push((4, aarch64::BTI_C.to_le_bytes().into())),
        Cpu::Ppc64Le => all.extend([(8, Vec::new()), (case.context.site_local_entry, Vec::new())]),
        _ => {}
    }
    all
}

/// The known jump that these stores leave in the function, if they change nothing else.
pub(super) fn left_by(
    stores: &[&Write],
    case: &Case,
    patch: &Patch,
    encodings: Encodings,
) -> Option<Jump> {
    let old_code = case.site_code();
    let byte_at = |address: u64| {
        stored_byte(stores, address)
            .or_else(|| old_code.get((address - case.site) as usize).copied())
    };
    for (offset, lead) in placements(case) {
        let address = case.site + offset;
        for bytes in encodings(case, patch, address) {
            let expected = [&lead[..], &bytes].concat();
            let span = Span::new(address - lead.len() as u64, expected.len() as u64);
            let is_there = (span.address..)
                .zip(&expected)
                .all(|(at, byte)| byte_at(at) == Some(*byte));
            if is_there && stores.iter().all(|store| span.covers(store.span())) {
                return Some(Jump { address, bytes });
            }
        }
    }
    None
}

/// The known jump that an answer puts into the function, if that is all that it changes there.
pub fn jump(seen: &Seen, encodings: Encodings) -> Option<Jump> {
    let patch = seen.answer?;
    let stores = outside_sled(seen.case, first_stores(patch));
    left_by(&stores, seen.case, patch, encodings)
}

/// Whether an answer puts these bytes into the hook's sled.
pub fn has_in_sled(seen: &Seen, bytes: &[u8]) -> bool {
    let stores = seen.answer.map(first_stores).unwrap_or_default();
    (sled(seen.case).address..)
        .zip(bytes)
        .all(|(address, byte)| stored_byte(&stores, address) == Some(*byte))
}
