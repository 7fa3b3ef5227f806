//! Waits for the events of threads that run side by side.
//!
//! To wait for any thread, the kernel looks at each. In a crowd that would make every call take linear time, so the few
//! threads that have been heard of last are asked first.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use super::Pid;
use super::tracer::Tracer;

/// An answer that finds the supervisor awake is several times faster.
const ALERTNESS: Duration = Duration::from_micros(150);
const CROWD_MIN: usize = 128;
const RECENT_MAX: usize = 4;
/// A crowd is asked all round after one event for so many of its threads, so that none is kept waiting for long.
const THREADS_PER_EVENT: usize = 16;

#[derive(Default)]
pub struct Listener {
    recent: VecDeque<Pid>,
    events_since_round: usize,
}

/// Asks again and again for a moment, until there is an event.
fn poll(tracer: &mut Tracer, mut ask: impl FnMut(&mut Tracer) -> io::Result<()>) -> io::Result<()> {
    let since = Instant::now();
    while !tracer.has_backlog() && since.elapsed() < ALERTNESS {
        ask(tracer)?;
        if !tracer.has_backlog() {
            std::thread::yield_now();
        }
    }
    Ok(())
}

impl Listener {
    /// For a thread that is about to run.
    pub fn expect(&mut self, thread: Pid) {
        self.recent.retain(|other| *other != thread);
        self.recent.truncate(RECENT_MAX - 1);
        self.recent.push_front(thread);
    }

    /// Returns when the tracer has an event in its backlog, or at a tick. `may_spin` says whether it has a core to itself.
    pub fn wait(&mut self, tracer: &mut Tracer, may_spin: bool) -> io::Result<()> {
        if tracer.thread_count() >= CROWD_MIN {
            return self.wait_in_crowd(tracer);
        }
        if may_spin {
            poll(tracer, |tracer| tracer.wait_for_any(false))?;
        }
        if !tracer.has_backlog() {
            tracer.wait_for_any(true)?;
        }
        if tracer.thread_count() > 1 {
            tracer.collect()?;
        }
        Ok(())
    }

    fn wait_in_crowd(&mut self, tracer: &mut Tracer) -> io::Result<()> {
        if tracer.has_backlog() {
            return Ok(());
        }
        if self.events_since_round * THREADS_PER_EVENT < tracer.thread_count() {
            self.events_since_round += 1;
            poll(tracer, |tracer| {
                tracer.collect_from(self.recent.iter().copied());
                Ok(())
            })?;
            if tracer.has_backlog() {
                return Ok(());
            }
        }
        self.events_since_round = 0;
        tracer.wait_for_any(true)?;
        tracer.collect_from(tracer.threads());
        Ok(())
    }
}
