//! Traces a call of any code, in a memory that has something at every address.

use understudy_model::code::Sweep;
use understudy_model::code::instruction::Control;
use understudy_model::cpu::{Cpu, Executed, MemoryAccess, Span, Stop};
use understudy_model::patch::original::{Checkpoint, Event, Trace};
use understudy_model::patch::{Entry, Scene, Write};

use super::{ALL_ZEROS, Caller, READ_AHEAD, Rig};
use crate::cpu::{Access, Error, Filling, Reach};

/// The most checkpoints of a call, and the most instructions between two.
const CHECKPOINTS_MAX: usize = 6;
const INSTRUCTIONS_MAX: usize = 200;
/// A trampoline takes more instructions than those that it stands for.
const TRAMPOLINE_INSTRUCTIONS_MAX: usize = 10 * INSTRUCTIONS_MAX;
/// How far an instruction of the Arm CPUs reaches for a literal.
const LITERAL_REACH: u64 = 1 << 20;

impl Caller {
    /// Calls a function, or its trampoline, from each of some states. Only the function's first `window_len` bytes run.
    pub fn trace(
        &mut self,
        scene: &Scene,
        entry: Entry,
        states: &[usize],
        window_len: u64,
    ) -> Result<Vec<Trace>, Error> {
        let rig = self.rig(scene)?;
        let fence = fence(scene, window_len);
        rig.load(scene, &scene.memory, &fence)?;
        rig.load_literals(scene)?;
        let mut breakpoints = misread_instructions(rig, scene, &fence);
        // A function that calls itself is meant to reach the hook.
        breakpoints.push(scene.case.site);
        let mappings = rig.machine.mapping_count();
        let mut traces = Vec::new();
        for state in states {
            rig.enter(*state, Reach::All)?;
            if let Some((register, value)) = entry.preset {
                rig.machine.set(register, value)?;
                rig.before[register] = value.into();
            }
            rig.machine.fill_on_demand(Some(filling(scene, *state)));
            rig.machine.set_breakpoints(&breakpoints);
            let trace = Tracer::new(rig, scene, &fence).run(entry.address);
            rig.machine.set_breakpoints(&[]);
            rig.machine.fill_on_demand(None);
            rig.machine.unmap_after(mappings)?;
            let trace = trace?;
            rig.undo_stores(&trace.accesses)?;
            traces.push(trace);
        }
        Ok(traces)
    }
}

/// The start of the function, the trampolines, and the thunks by which i386 code reads its pc.
fn fence(scene: &Scene, window_len: u64) -> Vec<Span> {
    let case = scene.case;
    let context = &scene.case.context;
    let len = (context.site_code.len() as u64)
        .min(context.site_len.unwrap_or(u64::MAX))
        .min(window_len);
    let mut spans = vec![Span::new(case.site, len)];
    spans.extend(scene.patch.allocated().iter().map(Write::span));
    for neighbour in context.library.iter().flat_map(|around| &around.neighbours) {
        let is_pc_thunk = matches!(neighbour.bytes[..], [0x8b, _, 0x24, 0xc3, ..]);
        if case.abi.cpu() == Cpu::I386 && is_pc_thunk {
            spans.push(Span::new(neighbour.address, 4));
        }
    }
    Span::merged(spans)
}

/// A patcher may copy a literal, so those that the case does not hold are the zeros that it has seen.
fn filling(scene: &Scene, state: usize) -> Filling {
    let site = scene.case.site;
    let zeros = if state == ALL_ZEROS {
        Span::new(0, u64::MAX)
    } else if matches!(scene.case.abi.cpu(), Cpu::Arm | Cpu::Aarch64) {
        Span::new(site.saturating_sub(LITERAL_REACH), 2 * LITERAL_REACH)
    } else {
        Span::default()
    };
    Filling {
        seed: state as u64,
        zeros,
    }
}

/// Every address at which the emulator would run an instruction as another one.
fn misread_instructions(rig: &Rig, scene: &Scene, fence: &[Span]) -> Vec<u64> {
    let mut addresses = Vec::new();
    for span in fence {
        let code = scene.bytes(*span);
        let offsets = (0..code.len()).filter(|offset| rig.machine.misreads(&code[*offset..]));
        addresses.extend(offsets.map(|offset| span.address + offset as u64));
    }
    addresses
}

impl Rig {
    fn load_literals(&mut self, scene: &Scene) -> Result<(), Error> {
        if matches!(self.machine.cpu(), Cpu::Arm | Cpu::Aarch64) {
            for (span, bytes) in &scene.memory {
                self.machine.map(*span, Access::Execute)?;
                self.machine.write(span.address, bytes)?;
            }
        }
        Ok(())
    }
}

struct Tracer<'a> {
    rig: &'a mut Rig,
    scene: &'a Scene<'a>,
    fence: &'a [Span],
    cpu: Cpu,
    trace: Trace,
}

impl<'a> Tracer<'a> {
    fn new(rig: &'a mut Rig, scene: &'a Scene<'a>, fence: &'a [Span]) -> Self {
        Self {
            cpu: rig.machine.cpu(),
            trace: Trace {
                before: rig.before.clone(),
                stack: rig.stack(),
                steps: Vec::new(),
                accesses: Vec::new(),
                checkpoints: Vec::new(),
            },
            rig,
            scene,
            fence,
        }
    }

