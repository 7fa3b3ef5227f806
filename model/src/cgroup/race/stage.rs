use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Duty, Event, Race, Start};
use crate::cgroup::errno::{EMFILE, Result};
use crate::cgroup::script::{Bytes, Op};
use crate::cgroup::{
    Access, Cgroupfs, Entry, Handle, INIT, Layout, MOUNT_POINT, Metadata, Pid, Step, World,
};

/// The process that a race is about.
pub const PID: Pid = 2;
const CALLS_MAX: usize = 10_000;

/// One system call of a protocol.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Call {
    /// On the cgroups.
    Op(Op),
    /// Long enough for the kernel to catch up.
    Sleep,
}

/// A call, with what went before it and what came of it.
#[derive(Clone, Debug)]
pub struct Moment {
    /// Those that had an effect since the last call, each with the state that it left.
    pub events: Vec<(Event, Cgroupfs)>,
    /// The call.
    pub call: Call,
    /// Its result.
    pub result: Result<Vec<u8>>,
    /// The state after it.
    pub after: Cgroupfs,
    /// Whether the next `open` will fail.
    pub lacks_descriptor: bool,
}

/// The simulated cgroups on which a subject makes its system calls in a race. Other processes and the kernel may act
/// before each call.
///
/// Each method that takes `&mut self` is one call, except for [`Stage::read_to_string`] and [`Stage::write`].
///
/// # Panics
///
/// After 10,000 calls, which ends a protocol that never gives up.
pub struct Stage {
    race: Race,
    fs: Cgroupfs,
    lacks_descriptor: bool,
    history: Vec<Moment>,
}

impl Race {
    pub(super) fn root(&self) -> PathBuf {
        Path::new(MOUNT_POINT).join(match self.layout {
            Layout::V2 => "",
            Layout::V1 => "freezer",
            Layout::Hybrid => "unified",
        })
    }

    pub(super) fn cgroup(&self) -> PathBuf {
        self.root().join("job")
    }

    pub(super) fn initial_state(&self) -> Cgroupfs {
        let mut fs = Cgroupfs::new(World::default().kernel(self.kernel).layout(self.layout));
        let mut prepare = || {
            fs.mkdir(self.cgroup())?;
            fs.fork(INIT)?;
            if self.start != Start::Outside {
                fs.write(self.cgroup().join("cgroup.procs"), PID.to_string())?;
            }
            fs.set_lagging(true);
            if self.start == Start::Draining {
                let last = fs.spawn_thread(PID)?;
                fs.kill(PID)?;
                [
                    Step::BeginExit(last),
                    Step::BeginExit(PID),
                    Step::FinishExit(PID),
                ]
                .into_iter()
                .try_for_each(|step| fs.step(step))?;
            }
            Result::<()>::Ok(())
        };
        prepare().expect("a new hierarchy allows it");
        fs
    }
}

impl Stage {
    pub(super) fn new(race: &Race) -> Self {
        Self {
            fs: race.initial_state(),
            race: race.clone(),
            lacks_descriptor: false,
            history: Vec::new(),
        }
    }

    pub(super) fn into_history(self) -> Vec<Moment> {
        self.history
    }

    /// Returns the goal that the subject must reach.
    pub fn duty(&self) -> Duty {
        self.race.duty
    }

    /// Returns the absolute path of the cgroup that the duty is about.
    pub fn cgroup(&self) -> PathBuf {
        self.race.cgroup()
    }

    /// The kernel and the layout. Under v1, the cgroup is in the `freezer` hierarchy.
    pub fn world(&self) -> &World {
        self.fs.world()
    }

    /// Returns the id of the process that the duty is about.
    pub fn pid(&self) -> Pid {
        PID
    }

    /// Returns the type, mode and owner of a path, as [`Cgroupfs::metadata`] does.
    pub fn metadata(&mut self, path: impl AsRef<Path>) -> Result<Metadata> {
        self.call(Call::Op(Op::Stat(bytes(&path))))
            .and_then(|_| self.fs.metadata(path))
    }

    /// Lists a directory, as [`Cgroupfs::read_dir`] does. In a race it can also fail with `EMFILE`.
    pub fn read_dir(&mut self, path: impl AsRef<Path>) -> Result<Vec<Entry>> {
        self.call(Call::Op(Op::List(bytes(&path))))
            .and_then(|_| self.fs.read_dir(path))
    }

    /// Creates a cgroup, as [`Cgroupfs::mkdir`] does.
    pub fn mkdir(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.call(Call::Op(Op::Mkdir(bytes(&path), 0o755)))
            .map(drop)
    }

    /// Removes a cgroup, as [`Cgroupfs::rmdir`] does.
    pub fn rmdir(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.call(Call::Op(Op::Rmdir(bytes(&path)))).map(drop)
    }

    /// Opens a file, as [`Cgroupfs::open`] does. It fails with `EMFILE` if 256 files are open, or if the race has run
    /// out of descriptors.
    pub fn open(&mut self, path: impl AsRef<Path>, access: Access) -> Result<Handle> {
        let slot = (0..=u8::MAX).find(|slot| self.fs.description(Handle((*slot).into())).is_err());
        let slot = slot.ok_or(EMFILE.because("256 files are open"))?;
        self.call(Call::Op(Op::Open(slot, bytes(&path), access)))
            .map(|_| Handle(slot.into()))
    }

