//! The rules of the `bitfield` suite.

use crate::Rule;

const REVIEW: &str = "the constraints stated in the review of cilium/ebpf pull request 573";

/// Every rule, in the order of the manual.
pub static ALL: &[&Rule] = &[
    &WRONG_VALUE,
    &OVER_READ,
    &MISALIGNED,
    &TOO_WIDE,
    &REFUSED,
    &UNRESOLVED,
];

/// The load and shifts yield the field.
pub static WRONG_VALUE: Rule = Rule {
    name: "wrong-value",
    summary: "the relocated code does not yield the right value",
    explanation: "A program loads 1, 2, 4 or 8 bytes into a 64-bit register, shifts left to drop the bits above the field, and shifts right to drop those below it, extending the sign if the field is signed. For every content of the struct the result must be the field's value. Nothing at run time notices when it is not: the program just sees a wrong number. A plain read has only its offset relocated, so it goes wrong when the field has become a bitfield or has another size or sign. The same rule holds for the sizes, enumerators and answers about types that other relocations give.",
    source: "BPF_CORE_READ_BITFIELD in libbpf's bpf_core_read.h",
};

/// The load stays inside the struct.
pub static OVER_READ: Rule = Rule {
    name: "over-read",
    summary: "the load reaches outside the struct",
    explanation: "Every byte of the load must lie inside the outermost struct. The value may still be right, but the verifier rejects a direct read past the end of a type, and a probed read fails when the struct ends its page. This happens in packed structs, whose size need not be a multiple of the declared type's size.",
    source: REVIEW,
};

/// The load is aligned.
pub static MISALIGNED: Rule = Rule {
    name: "misaligned",
    summary: "the load's offset is no multiple of its size",
    explanation: "The offset from the start of the outermost struct must be a multiple of the load's size. The verifier rejects other loads where it enforces alignment, as it does on CPUs without efficient unaligned access.",
    source: REVIEW,
};

/// The load fits a register.
pub static TOO_WIDE: Rule = Rule {
    name: "too-wide",
    summary: "the load is wider than 8 bytes",
    explanation: "BPF has no load wider than 8 bytes, and both shifts work on one 64-bit register. Given a larger size, the direct read macro loads nothing and the probed one writes past its variable. This happens when a bitfield's declared type is __int128.",
    source: REVIEW,
};

/// A readable field is read.
pub static REFUSED: Rule = Rule {
    name: "refused",
    summary: "the loader gives up although a correct load exists",
    explanation: "When some aligned load of at most 8 bytes inside the struct holds the whole field, the loader must not fail or poison the instruction. When there is none, refusing is the only right answer. Nor may a loader reject a whole object for a relocation that it could resolve or poison, since code that is guarded by an existence check must load.",
    source: REVIEW,
};

/// Code that can run is relocated.
pub static UNRESOLVED: Rule = Rule {
    name: "unresolved",
    summary: "a relocation fails, in code that can run",
    explanation: "A loader that finds no match for a field, a type or an enumerator poisons the instruction: it puts a call of a helper that does not exist in its place. The verifier rejects the program if it can reach that instruction, and removes it otherwise, so such an access needs an existence check around it. Candidates that disagree fail the whole object.",
    source: "bpf_core_calc_relo_insn in the kernel's tools/lib/bpf/relo_core.c",
};
