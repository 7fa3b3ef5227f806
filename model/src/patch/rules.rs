//! The rules of the `patch` suite.

use crate::Rule;

const CONVENTIONS: &str = "the System V psABIs for i386, x86-64 and PowerPC, AAPCS32 and AAPCS64, the RISC-V psABI, and the 64-bit PowerPC ELF ABIs";
const PADS: &str = "Intel SDM volume 1, Control-flow Enforcement Technology; Arm ARM, Branch Target Identification";
const PURPOSE: &str = "what a patcher promises its caller";

/// Every rule, in the order of the manual.
pub static ALL: &[&Rule] = &[
    &WRONG_TARGET,
    &ARGUMENT_CLOBBER,
    &CALLEE_SAVED_CLOBBER,
    &STACK_POINTER,
    &RETURN_ADDRESS,
    &CALLER_STACK_WRITE,
    &OVERRUN,
    &LANDING_PAD_SITE,
    &LANDING_PAD_HOOK,
    &SHADOW_STACK,
    &TOC,
    &R12_GLOBAL_ENTRY,
    &FALSE_SUCCESS,
    &BRANCH_INTO_PATCH,
    &TORN_PATCH,
    &WRONG_ORIGINAL,
    &PAGE_PROTECTION,
    &NOT_RESTORED,
    &UNSAFE_STACK,
];

/// Control reaches the hook.
pub static WRONG_TARGET: Rule = Rule {
    name: "wrong-target",
    summary: "a call does not reach the hook",
    explanation: "From every entry point of the function and every register state, the patch must transfer control to an entry point of the hook. It must not go anywhere else, run on into the function's old code, fault, or loop for ever. The usual causes are a displacement that is out of range, a lost carry and an unwanted sign extension, and on 32-bit Arm a lost Thumb bit. When this rule is broken there is no arrival to examine, so only overrun and landing-pad-site are reported beside it.",
    source: PURPOSE,
};

/// The arguments arrive.
pub static ARGUMENT_CLOBBER: Rule = Rule {
    name: "argument-clobber",
    summary: "an argument register differs on arrival at the hook",
    explanation: "The hook must receive what the caller passed, in every register that can carry an argument. That includes the less obvious ones: al, which counts the vector arguments of a variadic call on x86-64, x8, which points to the result on AArch64, and CR bit 6 on 32-bit PowerPC. A register that is borrowed and restored is fine.",
    source: CONVENTIONS,
};

/// The caller's registers survive.
pub static CALLEE_SAVED_CLOBBER: Rule = Rule {
    name: "callee-saved-clobber",
    summary: "a callee-saved or reserved register differs on arrival at the hook",
    explanation: "The hook preserves the values that it receives in callee-saved registers, so whatever the patch changed in one is what the caller finds there after the call. The direction flag and the floating-point modes count as such registers. A register that is borrowed and restored is fine.",
    source: CONVENTIONS,
};

/// The stack pointer survives.
pub static STACK_POINTER: Rule = Rule {
    name: "stack-pointer",
    summary: "the stack pointer differs on arrival at the hook",
    explanation: "The hook finds its stack arguments, and on x86 its return address, through the stack pointer, and relies on its alignment. A call in place of a jump on x86 breaks this rule.",
    source: CONVENTIONS,
};

/// The hook returns to the caller.
pub static RETURN_ADDRESS: Rule = Rule {
    name: "return-address",
    summary: "the return address differs on arrival at the hook",
    explanation: "The hook must return to the function's caller. The link register, or on x86 the word at the stack pointer on entry, must hold what the caller put there. Signing the link register without authenticating it again changes it too.",
    source: CONVENTIONS,
};

/// The caller's frame is not written.
pub static CALLER_STACK_WRITE: Rule = Rule {
    name: "caller-stack-write",
    summary: "the patch writes to the caller's part of the stack",
    explanation: "Memory at and above the stack pointer on entry holds stack arguments, the back chain and the caller's variables, so the patch may write only below it. PowerPC gives a callee some words there: those in which it saves the link and condition registers, under ELFv1 those of its register arguments, and the TOC slot, which may be given only the caller's r2. The return slot of x86 is judged by return-address instead.",
    source: CONVENTIONS,
};

/// The patch fits.
pub static OVERRUN: Rule = Rule {
    name: "overrun",
    summary: "the patch is written outside the function",
    explanation: "Every written byte must lie inside the function, or inside a sled that the hook reserves for the patcher. A patch that is longer than the function overwrites whatever follows, which is often the next function. An exact fit is fine, and a patcher may refuse a function that is too short.",
    source: PURPOSE,
};

/// The function can still be called indirectly.
pub static LANDING_PAD_SITE: Rule = Rule {
    name: "landing-pad-site",
    summary: "the patched function does not start with a landing pad",
    explanation: "Where CET or BTI is enforced, a call through a pointer or a PLT faults unless it lands on a pad. After patching, the function must still start with endbr32 or endbr64, or with bti c, bti jc, paciasp or pacibsp.",
    source: PADS,
};

