//! Generates programs.
//!
//! Each descriptor number is only ever used for one kind of file, so a program from which steps have been taken still compares
//! nothing that depends on the machine. No path leaves the top cgroup or `/proc`, and only cgroups are changed.

mod arguments;
mod descriptors;
mod identity;
mod locks;
mod paths;
mod proc;
mod waiting;

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use understudy_model::cgroup::{Kernel, Layout, World};

use self::arguments::{call, named, number, octal, text};
use super::image;
use super::outputs::Form;
use super::program::{Action, Argument, Call, Step, TASKS, Task};

/// Cgroups, and those of their files that hold no pid.
const FILES: Range<u8> = 3..9;
/// Lists of pids.
const LISTS: Range<u8> = 9..11;
/// The files of `/proc` that are the same on any machine, and those that are not.
const PROC_FILES: Range<u8> = 11..13;
const MIXED_PROC_FILES: Range<u8> = 13..14;
const EPOLLS: Range<u8> = 14..16;
const INOTIFY: u8 = 16;
/// The first of two descriptors each.
const PIPE: u8 = 17;
const SOCKETS_FOR_FILES: u8 = 19;
const SOCKETS_FOR_LISTS: u8 = 21;

/// Adds a step or a few.
type Theme = fn(&mut Generator);

const THEMES: [Theme; 17] = [
    Generator::open,
    Generator::open,
    Generator::change_tree,
    Generator::look_at_file,
    Generator::change_metadata,
    Generator::use_attribute,
    Generator::transfer,
    Generator::announce,
    Generator::use_descriptor,
    Generator::pass_descriptor,
    Generator::lock,
    Generator::poll,
    Generator::use_epoll,
    Generator::use_inotify,
    Generator::change_identity,
    Generator::use_proc,
    Generator::change_tasks,
];

/// What a descriptor is open on, if no call has failed.
#[derive(Clone)]
struct Opened {
    /// Empty for a directory.
    name: &'static str,
    /// Tells open file descriptions apart.
    description: usize,
}

struct Generator {
    random: Rng,
    kernel: Kernel,
    layout: Layout,
    top: String,
    steps: Vec<Step>,
    /// The task that takes the next step.
    task: Task,
    /// The process of each task that should be alive.
    processes: BTreeMap<Task, Task>,
    zombies: Vec<Task>,
    born: Task,
    /// By process and descriptor.
    opened: BTreeMap<(Task, u8), Opened>,
    /// The descriptions that two processes have had before epoll has seen them.
    shared: Vec<usize>,
    polled: Vec<usize>,
}

/// A program of about `len` steps, with weights of its own.
pub fn generate(world: &World, seed: u64, len: usize) -> Vec<Step> {
    let mut generator = Generator {
        random: Rng::with_seed(seed),
        kernel: world.kernel_version(),
        layout: world.layout_kind(),
        top: image::top(world.layout_kind()).0,
        steps: Vec::new(),
        task: 0,
        processes: BTreeMap::from([(0, 0)]),
        zombies: Vec::new(),
        born: 1,
        opened: BTreeMap::new(),
        shared: Vec::new(),
        polled: Vec::new(),
    };
    let mut themes = vec![Generator::open as Theme];
    for theme in THEMES {
        themes.extend(vec![theme; generator.pick([0, 1, 1, 2, 6])]);
    }
    generator.prepare();
    while generator.steps.len() < len {
        if generator.one_in(3) {
            generator.task = generator.pick(generator.tasks());
        }
        let theme = generator.pick(themes.clone());
        theme(&mut generator);
    }
    generator.steps
}

impl Generator {
    fn pick<T>(&mut self, items: impl IntoIterator<Item = T>) -> T {
        let chosen = self.random.choice(Vec::from_iter(items));
        chosen.expect("there is something to pick")
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    /// Adds each of the options with a chance of one in so many.
    fn flags<const N: usize>(
        &mut self,
        mut flags: Argument,
        options: [(Argument, u32); N],
    ) -> Argument {
        for (option, rarity) in options {
            if self.one_in(rarity) {
                flags = flags.with(option);
            }
        }
        flags
    }

    fn tasks(&self) -> Vec<Task> {
        self.processes.keys().copied().collect()
    }

    fn process(&self) -> Task {
        self.processes[&self.task]
    }

    /// Any task that has been or could be, and most often a live one.
    fn some_task(&mut self) -> Task {
        if self.one_in(6) {
            return self.random.u8(..TASKS);
        }
        self.pick(self.tasks())
    }

    fn act(&mut self, action: Action) {
        self.steps.push(Step {
            task: self.task,
            action,
        });
    }

    fn add(&mut self, call: Call) {
        self.act(Action::Call(call));
    }

    fn name_at(&self, descriptor: u8) -> Option<&'static str> {
        Some(self.opened.get(&(self.process(), descriptor))?.name)
    }

