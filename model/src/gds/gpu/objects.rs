//! Handles. None is ever given out twice, so a stale one can be told from a wild one.

const TAG: u64 = 0x5500 << 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Batch,
    Stream,
    Event,
    Context,
}

/// Each kind, the letter in its handles' names, and its noun.
const KINDS: [(Kind, char, &str); 5] = [
    (Kind::File, 'F', "file handle"),
    (Kind::Batch, 'B', "batch"),
    (Kind::Stream, 'S', "stream"),
    (Kind::Event, 'E', "event"),
    (Kind::Context, 'C', "context"),
];

impl Kind {
    pub fn noun(self) -> &'static str {
        KINDS[self as usize].2
    }

    const fn handle(self, number: u32) -> u64 {
        TAG + ((self as u64) << 32) + number as u64
    }

    /// One that no program has made: the null stream, or the primary context.
    pub const fn built_in(self) -> u64 {
        self.handle(0)
    }

    /// For a timeline, in which addresses would differ between runs.
    pub fn name(handle: u64) -> String {
        match KINDS
            .iter()
            .find(|(kind, ..)| kind.handle(handle as u32) == handle)
        {
            Some((_, letter, _)) => format!("{letter}{}", handle as u32),
            None if handle < 4096 => handle.to_string(),
            None => "?".into(),
        }
    }
}

#[derive(Default)]
pub struct Objects {
    issued: [u32; KINDS.len()],
}

impl Objects {
    pub fn issue(&mut self, kind: Kind) -> u64 {
        let count = &mut self.issued[kind as usize];
        *count = count.checked_add(1).unwrap_or(1);
        kind.handle(*count)
    }

    pub fn has_issued(&self, kind: Kind, handle: u64) -> bool {
        (kind.handle(1)..=kind.handle(self.issued[kind as usize])).contains(&handle)
    }
}
