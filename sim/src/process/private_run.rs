//! Programs have `/run` to themselves, as root would on a machine of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CString, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{PrivateFolder, Program};

const RUN: &str = "/run";
/// Each with its mode.
const FOLDERS: [(&str, u32); 3] = [
    ("/run/lock", 0o1777),
    ("/run/user", 0o755),
    ("/run/user/0", 0o700),
];
/// Links on many hosts lead there.
const SYSTEM_FILES: [&str; 3] = ["/etc/resolv.conf", "/run/current-system", "/run/secrets"];
const VARIABLES: [&str; 3] = ["PATH=", "LD_LIBRARY_PATH=", "TMPDIR="];

pub fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// The paths that the programs have been given, and could not do without.
fn needed_paths(programs: &[Program]) -> Vec<PathBuf> {
    let mut paths = Vec::from(SYSTEM_FILES.map(PathBuf::from));
    paths.extend(std::env::current_dir());
    paths.push(std::env::temp_dir());
    for program in programs {
        paths.extend(program.path.parent().map(PathBuf::from));
        paths.extend(program.folder.clone());
        for variable in &program.environment {
            let value = VARIABLES
                .iter()
                .find_map(|start| variable.as_bytes().strip_prefix(start.as_bytes()));
            paths.extend(
                value
                    .into_iter()
                    .flat_map(|value| std::env::split_paths(OsStr::from_bytes(value))),
            );
        }
    }
    paths.sort();
    paths.dedup();
    paths
}

/// `None` if the host has no `/run`, or the programs need all of it.
pub fn plan(programs: &[Program]) -> io::Result<Option<PrivateFolder>> {
    let mut kept = BTreeSet::new();
    for path in needed_paths(programs) {
        let linked = std::fs::read_link(&path)
            .is_ok()
            .then(|| path.canonicalize().ok())
            .flatten();
        let in_run = [Some(path), linked].into_iter().flatten();
        kept.extend(in_run.filter(|path| path.starts_with(RUN) && path.exists()));
    }
    if kept.contains(Path::new(RUN)) || !Path::new(RUN).is_dir() {
        return Ok(None);
    }
    let mut kept = Vec::from_iter(kept);
    kept.dedup_by(|later, earlier| later.starts_with(earlier));

    let mut folders = BTreeMap::from(FOLDERS.map(|(path, mode)| (Path::new(path), mode)));
    let mut plan = PrivateFolder {
        path: c_path(RUN.as_ref())?,
        folders: Vec::new(),
        kept: Vec::new(),
    };
    for path in &kept {
        for folder in path.ancestors().filter(|above| above.is_dir()) {
            if folder.starts_with(RUN) && folder != Path::new(RUN) {
                folders.entry(folder).or_insert(0o755);
            }
        }
        let from_run = path.strip_prefix(RUN).unwrap_or(path);
        plan.kept.push((c_path(from_run)?, c_path(path)?));
    }
    for (folder, mode) in folders {
        plan.folders.push((c_path(folder)?, mode));
    }
    Ok(Some(plan))
}
