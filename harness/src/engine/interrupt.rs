//! Ctrl-C and its kin. The command catches them, so that it can end its programs and keep what it has found.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use procfs::process::Process;

use crate::error::{Context, Result};

static RECEIVED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

pub fn is_ignored(signal: i32) -> Result<bool> {
    let status = Process::myself().and_then(|own| own.status());
    Ok(status.context("cannot read /proc/self/status")?.sigign & (1 << (signal - 1)) != 0)
}

pub fn catch() -> Result<()> {
    [libc::SIGHUP, libc::SIGINT, libc::SIGTERM]
        .into_iter()
        .try_for_each(catch_also)
}

/// A signal that the caller ignores, as `nohup` does SIGHUP, stays ignored.
pub fn catch_also(signal: i32) -> Result<()> {
    // A shell ignores SIGINT for every job in the background, which a script may still want to interrupt.
    if signal == libc::SIGINT || !is_ignored(signal)? {
        signal_hook::flag::register_usize(signal, RECEIVED.clone(), signal as usize)
            .context("cannot catch a signal")?;
    }
    Ok(())
}

pub fn received() -> Option<i32> {
    Some(RECEIVED.load(Ordering::Relaxed) as i32).filter(|signal| *signal != 0)
}

/// The same, and forgets it.
pub fn take() -> Option<i32> {
    Some(RECEIVED.swap(0, Ordering::Relaxed) as i32).filter(|signal| *signal != 0)
}
