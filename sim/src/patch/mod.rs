//! Calls a patched function on an emulated CPU, from many register states.

mod trace;

use std::collections::BTreeMap;

use understudy_model::cpu::{Cpu, Executed, MemoryAccess, Register, Registers, Span, Stop};
use understudy_model::patch::oracle::Execution;
use understudy_model::patch::{Ending, Entry, Scene};

use crate::cpu::{Access, Error, Machine, Reach, Snapshot};

/// How many entry states there are. Each odd one is the complement of the one before it.
pub const STATES: usize = 32;

/// The states after these hold extreme values, which a conditional branch is likely to test for.
const RANDOM_STATES: usize = 24;
const ALL_ZEROS: usize = RANDOM_STATES;

/// The stack reaches this far on each side of the stack pointer.
const STACK_REACH: u64 = 1 << 20;
/// This much on each side holds noise, and the rest zeros.
const NOISE_REACH: u64 = 4096;
/// How far the emulator reads past an x86 instruction that it has yet to run.
const READ_AHEAD: u64 = 16;
const TERRITORY_LEN: u64 = Machine::HOME_LEN + 2 * STACK_REACH;

/// One machine for each CPU, made when first needed.
#[derive(Default)]
pub struct Caller {
    rigs: BTreeMap<Cpu, Rig>,
}

struct Rig {
    /// Declared before the machine, because snapshots must be dropped first.
    states: Vec<Option<(Snapshot, Registers)>>,
    booted: Snapshot,
    machine: Machine,
    /// The machine's own pages, and then the stack.
    territory: Span,
    /// What the current or last call can have changed.
    disturbed: Reach,
    before: Registers,
    after: Registers,
}

impl Caller {
    /// Calls each entry point of the scene from each state, until `observe` returns false.
    pub fn call(
        &mut self,
        scene: &Scene,
        states: std::ops::Range<usize>,
        steps_max: usize,
        mut observe: impl FnMut(&Execution) -> bool,
    ) -> Result<(), Error> {
        let rig = self.rig(scene)?;
        rig.load(scene, &scene.memory, &scene.fence)?;
        let reach = rig.reach(scene);
        for entry in scene.entries() {
            for state in states.clone() {
                if !rig
                    .enter(state, reach)
                    .and_then(|()| rig.call(scene, entry, state, steps_max, &mut observe))?
                {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn rig(&mut self, scene: &Scene) -> Result<&mut Rig, Error> {
        let (cpu, territory) = (scene.case.abi.cpu(), free_territory(scene));
        if self
            .rigs
            .get(&cpu)
            .is_some_and(|rig| rig.territory != territory || rig.machine.is_worn())
        {
            self.rigs.remove(&cpu);
        }
        Ok(match self.rigs.entry(cpu) {
            std::collections::btree_map::Entry::Occupied(rig) => rig.into_mut(),
            std::collections::btree_map::Entry::Vacant(slot) => {
                slot.insert(Rig::new(cpu, territory)?)
            }
        })
    }

    /// Starts a thread at an entry point, in one of the states.
    pub fn thread<'a>(
        &'a mut self,
        scene: &'a Scene,
        entry: Entry,
        state: usize,
    ) -> Result<Thread<'a>, Error> {
        let rig = self.rig(scene)?;
        rig.enter(state, Reach::All)?;
        if let Some((register, value)) = entry.preset {
            rig.machine.set(register, value)?;
        }
        Ok(Thread {
            rig,
            scene,
            fence: scene.whole_code(),
            pc: entry.address,
            steps: Vec::new(),
            accesses: Vec::new(),
        })
    }
}

/// One call, which can be paused while the code changes under it.
pub struct Thread<'a> {
    rig: &'a mut Rig,
    scene: &'a Scene<'a>,
    fence: Vec<Span>,
    /// Where it goes on.
    pub pc: u64,
    /// The instructions that have run.
    pub steps: Vec<Executed>,
    accesses: Vec<MemoryAccess>,
}

impl Thread<'_> {
    /// Runs at most so many instructions of this code. After a trap, it would go on with the trap.
    pub fn run(&mut self, memory: &[(Span, Vec<u8>)], steps_max: usize) -> Result<Stop, Error> {
        self.rig.load(self.scene, memory, &self.fence)?;
        let machine = &mut self.rig.machine;
        let stop = machine.run(self.pc, &self.fence, steps_max)?;
        self.steps.extend_from_slice(machine.steps());
        self.accesses.extend_from_slice(machine.accesses());
        self.pc = match (stop, machine.steps().last()) {
            (Stop::Exception, Some(trap)) => trap.pointer(),
            _ => machine.pc()?,
        };
        Ok(stop)
    }

