//! Reads and writes, now or on a stream.

use super::super::codes::{CUFILE_BASE, cufile, posix};
use super::super::rules::OUT_OF_RANGE;
use super::ErrorForm;
use super::objects::Kind;
use super::queue::{Access, Clock, Job};
use super::session::{Outcome, Session, Stop, encode_error, file_error_name};
use crate::Fault;
use crate::cpu::Span;

const PAGE: u64 = 4096;
const ACCESS_MODE: i32 = 3;

/// The ways in which a failed transfer can be told, and the words for each in a schedule.
const FAILURES: [(i32, ErrorForm, &str); 3] = [
    (posix::EIO, ErrorForm::Errno, ""),
    (cufile::INTERNAL, ErrorForm::Negated, ", as a negated code"),
    (cufile::INTERNAL, ErrorForm::Errno, ", as a code in errno"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

#[derive(Clone, Copy)]
pub struct Transfer {
    pub direction: Direction,
    pub handle: u64,
    pub pointer: u64,
    pub len: u64,
    pub file_offset: i64,
    pub buffer_offset: i64,
}

/// A transfer on a stream.
pub struct Deferred {
    /// With the numbers as they were when it was queued.
    pub transfer: Transfer,
    /// Where the buffer offset, the file offset and the length are read when it runs, unless they are fixed.
    sources: [Option<u64>; 3],
    result: u64,
}

impl Transfer {
    pub fn access(&self, span: Span) -> Access {
        Access {
            span,
            writes: self.direction == Direction::Read,
        }
    }

    fn with(self, [buffer_offset, file_offset, len]: [u64; 3]) -> Self {
        Self {
            len,
            file_offset: file_offset as i64,
            buffer_offset: buffer_offset as i64,
            ..self
        }
    }
}

impl Session<'_> {
    /// The memory of a transfer whose arguments are valid.
    pub fn validate(&mut self, transfer: &Transfer) -> Outcome<Span> {
        let Transfer {
            handle,
            pointer,
            len,
            file_offset,
            buffer_offset,
            ..
        } = *transfer;
        self.registered_file(handle)?;
        for (offset, what) in [
            (file_offset, "a negative file offset"),
            (buffer_offset, "a negative buffer offset"),
        ] {
            if offset < 0 {
                return self.misuse(
                    &OUT_OF_RANGE,
                    what,
                    format_args!("with {what}: {offset}"),
                    cufile::INVALID_VALUE,
                );
            }
        }
        if file_offset.checked_add_unsigned(len).is_none() {
            let text = format!("with a size that overflows: {len} bytes at {file_offset}");
            return self.misuse(&OUT_OF_RANGE, "overflow", text, cufile::INVALID_VALUE);
        }
        match self.gpu.driver.buffers.get(&pointer) {
            Some(registered) if buffer_offset as u64 + len > *registered => {
                let name = self.gpu.memory.name(pointer);
                let text = format!(
                    "on {len} bytes at offset {buffer_offset} of {name}, of which {registered} are registered"
                );
                self.misuse(
                    &OUT_OF_RANGE,
                    "past the registration",
                    text,
                    cufile::PAST_REGISTRATION,
                )
            }
            _ => self.span(pointer, buffer_offset as u64, len),
        }
    }

    /// Moves the bytes, unless a fault strikes. Only a caller that waits can be told of an error in `errno`.
    fn perform(
        &mut self,
        transfer: &Transfer,
        mut span: Span,
        at: &str,
        has_errno: bool,
    ) -> Outcome<u64> {
        let opened = self.open_file(transfer.handle)?;
        let is_read = transfer.direction == Direction::Read;
        let Some(file) = opened
            .file
            .filter(|_| opened.flags & ACCESS_MODE != i32::from(is_read))
        else {
            return Err(Stop::Fails(posix::EBADF));
        };
        for (code, form, how) in FAILURES
            .into_iter()
            .take(if has_errno { 3 } else { 2 })
            .filter(|_| span.len > 0)
        {
            if self.strikes_on(
                Fault::IoError,
                &format!("{at}{how}"),
                Some(&opened.path),
                "the next transfer fails",
            ) {
                self.form = form;
                return Err(Stop::Fails(code));
            }
        }
        // Whole pages, where that is possible, as from a real device.
        let half = Some(span.len / 2 / PAGE * PAGE)
            .filter(|len| *len > 0)
            .unwrap_or(span.len / 2);
        if half > 0
            && self.strikes_on(
                Fault::ShortTransfer,
                at,
                Some(&opened.path),
                format_args!("the next transfer stops after {half} bytes"),
            )
        {
            span.len = half;
        }
        let mut error = None;
        let done = self
            .gpu
            .memory
            .visit(self.host, span, is_read, |_, offset, piece| {
                let place = transfer.file_offset as u64 + offset;
                let result = if is_read {
                    file.read_at(piece, place)
                } else {
                    file.write_at(piece, place)
                };
                result
                    .inspect_err(|errno| error = Some(*errno))
                    .unwrap_or(0)
            });
        match (done, error) {
            (None, _) => self.unreachable(),
            (Some(0), Some(errno)) => Err(Stop::Fails(errno)),
            (Some(done), _) => Ok(done),
        }
    }

    pub fn transfer_now(&mut self, direction: Direction) -> Outcome {
        let [handle, pointer, len, file_offset, buffer_offset] = self.take();
        let (file_offset, buffer_offset) = (file_offset as i64, buffer_offset as i64);
        let transfer = Transfer {
            direction,
            handle,
            pointer,
            len,
            file_offset,
            buffer_offset,
        };
        let span = self.validate(&transfer)?;
        self.check_races(&[transfer.access(span)], &Clock::default());
        self.returned.value = self.perform(&transfer, span, self.blamed, true)? as i64;
        self.returned.is_fruitless = self.returned.value == 0;
        Ok(())
    }

    pub fn transfer_later(&mut self, direction: Direction) -> Outcome {
        let [handle, pointer, len, file_offset, buffer_offset, result] = self.take();
        let (stream, places) = (self.stream(6)?, [buffer_offset, file_offset, len]);
        let numbers = [
            self.load_word(buffer_offset)?,
            self.load_word(file_offset)?,
            self.load_word(len)?,
        ];
        self.load_word(result)?;
        let checked = self
            .registered_file(handle)
            .and_then(|_| self.span(pointer, 0, 0));
        checked.or(Err(Stop::Fails(cufile::INVALID_VALUE)))?;
        let fixed = self.gpu.driver.streams.get(&stream).copied().unwrap_or(0);
        let sources =
            std::array::from_fn(|index| (fixed >> index & 1 == 0).then_some(places[index]));
        let transfer = Transfer {
            direction,
            handle,
            pointer,
            len: 0,
            file_offset: 0,
            buffer_offset: 0,
        }
        .with(numbers);

        let front = self.gpu.streams.front(stream);
        let is_synchronous = self.arguments[6] == 0;
        if is_synchronous {
            self.wait(&front)?;
        }
        // Earlier work may be what sets the numbers, and then they say nothing yet.
        let is_unsettled = sources.iter().any(Option::is_some)
            && self
                .gpu
                .queue
                .may_write_host(&front, |address| self.gpu.memory.is_device(address));
        let span = Span::new(
            pointer.wrapping_add(numbers[0]),
            if is_unsettled { 0 } else { transfer.len },
        );
        let serial = self.launch(
            stream,
            Job::Deferred(Deferred {
                transfer,
                sources,
                result,
            }),
            vec![transfer.access(span)],
        );
        if is_synchronous {
            self.execute(serial)
        } else {
            Ok(())
        }
    }

    pub fn do_deferred(
        &mut self,
        Deferred {
            transfer,
            sources,
            result,
        }: Deferred,
    ) -> (String, String) {
        let mut numbers = [
            transfer.buffer_offset as u64,
            transfer.file_offset as u64,
            transfer.len,
        ];
        let mut sources = numbers
            .iter_mut()
            .zip(sources)
            .filter_map(|(number, source)| Some((number, source?)));
        let loaded = sources
            .try_for_each(|(number, source)| self.load_word(source).map(|now| *number = now));
        let transfer = transfer.with(numbers);
        let (value, words) = self.do_queued(&transfer, self.blamed, loaded);
        _ = self.store_word(result, value as u64);
        (self.show_transfer(&transfer), words)
    }

    /// The result of a transfer that nobody has waited in, as a number and in words.
    pub fn do_queued(&mut self, transfer: &Transfer, at: &str, so_far: Outcome) -> (i64, String) {
        match so_far
            .and_then(|()| self.validate(transfer))
            .and_then(|span| self.perform(transfer, span, at, false))
        {
            Ok(len) => (len as i64, len.to_string()),
            Err(Stop::Fails(code)) => {
                let sign = if code > CUFILE_BASE { "-" } else { "-1, for " };
                (
                    encode_error(code, ErrorForm::Negated).0,
                    format!("{sign}{}", file_error_name(code)),
                )
            }
            Err(Stop::Again) => unreachable!("a transfer waits for nothing"),
        }
    }

    pub fn show_transfer(&self, transfer: &Transfer) -> String {
        let (file, len, offset) = (
            Kind::name(transfer.handle),
            transfer.len,
            transfer.file_offset,
        );
        let buffer = self
            .gpu
            .memory
            .name(transfer.pointer.wrapping_add_signed(transfer.buffer_offset));
        match transfer.direction {
            Direction::Read => format!("reads {len} bytes at {offset} of {file} into {buffer}"),
            Direction::Write => format!("writes {len} bytes at {offset} of {file} from {buffer}"),
        }
    }
}
