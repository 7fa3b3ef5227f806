//! A program's address space. A page gets physical memory when it is first touched.

mod backup;
mod watched;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

pub use backup::Backup;
use understudy_model::ByteOrder::Little;
use understudy_model::code::Memory;
use understudy_model::cpu::Span;
use unicorn_engine::Prot;
pub use watched::WATCHED_FRAMES;

use super::abi::Layout;
use super::pool::Pool;
use crate::cpu::memory::PAGE;

/// As Linux's usual limit.
pub const STACK_LEN: u64 = 8 << 20;

#[derive(Clone, PartialEq)]
pub struct Area {
    end: u64,
    pub protection: Prot,
    /// The file that it shows, and the offset of its first byte there.
    pub file: Option<(Rc<Path>, u64)>,
}

#[derive(Clone, Copy)]
struct Frame {
    physical: usize,
    has_run: bool,
}

/// The memory of an emulated program.
pub struct Space {
    pub(super) pool: Pool,
    pub(super) layout: Layout,
    /// By their first addresses.
    areas: BTreeMap<u64, Area>,
    frames: BTreeMap<u64, Frame>,
    /// The stack has the first frames of the pool, in order, so that reading it takes no search.
    stack: Span,
    next_frame: usize,
    free_frames: Vec<usize>,
    /// The page that a number was last read from, and its frame. It is a thread's stack, as a rule.
    last_read: Cell<Option<(u64, usize)>>,
    /// The pages whose code may have changed.
    pub(super) stale_code: Vec<u64>,
    /// Whether what the CPU remembers of the mappings may be out of date.
    pub(super) has_changed: bool,
    pub(super) is_exhausted: bool,
    /// The pages that have been written or discarded, or have got a frame, since the last backup.
    changed: BTreeSet<u64>,
    /// The pages in the [`WATCHED_FRAMES`], in their order.
    watched: Vec<u64>,
    /// Whether code has run from one of those, and the CPU may remember it.
    has_run_watched: bool,
}

impl Space {
    pub(super) fn new(pool: Pool, layout: Layout) -> Self {
        let stack_top = layout.stack_top;
        let stack = Span::new(stack_top - STACK_LEN, STACK_LEN);
        let area = Area {
            end: stack_top,
            protection: Prot::READ | Prot::WRITE,
            file: None,
        };
        Self {
            pool,
            layout,
            areas: [(stack.address, area)].into(),
            frames: BTreeMap::new(),
            stack,
            next_frame: WATCHED_FRAMES.end as usize,
            free_frames: Vec::new(),
            last_read: Cell::new(None),
            stale_code: Vec::new(),
            has_changed: false,
            is_exhausted: false,
            changed: BTreeSet::new(),
            watched: Vec::new(),
            has_run_watched: false,
        }
    }

    pub(super) fn area(&self, address: u64) -> Option<(u64, &Area)> {
        let (start, area) = self.areas.range(..=address).next_back()?;
        (address < area.end).then_some((*start, area))
    }

    /// The mapping around an address.
    pub fn mapping(&self, address: u64) -> Option<Span> {
        let area = self
            .area(address)
            .map(|(start, area)| Span::new(start, area.end - start));
        if self.stack.contains(address) {
            Some(self.stack)
        } else {
            area
        }
    }

    pub(super) fn is_below_stack(&self, address: u64) -> bool {
        Span::new(self.stack.address - STACK_LEN, STACK_LEN).contains(address)
    }

    /// The file from which a byte was mapped, and its offset there.
    pub fn origin(&self, address: u64) -> Option<(&Path, u64)> {
        let (start, area) = self.area(address)?;
        area.file
            .as_ref()
            .map(|(path, offset)| (&**path, offset + (address - start)))
    }

    fn note_change(&mut self) {
        self.has_changed = true;
        self.last_read.set(None);
    }

    fn split_at(&mut self, address: u64) {
        if let Some((start, area)) = self.area(address).filter(|(start, _)| *start < address) {
            let file = area
                .file
                .clone()
                .map(|(path, offset)| (path, offset + (address - start)));
            let upper = Area { file, ..*area };
            self.areas
                .entry(start)
                .and_modify(|lower| lower.end = address);
            self.areas.insert(address, upper);
        }
    }

    /// The first addresses of the areas in some pages, which no area overhangs afterwards.
    fn isolate(&mut self, pages: Span) -> Vec<u64> {
        if !self.is_free(pages) {
            self.note_change();
        }
        self.split_at(pages.address);
        self.split_at(pages.end());
        let ran = self
            .frames
            .range(pages.address..pages.end())
            .filter(|(_, frame)| frame.has_run);
        self.stale_code.extend(ran.map(|(page, _)| *page));
        self.areas
            .range(pages.address..pages.end())
            .map(|(start, _)| *start)
            .collect()
    }

