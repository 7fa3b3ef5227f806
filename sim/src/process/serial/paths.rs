//! The calls that name a file of the host. One that changes a file is a scheduling point.

use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use understudy_model::machine::races::{Mode, Object};

use super::Executor;
use super::calls::Next;
use super::file_times::Change;
use super::waits::{Attempt, FileId, Subject, Terms};
use crate::process::syscall::{AttributeCall, Clock, Direction, FileAction, FileName, StatusForm};
use crate::process::{Call, Handled, HostFile, Pid, Service};

/// A file's contents and status, or the names in a directory.
pub fn contents_of(file: FileId) -> Object {
    Object::new("file", file)
}

/// A file as a call has named it.
struct Named {
    /// Leads to it from the supervisor.
    path: PathBuf,
    /// The last part of the call's own path. It is empty for a descriptor.
    name: String,
    follows: bool,
}

/// The descriptor that a path such as `/proc/self/fd/3` opens anew.
fn own_descriptor(path: &Path) -> Option<i32> {
    let folders = ["/proc/self/fd", "/proc/thread-self/fd", "/dev/fd"];
    let number = folders
        .iter()
        .find_map(|folder| path.strip_prefix(folder).ok())?;
    number.to_str()?.parse().ok()
}

impl Named {
    /// `None` for what is no ordinary file, and may mean something else to the supervisor.
    fn of(call: &Call, name: FileName) -> Handled<Option<Self>> {
        let by_descriptor = |fd| Self {
            path: call.proc_fs().descriptor_path(call.tid, fd),
            name: String::new(),
            follows: true,
        };
        let name = match name {
            FileName::Descriptor(fd) => return Ok(Some(by_descriptor(fd))),
            FileName::Path(name) => name,
        };
        let bytes = name.read(call)?;
        if bytes.is_empty() {
            return Ok(name.folder.map(by_descriptor));
        }
        let path = Path::new(OsStr::from_bytes(&bytes));
        if let Some(fd) = own_descriptor(path).filter(|_| name.follows) {
            return Ok(Some(by_descriptor(fd)));
        }
        if path.starts_with("/proc") || (path.starts_with("/dev") && !path.starts_with("/dev/shm"))
        {
            return Ok(None);
        }
        Ok(Some(Self {
            path: call
                .proc_fs()
                .resolve(call.tid, name.folder, path.as_os_str()),
            name: path
                .file_name()
                .unwrap_or_default()
                .as_bytes()
                .escape_ascii()
                .to_string(),
            follows: name.follows,
        }))
    }

    fn find(&self) -> Option<HostFile> {
        let found = if self.follows {
            rustix::fs::stat(&self.path)
        } else {
            rustix::fs::lstat(&self.path)
        };
        found.ok().map(HostFile::from)
    }

    fn folder(&self) -> Option<HostFile> {
        rustix::fs::stat(self.path.parent()?)
            .ok()
            .map(HostFile::from)
    }

    /// The same name in two folders is taken for one, which saves resolving every path.
    fn entry(&self) -> Object {
        Object::new("name", &self.name)
    }
}

/// What a call would change, and what a timeline calls it.
fn change_by(
    action: FileAction,
    found: impl Fn() -> Option<HostFile>,
) -> Option<(Change, &'static str)> {
    Some(match action {
        FileAction::Open(flags) if flags & (libc::O_CREAT | libc::O_TRUNC) != 0 => match found() {
            Some(file) if file.kind != FileType::RegularFile => return None,
            Some(_) if flags & libc::O_TRUNC == 0 => (Change::Status, "create a file"),
            _ => (Change::Contents, "create a file"),
        },
        FileAction::Mkdir(_) | FileAction::MakeNode | FileAction::MakeLink => {
            (Change::Contents, "create a file")
        }
        FileAction::Rmdir | FileAction::Unlink => (Change::Status, "remove a file"),
        FileAction::Touch { .. } | FileAction::Truncate => (Change::Contents, "change a file"),
        FileAction::Chmod(_)
        | FileAction::Chown { .. }
        | FileAction::Attribute(AttributeCall::Set { .. } | AttributeCall::Remove { .. }) => {
            (Change::Status, "change a file")
        }
        _ => return None,
    })
}