    /// Says how it has ended, and leaves the machine as it found it.
    pub fn end(self, stop: Stop) -> Result<(Ending, Vec<Executed>), Error> {
        if matches!(stop, Stop::Left(_)) {
            self.rig.machine.get_all(Reach::All, &mut self.rig.after)?;
        }
        self.rig.undo_stores(&self.accesses)?;
        Ok((Ending::new(self.scene, stop, &self.rig.after), self.steps))
    }
}

/// A place for the stack that depends on the scene alone, so that a case replays exactly.
fn free_territory(scene: &Scene) -> Span {
    let used = || {
        scene
            .memory
            .iter()
            .map(|(span, _)| *span)
            .chain([Span::new(scene.case.hook, 1)])
    };
    let mut territory = Span::new(0x5b00_0000, TERRITORY_LEN);
    let with_margin =
        |territory: Span| Span::new(territory.address - READ_AHEAD, territory.len + READ_AHEAD);
    while used().any(|span| span.overlaps(with_margin(territory))) {
        territory.address += 2 * TERRITORY_LEN;
    }
    territory
}

impl Rig {
    fn new(cpu: Cpu, territory: Span) -> Result<Self, Error> {
        let mut machine = Machine::with_home(cpu, territory.address)?;
        machine.reserve(
            Span::new(territory.address + Machine::HOME_LEN, 2 * STACK_REACH),
            Access::Write,
        )?;
        let booted = machine.save()?;
        let states = (0..STATES).map(|_| None).collect();
        let mut rig = Self {
            states,
            booted,
            machine,
            territory,
            disturbed: Reach::All,
            before: Registers::default(),
            after: Registers::default(),
        };
        rig.reset_stack(Span::new(rig.stack_middle() - NOISE_REACH, 2 * NOISE_REACH))?;
        Ok(rig)
    }

    fn stack_middle(&self) -> u64 {
        self.territory.end() - STACK_REACH
    }

    fn stack(&self) -> Span {
        Span::new(self.stack_middle() - STACK_REACH, 2 * STACK_REACH)
    }

    /// Puts back what the stack held before some accesses.
    fn undo_stores(&mut self, accesses: &[MemoryAccess]) -> Result<(), Error> {
        let is_to_undo = |access: &&MemoryAccess| {
            access.is_store && self.territory.contains(access.span.address)
        };
        for span in Span::merged(accesses.iter().filter(is_to_undo).map(|store| store.span)) {
            self.reset_stack(span)?;
        }
        Ok(())
    }

    /// Keeps the registers, and drops the rest of the CPU's state: x86 takes a second exception for a double fault.
    fn forget_exception(&mut self) -> Result<(), Error> {
        if self.machine.cpu().link_register().is_none() {
            self.machine.get_all(Reach::All, &mut self.after)?;
            self.machine.restore(&self.booted)?;
            self.machine.set_all(Reach::All, &self.after)?;
        }
        Ok(())
    }

    fn reset_stack(&mut self, span: Span) -> Result<(), Error> {
        let middle = self.stack_middle();
        let byte = |address: u64| {
            if address.abs_diff(middle) < NOISE_REACH {
                fastrand::Rng::with_seed(address).u8(1..)
            } else {
                0
            }
        };
        let bytes: Vec<u8> = (span.address..span.end().min(self.territory.end()))
            .map(byte)
            .collect();
        self.machine.write(span.address, &bytes)
    }

    fn load(
        &mut self,
        scene: &Scene,
        memory: &[(Span, Vec<u8>)],
        code: &[Span],
    ) -> Result<(), Error> {
        self.machine.unmap()?;
        let cpu = self.machine.cpu();
        let slack = if cpu.instruction_alignment() == 1 {
            READ_AHEAD
        } else {
            0
        };
        // A hook that is not mapped ends the run without being translated.
        let data = || scene.patch.data().iter().map(|block| block.span());
        let is_needed = |span: Span| {
            code.iter()
                .copied()
                .chain(data())
                .any(|part| part.overlaps(span))
        };
        for (span, bytes) in memory.iter().filter(|(span, _)| is_needed(*span)) {
            let room = (cpu.address_max() - span.address).saturating_add(1);
            self.machine.map(
                Span::new(span.address, room.min(span.len + slack)),
                Access::Execute,
            )?;
            self.machine.write(span.address, bytes)?;
        }
        Ok(())
    }

