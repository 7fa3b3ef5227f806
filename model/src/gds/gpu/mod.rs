//! One process's view of cuFile and of CUDA's runtime and driver, as a state machine.
//!
//! Calls arrive as their C arguments. Work on streams and in batches is done as late as it may be,
//! when the program waits for it, so that a missing wait shows in every run.

mod batches;
mod contexts;
mod copies;
mod driver;
mod files;
mod functions;
pub mod host;
mod memory;
mod objects;
mod pointers;
mod queue;
mod session;
mod storage;
mod streams;
mod transfers;

use std::collections::{BTreeMap, BTreeSet};

pub use functions::{Api, FUNCTIONS, Function};
use host::Host;
pub use memory::ADDRESS_SPACE;
use objects::{Kind, Objects};
use serde::{Deserialize, Serialize};
use session::Session;
pub use storage::FRESH_BYTE;

use super::rules::{HOST_ACCESS, LEAK, PENDING_TRANSFER};
use crate::Rule;
use crate::cpu::Span;

/// The most arguments of any function.
pub const ARGUMENTS_MAX: usize = 7;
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
    /// The bytes of device memory.
    pub memory: u64,
    /// The form of errors that no fault has chosen.
    pub errors: ErrorForm,
}

impl Hardware {
    /// The most device memory.
    pub const MEMORY_MAX: u64 = ADDRESS_SPACE / 4;
}

impl Default for Hardware {
    fn default() -> Self {
        Self {
            memory: 8 << 30,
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
            version: 12060,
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
    /// Pinned memory that begins, or that ends.
    pub remap: Option<(Span, bool)>,
    /// Whether the call has failed, or has moved no byte.
    pub is_fruitless: bool,
    /// Whether it has asked for news, and there is none until another thread acts.
    pub is_early: bool,
}

/// A way in which a program has broken a rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Misuse {
    /// The rule.
    pub rule: &'static Rule,
    /// Tells it from other mistakes under that rule.
    pub cause: String,
    /// What was done.
    pub text: String,
    /// Of a leak: its bytes, or the number of its handles.
    pub size: Option<u64>,
    /// Of a leak of memory: the sizes of its buffers. Another size is most often another call.
    pub buffer_sizes: BTreeSet<u64>,
}

/// Something that a timeline shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// The call, with its result.
    Call(String, String),
    /// A stream or a batch has done some work, with this result.
    Work(String, String, String),
    /// A fault has struck.
    Fault(String),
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

#[derive(Default)]
struct Thread {
    contexts: Vec<u64>,
    last_error: i32,
    own_stream: Option<u64>,
    is_in_host_function: bool,
}

/// The GPU and the libraries, as one process has them.
pub struct Gpu {
    hardware: Hardware,
    life: Life,
    /// Whether a fault has refused the program something, which it may then try to release.
    has_been_refused: bool,
    objects: Objects,
    threads: BTreeMap<u32, Thread>,
    contexts: contexts::Contexts,
    memory: memory::Memory,
    queue: queue::Queue,
    streams: streams::Streams,
    driver: driver::Driver,
    events: Vec<Event>,
}

impl Gpu {
    /// Its buffers will lie in the [`ADDRESS_SPACE`] bytes at `base`, which the process cannot read.
    pub fn new(hardware: Hardware, base: u64) -> Self {
        let (life, has_been_refused, objects, threads, contexts, queue, streams, driver, events) =
            Default::default();
        let memory = memory::Memory::new(base);
        Self {
            hardware,
            life,
            has_been_refused,
            objects,
            threads,
            contexts,
            memory,
            queue,
            streams,
            driver,
            events,
        }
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

    /// `None` means that the call waits for a host function, and is to be made again.
    pub fn call(&mut self, host: &mut dyn Host, request: &Request) -> Option<Returned> {
        Session::new(self, host, request).run()
    }

    /// What has happened since this was last called.
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// What is wrong, if anything, when the process faults at this address.
    pub fn touched(&self, address: u64) -> Option<Misuse> {
        let kind = if self.memory.is_device(address) {
            "device memory"
        } else {
            "memory that is not allocated"
        };
        self.memory.space.contains(address).then(|| Misuse {
            size: None,
            buffer_sizes: BTreeSet::new(),
            rule: &HOST_ACCESS,
            cause: kind.into(),
            text: format!(
                "touches {} from the host, and that is {kind}",
                self.memory.name(address)
            ),
        })
    }

    /// What is wrong if the process ends now.
    pub fn left_over(&self) -> Vec<Misuse> {
        let listed = |rule: &'static Rule, cause: &str, what: &str, names: Vec<String>| {
            if names.is_empty() {
                return None;
            }
            let mut text = format!(
                "exits with {what}: {}",
                names[..names.len().min(8)].join(", ")
            );
            if names.len() > 8 {
                text += &format!(" and {} more", names.len() - 8);
            }
            let size = Some(names.len() as u64).filter(|_| *rule == LEAK);
            Some(Misuse {
                rule,
                cause: format!("exit: {cause}"),
                text,
                size,
                buffer_sizes: BTreeSet::new(),
            })
        };
        let memory = |is_device: bool, cause: &str, what: &str| {
            let own = || {
                self.memory
                    .buffers()
                    .filter(|buffer| buffer.is_device() == is_device)
            };
            let names = own().map(|buffer| format!("{} ({} bytes)", buffer.name, buffer.span.len));
            let mut leak = listed(&LEAK, cause, what, names.collect())?;
            leak.size = Some(own().map(|buffer| buffer.span.len).sum());
            leak.buffer_sizes = own().map(|buffer| buffer.span.len).collect();
            Some(leak)
        };
        let files = self
            .driver
            .files
            .iter()
            .map(|(id, file)| format!("{} ({})", Kind::name(*id), file.opened.name));
        let registered = self
            .driver
            .buffers
            .keys()
            .map(|address| self.memory.name(*address));
        let batches = self.driver.batches.keys().map(|id| Kind::name(*id));
        let pending = self
            .queue
            .pending()
            .filter(|work| work.transfer().is_some())
            .map(queue::Work::title);
        let all = [
            listed(
                &PENDING_TRANSFER,
                "transfer",
                "a transfer that it has not waited for",
                pending.collect(),
            ),
            memory(true, "device memory", "device memory still allocated"),
            memory(
                false,
                "pinned memory",
                "pinned or managed memory still allocated",
            ),
            listed(
                &LEAK,
                "buffer",
                "a buffer still registered",
                registered.collect(),
            ),
            listed(&LEAK, "file", "a file still registered", files.collect()),
            listed(&LEAK, "batch", "a batch still set up", batches.collect()),
        ];
        all.into_iter().flatten().collect()
    }
}
