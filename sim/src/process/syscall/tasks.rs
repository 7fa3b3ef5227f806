//! The calls that make, signal and identify tasks.

use crate::process::Pid;

/// The bits of `clone`'s first argument that are flags, and not the signal for the parent.
pub const CLONE_FLAGS: u64 = 0xffff_ff00;
pub const CLONE_INTO_CGROUP: u64 = 1 << 33;

/// `fork`, `clone` and their kin.
#[derive(Clone, Copy, Debug)]
pub struct Birth {
    pub flags: u64,
    /// Where `clone3` has them.
    pub flags_address: Option<u64>,
    /// For `CLONE_CHILD_CLEARTID`.
    pub child_tid: u64,
    /// For `CLONE_INTO_CGROUP`.
    pub cgroup: Option<i32>,
}

impl Birth {
    pub(in crate::process) fn new(flags: u64) -> Self {
        Self {
            flags,
            flags_address: None,
            child_tid: 0,
            cgroup: None,
        }
    }

    pub fn has(&self, flag: i32) -> bool {
        self.flags & u64::from(flag as u32) != 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignalTarget {
    /// Any of its threads may stand for it.
    Process(Pid),
    Thread(Pid),
    /// Group 0 is the caller's.
    Group(Pid),
    Everyone,
    /// The process that a pidfd refers to.
    Descriptor(i32),
}

impl SignalTarget {
    /// From the first argument of `kill`.
    pub(super) fn of_kill(pid: i32) -> Self {
        match pid {
            1.. => Self::Process(pid as Pid),
            -1 => Self::Everyone,
            _ => Self::Group(pid.unsigned_abs()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdKind {
    User,
    Group,
}

/// An id of `None` is left as it is.
#[derive(Clone, Copy, Debug)]
pub enum IdentityCall {
    GetReal(IdKind),
    GetEffective(IdKind),
    /// With the addresses for the real, the effective and the saved id.
    GetAll(IdKind, [u64; 3]),
    Set(IdKind, Option<u32>),
    SetRealAndEffective(IdKind, Option<u32>, Option<u32>),
    SetAll(IdKind, [Option<u32>; 3]),
    SetForFiles(IdKind, Option<u32>),
    /// With the array, and its length in groups.
    GetGroups(u64, i32),
    SetGroups(u64, i32),
    /// `capget`, with its header and its data.
    GetCapabilities(u64, u64),
    SetCapabilities(u64, u64),
}
