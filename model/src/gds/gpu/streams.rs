//! Streams, events and host functions.

use std::collections::{BTreeMap, BTreeSet};

use super::super::codes::{cuda, cufile};
use super::super::rules::{FREED_WHILE_REGISTERED, INVALID_ARGUMENT};
use super::contexts::primary_of;
use super::driver::StreamState;
use super::misuse::Place;
use super::objects::Kind;
use super::queue::{Clock, Job, Task};
use super::session::{Outcome, Session, Stop};

const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;
const NON_BLOCKING: u64 = 1;
const DISABLE_TIMING: u64 = 2;
const EVENT_FLAGS: u64 = 7;
/// A lower number comes first.
pub const PRIORITY_MAX: i32 = -1;

#[derive(Clone)]
struct Stream {
    /// What its next work will come after.
    clock: Clock,
    /// Whether it takes turns with the null stream of its context.
    is_blocking: bool,
    priority: i32,
    context: u64,
}

#[derive(Clone)]
struct Event {
    /// `None` until it has been recorded.
    clock: Option<Clock>,
    has_timing: bool,
    context: u64,
}

#[derive(Clone, Default)]
pub struct Streams {
    live: BTreeMap<u64, Stream>,
    /// By context.
    null: BTreeMap<u64, u64>,
    /// By thread and context.
    per_thread: BTreeMap<(u32, u64), u64>,
    events: BTreeMap<u64, Event>,
    /// By context: the end of the last copy between devices, which all later work comes after.
    barriers: BTreeMap<u64, Clock>,
}

impl Streams {
    /// What new work on a stream would come after.
    pub fn front(&self, handle: u64) -> Clock {
        let stream = &self.live[&handle];
        let mut clock = self.barrier(stream.context);
        clock.join(&stream.clock);
        if self.is_null(handle) {
            for other in self.live.values() {
                if other.is_blocking && other.context == stream.context {
                    clock.join(&other.clock);
                }
            }
        } else if stream.is_blocking
            && let Some(null) = self.null.get(&stream.context)
        {
            clock.join(&self.live[null].clock);
        }
        clock
    }

    fn barrier(&self, context: u64) -> Clock {
        self.barriers.get(&context).cloned().unwrap_or_default()
    }

    pub fn is_null(&self, handle: u64) -> bool {
        self.null.get(&self.context_of(handle)) == Some(&handle)
    }

    pub fn context_of(&self, handle: u64) -> u64 {
        self.live[&handle].context
    }

    fn advance(&mut self, handle: u64, to: Clock) {
        if let Some(stream) = self.live.get_mut(&handle) {
            stream.clock = to;
        }
    }

    fn add(&mut self, handle: u64, context: u64, is_blocking: bool, priority: i32) {
        let stream = Stream {
            clock: Clock::default(),
            is_blocking,
            priority,
            context,
        };
        self.live.insert(handle, stream);
    }

    /// Whether the program has made it.
    fn is_created(&self, handle: u64) -> bool {
        self.live.contains_key(&handle) && !self.is_null(handle)
    }
}

