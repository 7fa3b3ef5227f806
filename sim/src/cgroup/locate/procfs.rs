//! The paths in `/proc` that lead to something simulated or made up.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use understudy_model::cgroup::system::System;
use understudy_model::cgroup::system::open_files::Entrance;

use super::Target;
use super::node::Node;
use super::walk::{Place, Walk};
use crate::cgroup::texts::Text;
use crate::process::{Halt, Handled, Pid};

/// What a link in `/proc` says of something that is held. Only a directory is sure to be shown as deleted.
fn link_to(system: &System, inode: u64, entrance: &Entrance) -> Option<PathBuf> {
    let held = system.inodes.get(inode)?;
    let mut link = system.path_through(entrance, &held.path)?;
    if held.status.metadata.is_dir && system.folders.path(inode).is_none() {
        link.as_mut_os_string().push(" (deleted)");
    }
    Some(link)
}

impl Walk<'_> {
    /// For a walk that is at the top of a `/proc`. `None` if it goes on as anywhere else.
    pub(super) fn look_in_proc(&mut self, top: &Node) -> Handled<Option<Place>> {
        self.drop_dots_in_proc();
        let namespaces = self.call.pid_namespaces();
        let mut namespace = None;
        if !namespaces.is_empty() {
            let first = top.find(Path::new("1/ns/pid"));
            namespace = first.and_then(|found| namespaces.with_inode(found.st_ino));
        }
        // These links would lead to the supervisor.
        let is_own = |name: &OsString| name == "self" || name == "thread-self";
        if self.rest.front().is_some_and(is_own)
            && let Some(link) = self.rest.pop_front()
        {
            let own = |thread| {
                namespaces
                    .pid_in(namespace, thread)
                    .filter(|_| self.follows())
            };
            let (Some(process), Some(thread)) = (own(self.call.process), own(self.call.tid)) else {
                return Ok(Some(Place::End(Target::Host)));
            };
            self.count_link()?;
            if link == "thread-self" {
                self.prepend(format!("task/{thread}").as_ref());
            }
            self.rest.push_front(process.to_string().into());
        }
        let path = PathBuf::from_iter(&self.rest);
        let rest = self.rest.clone();
        let names = Vec::from_iter(rest.iter().map(|name| name.to_str().unwrap_or_default()));
        let (number, names) = match &names[..] {
            [_, "task", thread, rest @ ..] => (thread.parse(), rest),
            [process, rest @ ..] => (process.parse(), rest),
            [] => return Ok(None),
        };
        let Ok(number) = number else {
            let text = Text::in_proc(&path);
            return Ok(text.map(|text| Place::End(Target::Text(self.text_file(text, top, &path)))));
        };
        let thread = namespaces.thread_named(namespace, number);
        match names {
            ["cwd", rest @ ..] => self.look_at_working_directory(thread, rest.len()),
            ["fd", fd, rest @ ..] => self.look_at_descriptor(thread, fd, rest.len()),
            _ => {
                let text = Text::of_thread(self.server, self.call.proc_fs(), thread, names);
                Ok(text.map(|text| Place::End(Target::Text(self.text_file(text, top, &path)))))
            }
        }
    }

    /// Those at the end, and those after a link out of `/proc`, decide some errors.
    fn drop_dots_in_proc(&mut self) {
        let mut position = 0;
        while position + 1 < self.rest.len() {
            let is_after_fd = position > 0 && self.rest[position - 1] == "fd";
            if self.rest[position] == "." {
                self.rest.remove(position);
            } else if is_after_fd || self.rest[position] == "cwd" {
                return;
            } else {
                position += 1;
            }
        }
    }

    /// Leaves so many names, which follow a link. Says whether that link is followed.
    fn pass_link(&mut self, names_after: usize) -> Handled<bool> {
        self.rest.drain(..self.rest.len() - names_after);
        if self.follows() {
            self.count_link()?;
            self.count_magic_link();
        }
        Ok(self.follows())
    }

    fn look_at_working_directory(
        &mut self,
        thread: Pid,
        names_after: usize,
    ) -> Handled<Option<Place>> {
        let system = &self.server.system;
        let Some((folder, entrance)) = self.server.members.folder(thread) else {
            return Ok(None);
        };
        if self.pass_link(names_after)? {
            return self.jump_to_folder(*folder, entrance).map(Some);
        }
        let link = link_to(system, *folder, entrance);
        let link = link.ok_or(Halt::Errno(libc::ENOENT))?;
        Ok(Some(Place::End(Target::Link(link))))
    }

    fn look_at_descriptor(
        &mut self,
        thread: Pid,
        fd: &str,
        names_after: usize,
    ) -> Handled<Option<Place>> {
        let placeholders = &self.server.placeholders;
        let file = fd
            .parse()
            .ok()
            .and_then(|fd| placeholders.file_of(self.call.proc_fs(), thread, fd));
        let Some(file) = file else {
            return Ok(None);
        };
        if self.pass_link(names_after)? {
            return self.jump_to_file(file).map(Some);
        }
        let system = &self.server.system;
        let link = match self.server.texts.get(file) {
            Some(text) => Some(text.path.clone()),
            None => link_to(
                system,
                system.files.inode(file),
                &system.files[file].entrance,
            ),
        };
        let link = link.ok_or(Halt::Errno(libc::ENOENT))?;
        Ok(Some(Place::End(Target::Link(link))))
    }
}
