//! A twin of the backtrace code in Arm's gator driver, defects included.

use super::{Arch, Backtrace, Memory, Sample, slot};
use crate::cpu::Span;

/// How many entries the buffer for `save_stack_trace` has.
const SAVED_TRACE_MAX: u64 = 32;
/// The cookie of an address that is in no file.
pub const NO_COOKIE: u64 = 0;

/// How the driver was compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Build {
    /// For arm64, and not for arm.
    pub is_64_bit: bool,
    /// As a module, and not into the kernel.
    pub is_module: bool,
    /// The second number of a Linux 4 release.
    pub minor: u8,
    /// With `GATOR_KERNEL_STACK_UNWINDING`.
    pub always_unwinds: bool,
}

impl Build {
    const fn new(is_64_bit: bool, is_module: bool, minor: u8, always_unwinds: bool) -> Self {
        Self {
            is_64_bit,
            is_module,
            minor,
            always_unwinds,
        }
    }

    /// Between them they take every conditional branch for Arm. The first two walk user space as all do.
    pub const ALL: [Self; 7] = [
        Self::new(false, true, 4, false),
        Self::new(true, true, 10, false),
        Self::new(false, true, 10, true),
        Self::new(false, false, 9, false),
        Self::new(true, true, 9, false),
        Self::new(true, true, 10, true),
        Self::new(true, false, 10, true),
    ];

    fn wrap(self, value: u64) -> u64 {
        if self.is_64_bit {
            value
        } else {
            value & 0xffff_ffff
        }
    }
}

/// What the timer interrupted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Nothing that left its registers.
    Unknown,
    /// A program of the kernel's own width.
    User,
    /// A 32-bit program under a 64-bit kernel.
    Compat,
    /// The kernel, with the return addresses above its pc.
    Kernel(Vec<u64>),
}

/// One call of the sampler.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interrupt {
    /// A position in [`Build::ALL`].
    pub build: usize,
    /// The user's setting for the depth of a backtrace.
    pub depth: u64,
    /// The module parameter that turns kernel unwinding on.
    pub unwinds_kernel: bool,
    /// Whether the buffer takes another sample.
    pub has_room: bool,
    /// Who was running.
    pub mode: Mode,
    /// Its pc, sp, frame pointer and link register.
    pub registers: [u64; 4],
    /// Where the sampler itself runs, which is where `save_stack_trace` starts.
    pub handler: u64,
    /// The program's file mappings, or the kernel's modules. Cookies count from 1.
    pub files: Vec<Span>,
}

/// What the sampler writes to its buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Record {
    /// A sample starts.
    Header,
    /// An address, its cookie, and whether it is the kernel's.
    Frame(u64, u64, bool),
    /// It ends.
    Footer,
}

impl Interrupt {
    /// The interrupt that takes a sample, if the driver can walk that CPU's stacks.
    pub fn of(sample: &Sample) -> Option<Self> {
        let (build, mode) = match (sample.arch(), sample.compat) {
            (Arch::Arm, false) => (0, Mode::User),
            (Arch::Arm, true) => (1, Mode::Compat),
            (Arch::Aarch64, _) => (1, Mode::User),
            _ => return None,
        };
        let slots = &sample.registers.slots;
        Some(Self {
            build,
            depth: sample.depth_max as u64,
            unwinds_kernel: false,
            has_room: true,
            mode,
            registers: [
                sample.registers.pc,
                slots[slot::SP],
                slots[slot::FP],
                slots[slot::LINK],
            ],
            handler: 0,
            files: Vec::new(),
        })
    }

    /// An address becomes an offset in the file that holds it.
    fn frame(&self, address: u64, looks_up: bool, in_kernel: bool) -> Record {
        let wanted = if in_kernel { address } else { address & !1 };
        match self
            .files
            .iter()
            .position(|file| looks_up && file.contains(wanted))
        {
            Some(index) => Record::Frame(
                (wanted - self.files[index].address) & !1,
                index as u64 + 1,
                in_kernel,
            ),
            None => Record::Frame(address & !1, NO_COOKIE, in_kernel),
        }
    }

    /// Everything that the sampler writes.
    pub fn records(&self, stack: &impl Memory) -> Vec<Record> {
        let (build, pc) = (Build::ALL[self.build], self.registers[0]);
        let frames: Vec<Record> = match &self.mode {
            Mode::Unknown => return Vec::new(),
            _ if !self.has_room => return Vec::new(),
            Mode::Kernel(callers) => {
                let depth = if build.always_unwinds || self.unwinds_kernel {
                    self.depth.max(1)
                } else {
                    1
                };
                let saves_trace = build.is_module && build.is_64_bit && build.minor >= 10;
                let (handler, depth) = if saves_trace {
                    (Some(self.handler), depth.min(SAVED_TRACE_MAX))
                } else {
                    (None, depth)
                };
                let addresses = handler
                    .into_iter()
                    .chain([pc])
                    .chain(callers.iter().copied());
                addresses
                    .take(depth as usize)
                    .map(|address| self.frame(address, build.is_module, true))
                    .collect()
            }
            Mode::User | Mode::Compat => {
                let addresses = [pc].into_iter().chain(self.walk(build, stack));
                addresses
                    .map(|address| self.frame(address, true, false))
                    .collect()
            }
        };
        [&[Record::Header], &frames[..], &[Record::Footer]].concat()
    }

    fn walk(&self, build: Build, stack: &impl Memory) -> Vec<u64> {
        let [_, sp, fp, link] = self.registers;
        let kernel_word = if build.is_64_bit { 8 } else { 4 };
        let word = if self.mode == Mode::Compat {
            4
        } else {
            kernel_word
        };
        // gcc points a 32-bit frame pointer at the second word of its record.
        let record_at = |fp: u64| build.wrap(fp.wrapping_sub(if word == 4 { 4 } else { 0 }));
        let mut callers = Vec::from_iter((self.depth > 0).then_some(link));
        let mut record = record_at(fp);
        if fp == 0 || fp < sp || !record.is_multiple_of(4) {
            return callers;
        }
        for _ in 0..self.depth {
            // Three of the kernel's words are copied, even where the program's are narrower.
            let read = |index: u64, len: u64| stack.number(record.checked_add(index * len)?, len);
            let words = read(2, kernel_word)
                .and_then(|_| Some([read(0, word)?, read(1, word)?, read(2, word)?]));
            let Some([first, second, third]) = words.filter(|_| record != 0) else {
                break;
            };
            let leads_up =
                |fp: u64| fp != 0 && record_at(fp).is_multiple_of(4) && record_at(fp) > record;
            let (fp, caller) = if leads_up(second) {
                (second, third)
            } else {
                (first, second)
            };
            callers.push(caller);
            if !leads_up(fp) {
                break;
            }
            record = record_at(fp);
        }
        callers
    }
}

/// The callers in a sample's records.
pub fn backtrace(sample: &Sample) -> Option<Backtrace> {
    backtrace_from(sample, sample.registers.slots[slot::FP])
}

/// The same, had the frame pointer been this one.
pub fn backtrace_from(sample: &Sample, frame_pointer: u64) -> Option<Backtrace> {
    let mut interrupt = Interrupt::of(sample)?;
    interrupt.registers[2] = frame_pointer;
    let records = interrupt.records(&sample.stack);
    let frames = records.into_iter().filter_map(|record| {
        if let Record::Frame(address, ..) = record {
            Some(address)
        } else {
            None
        }
    });
    Some(Backtrace::new(frames.skip(1)))
}