    pub(super) fn is_free(&self, pages: Span) -> bool {
        self.areas
            .range(..pages.end())
            .next_back()
            .is_none_or(|(_, area)| area.end <= pages.address)
    }

    /// The highest free pages below an address.
    pub(super) fn find_room(&self, len: u64, mut below: u64) -> Option<u64> {
        for (start, area) in self.areas.range(..below).rev() {
            if below.saturating_sub(area.end) >= len {
                break;
            }
            below = *start;
        }
        below
            .checked_sub(len)
            .filter(|address| *address >= 16 * PAGE)
    }

    /// Maps whole pages of zeros in place of whatever was there.
    pub(super) fn map(&mut self, pages: Span, protection: Prot, file: Option<(Rc<Path>, u64)>) {
        self.unmap(pages);
        let is_plain =
            |area: &Area| area.file.is_none() && file.is_none() && area.protection == protection;
        match self.areas.range_mut(..pages.address).next_back() {
            _ if pages.len == 0 => {}
            Some((_, below)) if below.end == pages.address && is_plain(below) => {
                below.end = pages.end()
            }
            _ => drop(self.areas.insert(
                pages.address,
                Area {
                    end: pages.end(),
                    protection,
                    file,
                },
            )),
        }
    }

    pub(super) fn unmap(&mut self, pages: Span) {
        for start in self.isolate(pages) {
            self.areas.remove(&start);
        }
        self.discard(pages);
    }

    /// Turns pages back into zeros.
    pub(super) fn discard(&mut self, pages: Span) {
        for page in Vec::from_iter(
            self.frames
                .range(pages.address..pages.end())
                .map(|(page, _)| *page),
        ) {
            self.note_change();
            self.changed.insert(page);
            // unicorn keeps what it has translated from a frame, so one that has run is never used again.
            if let Some(Frame {
                physical,
                has_run: false,
            }) = self.frames.remove(&page)
            {
                self.pool.bytes_mut()[physical..][..PAGE as usize].fill(0);
                if !WATCHED_FRAMES.contains(&(physical as u64)) {
                    self.free_frames.push(physical);
                }
            }
        }
    }

    /// Whether its memory is half gone, or can no longer be watched.
    pub(super) fn is_worn(&self) -> bool {
        self.has_run_watched || self.next_frame > self.layout.memory_len / 2
    }

    /// It is false if a page is not mapped.
    pub(super) fn protect(&mut self, pages: Span, protection: Prot) -> bool {
        let mut covered = 0;
        for start in self.isolate(pages) {
            self.areas.entry(start).and_modify(|area| {
                area.protection = protection;
                covered += area.end - start;
            });
        }
        if protection & Prot::WRITE != Prot::NONE {
            self.renew_code(pages);
        }
        covered == pages.len
    }

    /// Moves the pages that have run to new frames, so that their code is translated again.
    pub(super) fn renew_code(&mut self, pages: Span) {
        let frames = self.frames.range(pages.address..pages.end());
        let ran = frames.filter(|(_, frame)| frame.has_run);
        for (page, old) in Vec::from_iter(ran.map(|(page, frame)| (*page, frame.physical))) {
            self.frames.remove(&page);
            self.stale_code.push(page);
            self.note_change();
            if let Some(new) = self.touch(page, false) {
                let bytes = old..old + PAGE as usize;
                self.pool.bytes_mut().copy_within(bytes, new);
            }
        }
    }

    /// Gives the contents of some pages to others, which have never been touched.
    pub(super) fn move_contents(&mut self, from: Span, to: u64) {
        let frames = self.frames.range(from.address..from.end());
        for (page, frame) in Vec::from_iter(frames.map(|(page, frame)| (*page, *frame))) {
            self.frames.remove(&page);
            self.frames.insert(to + (page - from.address), frame);
            self.changed.extend([page, to + (page - from.address)]);
        }
        self.note_change();
    }

    /// Each area, with its addresses.
    pub(super) fn areas(&self) -> impl Iterator<Item = (Span, &Area)> {
        self.areas
            .iter()
            .map(|(start, area)| (Span::new(*start, area.end - start), area))
    }

    /// Whether every byte is mapped with at least this protection.
    pub(super) fn allows(&self, span: Span, needed: Prot) -> bool {
        let mut address = span.address;
        while address < span.end() {
            match self.area(address) {
                Some((_, area)) if area.protection & needed == needed => address = area.end,
                _ => return false,
            }
        }
        true
    }

