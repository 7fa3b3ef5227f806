//! What a process still has when it exits.

use std::collections::BTreeMap;

use super::super::rules::{LEAK, PENDING_TRANSFER};
use super::Gpu;
use super::host::Origin;
use super::memory::Owner;
use super::misuse::{Misuse, Place};
use super::objects::Kind;
use super::session::{Outcome, Session};
use crate::Rule;

const NAMES_SHOWN_MAX: usize = 8;

/// One thing that is left.
struct Left {
    name: String,
    made: Origin,
    /// Of memory.
    len: Option<u64>,
}

impl Left {
    fn new(name: String, made: Origin) -> Self {
        Self {
            name,
            made,
            len: None,
        }
    }

    fn memory(name: &str, made: Origin, len: u64) -> Self {
        Self {
            name: format!("{name} ({len} bytes)"),
            made,
            len: Some(len),
        }
    }
}

/// One sort of thing that may be left.
struct Sort {
    rule: &'static Rule,
    cause: &'static str,
    /// Follows "exits with".
    what: &'static str,
    /// How one of them begins.
    verb: &'static str,
}

impl Sort {
    const fn leak(cause: &'static str, what: &'static str, verb: &'static str) -> Self {
        Self {
            rule: &LEAK,
            cause,
            what,
            verb,
        }
    }

    /// One for each backtrace at which some of them were made.
    fn misuses(&self, left: Vec<Left>) -> Vec<Misuse> {
        let mut by_origin: BTreeMap<Origin, Vec<Left>> = BTreeMap::new();
        for one in left {
            by_origin.entry(one.made).or_default().push(one);
        }
        by_origin.values().map(|left| self.misuse(left)).collect()
    }

    fn misuse(&self, left: &[Left]) -> Misuse {
        let names = Vec::from_iter(left.iter().take(NAMES_SHOWN_MAX).map(|one| &*one.name));
        let mut text = format!("exits with {}: {}", self.what, names.join(", "));
        if left.len() > NAMES_SHOWN_MAX {
            text += &format!(" and {} more", left.len() - NAMES_SHOWN_MAX);
        }
        let first = Place::new(format!("{} was {}", left[0].name, self.verb), left[0].made);
        let cause = format!("exit: {}", self.cause);
        let mut misuse = Misuse::new(self.rule, cause, text, vec![first]);
        if *self.rule == LEAK {
            misuse.size = Some(left.iter().map(|one| one.len.unwrap_or(1)).sum());
            misuse.buffer_sizes = left.iter().filter_map(|one| one.len).collect();
        }
        misuse
    }
}

const TRANSFERS: Sort = Sort {
    rule: &PENDING_TRANSFER,
    cause: "transfer",
    what: "a transfer that it has not waited for",
    verb: "queued",
};
const DEVICE_MEMORY: Sort = Sort::leak(
    "device memory",
    "device memory still allocated",
    "allocated",
);
const PINNED_MEMORY: Sort = Sort::leak(
    "pinned memory",
    "pinned or managed memory still allocated",
    "allocated",
);
const LOCKED_MEMORY: Sort = Sort::leak(
    "host registration",
    "host memory still registered",
    "registered",
);
const BUFFERS: Sort = Sort::leak("buffer", "a buffer still registered", "registered");
const FILES: Sort = Sort::leak("file", "a file still registered", "registered");
const BATCHES: Sort = Sort::leak("batch", "a batch still set up", "set up");

impl Session<'_> {
    pub fn keep(&mut self) -> Outcome {
        let [address] = self.take();
        if let Some(buffer) = self.gpu.memory.buffer_at_mut(address) {
            buffer.is_kept = true;
        }
        Ok(())
    }
}

impl Gpu {
    /// What is wrong if the process ends now.
    pub fn left_over(&self) -> Vec<Misuse> {
        let made = |handle: u64| {
            let history = self.objects.history(handle);
            history.map(|history| history.made).unwrap_or_default()
        };
        let transfers = self
            .queue
            .pending()
            .filter(|work| work.transfer().is_some() && !work.is_abandoned)
            .map(|work| Left::new(work.title(), work.origin));
        let physical = self
            .memory
            .physical
            .iter()
            .map(|(handle, one)| Left::memory(&Kind::name(*handle), made(*handle), one.len));
        let locked = self
            .memory
            .locked
            .values()
            .map(|one| Left::memory("host", one.made, one.span.len));
        let buffers = self
            .driver
            .buffers
            .iter()
            .map(|(address, one)| Left::new(self.memory.name(*address), one.made));
        let files = self.driver.files.iter().map(|(handle, file)| {
            let name = format!("{} ({})", Kind::name(*handle), file.opened.name);
            Left::new(name, made(*handle))
        });
        let batches = self
            .driver
            .batches
            .keys()
            .map(|handle| Left::new(Kind::name(*handle), made(*handle)));
        [
            TRANSFERS.misuses(transfers.collect()),
            DEVICE_MEMORY.misuses(self.buffers_left(true).chain(physical).collect()),
            PINNED_MEMORY.misuses(self.buffers_left(false).collect()),
            LOCKED_MEMORY.misuses(locked.collect()),
            BUFFERS.misuses(buffers.collect()),
            FILES.misuses(files.collect()),
            BATCHES.misuses(batches.collect()),
        ]
        .concat()
    }

    /// A reservation holds no memory of its own.
    fn buffers_left(&self, is_device: bool) -> impl Iterator<Item = Left> {
        self.memory
            .buffers()
            .filter(move |buffer| buffer.is_device() == is_device && !buffer.is_kept)
            .filter(|buffer| {
                buffer.owner != Owner::Reservation && buffer.history.released.is_none()
            })
            .map(|buffer| Left::memory(&buffer.name, buffer.history.made, buffer.span.len))
    }
}
