//! Sends each trapped call to the part that answers it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::{Duration, SystemTime};

use understudy_model::cgroup::{Birth, Cgroupfs, INIT, TaskState, mounts};

use super::control::Instruction;
use super::device_filters::DeviceFilters;
use super::files::Open;
use super::hierarchy::{Answer, Hierarchy};
use super::identity::Identity;
use super::members::Member;
use super::waiting::Waiting;
use super::watches::Watches;
use super::{Setting, by_path, files, identity, machine, members, waiting};
use crate::process::Sysno::{self, *};
use crate::process::{Call, Halt, Handled, Order, Service, Tid, Verdict, compile_filter};

/// Each could reach a real hierarchy by a way that nobody looks at.
const REFUSED: &[Sysno] = &[
    umount2,
    pivot_root,
    setns,
    fsopen,
    fspick,
    fsmount,
    open_tree,
    move_mount,
    mount_setattr,
    open_by_handle_at,
    io_uring_setup,
    pidfd_getfd,
    fanotify_init,
    statmount,
    listmount,
];
/// Programs ask for these to find out what the kernel has.
const PROBES: &[Sysno] = &[io_uring_setup, statmount, listmount];

/// The cgroup that a delegated user owns.
pub const DELEGATED: &str = "delegated";

pub fn trapped() -> Vec<Sysno> {
    [
        by_path::TRAPPED,
        identity::TRAPPED,
        machine::TRAPPED,
        members::TRAPPED,
        REFUSED,
        &[bpf, connect, prctl, recvmsg, unshare],
    ]
    .concat()
}

pub fn trapped_later() -> Vec<Sysno> {
    [
        by_path::TRAPPED_LATER,
        files::TRAPPED_LATER,
        waiting::TRAPPED_LATER,
    ]
    .concat()
}

pub fn done(answer: Answer<()>) -> Handled {
    answer.map(|()| Verdict::Return(0)).map_err(Halt::Errno)
}

/// One simulated machine, for the programs of one run.
pub struct Server {
    /// Its cgroups.
    pub tree: Hierarchy,
    /// Calls that were refused because they are not modelled, and instructions that failed.
    pub complaints: Vec<String>,
    /// The user as whom the next program starts, in a cgroup of its own.
    pub user: Option<u32>,
    pub(super) members: BTreeMap<Tid, Member>,
    pub(super) zombies: BTreeSet<Tid>,
    pub(super) held: BTreeSet<Tid>,
    /// By the inode of their placeholder.
    pub(super) files: HashMap<u64, Open>,
    pub(super) files_before_sweep: usize,
    /// That of every placeholder.
    pub(super) device: u64,
    pub(super) attributes: HashMap<u64, BTreeMap<Vec<u8>, Vec<u8>>>,
    pub(super) filters: DeviceFilters,
    pub(super) waiting: Waiting,
    pub(super) watches: Watches,
    pub(super) instructions: Vec<Instruction>,
    pub(super) orders: Vec<Order>,
    pub(super) real_mounts: Vec<PathBuf>,
    pub(super) has_changed_root: bool,
    /// That in which programs start.
    pub(super) user_namespace: Option<PathBuf>,
    pub(super) memory: u64,
    /// The time that every file has.
    pub(super) born: u64,
    starts_armed: bool,
    prints_complaints: bool,
}

impl Server {
    pub(super) fn new(setting: &Setting, tree: Hierarchy, real_mounts: Vec<PathBuf>) -> Self {
        Self {
            tree,
            complaints: Vec::new(),
            user: None,
            members: BTreeMap::new(),
            zombies: BTreeSet::new(),
            held: BTreeSet::new(),
            files: HashMap::new(),
            files_before_sweep: 64,
            device: 0,
            attributes: HashMap::new(),
            filters: DeviceFilters::default(),
            waiting: Waiting::default(),
            watches: Watches::default(),
            instructions: setting.instructions.clone(),
            orders: Vec::new(),
            real_mounts,
            has_changed_root: false,
            user_namespace: None,
            memory: setting.memory,
            born: SystemTime::UNIX_EPOCH
                .elapsed()
                .map_or(0, |span| span.as_secs()),
            starts_armed: setting.virtual_time,
            prints_complaints: setting.prints_complaints,
        }
    }

