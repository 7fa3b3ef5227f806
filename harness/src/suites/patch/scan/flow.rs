//! Follows a library's code from its functions, so that data among it is not taken for branches.

use std::collections::BTreeSet;

use understudy_model::code::instruction::{Control, Instruction};
use understudy_model::code::{Sweep, guess_pointer};
use understudy_model::cpu::{Cpu, Span};

use super::library::Library;

/// A direct branch or call. On ARM, `from` has its Thumb bit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Branch {
    pub from: u64,
    pub len: u8,
    pub to: u64,
}

/// Every direct branch in code that can run, in order.
pub fn branches(library: &Library) -> Vec<Branch> {
    let cpu = library.abi.cpu();
    let mut walker = Walker {
        library,
        cpu,
        sweep: Sweep::new(cpu, 0, &[]),
        seen: Vec::from_iter(
            library
                .sections
                .iter()
                .map(|(span, _)| vec![false; span.len as usize]),
        ),
        pending: Vec::new(),
        dispatchers: BTreeSet::new(),
        branches: Vec::new(),
    };
    for span in &library.data {
        walker.mark(*span);
    }
    // Symbols come first, because they and their calls say which code is Thumb.
    for function in &library.functions {
        walker.pending.push(function.pointer());
    }
    walker.drain();
    for extent in &library.extents {
        let Span { address, len } = extent.span;
        let pointer = walker.guess(address);
        walker.pending.push(pointer);
        walker.drain();
        if extent.has_landing_pads {
            let thumb_bit = pointer - cpu.code_address(pointer);
            walker
                .dispatchers
                .insert((address, address.saturating_add(len), thumb_bit));
        }
    }
    while let Some((start, end, thumb_bit)) = walker.dispatchers.pop_first() {
        walker.search(Span::new(start, end - start), thumb_bit);
    }
    walker.branches.sort_unstable();
    walker.branches
}

struct Walker<'a> {
    library: &'a Library<'a>,
    cpu: Cpu,
    sweep: Sweep<'a>,
    /// For each byte of each section, whether it is known to be code or data.
    seen: Vec<Vec<bool>>,
    pending: Vec<u64>,
    /// The start, the end and the Thumb bit of each function that has landing pads, or jumps through a register as a
    /// `switch` does.
    dispatchers: BTreeSet<(u64, u64, u64)>,
    branches: Vec<Branch>,
}

/// Whether the next instruction can run after this one.
fn falls_through(instruction: &Instruction) -> bool {
    instruction.runs_on() || matches!(instruction.control, Control::Call(_) | Control::SystemCall)
}

impl Walker<'_> {
    fn guess(&self, address: u64) -> u64 {
        guess_pointer(self.cpu, address, |address| self.library.code(address))
    }

    /// The marks from an address to the end of its section.
    fn seen_from(&mut self, address: u64) -> &mut [bool] {
        let Some(index) = self.library.section_at(address) else {
            return &mut [];
        };
        let offset = address - self.library.sections[index].0.address;
        &mut self.seen[index][offset as usize..]
    }

    fn mark(&mut self, span: Span) {
        let marks = self.seen_from(span.address);
        let len = marks.len().min(span.len as usize);
        marks[..len].fill(true);
    }

    fn drain(&mut self) {
        while let Some(pointer) = self.pending.pop() {
            self.follow(pointer);
        }
    }

    /// Reads straight on, up to code that is known or a branch that is always taken.
    fn follow(&mut self, start: u64) {
        let first = self.cpu.code_address(start);
        let Some(section) = self.library.section_at(first) else {
            return;
        };
        let origin = self.library.sections[section].0.address;
        let extent = self.library.extent_at(first);
        self.sweep.restart(start, self.library.code(first));
        while let Some((pointer, instruction)) = self.sweep.next() {
            let span = Span::new(self.cpu.code_address(pointer), instruction.len.into());
            let marks = &mut self.seen[section][(span.address - origin) as usize..];
            if marks[0] || instruction.control == Control::Invalid {
                return;
            }
            let len = marks.len().min(span.len as usize);
            marks[..len].fill(true);
            self.note(pointer, &instruction, extent);
            // A call that ends a function does not return.
            let ends_function = matches!(instruction.control, Control::Call(_))
                && extent.is_some_and(|extent| extent.end() == span.end());
            if ends_function || !falls_through(&instruction) {
                return;
            }
        }
    }

    fn note(&mut self, pointer: u64, instruction: &Instruction, extent: Option<Span>) {
        if let Some(literal) = self.sweep.literal() {
            self.mark(Span::new(literal, 4));
        }
        if let Some(target) = instruction.control.direct_target() {
            self.pending.push(target);
            self.branches.push(Branch {
                from: pointer,
                len: instruction.len,
                to: self.cpu.code_address(target),
            });
        } else if let Control::Jump(_) = instruction.control
            && let Some(extent) = extent
        {
            let thumb_bit = pointer - self.cpu.code_address(pointer);
            self.dispatchers
                .insert((extent.address, extent.end(), thumb_bit));
        }
    }

    /// Takes each stretch of a function that nothing has led to for a case or a landing pad, if it reads like code.
    fn search(&mut self, function: Span, thumb_bit: u64) {
        let mut address = function.address;
        while address < function.end() {
            let marks = self.seen_from(address);
            let marks = &marks[..marks.len().min((function.end() - address) as usize)];
            let Some(skipped) = marks.iter().position(|is_seen| !is_seen) else {
                return;
            };
            let len = marks[skipped..]
                .iter()
                .take_while(|is_seen| !**is_seen)
                .count();
            let gap = Span::new(address + skipped as u64, len as u64);
            address = gap.end();
            if let Some(start) = self.start_of_code(gap, thumb_bit) {
                self.pending.push(start);
                self.drain();
                address = self.cpu.code_address(start) + 1;
            }
        }
    }

    /// The first instruction of a gap after its padding, if nothing odd follows before a branch or the gap's end.
    fn start_of_code(&mut self, gap: Span, thumb_bit: u64) -> Option<u64> {
        if !gap.address.is_multiple_of(self.cpu.instruction_alignment()) {
            return None;
        }
        self.sweep
            .restart(gap.address | thumb_bit, self.library.code(gap.address));
        let mut start = None;
        for (pointer, instruction) in self.sweep.by_ref() {
            let end = self.cpu.code_address(pointer) + u64::from(instruction.len);
            if start.is_some() || !instruction.is_padding {
                if instruction.is_unusual || end > gap.end() {
                    return None;
                }
                start.get_or_insert(pointer);
            }
            if end >= gap.end() || start.is_some() && !falls_through(&instruction) {
                break;
            }
        }
        start
    }
}
