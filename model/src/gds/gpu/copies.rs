//! CUDA's copies and fills. When each returns follows "API synchronization behavior" in the CUDA Runtime API.

use std::rc::Rc;

use super::super::codes::cuda;
use super::super::rules::INVALID_ARGUMENT;
use super::host::Host;
use super::queue::{Access, Job, Task};
use super::region::Region;
use super::session::{Outcome, Session};
use crate::Fault;
use crate::cpu::Span;

/// The most ordinary memory that the driver holds in a buffer of its own when a copy returns.
const STAGED_LEN_MAX: u64 = 1 << 20;
// `CUmemorytype`.
const ON_HOST: u32 = 1;
const ON_DEVICE: u32 = 2;
const UNIFIED: u32 = 4;
/// `CU_MEMCPY_SRC_ACCESS_ORDER_STREAM`, and the size of the attributes that begin with it.
const IN_STREAM_ORDER: u32 = 1;
const ATTRIBUTES_LEN: u64 = 24;

/// For the destination and the source: whether the call says that it is on the device.
#[derive(Clone, Copy)]
pub struct Sides([Option<bool>; 2]);

impl Sides {
    pub const INFERRED: Self = Self([None, None]);
    pub const TO_DEVICE: Self = Self([Some(true), Some(false)]);
    pub const TO_HOST: Self = Self([Some(false), Some(true)]);
    pub const ON_DEVICE: Self = Self([Some(true), Some(true)]);
    const ON_HOST: Self = Self([Some(false), Some(false)]);
}

/// Whether a function has `Async` in its name.
#[derive(Clone, Copy)]
pub enum Timing {
    Synchronous,
    /// On the stream in the argument with this index.
    OnStream(usize),
}

#[derive(Clone)]
pub enum Copying {
    Copy {
        to: Region,
        from: Region,
    },
    /// From ordinary memory, which has been read already.
    Staged {
        to: Region,
        bytes: Rc<[u8]>,
    },
    Fill {
        to: Region,
        pattern: Vec<u8>,
    },
}

impl Copying {
    fn accesses(&self) -> Vec<Access> {
        match self {
            Self::Copy { to, from } => vec![Access::new(*to, true), Access::new(*from, false)],
            Self::Staged { to, .. } | Self::Fill { to, .. } => vec![Access::new(*to, true)],
        }
    }
}

fn rows(address: u64, pitch: u64, width: u64, height: u64) -> Region {
    Region {
        address,
        width,
        pitch,
        height,
    }
}

fn flat(address: u64, len: u64) -> Region {
    Span::new(address, len).into()
}

