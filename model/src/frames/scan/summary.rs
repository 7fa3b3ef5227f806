//! What a function does to its callers.

use super::value::Slots;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Returns {
    Never,
    /// It is in another file, is called through a pointer, or ends in a way that is not understood.
    Perhaps,
    /// Some path of it does.
    Surely,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    pub returns: Returns,
    /// The callee-saved registers with which it returns changed.
    pub destroyed: Slots,
    /// A bit for each register that it never changes. A compiler that knows the callee keeps values in those.
    pub kept: u64,
    /// Whether it may go on in another file, with which no private convention can have been agreed.
    pub is_imported: bool,
}

/// The functions of the C and C++ runtimes that never return. Others are found out by what follows their calls.
const ENDLESS: [&str; 28] = [
    "_Exit",
    "_Unwind_Resume",
    "_ZSt9terminatev",
    "__assert_fail",
    "__chk_fail",
    "__cxa_bad_cast",
    "__cxa_bad_typeid",
    "__cxa_call_terminate",
    "__cxa_call_unexpected",
    "__cxa_end_cleanup",
    "__cxa_rethrow",
    "__cxa_throw",
    "__cxa_throw_bad_array_new_length",
    "__fortify_fail",
    "__libc_start_main",
    "__longjmp_chk",
    "__stack_chk_fail",
    "_exit",
    "_longjmp",
    "abort",
    "err",
    "errx",
    "exit",
    "longjmp",
    "pthread_exit",
    "siglongjmp",
    "verr",
    "verrx",
];

impl Summary {
    /// A function that keeps to the ABI.
    pub const UNKNOWN: Self = Self {
        returns: Returns::Perhaps,
        destroyed: 0,
        kept: 0,
        is_imported: false,
    };

    /// A function before any way out of it has been found.
    pub const ENDLESS: Self = Self {
        returns: Returns::Never,
        destroyed: 0,
        kept: u64::MAX,
        is_imported: false,
    };

    pub fn of_import(name: &str) -> Self {
        let is_thrower = name.starts_with("_ZSt") && name.contains("__throw_");
        let mut summary = Self::UNKNOWN;
        summary.is_imported = true;
        if is_thrower || ENDLESS.contains(&name) {
            summary.returns = Returns::Never;
        }
        summary
    }

    /// Adds another way in which the function can end.
    pub fn include(&mut self, other: Self) {
        self.returns = self.returns.max(other.returns);
        self.destroyed |= other.destroyed;
        self.kept &= other.kept;
        self.is_imported |= other.is_imported;
    }
}
