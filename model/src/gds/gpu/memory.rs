//! Where buffers lie, and what they hold.

use std::collections::BTreeMap;

use super::host::Host;
use super::storage::{BLOCK_LEN, Storage};
use crate::cpu::Span;

/// An address is given out again only after all of these have been, so that a stale pointer stays stale.
pub const ADDRESS_SPACE: u64 = 512 << 30;
/// The alignment of buffers, and the least gap between two.
const GAP: u64 = 64 << 10;
/// How many freed buffers are still known by name.
const FREED_MAX: usize = 4096;
const EAGER_LEN_MAX: u64 = 1 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Residence {
    Device,
    Pinned,
    Managed,
}

pub struct Buffer {
    pub name: String,
    pub number: u64,
    pub span: Span,
    pub residence: Residence,
    pub context: u64,
    storage: Storage,
}

impl Buffer {
    pub fn is_device(&self) -> bool {
        self.residence == Residence::Device
    }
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

pub struct Memory {
    pub space: Span,
    pub is_eager: bool,
    pub device_bytes: u64,
    /// The most device memory that the host can stand in for.
    pub capacity: u64,
    pub has_exceeded_capacity: bool,
    /// Ordinary memory that the program has pinned, by address.
    pub locked: BTreeMap<u64, Span>,
    live: BTreeMap<u64, Buffer>,
    freed: BTreeMap<u64, (Span, String)>,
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
            device_bytes: 0,
            capacity: u64::MAX,
            has_exceeded_capacity: false,
            locked: BTreeMap::new(),
            live: BTreeMap::new(),
            freed: BTreeMap::new(),
            next: base.next_multiple_of(GAP),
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

    fn first_fit(&self, from: u64, len: u64) -> Option<Span> {
        let mut wanted = with_gap(Span::new(from, len));
        for taken in self
            .live
            .range(from..)
            .map(|(_, buffer)| with_gap(buffer.span))
        {
            if !taken.overlaps(wanted) {
                break;
            }
            wanted.address = taken.end();
        }
        self.space
            .covers(wanted)
            .then_some(Span::new(wanted.address, len))
    }

    pub fn allocate(&mut self, len: u64, residence: Residence, context: u64) -> Option<&Buffer> {
        let start = self.space.address.next_multiple_of(GAP);
        let span = self
            .first_fit(self.next, len)
            .or_else(|| self.first_fit(start, len))?;
        (self.next, self.made) = (with_gap(span).end(), self.made + 1);
        let name = format!(
            "{}{}",
            if residence == Residence::Device {
                'D'
            } else {
                'H'
            },
            self.made
        );
        let mut buffer = Buffer {
            name,
            number: self.made,
            span,
            residence,
            context,
            storage: Storage::default(),
        };
        if buffer.is_device() {
            self.device_bytes += len;
            for offset in (0..len.min(EAGER_LEN_MAX))
                .step_by(BLOCK_LEN as usize)
                .filter(|_| self.is_eager)
            {
                buffer.storage.piece(len, offset, 0);
            }
        }
        Some(self.live.entry(span.address).or_insert(buffer))
    }

    pub fn free(&mut self, address: u64) {
        let Some(buffer) = self.live.remove(&address) else {
            return;
        };
        self.device_bytes -= if buffer.is_device() {
            buffer.span.len
        } else {
            0
        };
        if self.freed.len() >= FREED_MAX {
            self.freed.pop_first();
        }
        self.freed.insert(address, (buffer.span, buffer.name));
    }

    pub fn find(&self, address: u64) -> Found<'_> {
        match self.live.range(..=address).next_back() {
            Some((_, buffer)) if with_gap(buffer.span).contains(address) => Found::Buffer(buffer),
            _ if self.space.contains(address) => Found::Freed,
            _ if address < 4096 => Found::Null,
            _ => Found::Host,
        }
    }

    pub fn locked_at(&self, address: u64) -> Option<Span> {
        self.locked
            .range(..=address)
            .next_back()
            .map(|(_, span)| *span)
            .filter(|span| span.contains(address))
    }

