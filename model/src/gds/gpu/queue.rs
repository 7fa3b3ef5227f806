//! Work that has been asked for and not waited for, and what orders it.

use std::collections::{BTreeMap, BTreeSet};

use super::super::codes::cuda;
use super::super::rules::{FILE_RACE, PENDING_TRANSFER};
use super::Event;
use super::copies::Copying;
use super::host::{FileId, Origin};
use super::misuse::Place;
use super::objects::Kind;
use super::region::Region;
use super::session::{Blame, Outcome, Session, Stop};
use super::stream_values::StreamValue;
use super::transfers::{Deferred, Transfer};
use crate::Fault;
use crate::cpu::Span;

/// A launch waits for the oldest work beyond this, as it does when a real queue is full.
const QUEUED_MAX: usize = 1024;

/// For each stream, the last of its work that comes before some point.
#[derive(Clone, Default)]
pub struct Clock(BTreeMap<u64, u64>);

impl Clock {
    pub fn join(&mut self, other: &Self) {
        for (lane, serial) in &other.0 {
            let own = self.0.entry(*lane).or_default();
            *own = (*own).max(*serial);
        }
    }

    fn has_reached(&self, lane: u64, serial: u64) -> bool {
        self.0.get(&lane).is_some_and(|own| serial <= *own)
    }

    pub fn includes(&self, work: &Work) -> bool {
        self.has_reached(work.lane, work.serial)
    }
}

#[derive(Clone, Copy)]
pub struct Access {
    pub region: Region,
    pub writes: bool,
}

impl Access {
    pub fn new(region: impl Into<Region>, writes: bool) -> Self {
        Self {
            region: region.into(),
            writes,
        }
    }
}

/// A read or a write of a range of a file.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct FileAccess {
    pub id: FileId,
    pub name: String,
    pub range: Span,
    pub writes: bool,
}

#[derive(Clone)]
pub enum Job {
    Copying(Copying),
    Deferred(Deferred),
    /// With its cookie, and its place in its submission.
    Entry(Transfer, u64, u64),
    HostFunction,
    Value(StreamValue),
    /// Of the buffer at this address, in stream order.
    Allocation(u64),
    Release(u64),
}

/// What some work does, before it has a place in the queue.
pub struct Task {
    pub job: Job,
    pub accesses: Vec<Access>,
    pub file: Option<FileAccess>,
}

impl Task {
    pub fn new(job: Job, accesses: Vec<Access>) -> Self {
        Self {
            job,
            accesses,
            file: None,
        }
    }
}

#[derive(Clone)]
pub struct Work {
    pub serial: u64,
    /// Its stream or its batch.
    pub lane: u64,
    /// That of its stream. A batch has none.
    pub context: Option<u64>,
    pub function: &'static str,
    pub origin: Origin,
    pub job: Job,
    pub accesses: Vec<Access>,
    pub file: Option<FileAccess>,
    pub after: Clock,
    /// Whether the host's accesses are still compared with its own, outside `open_pages`.
    pub is_guarded: bool,
    pub open_pages: BTreeSet<u64>,
    /// Whether a fault has kept the program from learning of its end.
    pub is_abandoned: bool,
}

/// An access that is not ordered against some work.
pub struct Race<'a> {
    work: &'a Work,
    pub address: u64,
    /// By that work.
    pub is_written: bool,
}

impl Race<'_> {
    pub fn describe(&self) -> String {
        let verb = match self.work.job {
            Job::Allocation(_) => "allocating",
            _ if self.is_written => "writing",
            _ => "reading",
        };
        format!("{} may still be {verb} it", self.work.title())
    }
}

impl Work {
    pub fn transfer(&self) -> Option<&Transfer> {
        match &self.job {
            Job::Deferred(deferred) => Some(&deferred.transfer),
            Job::Entry(transfer, ..) => Some(transfer),
            _ => None,
        }
    }

    /// Whether it ends only when the program lets it.
    pub fn is_gate(&self) -> bool {
        matches!(
            self.job,
            Job::HostFunction | Job::Value(StreamValue::Wait { .. })
        )
    }

    pub fn title(&self) -> String {
        match self.job {
            Job::Entry(.., place) => format!("entry {place} of {}", Kind::name(self.lane)),
            _ => format!("{} on {}", self.function, Kind::name(self.lane)),
        }
    }

    pub fn place(&self) -> Place {
        Place::new(format!("{} was queued", self.title()), self.origin)
    }

    pub fn touches(&self, span: Span) -> bool {
        let mut regions = self.accesses.iter().map(|access| access.region);
        regions.any(|region| region.bounds().overlaps(span))
    }

