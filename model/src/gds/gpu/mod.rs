//! One process's view of cuFile and of CUDA's runtime and driver, as a state machine.
//!
//! Calls arrive as their C arguments. Work on streams and in batches is done as late as it may be,
//! when the program waits for it, so that a missing wait shows in every run.

mod allocations;
mod batches;
mod contexts;
mod copies;
mod devices;
mod driver;
mod entry;
mod error_texts;
mod files;
mod functions;
pub mod host;
mod host_accesses;
mod leaks;
mod memory;
mod misuse;
mod objects;
mod parameters;
mod pointers;
mod pools;
mod queue;
mod region;
mod session;
mod statistics;
mod storage;
mod stream_values;
mod streams;
mod transfers;
mod virtual_memory;

use std::collections::BTreeMap;

pub use devices::DRIVER_VERSION;
pub use driver::MODULE_VERSION;
pub use functions::{Api, Function};
use host::{FileId, Host, Origin};
pub use host_accesses::{Guard, Protection};
pub use memory::ADDRESS_SPACE;
pub use misuse::{Misuse, Place};
use objects::Objects;
pub use queue::FileAccess;
use serde::{Deserialize, Serialize};
use session::Session;
pub use storage::FRESH_BYTE;
pub use transfers::half_of;

use crate::cpu::Span;

/// The most arguments of any function.
pub const ARGUMENTS_MAX: usize = 9;
/// The bytes that a caller keeps for the names and the descriptions of errors.
pub const TEXTS_LEN: u64 = 4096;

/// How `cuFileRead` and `cuFileWrite` report one of cuFile's own errors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ErrorForm {
    /// As the negated code, which is what the documentation says.
    #[default]
    Negated,
    /// As -1 with the code in `errno`, which is what some releases do.
    Errno,
}

/// The simulated hardware.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hardware {
    /// The bytes of each device's memory.
    pub memory: u64,
    /// How many there are.
    #[serde(default = "one_device", skip_serializing_if = "is_one_device")]
    pub devices: u32,
    /// The form of errors that no fault has chosen.
    pub errors: ErrorForm,
}

fn one_device() -> u32 {
    1
}

fn is_one_device(devices: &u32) -> bool {
    *devices == one_device()
}

impl Hardware {
    /// As many as cuFile's statistics have room for.
    pub const DEVICES_MAX: u32 = 16;
    /// The most device memory.
    pub const MEMORY_MAX: u64 = ADDRESS_SPACE / 4;
}

impl Default for Hardware {
    fn default() -> Self {
        Self {
            memory: 8 << 30,
            devices: one_device(),
            errors: ErrorForm::Negated,
        }
    }
}

/// One call.
pub struct Request {
    /// What is called.
    pub function: &'static Function,
    /// Each in a whole word. The upper half of an `int` may hold anything.
    pub arguments: [u64; ARGUMENTS_MAX],
    /// Tells the caller from the process's other threads.
    pub thread: u32,
    /// Whether the null stream means the thread's own.
    pub per_thread_stream: bool,
    /// Whether the thread is in `exit`, which follows `main`.
    pub is_after_main: bool,
    /// The CUDA release that the caller's library stands in for.
    pub version: u32,
    /// The address of [`TEXTS_LEN`] bytes that last.
    pub texts: u64,
}

impl Request {
    /// A call by a process's only thread.
    pub fn new(function: &'static Function, given: &[u64]) -> Self {
        let arguments = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
        Self {
            function,
            arguments,
            thread: 0,
            per_thread_stream: false,
            is_after_main: false,
            version: DRIVER_VERSION,
            texts: 0,
        }
    }
}

/// What a call that is over gives its caller.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Returned {
    /// What the C function returns.
    pub value: i64,
    /// What it leaves in `errno`.
    pub errno: Option<i32>,
    /// The number of a host function that has been queued, for which the caller is to start a thread.
    pub host_function: Option<u64>,
    /// Whether the call has failed, or has moved no byte.
    pub is_fruitless: bool,
    /// Whether it has asked for news, and there is none until another thread acts.
    pub is_early: bool,
}

/// Pinned or managed memory begins or ends, which the process itself can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Remap {
    Map(Span),
    Unmap(Span),
}