impl<S: Service> Executor<'_, S> {
    pub(super) fn on_file(
        &mut self,
        call: &mut Call,
        name: FileName,
        action: FileAction,
        arguments: [u64; 6],
    ) -> Handled<Next> {
        if let FileAction::Execute = action {
            call.enter_kernel(call.number, &arguments)?;
            return Ok(Next::Execute);
        }
        let Some(named) = Named::of(call, name)? else {
            return Ok(Next::Pass);
        };
        if let FileAction::Open(flags) = action
            && flags & (libc::O_PATH | libc::O_DIRECTORY | libc::O_EXCL) == 0
            && let Some(fifo) = named.find().filter(|file| file.kind == FileType::Fifo)
        {
            return self.open_fifo(call, &named, fifo.id, flags, arguments);
        }
        if let Some((change, what)) = change_by(action, || named.find()) {
            return self.change_files(call, &[named], change, what, arguments);
        }
        if self.service.chooser().races().is_some() && !named.name.is_empty() {
            self.access(call.tid, named.entry(), Mode::Read);
        }
        match action {
            FileAction::Status(form @ (StatusForm::Stat(_) | StatusForm::Statx(_))) => {
                self.on_status(call, &named, form, arguments)
            }
            _ => Ok(Next::Pass),
        }
    }

    fn on_status(
        &mut self,
        call: &mut Call,
        named: &Named,
        form: StatusForm,
        arguments: [u64; 6],
    ) -> Handled<Next> {
        let is_watched = self.machine.tasks.len() > 1 && self.service.chooser().races().is_some();
        if self.machine.file_times.is_empty() && !is_watched {
            return Ok(Next::Pass);
        }
        let Some(file) = named.find() else {
            return Ok(Next::Pass);
        };
        if file.kind == FileType::RegularFile {
            self.access(call.tid, contents_of(file.id), Mode::Read);
        }
        if !self.machine.file_times.has(file.id) {
            return Ok(Next::Pass);
        }
        call.perform(arguments)?;
        self.machine.file_times.correct(call, form)?;
        Ok(Next::Return(0))
    }

    pub(super) fn on_two_files(
        &mut self,
        call: &mut Call,
        names: [FileName; 2],
        arguments: [u64; 6],
    ) -> Handled<Next> {
        let mut files = Vec::new();
        for name in names {
            files.extend(Named::of(call, name)?);
        }
        self.change_files(call, &files, Change::Status, "name a file", arguments)
    }

    fn change_files(
        &mut self,
        call: &mut Call,
        files: &[Named],
        change: Change,
        what: &str,
        arguments: [u64; 6],
    ) -> Handled<Next> {
        if self.is_held_before(call, what, files.last().map_or("", |file| &file.name)) {
            return Ok(Next::Held);
        }
        let before = Vec::from_iter(files.iter().map(Named::find));
        let result = call.make(call.number, &arguments)?;
        self.machine.waits.note_change();
        for (named, before) in files.iter().zip(before) {
            if !named.name.is_empty() {
                self.access(call.tid, named.entry(), Mode::Write);
            }
            if result < 0 {
                continue;
            }
            let after = named.find();
            if let Some(file) = after.or(before) {
                self.note_change(call.tid, file.id, change, Mode::Write);
            }
            if before.map(|file| file.id) != after.map(|file| file.id)
                && let Some(folder) = named.folder()
            {
                self.note_change(call.tid, folder.id, Change::Contents, Mode::Update);
            }
        }
        Ok(Next::Return(result))
    }

    pub(super) fn note_change(&mut self, task: Pid, file: FileId, change: Change, mode: Mode) {
        let date = self.machine.clock.reading(Clock::Calendar);
        self.machine.file_times.record(file, change, date);
        self.access(task, contents_of(file), mode);
    }

    /// Two tasks never wait in the kernel together, so the supervisor stands in for the end that came first.
    fn open_fifo(
        &mut self,
        call: &mut Call,
        named: &Named,
        fifo: FileId,
        flags: i32,
        arguments: [u64; 6],
    ) -> Handled<Next> {
        let machine = &mut *self.machine;
        if !machine.file_times.has(fifo) {
            machine.outside.suspect_fifo(fifo, &named.name);
        }
        let direction = if flags & libc::O_ACCMODE == libc::O_RDONLY {
            Direction::In
        } else {
            Direction::Out
        };
        let is_partner = |task: &Pid| {
            let subject = machine.waits.get(*task).map(|wait| wait.terms.subject);
            let is_both = flags & libc::O_ACCMODE == libc::O_RDWR;
            matches!(subject, Some(Subject::Fifo(_, other)) if other != direction || is_both)
        };
        let partners = Vec::from_iter(machine.waits.on_file(fifo).into_iter().filter(is_partner));
        let mut options = OpenOptions::new();
        options
            .read(true)
            .write(true)
            .custom_flags(libc::O_NONBLOCK);
        let _stand_in = (!partners.is_empty()).then(|| options.open(&named.path));
        match machine.attempt(
            call,
            call.number,
            arguments,
            Terms::endless(Subject::Fifo(fifo, direction)),
        )? {
            Attempt::Done(result) => {
                machine.waits.note_change();
                // They must open their ends before this one can be used, or closed.
                Ok(Next::Wake(result, partners))
            }
            _ => Ok(Next::TakeSignals),
        }
    }
}
