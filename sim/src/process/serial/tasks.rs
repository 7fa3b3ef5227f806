//! The threads and processes of the machine, and which of them can run.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::{Index, IndexMut};
use std::time::Duration;

use understudy_model::machine::run_queue::{Lane, RunQueue};
use understudy_model::machine::{FaultSite, Lineage, fingerprint};

use super::effort::Effort;
use super::witness::History;
use crate::process::Pid;
use crate::process::template::ThreadLinks;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It is running or in the queue, unless it is frozen.
    Runnable,
    /// It is stopped before a call that cannot finish yet.
    Waiting,
    /// It is in a loop that only another task can end.
    Spinning,
    /// By job control.
    Stopped,
    /// The child of its `vfork` has its memory.
    Lending,
    /// It has exited, and its end cannot be reported until others have ended.
    Exited,
}

/// Where a task has stopped.
#[derive(Clone)]
pub enum Position {
    /// Before a call, with the site of the turn that it has asked for.
    Call(Option<FaultSite>),
    /// Before its own code.
    UserCode(Option<Resumption>),
}

/// A scheduling point that is not before a call.
#[derive(Clone)]
pub enum Resumption {
    Start,
    /// It has made a thread, which may take a lock before it does.
    AfterBirth,
    /// Other threads can see what its call has changed before it has told them.
    AfterChange(FaultSite),
}

#[derive(Clone)]
pub struct Task {
    pub process: Pid,
    /// Its place in the order of births.
    pub rank: u32,
    pub lineage: Lineage,
    pub children_made: u32,
    pub state: State,
    pub position: Position,
    pub is_frozen: bool,
    /// Whether the service wants to hear of its next call.
    pub is_intercepted: bool,
    /// Whether it has been preempted, and has not gone on since.
    pub was_held: bool,
    /// Whether its last call makes a task.
    pub is_giving_birth: bool,
    /// Whether a signal may have been sent to it since it last ran its own code.
    pub may_have_signal: bool,
    /// Whether an exec has given it the CPU's own clock back.
    pub has_real_clock: bool,
    pub links: ThreadLinks,
    pub history: History,
    /// The task whose memory it has borrowed by `vfork`.
    pub lender: Option<Pid>,
    pub effort: Effort,
    pub entropy: fastrand::Rng,
}

