//! The few pages whose stores are recorded. They have frames of their own, so that no other store costs a hook.

use std::ops::Range;

use super::{Frame, PAGE, STACK_LEN, Space, Span};

const WATCHED_PAGES_MAX: u64 = 10;
/// Their physical addresses.
pub const WATCHED_FRAMES: Range<u64> = STACK_LEN..STACK_LEN + WATCHED_PAGES_MAX * PAGE;

impl Space {
    /// Watches these mapped pages until the next restore. They become zeros.
    pub(in crate::cpu::linux) fn watch(&mut self, pages: &[u64]) {
        assert!(pages.len() as u64 <= WATCHED_PAGES_MAX);
        self.watched = pages.to_vec();
        for (page, physical) in pages.iter().zip(WATCHED_FRAMES.step_by(PAGE as usize)) {
            let frame = Frame {
                physical: physical as usize,
                has_run: false,
            };
            self.discard(Span::new(*page, PAGE));
            self.frames.insert(*page, frame);
            self.changed.insert(*page);
        }
        self.note_change();
    }

    pub(super) fn unwatch(&mut self) {
        for page in std::mem::take(&mut self.watched) {
            self.discard(Span::new(page, PAGE));
        }
    }

    pub(in crate::cpu::linux) fn watched(&self) -> Vec<Span> {
        Span::merged(self.watched.iter().map(|page| Span::new(*page, PAGE)))
    }

    pub(in crate::cpu::linux) fn is_any_watched(&self, span: Span) -> bool {
        self.watched
            .iter()
            .any(|page| Span::new(*page, PAGE).overlaps(span))
    }

    /// The address of a byte in one of the [`WATCHED_FRAMES`].
    pub(in crate::cpu::linux) fn watched_address(&self, physical: u64) -> Option<u64> {
        let offset = physical.checked_sub(WATCHED_FRAMES.start)?;
        Some(self.watched.get((offset / PAGE) as usize)? + offset % PAGE)
    }
}
