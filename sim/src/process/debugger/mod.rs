//! Runs one program on the real kernel, and hands the stops of its threads to a caller that sets breakpoints.
//!
//! No call is answered by a model. The only difference from an ordinary run is the guard around the real cgroups.

mod refusals;

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::ffi::CString;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

pub use super::arch::Registers;
use super::guard;
use super::launcher::{Isolation, Launcher, Request};
use super::private_run::{self, c_path};
use super::ptrace;
pub use super::ptrace::{Event, Tracee};
use super::shared_core::SharedCore;
use super::signals::Effect;
use super::syscall::{self, Birth, FileAction, Syscall};
use super::ticker::Ticker;
use super::{Confinement, Mounts, Pid, ProcFs, Program, StartError, Sysno, filter};
use refusals::Exposure;

/// The longest that a wait lasts.
pub const TICK: Duration = Duration::from_millis(20);

/// It must stay on the thread that made it, and that thread must have no other children.
pub struct Debugger {
    pub proc_fs: ProcFs,
    /// What programs have tried, and were not let do.
    pub refused: BTreeSet<&'static str>,
    exposure: Exposure,
    /// Every thread that has been heard of, and has not ended.
    alive: HashSet<Tracee>,
    /// Events that came while another thread's was waited for.
    backlog: VecDeque<(Tracee, Event)>,
    shared_core: SharedCore,
    launcher: Launcher,
    _ticker: Ticker,
}

/// The descriptors that a program would inherit and that are open on folders, from which any path can be reached.
fn open_folders(proc_fs: &ProcFs) -> Vec<i32> {
    let own = std::process::id();
    let is_inherited = |fd: &i32| {
        let flags = proc_fs.descriptor_field(own, *fd, "flags", 8);
        flags.is_some_and(|flags| flags & libc::O_CLOEXEC as u64 == 0)
    };
    let folders = proc_fs
        .descriptors(own)
        .filter(|(_, file)| file.kind.is_dir());
    folders.map(|(fd, _)| fd).filter(is_inherited).collect()
}

fn covers(programs: &[Program], real: &[PathBuf], as_user: bool) -> io::Result<Confinement> {
    let cover = |folder: &PathBuf| Ok((c_path(folder)?, CString::from(c"size=4k")));
    Ok(Confinement::Mounts(Mounts {
        as_user,
        keeps_ids: true,
        closed: open_folders(&ProcFs::at("/proc".into())?),
        covers: real.iter().map(cover).collect::<io::Result<_>>()?,
        stand_in: None,
        private: private_run::plan(programs)?,
    }))
}

/// Whether a call would see or hand on the one core that a thread shares with the debugger. Any trap ends the sharing.
fn shows_affinity(syscall: &Syscall) -> bool {
    matches!(
        syscall,
        Syscall::GetAffinity(..)
            | Syscall::SetAffinity(..)
            | Syscall::Birth(_)
            | Syscall::File(_, FileAction::Execute)
    )
}

fn launch_guarded(program: Program) -> io::Result<(Launcher, Exposure)> {
    let programs = [program];
    guard::check_inheritance(&programs)?;
    let real = guard::real_mounts()?;
    let is_root = rustix::process::geteuid().is_root();
    let start = |confinement: Confinement| -> Result<_, StartError> {
        // Root could reach the host's mounts through any other process's folder in `/proc`.
        let has_own_pids = matches!(&confinement, Confinement::Mounts(mounts) if !mounts.as_user);
        let exposure = Exposure {
            has_real_mounts: !matches!(confinement, Confinement::Mounts(_)),
            can_signal_init: is_root && !has_own_pids,
        };
        let isolation = if has_own_pids {
            Isolation::OnlyPids
        } else {
            Isolation::None
        };
        let filter =
            filter::for_debugger(|syscall| exposure.traps(syscall) || shows_affinity(syscall));
        let launcher = Launcher::start(&programs, &confinement, isolation, &filter)?;
        Ok((launcher, exposure))
    };
    guard::first_allowed(&real, |as_user| covers(&programs, &real, as_user), start)
}

impl Debugger {
    /// Starts a program. Its first process has yet to execute it, and exits with the errno if it cannot.
    pub fn start(program: Program) -> io::Result<(Self, Tracee)> {
        let (launcher, exposure) = launch_guarded(program)?;
        let mut debugger = Self {
            proc_fs: ProcFs::at("/proc".into())?,
            refused: BTreeSet::new(),
            exposure,
            alive: HashSet::new(),
            backlog: VecDeque::new(),
            shared_core: SharedCore::default(),
            launcher,
            _ticker: Ticker::start(TICK)?,
        };
        debugger.launcher.request(Request {
            program: Some(0),
            last_pid: None,
        })?;
        let launcher = debugger.launcher.tracee;
        loop {
            match ptrace::wait(Some(launcher), true)? {
                Some((_, Event::Birth)) => break,
                Some((_, Event::End(_))) => {
                    return Err(io::Error::other(
                        "the process that starts programs has ended; seccomp may be forbidden here",
                    ));
                }
                Some(_) => launcher.resume(),
                None => {}
            }
        }
        let first = launcher.related()?;
        debugger.alive.insert(first);
        launcher.resume();
        Ok((debugger, first))
    }

