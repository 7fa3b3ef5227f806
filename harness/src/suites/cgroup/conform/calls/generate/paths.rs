//! Generates the calls that name a cgroup or one of its files.

use understudy_model::cgroup::Layout;

use super::arguments::{call, named, null, number, octal, structure, text};
use super::{FILES, Generator, LISTS};
use crate::cgroup::conform::calls::outputs::Form;
use crate::cgroup::conform::calls::program::{Argument, Call};

pub const CGROUPS: [&str; 3] = ["a", "b", "a/c"];
/// No task enters it, since a frozen one would take no more steps.
pub const FREEZABLE: &str = "f";
const FREEZE: &str = "cgroup.freeze";

const V2_FILES: &str = "cgroup.events cgroup.events cgroup.events cgroup.max.depth cgroup.max.descendants cgroup.subtree_control cgroup.controllers";
const CONTROLLER_FILES: &str =
    "pids.max pids.max pids.current pids.events cpuset.cpus cpuset.cpus.effective";
const V1_FILES: &str = "pids.max pids.max pids.current pids.events pids.events notify_on_release cgroup.clone_children";

const MODES: [u16; 12] = [
    0, 0o444, 0o600, 0o640, 0o660, 0o666, 0o700, 0o755, 0o770, 0o777, 0o777, 0o1777,
];
pub const USERS: [i32; 4] = [-1, 0, 1000, 1001];
pub const GROUPS: [i32; 4] = [-1, 0, 100, 101];

/// Where a lookup starts, and its path.
pub struct Place {
    pub folder: Argument,
    pub path: String,
}

impl Place {
    /// A call that has it for its first two arguments.
    fn call<const N: usize>(self, name: &str, rest: [Argument; N]) -> Call {
        let mut call = call(name, [self.folder, text(self.path)]);
        call.arguments.extend(rest);
        call
    }
}

fn joined(cgroup: &str, name: &str) -> String {
    match (cgroup, name) {
        ("", "") => ".".into(),
        ("", path) | (path, "") => path.into(),
        _ => format!("{cgroup}/{name}"),
    }
}