    /// The cgroups as they are now, with no file open.
    pub fn state(&mut self) -> Cgroupfs {
        self.reap();
        let mut fs = self.tree.fs.clone();
        self.files
            .values()
            .filter_map(|file| file.handle)
            .chain(self.listeners())
            .for_each(|handle| _ = fs.close(handle));
        _ = fs.set_caller(INIT);
        fs.set_lagging(false);
        fs
    }

    /// Complains of the instructions that never became possible.
    pub fn give_up_instructions(&mut self) {
        std::mem::take(&mut self.instructions)
            .iter()
            .for_each(|one| self.complain(one.why_not()));
    }

    /// Before anything that depends on the model's state.
    pub(super) fn enter(&mut self, call: &Call) -> Handled<()> {
        call.take_turn()?;
        self.tree.pass_time(call.now);
        self.reap();
        if self.tree.enter(call.tid) {
            Ok(())
        } else {
            Err(Halt::Gone)
        }
    }

    /// Traps a process's calls on descriptors from now on. Most never need that, and stay fast.
    pub(super) fn arm(&mut self, call: &mut Call) -> Handled<()> {
        if self.members[&call.tid].is_armed {
            return Ok(());
        }
        let (scratch, filter) = (call.scratch()?, compile_filter(&trapped_later()));
        call.write_words(scratch, &[filter.len() as u64 / 8, scratch + 16])
            .and(call.write(scratch + 16, &filter))?;
        let flags = libc::SECCOMP_FILTER_FLAG_TSYNC | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        if call.inject(
            seccomp,
            &[libc::SECCOMP_SET_MODE_FILTER.into(), flags, scratch],
        )? != 0
        {
            return Err(self.refuse(
                "a cgroup's file in a process whose threads have different seccomp filters",
                libc::EPERM,
            ));
        }
        for (tid, member) in self
            .members
            .iter_mut()
            .filter(|(_, member)| member.process == call.process)
        {
            member.is_armed = true;
            // It may be in an `epoll_wait` that nobody has seen.
            self.orders
                .extend((*tid != call.tid).then_some(Order::Wake(*tid)));
        }
        Err(Halt::Repeat)
    }

    pub(super) fn refuse(&mut self, what: &str, errno: i32) -> Halt {
        self.complain(format!("{what} is not modelled, and fails"));
        Halt::Errno(errno)
    }

    /// systemd would change the real hierarchy on the program's behalf.
    fn on_connect(&mut self, call: &Call) -> Handled {
        let address = call.read(
            call.arguments[1],
            (call.arguments[2] as u32).min(110) as usize,
        )?;
        let path = address
            .strip_prefix(&(libc::AF_UNIX as u16).to_le_bytes())
            .and_then(|path| path.split(|byte| *byte == 0).next());
        let named = path.map(|path| {
            std::path::Path::new(&format!("/proc/{}/cwd", call.tid))
                .join(&*String::from_utf8_lossy(path))
        });
        let is_manager = |path: PathBuf| {
            path.starts_with("/run")
                && ["systemd/private", "dbus/system_bus_socket", "bus"]
                    .iter()
                    .any(|end| path.ends_with(end))
        };
        if named
            .and_then(|path| path.canonicalize().ok())
            .is_some_and(is_manager)
        {
            return Err(self.refuse(
                "a connection to the host's systemd or its bus",
                libc::ECONNREFUSED,
            ));
        }
        Ok(Verdict::Pass)
    }

    /// Does what systemd does for `Delegate=yes`, in every hierarchy.
    fn delegate(&mut self, pid: Tid, user: u32) -> Result<(), understudy_model::cgroup::Refusal> {
        self.tree.as_root(|fs| {
            for hierarchy in mounts(fs.world()) {
                let (root, is_v2) = (PathBuf::from(hierarchy.folder), hierarchy.is_v2());
                let home = root.join(DELEGATED);
                if is_v2 {
                    let offered = fs.read_to_string(root.join("cgroup.controllers"))?;
                    fs.write(
                        root.join("cgroup.subtree_control"),
                        String::from_iter(
                            offered.split_whitespace().map(|name| format!("+{name} ")),
                        ),
                    )?;
                }
                fs.metadata(&home).map(drop).or_else(|_| fs.mkdir(&home))?;
                for name in ["cpuset.cpus", "cpuset.mems"]
                    .into_iter()
                    .filter(|_| root.ends_with("cpuset"))
                {
                    fs.read(root.join(name))
                        .and_then(|all| fs.write(home.join(name), all))?;
                }
                let own: &[&str] = if is_v2 {
                    &["cgroup.threads", "cgroup.subtree_control"]
                } else {
                    &["tasks"]
                };
                ["", "cgroup.procs"]
                    .iter()
                    .chain(own)
                    .try_for_each(|name| fs.chown(home.join(name), Some(user), Some(user)))?;
                fs.write(home.join("cgroup.procs"), pid.to_string())?;
            }
            fs.set_user(pid, user, user)
        })
    }
}

