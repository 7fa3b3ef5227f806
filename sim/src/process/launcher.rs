//! The process from which every program is started. It sets up the confinement and the filter once,
//! adopts orphans, and wakes the supervisor at every tick of a timer.
//!
//! It is a fork of a program that may have threads, so it only makes system calls, on data that was
//! prepared beforehand.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsString, c_char, c_int, c_void};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use super::tracee::{self, Tid};

const TICK_MICROSECONDS: i64 = 10_000;
const STACK_LEN: usize = 1 << 18;

/// A command.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The file to execute.
    pub path: PathBuf,
    /// With the program's name.
    pub arguments: Vec<OsString>,
    /// All of it, as `NAME=VALUE`.
    pub environment: Vec<OsString>,
    /// Its working directory, if not the caller's.
    pub folder: Option<PathBuf>,
    /// Its standard streams, where they are not the caller's.
    pub streams: [Option<Arc<OwnedFd>>; 3],
}

/// A way in which the kernel keeps programs from some of the file system.
pub enum Confinement {
    /// There is nothing to keep them from.
    None,
    /// In a mount namespace, these folders are empty and read-only.
    Covers {
        /// What to cover.
        folders: Vec<CString>,
        /// Whether to make a user namespace too, with the caller as its root.
        as_user: bool,
    },
    /// A Landlock ruleset.
    Ruleset(OwnedFd),
}

struct Prepared {
    path: CString,
    folder: Option<CString>,
    streams: [Option<RawFd>; 3],
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    _strings: [Vec<CString>; 2],
}

impl Prepared {
    fn new(program: &Program) -> io::Result<Self> {
        let path = |path: &Path| CString::new(path.as_os_str().as_bytes());
        let all = |words: &[OsString]| {
            words
                .iter()
                .map(|word| CString::new(word.as_bytes()))
                .collect::<Result<Vec<_>, _>>()
        };
        let strings = [all(&program.arguments)?, all(&program.environment)?];
        let [arguments, environment] = strings.each_ref().map(|words| {
            words
                .iter()
                .map(|word| word.as_ptr())
                .chain([null()])
                .collect()
        });
        Ok(Self {
            path: path(&program.path)?,
            folder: program.folder.as_deref().map(path).transpose()?,
            streams: program
                .streams
                .each_ref()
                .map(|stream| stream.as_ref().map(|fd| fd.as_raw_fd())),
            arguments,
            environment,
            _strings: strings,
        })
    }
}

pub struct Launcher {
    pub pid: Tid,
    line: UnixStream,
}

impl Launcher {
    /// Fails if the confinement cannot be had. The process waits for its first request.
    pub fn start(
        programs: &[Program],
        confinement: &Confinement,
        filter: &[u8],
    ) -> io::Result<Self> {
        let programs = programs
            .iter()
            .map(Prepared::new)
            .collect::<io::Result<Vec<_>>>()?;
        let (line, far_end) = UnixStream::pair()?;
        let streams = programs
            .iter()
            .flat_map(|program| program.streams)
            .flatten();
        let kept = Vec::from_iter(streams.chain([far_end.as_raw_fd()]));
        let maps = [
            rustix::process::geteuid().as_raw(),
            rustix::process::getegid().as_raw(),
        ]
        .map(|id| format!("0 {id} 1"));
        let mut stack = Vec::<u128>::with_capacity(STACK_LEN / 16);
        // SAFETY: the child only makes system calls, and never returns.
        let pid = match unsafe { libc::fork() } {
            ..0 => return Err(io::Error::last_os_error()),
            0 => {
                let confined = confine(confinement, &maps);
                close_private_descriptors(&kept);
                let errno =
                    confined.map_or_else(|error| error.raw_os_error().unwrap_or(1) as u8, |()| 0);
                _ = (&far_end).write(&[errno]);
                if errno == 0 {
                    _ = serve(
                        &far_end,
                        &programs,
                        filter,
                        stack.spare_capacity_mut().as_mut_ptr_range().end.cast(),
                    );
                }
                // SAFETY: this ends the child without running the parent's destructors.
                unsafe { libc::_exit(1) }
            }
            pid => pid as Tid,
        };
        drop(far_end);
        let (mut launcher, mut errno) = (Self { pid, line }, [0]);
        launcher.line.read_exact(&mut errno)?;
        if errno == [0] {
            Ok(launcher)
        } else {
            Err(io::Error::from_raw_os_error(errno[0].into()))
        }
    }

    pub fn request(&mut self, program: usize) -> io::Result<()> {
        self.line.write_all(&[program as u8])
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        tracee::signal(self.pid, libc::SIGKILL);
        let mut status = 0;
        // SAFETY: the pointer is to a live integer.
        while unsafe { libc::waitpid(self.pid as i32, &mut status, libc::__WALL) } > 0
            && libc::WIFSTOPPED(status)
        {}
    }
}

