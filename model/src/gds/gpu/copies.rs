//! CUDA's copies and fills.

use super::super::codes::cuda;
use super::super::rules::INVALID_ARGUMENT;
use super::queue::{Access, Job};
use super::session::{Outcome, Session};
use crate::Fault;
use crate::cpu::Span;

/// For the destination and the source: whether the call says that it is on the device.
#[derive(Clone, Copy)]
pub struct Sides(Option<[bool; 2]>);

impl Sides {
    pub const INFERRED: Self = Self(None);
    pub const TO_DEVICE: Self = Self(Some([true, false]));
    pub const TO_HOST: Self = Self(Some([false, true]));
    pub const ON_DEVICE: Self = Self(Some([true, true]));
    const ON_HOST: Self = Self(Some([false, false]));
}

pub enum Copying {
    Copy { to: Span, from: Span },
    Fill { to: Span, pattern: Vec<u8> },
}

impl Session<'_> {
    /// From the runtime's `kind`.
    pub fn sides(&mut self) -> Outcome<Sides> {
        let kinds = [
            Sides::ON_HOST,
            Sides::TO_DEVICE,
            Sides::TO_HOST,
            Sides::ON_DEVICE,
            Sides::INFERRED,
        ];
        let known = kinds.get(self.arguments[3] as usize).copied();
        known.map_or_else(
            || {
                self.misuse(
                    &INVALID_ARGUMENT,
                    "kind",
                    "with an unknown direction",
                    cuda::DIRECTION,
                )
            },
            Ok,
        )
    }

    /// `stream` says which argument names one.
    pub fn copy(&mut self, sides: Sides, stream: Option<usize>) -> Outcome {
        let ([to, from, len], stream) = (
            self.take(),
            stream.map(|index| self.stream(index)).transpose()?,
        );
        if len == 0 {
            return Ok(());
        }
        let (to, from) = (self.span(to, 0, len)?, self.span(from, 0, len)?);
        for (span, is_on_device) in [to, from].into_iter().zip(sides.0.into_iter().flatten()) {
            let memory = &self.gpu.memory;
            let fits = if is_on_device {
                memory.is_mapped(span.address)
            } else {
                !memory.is_device(span.address)
            };
            self.require(fits, "a direction that does not match its pointers")?;
        }
        let accesses = vec![
            Access {
                span: to,
                writes: true,
            },
            Access {
                span: from,
                writes: false,
            },
        ];
        self.submit(Copying::Copy { to, from }, accesses, stream)
    }

    /// The count is of elements with `width` bytes.
    pub fn fill(&mut self, width: u64, stream: Option<usize>) -> Outcome {
        let ([to, value, count], stream) = (
            self.take(),
            stream.map(|index| self.stream(index)).transpose()?,
        );
        if count == 0 {
            return Ok(());
        }
        let to = self.span(to, 0, count.saturating_mul(width))?;
        self.require(
            self.gpu.memory.is_mapped(to.address),
            "ordinary host memory",
        )?;
        self.require(to.address % width == 0, "a misaligned pointer")?;
        let pattern = value.to_le_bytes()[..width as usize].to_vec();
        self.submit(
            Copying::Fill { to, pattern },
            vec![Access {
                span: to,
                writes: true,
            }],
            stream,
        )
    }

    /// A program may reuse ordinary host memory at once, so a copy that touches some is never deferred.
    fn submit(&mut self, copying: Copying, accesses: Vec<Access>, stream: Option<u64>) -> Outcome {
        let is_deferred = stream.is_some()
            && accesses
                .iter()
                .all(|one| self.gpu.memory.is_mapped(one.span.address));
        let stream = stream.unwrap_or_else(|| self.default_stream());
        let front = self.gpu.streams.front(stream);
        if !is_deferred {
            self.wait(&front)?;
        }
        if let Copying::Copy { .. } = copying {
            self.may_fail(Fault::CopyFails, cuda::UNKNOWN)?;
        }
        if is_deferred {
            self.launch(stream, Job::Copying(copying), accesses);
            return Ok(());
        }
        self.check_races(&accesses, &front);
        self.do_copying(&copying)
    }

    pub fn show_copying(&self, copying: &Copying) -> String {
        let name = |span: &Span| self.gpu.memory.name(span.address);
        match copying {
            Copying::Copy { to, from } => format!(
                "copies {} bytes from {} to {}",
                to.len,
                name(from),
                name(to)
            ),
            Copying::Fill { to, .. } => format!("fills {} bytes of {}", to.len, name(to)),
        }
    }

    pub fn do_copying(&mut self, copying: &Copying) -> Outcome {
        let is_whole = match copying {
            Copying::Copy { to, from } => self.gpu.memory.copy(self.host, *to, *from),
            Copying::Fill { to, pattern } => {
                // The span is aligned, and so is each piece.
                let fill = |_: &mut dyn super::host::Host, _, piece: &mut [u8]| {
                    match pattern[..] {
                        [byte] => piece.fill(byte),
                        _ => piece
                            .chunks_exact_mut(pattern.len())
                            .for_each(|element| element.copy_from_slice(pattern)),
                    }
                    piece.len()
                };
                self.gpu.memory.visit(self.host, *to, true, fill).is_some()
            }
        };
        if is_whole { Ok(()) } else { self.unreachable() }
    }
}
