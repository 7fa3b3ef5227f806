//! cuFile's parameters. What a program has set comes before `cufile.json`, and that before the defaults.
//!
//! The defaults and the ranges are those that cuFile 1.20.1 reports.

use std::collections::BTreeMap;

use super::super::codes::cufile;
use super::host::{Configuration, Setting};
use super::session::{Outcome, Session};

/// In KiB.
const UNLIMITED: u64 = u64::MAX / 1024 - 3;

pub struct Size {
    key: &'static str,
    default: u64,
    least: u64,
    most: u64,
}

const fn size(key: &'static str, default: u64, least: u64, most: u64) -> Size {
    Size {
        key,
        default,
        least,
        most,
    }
}

pub const STATISTICS_LEVEL: Size = size("profile.cufile_stats", 0, 0, 3);
pub const DIRECT_IO: Size = size("properties.max_direct_io_size_kb", 16384, 64, 16384);
pub const CACHE: Size = size("properties.max_device_cache_size_kb", 131_072, 0, UNLIMITED);
pub const CACHE_PER_BUFFER: Size = size("properties.per_buffer_cache_size_kb", 1024, 64, 16384);
pub const PINNED: Size = size(
    "properties.max_device_pinned_mem_size_kb",
    UNLIMITED,
    0,
    UNLIMITED,
);
pub const BATCH_LEN: Size = size("properties.io_batchsize", 128, 1, 256);
pub const POLL_THRESHOLD: Size = size("properties.poll_mode_max_size_kb", 4, 4, UNLIMITED);
pub const BATCH_TIMEOUT: Size = size("properties.max_batch_io_timeout_msecs", 5, 1, 1000);

/// In the order of `CUFileSizeTConfigParameter_t`.
const SIZES: [Size; 12] = [
    STATISTICS_LEVEL,
    size("execution.max_io_queue_depth", 128, 1, 256),
    size("execution.max_io_threads", 8, 0, 128),
    size(
        "execution.min_io_threshold_size_kb",
        1024,
        4,
        u32::MAX as u64,
    ),
    size("execution.max_request_parallelism", 4, 0, 8),
    DIRECT_IO,
    CACHE,
    CACHE_PER_BUFFER,
    PINNED,
    BATCH_LEN,
    POLL_THRESHOLD,
    BATCH_TIMEOUT,
];

