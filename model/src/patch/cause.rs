//! What tells apart the bugs behind one rule. The code that finds each has the words for it.

use std::fmt;

/// How a patch has gone wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// In this way.
    Flaw(Flaw),
    /// It changes the register of this name.
    Clobbers(String),
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Flaw(flaw) => flaw.fmt(out),
            Self::Clobbers(register) => out.write_str(register),
        }
    }
}

impl PartialEq<Flaw> for Cause {
    fn eq(&self, flaw: &Flaw) -> bool {
        *self == Self::Flaw(*flaw)
    }
}

crate::names! {
    /// One way to break a rule.
    #[allow(missing_docs)]
    pub enum Flaw {
        NothingWritten = "nothing-written",
        PastTheEnd = "past-the-end",
        Elsewhere = "elsewhere",
        NoPad = "no-pad",
        Fault = "fault",
        Loop = "loop",
        InvalidInstruction = "invalid-instruction",
        CutShort = "cut-short",
        OtherAddress = "other-address",
        RunsUnpatchedCode = "runs-unpatched-code",
        LeavesTheSled = "leaves-the-sled",
        Moved = "moved",
        Changed = "changed",
        AboveSp = "above-sp",
        Refused = "refused",
        UnmatchedReturn = "unmatched-return",
        NotSet = "not-set",
        WrongValue = "wrong-value",
        R12 = "r12",
        LocalEntry = "local-entry",
        IntoPadding = "into-padding",
        PastTheSection = "past-the-section",
        IntoNextFunction = "into-next-function",
        FromItself = "from-itself",
        FromElsewhere = "from-elsewhere",
        SystemCall = "system-call",
        RestartedCall = "restarted-call",
        Call = "call",
        IgnoresFailure = "ignores-failure",
        ReadOnly = "read-only",
        HidesFailure = "hides-failure",
        LeftWritable = "left-writable",
        NotExecutable = "not-executable",
        StaleCache = "stale-cache",
        ThreadsStopped = "threads-stopped",
        UnknownSymbol = "unknown-symbol",
        AfterRestoring = "after-restoring",
        AfterAnError = "after-an-error",
        OtherResult = "other-result",
        GoesAstray = "goes-astray",
        HalfWritten = "half-written",
        PausedInside = "paused-inside",
        WrongState = "wrong-state",
        TocSlot = "toc-slot",
        BelowSp = "below-sp",
        MisalignedSp = "misaligned-sp",
        CutInstruction = "cut-instruction",
        LockHeld = "lock-held",
    }
}
