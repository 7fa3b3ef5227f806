//! The verdict on each instruction of a file, in one byte for each byte of its code.

use crate::cpu::Span;

/// What has become of an instruction. Where paths disagree, the later of these holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// No path that was followed leads to it.
    Unreached,
    /// It is no instruction, but a table or a constant that the code reads.
    Data,
    /// It is the second or a later byte of an instruction.
    Continued,
    /// Its rule does not describe the caller, and neither does the code return to it.
    LeavesElsewhere,
    /// Nothing calls it: it is the entry point's, or its rule says so.
    Outermost,
    /// It has no table, and only the start-up files lead to it.
    StartUp,
    /// Its rule describes the kernel's frame for a signal.
    SignalFrame,
    /// Its only table holds at calls, and it is none.
    BetweenCalls,
    /// Every table is right.
    Right,
    /// A register is destroyed, and it is not known whether the callers expect that.
    UnknownCallers,
    /// A rule reads a register or a word whose value has been lost sight of.
    ValueLost,
    /// The value from which the rule finds the frame has been lost sight of.
    FrameLost,
    /// Its function has met the bound on steps.
    TooManyPaths,
    /// Its table's entry cannot be read.
    Damaged,
    /// No table covers it.
    Uncovered,
    /// A table is wrong.
    Wrong,
}

pub struct Coverage {
    /// In order.
    sections: Vec<(Span, Vec<Verdict>)>,
}

impl Coverage {
    pub fn new(code: &[Span]) -> Self {
        let section = |span: &Span| (*span, vec![Verdict::Unreached; span.len as usize]);
        Self {
            sections: code.iter().map(section).collect(),
        }
    }

    fn find(&self, address: u64) -> Option<(usize, usize)> {
        let mut index = self
            .sections
            .partition_point(|(span, _)| span.address <= address);
        index = index.checked_sub(1)?;
        let span = self.sections[index].0;
        span.contains(address)
            .then(|| (index, (address - span.address) as usize))
    }

    /// The verdicts from an address to the end of its section.
    pub fn from(&self, address: u64) -> &[Verdict] {
        match self.find(address) {
            Some((index, offset)) => &self.sections[index].1[offset..],
            None => &[],
        }
    }

    pub fn at(&self, address: u64) -> Verdict {
        let first = self.from(address).first();
        first.copied().unwrap_or(Verdict::Unreached)
    }

    /// How far it is from an address to the next byte of its section that is unreached.
    pub fn distance_to_unreached(&self, address: u64) -> Option<u64> {
        let distance = self
            .from(address)
            .iter()
            .position(|one| *one == Verdict::Unreached)?;
        Some(distance as u64)
    }

    /// The unreached bytes from an address on.
    pub fn unreached(&self, address: u64, len_max: u64) -> Span {
        let bytes = self.from(address).iter().take(len_max as usize);
        Span::new(
            address,
            bytes.take_while(|one| **one == Verdict::Unreached).count() as u64,
        )
    }

    pub fn mark(&mut self, span: Span, verdict: Verdict) {
        self.mark_all(&[(span, verdict)]);
    }

    pub fn mark_all(&mut self, marks: &[(Span, Verdict)]) {
        let mut current = 0;
        for (span, verdict) in marks {
            let is_in_current = self
                .sections
                .get(current)
                .is_some_and(|(section, _)| section.contains(span.address));
            if !is_in_current {
                match self.find(span.address) {
                    Some((index, _)) => current = index,
                    None => continue,
                }
            }
            let (section, bytes) = &mut self.sections[current];
            let bytes = &mut bytes[(span.address - section.address) as usize..];
            bytes[0] = bytes[0].max(*verdict);
            for byte in bytes.iter_mut().take(span.len as usize).skip(1) {
                if *byte == Verdict::Unreached {
                    *byte = Verdict::Continued.min(*verdict);
                }
            }
        }
    }
}