    pub fn race_with(&self, other: &Access) -> Option<Race<'_>> {
        let mut conflicting = self
            .accesses
            .iter()
            .filter(|own| own.writes || other.writes);
        conflicting.find_map(|own| {
            Some(Race {
                work: self,
                address: own.region.first_shared(other.region)?,
                is_written: own.writes,
            })
        })
    }

    /// Completes "calls the function".
    pub fn file_race_with(&self, other: &FileAccess) -> Option<String> {
        let own = self.file.as_ref()?;
        if own.id != other.id || !(own.writes || other.writes) || !own.range.overlaps(other.range) {
            return None;
        }
        let offset = own.range.address.max(other.range.address);
        let verb = if own.writes { "writing" } else { "reading" };
        Some(format!(
            "at offset {offset} of {} while {} may still be {verb} there",
            own.name,
            self.title()
        ))
    }
}

#[derive(Clone, Default)]
pub struct Queue {
    /// By serial number. Whatever some work waits for has a lower one.
    pending: BTreeMap<u64, Work>,
    issued: u64,
    on_streams: usize,
    /// The lane, the serial number and the context of each piece of work that a fault has lost.
    lost: Vec<(u64, u64, Option<u64>)>,
}

impl Queue {
    pub fn pending(&self) -> impl DoubleEndedIterator<Item = &Work> {
        self.pending.values()
    }

    pub fn pending_mut(&mut self) -> impl Iterator<Item = &mut Work> {
        self.pending.values_mut()
    }

    pub fn get(&self, serial: u64) -> Option<&Work> {
        self.pending.get(&serial)
    }

    pub fn remove(&mut self, serial: u64) -> Option<Work> {
        let work = self.pending.remove(&serial)?;
        if work.context.is_some() {
            self.on_streams -= 1;
        }
        Some(work)
    }

    pub fn serials(&self, wanted: impl Fn(&Work) -> bool) -> Vec<u64> {
        let work = self.pending().filter(|work| wanted(work));
        work.map(|work| work.serial).collect()
    }

    /// The point just after all the work of a context.
    pub fn end_of(&self, context: u64) -> Clock {
        let mut end = Clock::default();
        for (lane, serial, _) in self.lost.iter().filter(|lost| lost.2 == Some(context)) {
            end.0.insert(*lane, *serial);
        }
        for work in self.pending().filter(|work| work.context == Some(context)) {
            end.join(&work.after);
            end.0.insert(work.lane, work.serial);
        }
        end
    }

    pub fn forget_losses_of(&mut self, context: u64) {
        self.lost.retain(|lost| lost.2 != Some(context));
    }

    /// Whether something before this point may still change the host's memory.
    pub fn may_write_host(&self, after: &Clock, is_device: impl Fn(u64) -> bool) -> bool {
        let writes_host = |access: &Access| access.writes && !is_device(access.region.address);
        self.pending()
            .filter(|work| after.includes(work))
            .any(|work| work.is_gate() || work.accesses.iter().any(writes_host))
    }
}

