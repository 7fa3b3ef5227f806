//! File handles.

use super::super::codes::{cufile, posix};
use super::super::rules::{CLOSED_DESCRIPTOR, INVALID_ARGUMENT};
use super::Event;
use super::host::{FileId, Opened};
use super::misuse::Place;
use super::objects::Kind;
use super::session::{Outcome, Session, Stop};
use crate::Fault;

const LINUX_DESCRIPTOR: u32 = 1;
const USER_SPACE_FILE_SYSTEM: u32 = 3;
const FORBIDDEN_FLAGS: [(i32, &str); 4] = [
    (0o2000, "O_APPEND"),
    (0o4000, "O_NONBLOCK"),
    (0o40_0000, "O_NOFOLLOW"),
    (0o2000_0000, "O_TMPFILE"),
];

#[derive(Clone)]
pub struct Registered {
    descriptor: i32,
    pub id: FileId,
    pub opened: Opened,
}

impl Session<'_> {
    pub fn register_file(&mut self) -> Outcome {
        let [out, record] = self.take();
        let kind = self.load_int(record)?;
        if kind == USER_SPACE_FILE_SYSTEM {
            return self.unsupported(
                cufile::IO_NOT_SUPPORTED,
                "file systems in user space are not modelled",
            );
        }
        self.require(
            kind == LINUX_DESCRIPTOR,
            "a kind of handle that is no Linux descriptor",
        )?;
        let descriptor = i32::from_le_bytes(self.load(record.wrapping_add(8))?);
        self.require(descriptor >= 0, "a negative descriptor")?;
        let Some(id) = self.host.identify(descriptor) else {
            return self.misuse(
                &CLOSED_DESCRIPTOR,
                "closed",
                "with a descriptor that is closed",
                cufile::INVALID_VALUE,
            );
        };
        if let Some((handle, other)) = self
            .gpu
            .driver
            .files
            .iter()
            .find(|(_, other)| other.descriptor == descriptor)
        {
            let (rule, how) = if other.id == id {
                (&INVALID_ARGUMENT, "")
            } else {
                (&CLOSED_DESCRIPTOR, ", and was closed since")
            };
            let text = format!(
                "with a descriptor that is still registered as {}{how}",
                Kind::name(*handle)
            );
            return self.misuse(rule, "twice", text, cufile::HANDLE_REGISTERED);
        }
        let opened = self
            .host
            .open(descriptor)
            .or_else(|why| self.unsupported(cufile::PERMISSION, &why))?;
        self.gpu
            .events
            .push(Event::FileOffered(id, opened.path.clone()));
        if opened.file.is_none() {
            return self.refuse(cufile::FILE_TYPE, opened.name);
        }
        if let Some((_, flag)) = FORBIDDEN_FLAGS
            .iter()
            .find(|(flag, _)| opened.flags & flag != 0)
        {
            return self.refuse(cufile::OPEN_FLAG, *flag);
        }
        self.may_fail(Fault::RegisterFails, cufile::IO_NOT_SUPPORTED)?;
        let handle = self.hand_out(Kind::File, out)?;
        self.gpu.has_registered_file = true;
        self.remark += &format!(" is {}", opened.name);
        self.gpu.driver.files.insert(
            handle,
            Registered {
                descriptor,
                id,
                opened,
            },
        );
        Ok(())
    }

    pub fn deregister_file(&mut self) -> Outcome {
        let [handle] = self.take();
        if !self.gpu.driver.files.contains_key(&handle) {
            let is_excused = self.gpu.driver.closed_files.remove(&handle);
            return if is_excused {
                Ok(())
            } else {
                self.dead_on_release(Kind::File, handle, cufile::HANDLE_NOT_REGISTERED)
            };
        }
        let name = Kind::name(handle);
        self.finish_transfers(&name, |work| {
            work.transfer().is_some_and(|one| one.handle == handle)
        })?;
        // A closed descriptor is reported, and the handle ends all the same.
        let _ = self.open_file(handle);
        self.gpu.driver.files.remove(&handle);
        self.end(handle);
        Ok(())
    }

    pub fn registered_file(&mut self, handle: u64) -> Outcome<Registered> {
        let known = self.gpu.driver.files.get(&handle).cloned();
        known.map_or_else(
            || self.dead(Kind::File, handle, cufile::HANDLE_NOT_REGISTERED),
            Ok,
        )
    }

    /// The file of a handle whose descriptor still stands for it.
    pub fn open_file(&mut self, handle: u64) -> Outcome<Opened> {
        let Registered {
            descriptor,
            id,
            opened,
        } = self.registered_file(handle)?;
        let now = self.host.identify(descriptor);
        if now == Some(id) {
            return Ok(opened);
        }
        let since = if now.is_some() {
            ", and now stands for another file"
        } else {
            ""
        };
        let text = format!(
            "with {}, whose descriptor for {} has been closed{since}",
            Kind::name(handle),
            opened.name
        );
        let history = self.gpu.objects.history(handle);
        let registration = history
            .map(|one| Place::new(format!("{} was registered", Kind::name(handle)), one.made));
        self.report_with(
            &CLOSED_DESCRIPTOR,
            "closed",
            text,
            Vec::from_iter(registration),
        );
        Err(Stop::Fails(posix::EBADF))
    }
}
