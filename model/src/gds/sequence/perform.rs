//! Turns steps into calls, and their results into words that can be compared.

use sha2::{Digest, Sha256};

use super::super::codes::{CUFILE_BASE, file_error};
use super::super::helpers::contents;
use super::{Mode, Step, Transfer, Way};

/// How many files, and how many buffers, a sequence has.
pub const SLOTS: u8 = 2;
/// The size of each buffer.
pub const BUFFER_LEN: u64 = 128 << 10;
/// The size with which each file starts.
pub const FILE_LEN: u64 = 100_000;
/// The host memory that calls point into: arguments, and then a buffer's bytes.
pub const SCRATCH_LEN: usize = BULK + BUFFER_LEN as usize;
const BULK: usize = 32 << 10;

/// Ends the result of a read that has changed more of its buffer than the file has bytes for.
pub const CHANGES_MORE: &str = ", and has changed past the end of the file";
/// The result of a step that has been left out.
pub const NEEDS_KERNEL: &str = "it needs a kernel";
/// The result of a step that the library is too old for.
pub const LACKS_FUNCTION: &str = "the library lacks the function";

const COMPLETE: u32 = 0x10;
const PATIENCE_SECONDS: u64 = 10;

/// A process that has cuFile and CUDA's driver.
pub trait Process {
    /// Calls a function by its unversioned name, and gives its result and `errno`.
    fn call(&mut self, function: &str, arguments: &[u64]) -> Result<(i64, i32), String>;
    /// Whether its cuFile has a function.
    fn has(&self, function: &str) -> bool;
    /// The address of [`SCRATCH_LEN`] bytes, and the bytes.
    fn scratch(&mut self) -> (u64, &mut [u8]);
    /// Makes a slot's file anew.
    fn create(&mut self, file: u8, bytes: &[u8]) -> Result<(), String>;
    /// What it holds now.
    fn contents(&mut self, file: u8) -> Result<Vec<u8>, String>;
    /// Opens it, and gives the descriptor.
    fn open(&mut self, file: u8, mode: Mode) -> Result<i32, String>;
    /// Closes a descriptor.
    fn close(&mut self, descriptor: i32);
}

struct Performer<'a> {
    process: &'a mut dyn Process,
    /// The descriptor and the handle.
    files: [Option<(i32, u64)>; SLOTS as usize],
    buffers: [u64; SLOTS as usize],
    is_registered: [bool; SLOTS as usize],
    pinned: u64,
    has_kernels: bool,
    stream: u64,
}

type Done<T = String> = Result<T, String>;

fn error(code: i32) -> String {
    file_error(code).map_or_else(
        || format!("error {code}"),
        |(name, _)| format!("error {code} {name}"),
    )
}

fn status(code: i32) -> String {
    if code == 0 { "ok".into() } else { error(code) }
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..4])
}

fn slot(index: u8) -> usize {
    usize::from(index % SLOTS)
}

/// The result of each step. An error is something that keeps the sequence from running.
pub fn perform(process: &mut dyn Process, steps: &[Step], has_kernels: bool) -> Done<Vec<String>> {
    let mut performer = Performer {
        process,
        files: Default::default(),
        buffers: Default::default(),
        is_registered: Default::default(),
        pinned: 0,
        has_kernels,
        stream: 0,
    };
    performer.prepare()?;
    let results = steps
        .iter()
        .map(|step| performer.step(*step))
        .collect::<Done<_>>()?;
    performer.tidy().map(|()| results)
}