impl Task {
    /// Which of its simulated calls it is about to make, or has just made, if it is at one.
    pub fn simulated_call_at_hand(&self) -> Option<u32> {
        match self.position {
            Position::Call(Some(_)) => Some(self.history.simulated_calls + 1),
            _ => {
                Some(self.history.simulated_calls).filter(|_| self.history.was_last_call_simulated)
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct Process {
    /// `None` if that is the launcher.
    pub parent: Option<Pid>,
    pub children: BTreeSet<Pid>,
    /// Its children that have ended, and that it has not been seen to reap.
    pub zombies: BTreeSet<Pid>,
    /// Whether it has asked the kernel for something that a `fork` of it would not have.
    pub has_special_role: bool,
    /// By rank.
    pub threads: BTreeMap<u32, Pid>,
    /// Tells its address space from the others.
    pub space: u32,
    /// Whether it may have a writable mapping in common with another process.
    pub shares_memory: bool,
    /// The signals whose handlers have `SA_RESTART`, on a host that decodes `SetSignalAction`.
    pub restarting_signals: u64,
    /// Its children that have asked for a signal when it ends.
    pub mourners: BTreeSet<Pid>,
    /// How many asynchronous transfers it has begun, and not collected.
    pub transfers_in_flight: u64,
    /// What its clocks of CPU time read.
    pub cpu_time: Duration,
}

impl Process {
    pub fn has_children(&self) -> bool {
        !self.children.is_empty() || !self.zombies.is_empty()
    }
}

#[derive(Clone, Default)]
pub struct Tasks {
    pub queue: RunQueue,
    /// Goes into each task's random bytes.
    pub salt: u64,
    threads: HashMap<Pid, Task>,
    processes: BTreeMap<Pid, Process>,
    births: u32,
    spaces: u32,
}

impl Index<Pid> for Tasks {
    type Output = Task;

    fn index(&self, pid: Pid) -> &Task {
        &self.threads[&pid]
    }
}

impl IndexMut<Pid> for Tasks {
    fn index_mut(&mut self, pid: Pid) -> &mut Task {
        self.threads.get_mut(&pid).expect("no id outlives its task")
    }
}

impl Tasks {
    pub fn len(&self) -> usize {
        self.threads.len()
    }

    pub fn get(&self, pid: Pid) -> Option<&Task> {
        self.threads.get(&pid)
    }

    /// The process of a live thread.
    pub fn process_of(&self, thread: Pid) -> &Process {
        &self.processes[&self[thread].process]
    }

    pub fn process_of_mut(&mut self, thread: Pid) -> &mut Process {
        let process = self[thread].process;
        self.processes
            .get_mut(&process)
            .expect("no thread outlives its process")
    }

    pub fn processes(&self) -> Vec<Pid> {
        self.processes.keys().copied().collect()
    }

    /// The threads of a thread's process, the first one first.
    pub fn siblings(&self, thread: Pid) -> Vec<Pid> {
        self.process_of(thread).threads.values().copied().collect()
    }

    /// Every thread, the oldest first.
    pub fn all(&self) -> Vec<Pid> {
        let mut all = Vec::from_iter(self.threads.keys().copied());
        all.sort_by_key(|pid| self[*pid].rank);
        all
    }

    pub fn new_space(&mut self) -> u32 {
        self.spaces += 1;
        self.spaces
    }

    pub fn admit_process(&mut self, pid: Pid, parent: Option<Pid>, lineage: Lineage) {
        let process = Process {
            space: self.new_space(),
            ..Process::default()
        };
        self.processes.insert(pid, process);
        self.admit_thread(pid, pid, lineage);
        self.set_parent(pid, parent);
    }

    pub fn admit_thread(&mut self, pid: Pid, process: Pid, lineage: Lineage) {
        self.births += 1;
        let task = Task {
            process,
            rank: self.births,
            entropy: fastrand::Rng::with_seed(fingerprint((&lineage, self.salt))),
            lineage,
            children_made: 0,
            state: State::Runnable,
            position: Position::UserCode(Some(Resumption::Start)),
            is_frozen: false,
            is_intercepted: false,
            was_held: false,
            is_giving_birth: false,
            may_have_signal: false,
            has_real_clock: false,
            links: ThreadLinks::default(),
            history: History::default(),
            lender: None,
            effort: Effort::default(),
        };
        self.threads.insert(pid, task);
        let rank = self.births;
        self.process_of_mut(pid).threads.insert(rank, pid);
    }

    /// A parent that is not in the machine stands for the launcher.
    pub fn set_parent(&mut self, process: Pid, parent: Option<Pid>) {
        let parent = parent.filter(|parent| self.processes.contains_key(parent));
        self.process_of_mut(process).parent = parent;
        if let Some(parent) = parent {
            self.process_of_mut(parent).children.insert(process);
        }
    }

    /// A process's first thread goes last, and takes the process with it.
    pub fn remove(&mut self, pid: Pid) {
        self.queue.remove(pid);
        let rank = self[pid].rank;
        self.process_of_mut(pid).threads.remove(&rank);
        self.threads.remove(&pid);
        let parent = self
            .processes
            .remove(&pid)
            .and_then(|process| process.parent);
        if let Some(parent) = parent.and_then(|parent| self.processes.get_mut(&parent)) {
            parent.children.remove(&pid);
            parent.mourners.remove(&pid);
            parent.zombies.insert(pid);
        }
    }

    /// Puts a task at the back of the lane that it belongs in.
    pub fn enqueue(&mut self, pid: Pid) {
        self[pid].state = State::Runnable;
        let task = &self.threads[&pid];
        if task.is_frozen {
            return;
        }
        if task.effort.is_busy() {
            self.queue.push_back(pid, Lane::Busy);
        } else if let Position::Call(Some(_)) = task.position {
            self.queue.push_calling(pid, task.rank);
        } else {
            self.queue.push_back(pid, Lane::Ready);
        }
    }

    /// Has a task run next.
    pub fn put_first(&mut self, pid: Pid) {
        self[pid].state = State::Runnable;
        if !self[pid].is_frozen {
            self.queue.push_front(pid);
        }
    }

    /// Has the task that has just run return to its own code next.
    pub fn go_on(&mut self, pid: Pid) {
        self[pid].position = Position::UserCode(None);
        self.put_first(pid);
    }

    /// Has the task that has just run go on next, unless it is busy.
    pub fn go_on_or_give_way(&mut self, pid: Pid, position: Position) {
        self[pid].position = position;
        if self[pid].effort.is_busy() {
            self.enqueue(pid);
        } else {
            self.put_first(pid);
        }
    }

    fn can_be_woken(&self, pid: Pid) -> bool {
        matches!(self[pid].state, State::Waiting | State::Spinning)
    }

    pub fn wake(&mut self, pid: Pid) {
        if self.can_be_woken(pid) {
            self.enqueue(pid);
        }
    }

    /// As [`Self::wake`], and it runs before whoever has woken it.
    pub fn wake_first(&mut self, pid: Pid) {
        if self.can_be_woken(pid) {
            self.put_first(pid);
        }
    }

    pub fn signal_thread(&mut self, thread: Pid) {
        self[thread].may_have_signal = true;
        self.wake(thread);
    }

    /// The kernel offers a process's signal to its first thread first (`complete_signal`). It takes none of them for one
    /// that could have it, since all are stopped, so whichever runs first gets it.
    pub fn signal_process(&mut self, process: Pid) {
        let threads = self.siblings(process);
        if threads.len() > 1 {
            self.wake_first(process);
        }
        for thread in threads {
            self.signal_thread(thread);
        }
    }

    pub fn set_frozen(&mut self, pid: Pid, is_frozen: bool) {
        self[pid].is_frozen = is_frozen;
        if is_frozen {
            self.queue.remove(pid);
        } else if self[pid].state == State::Runnable && !self.queue.contains(pid) {
            self.enqueue(pid);
        }
    }
}
