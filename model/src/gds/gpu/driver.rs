//! cuFile's driver, and the buffers and streams that are registered with it.

use std::collections::{BTreeMap, BTreeSet};

use super::super::codes::cufile;
use super::super::rules::{INVALID_ARGUMENT, USE_AFTER_DEREGISTER};
use super::batches::Batch;
use super::devices::bus_id;
use super::files::Registered;
use super::host::Origin;
use super::memory::{Found, Owner, Residence};
use super::misuse::Place;
use super::parameters::{self, Parameters};
use super::session::{Outcome, Session, Stop};
use super::statistics::Statistics;
use super::{Event, Life};
use crate::Fault;
use crate::cpu::Span;

/// 1.20.
const VERSION: u32 = 1200;
/// That of the kernel module `nvidia-fs`.
pub const MODULE_VERSION: [u32; 2] = [2, 25];
/// `CU_FILE_RDMA_REGISTER` and `CU_FILE_RDMA_RELAXED_ORDERING`.
const BUFFER_FLAGS: u64 = 3;
const STREAM_FLAGS: u64 = 0xf;
/// `CUfileDriverStatusFlags_t`.
const NVME: u64 = 4;
const FILE_SYSTEM_COUNT: u64 = 15;
/// `CUfileP2PFlags_t`.
const PCI_P2PDMA: u32 = 1;
const NVFS: u32 = 2;

#[derive(Clone, Copy)]
pub struct Registration {
    pub len: u64,
    pub made: Origin,
}

/// What cuFile knows of a stream.
#[derive(Clone, Copy)]
pub enum StreamState {
    Registered {
        flags: u64,
        made: Origin,
    },
    /// It has had a transfer, for which it need not be registered.
    Used,
    Deregistered(Origin),
}

#[derive(Clone, Default)]
pub struct Driver {
    life: Life,
    /// Each open needs a close. A first use counts as one.
    users: u64,
    pub parameters: Parameters,
    pub statistics: Statistics,
    /// The file systems for which the program has asked for PCI P2PDMA.
    with_p2pdma: BTreeSet<u64>,
    pub files: BTreeMap<u64, Registered>,
    /// Handles that closing the driver has ended.
    pub closed_files: BTreeSet<u64>,
    /// By address.
    pub buffers: BTreeMap<u64, Registration>,
    pinned_bytes: u64,
    pub streams: BTreeMap<u64, StreamState>,
    pub batches: BTreeMap<u64, Batch>,
}

impl Driver {
    pub fn is_open(&self) -> bool {
        self.life == Life::Started
    }

    /// Ends the registrations that begin in a span.
    pub fn forget_buffers(&mut self, span: Span) {
        while let Some((&address, registration)) =
            self.buffers.range(span.address..span.end()).next()
        {
            self.pinned_bytes -= registration.len;
            self.buffers.remove(&address);
        }
    }
}