    /// Whether the GPU can reach it by itself.
    pub fn is_mapped(&self, address: u64) -> bool {
        matches!(self.find(address), Found::Buffer(_)) || self.locked_at(address).is_some()
    }

    pub fn is_device(&self, address: u64) -> bool {
        matches!(self.find(address), Found::Buffer(buffer) if buffer.is_device())
    }

    /// The same in every run.
    pub fn name(&self, address: u64) -> String {
        let within = |span: Span, name: &str| match address - span.address {
            0 => name.to_owned(),
            offset => format!("{name}+{offset}"),
        };
        match (self.find(address), self.freed.range(..=address).next_back()) {
            (Found::Buffer(buffer), _) => within(buffer.span, &buffer.name),
            (Found::Freed, Some((_, (span, name)))) if with_gap(*span).contains(address) => {
                within(*span, name)
            }
            (Found::Freed, _) => "a former buffer".into(),
            (Found::Null, _) if address == 0 => "NULL".into(),
            (Found::Null, _) => format!("NULL+{address}"),
            (Found::Host, _) => "host".into(),
        }
    }

    /// The first bytes of a span, if it starts in device memory.
    fn device_piece(&mut self, span: Span) -> Option<&mut [u8]> {
        let (_, buffer) = self.live.range_mut(..=span.address).next_back()?;
        (buffer.is_device() && buffer.span.contains(span.address)).then(|| {
            buffer.storage.piece(
                buffer.span.len,
                span.address - buffer.span.address,
                span.len,
            )
        })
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
        let (mut done, mut bounce) = (0, Vec::new());
        while done < span.len {
            let rest = Span::new(span.address.checked_add(done)?, span.len - done);
            let (len, count) = if let Some(piece) = self.device_piece(rest) {
                (piece.len(), visit(host, done, piece))
            } else {
                bounce.resize(rest.len.min(BLOCK_LEN) as usize, 0);
                (writes || host.read(rest.address, &mut bounce)).then_some(())?;
                let count = visit(host, done, &mut bounce);
                (!writes || host.write(rest.address, &bounce[..count]))
                    .then_some((bounce.len(), count))?
            };
            done += count as u64;
            if count < len {
                break;
            }
        }
        Some(done)
    }

    /// Returns whether all the bytes were there.
    pub fn copy(&mut self, host: &mut dyn Host, to: Span, from: Span) -> bool {
        let whole = |is_done: bool, piece: &[u8]| if is_done { piece.len() } else { 0 };
        let done = match (self.is_device(to.address), self.is_device(from.address)) {
            (_, false) => self.visit(host, to, true, |host, offset, piece| {
                whole(host.read(from.address.wrapping_add(offset), piece), piece)
            }),
            (false, true) => self.visit(host, from, false, |host, offset, piece| {
                whole(host.write(to.address.wrapping_add(offset), piece), piece)
            }),
            (true, true) => (0..from.len)
                .step_by(BLOCK_LEN as usize)
                .try_fold(0, |done, start| {
                    let (part, mut held) = (
                        |span: Span| {
                            Span::new(span.address + start, BLOCK_LEN.min(span.len - start))
                        },
                        Vec::new(),
                    );
                    self.visit(host, part(from), false, |_, _, piece| {
                        held.extend_from_slice(piece);
                        piece.len()
                    })?;
                    let written = self.visit(host, part(to), true, |_, offset, piece| {
                        piece.copy_from_slice(&held[offset as usize..][..piece.len()]);
                        piece.len()
                    });
                    Some(done + written?)
                }),
        };
        done == Some(from.len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_come_round_again_and_pass_over_what_is_live() {
        let mut memory = Memory::new(1 << 40);
        let kept = memory.allocate(1, Residence::Device, 0).unwrap().span;
        for _ in 0..20 {
            let span = memory
                .allocate(ADDRESS_SPACE / 5, Residence::Device, 0)
                .unwrap()
                .span;
            assert!(memory.space.covers(span) && !span.overlaps(with_gap(kept)));
            memory.free(span.address);
        }
        assert_eq!(
            (memory.device_bytes, memory.name(kept.address + 1)),
            (1, "D1+1".into())
        );
    }
}
