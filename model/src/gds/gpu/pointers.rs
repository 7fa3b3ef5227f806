//! Allocating and freeing, and what can be asked about a pointer.

use super::super::codes::cuda;
use super::super::rules::FREED_WHILE_REGISTERED;
use super::contexts::PRIMARY;
use super::functions::Api;
use super::memory::{Found, Residence};
use super::session::{Outcome, Session};
use crate::Fault;
use crate::cpu::Span;

/// What CUDA knows of an address.
struct Facts {
    span: Span,
    residence: Residence,
    context: u64,
    number: u64,
}

impl Session<'_> {
    pub fn allocate(&mut self, residence: Residence) -> Outcome {
        let [out, len] = self.take();
        self.store_word(out, 0)?;
        if len == 0 {
            return self.require(self.request.function.api == Api::Runtime, "a size of zero");
        }
        let taken = if residence == Residence::Device {
            self.gpu.memory.device_bytes
        } else {
            0
        };
        let room = self.gpu.hardware.memory - taken;
        if len > room {
            return self.refuse(
                cuda::OUT_OF_MEMORY,
                format!("there is room for {room} bytes"),
            );
        }
        self.may_fail(Fault::NoMemory, cuda::OUT_OF_MEMORY)?;
        let capacity = self.gpu.memory.capacity;
        if residence == Residence::Device && taken + len > capacity {
            self.gpu.memory.has_exceeded_capacity = true;
            let why = format!(
                "the host has room for {} MiB of device memory; raise `ulimit -v`",
                capacity >> 20
            );
            return self.unsupported(cuda::OUT_OF_MEMORY, &why);
        }
        let context = self.context().unwrap_or(PRIMARY);
        let Some(buffer) = self.gpu.memory.allocate(len, residence, context) else {
            return self.refuse(cuda::OUT_OF_MEMORY, "there are no addresses left");
        };
        let span = buffer.span;
        (self.remark, self.returned.remap) = (
            buffer.name.clone(),
            (!buffer.is_device()).then_some((span, true)),
        );
        self.store_word(out, span.address)
    }

    pub fn free(&mut self, expects_pinned: bool) -> Outcome {
        let [pointer] = self.take();
        let (span, residence, name) = match self.gpu.memory.find(pointer) {
            Found::Null if pointer == 0 => return Ok(()),
            Found::Freed => return self.freed(pointer),
            Found::Buffer(buffer) if buffer.span.address == pointer => {
                (buffer.span, buffer.residence, buffer.name.clone())
            }
            _ => return self.invalid("a pointer that no allocation has returned"),
        };
        self.require(
            (residence == Residence::Pinned) == expects_pinned,
            "memory that another function must free",
        )?;
        self.finish_transfers(&name, |transfer| span.contains(transfer.pointer))?;
        // Freeing waits for copies, as it does on a GPU.
        self.finish(|work| {
            work.accesses
                .iter()
                .any(|access| access.span.overlaps(span))
        })?;
        if self
            .gpu
            .driver
            .buffers
            .range(span.address..span.end())
            .next()
            .is_some()
        {
            self.report(
                &FREED_WHILE_REGISTERED,
                "buffer",
                format_args!("on {name} before cuFileBufDeregister"),
            );
        }
        self.release(span);
        self.returned.remap = (residence != Residence::Device).then_some((span, false));
        Ok(())
    }

    fn release(&mut self, span: Span) {
        let registered = Vec::from_iter(
            self.gpu
                .driver
                .buffers
                .range(span.address..span.end())
                .map(|(at, _)| *at),
        );
        registered
            .into_iter()
            .for_each(|address| self.gpu.driver.forget_buffer(address));
        self.gpu.memory.free(span.address);
    }

    /// The end of a context is the end of its memory.
    pub fn free_all(&mut self, context: u64) -> Outcome {
        self.wait_for_device()?;
        let own = self
            .gpu
            .memory
            .buffers()
            .filter(|buffer| buffer.context == context);
        for (span, name) in Vec::from_iter(own.map(|buffer| (buffer.span, buffer.name.clone()))) {
            self.finish_transfers(&name, |transfer| span.contains(transfer.pointer))?;
            self.release(span);
        }
        Ok(())
    }

    pub fn memory_info(&mut self) -> Outcome {
        let ([free, total], all) = (self.take(), self.gpu.hardware.memory);
        self.store_word(free, all - self.gpu.memory.device_bytes)?;
        self.store_word(total, all)
    }

    pub fn total_memory(&mut self) -> Outcome {
        self.device(1)?;
        self.store_word(self.arguments[0], self.gpu.hardware.memory)
    }

    pub fn lock_host_memory(&mut self) -> Outcome {
        let [pointer, len] = self.take();
        let span = self.span(pointer, 0, len)?;
        self.require(
            len > 0 && !self.gpu.memory.is_device(pointer),
            "device memory, or a size of zero",
        )?;
        let last = self.gpu.memory.locked.range(..span.end()).next_back();
        if self.gpu.memory.is_mapped(pointer) || last.is_some_and(|(_, other)| other.overlaps(span))
        {
            return self.refuse(cuda::HOST_REGISTERED, "");
        }
        self.gpu.memory.locked.insert(pointer, span);
        Ok(())
    }

    pub fn unlock_host_memory(&mut self) -> Outcome {
        let Some(span) = self.gpu.memory.locked.get(&self.arguments[0]).copied() else {
            return self.refuse(cuda::HOST_NOT_REGISTERED, "");
        };
        self.finish(|work| {
            work.accesses
                .iter()
                .any(|access| access.span.overlaps(span))
        })?;
        self.gpu.memory.locked.remove(&span.address);
        Ok(())
    }

    fn facts(&self, pointer: u64) -> Option<Facts> {
        match self.gpu.memory.find(pointer) {
            Found::Buffer(own) if own.span.contains(pointer) => Some(Facts {
                span: own.span,
                residence: own.residence,
                context: own.context,
                number: own.number,
            }),
            _ => {
                let span = self.gpu.memory.locked_at(pointer)?;
                Some(Facts {
                    span,
                    residence: Residence::Pinned,
                    context: PRIMARY,
                    number: 0,
                })
            }
        }
    }

    /// Programs ask about any pointer to learn its kind, so ordinary memory is no mistake.
    fn known(&mut self, pointer: u64) -> Outcome<Facts> {
        self.facts(pointer).map_or_else(
            || self.refuse(cuda::INVALID_VALUE, "CUDA does not know this memory"),
            Ok,
        )
    }

    pub fn device_pointer(&mut self) -> Outcome {
        let [out, pointer] = self.take();
        self.known(pointer)
            .and_then(|_| self.store_word(out, pointer))
    }

    pub fn address_range(&mut self) -> Outcome {
        let [base, len, pointer] = self.take();
        let span = self.known(pointer)?.span;
        let mut wanted = [(base, span.address), (len, span.len)]
            .into_iter()
            .filter(|(out, _)| *out != 0);
        wanted.try_for_each(|(out, value)| self.store_word(out, value))
    }

    /// The runtime's record: kind, device, device pointer and host pointer.
    pub fn pointer_record(&mut self) -> Outcome {
        let [out, pointer] = self.take();
        let words = match self.facts(pointer).map(|facts| facts.residence) {
            None => [(-2i64 as u64) << 32, 0, pointer],
            Some(Residence::Pinned) => [1, pointer, pointer],
            Some(Residence::Device) => [2, pointer, 0],
            Some(Residence::Managed) => [3, pointer, pointer],
        };
        self.store(out, words.map(u64::to_le_bytes).as_flattened())
    }

    /// Ordinary memory has zero for everything.
    fn store_attribute(&mut self, out: u64, attribute: u64, pointer: u64) -> Outcome {
        let facts = self.facts(pointer);
        let of = |value: fn(&Facts) -> u64| facts.as_ref().map_or(0, value);
        let (len, value) = match attribute {
            1 => (8, of(|facts| facts.context)),
            2 => (
                4,
                of(|facts| {
                    if facts.residence == Residence::Pinned {
                        1
                    } else {
                        2
                    }
                }),
            ),
            3 => (8, pointer * of(|_| 1)),
            4 => (
                8,
                pointer * of(|facts| (facts.residence != Residence::Device).into()),
            ),
            7 => (8, of(|facts| facts.number)),
            8 => (
                4,
                of(|facts| (facts.residence == Residence::Managed).into()),
            ),
            6 | 9 | 10 => (4, 0),
            11 | 19 => (8, of(|facts| facts.span.address)),
            12 | 18 => (8, of(|facts| facts.span.len)),
            13 | 15 => (4, of(|_| 1)),
            _ => return self.refuse(cuda::INVALID_VALUE, "this attribute is not modelled"),
        };
        self.store(out, &value.to_le_bytes()[..len])
    }

    pub fn pointer_attribute(&mut self) -> Outcome {
        let [out, attribute, pointer] = self.take();
        self.known(pointer)
            .and_then(|_| self.store_attribute(out, attribute, pointer))
    }

    pub fn pointer_attributes(&mut self) -> Outcome {
        let [count, attributes, outs, pointer] = self.take();
        self.require(count <= 64, "too many attributes")?;
        (0..count).try_for_each(|index| {
            let attribute = u32::from_le_bytes(self.load(attributes.wrapping_add(4 * index))?);
            let out = self.load_word(outs.wrapping_add(8 * index))?;
            self.store_attribute(out, attribute.into(), pointer)
        })
    }
}
