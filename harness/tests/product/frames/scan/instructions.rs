//! Which callee-saved registers a scan takes a random instruction to change, against which the emulator changes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use unicorn_engine::{Arch, HookType, Mode, Prot, RegisterARM, RegisterARM64, Unicorn};

use super::undecided;
use crate::compilers::{AARCH64, ARM};
use crate::sandbox::{Sandbox, items, text};

const INSTRUCTIONS: usize = 12_000;
const STATES: usize = 6;
const CODE: u64 = 0x7000_0000;
const PAGE: u64 = 0x1000;

#[derive(Clone, Copy, PartialEq)]
enum Set {
    Aarch64,
    Arm,
    Thumb,
}

struct Cpu {
    set: Set,
    engine: Unicorn<'static, Vec<u64>>,
    /// Every register that gets a random value, with its name if a callee must keep it.
    registers: Vec<(i32, Option<String>)>,
    /// An instruction that changes one of these leaves no frame to judge.
    vital: [i32; 2],
}

impl Cpu {
    fn new(set: Set) -> Self {
        let numbered =
            |first: i32, count: i32, prefix: &'static str, kept: std::ops::Range<i32>| {
                (0..count).map(move |number| {
                    let name = kept.contains(&number).then(|| format!("{prefix}{number}"));
                    (first + number, name)
                })
            };
        let (mut engine, mut registers, vital);
        if set == Set::Aarch64 {
            engine = Unicorn::new_with_data(Arch::ARM64, Mode::ARM, Vec::new()).unwrap();
            engine
                .ctl_set_cpu_model(unicorn_engine::Arm64CpuModel::MAX as i32)
                .unwrap();
            // Floating point and SVE are allowed.
            engine
                .reg_write(RegisterARM64::CPACR_EL1, 0x33_0000)
                .unwrap();
            registers = Vec::from_iter(numbered(RegisterARM64::X0 as i32, 29, "x", 19..29));
            registers.push((RegisterARM64::X29 as i32, Some("x29".into())));
            registers.extend(numbered(RegisterARM64::D0 as i32, 32, "d", 8..16));
            vital = [RegisterARM64::SP as i32, RegisterARM64::X30 as i32];
        } else {
            engine = Unicorn::new_with_data(Arch::ARM, Mode::ARM, Vec::new()).unwrap();
            engine
                .ctl_set_cpu_model(unicorn_engine::ArmCpuModel::MAX as i32)
                .unwrap();
            engine.reg_write(RegisterARM::C1_C0_2, 0xf0_0000).unwrap();
            engine.reg_write(RegisterARM::FPEXC, 1 << 30).unwrap();
            registers = Vec::from_iter(numbered(RegisterARM::R0 as i32, 13, "r", 4..12));
            registers.extend(numbered(RegisterARM::D0 as i32, 32, "d", 8..16));
            vital = [RegisterARM::SP as i32, RegisterARM::LR as i32];
        }
        let map = |engine: &mut Unicorn<Vec<u64>>, _, address: u64, _, _| {
            let page = address & !(PAGE - 1);
            engine.get_data_mut().push(page);
            let pattern = Vec::from_iter((0..PAGE).map(|offset| (offset * 37 + 11) as u8));
            engine.mem_map(page, PAGE, Prot::READ | Prot::WRITE).is_ok()
                && engine.mem_write(page, &pattern).is_ok()
        };
        let unmapped = HookType::MEM_READ_UNMAPPED | HookType::MEM_WRITE_UNMAPPED;
        engine.add_mem_hook(unmapped, 1, 0, map).unwrap();
        engine.mem_map(CODE, 16 * PAGE, Prot::ALL).unwrap();
        Self {
            set,
            engine,
            registers,
            vital,
        }
    }

    fn draw(&self, random: &mut fastrand::Rng) -> Vec<u8> {
        let word = random.u32(..);
        let (mask, pattern) = match (self.set, random.u32(..4)) {
            (Set::Thumb, 0) => return random.u16(..0xd000).to_le_bytes().to_vec(),
            // Vector instructions and those with many fixed bits would hardly ever be drawn.
            (Set::Thumb, 1) => (0x0000_ec00, 0x0000_ec00),
            (Set::Thumb, _) => (0x0000_e800, 0x0000_e800),
            (Set::Arm, 0) => (0xfc00_0000, 0xf000_0000),
            (Set::Arm, 1) => (0xfc00_0e00, 0xec00_0a00),
            (Set::Arm, _) => (0xf800_0000, 0xe000_0000),
            (Set::Aarch64, 0) => (0x8c00_0018, 0x0c00_0008),
            (Set::Aarch64, 1) => (0x1e00_0018, 0x0400_0008),
            (Set::Aarch64, _) => (0, 0),
        };
        (word & !mask | pattern).to_le_bytes().to_vec()
    }

    /// The registers that an instruction changes in some random states, if it runs straight on in all of them.
    fn changed_by(
        &mut self,
        address: u64,
        code: &[u8],
        random: &mut fastrand::Rng,
    ) -> Option<BTreeSet<String>> {
        let mut changed = BTreeSet::new();
        let end = address + code.len() as u64;
        self.engine.mem_write(address, code).unwrap();
        for _ in 0..STATES {
            let mut before = Vec::new();
            for (register, name) in &self.registers {
                let is_float = before.len() + 32 >= self.registers.len();
                let value = if is_float {
                    random.u64(..)
                } else {
                    0x1000_0000 + 16 * random.u64(..1 << 20)
                };
                self.engine.reg_write(*register, value).unwrap();
                before.push((*register, name, value));
            }
            for register in self.vital {
                self.engine.reg_write(register, 0x2345_6780).unwrap();
            }
            let outcome =
                self.engine
                    .emu_start(address | u64::from(self.set == Set::Thumb), end, 0, 1);
            for page in std::mem::take(self.engine.get_data_mut()) {
                _ = self.engine.mem_unmap(page, PAGE);
            }
            let is_intact = |register: &i32| self.engine.reg_read(*register) == Ok(0x2345_6780);
            if outcome.is_err()
                || self.engine.pc_read() != Ok(end)
                || !self.vital.iter().all(is_intact)
            {
                return None;
            }
            for (register, name, value) in before {
                if self.engine.reg_read(register) != Ok(value) {
                    changed.extend(name.clone());
                }
            }
        }
        Some(changed)
    }

    /// What changes the CPU's mode or its system registers would spoil the instructions after it.
    fn is_ordinary(&self, code: &[u8]) -> bool {
        match (self.set, code) {
            (Set::Aarch64, [.., third, top]) => {
                // The emulator aborts on the unallocated encodings among the vectors of half precision.
                let is_half = top & 0x8f == 0x0e && (third & 0x60 == 0x40 || third & 0x7e == 0x78);
                top & 0x1c != 0x14 && !is_half
            }
            (Set::Arm, [_, second, third, top]) => {
                let is_status = top & 0x0d == 0x01 && third & 0x90 == 0;
                let is_coprocessor = top & 0x0c == 0x0c
                    && (second & 0x0e != 0x0a || third & 0xf0 == 0xe0 && code[0] & 0x10 != 0);
                !is_status && !is_coprocessor && second >> 4 != 15
            }
            (_, [_, first]) => {
                ![0x44, 0x46, 0x47, 0xb1, 0xb3, 0xb6, 0xb9, 0xbb, 0xbf].contains(first)
            }
            (_, [second, first, low, high]) => {
                let is_control = first & 0xf8 == 0xf0 && high & 0x80 != 0;
                let is_coprocessor = first & 0xec == 0xec && first & 3 != 3;
                let is_float = high & 0x0e == 0x0a && !(second & 0xf0 == 0xe0 && low & 0x10 != 0);
                !is_control && (!is_coprocessor || is_float)
            }
            _ => false,
        }
    }
}

