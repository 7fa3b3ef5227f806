//! What the host does by itself, without a call: it touches memory, and reads and writes files.
//!
//! A touch can be seen only as a page fault, so the pages of pending work are guarded.

use std::collections::BTreeMap;

use super::super::rules::{FILE_RACE, HOST_ACCESS, HOST_RACE};
use super::host::{Host, Origin};
use super::misuse::{Misuse, Place};
use super::queue::{Access, FileAccess, Work};
use super::{Event, Gpu};
use crate::cpu::Span;

/// After so many touches beside its bytes, work is no longer guarded.
const OPEN_PAGES_MAX: usize = 64;
/// `cudaHostRegisterReadOnly`. Such memory must keep the protection that it has.
const READ_ONLY: u64 = 8;

/// What the host may do with a page, from the most to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    /// Pending work reads it.
    ReadOnly,
    /// Pending work writes it.
    NoAccess,
}

/// Some whole pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Guard {
    pub pages: Span,
    pub protection: Protection,
}

fn between(start: u64, end: u64) -> Span {
    Span::new(start, end.saturating_sub(start))
}

/// The same pages without overlaps, each with its strictest protection.
fn flattened(guards: &[Guard]) -> Vec<Guard> {
    // At each address, the change in the number of guards of each kind.
    let mut changes: BTreeMap<u64, [i64; 2]> = BTreeMap::new();
    for guard in guards {
        changes.entry(guard.pages.address).or_default()[guard.protection as usize] += 1;
        changes.entry(guard.pages.end()).or_default()[guard.protection as usize] -= 1;
    }
    let mut flat = Vec::new();
    let mut readers = 0;
    let mut writers = 0;
    let mut start = 0;
    for (address, [more_readers, more_writers]) in changes {
        let pages = between(start, address);
        if writers > 0 {
            flat.push(Guard {
                pages,
                protection: Protection::NoAccess,
            });
        } else if readers > 0 {
            flat.push(Guard {
                pages,
                protection: Protection::ReadOnly,
            });
        }
        readers += more_readers;
        writers += more_writers;
        start = address;
    }
    flat
}

impl Gpu {
    fn page_start(&self, address: u64) -> u64 {
        address / self.page_len * self.page_len
    }

    fn pages_around(&self, span: Span) -> Span {
        let end = span.end().checked_next_multiple_of(self.page_len);
        between(self.page_start(span.address), end.unwrap_or(u64::MAX))
    }

    /// The pages at which a touch must be told to [`Self::host_touches`], in order.
    pub fn guards(&self) -> Vec<Guard> {
        let mut guards = Vec::new();
        for work in self.guarded_work() {
            for access in &work.accesses {
                let protection = if access.writes {
                    Protection::NoAccess
                } else {
                    Protection::ReadOnly
                };
                let mut rest = self.pages_to_guard(access);
                for page in work.open_pages.range(rest.address..rest.end()) {
                    let pages = between(rest.address, *page);
                    guards.push(Guard { pages, protection });
                    rest = between(page + self.page_len, rest.end());
                }
                guards.push(Guard {
                    pages: rest,
                    protection,
                });
            }
        }
        guards.retain(|guard| guard.pages.len > 0);
        flattened(&guards)
    }

    /// Work behind a host function has not begun, and that function may be what tells the host when it may touch.
    fn guarded_work(&self) -> impl Iterator<Item = &Work> {
        let gates = Vec::from_iter(self.queue.pending().filter(|work| work.is_gate()));
        self.queue.pending().filter(move |work| {
            work.is_guarded && !gates.iter().any(|gate| work.after.includes(gate))
        })
    }

    fn pages_to_guard(&self, access: &Access) -> Span {
        let bounds = access.region.bounds();
        let nothing = Span::new(bounds.address, 0);
        let inside = |whole: Span| between(bounds.address, bounds.end().min(whole.end()));
        if bounds.len == 0 {
            return nothing;
        }
        if let Some(buffer) = self.memory.buffer_at(bounds.address) {
            if buffer.is_device() {
                return nothing;
            }
            return self.pages_around(inside(buffer.span));
        }
        match self.memory.locked_at(bounds.address) {
            // A page at either end may hold anything else, such as a stack.
            Some(locked) if locked.flags & READ_ONLY == 0 => {
                let pages = self.pages_around(inside(locked.span));
                let start = pages
                    .address
                    .max(locked.span.address.next_multiple_of(self.page_len));
                between(start, pages.end().min(self.page_start(locked.span.end())))
            }
            _ => nothing,
        }
    }

    /// The host is about to read or write guarded pages. Afterwards they are no longer guarded, as far as it needs.
    pub fn host_touches(&mut self, host: &mut dyn Host, span: Span, writes: bool) {
        let own = Access::new(span, writes);
        let pages = self.pages_around(span);
        let mut misuse = None;
        let mut racing = Vec::new();
        let mut neighbours = Vec::new();
        for work in self.guarded_work() {
            if let Some(race) = work.race_with(&own) {
                racing.push(work.serial);
                let place = self.memory.name(race.address);
                misuse.get_or_insert_with(|| {
                    let deed = if race.is_written { "touches" } else { "writes" };
                    let text = format!("{deed} {place} from the host while {}", race.describe());
                    let places = vec![Place::new("the access", host.origin()), work.place()];
                    let cause = format!("during {}", work.function);
                    Misuse::new(&HOST_RACE, cause, text, places)
                });
            } else if work
                .accesses
                .iter()
                .any(|theirs| theirs.region.bounds().overlaps(pages))
            {
                neighbours.push(work.serial);
            }
        }
        self.events.extend(misuse.map(Event::Misuse));
        for work in self.queue.pending_mut() {
            if racing.contains(&work.serial) {
                work.is_guarded = false;
            } else if neighbours.contains(&work.serial) {
                let touched = (pages.address..pages.end()).step_by(self.page_len as usize);
                work.open_pages.extend(touched.take(OPEN_PAGES_MAX + 1));
                work.is_guarded = work.open_pages.len() <= OPEN_PAGES_MAX;
            }
        }
    }

    /// Whether a plain read or write could race with anything.
    pub fn has_pending_transfers(&self) -> bool {
        self.queue.pending().any(|work| work.file.is_some())
    }

    /// The host is about to make this system call on a range of a file.
    pub fn host_transfers(&mut self, host: &mut dyn Host, call: &str, own: &FileAccess) {
        let race = self
            .guarded_work()
            .find_map(|work| Some((work, work.file_race_with(own)?)));
        if let Some((work, text)) = race {
            let places = vec![Place::new("the call", host.origin()), work.place()];
            let cause = format!("{call}: file");
            let misuse = Misuse::new(&FILE_RACE, cause, format!("calls {call} {text}"), places);
            self.events.push(Event::Misuse(misuse));
        }
    }

    /// What is wrong, if anything, when the process faults at an address that is not guarded.
    pub fn touched(&self, address: u64, origin: impl FnOnce() -> Origin) -> Option<Misuse> {
        if !self.memory.space.contains(address) {
            return None;
        }
        let kind = if self.memory.is_device(address) {
            "device memory"
        } else {
            "memory that is not allocated"
        };
        let name = self.memory.name(address);
        let mut places = vec![Place::new("the access", origin())];
        if let Some((name, history)) = self.memory.history(address) {
            places.extend(Place::of_buffer(name, history));
        }
        let text = format!("touches {name} from the host, and that is {kind}");
        Some(Misuse::new(&HOST_ACCESS, kind.into(), text, places))
    }
}
