//! cuFile's driver, and the buffers and streams that are registered with it.

use std::collections::{BTreeMap, BTreeSet};

use super::super::codes::cufile;
use super::super::rules::{INVALID_ARGUMENT, USE_AFTER_DEREGISTER};
use super::batches::{BATCH_LEN_MAX, Batch};
use super::files::Registered;
use super::session::{Outcome, Session};
use super::{Life, memory::Found};
use crate::Fault;

/// 1.20.
const VERSION: u32 = 1200;
const RDMA: u64 = 1;
const STREAM_FLAGS: u64 = 0xf;

/// In KiB.
pub struct Limits {
    pub poll_threshold: u64,
    pub direct_io: u64,
    pub cache: u64,
    pub pinned: u64,
    polls: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            poll_threshold: 4,
            direct_io: 16384,
            cache: 131_072,
            pinned: u64::MAX,
            polls: false,
        }
    }
}

#[derive(Default)]
pub struct Driver {
    life: Life,
    /// Each open needs a close. A first use counts as one.
    users: u64,
    limits: Limits,
    pub files: BTreeMap<u64, Registered>,
    /// Handles that closing the driver has ended.
    pub closed_files: BTreeSet<u64>,
    /// Lengths, by address.
    pub buffers: BTreeMap<u64, u64>,
    pinned_bytes: u64,
    /// Flags, by stream.
    pub streams: BTreeMap<u64, u64>,
    pub batches: BTreeMap<u64, Batch>,
}

impl Driver {
    pub fn forget_buffer(&mut self, address: u64) {
        self.pinned_bytes -= self.buffers.remove(&address).unwrap_or(0);
    }
}

