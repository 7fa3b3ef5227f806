//! The process from which every program is started. It sets up the confinement and the filter once,
//! and adopts orphans.
//!
//! It is a fork of a program that may have threads, so it only makes system calls, on data that was
//! prepared beforehand.
#![allow(unsafe_code)]

use std::ffi::{CString, OsString, c_char, c_int, c_void};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::ptr::null;
use std::sync::Arc;

use nix::sys::personality::{self, Persona};
use rustix::process::{TimeStampCounterReadability, set_time_stamp_counter_readability};
use seccompiler::sock_filter;

use super::confinement::{Confinement, map_ids, stop_propagation, write_file};
use super::ptrace::{self, Event, Tracee};

const STACK_LEN: usize = 1 << 18;
/// In a pid namespace, each run's pids follow this one. Those of a prepared world come before it.
pub const LAST_RESERVED_PID: u32 = 19_999;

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

/// What the launcher does to make one run like the next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Isolation {
    /// Nothing.
    None,
    /// Programs have a session of their own, fixed addresses, and no clock in the CPU.
    Session,
    /// They have a pid namespace too.
    PidNamespace,
    /// They have a pid namespace, and nothing else.
    #[cfg_attr(
        not(all(feature = "frames", target_arch = "x86_64")),
        expect(dead_code)
    )]
    OnlyPids,
}

impl Isolation {
    fn has_own_pids(self) -> bool {
        matches!(self, Self::PidNamespace | Self::OnlyPids)
    }
}

/// All that the new process needs, since it may not allocate.
struct Plan<'a> {
    programs: Vec<Prepared>,
    confinement: &'a Confinement,
    isolation: Isolation,
    /// The `CLONE_` flags of the namespaces in which programs run.
    namespaces: c_int,
    user_map: String,
    group_map: String,
    /// Those of users and of groups in a nested user namespace.
    inner_maps: [String; 2],
    filter: &'a [sock_filter],
    kept_descriptors: Vec<RawFd>,
    line: UnixStream,
    stack_top: *mut c_void,
}

/// What the launcher is asked to do.
#[derive(Clone, Copy)]
pub struct Request {
    /// Which program to start, if any.
    pub program: Option<u8>,
    /// In a pid namespace, has the next pid follow this one.
    pub last_pid: Option<u32>,
}

impl Request {
    const LEN: usize = 5;
    const NO_PROGRAM: u8 = u8::MAX;

    fn encode(self) -> [u8; Self::LEN] {
        let [a, b, c, d] = self.last_pid.unwrap_or(0).to_ne_bytes();
        [self.program.unwrap_or(Self::NO_PROGRAM), a, b, c, d]
    }

    fn decode([program, last_pid @ ..]: [u8; Self::LEN]) -> Self {
        Self {
            program: Some(program).filter(|program| *program != Self::NO_PROGRAM),
            last_pid: Some(u32::from_ne_bytes(last_pid)).filter(|pid| *pid != 0),
        }
    }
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

/// Why there is no launcher.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// Another confinement may work.
    #[error("{0}")]
    Confinement(io::Error),
    /// None will.
    #[error(
        "this host forbids ptrace ({0}); allow it in the container's seccomp profile, set kernel.yama.ptrace_scope to 0 or 1, and do not run under a debugger or strace -f"
    )]
    Ptrace(io::Error),
}

pub struct Launcher {
    pub tracee: Tracee,
    /// Process 1 of the pid namespace. It is not the launcher, since a program whose parent is 1 believes itself orphaned.
    pub init: Option<Tracee>,
    line: UnixStream,
}

impl Launcher {
    /// The process is traced, and waits for its first request.
    pub fn start(
        programs: &[Program],
        confinement: &Confinement,
        isolation: Isolation,
        filter: &[sock_filter],
    ) -> Result<Self, StartError> {
        let mut launcher = Self::fork(programs, confinement, isolation, filter)
            .map_err(StartError::Confinement)?;
        launcher.tracee.seize().map_err(StartError::Ptrace)?;
        launcher
            .line
            .write_all(&[0])
            .map_err(StartError::Confinement)?;
        if isolation.has_own_pids() {
            launcher
                .follow_into_child()
                .map_err(StartError::Confinement)?;
        }
        Ok(launcher)
    }

