//! Answers the stand-in libraries of every process of a run.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use understudy_model::gds::gpu::{ARGUMENTS_MAX, Event, Function, Gpu, Hardware, Misuse, Request};

use understudy_model::machine::journal::{Entry, Hold, Keeping};
use understudy_model::machine::{Chooser, FaultSite};

use super::addresses;
use super::caller::Caller;
use crate::messages::{self, Complaints};
use crate::process::syscall::Syscall;
use crate::process::{Call, Halt, Handled, Memory, Order, Pid, ProcFs, Service, Verdict};

// As `standin/library.c` has them.

const SIGNATURE: i32 = -0x67_6473;
const DONE: i64 = 0;
const AGAIN: i64 = 1;
const HOST_FUNCTION: i64 = 2;
const EARLY: i64 = 3;
/// A loop may make one mistake with a million buffers.
const INSTANCES_MAX: usize = 1000;
const NAME_WORDS: usize = 5;
const REQUEST_WORDS: usize = NAME_WORDS + ARGUMENTS_MAX + 3;

/// A rule that a process has broken.
#[derive(Clone, Debug)]
pub struct Incident {
    /// The first with its cause.
    pub misuse: Misuse,
    /// The status of the process, if it did this by exiting.
    pub at_exit: Option<i32>,
    /// The different calls that have made this mistake, or the sizes of the buffers that have leaked.
    pub instances: BTreeSet<String>,
}

impl Incident {
    fn add_instances(&mut self, misuse: &Misuse) {
        let room = INSTANCES_MAX - self.instances.len();
        let sizes = misuse.buffer_sizes.iter().take(room);
        self.instances
            .extend(sizes.map(|len| format!("buffers of {len} bytes")));
        if misuse.size.is_none() && room > 0 {
            self.instances.insert(misuse.text.clone());
        }
    }
}

/// One simulated machine, on which each process has a GPU of its own.
pub struct Server {
    /// Decides on the faults. Mistakes count only while it is enabled, and so not during a set-up or a check.
    pub chooser: Chooser,
    /// How many calls have been answered, besides those that only ask what there is.
    pub calls: u64,
    /// How many calls have failed, or have had nothing to give.
    pub fruitless_calls: u64,
    /// What has happened.
    pub entries: Vec<Entry>,
    /// One for each rule and cause.
    pub incidents: Vec<Incident>,
    complaints: Complaints,
    hardware: Hardware,
    keeping: Keeping,
    is_real_time: bool,
    /// Whether an allocation has failed by a limit of the host. What follows is not held against the program.
    is_short_of_memory: bool,
    /// The mistakes that have gone to standard error, if they go there.
    printed: Complaints,
    gpus: HashMap<Pid, Gpu>,
    /// Threads are numbered as they make their first calls.
    numbers: HashMap<Pid, usize>,
    now: Duration,
}

impl Server {
    /// With `prints`, mistakes and complaints go to standard error as they arise.
    pub fn new(
        hardware: Hardware,
        chooser: Chooser,
        keeping: Keeping,
        is_real_time: bool,
        prints: bool,
    ) -> Self {
        Self {
            chooser,

            calls: 0,
            fruitless_calls: 0,
            entries: Vec::new(),
            incidents: Vec::new(),
            complaints: Complaints::new(prints),
            hardware,
            keeping,
            is_real_time,
            is_short_of_memory: false,
            printed: Complaints::new(prints),
            gpus: HashMap::new(),
            numbers: HashMap::new(),
            now: Duration::ZERO,
        }
    }

