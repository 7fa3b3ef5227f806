//! The verdicts on random layouts and every way of reading a field, against running the relocated code.

use std::fmt::Write;
use std::fs;

use understudy_model::bitfield::btf::Btf;

use super::vm::{self, Vm};
use super::{compile, verdicts_of};
use crate::sandbox::Sandbox;

const SEEDS: u64 = 2;
const STRUCTS: usize = 150;
const CONTENTS: usize = 200;
/// Each reads `it->f`. The compiler cannot take a bitfield's address.
const READS: [(&str, bool); 5] = [
    ("it->f", true),
    ("BPF_CORE_READ(it, f)", false),
    ("BPF_CORE_READ_BITFIELD(it, f)", true),
    ("BPF_CORE_READ_BITFIELD_PROBED(it, f)", true),
    ("({ long long wide = it->f; wide; })", true),
];
/// What a program keeps of the value: all, whether it is zero, or the bits of a mask.
#[derive(Clone, Copy)]
enum Keep {
    All,
    IsSet,
    Mask(i64),
}

impl Keep {
    /// The compiler drops the part of a mask that lies outside the field.
    fn draw(random: &mut fastrand::Rng, width: usize) -> Self {
        match random.usize(..3) {
            0 if width > 1 => {
                Self::Mask(1 << random.usize(..width - 1) | 1 << random.usize(..width - 1))
            }
            1 => Self::IsSet,
            _ => Self::All,
        }
    }

    fn source(self) -> String {
        match self {
            Self::All => String::new(),
            Self::IsSet => " != 0".into(),
            Self::Mask(mask) => format!(" & {mask:#x}LL"),
        }
    }

