//! Generates reads, writes and the other calls on a descriptor.

use understudy_model::cgroup::Layout;

use super::arguments::{call, named, null, number, structure, text};
use super::paths::{CGROUPS, FREEZABLE};
use super::{
    FILES, Generator, LISTS, MIXED_PROC_FILES, PIPE, PROC_FILES, SOCKETS_FOR_FILES,
    SOCKETS_FOR_LISTS,
};
use crate::cgroup::conform::calls::outputs::Form;
use crate::cgroup::conform::calls::program::{Argument, Call, pid_mark};

const OFFSETS: [i64; 8] = [0, 0, 0, 1, 3, 12, 100, -1];
const LENGTHS: [u16; 7] = [0, 1, 2, 5, 200, 200, 200];
/// `CMSG_LEN` and `CMSG_SPACE` for one descriptor.
const CONTROL_LEN: u16 = 20;
const CONTROL_SPACE: u16 = 24;

fn write(descriptor: u8, value: &str) -> Call {
    call(
        "write",
        [number(descriptor), text(value), number(value.len() as i64)],
    )
}

impl Generator {
    fn value_for(&mut self, descriptor: u8) -> String {
        if LISTS.contains(&descriptor) {
            let other = pid_mark(self.some_task());
            return self
                .pick(["0", "0", &other, &other, &other, "", "junk"])
                .into();
        }
        let values: &[&str] = match self.name_at(descriptor).unwrap_or_default() {
            _ if self.one_in(12) => &["", "junk", "-1"],
            "cgroup.subtree_control" => {
                &["+pids", "+cpuset", "+pids +cpuset\n", "-pids", "-cpuset"]
            }
            "cpuset.cpus" => &["0", "0-1\n", "1", "\n"],
            "pids.max" | "cgroup.max.depth" | "cgroup.max.descendants" => {
                &["max", "max\n", "1", "3", "1000\n"]
            }
            "oom_score_adj" => &["0", "500\n", "-500", "1001"],
            _ => &["0", "1\n"],
        };
        self.pick(values).to_string()
    }

    /// The last step is the write.
    pub(super) fn write_file(&mut self, path: &str, value: &str) {
        let name = path.rsplit('/').next().unwrap_or_default();
        let is_list = ["cgroup.procs", "cgroup.threads", "tasks"].contains(&name);
        let descriptor = if is_list { LISTS.start } else { FILES.start };
        let open = call(
            "open",
            [text(format!("{}/{path}", self.top)), named!(O_WRONLY)],
        );
        self.add_opening(open, descriptor, "another");
        self.add(write(descriptor, value));
    }

    pub(super) fn move_task(&mut self) {
        let path = format!("{}/{}", self.cgroup(), self.list_name());
        let task = pid_mark(self.some_task());
        self.write_file(path.trim_start_matches('/'), &task);
    }

    /// Does something that the kernel may announce, in its last step.
    pub(super) fn announce(&mut self) {
        match self.random.u8(..10) {
            0..4 if self.layout != Layout::V1 => {
                let state = self.pick(["0", "1"]);
                self.write_file(&format!("{FREEZABLE}/cgroup.freeze"), state);
            }
            4 => {
                let cgroup = self.pick(CGROUPS);
                let path = text(format!("{}/{cgroup}", self.top));
                self.add(call("rmdir", [path]));
            }
            5 if self.task != 0 && self.one_in(3) => self.exit(),
            _ => self.move_task(),
        }
    }

    pub(super) fn transfer(&mut self) {
        match self.random.u8(..12) {
            0 => {
                let descriptor = number(self.descriptor(LISTS));
                self.add(call(
                    "pread64",
                    [
                        descriptor,
                        Argument::Output(Form::Pids, 200),
                        number(200),
                        number(0),
                    ],
                ));
            }
            1 => self.list(),
            2..7 => {
                let descriptor = self.descriptor_with(FILES, |name| !name.is_empty());
                self.read_or_seek(descriptor);
            }
            7 => self.copy_to_pipe(),
            _ => {
                let descriptor =
                    self.descriptor_with(FILES.start..LISTS.end, |name| !name.is_empty());
                self.write_to(descriptor);
            }
        }
    }

