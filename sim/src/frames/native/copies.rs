//! Breakpoints that a program has copied along with its code, as V8 does with its built-in functions.

use std::collections::HashSet;
use std::os::unix::fs::FileExt;

use super::files::Files;
use super::space::Space;
use super::text::{BREAKPOINT, Text};

/// So many bytes from a breakpoint on must be as in a text.
const MATCH_LEN: usize = 24;

#[derive(Default)]
pub struct Copies {
    /// The bytes at the program's own traps, so that each is searched for once.
    strangers: HashSet<[u8; MATCH_LEN]>,
}

impl Copies {
    /// For a trap in code that has no breakpoints. If it is a copy of one, this takes it out and says so.
    pub fn mend(&mut self, address: u64, space: &Space, files: &Files) -> bool {
        let mut found = [0; MATCH_LEN];
        if space.memory.read_exact_at(&mut found, address).is_err()
            || self.strangers.contains(&found)
        {
            return false;
        }
        let mut originals = files.texts.iter().flat_map(|text| originals(text, &found));
        let Some(original) = originals.next() else {
            self.strangers.insert(found);
            return false;
        };
        // Another thread may have hit it too, and been first.
        if found[0] != BREAKPOINT {
            return true;
        }
        originals.all(|other| other == original)
            && space.memory.write_at(&[original], address).is_ok()
    }
}

/// The byte under each breakpoint of a text whose code looks like this.
fn originals(text: &Text, found: &[u8; MATCH_LEN]) -> impl Iterator<Item = u8> {
    let is_alike = move |start: &usize| {
        let is_same = |(offset, byte): (usize, &u8)| {
            text.bytes.get(offset).is_some_and(|original| {
                original == byte || *byte == BREAKPOINT && text.ever_armed.has(offset)
            })
        };
        (*start..).zip(found).all(is_same)
    };
    text.ever_armed
        .iter()
        .filter(is_alike)
        .map(|start| text.bytes[start])
}