    fn of(self, value: i64) -> i64 {
        match self {
            Self::All => value,
            Self::IsSet => (value != 0).into(),
            Self::Mask(mask) => value & mask,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Declaration {
    size: usize,
    is_signed: bool,
    width: Option<usize>,
    bits_before: usize,
}

impl Declaration {
    fn draw(random: &mut fastrand::Rng) -> Self {
        let size = 1 << random.usize(..4);
        Self {
            size,
            is_signed: random.bool(),
            width: random.bool().then(|| random.usize(1..=8 * size)),
            bits_before: random.usize(..24),
        }
    }

    /// Mostly one thing changes.
    fn changed(self, random: &mut fastrand::Rng) -> Self {
        let other = Self::draw(random);
        match random.usize(..6) {
            0 => self,
            1 => Self {
                is_signed: !self.is_signed,
                ..self
            },
            2 | 3 => Self {
                bits_before: other.bits_before,
                ..self
            },
            _ => other,
        }
    }

    fn bits(self) -> usize {
        self.width.unwrap_or(8 * self.size)
    }

    fn source(self, name: &str) -> String {
        let sign = if self.is_signed { "signed" } else { "unsigned" };
        let base = ["char", "short", "int", "long long"][self.size.ilog2() as usize];
        let width = self
            .width
            .map(|width| format!(" : {width}"))
            .unwrap_or_default();
        format!(
            "struct {name} {{ unsigned lead : {}; {sign} {base} f{width}; long tail[2]; }}",
            self.bits_before + 1
        )
    }
}

/// The field's value, by the kernel's BTF and one bit at a time.
fn value_in(memory: &[u8], kernel: &Btf, name: &str) -> i64 {
    let record = kernel.types().find(|ty| ty.name() == name).unwrap();
    let member = record.member(1).unwrap();
    let width = member
        .bit_width
        .map_or(8 * member.ty.size().unwrap(), u64::from);
    let bit = |index: u64| {
        i64::from(
            memory[(member.bit_offset + index) as usize / 8] >> ((member.bit_offset + index) % 8)
                & 1,
        )
    };
    let top = if member.ty.is_signed() {
        -bit(width - 1)
    } else {
        bit(width - 1)
    };
    (0..width - 1)
        .rev()
        .fold(top, |value, index| value << 1 | bit(index))
}

/// Random, or one bit alone, which a test for zero needs.
fn contents(random: &mut fastrand::Rng, round: usize) -> [u8; 32] {
    if round < 128 {
        return std::array::from_fn(|index| u8::from(index == round / 8) << (round % 8));
    }
    std::array::from_fn(|_| random.u8(..))
}

fn verdicts_agree_with_execution(seed: u64, cpu: &str) {
    let sandbox = Sandbox::new();
    sandbox.run(&["setup", "libbpf@1.8"]).exits(0);
    let mut random = fastrand::Rng::with_seed(seed);
    let mut program = String::from(
        "#include <linux/types.h>\n#include <bpf/bpf_helpers.h>\n#include <bpf/bpf_core_read.h>\nlong in[4], out;\n",
    );
    let mut kernel = String::new();
    let mut cases = Vec::new();
    for index in 0..STRUCTS {
        let local = Declaration::draw(&mut random);
        let target = local.changed(&mut random);
        let name = format!("s{index}");
        writeln!(
            program,
            "{} __attribute__((preserve_access_index));",
            local.source(&name)
        )
        .unwrap();
        writeln!(kernel, "{} v{index};", target.source(&name)).unwrap();
        for (read, _) in READS
            .iter()
            .filter(|(_, takes_bitfields)| *takes_bitfields || local.width.is_none())
        {
            let keep = Keep::draw(&mut random, local.bits());
            let text = keep.source();
            let number = cases.len();
            writeln!(program, "SEC(\"socket\") int p{number}(void *context) {{ struct {name} *it = (void *)in; out = {read}{text}; return 0; }}").unwrap();
            cases.push((name.clone(), local, target, keep));
        }
    }
    compile(
        &sandbox,
        sandbox.write("program.c", &program),
        "program.o",
        &[cpu],
    );
    compile(
        &sandbox,
        sandbox.write("kernel.c", &kernel),
        "kernel.o",
        &[],
    );
    let result = sandbox.json(
        1,
        &[
            "bitfield",
            "check",
            "program.o",
            "--target",
            "kernel.o",
            "--subject",
            "reference",
            "--subject",
            "libbpf@1.8",
        ],
    );
    let verdicts = verdicts_of(&result["runs"][0]);
    assert_eq!(verdicts, verdicts_of(&result["runs"][1]));

    let [object, target] =
        ["program.o", "kernel.o"].map(|file| fs::read(sandbox.path(file)).unwrap());
    let types = Btf::parse(vm::section(&target, ".BTF"), None).unwrap();
    let mut vm = Vm::load(&object, &target).unwrap();
    let mut disagreements = String::new();
    let mut seen = std::collections::BTreeSet::new();
    for ((name, local, target, keep), (function, verdict)) in cases.into_iter().zip(verdicts) {
        let mut truth = "ok";
        for round in 0..CONTENTS {
            let memory = contents(&mut random, round);
            vm.variable("in")[..32].copy_from_slice(&memory);
            if vm.run(function).is_err() {
                truth = "unresolved";
            } else if vm.variable("out")[..8]
                != keep.of(value_in(&memory, &types, &name)).to_le_bytes()
            {
                truth = "wrong-value";
            }
        }
        // Another sign of 64 bits changes what the value means and not its bits, and that of one bit is not judged.
        let has_only_other_sign =
            local.is_signed != target.is_signed && local.bits() == target.bits();
        let is_excused = has_only_other_sign
            && matches!(
                (local.bits(), truth, verdict[0]),
                (64, "ok", _) | (1, _, "ok")
            );
        if verdict != [truth] && !is_excused {
            let line = program
                .lines()
                .find(|line| line.contains(&format!(" {function}(")))
                .unwrap();
            writeln!(
                disagreements,
                "{verdict:?}, and runs as {truth}:\n  {}\n  {}\n  {line}",
                local.source(&name),
                target.source(&name)
            )
            .unwrap();
        }
        seen.insert(truth);
    }
    assert!(disagreements.is_empty(), "{disagreements}");
    assert_eq!(Vec::from_iter(seen), ["ok", "unresolved", "wrong-value"]);
}

#[test]
fn with_64_bit_registers_alone() {
    for seed in 0..SEEDS {
        verdicts_agree_with_execution(2 * seed + 1, "-mcpu=v1");
    }
}

#[test]
fn with_32_bit_arithmetic() {
    for seed in 0..SEEDS {
        verdicts_agree_with_execution(2 * seed + 2, "-mcpu=v3");
    }
}
