//! Runs a compiled program by the meaning of its operations. A test holds this to the emulator.

use std::sync::Arc;

use super::compile::{COUNTER, Op, PC, pushed_len};
use super::{Damage, Image, Instruction};
use crate::frames::shadow::Call;
use crate::frames::{BELOW_SP, Corruption, Memory, Module, Registers, Sample, Stack, slot};

/// Enough for a function of any shape.
const FRAME_LEN_MAX: u64 = 400;
/// What is above `_start`'s stack pointer, where a kernel would put the arguments.
const ARGUMENTS_LEN: u64 = 16;

/// A program under way.
#[derive(Clone)]
pub struct Run<'a> {
    image: &'a Image,
    /// The positions of the next instruction's function, and of the instruction in it.
    at: (usize, usize),
    /// The state before that instruction.
    pub registers: Registers,
    /// The whole stack.
    pub stack: Stack,
    /// The calls that have not returned, outermost first.
    pub calls: Vec<Call>,
    /// Where each of them goes on.
    resumes: Vec<(usize, usize)>,
    /// The addresses of the frame pointers that are saved, outermost first.
    links: Vec<u64>,
}

impl<'a> Run<'a> {
    /// Starts at `_start`.
    pub fn new(image: &'a Image) -> Self {
        let layout = image.target.layout;
        let arch = layout.arch();
        let top = match (image.target.stack_is_low, arch.word_size()) {
            (true, _) => 0x20_0000,
            (false, 4) => 0xbeff_0000,
            (false, _) => 0x7fff_ffff_0000,
        };
        let mut registers = Registers::new(arch);
        (registers.pc, registers.thumb) = (image.target.entry(), layout.is_thumb());
        registers.slots[slot::SP] = top - ARGUMENTS_LEN;
        let len = FRAME_LEN_MAX * (image.routines.len() as u64 + u64::from(image.recursions));
        let stack = Stack::new(top - len, vec![0; len as usize]);
        Self {
            image,
            at: (0, 0),
            registers,
            stack,
            calls: Vec::new(),
            resumes: Vec::new(),
            links: Vec::new(),
        }
    }