/// The hook accepts the jump.
pub static LANDING_PAD_HOOK: Rule = Rule {
    name: "landing-pad-hook",
    summary: "the hook's first instruction refuses the patch's last branch",
    explanation: "Direct branches and returns need no pad. Under CET, an indirect jump or call without notrack needs the endbr of its mode. Under BTI, blr needs bti c, bti jc, paciasp or pacibsp; br through x16 or x17 takes those or bti j; and br through any other register needs bti j or bti jc, which compilers do not put at the start of a function.",
    source: PADS,
};

/// Returns match calls.
pub static SHADOW_STACK: Rule = Rule {
    name: "shadow-stack",
    summary: "a ret takes an address that no call pushed",
    explanation: "Under CET the CPU keeps its own copy of each return address and faults when a ret disagrees with it, so pushing the hook's address and returning to it does not work.",
    source: "Intel SDM volume 1, Control-flow Enforcement Technology",
};

/// The hook can find its data.
pub static TOC: Rule = Rule {
    name: "toc",
    summary: "the hook runs with the wrong TOC pointer in r2",
    explanation: "On 64-bit PowerPC a function reaches its globals and its PLT through r2, and each module has its own value. A hook that is entered at its local entry point, or under ELFv1, needs r2 to be set for it. The caller's r2 belongs to another module.",
    source: "the 64-bit PowerPC ELF ABIs, versions 1.9 and 2",
};

/// The hook can compute its TOC.
pub static R12_GLOBAL_ENTRY: Rule = Rule {
    name: "r12-global-entry",
    summary: "the hook's global entry point is reached without its address in r12",
    explanation: "Under ELFv2 the first instructions of a function compute r2 from r12, which every caller of the global entry point must set to that entry point's address.",
    source: "the 64-bit PowerPC ELF ABI, version 2",
};

/// Success means that the function is patched.
pub static FALSE_SUCCESS: Rule = Rule {
    name: "false-success",
    summary: "the patcher reports success and has not patched the function",
    explanation: "A patcher that cannot do its job must say so. Otherwise its caller relies on a hook that never runs: for a memory hook, that means stale registrations and corrupt transfers, with nothing in any log.",
    source: PURPOSE,
};

/// Nothing enters the patch in the middle.
pub static BRANCH_INTO_PATCH: Rule = Rule {
    name: "branch-into-patch",
    summary: "a branch in the library lands in the middle of the patch",
    explanation: "Code elsewhere may share a function's tail, and a loop may start a few bytes into it. A thread that takes such a branch runs half of the patch. A branch from the function itself is taken by a thread that was already in it, or that came through a trampoline.",
    source: PURPOSE,
};

/// Other threads see the old function or the new one.
pub static TORN_PATCH: Rule = Rule {
    name: "torn-patch",
    summary: "another thread can run a mixture of the old code and the new",
    explanation: "A thread may call the function between two of the patcher's stores, be paused inside the bytes that change, or wait in a system call or a call that returns into them. Whatever the timing, it must either run the old function or reach the hook.",
    source: "Intel SDM volume 3, cross-modifying code; Arm ARM, concurrent modification and execution of instructions; Power ISA, instruction storage; RISC-V, Zifencei",
};

/// The original stays the original.
pub static WRONG_ORIGINAL: Rule = Rule {
    name: "wrong-original",
    summary: "the trampoline does not do what the unpatched function did",
    explanation: "A library that keeps the original callable moves its first instructions elsewhere. Operands and branches that count from the pc must then be rewritten, and nothing may lead back into the patch. A function that cannot be moved must be refused.",
    source: PURPOSE,
};

/// Code is writable only while it is written.
pub static PAGE_PROTECTION: Rule = Rule {
    name: "page-protection",
    summary: "a store meets a read-only page, or the code is left writable in silence",
    explanation: "A patch may lie across two pages, mprotect fails under some security policies, and another patcher may protect the same page again. A store to a page that is not writable kills the process.",
    source: "mprotect(2)",
};

/// Undoing leaves nothing behind.
pub static NOT_RESTORED: Rule = Rule {
    name: "not-restored",
    summary: "after an error or a restore the code is not what it was, or a lock is left held",
    explanation: "A caller that gets an error, or removes its hook, may unload the hook's code. A jump that is still there then leads nowhere. A patch that is missing from the patcher's list is never removed either. A lock that is still held, or threads that are still stopped, block the rest of the process.",
    source: PURPOSE,
};

/// The stack holds what was put there.
pub static UNSAFE_STACK: Rule = Rule {
    name: "unsafe-stack",
    summary: "a value is kept in memory that the ABI does not protect, or sp is misaligned",
    explanation: "A signal can come between any two instructions, and the kernel then writes its frame below the stack pointer. It spares only the red zone: 128 bytes on x86-64, 288 under ELFv1 and 512 under ELFv2. The other ABIs have none. A value that has lain further down for a moment must not be loaded again. On AArch64, an access through a stack pointer that is no multiple of 16 raises SIGBUS.",
    source: CONVENTIONS,
};