    pub(super) fn write_to(&mut self, descriptor: u8) {
        let value = self.value_for(descriptor);
        let call = match self.random.u8(..6) {
            0 => {
                let len = number(value.len() as i64);
                call(
                    "pwrite64",
                    [
                        number(descriptor),
                        text(value),
                        len,
                        number(self.pick(OFFSETS)),
                    ],
                )
            }
            1 => call(
                "writev",
                [
                    number(descriptor),
                    Argument::Vector(vec![text(value), text("\n")]),
                    number(2),
                ],
            ),
            _ => write(descriptor, &value),
        };
        self.add(call);
    }

    pub(super) fn read_or_seek(&mut self, descriptor: u8) {
        let descriptor = number(descriptor);
        let len = self.pick(LENGTHS);
        let buffer = Argument::Output(Form::Bytes, len);
        let offset = number(self.pick(OFFSETS));
        let call = match self.random.u8(..10) {
            0..4 => call("read", [descriptor, buffer, number(len)]),
            4 | 5 => call("pread64", [descriptor, buffer, number(len), offset]),
            6 => call(
                "readv",
                [
                    descriptor,
                    Argument::Vector(vec![Argument::Output(Form::Bytes, 3), buffer]),
                    number(2),
                ],
            ),
            7 => call("lseek", [descriptor, number(0), named!(SEEK_SET)]),
            _ => {
                let whence = self.pick([
                    named!(SEEK_SET),
                    named!(SEEK_CUR),
                    named!(SEEK_CUR),
                    named!(SEEK_END),
                    named!(SEEK_DATA),
                    named!(SEEK_HOLE),
                    number(9),
                ]);
                call("lseek", [descriptor, offset, whence])
            }
        };
        self.add(call);
    }

    fn list(&mut self) {
        let descriptor = self.descriptor_with(FILES, str::is_empty);
        if self.one_in(4) {
            self.read_or_seek(descriptor);
        }
        let len = self.pick([10, 48, 100, 300, 2000]);
        self.add(call(
            "getdents64",
            [
                number(descriptor),
                Argument::Output(Form::Entries, len),
                number(len),
            ],
        ));
    }

    fn copy_to_pipe(&mut self) {
        let [from, to] = [self.descriptor(FILES), PIPE + 1].map(number);
        let mut offset = null();
        if self.one_in(3) {
            offset = structure(&[(number(self.pick(OFFSETS)), 8)], Some(Form::Numbers));
        }
        let len = number(self.pick(LENGTHS));
        let copy = if self.one_in(2) {
            call("sendfile", [to, from, offset, len])
        } else {
            call("splice", [from, offset, to, null(), len, number(0)])
        };
        self.add(copy);
        self.add(call(
            "read",
            [
                number(PIPE),
                Argument::Output(Form::Bytes, 200),
                number(200),
            ],
        ));
    }

    pub(super) fn close(&mut self, descriptor: u8) {
        self.opened.remove(&(self.process(), descriptor));
        if self.one_in(5) {
            self.add(call(
                "close_range",
                [number(descriptor), number(descriptor), number(0)],
            ));
        } else {
            self.add(call("close", [number(descriptor)]));
        }
    }

    fn duplicate(&mut self, old: u8, new: u8) {
        let duplicate = match self.random.u8(..4) {
            0 => call("dup", [number(old)]).yielding(new),
            1 => call("fcntl", [number(old), named!(F_DUPFD_CLOEXEC), number(0)]).yielding(new),
            2 => call("dup3", [number(old), number(new), named!(O_CLOEXEC)]),
            _ => call("dup2", [number(old), number(new)]),
        };
        if let Some(opened) = self.opened.get(&(self.process(), old)).cloned() {
            self.opened.insert((self.process(), new), opened);
        }
        self.add(duplicate);
    }

