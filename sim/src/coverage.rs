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
pub(crate) fn is_wanted() -> bool {
    EDGES.with_borrow(Option::is_some)
}

/// Takes the address of each block of code that has run, in order.
#[cfg(feature = "cpu")]
pub(crate) fn note(blocks: &[u64]) {
    EDGES.with_borrow_mut(|edges| {
        if let Some(edges) = edges {
            edges.extend(blocks.windows(2).map(|pair| (pair[0], pair[1])));
        }
    });
}
