//! One instruction of every form with which a function may start.
//!
//! They come from the encodings and not from a list: each CPU's file tries the bit patterns that choose an operation,
//! an operand size or a way of addressing, and a disassembler says which of them are instructions that differ.

mod arm;
mod others;
mod x86;

use std::collections::HashSet;
use std::sync::OnceLock;

use understudy_model::code::Sweep;
use understudy_model::code::instruction::Control;
use understudy_model::patch::Abi;

use crate::disassembly::Disassembler;

/// Where a candidate is taken to be while it is examined.
const ORIGIN: u64 = 0x1000_0000;
/// A form that refers to the first bytes of its function would tell more about those than about itself.
const NEAR_LEN: u64 = 128;
/// A patcher may read a literal, which must therefore be in the function's library.
const LITERAL_REACH: u64 = 0xf000;

/// The bytes of each form. An ABI that shares its instructions with an earlier one has none.
pub fn of(abi: Abi) -> &'static [Vec<u8>] {
    static FORMS: [OnceLock<Vec<Vec<u8>>>; Abi::ALL.len()] =
        [const { OnceLock::new() }; Abi::ALL.len()];
    FORMS[abi as usize].get_or_init(|| match abi {
        Abi::I386 => x86::forms(32),
        Abi::X86_64 => x86::forms(64),
        Abi::Aarch64 => distinct(abi, arm::aarch64_candidates(), arm::is_usual_in_aarch64),
        Abi::Arm => distinct(abi, arm::arm_candidates(), arm::is_usual_in_arm),
        Abi::Thumb => distinct(abi, arm::thumb_candidates(), arm::is_usual_in_arm),
        Abi::Ppc64ElfV2 => distinct(abi, others::ppc_candidates(), others::is_usual_in_ppc),
        Abi::Riscv64 => distinct(abi, others::riscv_candidates(), others::is_usual_in_riscv),
        _ => Vec::new(),
    })
}

/// An instruction's text without its numbers, but for those in its mnemonic.
pub fn shape(text: &str) -> String {
    let (mnemonic, operands) = text.split_once(' ').unwrap_or((text, ""));
    let mut shape = format!("{mnemonic} ");
    for word in operands.split_inclusive(|letter: char| !letter.is_alphanumeric()) {
        let is_number = word.starts_with(|first: char| first.is_ascii_digit());
        let is_kept =
            |letter: &char| !letter.is_alphanumeric() || !is_number && !letter.is_ascii_digit();
        shape.extend(word.chars().filter(is_kept));
    }
    shape
}

/// The first candidate of each shape. One that refers back is another form than one that refers ahead.
fn distinct(abi: Abi, candidates: Vec<Vec<u8>>, is_usual: fn(&str) -> bool) -> Vec<Vec<u8>> {
    let is_thumb = abi == Abi::Thumb;
    let disassembler = Disassembler::in_state(abi.cpu(), is_thumb);
    let pointer = ORIGIN | u64::from(is_thumb);
    let mut sweep = Sweep::new(abi.cpu(), pointer, &[]);
    let mut seen = HashSet::new();
    let mut forms = Vec::new();
    for code in &candidates {
        sweep.restart(pointer, code);
        let Some((_, instruction)) = sweep.next() else {
            continue;
        };
        if matches!(instruction.control, Control::Invalid | Control::Trap) {
            continue;
        }
        let referred = instruction.control.direct_target().or(sweep.literal());
        let is_near = referred.is_some_and(|address| address.abs_diff(ORIGIN) < NEAR_LEN);
        let is_far = sweep
            .literal()
            .is_some_and(|address| address.abs_diff(ORIGIN) > LITERAL_REACH);
        if is_near || is_far {
            continue;
        }
        let refers_back = referred.is_some_and(|address| address < ORIGIN);
        if let Some((len, text)) = disassembler.decode(ORIGIN, code)
            && len == code.len()
            && is_usual(&text)
            && seen.insert((shape(&text), len, refers_back))
        {
            forms.push(code.clone());
        }
    }
    forms
}

fn each_in_memory(words: &[u32]) -> Vec<Vec<u8>> {
    words
        .iter()
        .map(|word| word.to_le_bytes().to_vec())
        .collect()
}

fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}
