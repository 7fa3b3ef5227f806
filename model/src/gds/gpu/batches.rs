//! Batches of transfers.

use std::collections::VecDeque;

use super::super::codes::cufile;
use super::super::rules::OVERSIZED_BATCH;
use super::objects::Kind;
use super::queue::{Clock, Job};
use super::session::{Outcome, Session, Stop};
use super::transfers::{Direction, Transfer};
use crate::Fault;

pub const BATCH_LEN_MAX: u64 = 128;
const ENTRY_LEN: usize = 64;
const EVENT_LEN: usize = 24;
const BATCH_MODE: u32 = 1;

const CANCELED: u64 = 0x08;
const COMPLETE: u64 = 0x10;
const FAILED: u64 = 0x40;

pub struct Batch {
    capacity: u64,
    /// Events that have not been fetched: cookie, status and result.
    finished: VecDeque<[u64; 3]>,
}

impl Session<'_> {
    pub fn set_up_batch(&mut self) -> Outcome {
        let [out, capacity] = self.take();
        if capacity > BATCH_LEN_MAX {
            let text = format!("for {capacity} entries, and the limit is {BATCH_LEN_MAX}");
            return self.misuse(&OVERSIZED_BATCH, "over the limit", text, cufile::INTERNAL);
        }
        self.require(capacity > 0, "no entries")
            .or(Err(Stop::Fails(cufile::INTERNAL)))?;
        self.may_fail(Fault::NoMemory, cufile::INTERNAL)?;
        let handle = self
            .hand_out(Kind::Batch, out)
            .or(Err(Stop::Fails(cufile::INTERNAL)))?;
        self.gpu.driver.batches.insert(
            handle,
            Batch {
                capacity,
                finished: VecDeque::new(),
            },
        );
        Ok(())
    }

    /// The batch of the first argument, and the serial numbers of its pending entries.
    fn batch(&mut self, code: i32) -> Outcome<(&mut Batch, Vec<u64>)> {
        let [handle] = self.take();
        if !self.gpu.driver.batches.contains_key(&handle) {
            return self.dead(Kind::Batch, handle, code);
        }
        let pending = self
            .gpu
            .queue
            .pending()
            .filter(|work| work.lane == handle)
            .map(|work| work.serial)
            .collect();
        Ok((
            self.gpu
                .driver
                .batches
                .get_mut(&handle)
                .expect("it has just been looked up"),
            pending,
        ))
    }

    /// One bad entry refuses them all.
    pub fn submit_batch(&mut self) -> Outcome {
        let [handle, count, list, flags] = self.take();
        let (batch, pending) = self.batch(cufile::INTERNAL)?;
        let (capacity, held) = (
            batch.capacity,
            (pending.len() + batch.finished.len()) as u64,
        );
        if count + held > capacity {
            let (beside, code) = match count > capacity {
                true => (String::new(), cufile::INTERNAL),
                false => (
                    format!(" beside {held} whose events have not been fetched"),
                    cufile::BATCH_FULL,
                ),
            };
            let text = format!(
                "with {count} entries{beside}, and {} has room for {capacity}",
                Kind::name(handle)
            );
            return self.misuse(&OVERSIZED_BATCH, "over its size", text, code);
        }
        let entries = self
            .require(count > 0 && flags == 0, "no entries, or with flags")
            .and_then(|()| {
                (0..count)
                    .map(|index| self.entry(list.wrapping_add(index * ENTRY_LEN as u64)))
                    .collect::<Outcome<Vec<_>>>()
            });
        for ((transfer, span, cookie), place) in entries
            .or(Err(Stop::Fails(cufile::INTERNAL)))?
            .into_iter()
            .zip(0..)
        {
            self.enqueue(
                handle,
                Clock::default(),
                Job::Entry(transfer, cookie, place),
                vec![transfer.access(span)],
            );
        }
        Ok(())
    }

    fn entry(&mut self, address: u64) -> Outcome<(Transfer, crate::cpu::Span, u64)> {
        let bytes = self.load::<ENTRY_LEN>(address)?;
        let [
            mode,
            pointer,
            file_offset,
            buffer_offset,
            len,
            handle,
            opcode,
            cookie,
        ] = std::array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index]));
        self.require(
            mode as u32 == BATCH_MODE,
            "an entry whose mode is not CUFILE_BATCH",
        )?;
        self.require(
            opcode as u32 <= 1,
            "an entry that is neither a read nor a write",
        )?;
        let direction = if opcode as u32 == 0 {
            Direction::Read
        } else {
            Direction::Write
        };
        let (file_offset, buffer_offset) = (file_offset as i64, buffer_offset as i64);
        let transfer = Transfer {
            direction,
            handle,
            pointer,
            len,
            file_offset,
            buffer_offset,
        };
        Ok((transfer, self.validate(&transfer)?, cookie))
    }

    pub fn do_entry(
        &mut self,
        batch: u64,
        transfer: &Transfer,
        cookie: u64,
        place: u64,
    ) -> (String, String) {
        let at = if transfer.direction == Direction::Read {
            "a batch's read"
        } else {
            "a batch's write"
        };
        let (value, words) = self.do_queued(transfer, at, Ok(()));
        let (status, name) = if value < 0 {
            (FAILED, "FAILED")
        } else {
            (COMPLETE, "COMPLETE")
        };
        self.gpu
            .driver
            .batches
            .entry(batch)
            .and_modify(|batch| batch.finished.push_back([cookie, status, value as u64]));
        (
            format!("entry {place} {}", self.show_transfer(transfer)),
            format!("{name}, {words}"),
        )
    }

    /// It never waits for entries that have not been submitted.
    pub fn batch_status(&mut self) -> Outcome {
        let [_, least, count, events] = self.take();
        let (batch, mut pending) = self.batch(cufile::INVALID_VALUE)?;
        let ready = batch.finished.len();
        let mut wanted = u32::from_le_bytes(self.load(count)?) as usize;
        self.require(
            least as usize <= wanted,
            "a minimum above the room for events",
        )?;
        self.require(events != 0, "a null pointer for its events")?;
        let effect = "the last entries finish first, and only as many as the call waits for";
        if pending.len() > 1 && wanted > ready && self.strikes(Fault::Reorder, self.blamed, effect)
        {
            pending.reverse();
            wanted = (least as usize).max(1);
        }
        pending
            .into_iter()
            .take(wanted.saturating_sub(ready))
            .try_for_each(|serial| self.execute(serial))?;
        let finished = &mut self.batch(cufile::INVALID_VALUE)?.0.finished;
        let bytes = Vec::from_iter(
            finished
                .drain(..wanted.min(finished.len()))
                .flatten()
                .flat_map(u64::to_le_bytes),
        );
        self.remark = format!("{} of its events", bytes.len() / EVENT_LEN);
        self.returned.is_early = bytes.is_empty();
        self.store(events, &bytes)?;
        self.store_int(count, (bytes.len() / EVENT_LEN) as u32)
    }

    pub fn cancel_batch(&mut self) -> Outcome {
        for serial in self.batch(cufile::INVALID_VALUE)?.1 {
            if let Some(Job::Entry(_, cookie, _)) =
                self.gpu.queue.remove(serial).map(|work| work.job)
            {
                self.gpu
                    .driver
                    .batches
                    .entry(self.arguments[0])
                    .and_modify(|batch| batch.finished.push_back([cookie, CANCELED, 0]));
            }
        }
        Ok(())
    }

    /// What is pending never happens.
    pub fn destroy_batch(&mut self) -> Outcome {
        let [handle] = self.take();
        if !self.gpu.driver.batches.contains_key(&handle) {
            return self.dead_on_release(Kind::Batch, handle, cufile::INVALID_VALUE);
        }
        self.cancel_batch()
            .map(|()| _ = self.gpu.driver.batches.remove(&handle))
    }
}