/// Something that has happened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// The call, with its result.
    Call(String, String),
    /// A stream or a batch has done some work, with this result.
    Work(String, String, String),
    /// A fault has struck this call, or work that the first of these has queued and the second waits for.
    Fault(String, Vec<Origin>),
    /// The file with this path has been given to cuFile, which may yet refuse it.
    FileOffered(FileId, String),
    /// A transfer has changed this file.
    FileWritten(FileId),
    /// A call has failed for a reason that its code does not tell.
    Warning(String),
    /// A rule has been broken.
    Misuse(Misuse),
    /// Something that the model cannot do has failed.
    Unsupported(String),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Life {
    #[default]
    Untouched,
    Started,
    Failed,
    /// A parent had started it.
    Inherited,
}

#[derive(Clone, Default)]
struct Thread {
    contexts: Vec<u64>,
    last_error: i32,
    is_in_host_function: bool,
}

/// The GPUs and the libraries, as one process has them.
#[derive(Clone)]
pub struct Gpu {
    hardware: Hardware,
    life: Life,
    /// Whether a fault has refused the program something, which it may then try to release.
    has_been_refused: bool,
    has_registered_file: bool,
    objects: Objects,
    threads: BTreeMap<u32, Thread>,
    contexts: contexts::Contexts,
    memory: memory::Memory,
    queue: queue::Queue,
    streams: streams::Streams,
    driver: driver::Driver,
    pools: pools::Pools,
    events: Vec<Event>,
    remaps: Vec<Remap>,
    page_len: u64,
}

impl Gpu {
    /// Its buffers will lie in the [`ADDRESS_SPACE`] bytes at `base`, which the process cannot read.
    pub fn new(hardware: Hardware, base: u64) -> Self {
        Self {
            hardware,
            life: Life::Untouched,
            has_been_refused: false,
            has_registered_file: false,
            objects: Objects::default(),
            threads: BTreeMap::new(),
            contexts: contexts::Contexts::default(),
            memory: memory::Memory::new(base),
            queue: queue::Queue::default(),
            streams: streams::Streams::default(),
            driver: driver::Driver::default(),
            pools: pools::Pools::default(),
            events: Vec::new(),
            remaps: Vec::new(),
            page_len: 4096,
        }
    }

    /// For a host whose pages are larger than 4 KiB, up to 64 KiB.
    pub fn with_page_len(mut self, bytes: u64) -> Self {
        self.page_len = bytes;
        self
    }

    /// Gives new buffers their storage at once, so that the first transfer is as fast as the rest.
    pub fn eager(mut self) -> Self {
        self.memory.is_eager = true;
        self
    }

    /// Makes it unsupported to have more than this much device memory, for a host that has no more.
    pub fn with_capacity(mut self, bytes: u64) -> Self {
        self.memory.capacity = bytes;
        self
    }

    /// Whether an allocation has failed only because of [`Self::with_capacity`].
    pub fn has_exceeded_capacity(&self) -> bool {
        self.memory.has_exceeded_capacity
    }

    /// What a child has after a fork.
    pub fn forked(&self) -> Self {
        let life = if self.life == Life::Started {
            Life::Inherited
        } else {
            self.life
        };
        Self {
            life,
            memory: self.memory.emptied(),
            ..Self::new(self.hardware, 0)
        }
    }

    /// `None` means that the call waits for another thread, and is to be made again.
    pub fn call(&mut self, host: &mut dyn Host, request: &Request) -> Option<Returned> {
        Session::new(self, host, request).run()
    }

    /// What has happened since this was last called.
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// What the host must map or unmap before the process goes on, in order.
    pub fn take_remaps(&mut self) -> Vec<Remap> {
        std::mem::take(&mut self.remaps)
    }

    /// Whether cuFile has ever accepted a file.
    pub fn has_registered_file(&self) -> bool {
        self.has_registered_file
    }

    /// Whether the process has been refused something, and so has a reason to fall back.
    pub fn has_been_refused(&self) -> bool {
        self.has_been_refused
    }

    /// Whether an address is in live memory that both the host and a device can reach.
    pub fn is_shared(&self, address: u64) -> bool {
        self.memory.locked_at(address).is_some()
            || self
                .memory
                .buffer_at(address)
                .is_some_and(|buffer| !buffer.is_device())
    }
}