    /// Reads at most `len` bytes from an open file, as [`Cgroupfs::read_from`] does. One call reads at most 65,535.
    pub fn read_from(&mut self, handle: Handle, len: usize) -> Result<Vec<u8>> {
        self.call(Call::Op(Op::ReadFrom(
            handle.0 as u8,
            len.try_into().unwrap_or(u16::MAX),
        )))
    }

    /// Writes to an open file, as [`Cgroupfs::write_to`] does.
    pub fn write_to(&mut self, handle: Handle, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.call(Call::Op(Op::WriteTo(handle.0 as u8, bytes.as_ref().into())))
            .map(drop)
    }

    /// Sets the position of an open file, as [`Cgroupfs::seek`] does.
    pub fn seek(&mut self, handle: Handle, position: u32) -> Result<()> {
        self.call(Call::Op(Op::Seek(handle.0 as u8, position)))
            .map(drop)
    }

    /// Returns whether an open file has an event, as [`Cgroupfs::poll`] does. It never waits.
    pub fn poll(&mut self, handle: Handle) -> Result<bool> {
        self.call(Call::Op(Op::Poll(handle.0 as u8)))
            .map(|events| !events.is_empty())
    }

    /// Sends `SIGKILL` to a process, as [`Cgroupfs::kill`] does.
    pub fn kill(&mut self, pid: Pid) -> Result<()> {
        self.call(Call::Op(Op::Kill(pid))).map(drop)
    }

    /// Closes an open file, as [`Cgroupfs::close`] does.
    pub fn close(&mut self, handle: Handle) -> Result<()> {
        self.call(Call::Op(Op::Close(handle.0 as u8))).map(drop)
    }

    /// Reads `/proc/PID/cgroup`, as [`Cgroupfs::proc_pid_cgroup`] does. In a race it can also fail with `EMFILE`.
    pub fn proc_pid_cgroup(&mut self, pid: Pid) -> Result<Vec<u8>> {
        self.call(Call::Op(Op::CgroupsOf(pid)))
    }

    /// Lets the kernel finish all of its deferred work, such as the exit of a killed process. No real time passes.
    pub fn sleep(&mut self) {
        _ = self.call(Call::Sleep);
    }

    /// Opens a file, reads to its end and closes it. These are several calls.
    pub fn read_to_string(&mut self, path: impl AsRef<Path>) -> Result<String> {
        let (handle, mut text) = (self.open(path, Access::Read)?, Vec::new());
        let read = loop {
            match self.read_from(handle, 4096) {
                Ok(chunk) if !chunk.is_empty() => text.extend(chunk),
                end => break end,
            }
        };
        self.close(handle)
            .and(read)
            .map(|_| String::from_utf8_lossy(&text).into_owned())
    }

    /// Opens a file, writes once and closes it. These are three calls.
    pub fn write(&mut self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<()> {
        let handle = self.open(path, Access::Write)?;
        let written = self.write_to(handle, bytes);
        self.close(handle).and(written)
    }

    pub(super) fn call(&mut self, call: Call) -> Result<Vec<u8>> {
        if let Some(Moment { call, result, .. }) = self.history.get(CALLS_MAX - 1) {
            let result = result
                .as_ref()
                .map_or_else(ToString::to_string, |_| "ok".into());
            panic!(
                "the protocol has not given up after {CALLS_MAX} calls; the last was {call:?}, which gave {result}"
            );
        }
        let due = self
            .race
            .schedule
            .iter()
            .filter(|(calls, _)| usize::from(*calls) == self.history.len());
        let due = Vec::from_iter(due.map(|(_, event)| *event));
        let mut events = Vec::new();
        for event in due {
            events.extend(self.befall(event).then(|| (event, self.fs.clone())));
        }
        let result = match &call {
            Call::Op(Op::Open(..) | Op::List(_) | Op::CgroupsOf(_))
                if std::mem::take(&mut self.lacks_descriptor) =>
            {
                Err(EMFILE.because("the process has no descriptor to spare"))
            }
            Call::Op(op) => self.fs.perform(op),
            Call::Sleep => {
                self.fs.settle();
                Ok(Vec::new())
            }
        };
        let (after, lacks_descriptor) = (self.fs.clone(), self.lacks_descriptor);
        self.history.push(Moment {
            events,
            call,
            result: result.clone(),
            after,
            lacks_descriptor,
        });
        result
    }

    /// Says whether it had an effect.
    fn befall(&mut self, event: Event) -> bool {
        let (fs, cgroup) = (&mut self.fs, self.race.cgroup());
        let before = fs.clone();
        _ = match event {
            Event::MoveOut => fs.write(self.race.root().join("cgroup.procs"), PID.to_string()),
            Event::MoveIn => fs.write(cgroup.join("cgroup.procs"), PID.to_string()),
            Event::Remove => fs.rmdir(cgroup),
            Event::Recreate => fs.mkdir(cgroup),
            Event::ToggleChild => fs
                .mkdir(cgroup.join("step"))
                .or_else(|_| fs.rmdir(cgroup.join("step"))),
            Event::Kill => fs.kill(PID),
            Event::Reap => fs.reap(PID),
            Event::KernelStep => fs.pending().first().map_or(Ok(()), |step| fs.step(*step)),
            Event::NoDescriptor => return !std::mem::replace(&mut self.lacks_descriptor, true),
        };
        *fs != before
    }
}

fn bytes(path: &impl AsRef<Path>) -> Bytes {
    path.as_ref().as_os_str().as_encoded_bytes().into()
}