    fn run(mut self, start: u64) -> Result<Trace, Error> {
        let steps_max = if start == self.scene.case.site_pointer() {
            INSTRUCTIONS_MAX
        } else {
            TRAMPOLINE_INSTRUCTIONS_MAX
        };
        let mut next = Some(start);
        let mut budget = steps_max;
        while let Some(pointer) = next
            && self.trace.checkpoints.len() < CHECKPOINTS_MAX
        {
            let checkpoints = self.trace.checkpoints.len();
            let steps = self.trace.steps.len();
            next = self.advance(pointer, budget)?;
            if self.trace.checkpoints.len() > checkpoints {
                budget = steps_max;
            } else {
                budget -= self.trace.steps.len() - steps;
            }
        }
        Ok(self.trace)
    }

    /// Runs up to a checkpoint or a breakpoint, and says where to go on.
    fn advance(&mut self, pointer: u64, steps_max: usize) -> Result<Option<u64>, Error> {
        let address = self.cpu.code_address(pointer);
        if self.is_inside(pointer) && self.rig.machine.misreads(self.code_at(address)) {
            return self.skip(pointer);
        }
        let machine = &mut self.rig.machine;
        let stop = machine.run(pointer, self.fence, steps_max)?;
        let earlier = self.trace.steps.len();
        let renumber = |access: &MemoryAccess| MemoryAccess {
            step: earlier + access.step,
            ..*access
        };
        self.trace
            .accesses
            .extend(machine.accesses().iter().map(renumber));
        self.trace.steps.extend_from_slice(machine.steps());
        let last = machine.steps().last().copied();
        match (stop, last) {
            (Stop::Exception, Some(last)) => {
                self.rig.forget_exception()?;
                self.trace.steps.pop();
                self.trace
                    .accesses
                    .retain(|access| access.step < self.trace.steps.len());
                self.skip(last.pointer())
            }
            (Stop::Left(target), Some(_)) => self.follow(target),
            _ => self.end(stop),
        }
    }

    fn follow(&mut self, target: u64) -> Result<Option<u64>, Error> {
        let is_site = target == self.scene.case.site_pointer();
        let return_address = self.return_address()?;
        let is_call = self.leads_back(return_address) && self.may_have_called();
        if self.is_inside(target) && !(is_site && is_call) {
            return Ok(Some(target));
        }
        if !is_call {
            return self.end(Stop::Left(target));
        }
        self.checkpoint(Event::Call(target))?;
        let machine = &mut self.rig.machine;
        let sp = self.cpu.stack_pointer();
        match self.cpu.link_register() {
            Some(link) => machine.set(link, 0)?,
            None => machine.set(sp, machine.get(sp)? + self.cpu.word_size())?,
        }
        Ok(Some(return_address))
    }

    /// A trampoline may make a call out of other instructions. In the function, a return address may be an old one.
    fn may_have_called(&self) -> bool {
        self.trace.steps.last().is_some_and(|last| {
            self.scene.is_allocated(last) || matches!(self.scene.control(last), Control::Call(_))
        })
    }

    /// Whether a return address leads back into the code, or to just after it.
    fn leads_back(&self, return_address: u64) -> bool {
        self.is_inside(self.cpu.code_address(return_address).wrapping_sub(1))
            || self.is_inside(return_address)
    }

    fn return_address(&self) -> Result<u64, Error> {
        let machine = &self.rig.machine;
        match self.cpu.link_register() {
            Some(link) => machine.get(link),
            None => {
                let sp = machine.get(self.cpu.stack_pointer())?;
                Ok(machine.read_number(sp, self.cpu.word_size()).unwrap_or(0))
            }
        }
    }

    /// Steps over an instruction as if it did nothing.
    fn skip(&mut self, pointer: u64) -> Result<Option<u64>, Error> {
        let address = self.cpu.code_address(pointer);
        let decoded = Sweep::new(self.cpu, pointer, self.code_at(address)).next();
        let len = match decoded {
            Some((_, instruction)) if instruction.control != Control::Invalid => instruction.len,
            _ => return self.end(Stop::Exception),
        };
        let step = Executed {
            span: Span::new(address, len.into()),
            sp: self.rig.machine.get(self.cpu.stack_pointer())?,
            is_thumb: pointer != address,
        };
        self.trace.steps.push(step);
        self.checkpoint(Event::Skipped(step))?;
        Ok(Some(pointer + step.span.len))
    }

    fn end(&mut self, stop: Stop) -> Result<Option<u64>, Error> {
        if !matches!(stop, Stop::Left(_)) {
            self.rig.forget_exception()?;
        }
        self.checkpoint(Event::End(stop))?;
        Ok(None)
    }

    fn checkpoint(&mut self, event: Event) -> Result<(), Error> {
        let mut registers = self.trace.before.clone();
        self.rig.machine.get_all(Reach::All, &mut registers)?;
        self.trace.checkpoints.push(Checkpoint {
            event,
            registers,
            accesses: self.trace.accesses.len(),
        });
        Ok(())
    }

    fn code_at(&self, address: u64) -> &'a [u8] {
        self.scene.bytes(Span::new(address, READ_AHEAD))
    }

    fn is_inside(&self, pointer: u64) -> bool {
        let address = self.cpu.code_address(pointer);
        self.fence.iter().any(|span| span.contains(address))
    }
}