    fn physical(&self, page: u64) -> Option<usize> {
        let in_stack = self
            .stack
            .contains(page)
            .then(|| (page - self.stack.address) as usize);
        in_stack.or_else(|| self.frames.get(&page).map(|frame| frame.physical))
    }

    /// The physical address of a mapped page, unless memory has run out.
    pub(super) fn touch(&mut self, page: u64, may_run: bool) -> Option<usize> {
        if self.physical(page).is_none() {
            let physical = self.free_frames.pop().unwrap_or_else(|| {
                self.next_frame += PAGE as usize;
                self.next_frame - PAGE as usize
            });
            self.is_exhausted = physical >= self.layout.memory_len;
            if !self.is_exhausted {
                self.frames.insert(
                    page,
                    Frame {
                        physical,
                        has_run: false,
                    },
                );
                self.changed.insert(page);
            }
        }
        if may_run && let Some(frame) = self.frames.get_mut(&page) {
            frame.has_run = true;
            self.has_run_watched |= WATCHED_FRAMES.contains(&(frame.physical as u64));
        }
        self.physical(page)
    }

    /// Notes that a page is about to be written.
    pub(super) fn mark_changed(&mut self, page: u64) {
        self.changed.insert(page);
    }

    /// What the CPU may do with a page without asking again: not write it or run it for the first time.
    pub(super) fn settled_rights(&self, page: u64) -> Prot {
        let mut rights = Prot::READ;
        if self.changed.contains(&page) {
            rights |= Prot::WRITE;
        }
        if self.frames.get(&page).is_none_or(|frame| frame.has_run) {
            rights |= Prot::EXEC;
        }
        rights
    }

    /// Reads memory that the program could read.
    pub fn read(&self, mut address: u64, mut bytes: &mut [u8]) -> Option<()> {
        while !bytes.is_empty() {
            self.area(address)
                .filter(|(_, area)| area.protection != Prot::NONE)?;
            let offset = (address % PAGE) as usize;
            let (part, rest) = bytes.split_at_mut(bytes.len().min(PAGE as usize - offset));
            match self.physical(address - offset as u64) {
                Some(physical) => {
                    part.copy_from_slice(&self.pool.bytes()[physical + offset..][..part.len()])
                }
                None => part.fill(0),
            }
            (address, bytes) = (address + part.len() as u64, rest);
        }
        Some(())
    }

    /// The same, into a new vector.
    pub fn bytes(&self, span: Span) -> Option<Vec<u8>> {
        if self.stack.covers(span) {
            return Some(
                self.pool.bytes()[(span.address - self.stack.address) as usize..]
                    [..span.len as usize]
                    .to_vec(),
            );
        }
        if span.len as usize > self.layout.memory_len {
            return None;
        }
        let mut bytes = vec![0; span.len as usize];
        self.read(span.address, &mut bytes).map(|()| bytes)
    }

    /// Writes mapped memory, whatever its protection.
    pub(super) fn write(&mut self, mut address: u64, mut bytes: &[u8]) -> Option<()> {
        while !bytes.is_empty() {
            self.area(address)?;
            let offset = (address % PAGE) as usize;
            let (part, rest) = bytes.split_at(bytes.len().min(PAGE as usize - offset));
            let physical = self.touch(address - offset as u64, false)?;
            self.mark_changed(address - offset as u64);
            self.pool.bytes_mut()[physical + offset..][..part.len()].copy_from_slice(part);
            (address, bytes) = (address + part.len() as u64, rest);
        }
        Some(())
    }

    fn number_elsewhere(&self, address: u64, len: u64) -> Option<u64> {
        let (page, offset) = (address - address % PAGE, (address % PAGE) as usize);
        if let Some((known, physical)) = self.last_read.get()
            && known == page
            && offset <= PAGE as usize - 8
        {
            return Some(self.number_in_pool(physical + offset, len));
        }
        let bytes = &mut [0; 8][..len as usize];
        self.read(address, bytes)?;
        let physical = self.physical(page).filter(|_| len > 0);
        self.last_read
            .set(physical.map(|physical| (page, physical)));
        Some(Little.number(bytes))
    }

    #[inline]
    fn number_in_pool(&self, physical: usize, len: u64) -> u64 {
        let bytes = self.pool.bytes()[physical..].first_chunk();
        let word = bytes.map_or(0, |bytes| u64::from_le_bytes(*bytes));
        word & u64::MAX.unbounded_shr(64 - 8 * len as u32)
    }
}

impl Memory for Space {
    #[inline]
    fn number(&self, address: u64, len: u64) -> Option<u64> {
        match address.wrapping_sub(self.stack.address) {
            offset if offset <= STACK_LEN - 8 => Some(self.number_in_pool(offset as usize, len)),
            _ => self.number_elsewhere(address, len),
        }
    }
}
