//! cuFile's counters. Nothing takes time in the model, so latencies and rates are zero.

use std::collections::BTreeMap;

use super::super::codes::cufile;
use super::devices::uuid;
use super::parameters::STATISTICS_LEVEL;
use super::session::{Outcome, Session};
use super::transfers::Direction;

// The indices of words in `CUfileStatsLevel3_t`, which begins with the records of the lower levels.
const LEVEL_LENS: [usize; 3] = [78, 142, 639];
const SIZE_HISTOGRAMS: [usize; 2] = [78, 110];
const DEVICE_COUNT: usize = 142;
const FIRST_DEVICE: usize = 143;
const DEVICE_LEN: usize = 31;
const HISTOGRAM_LEN: u32 = 32;

/// The count of a function's successes, which that of its failures follows.
const CALLS: [(&str, usize); 13] = [
    ("cuFileRead", 0),
    ("cuFileWrite", 2),
    ("cuFileHandleRegister", 4),
    ("cuFileHandleDeregister", 6),
    ("cuFileBufRegister", 8),
    ("cuFileBufDeregister", 10),
    ("cuFileBatchIOSubmit", 22),
    ("cuFileBatchIOGetStatus", 24),
    ("cuFileBatchIOSetUp", 26),
    ("cuFileBatchIOCancel", 28),
    ("cuFileBatchIODestroy", 30),
    ("cuFileReadv", 64),
    ("cuFileWritev", 66),
];

// Each of these has one for reads and one for writes.
const BYTES: [usize; 2] = [12, 13];
const BATCH_BYTES: [usize; 2] = [52, 53];
const VECTOR_BYTES: [usize; 2] = [68, 69];
// Within a device's record.
const DEVICE_BYTES: [usize; 2] = [2, 15];
const DEVICE_TRANSFERS: [usize; 2] = [6, 19];
const DEVICE_DIRECT_TRANSFERS: [usize; 2] = [8, 21];

/// The words that are not zero.
#[derive(Clone, Default)]
pub struct Statistics(BTreeMap<usize, u64>);

impl Session<'_> {
    fn statistics_level(&self) -> u64 {
        self.gpu.driver.parameters.size(&STATISTICS_LEVEL)
    }

    fn count(&mut self, index: usize, amount: u64) {
        if self.statistics_level() > 0 && self.gpu.driver.is_open() {
            *self.gpu.driver.statistics.0.entry(index).or_default() += amount;
        }
    }

    pub fn count_call(&mut self, has_succeeded: bool) {
        let name = self.request.function.name;
        if let Some((_, index)) = CALLS.iter().find(|(counted, _)| *counted == name) {
            self.count(index + usize::from(!has_succeeded), 1);
        }
    }

    pub fn count_transfer(&mut self, direction: Direction, address: u64, len: u64) {
        let way = direction as usize;
        let bytes = match self.blame.function {
            "cuFileBatchIOSubmit" => BATCH_BYTES,
            "cuFileReadv" | "cuFileWritev" => VECTOR_BYTES,
            _ => BYTES,
        };
        self.count(bytes[way], len);
        // Under 4 KiB, under 8 KiB, under 16 KiB and so on.
        let bucket = (u64::BITS - (len >> 12).leading_zeros()).min(HISTOGRAM_LEN - 1);
        self.count(SIZE_HISTOGRAMS[way] + bucket as usize, 1);
        if let Some(device) = self.device_with(address) {
            let record = FIRST_DEVICE + DEVICE_LEN * device as usize;
            self.count(record + DEVICE_BYTES[way], len);
            self.count(record + DEVICE_TRANSFERS[way], 1);
            self.count(record + DEVICE_DIRECT_TRANSFERS[way], 1);
        }
    }

    pub fn set_statistics_level(&mut self) -> Outcome {
        let [level] = self.take();
        self.require(
            level <= LEVEL_LENS.len() as u64,
            "a level that is not from 0 to 3",
        )?;
        self.gpu.driver.parameters.set_statistics_level(level);
        Ok(())
    }

    pub fn store_statistics_level(&mut self) -> Outcome {
        self.store_int(self.arguments[0], self.statistics_level() as u32)
    }

    /// A level above zero has started them already.
    pub fn start_statistics(&mut self) -> Outcome {
        self.require_open_driver()?;
        if self.statistics_level() == 0 {
            return self.refuse(cufile::INTERNAL, "the level is 0");
        }
        Ok(())
    }

    pub fn stop_statistics(&mut self) -> Outcome {
        self.require_open_driver()?;
        self.gpu.driver.parameters.set_statistics_level(0);
        Ok(())
    }

    pub fn reset_statistics(&mut self) -> Outcome {
        self.require_open_driver()?;
        self.gpu.driver.statistics = Statistics::default();
        Ok(())
    }

    pub fn store_statistics(&mut self, level: usize) -> Outcome {
        self.require_open_driver()?;
        if self.statistics_level() < level as u64 {
            return self.refuse(cufile::INVALID_VALUE, "this level is not enabled");
        }
        let mut words = vec![0; LEVEL_LENS[2]];
        for (index, count) in &self.gpu.driver.statistics.0 {
            words[*index] = *count;
        }
        words[DEVICE_COUNT] = self.gpu.hardware.devices.into();
        for device in 0..self.gpu.hardware.devices {
            let record = &mut words[FIRST_DEVICE + DEVICE_LEN * device as usize..];
            for (word, bytes) in record.iter_mut().zip(uuid(device).as_chunks().0) {
                *word = u64::from_le_bytes(*bytes);
            }
        }
        self.store_words(self.arguments[0], &words[..LEVEL_LENS[level - 1]])
    }
}
