//! Work that has been asked for and not waited for, and what orders it.

use std::collections::BTreeMap;

use super::super::rules::PENDING_TRANSFER;
use super::Event;
use super::copies::Copying;
use super::objects::Kind;
use super::session::{Outcome, Session, Stop};
use super::transfers::{Deferred, Transfer};
use crate::cpu::Span;

/// A launch waits for the oldest work beyond this, as it does when a real queue is full.
const QUEUED_MAX: usize = 1024;

/// For each stream, the last of its work that comes before some point.
#[derive(Clone, Default)]
pub struct Clock(BTreeMap<u64, u64>);

impl Clock {
    pub fn join(&mut self, other: &Self) {
        for (lane, serial) in &other.0 {
            self.0
                .entry(*lane)
                .and_modify(|own| *own = (*own).max(*serial))
                .or_insert(*serial);
        }
    }

    fn includes(&self, work: &Work) -> bool {
        self.0
            .get(&work.lane)
            .is_some_and(|serial| work.serial <= *serial)
    }
}

#[derive(Clone, Copy)]
pub struct Access {
    pub span: Span,
    pub writes: bool,
}

pub enum Job {
    Copying(Copying),
    Deferred(Deferred),
    /// With its cookie, and its place in its submission.
    Entry(Transfer, u64, u64),
    HostFunction,
}

pub struct Work {
    pub serial: u64,
    /// Its stream or its batch.
    pub lane: u64,
    pub function: &'static str,
    pub job: Job,
    pub accesses: Vec<Access>,
    pub after: Clock,
}

impl Work {
    pub fn transfer(&self) -> Option<&Transfer> {
        match &self.job {
            Job::Deferred(deferred) => Some(&deferred.transfer),
            Job::Entry(transfer, ..) => Some(transfer),
            _ => None,
        }
    }

    pub fn title(&self) -> String {
        match self.job {
            Job::Entry(.., place) => format!("entry {place} of {}", Kind::name(self.lane)),
            _ => format!("{} on {}", self.function, Kind::name(self.lane)),
        }
    }
}

#[derive(Default)]
pub struct Queue {
    /// By serial number. Whatever some work waits for has a lower one.
    pending: BTreeMap<u64, Work>,
    issued: u64,
    on_streams: usize,
}

impl Queue {
    pub fn pending(&self) -> impl DoubleEndedIterator<Item = &Work> {
        self.pending.values()
    }

    pub fn get(&self, serial: u64) -> Option<&Work> {
        self.pending.get(&serial)
    }

    pub fn remove(&mut self, serial: u64) -> Option<Work> {
        self.pending
            .remove(&serial)
            .inspect(|work| self.on_streams -= usize::from(!matches!(work.job, Job::Entry(..))))
    }

    /// Whether something before this point may still change the host's memory.
    pub fn may_write_host(&self, after: &Clock, is_device: impl Fn(u64) -> bool) -> bool {
        self.pending()
            .filter(|work| after.includes(work))
            .any(|work| {
                matches!(work.job, Job::HostFunction)
                    || work
                        .accesses
                        .iter()
                        .any(|access| access.writes && !is_device(access.span.address))
            })
    }
}

