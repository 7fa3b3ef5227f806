//! From what a shim was seen to do to the patch that the oracle judges.

use understudy_model::cpu::Span;
use understudy_model::patch::{Case, Step, Write};
use understudy_sim::cpu::linux::Operation;

use super::mailbox::journal_entry;

/// The code in the watched pages, as the stores so far have left it.
pub struct Code(Vec<Write>);

impl Code {
    pub fn new(watched: &[Span], contents: &[Write]) -> Self {
        let blank = |span: &Span| Write::new(span.address, vec![0; span.len as usize]);
        let mut code = Self(watched.iter().map(blank).collect());
        for part in contents {
            code.apply(part);
        }
        code
    }

    fn byte(&mut self, address: u64) -> Option<&mut u8> {
        let stretch = self.0.iter_mut().find(|one| one.span().contains(address))?;
        Some(&mut stretch.bytes[(address - stretch.address) as usize])
    }

    fn apply(&mut self, write: &Write) {
        for (address, new) in (write.address..=u64::MAX).zip(&write.bytes) {
            if let Some(byte) = self.byte(address) {
                *byte = *new;
            }
        }
    }

    /// What differs in `now`, which holds the same pages, one byte at a time.
    pub fn differences(&self, now: &[Vec<u8>]) -> Vec<Step> {
        let mut steps = Vec::new();
        for (stretch, bytes) in self.0.iter().zip(now) {
            if stretch.bytes == *bytes {
                continue;
            }
            for (address, (old, new)) in (stretch.address..).zip(stretch.bytes.iter().zip(bytes)) {
                if old != new {
                    steps.push(Step::store(address, [*new]));
                }
            }
        }
        steps
    }

    /// Makes a store, and returns it without the bytes at its ends that lie outside `known` and stay as they were.
    /// A patcher may swap a whole word, or copy a whole page.
    fn store(&mut self, mut write: Write, known: &[Span]) -> Write {
        let mut is_idle = |address: u64, new: u8| {
            !known.iter().any(|span| span.contains(address))
                && self.byte(address).is_some_and(|old| *old == new)
        };
        while let Some(last) = write.bytes.last()
            && is_idle(write.span().end() - 1, *last)
        {
            write.bytes.pop();
        }
        while let Some(first) = write.bytes.first()
            && is_idle(write.address, *first)
        {
            write.bytes.remove(0);
            write.address += 1;
        }
        self.apply(&write);
        write
    }

    /// The steps that some operations come to. `journal` is where the host notes its own.
    pub fn steps(&mut self, case: &Case, operations: Vec<Operation>, journal: u64) -> Vec<Step> {
        let context = &case.context;
        let known = [
            Span::new(case.site, case.site_code().len() as u64),
            Span::new(case.hook + context.hook_local_entry, context.hook_sled),
        ];
        let mut steps = Vec::new();
        for operation in operations {
            match operation {
                Operation::Store(address, bytes) if address == journal => {
                    steps.extend(journal_entry(&bytes));
                }
                Operation::Store(address, bytes) => {
                    let write = self.store(Write::new(address, bytes), &known);
                    if !write.bytes.is_empty() {
                        steps.push(Step::Store(write));
                    }
                }
                Operation::Flush(span) if span.address == journal => {}
                Operation::Flush(Span { address, len }) => steps.push(Step::Flush { address, len }),
                Operation::Protect {
                    span,
                    is_writable,
                    is_executable,
                } => steps.push(Step::Protect {
                    address: span.address,
                    len: span.len,
                    writable: is_writable,
                    executable: is_executable,
                }),
                Operation::ProtectFails => steps.push(Step::ProtectFails),
                Operation::Wait => steps.push(Step::Wait),
            }
        }
        steps
    }
}

/// Leaves out each lock that is released before its call returns. No rule is about those.
pub fn drop_balanced_locks(steps: &mut Vec<Step>) {
    let mut kept = Vec::with_capacity(steps.len());
    for step in steps.drain(..) {
        if step != Step::Unlock {
            kept.push(step);
            continue;
        }
        let is_boundary = |step: &Step| matches!(step, Step::Lock | Step::Succeeds | Step::Fails);
        match kept.iter().rposition(is_boundary) {
            Some(position) if kept[position] == Step::Lock => {
                kept.remove(position);
            }
            _ => kept.push(step),
        }
    }
    *steps = kept;
}

/// Adds a lock that has shown only by blocking a later call. It is put at the start of the last call that returned.
pub fn add_unseen_lock(steps: &mut Vec<Step>) {
    if steps.contains(&Step::Lock) {
        return;
    }
    let is_return = |step: &Step| matches!(step, Step::Succeeds | Step::Fails);
    let last_return = steps.iter().rposition(is_return).unwrap_or(0);
    let start = steps[..last_return].iter().rposition(is_return);
    steps.insert(start.map_or(0, |earlier| earlier + 1), Step::Lock);
}