impl Session<'_> {
    /// The first use opens it.
    pub fn open_driver(&mut self) -> Outcome {
        if self.gpu.driver.life == Life::Untouched {
            let at = format!("{}, for cuFile alone", self.blame.function);
            if self.strikes(
                Fault::NoDriver,
                &at,
                "CUDA works, and cuFile's driver cannot be opened",
            ) {
                self.gpu.driver.life = Life::Failed;
                self.gpu.has_been_refused = true;
            } else {
                self.configure()?;
                self.gpu.driver.life = Life::Started;
            }
        }
        self.require_open_driver()?;
        if self.gpu.driver.users == 0 || self.blame.function == "cuFileDriverOpen" {
            self.gpu.driver.users += 1;
        }
        Ok(())
    }

    fn configure(&mut self) -> Outcome {
        let configuration = self.host.configuration();
        let Err(why) = configuration.and_then(|all| self.gpu.driver.parameters.apply(all)) else {
            return Ok(());
        };
        let warning =
            format!("cuFile's driver does not open, because its cufile.json is wrong: {why}");
        self.gpu.events.push(Event::Warning(warning));
        self.refuse(cufile::INVALID_PROPERTIES, why)
    }

    pub fn require_open_driver(&mut self) -> Outcome {
        if self.gpu.driver.is_open() {
            Ok(())
        } else {
            self.refuse(cufile::NOT_INITIALIZED, "")
        }
    }

    pub fn close_driver(&mut self) -> Outcome {
        self.require_open_driver()?;
        if self.gpu.driver.users > 1 {
            self.gpu.driver.users -= 1;
            return Ok(());
        }
        let queue = &self.gpu.queue;
        let is_busy = queue
            .pending()
            .any(|work| work.transfer().is_some() && !work.is_abandoned);
        self.finish_transfers("the driver", |_| true)?;
        if is_busy {
            return self.refuse(cufile::CLOSING, "");
        }
        let old = std::mem::take(&mut self.gpu.driver);
        self.gpu.driver.parameters = old.parameters;
        self.gpu.driver.batches = old.batches;
        self.gpu.driver.closed_files = old.closed_files;
        for handle in old.files.into_keys() {
            self.gpu.driver.closed_files.insert(handle);
            self.end(handle);
        }
        Ok(())
    }

    pub fn use_count(&mut self) -> Outcome {
        self.returned.value = self.gpu.driver.users as i64;
        Ok(())
    }

    pub fn cufile_version(&mut self) -> Outcome {
        self.store_int(self.arguments[0], VERSION)
    }

    /// Fills in a `CUfileDrvProps_t`.
    pub fn driver_properties(&mut self) -> Outcome {
        const BATCHES_AND_STREAMS: u32 = 1 << 1 | 1 << 2;
        let own = &self.gpu.driver.parameters;
        let narrow = |size| own.size(size).try_into().unwrap_or(u32::MAX - 3);
        let control = u32::from(own.flag(parameters::POLLS))
            | u32::from(own.flag(parameters::ALLOWS_FALLBACK)) << 1;
        let sizes = [
            own.size(&parameters::POLL_THRESHOLD),
            own.size(&parameters::DIRECT_IO),
        ];
        let rest = [
            1 << NVME,
            control,
            BATCHES_AND_STREAMS,
            narrow(&parameters::CACHE),
            narrow(&parameters::CACHE_PER_BUFFER),
            narrow(&parameters::PINNED),
            narrow(&parameters::BATCH_LEN),
            narrow(&parameters::BATCH_TIMEOUT),
        ];
        let record = [
            MODULE_VERSION.map(u32::to_le_bytes).as_flattened(),
            sizes.map(u64::to_le_bytes).as_flattened(),
            rest.map(u32::to_le_bytes).as_flattened(),
        ]
        .concat();
        self.store(self.arguments[0], &record)
    }

    /// All of a device's memory is within its BAR.
    pub fn bar_size(&mut self) -> Outcome {
        let [_, out] = self.take();
        self.device(0).or(Err(Stop::Fails(cufile::INVALID_VALUE)))?;
        self.store_word(out, self.gpu.hardware.memory >> 10)
    }

    pub fn p2p_flags(&mut self) -> Outcome {
        let [file_system, out] = self.take();
        self.require(file_system < FILE_SYSTEM_COUNT, "an unknown file system")?;
        let mut flags = if file_system == NVME { NVFS } else { 0 };
        if self.gpu.driver.with_p2pdma.contains(&file_system) {
            flags |= PCI_P2PDMA;
        }
        self.store_int(out, flags)
    }

    pub fn set_p2p_flags(&mut self) -> Outcome {
        let [file_system, flags] = self.take();
        self.require(file_system < FILE_SYSTEM_COUNT, "an unknown file system")?;
        match flags as u32 {
            0 => self.gpu.driver.with_p2pdma.remove(&file_system),
            PCI_P2PDMA => self.gpu.driver.with_p2pdma.insert(file_system),
            _ => return self.refuse(cufile::INVALID_VALUE, "x86-64 has only PCI P2PDMA"),
        };
        Ok(())
    }

    pub fn export_topology(&mut self) -> Outcome {
        let path = self.load_text(self.arguments[0])?;
        let entry = |device| {
            format!(
                "  \"gpu{device}\": {{\"bdf\": \"{}\", \"type\": \"GPU\"}}",
                bus_id(device)
            )
        };
        let entries = Vec::from_iter((0..self.gpu.hardware.devices).map(entry));
        if !self
            .host
            .create(&path, &format!("{{\n{}\n}}\n", entries.join(",\n")))
        {
            return self.refuse(cufile::INVALID_VALUE, "the file cannot be written");
        }
        Ok(())
    }

    pub fn register_buffer(&mut self) -> Outcome {
        let [pointer, len, flags] = self.take();
        self.require(len > 0, "a size of zero")?;
        let name = self.gpu.memory.name(pointer);
        if let Some(earlier) = self.gpu.driver.buffers.get(&pointer) {
            let earlier = Place::new(format!("{name} was registered"), earlier.made);
            let text = format!("on {name}, which is registered already");
            self.report_with(&INVALID_ARGUMENT, "twice", text, vec![earlier]);
            return Err(Stop::Fails(cufile::MEMORY_REGISTERED));
        }
        self.span(pointer, 0, len)?;
        self.require(flags <= BUFFER_FLAGS, "unknown flags")?;
        // Programs try this with whatever memory they are given, and then do without.
        if let Some(buffer) = self.gpu.memory.buffer_at(pointer)
            && (buffer.residence == Residence::Managed || matches!(buffer.owner, Owner::Pool(_)))
        {
            self.gpu.has_been_refused = true;
            return self.refuse(
                cufile::MEMORY_TYPE,
                "managed memory and a pool's cannot be registered",
            );
        }
        let pinned = self.gpu.driver.pinned_bytes.saturating_add(len);
        if pinned.div_ceil(1024) > self.gpu.driver.parameters.size(&parameters::PINNED) {
            return self.refuse(cufile::OVER_PIN_LIMIT, "");
        }
        self.may_fail(Fault::RegisterFails, cufile::PINNING_FAILED)?;
        let made = self.origin();
        self.gpu.driver.pinned_bytes = pinned;
        self.gpu
            .driver
            .buffers
            .insert(pointer, Registration { len, made });
        Ok(())
    }

    pub fn deregister_buffer(&mut self) -> Outcome {
        let [pointer] = self.take();
        let name = self.gpu.memory.name(pointer);
        if self.gpu.driver.buffers.contains_key(&pointer) {
            self.finish_transfers(&name, |work| {
                work.transfer().is_some_and(|one| one.pointer == pointer)
            })?;
            // A program can do nothing more about it, so it ends even if the call fails.
            self.gpu.driver.forget_buffers(Span::new(pointer, 1));
            return self.may_fail(Fault::CallFails, cufile::INTERNAL);
        }
        let code = if pointer == 0 {
            cufile::INVALID_VALUE
        } else {
            cufile::MEMORY_NOT_REGISTERED
        };
        match self.gpu.memory.find(pointer) {
            Found::Freed => self.freed(pointer).or(Err(Stop::Fails(code))),
            _ if self.gpu.has_been_refused => Err(Stop::Fails(code)),
            Found::Null => self.invalid("a null buffer"),
            _ => self.misuse(
                &USE_AFTER_DEREGISTER,
                "buffer",
                format_args!("on {name}, which is not registered"),
                code,
            ),
        }
    }

    /// Registering a stream waits for it, and so does deregistering it.
    fn settled_stream(&mut self) -> Outcome<u64> {
        let stream = self.stream(0)?;
        self.wait(&self.gpu.streams.front(stream))?;
        Ok(stream)
    }

    pub fn register_stream(&mut self) -> Outcome {
        let [_, flags] = self.take();
        let stream = self.settled_stream()?;
        self.require(flags <= STREAM_FLAGS, "unknown flags")?;
        if let Some(StreamState::Registered { .. }) = self.gpu.driver.streams.get(&stream) {
            return self.refuse(cufile::INVALID_VALUE, "it is registered already");
        }
        self.may_fail(Fault::CallFails, cufile::PLATFORM_NOT_SUPPORTED)?;
        let made = self.origin();
        self.gpu
            .driver
            .streams
            .insert(stream, StreamState::Registered { flags, made });
        Ok(())
    }

    pub fn deregister_stream(&mut self) -> Outcome {
        let stream = self.settled_stream()?;
        match self.gpu.driver.streams.get(&stream).copied() {
            Some(StreamState::Registered { .. } | StreamState::Used) => {
                let origin = self.origin();
                self.gpu
                    .driver
                    .streams
                    .insert(stream, StreamState::Deregistered(origin));
                Ok(())
            }
            Some(StreamState::Deregistered(origin)) if !self.gpu.has_been_refused => {
                let earlier = Place::new("it was deregistered", origin);
                self.report_with(
                    &USE_AFTER_DEREGISTER,
                    "stream",
                    "on a stream that is not registered",
                    vec![earlier],
                );
                Err(Stop::Fails(cufile::INVALID_VALUE))
            }
            _ => self.refuse(cufile::INVALID_VALUE, "cuFile does not know the stream"),
        }
    }
}