impl Session<'_> {
    /// The stream that an argument names.
    pub fn stream(&mut self, index: usize) -> Outcome<u64> {
        match self.arguments[index] {
            0 => Ok(self.default_stream()),
            LEGACY => Ok(self.null_stream()),
            PER_THREAD => Ok(self.own_stream()),
            handle if self.gpu.streams.is_created(handle) => Ok(handle),
            handle => {
                let code = self.either(cuda::INVALID_HANDLE, cufile::INVALID_VALUE);
                self.dead(Kind::Stream, handle, code)
            }
        }
    }

    pub fn default_stream(&mut self) -> u64 {
        if self.request.per_thread_stream {
            self.own_stream()
        } else {
            self.null_stream()
        }
    }

    fn null_stream(&mut self) -> u64 {
        let context = self.context_or_primary();
        self.null_stream_of(context)
    }

    fn null_stream_of(&mut self, context: u64) -> u64 {
        if let Some(known) = self.gpu.streams.null.get(&context) {
            return *known;
        }
        let handle = if self.gpu.contexts.is_primary(context) {
            Kind::Stream.built_in(self.gpu.contexts.device_of(context))
        } else {
            self.issue(Kind::Stream)
        };
        self.gpu.streams.add(handle, context, true, 0);
        self.gpu.streams.null.insert(context, handle);
        handle
    }

    fn own_stream(&mut self) -> u64 {
        let context = self.context_or_primary();
        let key = (self.request.thread, context);
        if let Some(known) = self.gpu.streams.per_thread.get(&key)
            && self.gpu.streams.live.contains_key(known)
        {
            return *known;
        }
        let handle = self.issue(Kind::Stream);
        self.gpu.streams.add(handle, context, true, 0);
        self.gpu.streams.per_thread.insert(key, handle);
        handle
    }

    pub fn create_stream(&mut self, flags: u64, priority: u64) -> Outcome {
        self.require(flags <= NON_BLOCKING, "unknown flags")?;
        let handle = self.hand_out(Kind::Stream, self.arguments[0])?;
        let context = self.context_or_primary();
        let priority = (priority as i32).clamp(PRIORITY_MAX, 0);
        self.gpu
            .streams
            .add(handle, context, flags != NON_BLOCKING, priority);
        Ok(())
    }

    /// Its work goes on.
    pub fn destroy_stream(&mut self) -> Outcome {
        let [handle] = self.take();
        if !self.gpu.streams.is_created(handle) {
            return self.dead_on_release(Kind::Stream, handle, cuda::INVALID_HANDLE);
        }
        let stream = self.gpu.streams.live[&handle].clone();
        self.gpu.streams.live.remove(&handle);
        self.end(handle);
        if stream.is_blocking {
            let null = self.null_stream_of(stream.context);
            if let Some(null) = self.gpu.streams.live.get_mut(&null) {
                null.clock.join(&stream.clock);
            }
        }
        if let Some(StreamState::Registered { made, .. }) = self.gpu.driver.streams.remove(&handle)
        {
            let name = Kind::name(handle);
            let registration = Place::new(format!("{name} was registered"), made);
            let text = format!("on {name} before cuFileStreamDeregister");
            self.report_with(&FREED_WHILE_REGISTERED, "stream", text, vec![registration]);
        }
        Ok(())
    }

    pub fn destroy_streams_and_events(&mut self, context: u64) {
        let streams = &mut self.gpu.streams;
        let mut ended = Vec::new();
        ended.extend(
            streams
                .live
                .iter()
                .filter(|(_, one)| one.context == context)
                .map(|(handle, _)| *handle),
        );
        ended.extend(
            streams
                .events
                .iter()
                .filter(|(_, one)| one.context == context)
                .map(|(handle, _)| *handle),
        );
        streams.null.remove(&context);
        streams.barriers.remove(&context);
        for handle in ended {
            self.gpu.streams.live.remove(&handle);
            self.gpu.streams.events.remove(&handle);
            self.gpu.driver.streams.remove(&handle);
            self.end(handle);
        }
    }

    pub fn stream_context(&mut self) -> Outcome {
        let stream = self.stream(0)?;
        self.store_word(self.arguments[1], self.gpu.streams.context_of(stream))
    }

    /// No context is a green one.
    pub fn stream_contexts(&mut self) -> Outcome {
        self.stream_context()?;
        self.store_if_wanted(self.arguments[2], &[0; 8])
    }

    pub fn stream_device(&mut self) -> Outcome {
        let stream = self.stream(0)?;
        let device = self
            .gpu
            .contexts
            .device_of(self.gpu.streams.context_of(stream));
        self.store_int(self.arguments[1], device)
    }

    pub fn stream_flags(&mut self) -> Outcome {
        let stream = self.stream(0)?;
        let is_blocking = self.gpu.streams.live[&stream].is_blocking;
        self.store_int(self.arguments[1], (!is_blocking).into())
    }

    pub fn stream_priority(&mut self) -> Outcome {
        let stream = self.stream(0)?;
        self.store_int(
            self.arguments[1],
            self.gpu.streams.live[&stream].priority as u32,
        )
    }

    pub fn stream_id(&mut self) -> Outcome {
        let stream = self.stream(0)?;
        self.store_word(self.arguments[1], stream)
    }

    /// No stream ever captures a graph.
    pub fn capture_status(&mut self) -> Outcome {
        self.stream(0)?;
        self.store_int(self.arguments[1], 0)
    }

    pub fn launch(&mut self, stream: u64, task: Task) -> u64 {
        let context = self.gpu.streams.context_of(stream);
        let front = self.gpu.streams.front(stream);
        let (serial, clock) = self.enqueue(stream, Some(context), front, task);
        self.gpu.streams.advance(stream, clock);
        serial
    }

    /// Puts what `act` does on a stream after all the earlier work of some devices, and before all their later work.
    pub fn serialized_with(
        &mut self,
        devices: &[u32],
        stream: u64,
        act: impl FnOnce(&mut Self) -> Outcome,
    ) -> Outcome {
        let mut contexts = BTreeSet::from_iter(devices.iter().copied().map(primary_of));
        for other in self.gpu.streams.live.values() {
            if devices.contains(&self.gpu.contexts.device_of(other.context)) {
                contexts.insert(other.context);
            }
        }
        let mut start = self.gpu.streams.front(stream);
        for context in &contexts {
            start.join(&self.end_of_context(*context));
        }
        self.gpu.streams.advance(stream, start);
        act(self)?;
        let end = self.gpu.streams.front(stream);
        for context in contexts {
            self.gpu.streams.barriers.insert(context, end.clone());
        }
        Ok(())
    }

    fn end_of_context(&self, context: u64) -> Clock {
        let mut end = self.gpu.queue.end_of(context);
        end.join(&self.gpu.streams.barrier(context));
        end
    }

    pub fn synchronize_stream(&mut self) -> Outcome {
        let stream = self.stream(0)?;
        self.synchronize(&self.gpu.streams.front(stream))
    }

    /// It waits neither for other devices nor for batches.
    pub fn synchronize_context(&mut self, context: u64) -> Outcome {
        self.synchronize(&self.end_of_context(context))
    }

    pub fn synchronize_device(&mut self) -> Outcome {
        let context = self.context_or_primary();
        self.synchronize_context(context)
    }

    /// A query does not wait.
    pub fn not_ready(stop: Stop) -> Outcome {
        match stop {
            Stop::Again => Err(Stop::Fails(cuda::NOT_READY)),
            Stop::Fails(_) => Err(stop),
        }
    }

    fn event(&mut self, index: usize) -> Outcome<Event> {
        let handle = self.arguments[index];
        match self.gpu.streams.events.get(&handle) {
            Some(event) => Ok(event.clone()),
            None => self.dead(Kind::Event, handle, cuda::INVALID_HANDLE),
        }
    }

    pub fn create_event(&mut self, flags: u64) -> Outcome {
        self.require(flags <= EVENT_FLAGS, "unknown flags")?;
        let handle = self.hand_out(Kind::Event, self.arguments[0])?;
        let event = Event {
            clock: None,
            has_timing: flags & DISABLE_TIMING == 0,
            context: self.context_or_primary(),
        };
        self.gpu.streams.events.insert(handle, event);
        Ok(())
    }

    pub fn destroy_event(&mut self) -> Outcome {
        let [handle] = self.take();
        if self.gpu.streams.events.remove(&handle).is_none() {
            return self.dead_on_release(Kind::Event, handle, cuda::INVALID_HANDLE);
        }
        self.end(handle);
        Ok(())
    }

    fn unfit_event(&mut self, what: &str) -> Outcome {
        self.misuse(
            &INVALID_ARGUMENT,
            what,
            format_args!("with {what}"),
            cuda::INVALID_HANDLE,
        )
    }

    pub fn record_event(&mut self) -> Outcome {
        let mut event = self.event(0)?;
        let stream = self.stream(1)?;
        if event.context != self.gpu.streams.context_of(stream) {
            return self.unfit_event("an event and a stream of two contexts");
        }
        let clock = self.gpu.streams.front(stream);
        self.gpu.streams.advance(stream, clock.clone());
        event.clock = Some(clock);
        self.gpu.streams.events.insert(self.arguments[0], event);
        Ok(())
    }

    pub fn order_after_event(&mut self) -> Outcome {
        let stream = self.stream(0)?;
        let mut clock = self.event(1)?.clock.unwrap_or_default();
        clock.join(&self.gpu.streams.front(stream));
        self.gpu.streams.advance(stream, clock);
        Ok(())
    }

    pub fn synchronize_event(&mut self) -> Outcome {
        let clock = self.event(0)?.clock.unwrap_or_default();
        self.synchronize(&clock)
    }

    /// Always a millisecond, so that a rate is finite.
    pub fn elapsed_time(&mut self) -> Outcome {
        for event in [self.event(1)?, self.event(2)?] {
            if !event.has_timing {
                return self.unfit_event("an event that has no timing");
            }
            let Some(clock) = event.clock else {
                return self.unfit_event("an event that has not been recorded");
            };
            self.wait(&clock).or_else(Self::not_ready)?;
        }
        self.store(self.arguments[0], &1f32.to_le_bytes())
    }

    pub fn queue_host_function(&mut self) -> Outcome {
        let stream = self.stream(0)?;
        self.require(self.arguments[1] != 0, "a null function")?;
        let ticket = self.launch(stream, Task::new(Job::HostFunction, Vec::new()));
        self.returned.host_function = Some(ticket);
        Ok(())
    }

    pub fn start_host_function(&mut self) -> Outcome {
        let [ticket] = self.take();
        let after = self.gpu.queue.get(ticket).map(|work| work.after.clone());
        self.thread().is_in_host_function = true;
        self.wait(&after.unwrap_or_default())
    }

    pub fn end_host_function(&mut self) -> Outcome {
        let [ticket] = self.take();
        let work = self.gpu.queue.get(ticket);
        if work.is_some_and(|work| matches!(work.job, Job::HostFunction)) {
            self.gpu.queue.remove(ticket);
        }
        self.gpu.threads.remove(&self.request.thread);
        Ok(())
    }
}
