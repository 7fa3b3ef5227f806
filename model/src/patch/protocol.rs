//! Ways to change code that other threads run, on a site of two cells that are fetched one after the other.
//!
//! This says what the steps are and what a CPU makes of each pair of cells. loom supplies the interleavings.

use serde::{Deserialize, Serialize};

/// What a cell of code holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    /// An instruction of the old function.
    Old,
    /// The halves of one long instruction of the old function.
    OldHead,
    /// See [`Self::OldHead`].
    OldTail,
    /// A short jump over the next cell, which is then never run.
    JumpOver,
    /// The halves of the jump to the hook.
    NewHead,
    /// See [`Self::NewHead`].
    NewTail,
    /// A jump to itself.
    SelfLoop,
    /// A breakpoint.
    Trap,
}

impl Cell {
    /// In the order of their numbers.
    pub const ALL: [Self; 8] = [
        Self::Old,
        Self::OldHead,
        Self::OldTail,
        Self::JumpOver,
        Self::NewHead,
        Self::NewTail,
        Self::SelfLoop,
        Self::Trap,
    ];

    /// What it is, for a reader.
    pub fn text(self) -> &'static str {
        match self {
            Self::Old => "an old instruction",
            Self::OldHead => "the old instruction's first half",
            Self::OldTail => "the old instruction's second half",
            Self::JumpOver => "the jump over the sled",
            Self::NewHead => "the jump's first half",
            Self::NewTail => "the jump's second half",
            Self::SelfLoop => "a jump to itself",
            Self::Trap => "a breakpoint",
        }
    }

    /// What must follow it, if it is half of an instruction.
    pub fn needs(self) -> Option<Self> {
        match self {
            Self::OldHead => Some(Self::OldTail),
            Self::NewHead => Some(Self::NewTail),
            _ => None,
        }
    }
}

/// One step of a patcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// It makes the page writable.
    Unprotect,
    /// It makes the page read-only again.
    Protect,
    /// It stores one cell atomically.
    Store(usize, Cell),
    /// It makes the instruction cache agree with memory.
    Flush,
    /// It makes every other CPU discard what it has fetched, between two of its instructions.
    Serialise,
    /// It sleeps.
    Wait,
    /// It installs a handler that sends a thread from the breakpoint to the hook.
    CatchTraps,
    /// It removes that handler.
    ReleaseTraps,
    /// It stops the other threads between two instructions.
    Stop,
    /// It moves a stopped thread out of the site, to a copy of the old instructions.
    MoveThreads,
    /// It lets them go on, which also serialises them.
    Resume,
    /// It takes its library's lock.
    Lock,
    /// It gives the lock back.
    Unlock,
    /// It adds the patch to its library's list, by a load and a store.
    Append,
}

impl Action {
    /// What the patcher does, for a reader.
    pub fn text(self) -> String {
        match self {
            Self::Store(index, cell) => return format!("stores {} in cell {index}", cell.text()),
            Self::Unprotect => "makes the page writable",
            Self::Protect => "makes the page read-only",
            Self::Flush => "flushes the instruction cache",
            Self::Serialise => "serialises every CPU",
            Self::Wait => "sleeps",
            Self::CatchTraps => "installs its trap handler",
            Self::ReleaseTraps => "removes its trap handler",
            Self::Stop => "stops the threads",
            Self::MoveThreads => "moves the threads out of the site",
            Self::Resume => "resumes the threads",
            Self::Lock => "takes its library's lock",
            Self::Unlock => "releases that lock",
            Self::Append => "appends to the list",
        }
        .to_owned()
    }
}

/// A way to patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    /// Open MPI's: copy the bytes.
    PlainCopy,
    /// UCX's: a jump to itself first, and a pause.
    SelfLoop,
    /// Linux's `text_poke_bp`, over one long instruction.
    Breakpoint,
    /// XRay's: fill in a sled that is jumped over, and then open it with one store.
    Sled,
    /// Detours': stop the threads, and move those that are in the way.
    StopThreads,
    /// Two threads of one library each patch a function on one page.
    TwoPatchers,
    /// The same with two libraries, each with its own lock and list.
    TwoLibraries,
}

/// Whether stores reach instruction fetch by themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fetch {
    /// They do, as on x86, but a CPU may run what it fetched earlier until it is serialised.
    Coherent,
    /// They may or may not until the cache is flushed, as on AArch64, PowerPC and RISC-V.
    Incoherent,
}

impl Protocol {
    /// Each with its name.
    pub const ALL: [(Self, &str); 7] = [
        (Self::PlainCopy, "plain-copy"),
        (Self::SelfLoop, "self-loop"),
        (Self::Breakpoint, "breakpoint"),
        (Self::Sled, "sled"),
        (Self::StopThreads, "stop-threads"),
        (Self::TwoPatchers, "two-patchers"),
        (Self::TwoLibraries, "two-libraries"),
    ];

    /// Its name.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// Whether two patchers race each other, and not one patcher a thread.
    pub fn is_race(self) -> bool {
        matches!(self, Self::TwoPatchers | Self::TwoLibraries)
    }

    /// The kinds of CPU that it is meant for. Only x86 has an instruction as long as a jump to anywhere.
    pub fn fetches(self) -> &'static [Fetch] {
        if self.is_race() || self == Self::Breakpoint {
            &[Fetch::Coherent]
        } else {
            &[Fetch::Coherent, Fetch::Incoherent]
        }
    }

    /// What the site holds at first.
    pub fn site(self) -> [Cell; 2] {
        match self {
            Self::Breakpoint => [Cell::OldHead, Cell::OldTail],
            Self::Sled => [Cell::JumpOver, Cell::Old],
            _ => [Cell::Old, Cell::Old],
        }
    }

    /// Its steps.
    pub fn actions(self, fetch: Fetch) -> Vec<Action> {
        use Action::*;
        let (head, tail) = (Store(0, Cell::NewHead), Store(1, Cell::NewTail));
        let all: &[Action] = match self {
            Self::PlainCopy => &[Unprotect, head, tail, Flush, Protect],
            Self::SelfLoop => &[
                Unprotect,
                Store(0, Cell::SelfLoop),
                Flush,
                Wait,
                tail,
                Flush,
                head,
                Protect,
                Flush,
            ],
            Self::Breakpoint => &[
                Unprotect,
                CatchTraps,
                Store(0, Cell::Trap),
                Serialise,
                tail,
                Serialise,
                head,
                Serialise,
                ReleaseTraps,
                Protect,
            ],
            Self::Sled => &[
                Unprotect, tail, Flush, Serialise, head, Flush, Serialise, Protect,
            ],
            Self::StopThreads => &[
                Unprotect,
                Stop,
                head,
                tail,
                MoveThreads,
                Flush,
                Resume,
                Protect,
            ],
            Self::TwoPatchers | Self::TwoLibraries => {
                &[Lock, Unprotect, head, Protect, Append, Unlock]
            }
        };
        all.iter()
            .copied()
            .filter(|action| *action != Flush || fetch == Fetch::Incoherent)
            .collect()
    }
}
