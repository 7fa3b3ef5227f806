//! Tells a task that spins from one that computes, by single-stepping it.
//!
//! A task spins if it goes twice round the same loop with the same registers at every instruction, and with the same stack.
//! It will then do so until another task changes memory. When this is found out does not matter, since nothing changes.

use std::io;

use crate::process::Memory;
use crate::process::arch::{RED_ZONE_LEN, Registers, VectorRegisters, is_end_of_step};
use crate::process::ptrace::{Event, Tracee};
use crate::process::tracer::Tracer;

/// Enough for the counter of a loop that has been compiled without optimisation.
const STACK_LEN: usize = 4096;

pub enum Probe {
    /// With the number of instructions in its loop.
    Spins(usize),
    Computes,
    /// It has come to a call or a signal.
    Stopped(Event),
}

/// What is compared once in each round.
#[derive(PartialEq, Eq)]
struct SlowState {
    vectors: Option<VectorRegisters>,
    stack: Vec<u8>,
}

impl SlowState {
    fn of(tracee: Tracee, registers: &Registers) -> Self {
        let mut stack = vec![0; STACK_LEN];
        tracee.read_some(
            registers.stack_pointer().saturating_sub(RED_ZONE_LEN),
            &mut stack,
        );
        Self {
            vectors: VectorRegisters::of(tracee).ok(),
            stack,
        }
    }
}

fn step(tracer: &mut Tracer, tracee: Tracee) -> io::Result<Result<Registers, Event>> {
    tracee.step();
    let event = tracer.wait_until_event(tracee)?;
    let is_step = || {
        tracee
            .signal_origin()
            .is_ok_and(|origin| is_end_of_step(&origin))
    };
    if event != Event::Signal(libc::SIGTRAP) || !is_step() {
        return Ok(Err(event));
    }
    Ok(Registers::of(tracee).or(Err(Event::Pause)))
}

/// Looks for a loop of at most `steps` instructions, from where a stopped task is.
pub fn probe(tracer: &mut Tracer, tracee: Tracee, steps: usize) -> io::Result<Probe> {
    let mut round = Vec::new();
    // The state at an interrupt differs from those at steps.
    while round.len() < 2 || round.last() != round.first() {
        if round.len() > steps {
            return Ok(Probe::Computes);
        }
        match step(tracer, tracee)? {
            Ok(registers) => round.push(registers),
            Err(event) => return Ok(Probe::Stopped(event)),
        }
    }
    if round
        .iter()
        .any(|registers| registers.is_changed_by_stepping(&tracee))
    {
        return Ok(Probe::Computes);
    }
    let before = SlowState::of(tracee, &round[0]);
    for expected in &round[1..] {
        match step(tracer, tracee)? {
            Ok(registers) if registers == *expected => {}
            Ok(_) => return Ok(Probe::Computes),
            Err(event) => return Ok(Probe::Stopped(event)),
        }
    }
    if SlowState::of(tracee, &round[0]) != before {
        return Ok(Probe::Computes);
    }
    Ok(Probe::Spins(round.len()))
}