    /// A server in the same state. An error says what the program has done that a copy could not follow.
    pub fn copy(&self) -> Result<Self, &'static str> {
        if !self.gpus.is_empty() {
            return Err("has used its GPU");
        }
        Ok(Self {
            chooser: self.chooser.clone(),
            entries: self.entries.clone(),
            incidents: self.incidents.clone(),
            complaints: self.complaints.clone(),
            printed: self.printed.clone(),
            gpus: HashMap::new(),
            numbers: self.numbers.clone(),
            ..*self
        })
    }

    /// What has failed because the stand-in cannot do it.
    pub fn take_complaints(&mut self) -> Vec<String> {
        std::mem::take(&mut self.complaints.all)
    }

    fn on_request(&mut self, call: &mut Call, message: u64) -> Handled {
        let words: [u64; REQUEST_WORDS] = call.get(message)?;
        let [.., per_thread_stream, version, texts] = words;
        let name = Vec::from_iter(
            words[..NAME_WORDS]
                .iter()
                .flat_map(|word| word.to_le_bytes())
                .take_while(|byte| *byte != 0),
        );
        let function = str::from_utf8(&name)
            .ok()
            .and_then(Function::named)
            .ok_or(Halt::Errno(libc::ENOSYS))?;
        call.take_turn(|| FaultSite::new(name.escape_ascii().to_string(), ""))?;
        if !self.gpus.contains_key(&call.process) {
            let base = addresses::choose(call)?;
            let gpu = Gpu::new(self.hardware, base).with_capacity(addresses::capacity());
            self.gpus.insert(
                call.process,
                if self.is_real_time { gpu.eager() } else { gpu },
            );
        }
        let request = Request {
            thread: call.tid,
            per_thread_stream: per_thread_stream != 0,
            version: version as u32,
            texts,
            ..Request::new(function, &words[NAME_WORDS..])
        };
        let gpu = self
            .gpus
            .get_mut(&call.process)
            .expect("it has just been looked up");
        let returned = gpu.call(
            &mut Caller {
                call,
                chooser: &mut self.chooser,
            },
            &request,
        );
        self.is_short_of_memory |= gpu.has_exceeded_capacity();
        gpu.take_events()
            .into_iter()
            .for_each(|event| self.record(call.tid, event));
        let Some(returned) = returned else {
            return Ok(Verdict::Return(AGAIN));
        };
        self.calls += u64::from(!function.is_probe());
        self.fruitless_calls += u64::from(returned.is_fruitless);
        let reply = [
            returned.value as u64,
            returned.errno.unwrap_or(0) as u64,
            returned.host_function.unwrap_or(0),
        ];
        call.put(message + size_of_val(&words) as u64, reply)?;
        if let Some((span, is_open)) = returned.remap {
            let remapped = addresses::set_access(call, span, is_open);
            if remapped == Err(Halt::Errno(libc::ENOMEM)) {
                self.is_short_of_memory = true;
                self.complain(
                    "the host refuses the program pinned memory; raise `ulimit -v`".into(),
                );
            }
            remapped?;
        }
        Ok(Verdict::Return(match returned.host_function {
            Some(_) => HOST_FUNCTION,
            None if returned.is_early => EARLY,
            None => DONE,
        }))
    }

    fn record(&mut self, thread: Pid, event: Event) {
        match event {
            Event::Call(what, result) if self.keeps_entries() => {
                let actor = self.name(thread);
                self.log(Some(actor), what, result);
            }
            Event::Call(..) => {}
            Event::Work(lane, what, result) => self.log(Some(lane), what, result),
            Event::Fault(what) => self.log(None, what, String::new()),
            Event::Misuse(misuse) => self.charge(misuse, None),
            Event::Unsupported(what) => self.complain(what),
        }
    }

    fn keeps_entries(&self) -> bool {
        self.keeping != Keeping::None
            && (self.keeping != Keeping::Timeline || self.chooser.is_enabled())
    }

    fn log(&mut self, actor: Option<String>, what: String, result: String) {
        if !self.keeps_entries() {
            return;
        }
        self.keeping.add(
            &mut self.entries,
            Entry {
                event: (),
                time: self.now,
                actor,
                concerns: None,
                what,
                result,
                errno: None,
                after: None,
            },
        );
        messages::print_entries(self.keeping, &mut self.entries);
    }

    fn charge(&mut self, misuse: Misuse, at_exit: Option<i32>) {
        let is_alike = |known: &&mut Incident| {
            (known.misuse.rule, &known.misuse.cause, known.at_exit)
                == (misuse.rule, &misuse.cause, at_exit)
        };
        if !self.chooser.is_enabled() || self.is_short_of_memory {
            return;
        }
        if let Some(known) = self.incidents.iter_mut().find(is_alike) {
            known.add_instances(&misuse);
            // Each process has leaked its own.
            if let (Some(total), Some(size)) = (&mut known.misuse.size, misuse.size) {
                *total += size;
            }
            return;
        }
        if self.printed.are_printed {
            self.printed.add(format!(
                "error[{}]: the program {}",
                misuse.rule.name, misuse.text
            ));
        } else {
            self.log(
                None,
                format!("{}: it {}", misuse.rule.name, misuse.text),
                String::new(),
            );
        }
        let mut incident = Incident {
            misuse: misuse.clone(),
            at_exit,
            instances: BTreeSet::new(),
        };
        incident.add_instances(&misuse);
        self.incidents.push(incident);
    }
}

impl Service for Server {
    fn call(&mut self, call: &mut Call, syscall: &Syscall) -> Handled {
        match *syscall {
            Syscall::ReadAhead(SIGNATURE, message) => self.on_request(call, message),
            Syscall::Birth(birth) => {
                let is_thread = birth.has(libc::CLONE_THREAD);
                let child = call.give_birth(&birth)?;
                let inherited = self
                    .gpus
                    .get(&call.process)
                    .filter(|_| !is_thread)
                    .map(Gpu::forked);
                self.gpus.extend(inherited.map(|gpu| (child, gpu)));
                Ok(Verdict::Pass)
            }
            _ => Ok(Verdict::Pass),
        }
    }

    fn started(&mut self, _: Pid, _: &ProcFs) -> io::Result<()> {
        Ok(())
    }

    fn executed(&mut self, process: Pid, _: Pid) {
        self.gpus.remove(&process);
    }

    fn ended(&mut self, tid: Pid, status: ExitStatus) {
        let left = self
            .gpus
            .remove(&tid)
            .filter(|_| status.code().is_some())
            .map(|gpu| gpu.left_over());
        left.into_iter()
            .flatten()
            .for_each(|misuse| self.charge(misuse, status.code()));
    }

    fn faulted(&mut self, process: Pid, address: u64) {
        let misuse = self.gpus.get(&process).and_then(|gpu| gpu.touched(address));
        misuse
            .into_iter()
            .for_each(|misuse| self.charge(misuse, None));
    }

    fn catch_up(&mut self, now: Duration, _: &ProcFs, _: &mut Vec<Order>) -> Duration {
        self.now = now;
        Duration::ZERO
    }

    fn deadline(&self) -> Option<Duration> {
        None
    }

    fn complain(&mut self, what: String) {
        self.complaints.add(what);
    }

    fn chooser(&mut self) -> &mut Chooser {
        &mut self.chooser
    }

    fn note_hold(&mut self, task: Pid, hold: Hold, site: &FaultSite) {
        let entry = Entry::of_hold((), self.now, self.name(task), hold, site);
        self.keeping.add(&mut self.entries, entry);
    }

    fn name(&mut self, task: Pid) -> String {
        let next = self.numbers.len() + 1;
        format!("P{}", self.numbers.entry(task).or_insert(next))
    }
}
