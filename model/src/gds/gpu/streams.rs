//! Streams, events and host functions.

use std::collections::BTreeMap;

use super::super::codes::{cuda, cufile};
use super::super::rules::FREED_WHILE_REGISTERED;
use super::contexts::PRIMARY;
use super::objects::Kind;
use super::queue::{Access, Clock, Job};
use super::session::{Outcome, Session, Stop};

pub const NULL_STREAM: u64 = Kind::Stream.built_in();
const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;
const NON_BLOCKING: u64 = 1;

struct Stream {
    /// What its next work will come after.
    clock: Clock,
    /// Whether it takes turns with the null stream.
    is_blocking: bool,
    context: u64,
}

pub struct Streams {
    live: BTreeMap<u64, Stream>,
    events: BTreeMap<u64, Clock>,
}

impl Default for Streams {
    fn default() -> Self {
        let null = Stream {
            clock: Clock::default(),
            is_blocking: true,
            context: PRIMARY,
        };
        Self {
            live: [(NULL_STREAM, null)].into(),
            events: BTreeMap::new(),
        }
    }
}

impl Streams {
    /// What new work on a stream would come after.
    pub fn front(&self, stream: u64) -> Clock {
        let mut clock = self.live[&stream].clock.clone();
        if stream == NULL_STREAM {
            self.live
                .values()
                .filter(|other| other.is_blocking)
                .for_each(|other| clock.join(&other.clock));
        } else if self.live[&stream].is_blocking {
            clock.join(&self.live[&NULL_STREAM].clock);
        }
        clock
    }

    fn advance(&mut self, stream: u64, to: Clock) {
        self.live
            .entry(stream)
            .and_modify(|stream| stream.clock = to);
    }
}

