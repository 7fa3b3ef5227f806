//! Handles. None is ever given out twice, so a stale one can be told from a wild one.

use std::collections::{BTreeMap, VecDeque};

use super::host::Origin;

const TAG: u64 = 0x5500 << 32;
/// Each device has its own of what no program has made, and those of all but the first count from here.
const BUILT_IN_BASE: u32 = 0xffff_0000;
/// How many handles that have ended are still known by their history.
const ENDED_MAX: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Batch,
    Stream,
    Event,
    Context,
    Pool,
    /// Memory from `cuMemCreate`, which has no address.
    Physical,
}

/// Each kind, the letter in its handles' names, and its noun.
const KINDS: [(Kind, char, &str); 7] = [
    (Kind::File, 'F', "file handle"),
    (Kind::Batch, 'B', "batch"),
    (Kind::Stream, 'S', "stream"),
    (Kind::Event, 'E', "event"),
    (Kind::Context, 'C', "context"),
    (Kind::Pool, 'Q', "memory pool"),
    (Kind::Physical, 'M', "allocation handle"),
];

impl Kind {
    pub fn noun(self) -> &'static str {
        KINDS[self as usize].2
    }

    const fn handle(self, number: u32) -> u64 {
        TAG + ((self as u64) << 32) + number as u64
    }

    /// One that no program has made: a device's primary context, or the null stream of that.
    pub const fn built_in(self, device: u32) -> u64 {
        if device == 0 {
            self.handle(0)
        } else {
            self.handle(BUILT_IN_BASE + device)
        }
    }

    /// For a timeline, in which addresses would differ between runs.
    pub fn name(handle: u64) -> String {
        let number = handle as u32;
        match KINDS
            .iter()
            .find(|(kind, ..)| kind.handle(number) == handle)
        {
            Some((_, letter, _)) if number > BUILT_IN_BASE => {
                format!("{letter}0@{}", number - BUILT_IN_BASE)
            }
            Some((_, letter, _)) => format!("{letter}{number}"),
            None if handle < 4096 => handle.to_string(),
            None => "?".into(),
        }
    }
}

/// Where something was made, and where it was released.
#[derive(Clone, Copy)]
pub struct History {
    pub made: Origin,
    pub released: Option<Origin>,
}

#[derive(Clone, Default)]
pub struct Objects {
    issued: [u32; KINDS.len()],
    histories: BTreeMap<u64, History>,
    ended: VecDeque<u64>,
}

impl Objects {
    pub fn issue(&mut self, kind: Kind, made: Origin) -> u64 {
        let count = &mut self.issued[kind as usize];
        *count = *count % (BUILT_IN_BASE - 1) + 1;
        let handle = kind.handle(*count);
        let history = History {
            made,
            released: None,
        };
        self.histories.insert(handle, history);
        handle
    }

    pub fn has_issued(&self, kind: Kind, handle: u64) -> bool {
        (kind.handle(1)..=kind.handle(self.issued[kind as usize])).contains(&handle)
    }

    pub fn end(&mut self, handle: u64, released: Origin) {
        if let Some(history) = self.histories.get_mut(&handle) {
            history.released = Some(released);
            self.ended.push_back(handle);
        }
        if self.ended.len() > ENDED_MAX
            && let Some(oldest) = self.ended.pop_front()
        {
            self.histories.remove(&oldest);
        }
    }

    pub fn history(&self, handle: u64) -> Option<History> {
        self.histories.get(&handle).copied()
    }
}