    fn fork(
        programs: &[Program],
        confinement: &Confinement,
        isolation: Isolation,
        filter: &[sock_filter],
    ) -> io::Result<Self> {
        let programs: Vec<Prepared> = programs
            .iter()
            .map(Prepared::new)
            .collect::<io::Result<_>>()?;
        let (line, far_end) = UnixStream::pair()?;
        let streams = programs
            .iter()
            .flat_map(|program| program.streams)
            .flatten();
        let mut stack = Vec::<u128>::with_capacity(STACK_LEN / 16);
        let is_root_inside = matches!(confinement, Confinement::Mounts(_));
        let map = |id: u32| format!("{} {id} 1", if is_root_inside { 0 } else { id });
        let keeps_ids = matches!(confinement, Confinement::Mounts(mounts) if mounts.keeps_ids);
        let inner_map = |id: u32| format!("{} 0 1", if keeps_ids { id } else { 0 });
        let user = rustix::process::geteuid().as_raw();
        let group = rustix::process::getegid().as_raw();
        let plan = Plan {
            kept_descriptors: streams.chain([far_end.as_raw_fd()]).collect(),
            programs,
            confinement,
            isolation,
            namespaces: namespaces(confinement, isolation),
            user_map: map(user),
            group_map: map(group),
            inner_maps: [user, group].map(inner_map),
            filter,
            line: far_end,
            stack_top: stack.spare_capacity_mut().as_mut_ptr_range().end.cast(),
        };
        let first_namespaces = if confinement.is_nested() {
            libc::CLONE_NEWUSER | libc::CLONE_NEWNS
        } else {
            plan.namespaces
        };
        let Some(tracee) = fork_into(first_namespaces)? else {
            let _ = become_launcher(&plan);
            // SAFETY: this ends the child without running the parent's destructors.
            unsafe { libc::_exit(1) }
        };
        drop(plan);
        let mut launcher = Self {
            tracee,
            init: None,
            line,
        };
        if confinement.is_nested() {
            let successor = read_report(&launcher.line)?;
            launcher.tracee = Tracee::new(successor);
            while !matches!(ptrace::wait(Some(tracee), true)?, Some((_, Event::End(_)))) {}
            launcher.line.write_all(&[0])?;
        }
        read_report(&launcher.line)?;
        Ok(launcher)
    }

    fn follow_into_child(&mut self) -> io::Result<()> {
        loop {
            match ptrace::wait(Some(self.tracee), true)? {
                Some((init, Event::Birth)) => {
                    self.tracee = init.related()?;
                    self.init = Some(init);
                    init.resume();
                    return Ok(());
                }
                Some((_, Event::End(_))) => {
                    return Err(io::Error::other("the namespace's first process has ended"));
                }
                Some((init, _)) => init.resume(),
                None => {}
            }
        }
    }

    pub fn request(&mut self, request: Request) -> io::Result<()> {
        self.line.write_all(&request.encode())
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        // Process 1 does not end until every other has been reaped.
        for tracee in [Some(self.tracee), self.init].into_iter().flatten() {
            // One that has been reaped has no id any more.
            if matches!(
                ptrace::wait(Some(tracee), false),
                Err(_) | Ok(Some((_, Event::End(_))))
            ) {
                continue;
            }
            tracee.signal(libc::SIGKILL);
            while let Ok(reported) = ptrace::wait(None, true) {
                if matches!(reported, Some((ended, Event::End(_))) if ended == tracee) {
                    break;
                }
            }
        }
    }
}

fn namespaces(confinement: &Confinement, isolation: Isolation) -> c_int {
    let has_own_pids = isolation.has_own_pids();
    let mut flags = 0;
    let mut needs_privilege = has_own_pids && !rustix::process::geteuid().is_root();
    if let Confinement::Mounts(mounts) = confinement {
        flags |= libc::CLONE_NEWNS;
        needs_privilege = mounts.as_user;
    }
    if has_own_pids {
        flags |= libc::CLONE_NEWNS | libc::CLONE_NEWPID;
    }
    if needs_privilege {
        flags |= libc::CLONE_NEWUSER;
    }
    flags
}

/// As `fork`, with new namespaces, and without the C library's handlers. The child gets `None`.
fn fork_into(namespaces: c_int) -> io::Result<Option<Tracee>> {
    // SAFETY: the child has a copy of the memory, only makes system calls, and never returns from its caller.
    let pid = unsafe {
        libc::syscall(
            libc::SYS_clone,
            namespaces | libc::SIGCHLD,
            0usize,
            0usize,
            0usize,
            0usize,
        )
    };
    checked(pid)?;
    Ok((pid > 0).then(|| Tracee::new(pid as i32)))
}

/// Sends a number or an error to the supervisor, and returns the error.
fn report(mut line: &UnixStream, result: io::Result<i32>) -> io::Result<()> {
    let word = match &result {
        Ok(number) => *number,
        Err(error) => -error.raw_os_error().unwrap_or(libc::EPERM),
    };
    line.write_all(&word.to_ne_bytes())?;
    result.map(drop)
}

fn read_report(mut line: &UnixStream) -> io::Result<i32> {
    let mut bytes = [0; size_of::<i32>()];
    line.read_exact(&mut bytes)?;
    match i32::from_ne_bytes(bytes) {
        errno @ ..0 => Err(io::Error::from_raw_os_error(-errno)),
        number => Ok(number),
    }
}

