//! Batches of transfers.

use std::collections::VecDeque;

use super::super::codes::cufile;
use super::super::rules::OVERSIZED_BATCH;
use super::objects::Kind;
use super::parameters::BATCH_LEN;
use super::queue::{Clock, Job, Task};
use super::session::{Outcome, Session, Stop};
use super::transfers::{Direction, Transfer, queued_result};
use crate::Fault;

const ENTRY_LEN: u64 = 64;
const BATCH_MODE: u32 = 1;

const CANCELED: u64 = 0x08;
const COMPLETE: u64 = 0x10;
const FAILED: u64 = 0x40;

#[derive(Clone)]
pub struct Batch {
    capacity: u64,
    /// Events that have not been fetched: cookie, status and result.
    finished: VecDeque<[u64; 3]>,
}

/// Setting up and submitting have this one code for whatever is wrong.
fn internal<T>(outcome: Outcome<T>) -> Outcome<T> {
    outcome.or(Err(Stop::Fails(cufile::INTERNAL)))
}

impl Session<'_> {
    pub fn set_up_batch(&mut self) -> Outcome {
        let [out, capacity] = self.take();
        let limit = self.gpu.driver.parameters.size(&BATCH_LEN);
        if capacity > limit {
            let text = format!("for {capacity} entries, and the limit is {limit}");
            return self.misuse(&OVERSIZED_BATCH, "over the limit", text, cufile::INTERNAL);
        }
        internal(self.require(capacity > 0, "no entries"))?;
        self.may_fail(Fault::NoMemory, cufile::INTERNAL)?;
        let handle = internal(self.hand_out(Kind::Batch, out))?;
        let batch = Batch {
            capacity,
            finished: VecDeque::new(),
        };
        self.gpu.driver.batches.insert(handle, batch);
        Ok(())
    }

    /// The batch of the first argument.
    fn batch(&mut self, code: i32) -> Outcome<&mut Batch> {
        let [handle] = self.take();
        if !self.gpu.driver.batches.contains_key(&handle) {
            return self.dead(Kind::Batch, handle, code);
        }
        Ok(self
            .gpu
            .driver
            .batches
            .get_mut(&handle)
            .expect("it has just been looked up"))
    }

    /// The serial numbers of its entries.
    fn pending_entries(&self) -> Vec<u64> {
        self.gpu
            .queue
            .serials(|work| work.lane == self.arguments[0])
    }

    fn require_room_in_batch(&mut self, count: u64) -> Outcome {
        let pending = self.pending_entries().len();
        let batch = self.batch(cufile::INTERNAL)?;
        let capacity = batch.capacity;
        let held = (pending + batch.finished.len()) as u64;
        if count + held <= capacity {
            return Ok(());
        }
        let mut beside = String::new();
        let mut code = cufile::INTERNAL;
        if count <= capacity {
            beside = format!(" beside {held} whose events have not been fetched");
            code = cufile::BATCH_FULL;
        }
        let name = Kind::name(self.arguments[0]);
        let text = format!("with {count} entries{beside}, and {name} has room for {capacity}");
        self.misuse(&OVERSIZED_BATCH, "over its size", text, code)
    }

    /// One bad entry refuses them all.
    pub fn submit_batch(&mut self) -> Outcome {
        let [handle, count, list, flags] = self.take();
        self.require_room_in_batch(count)?;
        internal(self.require(count > 0 && flags == 0, "no entries, or with flags"))?;
        let mut tasks = Vec::new();
        for place in 0..count {
            tasks.push(internal(
                self.entry(list.wrapping_add(place * ENTRY_LEN), place),
            )?);
        }
        self.may_fail(Fault::CallFails, cufile::INTERNAL)?;
        for task in tasks {
            self.enqueue(handle, None, Clock::default(), task);
        }
        Ok(())
    }

    fn entry(&mut self, address: u64, place: u64) -> Outcome<Task> {
        let [
            mode,
            pointer,
            file_offset,
            buffer_offset,
            len,
            handle,
            opcode,
            cookie,
        ] = self.load_words(address)?;
        self.require(
            mode as u32 == BATCH_MODE,
            "an entry whose mode is not CUFILE_BATCH",
        )?;
        let direction = match opcode as u32 {
            0 => Direction::Read,
            1 => Direction::Write,
            _ => return self.invalid("an entry that is neither a read nor a write"),
        };
        let transfer = Transfer {
            direction,
            handle,
            pointer,
            len,
            file_offset: file_offset as i64,
            buffer_offset: buffer_offset as i64,
        };
        let span = self.validate(&transfer)?;
        Ok(self.task_of(&transfer, span, Job::Entry(transfer, cookie, place)))
    }

    fn add_event(&mut self, batch: u64, event: [u64; 3]) {
        if let Some(batch) = self.gpu.driver.batches.get_mut(&batch) {
            batch.finished.push_back(event);
        }
    }

    pub fn do_entry(
        &mut self,
        batch: u64,
        transfer: &Transfer,
        cookie: u64,
        place: u64,
    ) -> (String, String) {
        let at = match transfer.direction {
            Direction::Read => "a batch's read",
            Direction::Write => "a batch's write",
        };
        let (value, words) = queued_result(self.perform_queued(transfer, at));
        let status = if value < 0 { FAILED } else { COMPLETE };
        let name = if value < 0 { "FAILED" } else { "COMPLETE" };
        self.add_event(batch, [cookie, status, value as u64]);
        (
            format!("entry {place} {}", self.show_transfer(transfer)),
            format!("{name}, {words}"),
        )
    }

    /// A call that fails leaves the entries pending, and the program cannot know when they end.
    fn may_lose_track(&mut self, code: i32) -> Outcome {
        let [handle] = self.take();
        let outcome = self.may_fail(Fault::CallFails, code);
        for work in self
            .gpu
            .queue
            .pending_mut()
            .filter(|work| work.lane == handle)
        {
            work.is_abandoned = outcome.is_err();
        }
        outcome
    }

    /// It never waits for entries that have not been submitted.
    pub fn batch_status(&mut self) -> Outcome {
        let [_, least, count, events] = self.take();
        let ready = self.batch(cufile::INVALID_VALUE)?.finished.len();
        let mut pending = self.pending_entries();
        let mut wanted = self.load_int(count)? as usize;
        self.require(
            least as usize <= wanted,
            "a minimum above the room for events",
        )?;
        self.require(events != 0, "a null pointer for its events")?;
        // A poll of an empty batch is made any number of times.
        if ready + pending.len() > 0 {
            self.may_lose_track(cufile::BATCH_STATUS_FAILED)?;
        }
        let effect = "the last entries finish first, and only as many as the call waits for";
        if pending.len() > 1
            && wanted > ready
            && self.strikes(Fault::Reorder, self.blame.function, effect)
        {
            pending.reverse();
            wanted = (least as usize).max(1);
        }
        for serial in pending.into_iter().take(wanted.saturating_sub(ready)) {
            self.execute(serial)?;
        }
        let finished = &mut self.batch(cufile::INVALID_VALUE)?.finished;
        let fetched = Vec::from_iter(finished.drain(..wanted.min(finished.len())));
        self.remark = format!("{} of its events", fetched.len());
        self.returned.is_early = fetched.is_empty();
        self.store_words(events, fetched.as_flattened())?;
        self.store_int(count, fetched.len() as u32)
    }

    pub fn cancel_batch(&mut self) -> Outcome {
        self.batch(cufile::INVALID_VALUE)?;
        self.may_lose_track(cufile::BATCH_CANCEL_FAILED)?;
        self.cancel_entries();
        Ok(())
    }

    fn cancel_entries(&mut self) {
        for serial in self.pending_entries() {
            let job = self.gpu.queue.remove(serial).map(|work| work.job);
            if let Some(Job::Entry(_, cookie, _)) = job {
                self.add_event(self.arguments[0], [cookie, CANCELED, 0]);
            }
        }
    }

    /// What is pending never happens.
    pub fn destroy_batch(&mut self) -> Outcome {
        let [handle] = self.take();
        if self.gpu.driver.batches.remove(&handle).is_none() {
            return self.dead_on_release(Kind::Batch, handle, cufile::INVALID_VALUE);
        }
        self.cancel_entries();
        self.end(handle);
        Ok(())
    }
}
