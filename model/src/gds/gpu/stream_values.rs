//! `cuStreamWaitValue32` and its kin, by which a stream and the host signal each other.

use super::queue::{Job, Task};
use super::session::{Outcome, Session, Stop};
use crate::cpu::Span;

const CONDITION_MASK: u64 = 3;
const AT_LEAST: u64 = 0;
const EQUAL: u64 = 1;
const AND: u64 = 2;

#[derive(Clone, Copy)]
pub enum StreamValue {
    Wait {
        word: Span,
        value: u64,
        condition: u64,
    },
    Write {
        word: Span,
        value: u64,
    },
}

impl Session<'_> {
    pub fn wait_for_value(&mut self, width: u64) -> Outcome {
        let [_, address, value, flags] = self.take();
        let word = self.stream_word(address, width)?;
        let condition = flags & CONDITION_MASK;
        self.launch_value(StreamValue::Wait {
            word,
            value,
            condition,
        })
    }

    pub fn write_value(&mut self, width: u64) -> Outcome {
        let [_, address, value] = self.take();
        let word = self.stream_word(address, width)?;
        self.launch_value(StreamValue::Write { word, value })
    }

    fn stream_word(&mut self, address: u64, width: u64) -> Outcome<Span> {
        let word = self.span(address, 0, width)?;
        self.require(self.gpu.memory.is_mapped(address), "ordinary host memory")?;
        Ok(word)
    }

    /// The word is there to be shared, so its accesses are no races.
    fn launch_value(&mut self, value: StreamValue) -> Outcome {
        let stream = self.stream(0)?;
        self.launch(stream, Task::new(Job::Value(value), Vec::new()));
        Ok(())
    }

    fn is_satisfied(&mut self, awaited: StreamValue) -> bool {
        let StreamValue::Wait {
            word,
            value,
            condition,
        } = awaited
        else {
            return true;
        };
        let Some(mut bytes) = self.gpu.memory.read(self.host, word) else {
            return true;
        };
        bytes.resize(8, 0);
        // At the top of the word, a difference has its sign.
        let shift = 64 - 8 * word.len;
        let held = u64::from_le_bytes(bytes.as_chunks().0[0]) << shift;
        let value = value << shift;
        match condition {
            AT_LEAST => held.wrapping_sub(value) as i64 >= 0,
            EQUAL => held == value,
            AND => held & value != 0,
            _ => !(held | value) >> shift != 0,
        }
    }

    /// Returns when the work with this serial number can be done.
    pub fn await_value(&mut self, serial: u64, awaited: StreamValue) -> Outcome {
        if self.is_satisfied(awaited) {
            return Ok(());
        }
        // Another stream may be the one to write it, and nothing else makes that one go on.
        let queue = &self.gpu.queue;
        let gates = Vec::from_iter(queue.pending().filter(|work| work.is_gate()));
        let writes = queue.serials(|work| {
            matches!(work.job, Job::Value(StreamValue::Write { .. }))
                && work.serial != serial
                && !gates.iter().any(|gate| work.after.includes(gate))
        });
        self.finish(|work| writes.contains(&work.serial))?;
        if self.is_satisfied(awaited) {
            Ok(())
        } else {
            Err(Stop::Again)
        }
    }

    pub fn do_value(&mut self, operation: StreamValue) -> String {
        match operation {
            StreamValue::Wait { word, .. } => {
                format!("has waited for {}", self.gpu.memory.name(word.address))
            }
            StreamValue::Write { word, value } => {
                let bytes = &value.to_le_bytes()[..word.len as usize];
                self.gpu.memory.write(self.host, word.address, bytes);
                format!("writes {value} to {}", self.gpu.memory.name(word.address))
            }
        }
    }
}
