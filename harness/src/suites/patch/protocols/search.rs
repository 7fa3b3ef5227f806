//! One protocol under loom.
//!
//! A fetch is a relaxed load, so it may be stale. A CPU holds its lock while it runs an instruction, and a patcher
//! serialises it by taking that lock: only then must its fetches see what was stored before.

use std::sync::Arc;

use loom::sync::Mutex;
use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use serde::{Deserialize, Serialize};
use understudy_model::patch::protocol::{Action, Cell, Fetch, Protocol};
use understudy_model::patch::rules::{FALSE_SUCCESS, NOT_RESTORED, PAGE_PROTECTION, TORN_PATCH};

use crate::engine::interleavings::{Failure, Log, Searched};

/// A protocol on one kind of CPU.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Model {
    pub protocol: Protocol,
    pub fetch: Fetch,
    /// The step that is left out, counting from 1.
    pub without: Option<usize>,
}

/// A value of which every thread sees the latest, and which orders nothing else.
#[derive(Default)]
struct Latest(AtomicUsize);

impl Latest {
    fn get(&self) -> usize {
        self.0.fetch_add(0, Relaxed)
    }

    fn set(&self, value: usize) {
        self.0.swap(value, Relaxed);
    }
}

#[derive(Default)]
struct Thread {
    /// The cell at which the other thread is, while it is between two instructions of the site.
    is_inside: bool,
    is_moved: bool,
}

struct World {
    memory: [AtomicUsize; 2],
    /// What the instruction cache holds, for the cells in `is_cached`. The others are fetched from memory.
    cache: [AtomicUsize; 2],
    is_cached: [bool; 2],
    cpu: Mutex<Thread>,
    is_writable: Latest,
    catches_traps: Latest,
    is_done: Latest,
    locks: [Mutex<()>; 2],
    lists: [Latest; 2],
    log: Log,
}

impl World {
    fn new(site: [Cell; 2], is_cached: [bool; 2]) -> Self {
        let cells = || site.map(|cell| AtomicUsize::new(cell as usize));
        let (is_writable, catches_traps, is_done, lists, log) = Default::default();
        let (cpu, locks) = Default::default();
        Self {
            memory: cells(),
            cache: cells(),
            is_cached,
            cpu,
            is_writable,
            catches_traps,
            is_done,
            locks,
            lists,
            log,
        }
    }

    fn patch(&self, actor: usize, library: usize, actions: &[Action], site: [Cell; 2]) {
        let (mut stopped, mut lock, mut stored) = (None, None, site);
        for action in actions {
            match *action {
                Action::Unprotect | Action::Protect => {
                    self.is_writable.set((*action == Action::Unprotect).into())
                }
                Action::Store(..) if self.is_writable.get() == 0 => {
                    self.log.add(actor, action.text());
                    self.log.fail(
                        &PAGE_PROTECTION,
                        "a store meets a page that is not writable",
                    );
                    return;
                }
                Action::Store(index, cell) => {
                    self.memory[index].store(cell as usize, Relaxed);
                    stored[index] = cell;
                }
                Action::Flush => (0..2)
                    .filter(|index| self.is_cached[*index])
                    .for_each(|index| self.cache[index].store(stored[index] as usize, Relaxed)),
                Action::Serialise => drop(self.cpu.lock()),
                Action::Wait => {}
                Action::CatchTraps | Action::ReleaseTraps => self
                    .catches_traps
                    .set((*action == Action::CatchTraps).into()),
                Action::Stop => stopped = self.cpu.lock().ok(),
                Action::MoveThreads => stopped
                    .iter_mut()
                    .for_each(|thread| thread.is_moved = thread.is_inside),
                Action::Resume => stopped = None,
                Action::Lock => lock = self.locks[library].lock().ok(),
                Action::Unlock => lock = None,
                Action::Append => {
                    let len = self.lists[library].get();
                    self.log
                        .add(actor, format!("reads that the list has {len}"));
                    self.lists[library].set(len + 1);
                }
            }
            self.log.add(actor, action.text());
        }
        if stopped.is_some() || lock.is_some() {
            self.log.fail(
                &NOT_RESTORED,
                "the patcher returns, and another thread can never go on",
            );
        }
        self.is_done.set(1);
    }

