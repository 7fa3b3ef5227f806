//! Reads and writes: now, on a stream, or into several buffers.

use super::super::codes::{CUFILE_BASE, cufile, posix};
use super::super::rules::OUT_OF_RANGE;
use super::driver::StreamState;
use super::misuse::Place;
use super::objects::Kind;
use super::queue::{Access, Clock, FileAccess, Job, Task};
use super::session::{Outcome, Session, Stop, encode_error, file_error_name};
use super::{ErrorForm, Event};
use crate::Fault;
use crate::cpu::Span;

const PAGE: u64 = 4096;
const ACCESS_MODE: i32 = 3;
const VECTOR_LEN_MAX: u64 = 1 << 16;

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
#[derive(Clone)]
pub struct Deferred {
    /// With the numbers as they were when it was queued.
    pub transfer: Transfer,
    /// Where the buffer offset, the file offset and the length are read when it runs, unless they are fixed.
    sources: [Option<u64>; 3],
    result: u64,
}

impl Transfer {
    fn access(&self, span: Span) -> Access {
        Access::new(span, self.direction == Direction::Read)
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

/// Where a short transfer stops: after whole pages, where that is possible, as from a real device.
pub fn half_of(len: u64) -> u64 {
    if len / 2 >= PAGE {
        len / 2 / PAGE * PAGE
    } else {
        len / 2
    }
}

impl Session<'_> {
    /// The memory of a transfer whose arguments are valid.
    pub fn validate(&mut self, transfer: &Transfer) -> Outcome<Span> {
        self.registered_file(transfer.handle)?;
        for (offset, what) in [
            (transfer.file_offset, "a negative file offset"),
            (transfer.buffer_offset, "a negative buffer offset"),
        ] {
            if offset < 0 {
                let text = format!("with {what}: {offset}");
                return self.misuse(&OUT_OF_RANGE, what, text, cufile::INVALID_VALUE);
            }
        }
        let Transfer {
            len, file_offset, ..
        } = *transfer;
        if file_offset.checked_add_unsigned(len).is_none() {
            let text = format!("with a size that overflows: {len} bytes at {file_offset}");
            return self.misuse(&OUT_OF_RANGE, "overflow", text, cufile::INVALID_VALUE);
        }
        self.check_registration(transfer)?;
        self.span(transfer.pointer, transfer.buffer_offset as u64, len)
    }

    /// cuFile knows a registration only by its start, so only then does it refuse a transfer that leaves it.
    fn check_registration(&mut self, transfer: &Transfer) -> Outcome {
        let last = self
            .gpu
            .driver
            .buffers
            .range(..=transfer.pointer)
            .next_back();
        let Some((&base, &registration)) =
            last.filter(|(base, one)| transfer.pointer - **base < one.len)
        else {
            return Ok(());
        };
        let offset = (transfer.pointer - base).saturating_add(transfer.buffer_offset as u64);
        let end = offset.saturating_add(transfer.len);
        let is_at_start = transfer.pointer == base;
        // A large buffer is registered piece by piece.
        if end <= registration.len || (!is_at_start && self.is_registered(base, end)) {
            return Ok(());
        }
        let name = self.gpu.memory.name(base);
        let text = format!(
            "on {} bytes at offset {offset} of {name}, of which {} are registered",
            transfer.len, registration.len
        );
        let place = Place::new(format!("{name} was registered"), registration.made);
        self.report_with(&OUT_OF_RANGE, "past the registration", text, vec![place]);
        if is_at_start {
            return Err(Stop::Fails(cufile::PAST_REGISTRATION));
        }
        Ok(())
    }

    /// Whether registrations cover so many bytes without a gap.
    fn is_registered(&self, base: u64, len: u64) -> bool {
        let mut end = base;
        for (start, registration) in self.gpu.driver.buffers.range(base..) {
            if *start > end {
                break;
            }
            end = end.max(start + registration.len);
        }
        end - base >= len
    }

    /// What a transfer of this memory touches.
    pub fn task_of(&self, transfer: &Transfer, span: Span, job: Job) -> Task {
        Task {
            job,
            accesses: vec![transfer.access(span)],
            file: self.file_access(transfer, span.len),
        }
    }

    fn file_access(&self, transfer: &Transfer, len: u64) -> Option<FileAccess> {
        let file = self.gpu.driver.files.get(&transfer.handle)?;
        Some(FileAccess {
            id: file.id,
            name: file.opened.name.clone(),
            range: Span::new(transfer.file_offset as u64, len),
            writes: transfer.direction == Direction::Write,
        })
    }

    /// How many bytes a transfer moves, which is all unless a fault strikes.
    fn len_after_faults(&mut self, len: u64, at: &str, path: &str) -> Outcome<u64> {
        if len == 0 {
            return Ok(0);
        }
        // Only a caller that waits can be told of an error in `errno`.
        let failures = if self.blame.is_queued {
            &FAILURES[..2]
        } else {
            &FAILURES
        };
        for (code, form, how) in failures {
            if self.strikes_on(
                Fault::IoError,
                &format!("{at}{how}"),
                Some(path),
                "the next transfer fails",
            ) {
                self.form = *form;
                return Err(Stop::Fails(*code));
            }
        }
        let half = half_of(len);
        let effect = format_args!("the next transfer stops after {half} bytes");
        if half > 0 && self.strikes_on(Fault::ShortTransfer, at, Some(path), effect) {
            return Ok(half);
        }
        Ok(len)
    }

    /// Moves the bytes of some spans, one after the other in the file.
    fn perform(&mut self, transfer: &Transfer, spans: &[Span], at: &str) -> Outcome<u64> {
        let opened = self.open_file(transfer.handle)?;
        let is_read = transfer.direction == Direction::Read;
        // `O_RDONLY` is 0, and `O_WRONLY` is 1.
        let is_forbidden = opened.flags & ACCESS_MODE == i32::from(is_read);
        let (Some(file), false) = (opened.file, is_forbidden) else {
            return Err(Stop::Fails(posix::EBADF));
        };
        let wanted = spans.iter().map(|span| span.len).sum();
        let len = self.len_after_faults(wanted, at, &opened.path)?;
        let mut done = 0;
        let mut error = None;
        for span in spans {
            let span = Span::new(span.address, span.len.min(len - done));
            let start = transfer.file_offset as u64 + done;
            let moved = self
                .gpu
                .memory
                .visit(self.host, span, is_read, |_, offset, piece| {
                    let result = if is_read {
                        file.read_at(piece, start + offset)
                    } else {
                        file.write_at(piece, start + offset)
                    };
                    error = result.err();
                    result.unwrap_or(0)
                });
            let Some(moved) = moved else {
                return self.unreachable();
            };
            done += moved;
            if moved < span.len {
                break;
            }
        }
        if let (0, Some(errno)) = (done, error) {
            return Err(Stop::Fails(errno));
        }
        if !is_read && let Some(file) = self.gpu.driver.files.get(&transfer.handle) {
            self.gpu.events.push(Event::FileWritten(file.id));
        }
        self.count_transfer(transfer.direction, transfer.pointer, done);
        Ok(done)
    }

    fn perform_now(&mut self, transfer: &Transfer, spans: &[Span]) -> Outcome {
        let accesses = Vec::from_iter(spans.iter().map(|span| transfer.access(*span)));
        let file = self.file_access(transfer, spans.iter().map(|span| span.len).sum());
        self.check_races(&accesses, file.as_ref(), &Clock::default());
        self.returned.value = self.perform(transfer, spans, self.blame.function)? as i64;
        self.returned.is_fruitless = self.returned.value == 0;
        Ok(())
    }

    pub fn transfer_now(&mut self, direction: Direction) -> Outcome {
        let [handle, pointer, len, file_offset, buffer_offset] = self.take();
        let transfer = Transfer {
            direction,
            handle,
            pointer,
            len,
            file_offset: file_offset as i64,
            buffer_offset: buffer_offset as i64,
        };
        let span = self.validate(&transfer)?;
        self.perform_now(&transfer, &[span])
    }

    pub fn transfer_vector(&mut self, direction: Direction) -> Outcome {
        let [handle, vector, count, file_offset] = self.take();
        self.require(
            (1..=VECTOR_LEN_MAX).contains(&count),
            "no buffers, or too many",
        )?;
        let mut whole = Transfer {
            direction,
            handle,
            pointer: 0,
            len: 0,
            file_offset: file_offset as i64,
            buffer_offset: 0,
        };
        let mut spans = Vec::new();
        for index in 0..count {
            let [pointer, len] = self.load_words(vector.wrapping_add(16 * index))?;
            let part = Transfer {
                pointer,
                len,
                file_offset: whole.file_offset + whole.len as i64,
                ..whole
            };
            spans.push(self.validate(&part)?);
            whole.len += len;
        }
        whole.pointer = spans[0].address;
        self.perform_now(&whole, &spans)
    }

    pub fn transfer_later(&mut self, direction: Direction) -> Outcome {
        let [handle, pointer, len, file_offset, buffer_offset, result] = self.take();
        let stream = self.stream(6)?;
        let places = [buffer_offset, file_offset, len];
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
        let front = self.gpu.streams.front(stream);
        let is_synchronous = self.arguments[6] == 0;
        if is_synchronous {
            self.wait(&front)?;
        }
        self.may_fail(Fault::CallFails, cufile::NVFS_ERROR)?;

        let fixed = self.use_stream(stream);
        let sources: [Option<u64>; 3] = std::array::from_fn(|index| {
            if fixed >> index & 1 == 0 {
                Some(places[index])
            } else {
                None
            }
        });
        let transfer = Transfer {
            direction,
            handle,
            pointer,
            len: numbers[2],
            file_offset: numbers[1] as i64,
            buffer_offset: numbers[0] as i64,
        };
        // Earlier work may be what sets the numbers, and then they say nothing yet.
        let memory = &self.gpu.memory;
        let is_unsettled = sources.iter().any(Option::is_some)
            && self
                .gpu
                .queue
                .may_write_host(&front, |address| memory.is_device(address));
        let span = Span::new(
            pointer.wrapping_add(numbers[0]),
            if is_unsettled { 0 } else { transfer.len },
        );
        let job = Job::Deferred(Deferred {
            transfer,
            sources,
            result,
        });
        let serial = self.launch(stream, self.task_of(&transfer, span, job));
        if is_synchronous {
            self.execute(serial)?;
        }
        Ok(())
    }

    /// Returns the flags that it is registered with.
    fn use_stream(&mut self, stream: u64) -> u64 {
        if let Some(StreamState::Registered { flags, .. }) = self.gpu.driver.streams.get(&stream) {
            return *flags;
        }
        self.gpu.driver.streams.insert(stream, StreamState::Used);
        0
    }

    /// The transfer with the numbers that it has by now.
    fn settle(&mut self, deferred: &Deferred) -> Outcome<Transfer> {
        let queued = deferred.transfer;
        let mut numbers = [
            queued.buffer_offset as u64,
            queued.file_offset as u64,
            queued.len,
        ];
        for (number, source) in numbers.iter_mut().zip(deferred.sources) {
            if let Some(source) = source {
                *number = self.load_word(source)?;
            }
        }
        let settled = queued.with(numbers);
        if settled.len > queued.len {
            let text = format!(
                "for at most {} bytes, and the size has grown to {} when the transfer runs",
                queued.len, settled.len
            );
            return self.misuse(&OUT_OF_RANGE, "grown", text, cufile::INVALID_VALUE);
        }
        if settled.buffer_offset > 0 && !self.gpu.driver.buffers.contains_key(&settled.pointer) {
            let warning = format!(
                "{} has an offset into a buffer that is not registered, which cuFile 1.20 fails; add it to the pointer",
                self.blame.function
            );
            self.gpu.events.push(Event::Warning(warning));
        }
        Ok(settled)
    }

    pub fn do_deferred(&mut self, deferred: Deferred) -> (String, String) {
        let settled = self.settle(&deferred);
        let outcome =
            settled.and_then(|transfer| self.perform_queued(&transfer, self.blame.function));
        let (value, words) = queued_result(outcome);
        // A slot that is gone has been reported, and the call that waits has no part in that.
        let _ = self.store_word(deferred.result, value as u64);
        (
            self.show_transfer(&settled.unwrap_or(deferred.transfer)),
            words,
        )
    }

    pub fn perform_queued(&mut self, transfer: &Transfer, at: &str) -> Outcome<u64> {
        let span = self.validate(transfer)?;
        self.perform(transfer, &[span], at)
    }

    pub fn show_transfer(&self, transfer: &Transfer) -> String {
        let Transfer {
            len, file_offset, ..
        } = *transfer;
        let file = Kind::name(transfer.handle);
        let buffer = self
            .gpu
            .memory
            .name(transfer.pointer.wrapping_add_signed(transfer.buffer_offset));
        match transfer.direction {
            Direction::Read => {
                format!("reads {len} bytes at {file_offset} of {file} into {buffer}")
            }
            Direction::Write => {
                format!("writes {len} bytes at {file_offset} of {file} from {buffer}")
            }
        }
    }
}

/// The result of a transfer that nobody has waited in, as a number and in words.
pub fn queued_result(outcome: Outcome<u64>) -> (i64, String) {
    match outcome {
        Ok(len) => (len as i64, len.to_string()),
        Err(Stop::Fails(code)) => {
            let sign = if code > CUFILE_BASE { "-" } else { "-1, for " };
            let (value, _) = encode_error(code, ErrorForm::Negated);
            (value, format!("{sign}{}", file_error_name(code)))
        }
        Err(Stop::Again) => unreachable!("a transfer waits for nothing"),
    }
}
