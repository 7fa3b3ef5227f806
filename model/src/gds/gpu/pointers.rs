//! What can be asked about a pointer.

use super::super::codes::cuda;
use super::memory::{Owner, Residence};
use super::pools::READ_WRITE;
use super::session::{Outcome, Session};
use crate::cpu::Span;

// `CUpointer_attribute`.
const CONTEXT: u64 = 1;
const MEMORY_TYPE: u64 = 2;
const DEVICE_POINTER: u64 = 3;
const HOST_POINTER: u64 = 4;
const SYNC_MEMOPS: u64 = 6;
const BUFFER_ID: u64 = 7;
const IS_MANAGED: u64 = 8;
const DEVICE_ORDINAL: u64 = 9;
const IS_LEGACY_IPC_CAPABLE: u64 = 10;
const RANGE_START: u64 = 11;
const RANGE_SIZE: u64 = 12;
const MAPPED: u64 = 13;
const ALLOWED_HANDLE_TYPES: u64 = 14;
const IS_RDMA_CAPABLE: u64 = 15;
const ACCESS_FLAGS: u64 = 16;
const POOL: u64 = 17;
const MAPPING_SIZE: u64 = 18;
const MAPPING_START: u64 = 19;
const BLOCK_ID: u64 = 20;

// `CUmemorytype`, and `cudaMemoryType` with the third.
const HOST: u64 = 1;
const DEVICE: u64 = 2;
const MANAGED: u64 = 3;
/// `cudaInvalidDeviceId`.
const NO_DEVICE: i32 = -2;
const ATTRIBUTES_MAX: u64 = 64;

/// What CUDA knows of an address.
struct Facts {
    /// Its allocation, or its reservation.
    range: Span,
    /// Its allocation, or its mapping.
    mapping: Span,
    residence: Residence,
    device: u32,
    owner: Owner,
    number: u64,
    has_synchronous_copies: bool,
}

/// `None` for an attribute that is not modelled.
fn attribute_len(attribute: u64) -> Option<usize> {
    match attribute {
        MEMORY_TYPE
        | SYNC_MEMOPS
        | IS_MANAGED
        | DEVICE_ORDINAL
        | IS_LEGACY_IPC_CAPABLE
        | MAPPED
        | ALLOWED_HANDLE_TYPES
        | IS_RDMA_CAPABLE
        | ACCESS_FLAGS => Some(4),
        CONTEXT | DEVICE_POINTER | HOST_POINTER | BUFFER_ID | RANGE_START | RANGE_SIZE | POOL
        | MAPPING_SIZE | MAPPING_START | BLOCK_ID => Some(8),
        _ => None,
    }
}

impl Facts {
    fn attribute(&self, attribute: u64, pointer: u64) -> u64 {
        match (attribute, self.owner) {
            (CONTEXT, Owner::Context(handle)) | (POOL, Owner::Pool(handle)) => handle,
            (MEMORY_TYPE, _) if self.residence == Residence::Pinned => HOST,
            (MEMORY_TYPE, _) => DEVICE,
            (DEVICE_POINTER, _) => pointer,
            (HOST_POINTER, _) if self.residence != Residence::Device => pointer,
            (SYNC_MEMOPS, _) => self.has_synchronous_copies.into(),
            (BUFFER_ID | BLOCK_ID, _) => self.number,
            (IS_MANAGED, _) => (self.residence == Residence::Managed).into(),
            (DEVICE_ORDINAL, _) => self.device.into(),
            (RANGE_START, _) => self.range.address,
            (RANGE_SIZE, _) => self.range.len,
            (MAPPING_START, _) => self.mapping.address,
            (MAPPING_SIZE, _) => self.mapping.len,
            (MAPPED, _) | (IS_RDMA_CAPABLE, Owner::Context(_) | Owner::Reservation) => 1,
            (ACCESS_FLAGS, _) => READ_WRITE.into(),
            _ => 0,
        }
    }
}

