//! inotify. The program watches a real twin of the file in a temporary folder, which is touched when
//! the model has news. Reading the events and waiting for them is then the kernel's own work.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;
use understudy_model::cgroup::{Access, Cgroupfs, Handle};

use super::faults::Operation;
use super::server::Server;
use crate::process::{Call, Halt, Handled, Sysno, Verdict};

#[derive(Default)]
pub struct Watches {
    twins: Option<TempDir>,
    /// By their twins, each with a file that is open on it to hear of news.
    files: BTreeMap<PathBuf, Handle>,
    /// By number, each with the children that it had.
    folders: BTreeMap<u64, BTreeSet<OsString>>,
}

fn children(fs: &Cgroupfs, folder: &Path) -> BTreeSet<OsString> {
    fs.read_dir(folder)
        .into_iter()
        .flatten()
        .filter(|entry| entry.is_dir)
        .map(|entry| entry.name)
        .collect()
}

/// Says whether the file is still there.
fn catch_up_on(fs: &mut Cgroupfs, handle: Handle) -> bool {
    fs.seek(handle, 0)
        .and_then(|()| fs.read_from(handle, 1))
        .is_ok()
}

impl Server {
    pub(super) fn watch(&mut self, call: &mut Call, path: &Path) -> Handled {
        let found = self
            .tree
            .plain(Operation::Other("watch"), path, "", |fs| fs.metadata(path))
            .map_err(Halt::Errno)?;
        let twin = self.make_twin(&self.tree.canonical(path), found.is_dir);
        let twin = twin.map_err(|error| {
            self.refuse(
                &format!("inotify without a temporary folder ({error})"),
                libc::ENOSPC,
            )
        })?;
        let scratch = call.scratch()?;
        call.write(scratch, &[twin.as_os_str().as_bytes(), b"\0"].concat())?;
        call.inject(
            Sysno::inotify_add_watch,
            &[call.arguments[0], scratch, call.arguments[2]],
        )
        .map(|watch| Verdict::Return(watch as i64))
    }

    fn make_twin(&mut self, path: &Path, is_dir: bool) -> io::Result<PathBuf> {
        let folder = if is_dir {
            path
        } else {
            path.parent().unwrap_or(path)
        };
        let (
            number,
            Watches {
                twins,
                files,
                folders,
            },
        ) = (self.tree.number_of(folder), &mut self.watches);
        let made = twins.take().map_or_else(
            || {
                tempfile::Builder::new()
                    .prefix("understudy-watches-")
                    .tempdir()
            },
            Ok,
        )?;
        let twins = twins.insert(made);
        let twin = std::path::absolute(twins.path().join(number.to_string()))?;
        fs::create_dir_all(&twin)?;
        let announces = |name: &OsString| {
            name.to_str()
                .is_some_and(|name| name.contains(".events") || name.ends_with(".partition"))
        };
        let own = path.file_name().filter(|_| !is_dir).map(OsString::from);
        let listed = self
            .tree
            .fs
            .read_dir(folder)
            .into_iter()
            .flatten()
            .filter(|entry| !entry.is_dir)
            .map(|entry| entry.name);
        for name in Vec::from_iter(
            listed.filter(|name| own.as_ref().map_or(announces(name), |own| own == name)),
        ) {
            if !twin.join(&name).exists() {
                fs::write(twin.join(&name), "")?;
                let listener = announces(&name)
                    .then(|| {
                        self.tree
                            .as_root(|fs| fs.open(folder.join(&name), Access::Read).ok())
                    })
                    .flatten();
                files.extend(
                    listener
                        .filter(|handle| catch_up_on(&mut self.tree.fs, *handle))
                        .map(|handle| (twin.join(&name), handle)),
                );
            }
        }
        let known = folders
            .entry(number)
            .or_insert_with(|| children(&self.tree.fs, folder));
        known
            .iter()
            .try_for_each(|child| fs::create_dir_all(twin.join(child)))?;
        Ok(own.map_or(twin.clone(), |name| twin.join(name)))
    }

    /// After a change. A twin that cannot be touched costs only an event.
    pub(super) fn update_twins(&mut self) {
        let Watches {
            twins: Some(twins),
            files,
            folders,
        } = &mut self.watches
        else {
            return;
        };
        let tree = &mut self.tree;
        files.retain(|twin, handle| {
            let has_news = tree.fs.poll(*handle) == Ok(true);
            let is_there = !has_news || catch_up_on(&mut tree.fs, *handle);
            if has_news {
                _ = fs::OpenOptions::new()
                    .write(true)
                    .open(twin)
                    .and_then(|file| file.set_len(0));
            }
            if !is_there {
                tree.close(*handle);
                _ = fs::remove_file(twin);
            }
            is_there
        });
        folders.retain(|number, known| {
            let twin = twins.path().join(number.to_string());
            let Some(now) = tree
                .folder(*number)
                .map(|folder| children(&tree.fs, folder))
            else {
                return fs::remove_dir_all(twin).is_err();
            };
            known
                .difference(&now)
                .for_each(|child| _ = fs::remove_dir(twin.join(child)));
            now.difference(known)
                .for_each(|child| _ = fs::create_dir(twin.join(child)));
            *known = now;
            true
        });
    }

    pub(super) fn listeners(&self) -> impl Iterator<Item = Handle> {
        self.watches.files.values().copied()
    }
}
