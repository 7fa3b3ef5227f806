//! What the tracer keeps for each thread.

use understudy_model::frames::Registers;

/// How a thread gets to its next instruction.
#[derive(Clone, Copy)]
pub enum Arrival {
    /// From this site.
    After(usize),
    /// It is its first.
    Start,
    /// It is a signal handler's first.
    Handler,
    /// By `sigreturn`.
    Resumption,
}

/// What each thread has of its own, beside its stack.
pub struct Thread {
    pub arrival: Arrival,
    /// The signals since its last step, each with the state that it interrupted and the way to there.
    pub interruptions: Vec<(Arrival, Registers)>,
    pub birth: Birth,
}

/// `clone` returns to the same instruction in both threads, and a few more tell them apart.
pub enum Birth {
    Due,
    /// With the registers that the thread still has.
    UnderWay(Box<Registers>),
    Over,
}

impl Thread {
    pub fn new(birth: Birth) -> Self {
        Self {
            arrival: Arrival::Start,
            interruptions: Vec::new(),
            birth,
        }
    }
}
