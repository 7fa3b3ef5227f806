//! One address space: which texts it maps, and the breakpoints that are in its memory.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use understudy_model::cpu::Span;

use super::files::Files;
use super::regions::{self, Region};
use super::text::{BREAKPOINT, Bits, Text};
use crate::process::debugger::{Tracee, pid_of};

/// To write this many bytes in one go takes about as long as to write one.
const BULK_LEN: usize = 16 << 10;

/// Some or all of a text, in memory.
#[derive(Clone)]
pub struct Mapping {
    pub span: Span,
    /// A position among the texts.
    pub text: usize,
    /// What turns its addresses into listed ones.
    pub shift: u64,
    /// False once the program may have changed it.
    pub is_watched: bool,
    /// By offset in the text.
    armed: Bits,
    /// How many of the text's changes it has had.
    changes: usize,
}

impl Mapping {
    pub fn new(span: Span, position: usize, shift: u64, text: &Text) -> Self {
        Self {
            span,
            text: position,
            shift,
            is_watched: true,
            armed: Bits::new(text.bytes.len()),
            changes: 0,
        }
    }

    pub fn listed(&self, address: u64) -> u64 {
        address.wrapping_add(self.shift)
    }

    fn address_of(&self, offset: usize, text: &Text) -> u64 {
        (text.span.address + offset as u64).wrapping_sub(self.shift)
    }

    fn set(&mut self, offset: usize, is_armed: bool, text: &Text, memory: &File) {
        let address = self.address_of(offset, text);
        if self.span.contains(address) {
            self.armed.set(offset, is_armed);
            let byte = if is_armed {
                BREAKPOINT
            } else {
                text.bytes[offset]
            };
            // It fails only once the process has gone.
            let _ = memory.write_at(&[byte], address);
        }
    }

    /// Writes all of it anew, with these breakpoints.
    fn write_whole(&mut self, armed: Bits, text: &Text, memory: &File) -> io::Result<()> {
        let first = text.offset(self.listed(self.span.address));
        let mut bytes = text.bytes[first..][..self.span.len as usize].to_vec();
        for offset in armed.iter() {
            if let Some(byte) = bytes.get_mut(offset.wrapping_sub(first)) {
                *byte = BREAKPOINT;
            }
        }
        self.armed = armed;
        self.changes = text.changes.len();
        memory.write_all_at(&bytes, self.span.address)
    }

    fn catch_up(&mut self, text: &Text, memory: &File) {
        for offset in text.changes[self.changes..].iter().copied() {
            if self.armed.has(offset) != text.wanted.has(offset) {
                self.set(offset, text.wanted.has(offset), text, memory);
            }
        }
        self.changes = text.changes.len();
    }
}

pub struct Space {
    /// It writes even what the process itself may not.
    pub memory: File,
    /// All that could be executed when that was last looked up.
    pub known_code: RefCell<Vec<Span>>,
    /// Whether two threads have ever run in it side by side.
    pub has_had_threads: bool,
    /// By first address.
    mappings: BTreeMap<u64, Mapping>,
}

impl Space {
    pub fn of(tracee: Tracee) -> io::Result<Self> {
        let path = format!("/proc/{}/mem", pid_of(tracee));
        Ok(Self {
            memory: File::options().read(true).write(true).open(path)?,
            known_code: RefCell::default(),
            has_had_threads: false,
            mappings: BTreeMap::new(),
        })
    }

    /// That of a forked child. If other threads may have run meanwhile, nobody knows which breakpoints it has got.
    pub fn forked(&self, child: Tracee, files: &Files) -> io::Result<Self> {
        let mut copy = Self::of(child)?;
        copy.mappings = self.mappings.clone();
        if self.has_had_threads {
            copy.drop_stale(child);
            for mapping in copy.mappings.values_mut().filter(|one| one.is_watched) {
                let text = &files.texts[mapping.text];
                mapping.write_whole(text.wanted.clone(), text, &copy.memory)?;
            }
        }
        Ok(copy)
    }

    pub fn mapping(&self, address: u64) -> Option<&Mapping> {
        let (_, mapping) = self.mappings.range(..=address).next_back()?;
        mapping.span.contains(address).then_some(mapping)
    }

    /// The listed address of code that may be given breakpoints.
    pub fn watched(&self, address: u64) -> Option<u64> {
        let mapping = self.mapping(address).filter(|one| one.is_watched)?;
        Some(mapping.listed(address))
    }