impl Session<'_> {
    /// From the runtime's `kind`, in the argument with this index.
    pub fn sides(&mut self, index: usize) -> Outcome<Sides> {
        let kinds = [
            Sides::ON_HOST,
            Sides::TO_DEVICE,
            Sides::TO_HOST,
            Sides::ON_DEVICE,
            Sides::INFERRED,
        ];
        match kinds.get(self.arguments[index] as usize) {
            Some(sides) => Ok(*sides),
            None => self.misuse(
                &INVALID_ARGUMENT,
                "kind",
                "with an unknown direction",
                cuda::DIRECTION,
            ),
        }
    }

    pub fn copy(&mut self, sides: Sides, timing: Timing) -> Outcome {
        let [to, from, len] = self.take();
        self.copy_region(flat(to, len), flat(from, len), sides, timing)
    }

    /// Each pointer is followed by its device or its context.
    pub fn copy_between_peers(&mut self, timing: Timing) -> Outcome {
        let [to, _, from, _, len] = self.take();
        let mut devices = vec![self.current_device()];
        for index in [1, 3] {
            if self.is_runtime() {
                devices.push(self.device(index)?);
            } else {
                let context = self.named_context(index)?;
                devices.push(self.gpu.contexts.device_of(context));
            }
        }
        let copy = |own: &mut Self| {
            own.copy_region(flat(to, len), flat(from, len), Sides::ON_DEVICE, timing)
        };
        match timing {
            Timing::Synchronous => {
                let stream = self.default_stream();
                self.serialized_with(&devices, stream, copy)
            }
            Timing::OnStream(_) => copy(self),
        }
    }

    pub fn copy_rows(&mut self, timing: Timing) -> Outcome {
        let [to, to_pitch, from, from_pitch, width, height] = self.take();
        let sides = self.sides(6)?;
        let to = rows(to, to_pitch, width, height);
        self.copy_region(to, rows(from, from_pitch, width, height), sides, timing)
    }

    /// From a `CUDA_MEMCPY2D`: the source, the destination, and then the width and the height.
    pub fn copy_described_rows(&mut self, timing: Timing) -> Outcome {
        let words: [u64; 16] = self.load_words(self.arguments[0])?;
        let (from, is_from_device) = self.described_side(&words[..7], words[14], words[15])?;
        let (to, is_to_device) = self.described_side(&words[7..14], words[14], words[15])?;
        self.copy_region(to, from, Sides([is_to_device, is_from_device]), timing)
    }

    fn described_side(
        &mut self,
        words: &[u64],
        width: u64,
        height: u64,
    ) -> Outcome<(Region, Option<bool>)> {
        let &[x, y, kind, on_host, on_device, _, pitch] = words else {
            unreachable!("a side has seven words");
        };
        let (base, is_on_device) = match kind as u32 {
            ON_HOST => (on_host, Some(false)),
            ON_DEVICE => (on_device, Some(true)),
            UNIFIED => (on_device, None),
            _ => return self.invalid("a kind of memory that is neither the host's nor a device's"),
        };
        let offset = y.saturating_mul(pitch).saturating_add(x);
        let start = self.span(base, offset, 0)?.address;
        let pitch = if height == 1 { pitch.max(width) } else { pitch };
        Ok((rows(start, pitch, width, height), is_on_device))
    }

    /// The copies of one call are not ordered among themselves, but each is treated as if they were.
    pub fn copy_batch(&mut self, stream_index: usize) -> Outcome {
        let [
            targets,
            sources,
            lens,
            count,
            attributes,
            firsts,
            attribute_count,
        ] = self.take();
        self.require(
            count > 0 && (1..=count).contains(&attribute_count),
            "no copies, or no attributes",
        )?;
        let stream = self.stream(stream_index)?;
        let mut attribute = 0;
        for index in 0..count {
            if attribute + 1 < attribute_count && self.load_element(firsts, attribute + 1)? <= index
            {
                attribute += 1;
            }
            let order = self.load_int(attributes.wrapping_add(attribute * ATTRIBUTES_LEN))?;
            let len = self.load_element(lens, index)?;
            let to = flat(self.load_element(targets, index)?, len);
            let from = flat(self.load_element(sources, index)?, len);
            if len == 0 {
                continue;
            }
            self.check_copy(to, from, Sides::INFERRED)?;
            self.may_fail(Fault::CopyFails, cuda::UNKNOWN)?;
            if order == IN_STREAM_ORDER {
                self.queue_copying(stream, Copying::Copy { to, from });
            } else {
                let staged = self.staged(to, from)?;
                self.queue_copying(stream, staged);
            }
        }
        Ok(())
    }

    fn check_region(&mut self, region: Region) -> Outcome {
        if region.pitch < region.width {
            let code = if self.is_runtime() {
                cuda::INVALID_PITCH
            } else {
                cuda::INVALID_VALUE
            };
            let text = "with a pitch that is less than the width";
            return self.misuse(&INVALID_ARGUMENT, "pitch", text, code);
        }
        self.span(region.address, 0, region.bounds().len).map(drop)
    }

    fn check_copy(&mut self, to: Region, from: Region, sides: Sides) -> Outcome {
        self.check_region(to)?;
        self.check_region(from)?;
        for (region, is_on_device) in [to, from].into_iter().zip(sides.0) {
            let fits = match is_on_device {
                Some(true) => self.gpu.memory.is_mapped(region.address),
                Some(false) => !self.gpu.memory.is_device(region.address),
                None => true,
            };
            self.require(fits, "a direction that does not match its pointers")?;
        }
        Ok(())
    }

    fn stream_for(&mut self, timing: Timing) -> Outcome<u64> {
        match timing {
            Timing::Synchronous => Ok(self.default_stream()),
            Timing::OnStream(index) => self.stream(index),
        }
    }

    fn has_synchronous_copies(&self, region: Region) -> bool {
        let buffer = self.gpu.memory.buffer_at(region.address);
        buffer.is_some_and(|buffer| buffer.has_synchronous_copies)
    }

    fn copy_region(&mut self, to: Region, from: Region, sides: Sides, timing: Timing) -> Outcome {
        let stream = self.stream_for(timing)?;
        if to.byte_count() == 0 {
            return Ok(());
        }
        self.check_copy(to, from, sides)?;
        let copy = |own: &mut Self| own.copy_on(stream, to, from, timing);
        // See "Peer-to-Peer Memory Copy" in the programming guide.
        if let Some(target) = self.device_holding(to)
            && let Some(source) = self.device_holding(from)
            && target != source
            && self.gpu.streams.is_null(stream)
        {
            return self.serialized_with(&[target, source], stream, copy);
        }
        copy(self)
    }

    fn device_holding(&self, region: Region) -> Option<u32> {
        if !self.gpu.memory.is_device(region.address) {
            return None;
        }
        Some(self.gpu.memory.buffer_at(region.address)?.device)
    }

    fn copy_on(&mut self, stream: u64, to: Region, from: Region, timing: Timing) -> Outcome {
        let memory = &self.gpu.memory;
        let is_to_device = memory.is_device(to.address);
        let is_from_device = memory.is_device(from.address);
        let is_upload = is_to_device && !memory.is_mapped(from.address);
        let must_finish = self.has_synchronous_copies(to) || self.has_synchronous_copies(from);
        let is_late = match timing {
            Timing::Synchronous => is_to_device && is_from_device && !must_finish,
            // One from the host to the host is always synchronous.
            Timing::OnStream(_) => {
                let is_on_host = memory.is_pinned(to.address) && memory.is_pinned(from.address);
                memory.is_mapped(to.address) && memory.is_mapped(from.address) && !is_on_host
            }
        };
        if is_late {
            self.may_fail(Fault::CopyFails, cuda::UNKNOWN)?;
            self.queue_copying(stream, Copying::Copy { to, from });
            return Ok(());
        }

        let front = self.gpu.streams.front(stream);
        let is_asynchronous = matches!(timing, Timing::OnStream(_));
        let is_source_settled = !self
            .gpu
            .queue
            .may_write_host(&front, |address| memory.is_device(address));
        let needs_no_wait =
            is_upload && is_asynchronous && is_source_settled && to.byte_count() <= STAGED_LEN_MAX;
        if !needs_no_wait {
            self.wait(&front)?;
        }
        self.may_fail(Fault::CopyFails, cuda::UNKNOWN)?;
        let effect = "the next copy returns before its last bytes have reached the device";
        if is_upload
            && (is_asynchronous
                || (!must_finish && self.strikes(Fault::LateCopy, self.blame.function, effect)))
        {
            return self.upload(stream, to, from);
        }
        self.copy_now(stream, Copying::Copy { to, from })
    }

    /// The program may reuse ordinary memory at once, so it is read now. The last of it is still on its way.
    fn upload(&mut self, stream: u64, mut to: Region, mut from: Region) -> Outcome {
        if to.height == 1 && to.width > STAGED_LEN_MAX {
            let early = to.width - STAGED_LEN_MAX;
            let head = Copying::Copy {
                to: flat(to.address, early),
                from: flat(from.address, early),
            };
            self.copy_now(stream, head)?;
            to = flat(to.address + early, STAGED_LEN_MAX);
            from = flat(from.address + early, STAGED_LEN_MAX);
        }
        let front = self.gpu.streams.front(stream);
        self.check_races(&[Access::new(from, false)], None, &front);
        let staged = self.staged(to, from)?;
        self.queue_copying(stream, staged);
        Ok(())
    }

    fn staged(&mut self, to: Region, from: Region) -> Outcome<Copying> {
        let mut bytes = Vec::new();
        for row in from.rows() {
            match self.gpu.memory.read(self.host, row) {
                Some(row) => bytes.extend(row),
                None => return self.unreachable(),
            }
        }
        Ok(Copying::Staged {
            to,
            bytes: bytes.into(),
        })
    }

    /// The count is of elements with `element_len` bytes.
    pub fn fill(&mut self, element_len: u64, timing: Timing) -> Outcome {
        let [to, value, count] = self.take();
        self.fill_region(
            flat(to, count.saturating_mul(element_len)),
            value,
            element_len,
            timing,
        )
    }

    pub fn fill_rows(&mut self, element_len: u64, timing: Timing) -> Outcome {
        let [to, pitch, value, count, height] = self.take();
        let to = rows(to, pitch, count.saturating_mul(element_len), height);
        self.fill_region(to, value, element_len, timing)
    }

    fn fill_region(&mut self, to: Region, value: u64, element_len: u64, timing: Timing) -> Outcome {
        let stream = self.stream_for(timing)?;
        if to.byte_count() == 0 {
            return Ok(());
        }
        self.check_region(to)?;
        self.require(
            self.gpu.memory.is_mapped(to.address),
            "ordinary host memory",
        )?;
        self.require(
            (to.address | to.pitch).is_multiple_of(element_len),
            "a misaligned pointer",
        )?;
        let pattern = value.to_le_bytes()[..element_len as usize].to_vec();
        let must_finish = matches!(timing, Timing::Synchronous)
            && (self.gpu.memory.is_pinned(to.address) || self.has_synchronous_copies(to));
        if must_finish {
            self.wait(&self.gpu.streams.front(stream))?;
        }
        self.may_fail(Fault::CallFails, cuda::UNKNOWN)?;
        if must_finish {
            return self.copy_now(stream, Copying::Fill { to, pattern });
        }
        self.queue_copying(stream, Copying::Fill { to, pattern });
        Ok(())
    }

    fn queue_copying(&mut self, stream: u64, copying: Copying) {
        let accesses = copying.accesses();
        self.launch(stream, Task::new(Job::Copying(copying), accesses));
    }

    /// For a stream that has been waited for.
    fn copy_now(&mut self, stream: u64, copying: Copying) -> Outcome {
        self.check_races(&copying.accesses(), None, &self.gpu.streams.front(stream));
        self.do_copying(&copying)
    }

    pub fn show_copying(&self, copying: &Copying) -> String {
        let name = |region: &Region| self.gpu.memory.name(region.address);
        match copying {
            Copying::Copy { to, from } => {
                format!(
                    "copies {} bytes from {} to {}",
                    to.byte_count(),
                    name(from),
                    name(to)
                )
            }
            Copying::Staged { to, .. } => {
                format!("copies {} staged bytes to {}", to.byte_count(), name(to))
            }
            Copying::Fill { to, .. } => format!("fills {} bytes of {}", to.byte_count(), name(to)),
        }
    }

    pub fn do_copying(&mut self, copying: &Copying) -> Outcome {
        let memory = &mut self.gpu.memory;
        let host = &mut *self.host;
        let is_whole = match copying {
            Copying::Copy { to, from } => to
                .rows()
                .zip(from.rows())
                .all(|(to, from)| memory.copy(host, to, from)),
            Copying::Staged { to, bytes } => {
                let mut rows = to.rows().zip(bytes.chunks(to.width as usize));
                rows.all(|(to, bytes)| memory.write(host, to.address, bytes))
            }
            Copying::Fill { to, pattern } => {
                let fill = |_: &mut dyn Host, _, piece: &mut [u8]| {
                    fill_with(piece, pattern);
                    piece.len()
                };
                to.rows()
                    .all(|row| memory.visit(host, row, true, fill).is_some())
            }
        };
        if is_whole { Ok(()) } else { self.unreachable() }
    }
}

/// A row is aligned, and so is each piece of it.
fn fill_with(piece: &mut [u8], pattern: &[u8]) {
    if let [byte] = pattern {
        return piece.fill(*byte);
    }
    for element in piece.chunks_exact_mut(pattern.len()) {
        element.copy_from_slice(pattern);
    }
}
