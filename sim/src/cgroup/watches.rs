//! inotify. The program watches a real twin of the file in a temporary folder, which is touched when
//! the model has news. Reading the events and waiting for them is then the kernel's own work.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fs, io};

use tempfile::TempDir;
use understudy_model::cgroup::system::{Changes, System};
use understudy_model::cgroup::{Access, Cgroupfs, Handle};

#[derive(Clone, Default)]
pub struct Watches {
    twins: Option<Rc<TempDir>>,
    /// The twins of files, each by a file that is open on it to hear of news.
    files: BTreeMap<Handle, PathBuf>,
    /// The directories that are watched themselves, by number, each with the children that it had.
    folders: BTreeMap<u64, BTreeSet<OsString>>,
}

fn names_in(fs: &Cgroupfs, folder: &Path, are_dirs: bool) -> BTreeSet<OsString> {
    let entries = fs.read_dir(folder).into_iter().flatten();
    entries
        .filter(|entry| entry.is_dir == are_dirs)
        .map(|entry| entry.name)
        .collect()
}

/// Whether the kernel tells of changes to a file.
fn announces(name: &OsString) -> bool {
    name.to_str()
        .is_some_and(|name| name.contains(".events") || name.ends_with(".partition"))
}

/// Says whether the file is still there.
fn catch_up_on(fs: &mut Cgroupfs, handle: Handle) -> bool {
    fs.seek(handle, 0)
        .and_then(|()| fs.read_from(handle, 1))
        .is_ok()
}

impl Watches {
    pub fn is_empty(&self) -> bool {
        self.twins.is_none()
    }

    pub fn handles(&self) -> impl Iterator<Item = Handle> {
        self.files.keys().copied()
    }

    fn twin_of_folder(&mut self, number: u64) -> io::Result<PathBuf> {
        let twins = match &self.twins {
            Some(twins) => twins,
            None => self.twins.insert(Rc::new(
                tempfile::Builder::new()
                    .prefix("understudy-watches-")
                    .tempdir()?,
            )),
        };
        std::path::absolute(twins.path().join(number.to_string()))
    }

    /// Returns the path to watch in place of a canonical one.
    pub fn make_twin(
        &mut self,
        system: &mut System,
        path: &Path,
        is_dir: bool,
    ) -> io::Result<PathBuf> {
        let folder = if is_dir {
            path
        } else {
            path.parent().unwrap_or(path)
        };
        let number = system.number_of(folder);
        let twin = self.twin_of_folder(number)?;
        fs::create_dir_all(&twin)?;
        if let Some(name) = path.file_name().filter(|_| !is_dir) {
            self.make_file(system, folder, &twin, name.into())?;
            return Ok(twin.join(name));
        }
        for name in names_in(&system.fs, folder, false)
            .into_iter()
            .filter(announces)
        {
            self.make_file(system, folder, &twin, name)?;
        }
        for child in &*self
            .folders
            .entry(number)
            .or_insert_with(|| names_in(&system.fs, folder, true))
        {
            fs::create_dir_all(twin.join(child))?;
        }
        Ok(twin)
    }

    fn make_file(
        &mut self,
        system: &mut System,
        folder: &Path,
        twin_folder: &Path,
        name: OsString,
    ) -> io::Result<()> {
        let twin = twin_folder.join(&name);
        if twin.exists() {
            return Ok(());
        }
        fs::write(&twin, "")?;
        if announces(&name)
            && let Ok(handle) = system.as_root(|fs| fs.open(folder.join(&name), Access::Read))
            && catch_up_on(&mut system.fs, handle)
        {
            self.files.insert(handle, twin);
        }
        Ok(())
    }

    /// A twin that cannot be touched costs only an event.
    pub fn update(&mut self, system: &mut System, changes: &Changes) {
        let Some(twins) = &self.twins else {
            return;
        };
        for handle in &changes.handles {
            let Some(twin) = self
                .files
                .get(handle)
                .filter(|_| system.fs.poll(*handle) == Ok(true))
            else {
                continue;
            };
            let _ = fs::OpenOptions::new()
                .write(true)
                .open(twin)
                .and_then(|file| file.set_len(0));
            if !catch_up_on(&mut system.fs, *handle) {
                let _ = fs::remove_file(twin);
                system.close(*handle);
                self.files.remove(handle);
            }
        }
        system.forget_changes_to_files();
        for number in &changes.folders {
            let twin = twins.path().join(number.to_string());
            let Some(folder) = system.folders.path(*number) else {
                self.folders.remove(number);
                let _ = fs::remove_dir_all(twin);
                continue;
            };
            let Some(known) = self.folders.get_mut(number) else {
                continue;
            };
            let children = names_in(&system.fs, folder, true);
            for gone in known.difference(&children) {
                let _ = fs::remove_dir(twin.join(gone));
            }
            for new in children.difference(known) {
                let _ = fs::create_dir(twin.join(new));
            }
            *known = children;
        }
    }
}
