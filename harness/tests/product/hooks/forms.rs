//! The instructions with which generated functions start, against those of a real library.

use std::collections::{BTreeMap, HashSet};
use std::fs;

use capstone::{Arch, Capstone, ExtraMode, Mode};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use understudy::internal::DebianSuite::{Bookworm, Trixie};
use understudy::internal::cases;
use understudy::patch::{Abi, Patching};

use super::libraries::glibc;

/// As much as a patch replaces.
const START_LEN: usize = 16;

/// The mnemonics of some code, each with whether it has an operand in memory, and on x86 with its size.
fn forms_of(disassembler: &Capstone, code: &[u8], is_x86: bool) -> Vec<String> {
    let decoded = disassembler.disasm_all(code, 0x1000_0000).unwrap();
    let mut forms = Vec::new();
    for instruction in decoded.iter() {
        if instruction.address() >= 0x1000_0000 + START_LEN as u64 {
            break;
        }
        let operands = instruction.op_str().unwrap();
        let mut form = instruction.mnemonic().unwrap().to_owned();
        if operands.contains(['[', '(']) {
            form.push_str(" memory");
        }
        if is_x86 && let Some((before, _)) = operands.split_once(" ptr") {
            form.push_str(before.rsplit(' ').next().unwrap());
        }
        // The instructions of its block would count once for each condition.
        let is_it = form.starts_with("it");
        forms.push(form);
        if is_it {
            break;
        }
    }
    forms
}

#[test]
fn nearly_every_instruction_that_starts_a_function_of_glibc_is_generated() {
    let all = Vec::from_iter(cases::<Patching>(0, None).filter(|case| case.context.keep_original));
    for (abi, architecture, arch, mode) in [
        (Abi::X86_64, "amd64", Arch::X86, Mode::Mode64),
        (Abi::I386, "i386", Arch::X86, Mode::Mode32),
        (Abi::Aarch64, "arm64", Arch::ARM64, Mode::Arm),
        (Abi::Thumb, "armhf", Arch::ARM, Mode::Thumb),
        (Abi::Ppc64ElfV2, "ppc64el", Arch::PPC, Mode::Mode64),
        (Abi::Riscv64, "riscv64", Arch::RISCV, Mode::RiscV64),
    ] {
        let extra: &[ExtraMode] = if abi == Abi::Riscv64 {
            &[ExtraMode::RiscVC]
        } else {
            &[]
        };
        let disassembler = Capstone::new_raw(arch, mode, extra.iter().copied(), None).unwrap();
        let forms = |code: &[u8]| {
            forms_of(
                &disassembler,
                &code[..code.len().min(2 * START_LEN)],
                arch == Arch::X86,
            )
        };
        let generated = all.iter().filter(|case| case.abi == abi);
        let generated =
            HashSet::<String>::from_iter(generated.flat_map(|case| forms(&case.context.site_code)));

        let suite = if abi == Abi::Riscv64 {
            Trixie
        } else {
            Bookworm
        };
        let data = fs::read(glibc(suite, architecture)).unwrap();
        let file = object::File::parse(&*data).unwrap();
        let text = file.section_by_name(".text").unwrap();
        let mut total = 0;
        let mut missing = BTreeMap::<String, usize>::new();
        for symbol in file.dynamic_symbols() {
            let is_in_state =
                (symbol.address() % 2 == 1) == (abi == Abi::Thumb) || arch == Arch::X86;
            let address = symbol.address() - u64::from(abi == Abi::Thumb && is_in_state);
            if symbol.kind() != SymbolKind::Text || !is_in_state {
                continue;
            }
            for form in forms(
                text.data_range(address, symbol.size())
                    .unwrap()
                    .unwrap_or_default(),
            ) {
                total += 1;
                if !generated.contains(&form) {
                    *missing.entry(form).or_default() += 1;
                }
            }
        }
        let missed: usize = missing.values().sum();
        println!("{abi}: {missed} of {total} are missing");
        assert!(total > 10_000 && missed * 200 < total, "{abi}: {missing:?}");
    }
}
