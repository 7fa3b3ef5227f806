//! The seccomp programs that decide which calls stop a thread.

use std::collections::BTreeMap;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::arch::{NEWEST_CALL, Sysno, TARGET};
use super::syscall::{self, Syscall};

const MMAP_FLAGS_ARGUMENT: u8 = 3;
const FREED_LEN_ARGUMENT: u8 = 1;
/// A call that frees less memory than this is never trapped.
const FREED_LEN_MIN: u64 = 128 << 10;

/// Each call that is decoded, with a sample of what it decodes to.
fn known_calls() -> impl Iterator<Item = (Sysno, Syscall)> {
    let numbers = (0..=NEWEST_CALL as usize).filter_map(Sysno::new);
    numbers.map(|number| (number, syscall::sample(number)))
}

fn mmap_flags_are(mask: i32, value: i32) -> Vec<SeccompRule> {
    let masked = SeccompCmpOp::MaskedEq(mask as u64);
    only_if(MMAP_FLAGS_ARGUMENT, masked, value as u64)
}

fn only_if(argument: u8, operator: SeccompCmpOp, value: u64) -> Vec<SeccompRule> {
    let condition = SeccompCondition::new(argument, SeccompCmpArgLen::Qword, operator, value);
    let rule = condition.and_then(|condition| SeccompRule::new(vec![condition]));
    vec![rule.expect("it has one condition, on an argument that exists")]
}

fn compile(
    rules: BTreeMap<i64, Vec<SeccompRule>>,
    listed: SeccompAction,
    others: SeccompAction,
) -> BpfProgram {
    let program = SeccompFilter::new(rules, others, listed, TARGET).and_then(BpfProgram::try_from);
    program.expect("a filter has room for every call")
}

/// Traps these calls, and each that is not known.
pub fn first(is_trapped: impl Fn(&Syscall) -> bool) -> BpfProgram {
    let mut allowed = BTreeMap::new();
    for (number, sample) in known_calls() {
        if !is_trapped(&sample) {
            allowed.insert(number as i64, Vec::new());
        } else if number == Sysno::mmap {
            // Allocators make many of these.
            let rules = mmap_flags_are(libc::MAP_ANONYMOUS | libc::MAP_SHARED, libc::MAP_ANONYMOUS);
            allowed.insert(number as i64, rules);
        }
    }
    compile(allowed, SeccompAction::Allow, SeccompAction::Trace(0))
}

/// As [`first`], and traps the calls by which a debugger's breakpoints come and go: those that map code or make it
/// writable, and those that set the action of `SIGTRAP`.
#[cfg(all(feature = "frames", target_arch = "x86_64"))]
pub fn for_debugger(is_trapped: impl Fn(&Syscall) -> bool) -> BpfProgram {
    const PROTECTION_ARGUMENT: u8 = 2;
    let lacks = |bits: i32| only_if(PROTECTION_ARGUMENT, SeccompCmpOp::MaskedEq(bits as u64), 0);
    let mut allowed = BTreeMap::new();
    for (number, _) in known_calls().filter(|(_, sample)| !is_trapped(sample)) {
        let rules = match number {
            Sysno::mmap => lacks(libc::PROT_EXEC),
            Sysno::mprotect | Sysno::pkey_mprotect => lacks(libc::PROT_EXEC | libc::PROT_WRITE),
            Sysno::rt_sigaction => only_if(0, SeccompCmpOp::Ne, libc::SIGTRAP as u64),
            _ => Vec::new(),
        };
        allowed.insert(number as i64, rules);
    }
    compile(allowed, SeccompAction::Allow, SeccompAction::Trace(0))
}

/// Traps these calls as well as those of the first filter. Returns the instructions as the kernel takes them.
pub fn additional(is_trapped: impl Fn(&Syscall) -> bool) -> Vec<u8> {
    let mut trapped = BTreeMap::new();
    for (number, sample) in known_calls().filter(|(_, sample)| is_trapped(sample)) {
        let rules = if number == Sysno::mmap {
            mmap_flags_are(libc::MAP_ANONYMOUS, 0)
        } else if let Syscall::FreeMemory = sample {
            only_if(FREED_LEN_ARGUMENT, SeccompCmpOp::Ge, FREED_LEN_MIN)
        } else {
            Vec::new()
        };
        trapped.insert(number as i64, rules);
    }
    let mut bytes = Vec::new();
    for instruction in compile(trapped, SeccompAction::Trace(0), SeccompAction::Allow) {
        bytes.extend(instruction.code.to_ne_bytes());
        bytes.extend([instruction.jt, instruction.jf]);
        bytes.extend(instruction.k.to_ne_bytes());
    }
    bytes
}