    fn fetch(&self, index: usize) -> Cell {
        let cell = Cell::ALL[if self.is_cached[index] {
            &self.cache
        } else {
            &self.memory
        }[index]
            .load(Relaxed)];
        self.log
            .add(1, format!("fetches {} from cell {index}", cell.text()));
        cell
    }

    /// One call of the function.
    fn call(&self) {
        let is_late = self.is_done.get() == 1;
        let mut thread = self.cpu.lock().expect("no model panics");
        let first = self.fetch(0);
        let is_whole = first.needs().is_none_or(|tail| self.fetch(1) == tail);
        match first {
            _ if !is_whole => {
                return self.log.fail(
                    &TORN_PATCH,
                    "a thread runs halves of two instructions as one",
                );
            }
            Cell::Trap if self.catches_traps.get() == 0 => {
                return self.log.fail(
                    &TORN_PATCH,
                    "a thread meets a breakpoint that nothing handles",
                );
            }
            Cell::NewHead | Cell::Trap => return,
            _ => {}
        }
        if first == Cell::Old {
            thread.is_inside = true;
            drop(thread);
            let thread = self.cpu.lock().expect("no model panics");
            if !thread.is_moved && self.fetch(1) != Cell::Old {
                return self.log.fail(
                    &TORN_PATCH,
                    "a thread runs an old instruction, and then the second half of the jump",
                );
            }
        }
        if is_late {
            self.log.fail(
                &FALSE_SUCCESS,
                "a call that starts after the patcher has returned misses the hook",
            );
        }
    }
}

impl Model {
    pub fn actions(self) -> Vec<Action> {
        let all = self.protocol.actions(self.fetch).into_iter().zip(1..);
        all.filter(|(_, number)| self.without != Some(*number))
            .map(|(action, _)| action)
            .collect()
    }

    fn execute(self, is_cached: [bool; 2]) -> Option<Failure> {
        let (protocol, site) = (self.protocol, self.protocol.site());
        let world = Arc::new(World::new(site, is_cached));
        let theirs = world.clone();
        let other = loom::thread::spawn(move || match protocol {
            Protocol::TwoPatchers => theirs.patch(1, 0, &self.actions(), site),
            Protocol::TwoLibraries => theirs.patch(1, 1, &self.actions(), site),
            _ => theirs.call(),
        });
        world.patch(0, 0, &self.actions(), site);
        other.join().expect("no model panics");
        if world.is_writable.get() == 1 {
            world
                .log
                .fail(&PAGE_PROTECTION, "the page is left writable");
        } else if world.catches_traps.get() == 1 {
            world
                .log
                .fail(&NOT_RESTORED, "the trap handler is left in place");
        } else if protocol.is_race() && world.lists.iter().map(Latest::get).sum::<usize>() != 2 {
            world.log.fail(
                &NOT_RESTORED,
                "a patch is missing from the list, and will never be removed",
            );
        } else if Cell::ALL[world.memory[0].load(Relaxed)] != Cell::NewHead {
            world
                .log
                .fail(&FALSE_SUCCESS, "the function is not patched");
        }
        world.log.take_failure()
    }

    pub fn search(self) -> Searched {
        // A cache may keep a cell until it is flushed, or drop it at any time.
        let caches: &[_] = if self.fetch == Fetch::Coherent {
            &[[false; 2]]
        } else {
            &[[false; 2], [true; 2], [true, false], [false, true]]
        };
        caches
            .iter()
            .copied()
            .fold(Searched::default(), |so_far, is_cached| {
                so_far.and(move || self.execute(is_cached))
            })
    }
}