impl Session<'_> {
    /// The stream that an argument names.
    pub fn stream(&mut self, index: usize) -> Outcome<u64> {
        match self.arguments[index] {
            0 => Ok(self.default_stream()),
            LEGACY => Ok(NULL_STREAM),
            PER_THREAD => Ok(self.own_stream()),
            handle if handle != NULL_STREAM && self.gpu.streams.live.contains_key(&handle) => {
                Ok(handle)
            }
            handle => self.dead(
                Kind::Stream,
                handle,
                self.either(cuda::INVALID_HANDLE, cufile::INVALID_VALUE),
            ),
        }
    }

    pub fn default_stream(&mut self) -> u64 {
        if self.request.per_thread_stream {
            self.own_stream()
        } else {
            NULL_STREAM
        }
    }

    fn own_stream(&mut self) -> u64 {
        let known = self
            .thread()
            .own_stream
            .filter(|stream| self.gpu.streams.live.contains_key(stream));
        known.unwrap_or_else(|| {
            let stream = self.gpu.objects.issue(Kind::Stream);
            self.add_stream(stream, true);
            *self.thread().own_stream.insert(stream)
        })
    }

    fn add_stream(&mut self, handle: u64, is_blocking: bool) {
        let context = self.context().unwrap_or(PRIMARY);
        self.gpu.streams.live.insert(
            handle,
            Stream {
                clock: Clock::default(),
                is_blocking,
                context,
            },
        );
    }

    pub fn create_stream(&mut self, flags: u64) -> Outcome {
        self.require(flags <= NON_BLOCKING, "unknown flags")?;
        self.hand_out(Kind::Stream, self.arguments[0])
            .map(|handle| self.add_stream(handle, flags != NON_BLOCKING))
    }

    /// Its work goes on.
    pub fn destroy_stream(&mut self) -> Outcome {
        let [handle] = self.take();
        let removed = (handle != NULL_STREAM)
            .then(|| self.gpu.streams.live.remove(&handle))
            .flatten();
        let Some(stream) = removed else {
            return self.dead_on_release(Kind::Stream, handle, cuda::INVALID_HANDLE);
        };
        if stream.is_blocking {
            self.gpu
                .streams
                .live
                .entry(NULL_STREAM)
                .and_modify(|null| null.clock.join(&stream.clock));
        }
        if self.gpu.driver.streams.remove(&handle).is_some() {
            let name = Kind::name(handle);
            self.report(
                &FREED_WHILE_REGISTERED,
                "stream",
                format_args!("on {name} before cuFileStreamDeregister"),
            );
        }
        Ok(())
    }

    pub fn stream_context(&mut self) -> Outcome {
        let stream = self.stream(0)?;
        let current = self.context().filter(|_| stream == NULL_STREAM);
        self.store_word(
            self.arguments[1],
            current.unwrap_or(self.gpu.streams.live[&stream].context),
        )
    }

    pub fn launch(&mut self, stream: u64, job: Job, accesses: Vec<Access>) -> u64 {
        let (serial, clock) = self.enqueue(stream, self.gpu.streams.front(stream), job, accesses);
        self.gpu.streams.advance(stream, clock);
        serial
    }

    pub fn wait_for_stream(&mut self, index: usize) -> Outcome {
        let stream = self.stream(index)?;
        self.wait(&self.gpu.streams.front(stream))
    }

    /// Batches are none of CUDA's business.
    pub fn wait_for_device(&mut self) -> Outcome {
        self.finish(|work| !matches!(work.job, Job::Entry(..)))
    }

    /// A query does not wait.
    pub fn not_ready(stop: Stop) -> Outcome {
        Err(if let Stop::Again = stop {
            Stop::Fails(cuda::NOT_READY)
        } else {
            stop
        })
    }

    fn event(&mut self, index: usize) -> Outcome<Clock> {
        let handle = self.arguments[index];
        let known = self.gpu.streams.events.get(&handle).cloned();
        known.map_or_else(|| self.dead(Kind::Event, handle, cuda::INVALID_HANDLE), Ok)
    }

    pub fn create_event(&mut self) -> Outcome {
        let handle = self.hand_out(Kind::Event, self.arguments[0])?;
        self.gpu.streams.events.insert(handle, Clock::default());
        Ok(())
    }

    pub fn destroy_event(&mut self) -> Outcome {
        let [handle] = self.take();
        let removed = self.gpu.streams.events.remove(&handle).map(drop);
        removed.map_or_else(
            || self.dead_on_release(Kind::Event, handle, cuda::INVALID_HANDLE),
            Ok,
        )
    }

    pub fn record_event(&mut self) -> Outcome {
        let (_, stream) = (self.event(0)?, self.stream(1)?);
        let clock = self.gpu.streams.front(stream);
        self.gpu.streams.advance(stream, clock.clone());
        self.gpu.streams.events.insert(self.arguments[0], clock);
        Ok(())
    }

    pub fn order_after_event(&mut self) -> Outcome {
        let (stream, mut clock) = (self.stream(0)?, self.event(1)?);
        clock.join(&self.gpu.streams.front(stream));
        self.gpu.streams.advance(stream, clock);
        Ok(())
    }

    pub fn wait_for_event(&mut self, index: usize) -> Outcome {
        self.event(index).and_then(|clock| self.wait(&clock))
    }

    /// Always a millisecond, so that a rate is finite.
    pub fn elapsed_time(&mut self) -> Outcome {
        self.wait_for_event(1)
            .and_then(|()| self.wait_for_event(2))
            .or_else(Self::not_ready)?;
        self.store(self.arguments[0], &1f32.to_le_bytes())
    }

    pub fn queue_host_function(&mut self) -> Outcome {
        let stream = self.stream(0)?;
        self.require(self.arguments[1] != 0, "a null function")?;
        self.returned.host_function = Some(self.launch(stream, Job::HostFunction, Vec::new()));
        Ok(())
    }

    pub fn start_host_function(&mut self) -> Outcome {
        let after = self
            .gpu
            .queue
            .get(self.arguments[0])
            .map(|work| work.after.clone());
        self.thread().is_in_host_function = true;
        self.wait(&after.unwrap_or_default())
    }

    pub fn end_host_function(&mut self) -> Outcome {
        let [ticket] = self.take();
        if self
            .gpu
            .queue
            .get(ticket)
            .is_some_and(|work| matches!(work.job, Job::HostFunction))
        {
            self.gpu.queue.remove(ticket);
        }
        self.gpu.threads.remove(&self.request.thread);
        Ok(())
    }
}
