//! Where buffers lie, and what they hold.

use std::collections::BTreeMap;

use super::host::{Host, Origin};
use super::objects::History;
use super::storage::{BLOCK_LEN, Storage};
use crate::cpu::Span;

/// An address is given out again only after all of these have been, so that a stale pointer stays stale.
pub const ADDRESS_SPACE: u64 = 512 << 30;
/// The alignment of buffers, and the least gap between two.
pub const GAP: u64 = 64 << 10;
/// How many freed buffers are still known by name.
const FREED_MAX: usize = 4096;
const EAGER_LEN_MAX: u64 = 1 << 30;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Residence {
    Device,
    Pinned,
    Managed,
}

/// What a buffer ends with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Context(u64),
    Pool(u64),
    /// It is a range of addresses, which has memory only where some is mapped.
    Reservation,
}

/// What a program asks for.
#[derive(Clone, Copy)]
pub struct Allocation {
    pub len: u64,
    pub alignment: u64,
    pub residence: Residence,
    pub device: u32,
    pub owner: Owner,
}

#[derive(Clone)]
pub struct Buffer {
    pub name: String,
    pub number: u64,
    pub span: Span,
    pub residence: Residence,
    pub device: u32,
    pub owner: Owner,
    /// It has a release already while a stream has yet to free it.
    pub history: History,
    /// `CU_POINTER_ATTRIBUTE_SYNC_MEMOPS`.
    pub has_synchronous_copies: bool,
    /// The device array holds it until the process ends, which is no leak.
    pub is_kept: bool,
    /// Of a reservation.
    pub last_unmapped: Option<Origin>,
    storage: Storage,
}

impl Buffer {
    pub fn is_device(&self) -> bool {
        self.residence == Residence::Device
    }
}

#[derive(Clone)]
struct Freed {
    span: Span,
    name: String,
    history: History,
}

/// Memory from `cuMemCreate`. It lasts while it has a handle or a mapping.
#[derive(Clone)]
pub struct Physical {
    pub len: u64,
    pub device: u32,
    pub references: u64,
    /// As the program has given them.
    pub properties: [u8; 32],
    pub storage: Storage,
}

/// Physical memory, at some addresses of a reservation.
#[derive(Clone)]
pub struct Mapping {
    pub span: Span,
    pub physical: u64,
    pub made: Origin,
    /// The `CU_MEM_ACCESS_FLAGS` of each device that has any.
    pub access: BTreeMap<u32, u32>,
}

/// Ordinary memory that the program has pinned.
#[derive(Clone, Copy)]
pub struct Locked {
    pub span: Span,
    pub flags: u64,
    pub context: u64,
    pub made: Origin,
}

/// What is at an address.
pub enum Found<'a> {
    /// It is in this buffer, or in the gap after it.
    Buffer(&'a Buffer),
    Freed,
    Null,
    /// Ordinary memory, if any.
    Host,
}

#[derive(Clone)]
pub struct Memory {
    pub space: Span,
    pub is_eager: bool,
    /// By device.
    used: BTreeMap<u32, u64>,
    /// The most device memory that the host can stand in for.
    pub capacity: u64,
    pub has_exceeded_capacity: bool,
    /// By address.
    pub locked: BTreeMap<u64, Locked>,
    /// By handle.
    pub physical: BTreeMap<u64, Physical>,
    /// By address.
    pub mappings: BTreeMap<u64, Mapping>,
    live: BTreeMap<u64, Buffer>,
    freed: BTreeMap<u64, Freed>,
    next: u64,
    made: u64,
}

fn with_gap(span: Span) -> Span {
    Span::new(span.address, span.len.next_multiple_of(GAP) + GAP)
}

