//! Kernels as they are shipped: which files are kernels, and which modules belong to each.

mod compression;
mod contents;
mod image;
mod source;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use contents::Contents;
pub use contents::{Blob, DAMAGED};
pub use image::version_code;
pub use source::Source;
use source::{Role, without_endings};

use crate::error::{Context, Error, Result};

/// Archives in archives.
const DEPTH_MAX: usize = 2;

/// A kernel that has been read, and its modules, which have not.
pub struct Target {
    /// What tells it from the others.
    pub name: String,
    pub source: Source,
    pub blob: Blob,
    pub modules: Vec<Source>,
}

struct Group {
    kernel: Source,
    modules: Vec<Source>,
}

/// The kernels that some paths name.
#[derive(Default)]
pub struct Targets {
    groups: Vec<Group>,
    /// Modules that came without any kernel.
    pub orphans: Vec<Source>,
}

impl Targets {
    /// A module belongs to the kernel in its folder, or else to the one before it.
    pub fn find(paths: &[PathBuf]) -> Result<Self> {
        let mut targets = Self::default();
        let mut seen = HashSet::new();
        for path in paths {
            let mut sources = files_in(path)?;
            let is_empty = sources.is_empty();
            sources.retain(|source| {
                seen.insert(source.path.canonicalize().unwrap_or(source.path.clone()))
            });
            let is_repeated = sources.is_empty() && !is_empty;
            if targets.add(sources)? == 0 && !is_repeated {
                return Err("the folder has no kernel, module or BTF").in_file(path);
            }
        }
        if let Some(first) = targets.groups.first_mut() {
            first.modules.append(&mut targets.orphans);
        }
        Ok(targets)
    }

    /// Adds the files of one folder or archive, and returns how many of them matter.
    fn add(&mut self, sources: Vec<Source>) -> Result<usize> {
        let first_new = self.groups.len();
        let mut modules = Vec::new();
        for source in sources {
            match source.role()? {
                Role::Kernel => self.groups.push(Group {
                    kernel: source,
                    modules: Vec::new(),
                }),
                Role::Module => modules.push(source),
                Role::Nothing => {}
            }
        }
        let count = self.groups.len() - first_new + modules.len();
        let first_owner = first_new.min(self.groups.len().saturating_sub(1));
        for module in modules {
            match &mut self.groups[first_owner..] {
                [] => self.orphans.push(module),
                owners => owner_of(&module, owners)?.modules.push(module),
            }
        }
        Ok(count)
    }

    /// Reads one kernel after another, so that memory does not grow with their number.
    pub fn visit(
        self,
        wants_version: bool,
        visit: &mut dyn FnMut(Target) -> Result<()>,
    ) -> Result<()> {
        if self.visit_under("", 0, wants_version, visit)? == 0 {
            return Err(Error::new("no target has a kernel's BTF"));
        }
        Ok(())
    }

    /// Returns how many kernels there were.
    fn visit_under(
        self,
        outer_name: &str,
        depth: usize,
        wants_version: bool,
        visit: &mut dyn FnMut(Target) -> Result<()>,
    ) -> Result<usize> {
        let names = distinct_names(&Vec::from_iter(
            self.groups.iter().map(|group| &*group.kernel.path),
        ));
        let is_alone = names.len() == 1;
        let mut count = 0;
        for (Group { kernel, modules }, name) in self.groups.into_iter().zip(names) {
            let name = match outer_name {
                "" => name,
                _ if is_alone => outer_name.to_owned(),
                _ => format!("{outer_name}/{name}"),
            };
            match kernel.contents(wants_version)? {
                Contents::Btf(blob) => {
                    visit(Target {
                        name,
                        source: Source {
                            bytes: None,
                            ..kernel
                        },
                        blob,
                        modules,
                    })?;
                    count += 1;
                }
                Contents::NoBtf(remedy) => return Err(remedy).in_file(&kernel.path),
                Contents::Archive(_) if depth == DEPTH_MAX => {
                    return Err(format!("archives are nested past the limit of {DEPTH_MAX}"))
                        .in_file(&kernel.path);
                }
                Contents::Archive(members) => {
                    let mut inner = Self::default();
                    let is_only_member = members.len() == 1 && kernel.is_named;
                    inner.add(
                        members
                            .into_iter()
                            .map(|(name, bytes)| kernel.member(&name, bytes, is_only_member))
                            .collect(),
                    )?;
                    inner.add(modules)?;
                    let inside = inner.visit_under(&name, depth + 1, wants_version, visit)?;
                    if inside == 0 && kernel.is_named {
                        return Err("the archive has no kernel or BTF").in_file(&kernel.path);
                    }
                    count += inside;
                }
            }
        }
        Ok(count)
    }

    pub fn has_kernel(&self) -> bool {
        !self.groups.is_empty()
    }
}

fn files_in(path: &Path) -> Result<Vec<Source>> {
    if !path.is_dir() {
        return Ok(vec![Source::on_disk(path, true)]);
    }
    let walk = walkdir::WalkDir::new(path).sort_by_file_name().into_iter();
    let mut sources = Vec::new();
    for entry in walk.filter_entry(|entry| entry.file_name() != ".git") {
        let entry = entry.in_file(path)?;
        if entry.path().is_file() {
            sources.push(Source::on_disk(entry.path(), false));
        }
    }
    Ok(sources)
}

/// `vmlinuz-RELEASE` owns what is under a folder `RELEASE`. Failing that, the nearest kernel does.
fn owner_of<'a>(module: &Source, groups: &'a mut [Group]) -> Result<&'a mut Group> {
    let closeness = |group: &Group| {
        let name = group.kernel.file_name();
        let release = name.split_once('-').map(|(_, release)| release);
        let has_release =
            release.is_some_and(|release| module.path.iter().any(|folder| folder == release));
        let shared = module
            .path
            .iter()
            .zip(&group.kernel.path)
            .take_while(|(a, b)| a == b);
        (has_release, shared.count())
    };
    let best = groups.iter().map(closeness).max();
    let mut owners = groups
        .iter_mut()
        .filter(|group| Some(closeness(group)) == best);
    match (owners.next(), owners.next()) {
        (Some(owner), None) => Ok(owner),
        _ => Err(
            "this module could belong to several kernels; give each kernel, and then its modules",
        )
        .in_file(&module.path),
    }
}

/// Each file's name without the endings of its packing, and with as many folders as tell them all apart.
pub fn distinct_names(paths: &[&Path]) -> Vec<String> {
    let name = |path: &Path, folders: usize| {
        let parts = Vec::from_iter(path);
        let path = PathBuf::from_iter(&parts[parts.len().saturating_sub(folders + 1)..]);
        without_endings(&path.to_string_lossy()).to_owned()
    };
    let folders_max = paths
        .iter()
        .map(|path| path.iter().count())
        .max()
        .unwrap_or(0);
    let mut attempts = (0..folders_max)
        .map(|folders| Vec::from_iter(paths.iter().map(|path| name(path, folders))));
    let distinct = attempts.find(|names| names.iter().collect::<HashSet<_>>().len() == names.len());
    distinct.unwrap_or_else(|| {
        paths
            .iter()
            .map(|path| path.display().to_string())
            .collect()
    })
}
