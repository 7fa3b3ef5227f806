//! One segment of code, and the places in it that should have a breakpoint in every process that maps it.

use std::collections::BTreeSet;

use iced_x86::Instruction;
use understudy_model::cpu::Span;

use super::instruction::{self, Kind};

pub const BREAKPOINT: u8 = 0xcc;
/// How many instructions are decoded to see whether some bytes are code.
const LOOK_AHEAD: usize = 24;
/// How far before a reference its data may start.
const DATA_REACH: u64 = 256;

/// A set of offsets.
#[derive(Clone)]
pub struct Bits(Vec<u64>);

impl Bits {
    pub fn new(len: usize) -> Self {
        Self(vec![0; len.div_ceil(64)])
    }

    pub fn has(&self, offset: usize) -> bool {
        self.0[offset / 64] >> (offset % 64) & 1 == 1
    }

    pub fn set(&mut self, offset: usize, is_in: bool) {
        self.0[offset / 64] &= !(1 << (offset % 64));
        self.0[offset / 64] |= u64::from(is_in) << (offset % 64);
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().enumerate().flat_map(|(index, word)| {
            let first = Some(*word).filter(|word| *word != 0);
            let rest = |word: &u64| Some(word & (word - 1)).filter(|word| *word != 0);
            std::iter::successors(first, rest)
                .map(move |word| 64 * index + word.trailing_zeros() as usize)
        })
    }
}

/// Its addresses are those under which sites are listed.
pub struct Text {
    pub span: Span,
    pub file_offset: u64,
    /// What is added to the absolute addresses in its instructions, if its file has a fixed address.
    pub bias: Option<u64>,
    /// As the file has them.
    pub bytes: Vec<u8>,
    /// The places that should have a breakpoint.
    pub wanted: Bits,
    /// The offsets at which that has changed, in order.
    pub changes: Vec<usize>,
    /// The places that have ever had one.
    pub ever_armed: Bits,
    /// Where instructions have run.
    proven: Bits,
    /// The bytes of instructions after their first.
    inner: Bits,
    /// Where functions start.
    entries: Bits,
    /// The addresses that instructions take for data.
    data: BTreeSet<u64>,
}

impl Text {
    pub fn new(address: u64, file_offset: u64, bias: Option<u64>, bytes: Vec<u8>) -> Self {
        let none = Bits::new(bytes.len());
        Self {
            span: Span::new(address, bytes.len() as u64),
            file_offset,
            bias,
            bytes,
            wanted: none.clone(),
            changes: Vec::new(),
            ever_armed: none.clone(),
            proven: none.clone(),
            inner: none.clone(),
            entries: none,
            data: BTreeSet::new(),
        }
    }

    pub fn offset(&self, address: u64) -> usize {
        (address - self.span.address) as usize
    }

    /// The bytes from an address on.
    pub fn from(&self, address: u64) -> &[u8] {
        let offset = address.wrapping_sub(self.span.address) as usize;
        self.bytes.get(offset..).unwrap_or_default()
    }

    pub fn decode(&self, address: u64) -> Option<Instruction> {
        instruction::decode(address, self.from(address))
    }

    /// The instructions of some code, one after the other, whether or not they are any.
    pub fn sweep(&self, code: Span) -> impl Iterator<Item = Instruction> {
        let mut address = code.address.max(self.span.address);
        let end = code.end().min(self.span.end());
        std::iter::from_fn(move || {
            while address < end {
                if let Some(instruction) = self.decode(address) {
                    address = instruction.next_ip();
                    return Some(instruction);
                }
                address += 1;
            }
            None
        })
    }

    /// Whether a breakpoint can be there, and be told from the program's own.
    pub fn can_arm(&self, address: u64) -> bool {
        let bytes = self.from(address);
        bytes.first().is_some_and(|byte| *byte != BREAKPOINT)
            && !instruction::is_sigreturn(bytes)
            && !self.inner.has(self.offset(address))
    }

    pub fn note_armed(&mut self, address: u64) {
        self.ever_armed.set(self.offset(address), true);
    }

    pub fn was_armed(&self, address: u64) -> bool {
        self.ever_armed.has(self.offset(address))
    }

    pub fn is_wanted(&self, address: u64) -> bool {
        self.span.contains(address) && self.wanted.has(self.offset(address))
    }

    pub fn set_wanted(&mut self, address: u64, is_wanted: bool) {
        if self.is_wanted(address) != is_wanted && self.can_arm(address) {
            let offset = self.offset(address);
            self.wanted.set(offset, is_wanted);
            self.ever_armed.set(offset, true);
            self.changes.push(offset);
        }
    }

    pub fn note_run(&mut self, address: u64) {
        self.proven.set(self.offset(address), true);
    }

    /// Keeps breakpoints out of the middle of an instruction, even where a branch leads there. glibc jumps over the
    /// `lock` of one while it has a single thread.
    pub fn protect(&mut self, instruction: &Instruction) {
        for address in instruction.ip() + 1..instruction.next_ip() {
            self.set_wanted(address, false);
            self.inner.set(self.offset(address), true);
        }
    }

    /// Wants the start of a function, unless that looks like data.
    pub fn add_entry(&mut self, address: u64) {
        if self.span.contains(address) && self.is_plausible(address) {
            self.entries.set(self.offset(address), true);
            self.set_wanted(address, true);
        }
    }

    /// Whether the bytes at an address that no branch names look like code, up to their first jump or call.
    pub fn is_plausible(&self, start: u64) -> bool {
        let mut address = start;
        for _ in 0..LOOK_AHEAD {
            let Some(instruction) = self.decode(address) else {
                return false;
            };
            if self.proven.has(self.offset(address)) {
                break;
            }
            let leaves =
                instruction::target(&instruction).is_some_and(|to| !self.span.contains(to));
            let is_data = self
                .data
                .range(address..instruction.next_ip())
                .next()
                .is_some();
            if leaves || is_data || instruction::is_unlikely(&instruction, self.from(address)) {
                return false;
            }
            if !matches!(
                instruction::kind(&instruction),
                Kind::Straight | Kind::Conditional
            ) {
                break;
            }
            address = instruction.next_ip();
        }
        true
    }

    /// An instruction computes this address. Unless it is a function's, breakpoints must keep away.
    pub fn note_reference(&mut self, address: u64) {
        if self.span.contains(address) && !self.entries.has(self.offset(address)) {
            self.note_data(address);
        }
    }

    /// An instruction reads or writes this address.
    pub fn note_data(&mut self, address: u64) {
        if !self.span.contains(address) || !self.data.insert(address) {
            return;
        }
        let first = address.saturating_sub(DATA_REACH).max(self.span.address);
        let nearest = (first..=address).rev().find(|at| self.is_wanted(*at));
        if let Some(guess) = nearest
            && !self.is_plausible(guess)
        {
            self.set_wanted(guess, false);
        }
    }
}