impl Session<'_> {
    fn facts(&self, pointer: u64) -> Option<Facts> {
        let memory = &self.gpu.memory;
        if let Some(locked) = memory.locked_at(pointer) {
            return Some(Facts {
                range: locked.span,
                mapping: locked.span,
                residence: Residence::Pinned,
                device: self.gpu.contexts.device_of(locked.context),
                owner: Owner::Context(locked.context),
                number: 0,
                has_synchronous_copies: false,
            });
        }
        let buffer = memory.buffer_at(pointer)?;
        let mut facts = Facts {
            range: buffer.span,
            mapping: buffer.span,
            residence: buffer.residence,
            device: buffer.device,
            owner: buffer.owner,
            number: buffer.number,
            has_synchronous_copies: buffer.has_synchronous_copies,
        };
        if buffer.owner == Owner::Reservation {
            let mapping = memory.mapping_at(pointer)?;
            facts.mapping = mapping.span;
            facts.device = memory.physical.get(&mapping.physical)?.device;
        }
        Some(facts)
    }

    /// The device that has the memory at an address, if one does.
    pub fn device_with(&self, pointer: u64) -> Option<u32> {
        let facts = self.facts(pointer)?;
        if facts.residence == Residence::Pinned {
            return None;
        }
        Some(facts.device)
    }

    /// Programs ask about any pointer to learn its kind, so ordinary memory is no mistake.
    fn known(&mut self, pointer: u64) -> Outcome<Facts> {
        match self.facts(pointer) {
            Some(facts) => Ok(facts),
            None => self.refuse(cuda::INVALID_VALUE, "CUDA does not know this memory"),
        }
    }

    pub fn device_pointer(&mut self) -> Outcome {
        let [out, pointer] = self.take();
        self.known(pointer)?;
        self.store_word(out, pointer)
    }

    pub fn host_flags(&mut self) -> Outcome {
        let [out, pointer] = self.take();
        self.known(pointer)?;
        let locked = self.gpu.memory.locked_at(pointer);
        self.store_int(out, locked.map_or(0, |locked| locked.flags as u32))
    }

    pub fn address_range(&mut self) -> Outcome {
        let [base, len, pointer] = self.take();
        let span = self.known(pointer)?.mapping;
        self.store_if_wanted(base, &span.address.to_le_bytes())?;
        self.store_if_wanted(len, &span.len.to_le_bytes())
    }

    /// The runtime's record: kind, device, device pointer and host pointer.
    pub fn pointer_record(&mut self) -> Outcome {
        let [out, pointer] = self.take();
        let Some(facts) = self.facts(pointer) else {
            return self.store_words(out, &[(NO_DEVICE as u64) << 32, 0, pointer]);
        };
        let kind = match facts.residence {
            Residence::Pinned => HOST,
            Residence::Device => DEVICE,
            Residence::Managed => MANAGED,
        };
        let on_host = facts.attribute(HOST_POINTER, pointer);
        self.store_words(
            out,
            &[kind | u64::from(facts.device) << 32, pointer, on_host],
        )
    }

    /// Ordinary memory has zero for everything.
    fn store_attribute(&mut self, out: u64, attribute: u64, pointer: u64) -> Outcome {
        let Some(len) = attribute_len(attribute) else {
            return self.refuse(cuda::INVALID_VALUE, "this attribute is not modelled");
        };
        let value = self
            .facts(pointer)
            .map_or(0, |facts| facts.attribute(attribute, pointer));
        self.store(out, &value.to_le_bytes()[..len])
    }

    pub fn pointer_attribute(&mut self) -> Outcome {
        let [out, attribute, pointer] = self.take();
        self.known(pointer)?;
        self.store_attribute(out, attribute, pointer)
    }

    pub fn pointer_attributes(&mut self) -> Outcome {
        let [count, attributes, outs, pointer] = self.take();
        self.require(count <= ATTRIBUTES_MAX, "too many attributes")?;
        for index in 0..count {
            let attribute = self.load_int(attributes.wrapping_add(4 * index))?;
            let out = self.load_element(outs, index)?;
            self.store_attribute(out, attribute.into(), pointer)?;
        }
        Ok(())
    }

    pub fn set_pointer_attribute(&mut self) -> Outcome {
        let [value, attribute, pointer] = self.take();
        self.span(pointer, 0, 0)?;
        self.require(attribute == SYNC_MEMOPS, "an attribute that cannot be set")?;
        let [is_set] = self.load(value)?;
        if let Some(buffer) = self.gpu.memory.buffer_at_mut(pointer) {
            buffer.has_synchronous_copies = is_set != 0;
        }
        Ok(())
    }

    /// Advice about managed memory changes only its speed.
    pub fn take_advice(&mut self) -> Outcome {
        let [pointer, len] = self.take();
        self.span(pointer, 0, len).map(drop)
    }
}