    pub(super) fn use_descriptor(&mut self) {
        let range = self.pick([FILES, FILES, FILES, LISTS, PROC_FILES, MIXED_PROC_FILES]);
        let old = self.descriptor(range.clone());
        let descriptor = number(old);
        let call = match self.random.u8(..18) {
            0 | 1 => return self.close(old),
            2..5 => {
                let new = self.random.u8(range);
                return self.duplicate(old, new);
            }
            5 | 6 => call("fcntl", [descriptor, named!(F_GETFL)]),
            7 | 8 => {
                let options = [
                    (named!(O_NONBLOCK), 2),
                    (named!(O_APPEND), 3),
                    (named!(O_RDWR), 6),
                    (named!(O_DIRECT), 10),
                ];
                call(
                    "fcntl",
                    [descriptor, named!(F_SETFL), self.flags(number(0), options)],
                )
            }
            9 => call("fcntl", [descriptor, named!(F_GETFD)]),
            10 => call(
                "fcntl",
                [
                    descriptor,
                    named!(F_SETFD),
                    self.pick([number(0), named!(FD_CLOEXEC)]),
                ],
            ),
            11 => call(self.pick(["fsync", "fdatasync"]), [descriptor]),
            12 => call("fallocate", [descriptor, number(0), number(0), number(1)]),
            13 => call(
                "mmap",
                [
                    null(),
                    number(4096),
                    named!(PROT_READ),
                    named!(MAP_PRIVATE),
                    descriptor,
                    number(0),
                ],
            ),
            14 => call(
                "ioctl",
                [
                    descriptor,
                    self.pick([named!(TCGETS), named!(FIOCLEX), named!(FIONCLEX)]),
                    Argument::Output(Form::Bytes, 64),
                ],
            ),
            15 => call(
                "ioctl",
                [
                    descriptor,
                    named!(FIONBIO),
                    structure(&[(number(self.pick([0, 1])), 4)], None),
                ],
            ),
            16 => call(
                "fcntl",
                [
                    descriptor,
                    self.pick([named!(F_GET_SEALS), named!(F_GETPIPE_SZ)]),
                ],
            ),
            _ => call(
                "fadvise64",
                [
                    descriptor,
                    number(0),
                    number(0),
                    named!(POSIX_FADV_SEQUENTIAL),
                ],
            ),
        };
        self.add(call);
    }

    pub(super) fn pass_descriptor(&mut self) {
        let (range, sockets) = self.pick([
            (FILES, SOCKETS_FOR_FILES),
            (FILES, SOCKETS_FOR_FILES),
            (LISTS, SOCKETS_FOR_LISTS),
        ]);
        let new = self.random.u8(range.clone());
        let receive = |flags| {
            let message =
                Argument::Message(Box::new(Argument::Output(Form::Numbers, CONTROL_SPACE)));
            call("recvmsg", [number(sockets + 1), message, flags]).yielding(new)
        };
        let flags = self.flags(number(0), [(named!(MSG_CMSG_CLOEXEC), 3)]);
        let send = |generator: &mut Self| {
            let old = generator.descriptor(range);
            generator.send(sockets, old);
            if generator.one_in(4) {
                generator.close(old);
            }
        };
        if self.one_in(2) {
            let sender = self.task;
            send(self);
            self.task = self.pick(self.tasks());
            self.add(receive(flags.with(named!(MSG_DONTWAIT))));
            self.note_receipt(new);
            self.task = sender;
        } else {
            let range = if sockets == SOCKETS_FOR_FILES {
                FILES
            } else {
                LISTS
            };
            self.add_wait(receive(flags), |generator| {
                let old = generator.descriptor(range);
                generator.send(sockets, old);
            });
            self.note_receipt(new);
        }
    }

    fn send(&mut self, socket: u8, descriptor: u8) {
        if let Some(opened) = self.opened.get(&(self.process(), descriptor)) {
            self.note_sharing(opened.description);
        }
        let fields = [
            (number(CONTROL_LEN), 8),
            (named!(SOL_SOCKET), 4),
            (named!(SCM_RIGHTS), 4),
            (number(descriptor), 4),
        ];
        let message = Argument::Message(Box::new(structure(&fields, None)));
        self.add(call(
            "sendmsg",
            [number(socket), message, named!(MSG_DONTWAIT)],
        ));
    }

    fn note_receipt(&mut self, descriptor: u8) {
        let description = self.steps.len();
        self.opened.insert(
            (self.process(), descriptor),
            super::Opened {
                name: "another",
                description,
            },
        );
        self.note_sharing(description);
    }
}
