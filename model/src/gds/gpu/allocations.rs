//! Allocating, pinning and freeing.

use super::super::codes::cuda;
use super::super::rules::FREED_WHILE_REGISTERED;
use super::Remap;
use super::memory::{Allocation, Found, GAP, Locked, Owner, Residence};
use super::misuse::Place;
use super::queue::Job;
use super::session::{Outcome, Session};
use crate::Fault;
use crate::cpu::Span;

/// That of the rows from `cudaMallocPitch`.
const PITCH_ALIGNMENT: u64 = 512;

impl Session<'_> {
    pub fn allocate(&mut self, residence: Residence) -> Outcome {
        let [out, len] = self.take();
        self.allocate_in_context(out, len, residence)
    }

    pub fn allocate_rows(&mut self) -> Outcome {
        let [out, pitch_out, width, height] = self.take();
        let pitch = width
            .checked_next_multiple_of(PITCH_ALIGNMENT)
            .unwrap_or(u64::MAX);
        self.store_word(pitch_out, pitch)?;
        self.allocate_in_context(out, pitch.saturating_mul(height), Residence::Device)
    }

    fn allocate_in_context(&mut self, out: u64, len: u64, residence: Residence) -> Outcome {
        let wanted = Allocation {
            len,
            alignment: GAP,
            residence,
            device: self.current_device(),
            owner: Owner::Context(self.context_or_primary()),
        };
        if len == 0 {
            self.require(self.is_runtime(), "a size of zero")?;
        }
        self.allocate_buffer(out, wanted).map(drop)
    }

    /// Gives the program its address. A size of zero has none.
    pub fn allocate_buffer(&mut self, out: u64, wanted: Allocation) -> Outcome<Option<Span>> {
        self.store_word(out, 0)?;
        if wanted.len == 0 {
            return Ok(None);
        }
        if wanted.owner != Owner::Reservation {
            self.require_room(wanted.residence, wanted.device, wanted.len)?;
        }
        let origin = self.origin();
        let Some(buffer) = self.gpu.memory.allocate(wanted, origin) else {
            return self.refuse(cuda::OUT_OF_MEMORY, "there are no addresses left");
        };
        let span = buffer.span;
        self.remark = buffer.name.clone();
        if !buffer.is_device() {
            self.gpu.remaps.push(Remap::Map(span));
        }
        self.store_word(out, span.address)?;
        Ok(Some(span))
    }

    pub fn require_room(&mut self, residence: Residence, device: u32, len: u64) -> Outcome {
        let is_device = residence == Residence::Device;
        let room = |session: &Self| {
            let taken = if is_device {
                session.gpu.memory.used_on(device)
            } else {
                0
            };
            session.gpu.hardware.memory - taken
        };
        if len > room(self) {
            // A pool gives back what streams are about to free.
            self.finish(|work| matches!(work.job, Job::Release(_)))?;
        }
        if len > room(self) {
            let why = format!("there is room for {} bytes", room(self));
            return self.refuse(cuda::OUT_OF_MEMORY, why);
        }
        self.may_fail(Fault::NoMemory, cuda::OUT_OF_MEMORY)?;
        let capacity = self.gpu.memory.capacity;
        if is_device && self.gpu.memory.used_on_all() + len > capacity {
            self.gpu.memory.has_exceeded_capacity = true;
            let why = format!(
                "the host has room for {} MiB of device memory; raise `ulimit -v`",
                capacity >> 20
            );
            return self.unsupported(cuda::OUT_OF_MEMORY, &why);
        }
        Ok(())
    }

    /// The buffer that the first argument is the start of. `None` for a null pointer.
    pub fn buffer_to_free(&mut self, expects_pinned: bool) -> Outcome<Option<Span>> {
        let [pointer] = self.take();
        let buffer = match self.gpu.memory.find(pointer) {
            Found::Null if pointer == 0 => return Ok(None),
            Found::Freed => return self.freed(pointer),
            Found::Buffer(buffer) if buffer.history.released.is_some() => {
                return self.freed(pointer);
            }
            Found::Buffer(buffer) if buffer.span.address == pointer => buffer,
            _ => return self.invalid("a pointer that no allocation has returned"),
        };
        let is_fit = match buffer.owner {
            Owner::Context(_) => (buffer.residence == Residence::Pinned) == expects_pinned,
            Owner::Pool(_) => !expects_pinned,
            Owner::Reservation => false,
        };
        let span = buffer.span;
        self.require(is_fit, "memory that another function must free")?;
        Ok(Some(span))
    }

    pub fn free(&mut self, expects_pinned: bool) -> Outcome {
        let Some(span) = self.buffer_to_free(expects_pinned)? else {
            return Ok(());
        };
        self.finish_work_on(span)?;
        self.end_registrations(span);
        self.release(span.address);
        Ok(())
    }

    /// Freeing waits for copies, as it does on a GPU, and for no transfer of cuFile's.
    pub fn finish_work_on(&mut self, span: Span) -> Outcome {
        let name = self.gpu.memory.name(span.address);
        self.finish_transfers(&name, |work| {
            work.touches(span)
                || work
                    .transfer()
                    .is_some_and(|one| span.contains(one.pointer))
        })?;
        self.finish(|work| work.touches(span))
    }

    /// Reports those that the program should have ended first.
    pub fn end_registrations(&mut self, span: Span) {
        let mut registered = self.gpu.driver.buffers.range(span.address..span.end());
        if let Some((_, registration)) = registered.next() {
            let name = self.gpu.memory.name(span.address);
            let place = Place::new(format!("{name} was registered"), registration.made);
            let text = format!("on {name} before cuFileBufDeregister");
            self.report_with(&FREED_WHILE_REGISTERED, "buffer", text, vec![place]);
        }
        self.gpu.driver.forget_buffers(span);
    }

    pub fn release(&mut self, address: u64) {
        let origin = self.origin();
        let Some(buffer) = self.gpu.memory.free(address, origin) else {
            return;
        };
        if !buffer.is_device() {
            self.gpu.remaps.push(Remap::Unmap(buffer.span));
        }
    }

    pub fn free_all(&mut self, context: u64) -> Outcome {
        let buffers = self.gpu.memory.buffers();
        let own = buffers.filter(|buffer| buffer.owner == Owner::Context(context));
        for span in Vec::from_iter(own.map(|buffer| buffer.span)) {
            self.finish_work_on(span)?;
            self.gpu.driver.forget_buffers(span);
            self.release(span.address);
        }
        self.gpu
            .memory
            .locked
            .retain(|_, locked| locked.context != context);
        Ok(())
    }

    pub fn memory_info(&mut self) -> Outcome {
        let [free, total] = self.take();
        let device = self.current_device();
        let all = self.gpu.hardware.memory;
        self.store_if_wanted(free, &(all - self.gpu.memory.used_on(device)).to_le_bytes())?;
        self.store_if_wanted(total, &all.to_le_bytes())
    }

    pub fn lock_host_memory(&mut self) -> Outcome {
        let [pointer, len, flags] = self.take();
        let span = self.span(pointer, 0, len)?;
        let is_fit = len > 0 && !self.gpu.memory.is_device(pointer);
        self.require(is_fit, "device memory, or a size of zero")?;
        let last = self.gpu.memory.locked.range(..span.end()).next_back();
        if self.gpu.memory.is_mapped(pointer)
            || last.is_some_and(|(_, other)| other.span.overlaps(span))
        {
            return self.refuse(cuda::HOST_REGISTERED, "");
        }
        let locked = Locked {
            span,
            flags,
            context: self.context_or_primary(),
            made: self.origin(),
        };
        self.gpu.memory.locked.insert(pointer, locked);
        Ok(())
    }

    pub fn unlock_host_memory(&mut self) -> Outcome {
        let [pointer] = self.take();
        let Some(locked) = self.gpu.memory.locked.get(&pointer).copied() else {
            return self.refuse(cuda::HOST_NOT_REGISTERED, "");
        };
        self.finish(|work| work.touches(locked.span))?;
        self.gpu.memory.locked.remove(&pointer);
        Ok(())
    }
}