/// A key and its default.
type Flag = (&'static str, bool);

pub const POLLS: Flag = ("properties.use_poll_mode", false);
pub const ALLOWS_FALLBACK: Flag = ("properties.allow_compat_mode", true);
const NVTX: Flag = ("profile.nvtx", false);

/// In the order of `CUFileBoolConfigParameter_t`.
const FLAGS: [Flag; 14] = [
    POLLS,
    ALLOWS_FALLBACK,
    ("properties.force_compat_mode", false),
    ("miscellaneous.api_check_aggressive", false),
    ("execution.parallel_io", true),
    NVTX,
    ("properties.allow_system_memory", true),
    ("properties.use_pci_p2pdma", false),
    ("properties.prefer_iouring", false),
    ("properties.force_odirect_mode", false),
    ("miscellaneous.skip_topology_detection", false),
    ("miscellaneous.stream_memops_bypass", false),
    ("properties.vanilla_posix_io_mode", false),
    ("properties.gds_fallback_io", false),
];

/// In the order of `CUFileStringConfigParameter_t`.
const TEXTS: [(&str, &str); 4] = [
    ("logging.level", "WARN"),
    ("logging.path", ""),
    ("logging.dir", ""),
    ("properties.rdma_transport_type", "DC_V1"),
];

/// The keys and the defaults of a pool's sizes and of its counts.
pub type Slabs = [(&'static str, &'static [u64]); 2];

pub const POSIX_SLABS: Slabs = [
    ("properties.posix_pool_slab_size_kb", &[4, 1024, 16384]),
    ("properties.posix_pool_slab_count", &[128, 64, 64]),
];
pub const BOUNCE_SLABS: Slabs = [
    ("properties.gpu_bounce_buffer_slab_config.slab_size_kb", &[]),
    ("properties.gpu_bounce_buffer_slab_config.slab_count", &[]),
];
const SLABS_MAX: u64 = 1024;

#[derive(Clone, Default)]
pub struct Parameters {
    staged: BTreeMap<&'static str, Setting>,
    /// From the last opening of the driver.
    applied: Configuration,
}

impl Size {
    fn admits(&self, value: u64) -> bool {
        (self.least..=self.most).contains(&value)
    }
}

/// What is wrong with a value in `cufile.json`, if anything. A key that is not known may hold any.
fn objection(key: &str, setting: &Setting) -> Option<String> {
    if let Some(size) = SIZES.iter().find(|size| size.key == key)
        && !matches!(setting, Setting::Number(value) if size.admits(*value))
    {
        return Some(format!(
            "{key} must be a number from {} to {}",
            size.least, size.most
        ));
    }
    if FLAGS.iter().any(|flag| flag.0 == key) && !matches!(setting, Setting::Flag(_)) {
        return Some(format!("{key} must be true or false"));
    }
    None
}

impl Parameters {
    fn get(&self, key: &str) -> Option<&Setting> {
        self.staged.get(key).or(self.applied.get(key))
    }

    pub fn size(&self, size: &Size) -> u64 {
        match self.get(size.key) {
            Some(Setting::Number(value)) => *value,
            _ => size.default,
        }
    }

    pub fn flag(&self, (key, default): Flag) -> bool {
        match self.get(key) {
            Some(Setting::Flag(value)) => *value,
            _ => default,
        }
    }

    /// For a driver that is being opened. A staged value that is out of range is dropped.
    pub fn apply(&mut self, configuration: Configuration) -> Result<(), String> {
        if let Some(objection) = configuration
            .iter()
            .find_map(|(key, value)| objection(key, value))
        {
            return Err(objection);
        }
        self.applied = configuration;
        for (key, setting) in std::mem::take(&mut self.staged) {
            if objection(key, &setting).is_none() {
                self.applied.insert(key.into(), setting);
            }
        }
        Ok(())
    }

    /// It takes effect at once, whether or not the driver is open.
    pub fn set_statistics_level(&mut self, level: u64) {
        self.staged
            .insert(STATISTICS_LEVEL.key, Setting::Number(level));
    }
}

impl Session<'_> {
    /// The row that the first argument names.
    fn parameter<T>(&mut self, table: &'static [T]) -> Outcome<&'static T> {
        match table.get(self.arguments[0] as usize) {
            Some(row) => Ok(row),
            // A program may ask for one that only a later release has.
            None => self.refuse(cufile::INVALID_VALUE, "there is no such parameter"),
        }
    }

    fn stage(&mut self, key: &'static str, setting: Setting) -> Outcome {
        if self.gpu.driver.is_open() {
            return self.refuse(cufile::ALREADY_OPEN, "");
        }
        self.gpu.driver.parameters.staged.insert(key, setting);
        Ok(())
    }

    pub fn size_parameter(&mut self) -> Outcome {
        let size = self.parameter(&SIZES)?;
        self.store_word(self.arguments[1], self.gpu.driver.parameters.size(size))
    }

    pub fn parameter_range(&mut self) -> Outcome {
        let [_, least, most] = self.take();
        let size = self.parameter(&SIZES)?;
        self.store_word(least, size.least)?;
        self.store_word(most, size.most)
    }

    pub fn set_size_parameter(&mut self) -> Outcome {
        let size = self.parameter(&SIZES)?;
        self.stage(size.key, Setting::Number(self.arguments[1]))
    }

    pub fn flag_parameter(&mut self) -> Outcome {
        let flag = *self.parameter(&FLAGS)?;
        if flag == NVTX {
            return self.refuse(cufile::INVALID_VALUE, "it is deprecated");
        }
        self.store(
            self.arguments[1],
            &[self.gpu.driver.parameters.flag(flag).into()],
        )
    }

    pub fn set_flag_parameter(&mut self) -> Outcome {
        let (key, _) = self.parameter(&FLAGS)?;
        self.stage(key, Setting::Flag(self.arguments[1] as u8 != 0))
    }

    pub fn text_parameter(&mut self) -> Outcome {
        let [_, out, room] = self.take();
        let (key, default) = self.parameter(&TEXTS)?;
        let text = match self.gpu.driver.parameters.get(key) {
            Some(Setting::Text(text)) => text,
            _ => *default,
        };
        let bytes = [text.as_bytes(), &[0]].concat();
        if bytes.len() as i64 > i64::from(room as i32) {
            return self.refuse(cufile::INVALID_VALUE, "there is no room for the text");
        }
        self.store(out, &bytes)
    }

    pub fn set_text_parameter(&mut self) -> Outcome {
        let (key, _) = self.parameter(&TEXTS)?;
        let text = self.load_text(self.arguments[1])?;
        self.stage(key, Setting::Text(String::from_utf8_lossy(&text).into()))
    }

    pub fn slabs(&mut self, slabs: Slabs) -> Outcome {
        let [sizes, counts, len] = self.take();
        for (out, (key, default)) in [sizes, counts].into_iter().zip(slabs) {
            let values = match self.gpu.driver.parameters.get(key) {
                Some(Setting::Numbers(values)) => values.clone(),
                _ => default.to_vec(),
            };
            if len == 0 || len != values.len() as u64 {
                return self.refuse(cufile::INVALID_VALUE, format!("there are {}", values.len()));
            }
            self.store_words(out, &values)?;
        }
        Ok(())
    }

    pub fn set_slabs(&mut self, [(size_key, _), (count_key, _)]: Slabs) -> Outcome {
        let [sizes, counts, len] = self.take();
        self.require((1..=SLABS_MAX).contains(&len), "no slabs, or too many")?;
        let mut load = |array| {
            (0..len)
                .map(|index| self.load_element(array, index))
                .collect()
        };
        let sizes: Outcome<Vec<u64>> = load(sizes);
        let counts: Outcome<Vec<u64>> = load(counts);
        let sizes = sizes?;
        let is_fit = sizes.is_sorted() && sizes.iter().all(|kib| kib.is_multiple_of(4));
        self.require(is_fit, "sizes that are out of order, or no multiples of 4")?;
        self.stage(size_key, Setting::Numbers(sizes))?;
        self.stage(count_key, Setting::Numbers(counts?))
    }

    /// For the older calls, which an open driver lets pass without effect.
    pub fn set_limit(&mut self, size: &Size, kib: u64, refusal: i32) -> Outcome {
        let kib = kib.min(UNLIMITED);
        if !kib.is_multiple_of(4) || !size.admits(kib) {
            let why = format!(
                "a limit is in KiB, a multiple of 4, and from {} to {}",
                size.least, size.most
            );
            return self.refuse(refusal, why);
        }
        if self.gpu.driver.is_open() {
            return Ok(());
        }
        self.stage(size.key, Setting::Number(kib))
    }

    pub fn set_poll_mode(&mut self) -> Outcome {
        let [polls, kib] = self.take();
        self.set_limit(&POLL_THRESHOLD, kib, cufile::INVALID_VALUE)?;
        if self.gpu.driver.is_open() {
            return Ok(());
        }
        self.stage(POLLS.0, Setting::Flag(polls as u8 != 0))
    }
}
