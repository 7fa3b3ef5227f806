//! The ways in which a run can leave the machine's control.

use std::fmt;

/// Something that the host decides, and not the scheduler.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caveat {
    /// Others went on, or time passed, beside a task that computed without making a call.
    LongComputation,
    /// The clock was moved on as if a task would compute for ever.
    Impatience,
    /// The program has used this, which is outside the machine.
    Outside(String),
    /// A deadline passed, or the run was given up, during a wait for that.
    OutsideTimeout(String),
    /// A timer or a sleep has used a clock of CPU time.
    CpuTimer,
    /// The program has read how much CPU time has been used, after a computation that took none.
    UncountedComputation,
    /// The running task is asleep in this call, which the machine does not know to wait.
    WaitsInHost(&'static str),
    /// The program has made this call, which the machine cannot make.
    Unsupported(&'static str),
}

impl Caveat {
    /// Whether a run that fails may have failed because of it, where a real system would not.
    pub fn casts_doubt(&self) -> bool {
        !matches!(
            self,
            Self::LongComputation | Self::Outside(_) | Self::CpuTimer
        )
    }
}

impl fmt::Display for Caveat {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::LongComputation => out.write_str(
                "a task computed for a second without a system call, so others went on beside it, in an order that may vary",
            ),
            Self::Impatience => out.write_str(
                "a task computed for half the timeout without waiting, so time was moved on as if it would never finish; \
                 if it would, raise --timeout",
            ),
            Self::Outside(what) => write!(
                out,
                "the program depends on something outside the machine ({what}), which was waited for in real time"
            ),
            Self::OutsideTimeout(what) => write!(
                out,
                "time ran out while the program waited for something outside the machine ({what}); \
                 start it in --setup, so that it is inside"
            ),
            Self::CpuTimer => out.write_str("the program sets a timer on CPU time, which is not virtual"),
            Self::UncountedComputation => out.write_str(
                "the program reads a cgroup's CPU time, and a computation without system calls takes none in a search",
            ),
            Self::WaitsInHost(call) => write!(
                out,
                "the program waits in `{call}` for something outside the machine, and no other task can run meanwhile"
            ),
            Self::Unsupported(what) => write!(out, "{what} is not modelled, and fails"),
        }
    }
}
