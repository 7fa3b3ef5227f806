//! Generates the calls on the files of `/proc` that the simulator makes up.

use super::arguments::{call, named, number, structure, text};
use super::{FILES, Generator, LISTS, MIXED_PROC_FILES, PROC_FILES};
use crate::cgroup::conform::calls::outputs::Form;
use crate::cgroup::conform::calls::program::{Argument, pid_mark};

/// Enough for the table of mounts of any host.
const TEXT_LEN: u16 = 60_000;

impl Generator {
    fn task_folder(&mut self) -> String {
        match self.random.u8(..5) {
            0 | 1 => "/proc/self".into(),
            2 => "/proc/thread-self".into(),
            _ => format!("/proc/{}", pid_mark(self.some_task())),
        }
    }

    pub(super) fn use_proc(&mut self) {
        match self.random.u8(..16) {
            0..4 => self.open_proc_file(),
            4..9 => {
                let descriptor = self.descriptor(PROC_FILES);
                self.read_or_seek(descriptor);
            }
            9 => {
                let descriptor = self.descriptor_with(PROC_FILES, |name| name == "oom_score_adj");
                self.write_to(descriptor);
            }
            10 | 11 => self.read_facts(),
            12 => {
                let descriptor = self.descriptor(FILES.start..PROC_FILES.end);
                let (link, form) = self.pick([
                    (format!("/proc/self/fd/{descriptor}"), Form::Pids),
                    ("/proc/self/cwd".into(), Form::Bytes),
                ]);
                self.add(call(
                    "readlink",
                    [text(link), Argument::Output(form, 200), number(200)],
                ));
            }
            13 => {
                let descriptor = number(self.descriptor(PROC_FILES.start..MIXED_PROC_FILES.end));
                if self.one_in(2) {
                    self.add(call(
                        "fstat",
                        [descriptor, Argument::Output(Form::Mode, 144)],
                    ));
                } else {
                    self.add(call(
                        "fstatfs",
                        [descriptor, Argument::Output(Form::Statfs, 120)],
                    ));
                }
            }
            14 => self.add(call(
                "sched_getaffinity",
                [number(0), number(8), Argument::Output(Form::Numbers, 8)],
            )),
            _ => {
                let cpus = structure(&[(number(self.pick([0, 1, 2, 3, 12, 255])), 8)], None);
                self.add(call("sched_setaffinity", [number(0), number(8), cpus]));
            }
        }
    }

    fn open_proc_file(&mut self) {
        let name = self.pick(["cgroup", "cgroup", "cgroup", "cpuset", "oom_score_adj"]);
        let path = format!("{}/{name}", self.task_folder());
        // The owners of these files are not modelled, and the first task is always root.
        let access = if name == "oom_score_adj" && self.task == 0 {
            named!(O_RDWR)
        } else {
            named!(O_RDONLY)
        };
        let flags = self.flags(access, [(named!(O_CLOEXEC), 3), (named!(O_NONBLOCK), 6)]);
        let descriptor = self.random.u8(PROC_FILES);
        self.add_opening(call("open", [text(path), flags]), descriptor, name);
    }

    fn read_facts(&mut self) {
        let descriptor = MIXED_PROC_FILES.start;
        if self.name_at(descriptor).is_none() || self.one_in(2) {
            let path = match self.random.u8(..8) {
                0 => "/proc/self/mountinfo".into(),
                1 => "/proc/mounts".into(),
                2 | 3 if self.task == 0 => format!(
                    "/proc/self/fdinfo/{}",
                    self.descriptor(FILES.start..LISTS.end)
                ),
                _ => format!("{}/status", self.task_folder()),
            };
            self.add_opening(
                call("open", [text(path), named!(O_RDONLY)]),
                descriptor,
                "facts",
            );
        }
        let buffer = Argument::Output(Form::Facts, TEXT_LEN);
        self.add(call(
            "pread64",
            [number(descriptor), buffer, number(TEXT_LEN), number(0)],
        ));
    }
}