impl Service for Server {
    fn call(&mut self, call: &mut Call) -> Handled {
        if !self.members.contains_key(&call.tid) {
            return Err(Halt::Gone);
        }
        self.waiting.forget(call.tid);
        match call.number {
            fork | vfork | clone | clone3 => self.on_birth(call),
            exit => {
                self.on_exit(call.tid);
                Ok(Verdict::Pass)
            }
            unshare => self
                .check_namespaces(call.arguments[0])
                .map(|()| Verdict::Pass),
            bpf => self.on_bpf(call),
            connect => self.on_connect(call),
            // A process that cannot be dumped cannot be read either.
            prctl => Ok(if call.int(0) == libc::PR_SET_DUMPABLE {
                Verdict::Return(0)
            } else {
                Verdict::Pass
            }),
            // It may be about to receive a descriptor.
            recvmsg if !self.files.is_empty() => self.arm(call).map(|()| Verdict::Pass),
            number if PROBES.contains(&number) => {
                Err(self.refuse(&format!("`{number}`"), libc::ENOSYS))
            }
            number if REFUSED.contains(&number) => {
                Err(self.refuse(&format!("`{number}`"), libc::EPERM))
            }
            number if files::TRAPPED_LATER.contains(&number) => self.on_descriptor(call),
            number
                if by_path::TRAPPED.contains(&number)
                    || by_path::TRAPPED_LATER.contains(&number) =>
            {
                self.on_path(call)
            }
            number if waiting::TRAPPED_LATER.contains(&number) => self.on_wait(call),
            number if identity::TRAPPED.contains(&number) => self.on_identity(call),
            number if machine::TRAPPED.contains(&number) => self.on_machine(call),
            number if members::TRAPPED.contains(&number) => self.on_signal(call),
            _ => Ok(Verdict::Pass),
        }
    }

    fn started(&mut self, pid: Tid) -> io::Result<()> {
        let user = self.user.take();
        self.user_namespace = machine::user_namespace(pid);
        let member = Member {
            process: pid,
            is_armed: self.starts_armed,
            identity: Identity::of(user.unwrap_or(0)),
            ..Member::default()
        };
        // A program may have moved process 1, and every program starts in the roots.
        self.tree.as_root(|fs| {
            mounts(fs.world())
                .iter()
                .for_each(|root| _ = fs.write(PathBuf::from(root.folder).join("cgroup.procs"), "1"))
        });
        self.admit(
            Birth {
                parent: INIT,
                child: pid,
                is_thread: false,
                into: None,
            },
            member,
        )?;
        let delegated = user
            .filter(|user| *user != 0)
            .map(|user| self.delegate(pid, user))
            .transpose();
        delegated
            .map(drop)
            .map_err(|refusal| io::Error::other(format!("cannot delegate /{DELEGATED}: {refusal}")))
    }

    fn executed(&mut self, process: Tid, former: Tid) {
        let Some(member) = self.members.get(&former).cloned() else {
            return;
        };
        if former != process {
            self.bury(former);
        }
        self.members.insert(
            process,
            Member {
                identity: member.identity.after_exec(),
                ..member
            },
        );
        if self.tree.fs.task_state(process) == Some(TaskState::Zombie) {
            self.complain(
                "`execve` after the first thread has exited is not modelled, and kills the process"
                    .into(),
            );
            self.orders.push(Order::Kill(process));
        }
    }

    fn ended(&mut self, tid: Tid, _: ExitStatus) {
        self.bury(tid);
    }

    fn catch_up(&mut self, now: Duration, orders: &mut Vec<Order>) -> Duration {
        self.tree.pass_time(now);
        if self.tree.has_changed {
            self.follow_instructions();
            self.follow_model(orders);
            self.update_twins();
            self.tree.has_changed = false;
        }
        self.wake_waiters(orders);
        orders.append(&mut self.orders);
        std::mem::take(&mut self.tree.cost)
    }

    fn deadline(&self) -> Option<Duration> {
        self.tree.weather.deadline()
    }

    fn complain(&mut self, what: String) {
        crate::journal::complain(&mut self.complaints, self.prints_complaints, what);
    }
}