    /// The registers that the scene's code could touch.
    fn reach(&self, scene: &Scene) -> Reach {
        let alignment = self.machine.cpu().instruction_alignment() as usize;
        let mut instructions = scene
            .fence
            .iter()
            .flat_map(|span| scene.bytes(*span).chunks(alignment));
        if instructions.all(|code| self.machine.is_integer_only(code)) {
            Reach::Integers
        } else {
            Reach::All
        }
    }

    /// Puts the machine in an entry state, and `before` in step with it.
    fn enter(&mut self, state: usize, reach: Reach) -> Result<(), Error> {
        let disturbed = std::mem::replace(&mut self.disturbed, reach);
        if let Some((snapshot, registers)) = &self.states[state] {
            self.before.clone_from(registers);
            // A PowerPC snapshot is large enough to take most of the time of a call.
            return match (disturbed, reach) {
                (Reach::Integers, Reach::Integers) => self.machine.set_all(reach, registers),
                _ => self.machine.restore(snapshot),
            };
        }
        self.machine.restore(&self.booted)?;
        let mut registers = entry_state(self.machine.cpu(), state, self.stack_middle());
        self.machine.make_plausible(&mut registers);
        self.machine.set_all(Reach::All, &registers)?;
        self.machine.get_all(Reach::All, &mut self.before)?;
        self.states[state] = Some((self.machine.save()?, self.before.clone()));
        Ok(())
    }

    fn call(
        &mut self,
        scene: &Scene,
        entry: Entry,
        state: usize,
        steps_max: usize,
        observe: &mut impl FnMut(&Execution) -> bool,
    ) -> Result<bool, Error> {
        if let Some((register, value)) = entry.preset {
            self.machine.set(register, value)?;
            self.before[register] = value.into();
        }
        let cpu = self.machine.cpu();
        let sp = self.before[cpu.stack_pointer()] as u64;
        let watched = sp + scene.case.abi.convention().frame.watched_word();
        let word_before = self.machine.read_number(watched, cpu.word_size())?;
        let mut stop = self.machine.run(entry.address, &scene.fence, steps_max)?;
        let mut written = self
            .machine
            .steps()
            .iter()
            .filter(|step| !scene.is_old(step));
        let unsupported = |step: &Executed| {
            let code = scene.bytes(Span::new(step.span.address, READ_AHEAD));
            self.machine.unsupported(code, step.is_thumb)
        };
        if let Some(kind) = written.find_map(unsupported) {
            stop = Stop::Unsupported(kind);
        }
        self.after.clone_from(&self.before);
        match stop {
            Stop::Left(_) | Stop::Endless => {
                self.machine.get_all(self.disturbed, &mut self.after)?
            }
            _ => self.disturbed = Reach::All,
        }
        let stack_word = (
            word_before,
            self.machine.read_number(watched, cpu.word_size())?,
        );
        let go_on = observe(&Execution {
            entry,
            state,
            before: &self.before,
            after: &self.after,
            stack_word,
            steps: self.machine.steps(),
            accesses: self.machine.accesses(),
            stop,
        });
        let accesses = self.machine.accesses().to_vec();
        self.undo_stores(&accesses)?;
        Ok(go_on)
    }
}

/// Arbitrary registers, but for a stack pointer and a return address that a caller could have.
fn entry_state(cpu: Cpu, state: usize, stack_middle: u64) -> Registers {
    const EXTREMES: [u128; 6] = [0, 1, u128::MAX, 1 << 31, 1 << 63, 0xff];
    let mut rng = fastrand::Rng::with_seed(state as u64 / 2);
    let mut registers = Registers::default();
    let banks = [Register::General, Register::Float, Register::Vector];
    for register in banks.into_iter().flat_map(|bank| (0..32).map(bank)).chain([
        Register::Flags,
        Register::Link,
        Register::Count,
        Register::FloatControl,
        Register::X87Control,
    ]) {
        let value = match state.checked_sub(RANDOM_STATES) {
            Some(0 | 1) => 0,
            Some(_) if register != Register::Flags => EXTREMES[rng.usize(..EXTREMES.len())],
            _ => rng.u128(..),
        };
        registers[register] = if state % 2 == 1 { !value } else { value };
    }
    let pushed = if cpu.link_register().is_none() {
        cpu.word_size()
    } else {
        0
    };
    registers[cpu.stack_pointer()] = (stack_middle + 16 * state as u64 - pushed).into();
    if let Some(link) = cpu.link_register() {
        registers[link] &= 0x7fff_ffff_fffc;
    }
    registers
}
