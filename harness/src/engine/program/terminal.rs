//! Has a program under `run` meet Ctrl-C and Ctrl-Z as it would without understudy.
//!
//! The terminal sends each to the whole process group, so the program gets it by itself. understudy only has to stay out of
//! the way, and then to do what the program has done, so that the shell sees it.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use understudy_sim::process::{Delivery, Supervisor};

use crate::engine::interrupt;
use crate::error::{Context, Result};

/// How long the program's other processes have to handle Ctrl-Z after the first has stopped.
const TIME_TO_STOP: Duration = Duration::from_millis(100);
/// The program may stop at Ctrl-Z before this process's own handler has run, by up to this long.
const SIGNAL_LAG_MAX: Duration = Duration::from_secs(2);

static HAS_STOP_SIGNAL: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static HAS_LET_THROUGH: AtomicBool = AtomicBool::new(false);

/// Keeps Ctrl-\ and Ctrl-Z from ending or stopping this process.
pub fn catch() -> Result<()> {
    interrupt::catch_also(libc::SIGQUIT)?;
    if !interrupt::is_ignored(libc::SIGTSTP)? {
        signal_hook::flag::register(libc::SIGTSTP, HAS_STOP_SIGNAL.clone())
            .context("cannot catch a signal")?;
    }
    Ok(())
}

/// Takes a signal's default action, and returns if that has only stopped this process.
fn take_by_default(signal: i32) {
    // SAFETY: the actions are live and valid, and the old one is put back as it was.
    unsafe {
        let default: libc::sigaction = std::mem::zeroed();
        let mut own = std::mem::zeroed();
        libc::sigaction(signal, &default, &mut own);
        libc::raise(signal);
        libc::sigaction(signal, &own, std::ptr::null_mut());
    }
}

/// For a program that a signal has ended. A shell goes on with its script unless Ctrl-C has ended this process too.
pub fn follow_death(signal: i32) {
    let has_got_it_too = HAS_LET_THROUGH.load(Relaxed) || interrupt::received() == Some(signal);
    if signal == libc::SIGINT && has_got_it_too {
        take_by_default(signal);
    }
}

/// Follows one program.
#[derive(Default)]
pub struct JobControl {
    /// Whether this process has been asked to stop, and the program has not yet.
    is_stop_pending: bool,
    /// When the program stopped although this process had not been asked to.
    stopped_first_at: Option<Instant>,
    stopped_at: Option<Instant>,
}

impl JobControl {
    /// Says whether a signal that this process has got is for it to deal with. If the program has got it too, it is forgotten.
    pub fn is_own(supervisor: &mut Supervisor, signal: i32) -> bool {
        if ![libc::SIGINT, libc::SIGQUIT].contains(&signal)
            || supervisor.delivery_of(signal) == Delivery::Alone
        {
            return true;
        }
        HAS_LET_THROUGH.store(true, Relaxed);
        interrupt::take();
        false
    }

    pub fn follow(&mut self, supervisor: &mut Supervisor) {
        if HAS_STOP_SIGNAL.swap(false, Relaxed) {
            let stopped_first = self.stopped_first_at.take();
            self.stopped_at = stopped_first.filter(|since| since.elapsed() < SIGNAL_LAG_MAX);
            self.is_stop_pending = self.stopped_at.is_none();
            if supervisor.delivery_of(libc::SIGTSTP) == Delivery::Alone {
                supervisor.signal(libc::SIGTSTP);
            }
        }
        if supervisor.has_just_stopped() {
            if std::mem::take(&mut self.is_stop_pending) {
                self.stopped_at = Some(Instant::now());
            } else {
                self.stopped_first_at = Some(Instant::now());
            }
        }
        if self
            .stopped_at
            .take_if(|since| since.elapsed() > TIME_TO_STOP)
            .is_some()
        {
            take_by_default(libc::SIGTSTP);
            if supervisor.delivery_of(libc::SIGCONT) == Delivery::Alone {
                supervisor.signal(libc::SIGCONT);
            }
        }
    }
}