impl Performer<'_> {
    fn code(&mut self, function: &str, arguments: &[u64]) -> Done<i32> {
        self.process
            .call(function, arguments)
            .map(|(result, _)| result as i32)
    }

    fn must(&mut self, function: &str, arguments: &[u64]) -> Done<()> {
        match self.code(function, arguments)? {
            0 => Ok(()),
            code => Err(format!("{function} fails with {code}")),
        }
    }

    /// Puts words at the start of the scratch, and gives the address of the first.
    fn put(&mut self, words: &[u64]) -> u64 {
        let (address, bytes) = self.process.scratch();
        bytes
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(words)
            .for_each(|(place, word)| *place = word.to_le_bytes());
        address
    }

    fn word(&mut self, index: usize) -> u64 {
        u64::from_le_bytes(self.process.scratch().1.as_chunks().0[index])
    }

    fn make(&mut self, function: &str, argument: u64) -> Done<u64> {
        let out = self.put(&[0]);
        self.must(function, &[out, argument]).map(|()| self.word(0))
    }

    fn prepare(&mut self) -> Done<()> {
        self.must("cuInit", &[0])?;
        let context = self.make("cuDevicePrimaryCtxRetain", 0)?;
        self.must("cuCtxSetCurrent", &[context])?;
        self.stream = self.make("cuStreamCreate", 1)?;
        for index in 0..SLOTS {
            self.refill_file(index)?;
            self.buffers[slot(index)] = self.make("cuMemAlloc", BUFFER_LEN)?;
        }
        self.pinned = self.make("cuMemAllocHost", BUFFER_LEN)?;
        self.open_driver()
    }

    fn refill_file(&mut self, file: u8) -> Done<()> {
        let mut bytes = vec![0; FILE_LEN as usize];
        contents(u64::from(file) << 20, &mut bytes);
        self.process.create(file, &bytes)
    }

    /// Returns what the buffer now holds.
    fn refill_buffer(&mut self, buffer: u64) -> Done<Vec<u8>> {
        let (address, scratch) = self.process.scratch();
        contents(u64::from(SLOTS) << 20, &mut scratch[BULK..]);
        let bytes = scratch[BULK..].to_vec();
        self.must("cuMemcpy", &[buffer, address + BULK as u64, BUFFER_LEN])?;
        self.must("cuCtxSynchronize", &[])?;
        Ok(bytes)
    }

    /// A digest of a buffer after a read. What the read has asked for beyond the end of the file is told apart.
    fn after_read(&mut self, transfer: &Transfer, buffer: u64, before: &[u8]) -> Done {
        let bulk = self.put(&[]) + BULK as u64;
        self.must("cuMemcpy", &[bulk, buffer, BUFFER_LEN])?;
        let bytes = &mut self.process.scratch().1[BULK..];
        let inside = |offset: i64| {
            (i64::from(transfer.buffer_offset) + offset).clamp(0, BUFFER_LEN as i64) as usize
        };
        let len = i64::from(transfer.len);
        let in_file = (FILE_LEN as i64 - i64::from(transfer.file_offset)).clamp(0, len);
        let beyond = inside(in_file)..inside(len);
        let remark = if bytes[beyond.clone()] == before[beyond.clone()] {
            ""
        } else {
            CHANGES_MORE
        };
        bytes[beyond.clone()].copy_from_slice(&before[beyond]);
        Ok(format!("the buffer is {}{remark}", digest(bytes)))
    }

    fn tidy(&mut self) -> Done<()> {
        for index in 0..SLOTS {
            self.step(Step::DeregisterFile { file: index })?;
            if self.is_registered[slot(index)] {
                self.step(Step::DeregisterBuffer { buffer: index })?;
            }
        }
        // A real driver is slow to open, so it stays open for the next sequence.
        (1..self.code("cuFileUseCount", &[])?)
            .try_for_each(|_| self.must("cuFileDriverClose", &[]))?;
        self.buffers
            .into_iter()
            .try_for_each(|buffer| self.must("cuMemFree", &[buffer]))?;
        self.must("cuMemFreeHost", &[self.pinned])?;
        self.must("cuStreamDestroy", &[self.stream])
    }

    fn step(&mut self, step: Step) -> Done {
        if step.needs_kernel() && !self.has_kernels {
            return Ok(NEEDS_KERNEL.into());
        }
        if let Some(function) = step.recent_function()
            && !self.process.has(function)
        {
            return Ok(LACKS_FUNCTION.into());
        }
        let code = match step {
            Step::OpenDriver => self.code("cuFileDriverOpen", &[])?,
            Step::CloseDriver => {
                (0..SLOTS)
                    .try_for_each(|file| self.step(Step::DeregisterFile { file }).map(drop))?;
                self.code("cuFileDriverClose", &[])?
            }
            Step::Properties => {
                let out = self.put(&[0; 8]);
                let code = self.code("cuFileDriverGetProperties", &[out])?;
                return Ok(format!(
                    "{}; batches of {}",
                    status(code),
                    self.word(6) as u32
                ));
            }
            Step::OddLimit => self.code("cuFileDriverSetMaxDirectIOSize", &[3])?,
            Step::RegisterFile { file, mode } => self.register_file(file, mode)?,
            Step::DeregisterFile { file } => {
                if let Some((descriptor, handle)) = self.files[slot(file)].take() {
                    self.code("cuFileHandleDeregister", &[handle])?;
                    self.process.close(descriptor);
                }
                0
            }
            Step::RegisterBuffer { buffer, len } => {
                let code = self.code(
                    "cuFileBufRegister",
                    &[self.buffers[slot(buffer)], len.into(), 0],
                )?;
                self.is_registered[slot(buffer)] |= code == 0;
                code
            }
            Step::DeregisterBuffer { buffer } => {
                self.is_registered[slot(buffer)] = false;
                self.code("cuFileBufDeregister", &[self.buffers[slot(buffer)]])?
            }
            Step::SetUpBatch { len } => return self.with_batch(len.into(), |_, _| Ok(status(0))),
            Step::Transfer(transfer) => return self.transfer(transfer),
            Step::RegisterManaged => self.register_managed()?,
            Step::DeregisterStream => self.code("cuFileStreamDeregister", &[self.stream])?,
            Step::Parameter { number } => return self.parameter(number.into()),
            Step::Statistics { level } => return self.statistics(level.into()),
        };
        Ok(status(code))
    }

    fn open_driver(&mut self) -> Done<()> {
        if self.code("cuFileUseCount", &[])? == 0 {
            self.must("cuFileDriverOpen", &[])?;
        }
        Ok(())
    }

    fn register_managed(&mut self) -> Done<i32> {
        const ATTACH_GLOBAL: u64 = 1;
        let out = self.put(&[0]);
        self.must("cuMemAllocManaged", &[out, BUFFER_LEN, ATTACH_GLOBAL])?;
        let managed = self.word(0);
        let code = self.code("cuFileBufRegister", &[managed, BUFFER_LEN, 0])?;
        if code == 0 {
            self.must("cuFileBufDeregister", &[managed])?;
        }
        self.must("cuMemFree", &[managed])?;
        Ok(code)
    }

    /// A value that a closed driver were given would last into the next sequence.
    fn parameter(&mut self, number: u64) -> Done {
        self.open_driver()?;
        let mut results = Vec::new();
        for function in ["cuFileGetParameterSizeT", "cuFileGetParameterBool"] {
            let out = self.put(&[0]);
            let code = self.code(function, &[number, out])?;
            results.push(format!("{} {}", status(code), self.word(0)));
        }
        results.push(status(
            self.code("cuFileSetParameterSizeT", &[number % 12, 64])?,
        ));
        Ok(results.join("; "))
    }

    fn statistics(&mut self, level: u64) -> Done {
        /// The counts of reads and writes that succeed and fail, and their bytes.
        const COUNTERS: [usize; 6] = [0, 1, 2, 3, 12, 13];
        self.open_driver()?;
        self.must("cuFileSetStatsLevel", &[level % 4])?;
        self.must("cuFileStatsReset", &[])?;
        self.refill_file(0)?;
        let handle = self.files[0].map_or(0, |(_, handle)| handle);
        for function in ["cuFileRead", "cuFileWrite"] {
            self.code(function, &[handle, self.buffers[0], 1, 0, 0])?;
        }
        let out = self.put(&[0; 16]);
        let code = self.code("cuFileGetStatsL2", &[out])?;
        let counters = COUNTERS.map(|index| self.word(index).to_string());
        self.must("cuFileSetStatsLevel", &[0])?;
        Ok(format!("{}; counts {}", status(code), counters.join(" ")))
    }

    fn register_file(&mut self, file: u8, mode: Mode) -> Done<i32> {
        let known = self.files[slot(file)].map(|(descriptor, _)| descriptor);
        let descriptor = known.map_or_else(|| self.process.open(file % SLOTS, mode), Ok)?;
        let out = self.put(&[0, 1, descriptor as u64, 0]);
        let code = self.code("cuFileHandleRegister", &[out, out + 8])?;
        match (code, known) {
            (0, None) => self.files[slot(file)] = Some((descriptor, self.word(0))),
            (_, None) => self.process.close(descriptor),
            _ => {}
        }
        Ok(code)
    }

    fn with_batch(&mut self, len: u64, work: impl FnOnce(&mut Self, u64) -> Done) -> Done {
        let out = self.put(&[0]);
        let code = self.code("cuFileBatchIOSetUp", &[out, len])?;
        // A library may not have opened its driver for this.
        self.open_driver()?;
        match (code, self.word(0)) {
            (0, batch) => work(self, batch)
                .and_then(|result| self.code("cuFileBatchIODestroy", &[batch]).map(|_| result)),
            (code, _) => Ok(error(code)),
        }
    }

    /// Its result, and a digest of the side that it may have changed.
    fn transfer(&mut self, transfer: Transfer) -> Done {
        let Transfer {
            writes,
            way,
            file,
            buffer,
            len,
            file_offset,
            buffer_offset,
            on_host,
        } = transfer;
        let handle = self.files[slot(file)].map_or(0, |(_, handle)| handle);
        let buffer = if on_host {
            self.pinned
        } else {
            self.buffers[slot(buffer)]
        };
        let call = [
            handle,
            buffer,
            len.into(),
            i64::from(file_offset) as u64,
            i64::from(buffer_offset) as u64,
        ];
        // So that one difference does not make more.
        self.refill_file(file % SLOTS)?;
        let before = self.refill_buffer(buffer)?;
        let function = if writes { "cuFileWrite" } else { "cuFileRead" };
        let result = match way {
            Way::Now => self.count(function, &call)?,
            Way::Vector(parts) => self.in_pieces(function, parts.into(), call)?,
            Way::Stream(flags) => self.on_stream(function, call, flags)?,
            Way::Batch(parts) => self.with_batch(parts.into(), |own, batch| {
                own.in_batch(batch, parts.into(), writes, call)
            })?,
        };
        if writes {
            let file = digest(&self.process.contents(file % SLOTS)?);
            return Ok(format!("{result}; the file is {file}"));
        }
        Ok(format!(
            "{result}; {}",
            self.after_read(&transfer, buffer, &before)?
        ))
    }

    /// Both forms of an error count as one.
    fn count(&mut self, function: &str, arguments: &[u64]) -> Done {
        Ok(match self.process.call(function, arguments)? {
            (-1, errno) => error(errno),
            (code, _) if code < -i64::from(CUFILE_BASE) => error(code.unsigned_abs() as i32),
            (count, _) => format!("{count} bytes"),
        })
    }

    fn in_pieces(&mut self, function: &str, parts: u64, call: [u64; 5]) -> Done {
        let [handle, buffer, len, file_offset, buffer_offset] = call;
        let piece = |part: u64| {
            let start = len * part / parts;
            [
                buffer.wrapping_add(buffer_offset) + start,
                len * (part + 1) / parts - start,
            ]
        };
        let mut pieces = Vec::from_iter((0..parts).map(piece));
        // What a short read leaves out must be at the end of the buffer.
        if file_offset.wrapping_add(len) <= FILE_LEN {
            pieces.reverse();
        }
        let vector = self.put(pieces.as_flattened());
        self.count(
            &format!("{function}v"),
            &[handle, vector, parts, file_offset, 0],
        )
    }

    /// The documentation leaves open when and how a queued transfer reports an error.
    fn on_stream(
        &mut self,
        function: &str,
        [handle, buffer, numbers @ ..]: [u64; 5],
        flags: Option<u8>,
    ) -> Done {
        flags
            .map(|flags| self.must("cuFileStreamRegister", &[self.stream, u64::from(flags & 7)]))
            .transpose()?;
        let at = self.put(&[numbers[0], numbers[1], numbers[2], 0]);
        let code = self.code(
            &format!("{function}Async"),
            &[handle, buffer, at, at + 8, at + 16, at + 24, self.stream],
        )?;
        self.must("cuStreamSynchronize", &[self.stream])?;
        flags
            .map(|_| self.must("cuFileStreamDeregister", &[self.stream]))
            .transpose()?;
        let count = self.word(3) as i64;
        Ok(if code != 0 || count < 0 {
            "fails".into()
        } else {
            format!("{count} bytes")
        })
    }

    fn in_batch(&mut self, batch: u64, parts: u64, writes: bool, call: [u64; 5]) -> Done {
        let [handle, buffer, len, file_offset, buffer_offset] = call;
        let entries = (0..parts).flat_map(|part| {
            let (start, end) = (len * part / parts, len * (part + 1) / parts);
            let (in_file, in_buffer) = (
                file_offset.wrapping_add(start),
                buffer_offset.wrapping_add(start),
            );
            [
                1,
                buffer,
                in_file,
                in_buffer,
                end - start,
                handle,
                writes.into(),
                part,
            ]
        });
        let list = self.put(&Vec::from_iter(entries));
        if self.code("cuFileBatchIOSubmit", &[batch, parts, list, 0])? != 0 {
            return Ok("fails".into());
        }
        let mut events = Vec::new();
        while let left @ 1.. = parts.saturating_sub(events.len() as u64) {
            let at = self.put(&[left, PATIENCE_SECONDS, 0]);
            self.must(
                "cuFileBatchIOGetStatus",
                &[batch, left, at, at + 24, at + 8],
            )?;
            let count = (self.word(0) as u32 as usize).min(left as usize);
            if count == 0 {
                return Ok("never finishes".into());
            }
            events.extend(
                (1..=count).map(|index| [0, 1, 2].map(|field| self.word(3 * index + field))),
            );
        }
        events.sort_unstable();
        let counts = events
            .iter()
            .map(|[_, status, count]| (*status as u32 == COMPLETE).then(|| count.to_string()));
        Ok(counts
            .collect::<Option<Vec<_>>>()
            .map_or("fails".into(), |counts| {
                format!("{} bytes", counts.join("+"))
            }))
    }
}