    fn watched_mut(&mut self, address: u64) -> Option<(&mut Mapping, &File)> {
        let (_, mapping) = self.mappings.range_mut(..=address).next_back()?;
        let is_there = mapping.is_watched && mapping.span.contains(address);
        is_there.then_some((mapping, &self.memory))
    }

    /// Adds a mapping, and gives it its breakpoints.
    pub fn add(&mut self, mut mapping: Mapping, text: &Text) -> io::Result<()> {
        if text.changes.len() > text.bytes.len() / BULK_LEN {
            mapping.write_whole(text.wanted.clone(), text, &self.memory)?;
        } else {
            mapping.catch_up(text, &self.memory);
        }
        self.mappings.insert(mapping.span.address, mapping);
        Ok(())
    }

    pub fn overlaps(&self, span: Span) -> bool {
        let last = self.mappings.range(..span.end()).next_back();
        last.is_some_and(|(_, mapping)| mapping.span.end() > span.address)
    }

    /// Takes out what lies in a span, and returns it.
    pub fn remove(&mut self, span: Span) -> Vec<Mapping> {
        for address in [span.address, span.end()] {
            if let Some(whole) = self
                .mapping(address)
                .filter(|one| one.span.address < address)
            {
                let (mut low, mut high) = (whole.clone(), whole.clone());
                low.span.len = address - low.span.address;
                high.span = Span::new(address, high.span.end() - address);
                self.mappings.insert(low.span.address, low);
                self.mappings.insert(address, high);
            }
        }
        let inside = self.mappings.range(span.address..span.end());
        let starts = Vec::from_iter(inside.map(|(start, _)| *start));
        starts
            .iter()
            .filter_map(|start| self.mappings.remove(start))
            .collect()
    }

    /// Forgets the code that has been unmapped, since no such call is trapped.
    pub fn drop_stale(&mut self, tracee: Tracee) {
        let regions = regions::of(tracee);
        self.mappings.retain(|start, mapping| {
            let covers = |region: &Region| region.span.contains(*start) && region.path.is_some();
            let was_left = !mapping.is_watched;
            regions
                .iter()
                .any(|region| covers(region) && (region.is_code || was_left))
        });
    }

    /// Takes every breakpoint out of a span, for good. Returns the listed address of each part that was watched.
    pub fn leave_alone(&mut self, span: Span, files: &Files) -> Vec<u64> {
        let mut left = Vec::new();
        for mut mapping in self.remove(span) {
            if mapping.is_watched {
                let text = &files.texts[mapping.text];
                let _ = mapping.write_whole(Bits::new(text.bytes.len()), text, &self.memory);
                mapping.is_watched = false;
                left.push(mapping.listed(mapping.span.address));
            }
            self.mappings.insert(mapping.span.address, mapping);
        }
        left
    }

    /// Gives the mapping around an address the breakpoints that its text wants now.
    pub fn catch_up(&mut self, address: u64, files: &Files) {
        if let Some((mapping, memory)) = self.watched_mut(address) {
            mapping.catch_up(&files.texts[mapping.text], memory);
        }
    }

    /// Puts a breakpoint in or takes one out for a moment. Without a choice, it is as the text wants it.
    pub fn set(&mut self, address: u64, choice: Option<bool>, files: &mut Files) {
        let Some((mapping, memory)) = self.watched_mut(address) else {
            return;
        };
        let (text, listed) = (&mut files.texts[mapping.text], mapping.listed(address));
        let is_armed = choice.unwrap_or(text.is_wanted(listed));
        if is_armed {
            text.note_armed(listed);
        }
        if mapping.armed.has(text.offset(listed)) != is_armed {
            mapping.set(text.offset(listed), is_armed, text, memory);
        }
    }

    /// Whether a trap at an address came from a breakpoint of ours, which may have been taken out since.
    pub fn is_ours(&self, address: u64, files: &Files) -> bool {
        let Some(mapping) = self.mapping(address) else {
            return false;
        };
        let (text, listed) = (&files.texts[mapping.text], mapping.listed(address));
        if !text.was_armed(listed) || text.from(listed)[0] == BREAKPOINT {
            return false;
        }
        if mapping.is_watched {
            return true;
        }
        let mut byte = [BREAKPOINT];
        let _ = self.memory.read_at(&mut byte, address);
        byte[0] != BREAKPOINT
    }
}
