//! What must hold of an unwind table, and of a backtrace.

use crate::Rule;

const TABLES: &str = "DWARF 5, section 6.4; Exception Handling ABI for the Arm Architecture";
const CALLS: &str = "the calls and returns that the emulated CPU executed";

/// The caller's pc.
pub static WRONG_RETURN_ADDRESS: Rule = Rule {
    name: "wrong-return-address",
    summary: "the caller's pc is not where the call will return",
    explanation: "Unwinding one frame must give the address after the call that made it. A table breaks this when it looks for the return address in the wrong place, or does not say that it is signed. A walker breaks it when a frame keeps its signature or is a few bytes off.",
    source: TABLES,
};

/// The caller's sp.
pub static WRONG_STACK_POINTER: Rule = Rule {
    name: "wrong-stack-pointer",
    summary: "the caller's sp is not what it was at the call",
    explanation: "The canonical frame address is the caller's stack pointer, and every saved register is found from it. When it is wrong, the next frame is wrong too, even if this one's return address happens to be right.",
    source: TABLES,
};

/// The rest of the caller's state.
pub static WRONG_SAVED_REGISTER: Rule = Rule {
    name: "wrong-saved-register",
    summary: "a callee-saved register is not what it was at the call",
    explanation: "A function that changes a callee-saved register must say where the old value is. Otherwise an exception handler or a debugger gets a wrong value, and a caller that finds its frame through that register cannot be unwound.",
    source: "AAPCS32, AAPCS64 and the System V ABI for x86-64, on callee-saved registers",
};

/// No table at all.
pub static NO_UNWIND_INFO: Rule = Rule {
    name: "no-unwind-info",
    summary: "no unwind table covers an instruction that can run",
    explanation: "A sample in such code ends there, or rests on a guess. The linker's stubs, the start-up files and ARM code that is marked as impossible to unwind are skipped, unless --function names them.",
    source: TABLES,
};

/// A table that cannot be used.
pub static CORRUPT_UNWIND_INFO: Rule = Rule {
    name: "corrupt-unwind-info",
    summary: "a table's entry cannot be read, or its index does not lead to it",
    explanation: "An unwinder that meets such an entry gives up or aborts, and one that searches a wrong .eh_frame_hdr does not find the entry at all. A wrong .cfi_escape, or a tool that rewrites the file, is the usual cause.",
    source: "DWARF 5, section 6.4; Linux Standard Base Core 5.0, section 10.6",
};

/// A caller is left out.
pub static MISSING_FRAME: Rule = Rule {
    name: "missing-frame",
    summary: "a backtrace leaves out a caller",
    explanation: "Every call that has not returned must be listed. A walker may stop early if it says that it is unsure, or if the stack is corrupt. A function that has made a tail call is no longer a caller.",
    source: CALLS,
};

/// A caller is made up.
pub static BOGUS_FRAME: Rule = Rule {
    name: "bogus-frame",
    summary: "a backtrace has a frame that is no caller",
    explanation: "A frame that is made up charges time to code that did not spend it. Stale link registers, frame pointers that are taken for return addresses and corrupt stacks are the usual causes. Being unsure excuses none.",
    source: CALLS,
};

/// A caller is repeated.
pub static DUPLICATE_FRAME: Rule = Rule {
    name: "duplicate-frame",
    summary: "a backtrace lists one call twice",
    explanation: "It looks like a recursion that never happened. A walker does this when it takes the first caller from both the link register and the frame record, or follows a cycle.",
    source: CALLS,
};

/// Every rule of the suite.
pub static ALL: &[&Rule] = &[
    &WRONG_RETURN_ADDRESS,
    &WRONG_STACK_POINTER,
    &WRONG_SAVED_REGISTER,
    &NO_UNWIND_INFO,
    &CORRUPT_UNWIND_INFO,
    &MISSING_FRAME,
    &BOGUS_FRAME,
    &DUPLICATE_FRAME,
];
