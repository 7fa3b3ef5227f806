//! What emulated code has done on this thread, for a fuzzer that asks.

use std::cell::RefCell;

thread_local! {
    static EDGES: RefCell<Option<Vec<(u64, u64)>>> = const { RefCell::new(None) };
}

/// Does some work, and gives each jump that an emulated subject took in it: from where, and to where.
pub fn with_edges<T>(work: impl FnOnce() -> T) -> (T, Vec<(u64, u64)>) {
    EDGES.set(Some(Vec::new()));
    (work(), EDGES.take().unwrap_or_default())
}

#[cfg(feature = "cpu")]
pub(crate) fn note(steps: &[understudy_model::cpu::Span]) {
    let jumps = steps
        .windows(2)
        .filter(|pair| pair[0].end() != pair[1].address);
    EDGES.with_borrow_mut(|edges| {
        edges
            .as_mut()
            .map(|edges| edges.extend(jumps.map(|pair| (pair[0].address, pair[1].address))))
    });
}
