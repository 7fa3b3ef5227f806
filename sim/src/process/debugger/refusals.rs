//! The calls by which a program could get at the real cgroups in spite of its confinement.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Tracee, pid_of};
use crate::process::guard::{is_on_real_cgroupfs, is_systemds, socket_path};
use crate::process::syscall::{
    AttributeCall, FileAction, FileName, SignalTarget, SocketAction, Syscall,
};
use crate::process::{Pid, ProcFs};

const INIT: Pid = 1;

/// What the confinement leaves within reach.
#[derive(Clone, Copy)]
pub struct Exposure {
    /// Landlock forbids writing to the hierarchies, and nothing else.
    pub has_real_mounts: bool,
    pub can_signal_init: bool,
}

fn changes_attributes(action: &FileAction) -> bool {
    matches!(
        action,
        FileAction::Chmod(_)
            | FileAction::Chown { .. }
            | FileAction::Attribute(AttributeCall::Set { .. } | AttributeCall::Remove { .. })
    )
}

/// A path by which the supervisor reaches what a thread would.
fn reach(proc_fs: &ProcFs, thread: Pid, folder: Option<i32>, path: &Path) -> PathBuf {
    let own = path
        .strip_prefix("/proc/self")
        .or(path.strip_prefix("/proc/thread-self"));
    match own {
        Ok(own) => proc_fs.path(thread, own),
        Err(_) => proc_fs.resolve(thread, folder, path.as_os_str()),
    }
}

fn is_cgroup_file(proc_fs: &ProcFs, tracee: Tracee, name: &FileName) -> bool {
    let path = match name {
        FileName::Descriptor(fd) => proc_fs.descriptor_path(pid_of(tracee), *fd),
        FileName::Path(name) => {
            let bytes = name.read(&tracee).unwrap_or_default();
            let path = Path::new(OsStr::from_bytes(&bytes));
            // An empty path stands for the descriptor, which need not be a folder's.
            let whole = reach(proc_fs, pid_of(tracee), name.folder, path);
            whole.components().collect()
        }
    };
    is_on_real_cgroupfs(&path)
}

impl Exposure {
    pub fn traps(self, syscall: &Syscall) -> bool {
        match syscall {
            Syscall::Mount(_)
            | Syscall::JoinNamespace(..)
            | Syscall::Bpf(..)
            | Syscall::Privileged => true,
            Syscall::File(_, action) => self.has_real_mounts && changes_attributes(action),
            Syscall::Birth(_)
            | Syscall::SetUpRing
            | Syscall::Socket(_, SocketAction::Connect(_)) => self.has_real_mounts,
            Syscall::Signal(..) => self.can_signal_init,
            _ => false,
        }
    }

    /// What a call is, and the errno with which it must fail, if it must.
    pub fn refusal(
        self,
        proc_fs: &ProcFs,
        tracee: Tracee,
        syscall: &Syscall,
    ) -> Option<(&'static str, i32)> {
        if !self.traps(syscall) {
            return None;
        }
        let what = match syscall {
            Syscall::Mount(_) => "a change of mounts",
            Syscall::JoinNamespace(..) => "setns",
            Syscall::Bpf(..) => "bpf",
            Syscall::Privileged => "a call that opens files without their paths",
            Syscall::SetUpRing => return Some(("io_uring", libc::ENOSYS)),
            Syscall::Birth(birth) if birth.cgroup.is_some() => "a clone into a cgroup",
            Syscall::File(name, _) if is_cgroup_file(proc_fs, tracee, name) => {
                "a change to a cgroup's file"
            }
            Syscall::Socket(_, SocketAction::Connect(address)) => {
                let path = socket_path(&tracee, *address).ok()??;
                let real = reach(proc_fs, pid_of(tracee), None, &path).canonicalize();
                if !real.is_ok_and(|real| is_systemds(&real)) {
                    return None;
                }
                let what = "a connection to the host's systemd or its bus";
                return Some((what, libc::ECONNREFUSED));
            }
            Syscall::Signal(target, 1..) if reaches_init(proc_fs, tracee, *target) => {
                "a signal to the host's first process"
            }
            _ => return None,
        };
        Some((what, libc::EPERM))
    }
}

fn reaches_init(proc_fs: &ProcFs, tracee: Tracee, target: SignalTarget) -> bool {
    match target {
        SignalTarget::Process(pid) | SignalTarget::Thread(pid) => pid == INIT,
        SignalTarget::Descriptor(fd) => {
            let link = proc_fs.descriptor_path(pid_of(tracee), fd).read_link();
            proc_fs.descriptor_field(pid_of(tracee), fd, "Pid", 10) == Some(INIT.into())
                || link.is_ok_and(|folder| folder == Path::new("/proc/1"))
        }
        SignalTarget::Group(_) | SignalTarget::Everyone => false,
    }
}