impl Memory {
    pub fn new(base: u64) -> Self {
        Self {
            space: Span::new(base, ADDRESS_SPACE),
            is_eager: false,
            used: BTreeMap::new(),
            capacity: u64::MAX,
            has_exceeded_capacity: false,
            locked: BTreeMap::new(),
            physical: BTreeMap::new(),
            mappings: BTreeMap::new(),
            live: BTreeMap::new(),
            freed: BTreeMap::new(),
            next: base,
            made: 0,
        }
    }

    pub fn emptied(&self) -> Self {
        Self {
            is_eager: self.is_eager,
            capacity: self.capacity,
            ..Self::new(self.space.address)
        }
    }

    pub fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.live.values()
    }

    pub fn used_on(&self, device: u32) -> u64 {
        self.used.get(&device).copied().unwrap_or(0)
    }

    pub fn used_on_all(&self) -> u64 {
        self.used.values().sum()
    }

    fn first_fit(&self, from: u64, len: u64, alignment: u64) -> Option<Span> {
        let mut wanted = with_gap(Span::new(from.next_multiple_of(alignment), len));
        for buffer in self.live.range(from..).map(|(_, buffer)| buffer) {
            let taken = with_gap(buffer.span);
            if taken.address >= wanted.end() {
                break;
            }
            if taken.overlaps(wanted) {
                wanted.address = taken.end().next_multiple_of(alignment);
            }
        }
        if self.space.covers(wanted) {
            Some(Span::new(wanted.address, len))
        } else {
            None
        }
    }

    /// `None` if there are no addresses left.
    pub fn allocate(&mut self, wanted: Allocation, made: Origin) -> Option<&Buffer> {
        if wanted.len > ADDRESS_SPACE || wanted.alignment > ADDRESS_SPACE {
            return None;
        }
        let span = self
            .first_fit(self.next, wanted.len, wanted.alignment)
            .or_else(|| self.first_fit(self.space.address, wanted.len, wanted.alignment))?;
        self.next = with_gap(span).end();
        self.made += 1;
        let is_device = wanted.residence == Residence::Device;
        let letter = if is_device { 'D' } else { 'H' };
        let mut storage = Storage::new(0);
        if is_device && wanted.owner != Owner::Reservation {
            storage = self.take_storage(wanted.device, wanted.len);
        }
        let buffer = Buffer {
            name: format!("{letter}{}", self.made),
            number: self.made,
            span,
            residence: wanted.residence,
            device: wanted.device,
            owner: wanted.owner,
            history: History {
                made,
                released: None,
            },
            has_synchronous_copies: false,
            is_kept: false,
            last_unmapped: None,
            storage,
        };
        Some(self.live.entry(span.address).or_insert(buffer))
    }

    pub fn take_storage(&mut self, device: u32, len: u64) -> Storage {
        *self.used.entry(device).or_default() += len;
        let mut storage = Storage::new(len);
        if self.is_eager {
            for offset in (0..len.min(EAGER_LEN_MAX)).step_by(BLOCK_LEN as usize) {
                storage.piece(offset, 0);
            }
        }
        storage
    }

    pub fn free(&mut self, address: u64, released: Origin) -> Option<Buffer> {
        let mut buffer = self.live.remove(&address)?;
        if buffer.is_device() && buffer.owner != Owner::Reservation {
            *self.used.entry(buffer.device).or_default() -= buffer.span.len;
        }
        if self.freed.len() >= FREED_MAX {
            self.freed.pop_first();
        }
        buffer.history.released = Some(released);
        let freed = Freed {
            span: buffer.span,
            name: buffer.name.clone(),
            history: buffer.history,
        };
        self.freed.insert(address, freed);
        Some(buffer)
    }

    /// Frees physical memory that has neither a handle nor a mapping any more.
    pub fn collect(&mut self, handle: u64) {
        let is_mapped = self.mappings.values().any(|one| one.physical == handle);
        if let Some(physical) = self.physical.get(&handle)
            && physical.references == 0
            && !is_mapped
        {
            *self.used.entry(physical.device).or_default() -= physical.len;
            self.physical.remove(&handle);
        }
    }

    pub fn find(&self, address: u64) -> Found<'_> {
        match self.live.range(..=address).next_back() {
            Some((_, buffer)) if with_gap(buffer.span).contains(address) => Found::Buffer(buffer),
            _ if self.space.contains(address) => Found::Freed,
            _ if address < 4096 => Found::Null,
            _ => Found::Host,
        }
    }

    pub fn buffer_at(&self, address: u64) -> Option<&Buffer> {
        let (_, buffer) = self.live.range(..=address).next_back()?;
        Some(buffer).filter(|buffer| buffer.span.contains(address))
    }

    pub fn buffer_at_mut(&mut self, address: u64) -> Option<&mut Buffer> {
        let (_, buffer) = self.live.range_mut(..=address).next_back()?;
        Some(buffer).filter(|buffer| buffer.span.contains(address))
    }

    pub fn locked_at(&self, address: u64) -> Option<Locked> {
        let (_, locked) = self.locked.range(..=address).next_back()?;
        Some(*locked).filter(|locked| locked.span.contains(address))
    }

    pub fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        let (_, mapping) = self.mappings.range(..=address).next_back()?;
        Some(mapping).filter(|mapping| mapping.span.contains(address))
    }

    /// The mappings that a span lies in. `None` if some of it lies in none.
    pub fn mappings_under(&self, span: Span) -> Option<Vec<&Mapping>> {
        let mut mappings = Vec::new();
        let mut address = span.address;
        while address < span.end() {
            let mapping = self.mapping_at(address)?;
            address = mapping.span.end();
            mappings.push(mapping);
        }
        Some(mappings)
    }

    /// Whether the GPU can reach it by itself.
    pub fn is_mapped(&self, address: u64) -> bool {
        matches!(self.find(address), Found::Buffer(_)) || self.locked_at(address).is_some()
    }

    pub fn is_device(&self, address: u64) -> bool {
        matches!(self.find(address), Found::Buffer(buffer) if buffer.is_device())
    }

    /// Whether it is host memory that is pinned, and not managed.
    pub fn is_pinned(&self, address: u64) -> bool {
        match self.find(address) {
            Found::Buffer(buffer) => buffer.residence == Residence::Pinned,
            _ => self.locked_at(address).is_some(),
        }
    }

    fn freed_at(&self, address: u64) -> Option<&Freed> {
        let (_, freed) = self.freed.range(..=address).next_back()?;
        Some(freed).filter(|freed| with_gap(freed.span).contains(address))
    }

    /// The name and the history of the buffer that is at an address, or was.
    pub fn history(&self, address: u64) -> Option<(&str, History)> {
        match self.find(address) {
            Found::Buffer(buffer) => Some((&buffer.name, buffer.history)),
            _ => self
                .freed_at(address)
                .map(|freed| (&*freed.name, freed.history)),
        }
    }

    /// The same in every run.
    pub fn name(&self, address: u64) -> String {
        let within = |span: Span, name: &str| match address - span.address {
            0 => name.to_owned(),
            offset => format!("{name}+{offset}"),
        };
        match self.find(address) {
            Found::Buffer(buffer) => within(buffer.span, &buffer.name),
            Found::Freed => match self.freed_at(address) {
                Some(freed) => within(freed.span, &freed.name),
                None => "a former buffer".into(),
            },
            Found::Null if address == 0 => "NULL".into(),
            Found::Null => format!("NULL+{address}"),
            Found::Host => "host".into(),
        }
    }

    /// The first bytes of a span, if it starts in device memory.
    fn device_piece(&mut self, span: Span) -> Option<&mut [u8]> {
        if let Some(mapping) = self.mapping_at(span.address) {
            let offset = span.address - mapping.span.address;
            let len = span.len.min(mapping.span.len - offset);
            let handle = mapping.physical;
            return Some(self.physical.get_mut(&handle)?.storage.piece(offset, len));
        }
        let buffer = self.buffer_at_mut(span.address)?;
        if !buffer.is_device() || buffer.owner == Owner::Reservation {
            return None;
        }
        let offset = span.address - buffer.span.address;
        Some(buffer.storage.piece(offset, span.len))
    }

    /// Lets `visit` read or write a span piece by piece, given each one's offset, until it does less than a
    /// whole piece. Returns how many bytes were done, and `None` if some are not there.
    pub fn visit(
        &mut self,
        host: &mut dyn Host,
        span: Span,
        writes: bool,
        mut visit: impl FnMut(&mut dyn Host, u64, &mut [u8]) -> usize,
    ) -> Option<u64> {
        let mut done = 0;
        let mut bounce = Vec::new();
        while done < span.len {
            let rest = Span::new(span.address.checked_add(done)?, span.len - done);
            let len;
            let count;
            if let Some(piece) = self.device_piece(rest) {
                len = piece.len();
                count = visit(host, done, piece);
            } else {
                len = rest.len.min(BLOCK_LEN) as usize;
                bounce.resize(len, 0);
                if !writes && !host.read(rest.address, &mut bounce) {
                    return None;
                }
                count = visit(host, done, &mut bounce);
                if writes && !host.write(rest.address, &bounce[..count]) {
                    return None;
                }
            }
            done += count as u64;
            if count < len {
                break;
            }
        }
        Some(done)
    }

    pub fn read(&mut self, host: &mut dyn Host, span: Span) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.visit(host, span, false, |_, _, piece| {
            bytes.extend_from_slice(piece);
            piece.len()
        })?;
        Some(bytes)
    }

    /// Returns whether all the memory was there.
    pub fn write(&mut self, host: &mut dyn Host, address: u64, bytes: &[u8]) -> bool {
        let span = Span::new(address, bytes.len() as u64);
        let done = self.visit(host, span, true, |_, offset, piece| {
            piece.copy_from_slice(&bytes[offset as usize..][..piece.len()]);
            piece.len()
        });
        done.is_some()
    }

    /// Returns whether all the bytes were there.
    pub fn copy(&mut self, host: &mut dyn Host, to: Span, from: Span) -> bool {
        let whole = |is_done: bool, piece: &[u8]| if is_done { piece.len() } else { 0 };
        if !self.is_device(from.address) {
            let done = self.visit(host, to, true, |host, offset, piece| {
                whole(host.read(from.address.wrapping_add(offset), piece), piece)
            });
            return done == Some(from.len);
        }
        if !self.is_device(to.address) {
            let done = self.visit(host, from, false, |host, offset, piece| {
                whole(host.write(to.address.wrapping_add(offset), piece), piece)
            });
            return done == Some(from.len);
        }
        (0..from.len).step_by(BLOCK_LEN as usize).all(|start| {
            let part = Span::new(from.address + start, BLOCK_LEN.min(from.len - start));
            self.read(host, part)
                .is_some_and(|bytes| self.write(host, to.address + start, &bytes))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_come_round_again_and_pass_over_what_is_live() {
        let mut memory = Memory::new(1 << 40);
        let allocate = |memory: &mut Memory, len, alignment| {
            let wanted = Allocation {
                len,
                alignment,
                residence: Residence::Device,
                device: 0,
                owner: Owner::Context(0),
            };
            memory.allocate(wanted, Origin::default()).unwrap().span
        };
        let kept = allocate(&mut memory, 1, GAP);
        for alignment in [GAP, 2 << 20].repeat(10) {
            let span = allocate(&mut memory, ADDRESS_SPACE / 5, alignment);
            assert!(memory.space.covers(span) && !span.overlaps(with_gap(kept)));
            assert!(span.address.is_multiple_of(alignment));
            memory.free(span.address, Origin::default());
        }
        assert_eq!(memory.used_on_all(), 1);
        assert_eq!(memory.name(kept.address + 1), "D1+1");
    }
}