fn agrees_with_the_emulator(set: Set, compiler: &str, preamble: &str, leave: &str) {
    let (mut cpu, mut random) = (Cpu::new(set), fastrand::Rng::with_seed(15));
    let mut source = format!("{preamble}\n");
    let mut truths = BTreeMap::new();
    for index in 0..INSTRUCTIONS {
        let code = cpu.draw(&mut random);
        let name = format!(
            "i{}",
            hex::encode(Vec::from_iter(code.iter().rev().copied()))
        );
        if !cpu.is_ordinary(&code) || truths.contains_key(&name) {
            continue;
        }
        let Some(changed) = cpu.changed_by(CODE + 4 * index as u64, &code, &mut random) else {
            continue;
        };
        let directive = match (set, &code[..]) {
            (Set::Thumb, [a, b]) => format!(".inst.n 0x{b:02x}{a:02x}"),
            (Set::Thumb, [a, b, c, d]) => format!(".inst.w 0x{b:02x}{a:02x}{d:02x}{c:02x}"),
            _ => format!(".inst 0x{}", &name[1..]),
        };
        writeln!(
            source,
            ".section .text.{name}; .globl {name}; .type {name}, %function"
        )
        .unwrap();
        writeln!(
            source,
            "{name}: .cfi_startproc; {directive}; {leave}; .cfi_endproc"
        )
        .unwrap();
        truths.insert(name, changed);
    }
    let sandbox = Sandbox::new();
    let object = sandbox.build_with("random.o", &format!("{compiler} -c"), "random.s", &source);
    let report = understudy::frames::Scan::new(object).run().unwrap();
    let result = serde_json::from_str(&report.render(understudy::Format::Json)).unwrap();
    let open = undecided(&result);

    let mut claims = BTreeMap::<&str, BTreeSet<String>>::new();
    for finding in items(&result["runs"][0]["findings"]) {
        let (_, names) = text(&finding["summary"]).rsplit_once("a wrong ").unwrap();
        claims
            .entry(text(&finding["cause"]))
            .or_default()
            .extend(names.split(", ").map(String::from));
    }
    let (mut missed, mut unconfirmed) = (Vec::new(), Vec::new());
    for (name, truth) in truths
        .iter()
        .filter(|(name, _)| !open.contains(name.as_str()))
    {
        let claim = claims.remove(name.as_str()).unwrap_or_default();
        if !truth.is_subset(&claim) {
            missed.push(format!("{name}: {truth:?}, not {claim:?}"));
        } else if claim != *truth {
            unconfirmed.push(format!("{name}: {truth:?}, not {claim:?}"));
        }
    }
    let changing = truths
        .values()
        .filter(|changed| !changed.is_empty())
        .count();
    assert!(
        changing > 1000 && open.len() < truths.len() / 50,
        "{changing} {open:?}"
    );
    assert_eq!(missed, [] as [String; 0]);
    // A write may leave the value as it was, as one under a false predicate or an accumulation of zero does.
    assert!(unconfirmed.len() < changing / 25, "{unconfirmed:#?}");
}

#[test]
fn on_aarch64() {
    agrees_with_the_emulator(Set::Aarch64, AARCH64, "", "ret");
}

#[test]
fn on_arm() {
    agrees_with_the_emulator(Set::Arm, ARM, ".arm", "bx lr");
}

#[test]
fn on_thumb() {
    agrees_with_the_emulator(Set::Thumb, ARM, ".syntax unified; .thumb", "bx lr");
}