impl Generator {
    pub(super) fn file_name(&mut self) -> &'static str {
        let lists: &[&str] = match self.layout {
            Layout::V2 => &[V2_FILES, CONTROLLER_FILES],
            Layout::V1 => &[V1_FILES],
            _ => &[V2_FILES],
        };
        if self.one_in(25) {
            return "missing";
        }
        self.pick(lists.iter().flat_map(|list| list.split(' ')))
    }

    pub(super) fn list_name(&mut self) -> &'static str {
        let of_threads = if self.layout == Layout::V1 {
            "tasks"
        } else {
            "cgroup.threads"
        };
        self.pick(["cgroup.procs", "cgroup.procs", of_threads])
    }

    /// That of a file, or none for the directory.
    pub(super) fn any_name(&mut self) -> &'static str {
        if self.one_in(3) { "" } else { self.file_name() }
    }

    pub(super) fn cgroup(&mut self) -> &'static str {
        self.pick(["", "a", "a", "a", "b", "b", "a/c"])
    }

    /// A path to this name in some cgroup, which needs no descriptor of its own beside it.
    pub(super) fn path_to(&mut self, name: &str) -> String {
        let mut cgroup = self.cgroup();
        if name == FREEZE || (name == "cgroup.events" && self.one_in(2)) {
            cgroup = FREEZABLE;
        }
        let path = match self.random.u8(..20) {
            0 => format!("a/../{}", joined(cgroup, name)),
            1 => format!("{}/", joined(cgroup, name)),
            2 => format!("./{}", joined(cgroup, name).replace('/', "//")),
            _ => joined(cgroup, name),
        };
        match self.random.u8(..12) {
            0 if name != FREEZE => {
                let folder = self.descriptor_with(FILES, str::is_empty);
                format!("/proc/self/fd/{folder}/{}", joined("", name))
            }
            1 => format!("/proc/self/cwd/{path}"),
            2..6 => path,
            _ => format!("{}/{path}", self.top),
        }
    }

    pub(super) fn place_of(&mut self, name: &str) -> Place {
        let has_folder = FILES
            .into_iter()
            .any(|descriptor| self.name_at(descriptor) == Some(""));
        if name != FREEZE && self.one_in(if has_folder { 3 } else { 30 }) {
            let child = self.pick(["", "", "", "a", "c"]);
            return Place {
                folder: number(self.descriptor_with(FILES, str::is_empty)),
                path: joined(child, name),
            };
        }
        Place {
            folder: named!(AT_FDCWD),
            path: self.path_to(name),
        }
    }

    /// Any file or cgroup, with the flags that the place needs.
    fn place_or_descriptor(&mut self) -> (Place, Argument) {
        if self.one_in(5) {
            let folder = number(self.descriptor(FILES));
            return (
                Place {
                    folder,
                    path: String::new(),
                },
                named!(AT_EMPTY_PATH),
            );
        }
        let flags = self.flags(number(0), [(named!(AT_SYMLINK_NOFOLLOW), 6)]);
        (self.any_place(), flags)
    }

    fn any_place(&mut self) -> Place {
        let name = if self.one_in(4) {
            self.list_name()
        } else {
            self.any_name()
        };
        self.place_of(name)
    }

    pub(super) fn open_flags(&mut self, name: &str) -> Argument {
        let is_read_only = ["", "events", "current", "controllers", "effective"]
            .contains(&name.rsplit('.').next().unwrap_or_default());
        let access = if self.one_in(12) {
            named!(O_PATH)
        } else if is_read_only && !self.one_in(8) {
            named!(O_RDONLY)
        } else {
            self.pick([
                named!(O_RDONLY),
                named!(O_WRONLY),
                named!(O_RDWR),
                named!(O_RDWR),
            ])
        };
        let options = [
            (named!(O_CLOEXEC), 4),
            (named!(O_NONBLOCK), 8),
            (named!(O_APPEND), 10),
            (named!(O_TRUNC), 14),
            (named!(O_NOATIME), 30),
            (named!(O_SYNC), 30),
            (named!(O_DIRECT), 60),
        ];
        let flags = self.flags(access, options);
        // Kernels differ over both of these together.
        if self.one_in(if name.is_empty() { 2 } else { 40 }) {
            flags.with(named!(O_DIRECTORY))
        } else if self.one_in(12) {
            self.flags(flags.with(named!(O_CREAT)), [(named!(O_EXCL), 5)])
        } else {
            flags
        }
    }

    pub(super) fn open(&mut self) {
        let (range, name) = match self.random.u8(..12) {
            0 | 1 => (LISTS, self.list_name()),
            2 if self.layout != Layout::V1 => (FILES, FREEZE),
            _ => (FILES, self.any_name()),
        };
        let descriptor = self.random.u8(range.clone());
        if self.one_in(8) {
            let old = self.descriptor(range);
            let name = self.name_at(old).unwrap_or(name);
            let arguments = [
                text(format!("/proc/self/fd/{old}")),
                self.open_flags(name),
                octal(0o644),
            ];
            return self.add_opening(call("open", arguments), descriptor, name);
        }
        let place = self.place_of(name);
        let flags = self.open_flags(name);
        let flags = self.flags(flags, [(named!(O_NOFOLLOW), 14)]);
        let call = if self.one_in(6) {
            let options = [
                (named!(RESOLVE_BENEATH), 3),
                (named!(RESOLVE_NO_SYMLINKS), 3),
                (named!(RESOLVE_NO_MAGICLINKS), 3),
                (named!(RESOLVE_NO_XDEV), 3),
            ];
            let resolve = self.flags(number(0), options);
            let how = structure(&[(flags, 8), (number(0), 8), (resolve, 8)], None);
            place.call("openat2", [how, number(24)])
        } else {
            place.call("openat", [flags, octal(0o644)])
        };
        self.add_opening(call, descriptor, name);
    }

    pub(super) fn change_tree(&mut self) {
        let name = self.pick(["a", "b", "a/c", "c"]);
        let place = match self.random.u8(..8) {
            0 => {
                let taken = self.pick(["", "cgroup.procs"]);
                self.place_of(taken)
            }
            1 => Place {
                folder: number(self.descriptor_with(FILES, str::is_empty)),
                path: name.into(),
            },
            2 => Place {
                folder: named!(AT_FDCWD),
                path: format!("{}/{FREEZABLE}", self.top),
            },
            _ => Place {
                folder: named!(AT_FDCWD),
                path: format!("{}/{name}", self.top),
            },
        };
        let call = match self.random.u8(..20) {
            0..9 => place.call("mkdirat", [octal(self.pick([0o755, 0o755, 0o777, 0o700]))]),
            9..13 => place.call("unlinkat", [named!(AT_REMOVEDIR)]),
            13 => place.call("unlinkat", [number(0)]),
            14 => place.call("mknodat", [named!(S_IFIFO), number(0)]),
            15 => call("symlinkat", [text("a"), place.folder, text(place.path)]),
            16 => place.call("linkat", [named!(AT_FDCWD), text("b/link"), number(0)]),
            _ => {
                let [from, to] = [name, self.pick(CGROUPS)].map(text);
                let flags = self.flags(number(0), [(named!(RENAME_NOREPLACE), 6)]);
                call(
                    "renameat2",
                    [named!(AT_FDCWD), from, named!(AT_FDCWD), to, flags],
                )
            }
        };
        self.add(call);
    }

    pub(super) fn look_at_file(&mut self) {
        let (place, flags) = self.place_or_descriptor();
        let descriptor = number(self.descriptor(FILES));
        let name = self.any_name();
        let call = match self.random.u8(..14) {
            0 | 1 => place.call("newfstatat", [Argument::Output(Form::Stat, 144), flags]),
            2 => place.call(
                "statx",
                [
                    flags,
                    named!(STATX_BASIC_STATS),
                    Argument::Output(Form::Statx, 256),
                ],
            ),
            3 | 4 => call("fstat", [descriptor, Argument::Output(Form::Stat, 144)]),
            5 => call("fstatfs", [descriptor, Argument::Output(Form::Statfs, 120)]),
            6 => call(
                "statfs",
                [
                    text(self.path_to(name)),
                    Argument::Output(Form::Statfs, 120),
                ],
            ),
            7..10 => {
                let wanted = self.pick([
                    named!(F_OK),
                    named!(R_OK),
                    named!(W_OK),
                    named!(X_OK),
                    named!(R_OK | W_OK),
                ]);
                place.call(
                    "faccessat2",
                    [wanted, self.flags(flags, [(named!(AT_EACCESS), 2)])],
                )
            }
            10 => place.call(
                "readlinkat",
                [Argument::Output(Form::Bytes, 200), number(200)],
            ),
            11 => call(
                "getcwd",
                [
                    Argument::Output(Form::Bytes, 200),
                    number(self.pick([200, 200, 200, 8])),
                ],
            ),
            12 => call(
                "fchdir",
                [number(self.descriptor_with(FILES, str::is_empty))],
            ),
            _ if self.one_in(2) => call("chdir", [text(&self.top)]),
            _ => call("chdir", [text(self.path_to(name))]),
        };
        self.add(call);
    }

    pub(super) fn change_metadata(&mut self) {
        let (place, flags) = self.place_or_descriptor();
        let descriptor = number(self.descriptor(FILES.start..LISTS.end));
        let mode = octal(self.pick(MODES));
        let [user, group] = [self.pick(USERS), self.pick(GROUPS)].map(number);
        let call = match self.random.u8(..14) {
            0..3 => self.any_place().call("fchmodat", [mode]),
            3 => call("fchmod", [descriptor, mode]),
            4..8 => place.call("fchownat", [user, group, flags]),
            8 => call("fchown", [descriptor, user, group]),
            9 => place.call("utimensat", [self.times(), flags]),
            10 => call("utimensat", [descriptor, null(), self.times(), number(0)]),
            11 => {
                let name = self.any_name();
                call(
                    "truncate",
                    [text(self.path_to(name)), number(self.pick([0, 0, 5, -1]))],
                )
            }
            12 => call("ftruncate", [descriptor, number(self.pick([0, 0, 5, -1]))]),
            _ => call("umask", [octal(self.pick([0, 0o22, 0o77]))]),
        };
        self.add(call);
    }

    fn times(&mut self) -> Argument {
        if self.one_in(3) {
            return null();
        }
        let mut fields = Vec::new();
        for _ in 0..2 {
            fields.extend([
                (number(1), 8),
                (
                    self.pick([number(0), named!(UTIME_NOW), named!(UTIME_OMIT)]),
                    8,
                ),
            ]);
        }
        structure(&fields, None)
    }

    pub(super) fn use_attribute(&mut self) {
        let (prefix, file) = if self.one_in(3) {
            ("f", number(self.descriptor(FILES)))
        } else {
            let name = self.pick(["a", "a", "b", "a/cgroup.procs"]);
            ("", text(format!("{}/{name}", self.top)))
        };
        let key = text(self.pick([
            "user.one",
            "user.one",
            "user.two",
            "trusted.one",
            "other.one",
            "user.",
        ]));
        let room = self.pick([100, 100, 100, 2, 0]);
        let buffer = Argument::Output(Form::Bytes, room);
        let call = match self.random.u8(..8) {
            0..3 => {
                let value = self.pick(["", "1", "value"]);
                let flags = self.pick([
                    number(0),
                    number(0),
                    named!(XATTR_CREATE),
                    named!(XATTR_REPLACE),
                ]);
                call(
                    &format!("{prefix}setxattr"),
                    [file, key, text(value), number(value.len() as i64), flags],
                )
            }
            3..5 => call(
                &format!("{prefix}getxattr"),
                [file, key, buffer, number(room)],
            ),
            5..7 => call(
                &format!("{prefix}listxattr"),
                [file, Argument::Output(Form::Names, room), number(room)],
            ),
            _ => call(&format!("{prefix}removexattr"), [file, key]),
        };
        self.add(call);
    }
}
