//! Ctrl-C and its kin. The command catches them, so that it can end its programs and remove its files.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

static RECEIVED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

pub fn catch() {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
        _ = signal_hook::flag::register_usize(signal, RECEIVED.clone(), signal as usize);
    }
}

pub fn received() -> Option<i32> {
    Some(RECEIVED.load(Ordering::Relaxed) as i32).filter(|signal| *signal != 0)
}

/// The same, and forgets it.
pub fn take() -> Option<i32> {
    Some(RECEIVED.swap(0, Ordering::Relaxed) as i32).filter(|signal| *signal != 0)
}