/// The kernel locks the mounts that a less privileged namespace inherits, so the new process cannot remove the covers.
/// That process gets `None`, and is the supervisor's child too.
fn cover_and_fork(plan: &Plan) -> io::Result<Option<Tracee>> {
    map_ids(&plan.user_map, &plan.group_map)?;
    stop_propagation()?;
    if let Confinement::Mounts(mounts) = plan.confinement {
        mounts.cover()?;
    }
    fork_into(plan.namespaces | libc::CLONE_PARENT)
}

fn become_launcher(plan: &Plan) -> io::Result<()> {
    let mut line = &plan.line;
    if plan.confinement.is_nested() {
        if let Some(successor) = cover_and_fork(plan).transpose() {
            return report(line, successor.map(|tracee| tracee.id().as_raw()));
        }
        // This comes once the first report has been read.
        line.read_exact(&mut [0])?;
    }
    let confined = confine(plan);
    close_private_descriptors(&plan.kept_descriptors);
    report(line, confined.map(|()| 0))?;
    // This comes once the process is traced. Until then a trapped call would fail.
    line.read_exact(&mut [0])?;
    if plan.isolation.has_own_pids() && fork_into(0)?.is_some() {
        loop {
            rustix::event::pause();
        }
    }
    prepare_for_programs(plan)?;
    serve(plan)
}

fn checked(result: impl Into<i64>) -> io::Result<()> {
    if result.into() < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

fn set_last_pid(pid: u32) -> io::Result<()> {
    let mut text = io::Cursor::new([0; 10]);
    write!(text, "{pid}")?;
    write_file(
        c"/proc/sys/kernel/ns_last_pid",
        &text.get_ref()[..text.position() as usize],
    )
}

fn confine(plan: &Plan) -> io::Result<()> {
    use rustix::mount::{MountFlags, mount};
    rustix::thread::set_no_new_privs(true)?;
    if plan.confinement.is_nested() {
        map_ids(&plan.inner_maps[0], &plan.inner_maps[1])?;
    } else if plan.namespaces & libc::CLONE_NEWUSER != 0 {
        map_ids(&plan.user_map, &plan.group_map)?;
    }
    if plan.namespaces & libc::CLONE_NEWNS != 0 {
        stop_propagation()?;
    }
    if plan.isolation.has_own_pids() {
        let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        mount(c"proc", c"/proc", c"proc", flags, None)?;
    }
    if plan.isolation == Isolation::PidNamespace {
        // Not every kernel has the file.
        set_last_pid(1)?;
    }
    plan.confinement.finish()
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

/// Sets what every program inherits.
fn prepare_for_programs(plan: &Plan) -> io::Result<()> {
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    if matches!(plan.isolation, Isolation::Session | Isolation::PidNamespace) {
        rustix::process::setsid()?;
        // A container may refuse either, and AArch64 has the second since Linux 6.12. Programs then see more of the host.
        let _ = personality::get()
            .and_then(|persona| personality::set(persona | Persona::ADDR_NO_RANDOMIZE));
        let _ = set_time_stamp_counter_readability(TimeStampCounterReadability::RaiseSIGSEGV);
    }
    nix::sys::signal::SigSet::empty().thread_set_mask()?;
    let filter = libc::sock_fprog {
        len: plan.filter.len() as u16,
        filter: plan.filter.as_ptr().cast_mut().cast(),
    };
    // SAFETY: ignoring a signal runs no code, and the kernel only reads the filter.
    checked(unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_IGN);
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW,
            &raw const filter,
        )
    })
}

fn serve(plan: &Plan) -> io::Result<()> {
    loop {
        let mut bytes = [0; Request::LEN];
        (&plan.line).read_exact(&mut bytes)?;
        let request = Request::decode(bytes);
        if let Some(pid) = request.last_pid {
            set_last_pid(pid)?;
        }
        let Some(program) = request.program else {
            // The supervisor waits for this signal, and does not deliver it.
            rustix::process::kill_process(
                rustix::process::getpid(),
                rustix::process::Signal::USR1,
            )?;
            continue;
        };
        let program: *const Prepared = &plan.programs[usize::from(program)];
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: the child has a stack of its own, and this process waits until it has let go of it.
        checked(unsafe { libc::clone(execute, plan.stack_top, flags, program.cast_mut().cast()) })?;
    }
}

/// If it returns, the process exits with the errno.
extern "C" fn execute(program: *mut c_void) -> c_int {
    // SAFETY: `serve` passes a live `Prepared`, whose lists end in a null pointer.
    unsafe {
        let program = &*program.cast::<Prepared>();
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        for (target, stream) in (0..).zip(program.streams) {
            if let Some(stream) = stream {
                libc::dup2(stream, target);
            }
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
