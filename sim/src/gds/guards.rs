//! The pages of a process that fault when it touches them, because work is pending on them.

use understudy_model::cpu::Span;
use understudy_model::gds::gpu::{Guard, Protection};

use crate::process::{Call, Halt, Handled, Sysno};

/// Those that are in force, in order.
#[derive(Clone, Default)]
pub struct Guards(Vec<Guard>);

fn protect(call: &mut Call, pages: Span, protection: i32) -> Handled<()> {
    match call.inject(
        Sysno::mprotect,
        &[pages.address, pages.len, protection as u64],
    ) {
        // The program may have unmapped what it had pinned. A touch then goes unseen.
        Ok(_) | Err(Halt::Errno(_)) => Ok(()),
        Err(halt) => Err(halt),
    }
}

fn has(sorted: &[Guard], guard: &Guard) -> bool {
    let found = sorted.binary_search_by_key(&guard.pages.address, |one| one.pages.address);
    found.is_ok_and(|index| sorted[index] == *guard)
}

impl Guards {
    /// The first that keeps the process from reading, or from writing, some of a span.
    pub fn against(&self, span: Span, writes: bool) -> Option<Guard> {
        let forbids = |guard: &&Guard| writes || guard.protection == Protection::NoAccess;
        self.0
            .iter()
            .filter(forbids)
            .find(|guard| guard.pages.overlaps(span))
            .copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The supervisor cannot reach guarded pages either.
    pub fn lift(&mut self, call: &mut Call, span: Span, writes: bool) -> Handled<()> {
        while let Some(guard) = self.against(span, writes) {
            self.0.retain(|other| *other != guard);
            protect(call, guard.pages, libc::PROT_READ | libc::PROT_WRITE)?;
        }
        Ok(())
    }

    pub fn set(&mut self, call: &mut Call, wanted: Vec<Guard>) -> Handled<()> {
        let old = std::mem::replace(&mut self.0, wanted);
        for guard in old.iter().filter(|guard| !has(&self.0, guard)) {
            protect(call, guard.pages, libc::PROT_READ | libc::PROT_WRITE)?;
        }
        for guard in self.0.iter().filter(|guard| !has(&old, guard)) {
            let protection = match guard.protection {
                Protection::ReadOnly => libc::PROT_READ,
                Protection::NoAccess => libc::PROT_NONE,
            };
            protect(call, guard.pages, protection)?;
        }
        Ok(())
    }
}