fn checked(result: impl Into<i64>) -> io::Result<()> {
    if result.into() < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

fn confine(confinement: &Confinement, [user_map, group_map]: &[String; 2]) -> io::Result<()> {
    use rustix::fs::{Mode, OFlags, open};
    use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
    let write = |path: &CStr, text: &str| {
        rustix::io::write(open(path, OFlags::WRONLY, Mode::empty())?, text.as_bytes())
    };
    rustix::thread::set_no_new_privs(true)?;
    match confinement {
        Confinement::None => Ok(()),
        Confinement::Ruleset(rules) => {
            // SAFETY: it takes no pointer.
            checked(unsafe {
                libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0)
            })
        }
        Confinement::Covers { folders, as_user } => {
            // SAFETY: it takes no pointer, and this process shares nothing with another.
            checked(unsafe {
                libc::unshare(libc::CLONE_NEWNS | if *as_user { libc::CLONE_NEWUSER } else { 0 })
            })?;
            if *as_user {
                write(c"/proc/self/setgroups", "deny")?;
                write(c"/proc/self/uid_map", user_map)?;
                write(c"/proc/self/gid_map", group_map)?;
            }
            // Without this, the covers would appear on the host too.
            mount_change(
                c"/",
                MountPropagationFlags::REC | MountPropagationFlags::PRIVATE,
            )?;
            Ok(folders.iter().try_for_each(|folder| {
                mount(c"understudy", &**folder, c"tmpfs", MountFlags::RDONLY, None)
            })?)
        }
    }
}

/// A pipe of another thread's would otherwise see no end of file while this process lives.
fn close_private_descriptors(kept: &[RawFd]) {
    let end = kept.iter().copied().fold(255, RawFd::max) + 1;
    // SAFETY: nothing that owns one of these is used or dropped in this process again.
    unsafe {
        for fd in (3..end).filter(|fd| !kept.contains(fd)) {
            if libc::fcntl(fd, libc::F_GETFD) == libc::FD_CLOEXEC {
                libc::close(fd);
            }
        }
        libc::syscall(libc::SYS_close_range, end, u32::MAX, 0);
    }
}

fn serve(
    mut line: &UnixStream,
    programs: &[Prepared],
    filter: &[u8],
    stack: *mut c_void,
) -> io::Result<()> {
    let mut request = [0];
    // The first request comes once this process is traced. Until then a trapped call would fail.
    line.read_exact(&mut request)?;
    let filter = libc::sock_fprog {
        len: (filter.len() / 8) as u16,
        filter: filter.as_ptr().cast_mut().cast(),
    };
    let tick = libc::timeval {
        tv_sec: 0,
        tv_usec: TICK_MICROSECONDS,
    };
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    // SAFETY: each pointer is to live data of the right type, which the kernel only reads.
    unsafe {
        let mut nothing = std::mem::zeroed();
        libc::sigemptyset(&mut nothing);
        libc::sigprocmask(libc::SIG_SETMASK, &nothing, null_mut());
        libc::signal(libc::SIGCHLD, libc::SIG_IGN);
        let timer = libc::itimerval {
            it_interval: tick,
            it_value: tick,
        };
        checked(libc::syscall(
            libc::SYS_setitimer,
            libc::ITIMER_REAL,
            &raw const timer,
            0usize,
        ))?;
        let allow_speculation = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        checked(libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            allow_speculation,
            &raw const filter,
        ))?;
    }
    loop {
        let program: *const Prepared = &programs[usize::from(request[0])];
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: the child has a stack of its own, and this process waits until it has let go of it.
        checked(unsafe { libc::clone(execute, stack, flags, program.cast_mut().cast()) })?;
        line.read_exact(&mut request)?;
    }
}

/// If it returns, the process exits with the errno.
extern "C" fn execute(program: *mut c_void) -> c_int {
    // SAFETY: `serve` passes a live `Prepared`, whose lists end in a null pointer.
    unsafe {
        let program = &*program.cast::<Prepared>();
        [libc::SIGCHLD, libc::SIGPIPE]
            .into_iter()
            .for_each(|signal| {
                libc::signal(signal, libc::SIG_DFL);
            });
        for (target, stream) in (0..).zip(program.streams) {
            stream.inspect(|stream| _ = libc::dup2(*stream, target));
        }
        if program
            .folder
            .as_ref()
            .is_none_or(|folder| libc::chdir(folder.as_ptr()) == 0)
        {
            libc::execvpe(
                program.path.as_ptr(),
                program.arguments.as_ptr(),
                program.environment.as_ptr(),
            );
        }
    }
    io::Error::last_os_error().raw_os_error().unwrap_or(1)
}