    fn instruction(&self) -> &'a Instruction {
        &self.image.routines[self.at.0].instructions[self.at.1]
    }

    fn store(&mut self, address: u64, value: u64) {
        let len = self.registers.arch.word_size() as usize;
        self.stack.bytes[(address - self.stack.address) as usize..][..len]
            .copy_from_slice(&value.to_le_bytes()[..len]);
    }

    /// Runs one instruction. It is false once a call that must not return has returned.
    pub fn step(&mut self) -> bool {
        let (
            Instruction {
                op, address, code, ..
            },
            arch,
        ) = (self.instruction(), self.registers.arch);
        let (sp, fp) = (
            self.registers.sp(),
            self.image.target.layout.frame_pointer(),
        );
        let places = |start: u64| (start..).step_by(arch.word_size() as usize);
        let slots = &mut self.registers.slots;
        self.at.1 += 1;
        match op {
            Op::Push(list) => {
                slots[slot::SP] = arch.add(sp, -pushed_len(arch, list));
                for (slot, place) in list.iter().zip(places(slots[slot::SP])) {
                    self.store(
                        place,
                        if *slot == PC {
                            address + 8
                        } else {
                            self.registers.slots[*slot]
                        },
                    );
                    self.links.extend((*slot == fp).then_some(place));
                }
            }
            Op::Pop(list) => {
                slots[slot::SP] = arch.add(sp, pushed_len(arch, list));
                for (slot, place) in list.iter().zip(places(sp)).filter(|(slot, _)| **slot != PC) {
                    slots[*slot] = self
                        .stack
                        .number(place, arch.word_size())
                        .expect("it was pushed");
                    self.links.pop_if(|link| *link == place);
                }
                if list.contains(&PC) {
                    self.leave();
                }
            }
            Op::Add { to, from, offset } => slots[*to] = arch.add(slots[*from], *offset),
            Op::Set(slot, value) => slots[*slot] = (*value).into(),
            Op::Call(callee) => self.enter(
                *callee,
                address + code.len() as u64 + u64::from(self.registers.thumb),
            ),
            Op::Jump(callee) => self.at = (*callee, 0),
            Op::Return => {
                slots[slot::SP] = sp + arch.call_len();
                self.leave();
            }
            Op::CountDown => slots[COUNTER] = arch.add(slots[COUNTER], -1),
            Op::SkipIfDone => self.at.1 += usize::from((slots[COUNTER] as i32) < 0),
            // A stand-in for the CPU's cipher: seven bits that depend on sp, and are never all zero.
            Op::Sign => slots[slot::LINK] |= (sp >> 4 & 0x7f | 1) << 48,
            Op::Authenticate => slots[slot::LINK] = arch.code_address(slots[slot::LINK]),
        }
        let next = self.image.routines[self.at.0].instructions.get(self.at.1);
        next.inspect(|next| self.registers.pc = next.address)
            .is_some()
    }

    fn enter(&mut self, callee: usize, return_address: u64) {
        let mut call = Call::at(&self.registers);
        call.0[slot::LINK] = return_address;
        match self.registers.arch.call_len() {
            0 => self.registers.slots[slot::LINK] = return_address,
            len => {
                self.registers.slots[slot::SP] -= len;
                self.store(self.registers.sp(), return_address);
            }
        }
        self.calls.push(call);
        self.resumes
            .push(std::mem::replace(&mut self.at, (callee, 0)));
    }

    fn leave(&mut self) {
        self.calls.pop();
        self.at = self.resumes.pop().expect("`_start` does not return");
    }

    /// Runs to the visit of an instruction with the most callers. One that never runs stands for the last that does.
    pub fn advance_to(&mut self, routine: usize, instruction: usize) {
        let (mut scout, mut steps, mut best) = (self.clone(), 0, ((false, 0), 0));
        while scout.step() {
            steps += 1;
            let is_wanted = scout.at == (routine, instruction);
            let rank = (is_wanted, if is_wanted { scout.calls.len() } else { steps });
            best = if rank > best.0 { (rank, steps) } else { best };
        }
        for _ in 0..best.1 {
            self.step();
        }
    }

    /// What a profiler would get now.
    pub fn sample(mut self, module: Module, damage: Option<Damage>) -> Sample {
        let start = self.registers.sp() - BELOW_SP;
        self.stack = Stack::new(
            start,
            self.stack
                .bytes
                .split_off((start - self.stack.address) as usize),
        );
        let modules = Arc::from([module]);
        let mut sample = Sample::new(
            self.registers.clone(),
            self.stack.clone(),
            modules,
            &self.calls,
            true,
        );
        (sample.compat, sample.truth.phase) =
            (self.image.target.compat, Some(self.instruction().phase));
        if let Some(damage) = damage {
            self.corrupt(damage);
            (sample.registers, sample.stack, sample.truth.corruption) =
                (self.registers, self.stack, Some(damage.kind));
        }
        sample
    }

    fn corrupt(&mut self, Damage { kind, link }: Damage) {
        let (word, end) = (
            self.registers.arch.word_size(),
            self.stack.address + self.stack.bytes.len() as u64,
        );
        let place = link.checked_sub(1).and_then(|outward| {
            self.links
                .iter()
                .rev()
                .take(outward + 1)
                .next_back()
                .copied()
        });
        let old = place
            .and_then(|place| self.stack.number(place, word))
            .unwrap_or(self.registers.fp());
        let value = match kind {
            Corruption::Cycle => self.registers.fp(),
            Corruption::Unmapped => end + 4096,
            Corruption::Misaligned => old + 2,
            Corruption::MappingEnd => end - word,
        };
        match place {
            Some(place) => self.store(place, value),
            None => self.registers.slots[self.image.target.layout.frame_pointer()] = value,
        }
    }
}