impl Session<'_> {
    /// The first use opens it.
    pub fn open_driver(&mut self) -> Outcome {
        if self.gpu.driver.life == Life::Untouched {
            let at = format!("{}, for cuFile alone", self.blamed);
            let fails = self.strikes(
                Fault::NoDriver,
                &at,
                "CUDA works, and cuFile's driver cannot be opened",
            );
            self.gpu.driver.life = if fails { Life::Failed } else { Life::Started };
            self.gpu.has_been_refused |= fails;
        }
        self.driver_is_open()?;
        self.gpu.driver.users +=
            u64::from(self.gpu.driver.users == 0 || self.blamed == "cuFileDriverOpen");
        Ok(())
    }

    fn driver_is_open(&mut self) -> Outcome {
        if self.gpu.driver.life == Life::Started {
            Ok(())
        } else {
            self.refuse(cufile::NOT_INITIALIZED, "")
        }
    }

    pub fn close_driver(&mut self) -> Outcome {
        self.driver_is_open()?;
        if self.gpu.driver.users > 1 {
            self.gpu.driver.users -= 1;
            return Ok(());
        }
        if self
            .gpu
            .queue
            .pending()
            .any(|work| work.transfer().is_some())
        {
            self.finish_transfers("the driver", |_| true)?;
            return self.refuse(cufile::CLOSING, "");
        }
        let old = std::mem::take(&mut self.gpu.driver);
        (self.gpu.driver.limits, self.gpu.driver.batches) = (old.limits, old.batches);
        self.gpu.driver.closed_files = old.closed_files;
        self.gpu.driver.closed_files.extend(old.files.into_keys());
        Ok(())
    }

    pub fn use_count(&mut self) -> Outcome {
        self.returned.value = self.gpu.driver.users as i64;
        Ok(())
    }

    pub fn cufile_version(&mut self) -> Outcome {
        self.store_int(self.arguments[0], VERSION)
    }

    pub fn driver_properties(&mut self) -> Outcome {
        const MODULE_VERSION: [u32; 2] = [2, 25];
        const NVME: u32 = 1 << 4;
        const ALLOWS_FALLBACK: u32 = 1 << 1;
        const BATCHES_AND_STREAMS: u32 = 1 << 1 | 1 << 2;
        let Limits {
            poll_threshold,
            direct_io,
            cache,
            pinned,
            polls,
        } = self.gpu.driver.limits;
        let (narrow, control) = (
            |kib: u64| kib.try_into().unwrap_or(u32::MAX),
            ALLOWS_FALLBACK | u32::from(polls),
        );
        let rest = [
            NVME,
            control,
            BATCHES_AND_STREAMS,
            narrow(cache),
            1024,
            narrow(pinned),
            BATCH_LEN_MAX as u32,
            5,
        ];
        let record = [
            MODULE_VERSION.map(u32::to_le_bytes).as_flattened(),
            [poll_threshold, direct_io]
                .map(u64::to_le_bytes)
                .as_flattened(),
            rest.map(u32::to_le_bytes).as_flattened(),
        ]
        .concat();
        self.store(self.arguments[0], &record)
    }

    /// An open driver keeps its limits.
    fn change_limits(&mut self, kib: u64, change: impl FnOnce(&mut Limits)) -> Outcome {
        if !kib.is_multiple_of(4) && kib != u64::MAX {
            return self.refuse(
                cufile::UNSUPPORTED_LIMIT,
                "a limit is in KiB, and a multiple of 4",
            );
        }
        if self.gpu.driver.life != Life::Started {
            change(&mut self.gpu.driver.limits);
        }
        Ok(())
    }

    pub fn set_limit(&mut self, which: fn(&mut Limits) -> &mut u64) -> Outcome {
        let [kib] = self.take();
        self.change_limits(kib, |limits| *which(limits) = kib)
    }

    pub fn set_poll_mode(&mut self) -> Outcome {
        let [polls, kib] = self.take();
        self.change_limits(kib, |limits| {
            (limits.polls, limits.poll_threshold) = (polls as u8 != 0, kib)
        })
    }

    pub fn register_buffer(&mut self) -> Outcome {
        let [pointer, len, flags] = self.take();
        self.span(pointer, 0, len)?;
        self.require(len > 0, "a size of zero")?;
        self.require(flags <= RDMA, "unknown flags")?;
        if self.gpu.driver.buffers.contains_key(&pointer) {
            let text = format!(
                "on {}, which is registered already",
                self.gpu.memory.name(pointer)
            );
            return self.misuse(&INVALID_ARGUMENT, "twice", text, cufile::MEMORY_REGISTERED);
        }
        let pinned = self.gpu.driver.pinned_bytes.checked_add(len);
        let Some(pinned) =
            pinned.filter(|bytes| bytes.div_ceil(1024) <= self.gpu.driver.limits.pinned)
        else {
            return self.refuse(cufile::OVER_PIN_LIMIT, "");
        };
        self.may_fail(Fault::RegisterFails, cufile::PINNING_FAILED)?;
        self.gpu.driver.pinned_bytes = pinned;
        self.gpu.driver.buffers.insert(pointer, len);
        Ok(())
    }

    pub fn deregister_buffer(&mut self) -> Outcome {
        let ([pointer], name) = (self.take(), self.gpu.memory.name(self.arguments[0]));
        if self.gpu.driver.buffers.contains_key(&pointer) {
            self.finish_transfers(&name, |transfer| transfer.pointer == pointer)?;
            self.gpu.driver.forget_buffer(pointer);
            return Ok(());
        }
        let code = if pointer == 0 {
            cufile::INVALID_VALUE
        } else {
            cufile::MEMORY_NOT_REGISTERED
        };
        match self.gpu.memory.find(pointer) {
            Found::Freed => self.freed(pointer).or(self.refuse(code, "")),
            _ if self.gpu.has_been_refused => self.refuse(code, ""),
            Found::Null => self.invalid("a null buffer"),
            _ => self.misuse(
                &USE_AFTER_DEREGISTER,
                "buffer",
                format_args!("on {name}, which is not registered"),
                code,
            ),
        }
    }

    pub fn register_stream(&mut self) -> Outcome {
        let (stream, flags) = (self.stream(0)?, self.arguments[1]);
        self.require(flags <= STREAM_FLAGS, "unknown flags")?;
        self.gpu.driver.streams.insert(stream, flags);
        Ok(())
    }

    pub fn deregister_stream(&mut self) -> Outcome {
        let stream = self.stream(0)?;
        match self.gpu.driver.streams.remove(&stream) {
            Some(_) => Ok(()),
            None if self.gpu.has_been_refused => self.refuse(cufile::INVALID_VALUE, ""),
            None => self.misuse(
                &USE_AFTER_DEREGISTER,
                "stream",
                "on a stream that is not registered",
                cufile::INVALID_VALUE,
            ),
        }
    }
}