    /// The next event of any of the program's threads. There is none after a tick.
    pub fn next_event(&mut self) -> io::Result<Option<(Tracee, Event)>> {
        match self.backlog.pop_front() {
            Some(earlier) => Ok(Some(earlier)),
            None => self.wait(),
        }
    }

    /// The same for one thread. The others stay stopped at theirs.
    pub fn next_event_of(&mut self, wanted: Tracee) -> io::Result<Option<Event>> {
        // A wait for one thread could last for ever, since a process's first thread ends only after the others.
        while let Some((tracee, event)) = self.wait()? {
            if tracee == wanted {
                return Ok(Some(event));
            }
            self.put_back(tracee, event);
        }
        Ok(None)
    }

    /// Has [`Self::next_event`] give an event later.
    pub fn put_back(&mut self, tracee: Tracee, event: Event) {
        // A thread has a second event only if it was killed, or replaced by an exec, at the first.
        self.backlog.retain(|(other, _)| *other != tracee);
        self.backlog.push_back((tracee, event));
    }

    fn wait(&mut self) -> io::Result<Option<(Tracee, Event)>> {
        self.shared_core.leave_if_due();
        while let Some((tracee, event)) = ptrace::wait(None, true)? {
            let has_ended = matches!(event, Event::End(_));
            if tracee == self.launcher.tracee || Some(tracee) == self.launcher.init {
                if has_ended {
                    return Err(io::Error::other(
                        "the process that adopts orphans was killed",
                    ));
                }
                tracee.resume();
                continue;
            }
            if event == Event::Signal(libc::SIGTRAP) {
                self.shared_core.note_stop(tracee);
            } else {
                self.shared_core.leave();
            }
            if has_ended {
                self.alive.remove(&tracee);
            } else {
                if event == Event::Exec
                    && let Ok(former) = tracee.related()
                {
                    self.alive.remove(&former);
                }
                self.alive.insert(tracee);
            }
            return Ok(Some((tracee, event)));
        }
        Ok(None)
    }

    /// For a thread before a trapped call: makes that fail if the guard forbids it, and says whether it may go ahead.
    pub fn permit(&mut self, tracee: Tracee, registers: Registers) -> bool {
        let mut errno = libc::ENOSYS;
        if let Some(number) = known_call(registers) {
            // The kernel refuses what cannot be decoded.
            let Ok(syscall) = syscall::decode(number, registers.arguments(), &tracee) else {
                return true;
            };
            let Some((what, refusal)) = self.exposure.refusal(&self.proc_fs, tracee, &syscall)
            else {
                return true;
            };
            self.refused.insert(what);
            errno = refusal;
        }
        registers.returning(-i64::from(errno)).give_to(tracee);
        false
    }

    /// Whether a signal that a thread is about to take runs a handler.
    pub fn is_caught(&self, tracee: Tracee, signal: i32) -> bool {
        Effect::of(&self.proc_fs, pid_of(tracee), signal) == Effect::RunsHandler
    }

    /// Whether a thread has yet to end.
    pub fn has_threads(&self) -> bool {
        !self.alive.is_empty()
    }
}

impl Drop for Debugger {
    fn drop(&mut self) {
        // A child that is born meanwhile reports, and is killed in its turn.
        while !self.alive.is_empty() {
            self.alive.retain(|tracee| tracee.signal(libc::SIGKILL));
            if self.alive.is_empty() || self.wait().is_err() {
                break;
            }
        }
    }
}

pub fn pid_of(tracee: Tracee) -> Pid {
    tracee.id().as_raw() as Pid
}

/// The call at which a thread has stopped, unless it is newer than the supervisor.
pub fn known_call(registers: Registers) -> Option<Sysno> {
    let number = registers.number()?;
    if number > super::arch::NEWEST_CALL as u64 {
        return None;
    }
    Sysno::new(number as usize)
}

/// What a thread has asked for, at [`Event::Birth`].
pub fn birth_by(tracee: Tracee, registers: Registers) -> Option<Birth> {
    match syscall::decode(known_call(registers)?, registers.arguments(), &tracee) {
        Ok(Syscall::Birth(birth)) => Some(birth),
        _ => None,
    }
}