    /// One of these descriptors, and most often one that is open on such a name.
    fn descriptor_with(&mut self, range: Range<u8>, wanted: impl Fn(&str) -> bool) -> u8 {
        let fits = |descriptor: &u8| self.name_at(*descriptor).is_some_and(&wanted);
        let fitting = Vec::from_iter(range.clone().filter(fits));
        if fitting.is_empty() || self.one_in(12) {
            return self.random.u8(range);
        }
        self.pick(fitting)
    }

    fn descriptor(&mut self, range: Range<u8>) -> u8 {
        self.descriptor_with(range, |_| true)
    }

    fn add_opening(&mut self, call: Call, descriptor: u8, name: &'static str) {
        let description = self.steps.len();
        self.opened
            .insert((self.process(), descriptor), Opened { name, description });
        self.add(call.yielding(descriptor));
    }

    fn note_sharing(&mut self, description: usize) {
        if !self.polled.contains(&description) {
            self.shared.push(description);
        }
    }

    fn prepare(&mut self) {
        let pair = || Argument::Output(Form::Numbers, 8);
        self.add(
            call("pipe2", [pair(), named!(O_NONBLOCK)])
                .yielding(PIPE)
                .yielding(PIPE + 1),
        );
        for first in [SOCKETS_FOR_FILES, SOCKETS_FOR_LISTS] {
            let arguments = [named!(AF_UNIX), named!(SOCK_SEQPACKET), number(0), pair()];
            self.add(
                call("socketpair", arguments)
                    .yielding(first)
                    .yielding(first + 1),
            );
        }
        self.add(call("inotify_init1", [named!(IN_NONBLOCK)]).yielding(INOTIFY));
        for descriptor in EPOLLS {
            self.add(call("epoll_create1", [number(0)]).yielding(descriptor));
        }
        if self.layout == Layout::V2 && !self.one_in(4) {
            self.write_file("cgroup.subtree_control", "+pids +cpuset");
        }
        for name in paths::CGROUPS.into_iter().chain([paths::FREEZABLE]) {
            self.add(call("mkdir", [text(name), octal(0o755)]));
        }
        for _ in 0..self.random.u8(1..3) {
            self.give_birth(false);
        }
    }

    fn give_birth(&mut self, is_thread: bool) {
        if self.born == TASKS {
            return;
        }
        let (child, process) = (self.born, self.process());
        self.born += 1;
        if is_thread {
            self.processes.insert(child, process);
            return self.act(Action::Thread(child));
        }
        self.processes.insert(child, child);
        for descriptor in 0..EPOLLS.start {
            if let Some(opened) = self.opened.get(&(process, descriptor)).cloned() {
                self.note_sharing(opened.description);
                self.opened.insert((child, descriptor), opened);
            }
        }
        self.act(Action::Fork(child));
    }

    fn exit(&mut self) {
        let task = self.task;
        self.act(Action::Exit);
        if self.process() == task {
            self.zombies.push(task);
        }
        self.processes
            .retain(|other, process| *other != task && *process != task);
        self.task = 0;
    }

    fn change_tasks(&mut self) {
        let task = self.task;
        match self.random.u8(..12) {
            0 | 1 => self.give_birth(false),
            2 => self.give_birth(true),
            3 if task != 0 => self.exit(),
            4 => {
                if let Some(task) = self.zombies.pop() {
                    self.steps.push(Step {
                        task,
                        action: Action::Reap,
                    });
                }
            }
            5 if self.process() == task => self.execute(),
            _ => self.move_task(),
        }
    }

    /// For the first thread of a process.
    fn execute(&mut self) {
        let task = self.task;
        self.processes
            .retain(|other, process| *other == task || *process != task);
        self.act(Action::Execute);
    }

    /// Adds a call that may sleep, and lets another task take one step meanwhile. Nothing is added if there is no other process.
    fn add_wait(&mut self, call: Call, step: impl FnOnce(&mut Self)) {
        let (waiter, process) = (self.task, self.process());
        let others = self
            .processes
            .iter()
            .filter(|(_, other)| **other != process);
        let Some(other) = self
            .random
            .choice(Vec::from_iter(others.map(|(task, _)| *task)))
        else {
            return;
        };
        self.task = other;
        step(self);
        self.task = waiter;
        let meanwhile = Box::new(self.steps.pop().expect("a step has been added"));
        self.act(Action::Wait { call, meanwhile });
    }
}
