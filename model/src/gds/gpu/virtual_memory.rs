//! Virtual memory management: addresses and memory are had apart, and then mapped.

use std::collections::BTreeMap;

use super::super::codes::{cuda, cufile};
use super::super::rules::{INVALID_ARGUMENT, OUT_OF_RANGE, USE_AFTER_FREE};
use super::memory::{Allocation, Found, Mapping, Owner, Physical, Residence};
use super::misuse::Place;
use super::objects::Kind;
use super::pools::{ON_DEVICE, PINNED};
use super::session::{Outcome, Session, Stop};
use crate::cpu::Span;

const GRANULARITY: u64 = 2 << 20;
const PAGE: u64 = 4096;

impl Session<'_> {
    /// The device in a `CUmemAllocationProp`.
    fn device_in_properties(&mut self, properties: u64) -> Outcome<u32> {
        let [types, location] = self.load_words(properties)?;
        self.require(types as u32 == PINNED, "an unknown kind of memory")?;
        if location as u32 != ON_DEVICE {
            return self.unsupported(cuda::NOT_SUPPORTED, "mapping host memory is not modelled");
        }
        self.ordinal((location >> 32) as u32)
    }

    pub fn granularity(&mut self) -> Outcome {
        let [out, properties] = self.take();
        self.device_in_properties(properties)?;
        self.store_word(out, GRANULARITY)
    }

    fn require_granules(&mut self, span: Span) -> Outcome {
        let is_whole = span.len > 0 && (span.address | span.len).is_multiple_of(GRANULARITY);
        self.require(is_whole, "a range that is no multiple of the granularity")
    }

    /// The address that the program would like is only a hint.
    pub fn reserve_addresses(&mut self) -> Outcome {
        let [out, len, alignment] = self.take();
        self.require(
            len > 0 && len.is_multiple_of(PAGE),
            "a size that is no multiple of a page",
        )?;
        self.require(
            alignment == 0 || alignment.is_power_of_two(),
            "an alignment that is no power of two",
        )?;
        let wanted = Allocation {
            len,
            alignment: alignment.max(GRANULARITY),
            residence: Residence::Device,
            device: 0,
            owner: Owner::Reservation,
        };
        self.allocate_buffer(out, wanted).map(drop)
    }

    /// The reservation that a span lies in.
    fn reservation(&mut self, span: Span) -> Outcome<Span> {
        match self.gpu.memory.find(span.address) {
            Found::Freed => self.freed(span.address),
            Found::Buffer(buffer)
                if buffer.owner == Owner::Reservation && buffer.span.covers(span) =>
            {
                Ok(buffer.span)
            }
            _ => self.invalid("a range that has not been reserved"),
        }
    }

    fn has_mappings(&self, span: Span) -> bool {
        let last = self.gpu.memory.mappings.range(..span.end()).next_back();
        last.is_some_and(|(_, mapping)| mapping.span.overlaps(span))
    }

    pub fn free_addresses(&mut self) -> Outcome {
        let [address, len] = self.take();
        if address == 0 && self.gpu.has_been_refused {
            return Err(Stop::Fails(cuda::INVALID_VALUE));
        }
        let span = Span::new(address, len);
        let is_whole = self.reservation(span)? == span;
        self.require(is_whole, "a part of a reservation")?;
        self.require(!self.has_mappings(span), "a range that is still mapped")?;
        self.release(address);
        Ok(())
    }

    pub fn create_physical(&mut self) -> Outcome {
        let [out, len, properties] = self.take();
        let device = self.device_in_properties(properties)?;
        let properties = self.load(properties)?;
        self.require_granules(Span::new(0, len))?;
        self.require_room(Residence::Device, device, len)?;
        let handle = self.hand_out(Kind::Physical, out)?;
        let physical = Physical {
            len,
            device,
            references: 1,
            properties,
            storage: self.gpu.memory.take_storage(device, len),
        };
        self.gpu.memory.physical.insert(handle, physical);
        Ok(())
    }

    fn physical(&mut self, handle: u64) -> Outcome<&mut Physical> {
        let known = self.gpu.memory.physical.get(&handle);
        if known.is_none_or(|physical| physical.references == 0) {
            return self.dead(Kind::Physical, handle, cuda::INVALID_VALUE);
        }
        Ok(self
            .gpu
            .memory
            .physical
            .get_mut(&handle)
            .expect("it has just been looked up"))
    }

    pub fn release_physical(&mut self) -> Outcome {
        let [handle] = self.take();
        if handle == 0 {
            return self.dead_on_release(Kind::Physical, handle, cuda::INVALID_VALUE);
        }
        let physical = self.physical(handle)?;
        physical.references -= 1;
        if physical.references == 0 {
            self.end(handle);
            self.gpu.memory.collect(handle);
        }
        Ok(())
    }

    pub fn retain_physical(&mut self) -> Outcome {
        let [out, address] = self.take();
        let Some(handle) = self.gpu.memory.mapping_at(address).map(|one| one.physical) else {
            // Programs ask this to learn a pointer's kind.
            return self.refuse(cuda::INVALID_VALUE, "nothing is mapped there");
        };
        self.store_word(out, handle)?;
        if let Some(physical) = self.gpu.memory.physical.get_mut(&handle) {
            physical.references += 1;
        }
        Ok(())
    }

    pub fn physical_properties(&mut self) -> Outcome {
        let [out, handle] = self.take();
        let properties = self.physical(handle)?.properties;
        self.store(out, &properties)
    }

    pub fn map(&mut self) -> Outcome {
        let [address, len, offset, handle] = self.take();
        let span = Span::new(address, len);
        self.reservation(span)?;
        self.require_granules(span)?;
        self.require(offset == 0, "an offset, which must be zero")?;
        let fits = len <= self.physical(handle)?.len;
        self.require(fits, "more bytes than the allocation has")?;
        self.require(!self.has_mappings(span), "a range that is mapped already")?;
        let mapping = Mapping {
            span,
            physical: handle,
            made: self.origin(),
            access: BTreeMap::new(),
        };
        self.gpu.memory.mappings.insert(address, mapping);
        Ok(())
    }

    /// The addresses of the mappings that make up the range in the first two arguments.
    fn whole_mappings(&mut self) -> Outcome<Vec<u64>> {
        let [address, len] = self.take();
        let span = Span::new(address, len);
        let mappings = self.gpu.memory.mappings_under(span).unwrap_or_default();
        if !mappings.is_empty() && mappings.iter().all(|mapping| span.covers(mapping.span)) {
            return Ok(mappings
                .iter()
                .map(|mapping| mapping.span.address)
                .collect());
        }
        if self.gpu.has_been_refused {
            return Err(Stop::Fails(cuda::INVALID_VALUE));
        }
        self.invalid("a range that is not made of whole mappings")
    }

    pub fn unmap(&mut self) -> Outcome {
        let addresses = self.whole_mappings()?;
        let span = Span::new(self.arguments[0], self.arguments[1]);
        self.finish_work_on(span)?;
        self.end_registrations(span);
        for address in addresses {
            if let Some(mapping) = self.gpu.memory.mappings.remove(&address) {
                self.gpu.memory.collect(mapping.physical);
            }
        }
        let origin = self.origin();
        if let Some(reservation) = self.gpu.memory.buffer_at_mut(span.address) {
            reservation.last_unmapped = Some(origin);
        }
        Ok(())
    }

    pub fn set_access(&mut self) -> Outcome {
        let [_, _, array, count] = self.take();
        let access = self.access_descriptions(array, count)?;
        for address in self.whole_mappings()? {
            if let Some(mapping) = self.gpu.memory.mappings.get_mut(&address) {
                mapping.access.extend(access.iter().copied());
            }
        }
        Ok(())
    }

    pub fn access(&mut self) -> Outcome {
        let [out, location, address] = self.take();
        let device = self.load_int(location.wrapping_add(4))?;
        let Some(mapping) = self.gpu.memory.mapping_at(address) else {
            return self.invalid("an address at which nothing is mapped");
        };
        let flags = mapping.access.get(&device).copied().unwrap_or(0);
        self.store_word(out, flags.into())
    }

    /// For a span inside a reservation, which a copy or a transfer is about to use.
    pub fn require_mapped(&mut self, span: Span) -> Outcome {
        let code = self.either(cuda::INVALID_VALUE, cufile::POINTER_INVALID);
        let name = self.gpu.memory.name(span.address);
        let Some(mappings) = self.gpu.memory.mappings_under(span) else {
            let mut places = self.buffer_places(span.address);
            let reservation = self.gpu.memory.buffer_at(span.address);
            let mut rule = &OUT_OF_RANGE;
            if let Some(origin) = reservation.and_then(|one| one.last_unmapped) {
                places.push(Place::new("the last cuMemUnmap in it", origin));
                rule = &USE_AFTER_FREE;
            }
            let text = format!("on {} bytes at {name}, which are not all mapped", span.len);
            self.report_with(rule, "mapping", text, places);
            return Err(Stop::Fails(code));
        };
        let is_closed = |mapping: &&&Mapping| mapping.access.values().all(|flags| *flags == 0);
        if let Some(closed) = mappings.iter().find(is_closed) {
            let place = Place::new("it was mapped", closed.made);
            let text = format!("on {name} before cuMemSetAccess");
            self.report_with(&INVALID_ARGUMENT, "no access", text, vec![place]);
            return Err(Stop::Fails(code));
        }
        Ok(())
    }
}
