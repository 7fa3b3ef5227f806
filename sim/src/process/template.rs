//! A stopped copy of a process, from which any number of further copies can be made.
//!
//! It is a `fork`, so it has the same memory and the same open files, and costs little until one side writes.

use std::io;

use procfs::process::FDTarget;
use rustix::fs::FileType;

use super::Pid;
use super::arch::{self, Registers, Sysno};
use super::ptrace::{self, Event, Tracee};
use super::syscall::Buffer;
use super::tracer::Tracer;

/// Templates get the pids after this one, so that they take none of a program's.
const LAST_PID_BEFORE_TEMPLATES: Pid = 9_999;
/// That of `/dev/null` and its kin, which have no state.
const MEMORY_DEVICES: u32 = 1;

/// What the kernel keeps for a thread, and `fork` does not pass on.
#[derive(Clone, Copy, Default)]
pub struct ThreadLinks {
    /// The word that the kernel clears when it ends, or null.
    pub clear_tid: u64,
    pub robust_list: Option<Buffer>,
}

/// A stopped process that makes calls for the supervisor. It must have every signal blocked.
#[derive(Clone, Copy)]
struct Puppet {
    tracee: Tracee,
    /// Those of a call that it has stopped at.
    registers: Registers,
}

fn lost() -> io::Error {
    io::Error::other("a snapshot's process has been killed")
}

impl Puppet {
    fn wait_for(self, tracer: &mut Tracer, wanted: Event) -> io::Result<()> {
        loop {
            match tracer.wait_until_event(self.tracee)? {
                event if event == wanted => return Ok(()),
                event @ Event::End(_) => {
                    tracer.put_back(self.tracee, event);
                    return Err(lost());
                }
                _ => self.tracee.resume(),
            }
        }
    }

    /// Takes it to the stop before a call that the filter traps.
    fn go_to_call(self, tracer: &mut Tracer, registers: Registers) -> io::Result<()> {
        registers.repeating().give_to(self.tracee);
        self.tracee.resume();
        self.wait_for(tracer, Event::Call)
    }

    fn call(self, tracer: &mut Tracer, number: Sysno, arguments: &[u64]) -> io::Result<i64> {
        self.go_to_call(tracer, self.registers.calling(number, arguments))?;
        self.tracee.resume_until_return();
        self.wait_for(tracer, Event::Return)?;
        Ok(Registers::of(self.tracee)?.result())
    }

    /// The new process has the same parent, and has yet to report its first stop.
    fn fork(self, tracer: &mut Tracer, clear_tid: u64) -> io::Result<Tracee> {
        let flags = libc::CLONE_PARENT | libc::CLONE_CHILD_CLEARTID | libc::SIGCHLD;
        let arguments = arch::clone_arguments(flags as u64, clear_tid);
        self.go_to_call(tracer, self.registers.calling(Sysno::clone, &arguments))?;
        self.tracee.resume_until_return();
        if tracer.wait_until_event(self.tracee)? != Event::Birth {
            return Err(io::Error::from_raw_os_error(libc::EAGAIN));
        }
        let child = self.tracee.related()?;
        self.tracee.resume_until_return();
        self.wait_for(tracer, Event::Return)?;
        Ok(child)
    }
}

pub struct Template {
    puppet: Puppet,
    pid: Pid,
    signal_mask: u64,
    links: ThreadLinks,
    scratch: Option<u64>,
    /// Every copy shares these with the template, so each must put them back.
    positions: Vec<(i32, u64)>,
}

