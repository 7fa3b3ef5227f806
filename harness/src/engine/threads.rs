//! Work on several threads.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::thread::ScopedJoinHandle;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::error::{Context, Result};

/// A forked closure runs on a copy of this stack, so it is as large as a main thread's.
const STACK_LEN: usize = 8 << 20;

/// Gives each worker a thread.
pub fn on_threads<W: Send, T: Send>(
    workers: impl IntoIterator<Item = W>,
    work: impl Fn(W) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let work = &work;
    std::thread::scope(|scope| {
        let spawn = |worker| {
            std::thread::Builder::new()
                .stack_size(STACK_LEN)
                .spawn_scoped(scope, move || work(worker))
        };
        let threads = workers
            .into_iter()
            .map(spawn)
            .collect::<Result<Vec<_>, _>>();
        let threads = threads
            .context("cannot start a thread; lower --jobs")?
            .into_iter();
        threads.map(join).collect()
    })
}

/// Waits for a thread, and carries on its panic.
pub fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Shares items out among workers, and gives the results in the items' order. `start` runs on a worker's own thread,
/// and makes what handles its items.
pub fn share_out<I, W: Send, T: Send, Handle: FnMut(I) -> Result<T>>(
    items: impl Iterator<Item = I> + Send,
    workers: impl IntoIterator<Item = W>,
    start: impl Fn(W) -> Result<Handle> + Sync,
) -> Result<Vec<T>> {
    let mut results = Vec::new();
    share_out_in_order(items, workers, start, |result| results.push(result))?;
    Ok(results)
}

/// As [`share_out`], and hands each result to `take` as soon as all before it have been. An error ends every worker.
pub fn share_out_in_order<I, W: Send, T: Send, Handle: FnMut(I) -> Result<T>>(
    items: impl Iterator<Item = I> + Send,
    workers: impl IntoIterator<Item = W>,
    start: impl Fn(W) -> Result<Handle> + Sync,
    take: impl FnMut(T) + Send,
) -> Result<()> {
    let waiting = Mutex::new(Some(items.enumerate()));
    let next_item = || {
        waiting
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .as_mut()?
            .next()
    };
    let finished = Mutex::new((0, BTreeMap::new(), take));
    let hand_on = |place: usize, result: T| {
        let (next_place, early, take) =
            &mut *finished.lock().unwrap_or_else(PoisonError::into_inner);
        early.insert(place, result);
        while let Some(result) = early.remove(next_place) {
            take(result);
            *next_place += 1;
        }
    };
    let work = |worker| {
        let mut handle = start(worker)?;
        while let Some((place, item)) = next_item() {
            hand_on(place, handle(item)?);
        }
        Ok(())
    };
    let stop_all = |_: &_| *waiting.lock().unwrap_or_else(PoisonError::into_inner) = None;
    on_threads(workers, |worker| work(worker).inspect_err(stop_all)).map(drop)
}

/// A supervisor hears of all its thread's children, so it gets a thread that has no others.
pub fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| join(scope.spawn(work)))
}

/// A supervisor and its program answer each other several times faster on one core.
pub fn keep_to_one_core(first: usize, worker: usize) {
    let Ok(allowed) = sched_getaffinity(None) else {
        return;
    };
    let cores = (first..CpuSet::MAX_CPU)
        .chain(0..first)
        .filter(|core| allowed.is_set(*core));
    let mut own = CpuSet::new();
    cores.cycle().nth(worker).inspect(|core| own.set(*core));
    _ = sched_setaffinity(None, &own);
}