impl Session<'_> {
    /// Reports pending work that these accesses race with.
    pub fn check_races(&mut self, accesses: &[Access], file: Option<&FileAccess>, after: &Clock) {
        let unordered = || {
            let pending = self.gpu.queue.pending();
            pending.filter(|work| !after.includes(work) && !work.is_abandoned)
        };
        let in_memory = unordered().find_map(|work| {
            let race = accesses.iter().find_map(|own| work.race_with(own))?;
            let place = self.gpu.memory.name(race.address);
            Some((
                format!("on {place} while {}", race.describe()),
                work.place(),
            ))
        });
        let in_file =
            unordered().find_map(|work| Some((work.file_race_with(file?)?, work.place())));
        if let Some((text, other)) = in_memory {
            self.report_with(&PENDING_TRANSFER, "reuse", text, vec![other]);
        }
        if let Some((text, other)) = in_file {
            self.report_with(&FILE_RACE, "file", text, vec![other]);
        }
    }

    /// Adds work that comes `after` some other, and returns its serial number and the point just after it.
    pub fn enqueue(
        &mut self,
        lane: u64,
        context: Option<u64>,
        mut after: Clock,
        task: Task,
    ) -> (u64, Clock) {
        self.check_races(&task.accesses, task.file.as_ref(), &after);
        let origin = self.origin();
        let queue = &mut self.gpu.queue;
        after
            .0
            .retain(|_, serial| queue.pending.contains_key(serial));
        queue.issued += 1;
        let serial = queue.issued;
        let mut clock = after.clone();
        clock.0.insert(lane, serial);
        let work = Work {
            serial,
            lane,
            context,
            function: self.blame.function,
            origin,
            job: task.job,
            accesses: task.accesses,
            file: task.file,
            after,
            is_guarded: true,
            open_pages: BTreeSet::new(),
            is_abandoned: false,
        };
        queue.pending.insert(serial, work);
        if context.is_some() {
            queue.on_streams += 1;
        }
        if queue.on_streams > QUEUED_MAX {
            let oldest = queue.pending().find(|work| work.context.is_some());
            if let Some(oldest) = oldest.map(|work| work.serial) {
                // Behind a host function the queue grows instead.
                let _ = self.execute(oldest);
            }
        }
        (serial, clock)
    }

    /// Does all the work before a point.
    pub fn wait(&mut self, until: &Clock) -> Outcome {
        self.execute_all(|work| until.includes(work))
    }

    /// The same for a call that is there to wait, and so tells of work that has failed.
    pub fn synchronize(&mut self, until: &Clock) -> Outcome {
        let queue = &self.gpu.queue;
        if queue
            .lost
            .iter()
            .any(|(lane, serial, _)| until.has_reached(*lane, *serial))
        {
            self.lose(until);
            return self.refuse(cuda::UNKNOWN, "earlier work has failed");
        }
        let awaited = Vec::from_iter(queue.pending().filter(|work| until.includes(work)));
        let is_poll = self.request.function.is_query();
        // A call that meets a gate is made again, and a poll is made any number of times.
        let meets_gate = awaited.iter().any(|work| work.is_gate());
        let is_idle_poll = is_poll && awaited.is_empty();
        let is_site = !meets_gate && !is_idle_poll;
        let effect = "the next call fails, and the work that it waits for is lost";
        if is_site && self.strikes(Fault::CallFails, self.blame.function, effect) {
            self.gpu.has_been_refused = true;
            self.lose(until);
            return Err(Stop::Fails(cuda::UNKNOWN));
        }
        self.wait(until)
    }

    fn lose(&mut self, until: &Clock) {
        let queue = &mut self.gpu.queue;
        let moves_data = |work: &Work| matches!(work.job, Job::Copying(_) | Job::Deferred(_));
        for serial in queue.serials(|work| until.includes(work) && moves_data(work)) {
            if let Some(work) = queue.remove(serial) {
                queue.lost.push((work.lane, serial, work.context));
            }
        }
    }

    /// Does the wanted work, and whatever it waits for.
    pub fn finish(&mut self, wanted: impl Fn(&Work) -> bool) -> Outcome {
        let mut before = Clock::default();
        for work in self.gpu.queue.pending().filter(|work| wanted(work)) {
            before.join(&work.after);
        }
        self.execute_all(|work| wanted(work) || before.includes(work))
    }

    /// Reports the transfers that still need something which is about to go, and lets them finish.
    pub fn finish_transfers(&mut self, name: &str, needs_it: impl Fn(&Work) -> bool) -> Outcome {
        let wanted = |work: &Work| work.transfer().is_some() && needs_it(work);
        let queue = &mut self.gpu.queue;
        for serial in queue.serials(|work| work.is_abandoned && wanted(work)) {
            queue.remove(serial);
        }
        let Some(first) = queue.pending().find(|work| wanted(work)) else {
            return Ok(());
        };
        let text = format!("on {name} while {} is pending", first.title());
        let queued = first.place();
        self.report_with(&PENDING_TRANSFER, "release", text, vec![queued]);
        self.finish(wanted)
    }

    fn execute_all(&mut self, wanted: impl Fn(&Work) -> bool) -> Outcome {
        for serial in self.gpu.queue.serials(wanted) {
            self.execute(serial)?;
        }
        Ok(())
    }

    pub fn execute(&mut self, serial: u64) -> Outcome {
        match self.gpu.queue.get(serial).map(|work| &work.job) {
            Some(Job::HostFunction) => return Err(Stop::Again),
            Some(Job::Value(value)) => self.await_value(serial, *value)?,
            _ => {}
        }
        let Some(work) = self.gpu.queue.remove(serial) else {
            return Ok(());
        };
        let queued = Blame {
            function: work.function,
            origin: Some(work.origin),
            is_queued: true,
        };
        let blame = std::mem::replace(&mut self.blame, queued);
        let form = self.form;
        let (what, result) = match work.job {
            Job::Copying(copying) => {
                let is_done = self.do_copying(&copying).is_ok();
                let result = if is_done { "ok" } else { "fails" };
                (self.show_copying(&copying), result.into())
            }
            Job::Deferred(deferred) => self.do_deferred(deferred),
            Job::Entry(transfer, cookie, place) => {
                self.do_entry(work.lane, &transfer, cookie, place)
            }
            Job::Value(value) => (self.do_value(value), "ok".into()),
            Job::Allocation(address) => (
                format!("allocates {}", self.gpu.memory.name(address)),
                "ok".into(),
            ),
            Job::Release(address) => {
                self.release(address);
                (
                    format!("frees {}", self.gpu.memory.name(address)),
                    "ok".into(),
                )
            }
            Job::HostFunction => unreachable!("its own thread ends it"),
        };
        self.blame = blame;
        self.form = form;
        self.gpu
            .events
            .push(Event::Work(Kind::name(work.lane), what, result));
        Ok(())
    }
}