/// Each descriptor's position, where that matters. An error says what one is open on that a copy could not have afresh.
pub fn positions(tracer: &Tracer, process: Pid) -> Result<Vec<(i32, u64)>, &'static str> {
    let proc_fs = &tracer.proc_fs;
    let mut positions = Vec::new();
    for (fd, file) in proc_fs.descriptors(process) {
        match file.kind {
            FileType::CharacterDevice if file.device.0 == MEMORY_DEVICES => continue,
            // Each simulated file is one of these.
            FileType::RegularFile if !file.has_name && file.len == 0 => continue,
            FileType::RegularFile | FileType::Directory => {}
            // Fresh runs would share it too.
            _ if tracer.is_inherited(&file) => continue,
            FileType::Fifo => return Err("has a pipe or a timer open"),
            FileType::Socket => return Err("has a socket open"),
            _ => return Err("has an epoll instance, an eventfd or a device open"),
        }
        let link = std::fs::read_link(proc_fs.descriptor_path(process, fd)).unwrap_or_default();
        match link.to_str().and_then(|link| link.parse().ok()) {
            Some(FDTarget::Path(path)) if path.starts_with("/proc") => {
                return Err("has a file in /proc open");
            }
            Some(FDTarget::AnonInode(_)) => {
                return Err("has an epoll instance, an eventfd or a device open");
            }
            _ => {}
        }
        let appends = proc_fs
            .descriptor_field(process, fd, "flags", 8)
            .is_some_and(|flags| flags & libc::O_APPEND as u64 != 0);
        if !appends {
            positions.extend(
                proc_fs
                    .descriptor_field(process, fd, "pos", 10)
                    .map(|position| (fd, position)),
            );
        }
    }
    Ok(positions)
}

impl Template {
    /// For a process with one thread, which has stopped before a call, and is there again afterwards.
    pub fn of(
        tracer: &mut Tracer,
        pid: Pid,
        links: ThreadLinks,
        positions: Vec<(i32, u64)>,
    ) -> io::Result<Self> {
        let thread = tracer.thread(pid).ok_or_else(lost)?;
        let original = Puppet {
            tracee: thread.tracee,
            registers: Registers::of(thread.tracee)?,
        };
        tracer.set_last_pid(LAST_PID_BEFORE_TEMPLATES)?;
        let signal_mask = original.tracee.swap_signal_mask(u64::MAX);
        let forked = original.fork(tracer, 0);
        tracer.forget_last_pid();
        original.go_to_call(tracer, original.registers)?;
        original.tracee.swap_signal_mask(signal_mask);
        let template = Self {
            puppet: Puppet {
                tracee: forked?,
                ..original
            },
            pid,
            signal_mask,
            links,
            scratch: thread.scratch,
            positions,
        };
        template.puppet.wait_for(tracer, Event::Pause)?;
        Ok(template)
    }

    pub fn has_files_open(&self) -> bool {
        !self.positions.is_empty()
    }

    /// Makes a process that has the original's pid, and has stopped before the same call.
    pub fn copy(&self, tracer: &mut Tracer) -> io::Result<()> {
        tracer.set_last_pid(self.pid - 1)?;
        let tracee = self.puppet.fork(tracer, self.links.clear_tid)?;
        if tracer.admit(tracee, None, 0)? != self.pid {
            return Err(io::Error::other("a snapshot's pid is taken"));
        }
        tracer.set_scratch(self.pid, self.scratch);
        let copy = Puppet {
            tracee,
            ..self.puppet
        };
        if let Some(list) = self.links.robust_list {
            copy.call(
                tracer,
                Sysno::set_robust_list,
                &[list.address, list.len as u64],
            )?;
        }
        for (fd, position) in &self.positions {
            copy.call(
                tracer,
                Sysno::lseek,
                &[*fd as u64, *position, libc::SEEK_SET as u64],
            )?;
        }
        copy.go_to_call(tracer, copy.registers)?;
        tracee.swap_signal_mask(self.signal_mask);
        Ok(())
    }
}

impl Drop for Template {
    fn drop(&mut self) {
        let tracee = self.puppet.tracee;
        let has_ended = |blocks| {
            matches!(
                ptrace::wait(Some(tracee), blocks),
                Err(_) | Ok(Some((_, Event::End(_))))
            )
        };
        // One that has been reaped has no id any more.
        if !has_ended(false) {
            tracee.signal(libc::SIGKILL);
            while !has_ended(true) {}
        }
    }
}