impl Session<'_> {
    /// Reports pending work that these accesses race with.
    pub fn check_races(&mut self, accesses: &[Access], after: &Clock) {
        let race = self.gpu.queue.pending().find_map(|work| {
            let pairs = work
                .accesses
                .iter()
                .flat_map(|theirs| accesses.iter().map(move |own| (own, theirs)));
            let mut clashes = pairs.filter(|(own, theirs)| {
                (own.writes || theirs.writes) && own.span.overlaps(theirs.span)
            });
            clashes
                .next()
                .filter(|_| !after.includes(work))
                .map(|(own, theirs)| {
                    let place = self
                        .gpu
                        .memory
                        .name(own.span.address.max(theirs.span.address));
                    let verb = if theirs.writes { "writing" } else { "reading" };
                    format!("on {place} while {} may still be {verb} it", work.title())
                })
        });
        race.into_iter()
            .for_each(|text| self.report(&PENDING_TRANSFER, "reuse", text));
    }

    /// Adds work that comes `after` some other, and returns its serial number and the point just after it.
    pub fn enqueue(
        &mut self,
        lane: u64,
        mut after: Clock,
        job: Job,
        accesses: Vec<Access>,
    ) -> (u64, Clock) {
        self.check_races(&accesses, &after);
        let queue = &mut self.gpu.queue;
        after
            .0
            .retain(|_, serial| queue.pending.contains_key(serial));
        queue.issued += 1;
        queue.on_streams += usize::from(!matches!(job, Job::Entry(..)));
        let (serial, mut clock) = (queue.issued, after.clone());
        clock.0.insert(lane, serial);
        queue.pending.insert(
            serial,
            Work {
                serial,
                lane,
                function: self.blamed,
                job,
                accesses,
                after,
            },
        );
        if queue.on_streams > QUEUED_MAX {
            let oldest = queue
                .pending()
                .find(|work| !matches!(work.job, Job::Entry(..)))
                .map(|work| work.serial);
            _ = oldest.map(|serial| self.execute(serial));
        }
        (serial, clock)
    }

    /// Does all the work before a point.
    pub fn wait(&mut self, until: &Clock) -> Outcome {
        self.execute_all(|work| until.includes(work))
    }

    /// Does the wanted work, and whatever it waits for.
    pub fn finish(&mut self, wanted: impl Fn(&Work) -> bool) -> Outcome {
        let mut before = Clock::default();
        self.gpu
            .queue
            .pending()
            .filter(|work| wanted(work))
            .for_each(|work| before.join(&work.after));
        self.execute_all(|work| wanted(work) || before.includes(work))
    }

    /// Reports the transfers that still need something which is about to go, and lets them finish.
    pub fn finish_transfers(
        &mut self,
        name: &str,
        needs_it: impl Fn(&Transfer) -> bool,
    ) -> Outcome {
        let wanted = |work: &Work| work.transfer().is_some_and(&needs_it);
        let Some(title) = self
            .gpu
            .queue
            .pending()
            .find(|work| wanted(work))
            .map(Work::title)
        else {
            return Ok(());
        };
        self.report(
            &PENDING_TRANSFER,
            "release",
            format_args!("on {name} while {title} is pending"),
        );
        self.finish(wanted)
    }

    fn execute_all(&mut self, wanted: impl Fn(&Work) -> bool) -> Outcome {
        let serials = Vec::from_iter(
            self.gpu
                .queue
                .pending()
                .filter(|work| wanted(work))
                .map(|work| work.serial),
        );
        serials
            .into_iter()
            .try_for_each(|serial| self.execute(serial))
    }

    pub fn execute(&mut self, serial: u64) -> Outcome {
        if self
            .gpu
            .queue
            .get(serial)
            .is_some_and(|work| matches!(work.job, Job::HostFunction))
        {
            return Err(Stop::Again);
        }
        let Some(work) = self.gpu.queue.remove(serial) else {
            return Ok(());
        };
        let (blamed, form) = (
            std::mem::replace(&mut self.blamed, work.function),
            self.form,
        );
        let (what, result) = match work.job {
            Job::Copying(copying) => (
                self.show_copying(&copying),
                self.do_copying(&copying).map_or("fails", |()| "ok").into(),
            ),
            Job::Deferred(deferred) => self.do_deferred(deferred),
            Job::Entry(transfer, cookie, place) => {
                self.do_entry(work.lane, &transfer, cookie, place)
            }
            Job::HostFunction => unreachable!("its own thread ends it"),
        };
        (self.blamed, self.form) = (blamed, form);
        self.gpu
            .events
            .push(Event::Work(Kind::name(work.lane), what, result));
        Ok(())
    }
}
