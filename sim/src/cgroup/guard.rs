//! Keeps programs from the host's real cgroups.
//!
//! The server answers every path that leads there, but a thread could change a path after it has
//! been looked at. So the kernel is made to refuse too: the mounts are detached or covered for good, or Landlock forbids
//! writing to them.

use std::ffi::CString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::{fs, io};

use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};
use understudy_model::cgroup::MOUNT_POINT;

use super::mount_lines::MountLine;
use super::private_run::{self, c_path};
use super::stand_ins::StandIn;
use super::traps;
use crate::process::{Confinement, Execution, Mounts, Program, StartError, Supervisor};

fn is_on_real_cgroupfs(path: &Path) -> bool {
    rustix::fs::statfs(path).is_ok_and(|found| {
        [libc::CGROUP_SUPER_MAGIC, libc::CGROUP2_SUPER_MAGIC].contains(&found.f_type)
    })
}

/// The folders that hold all real hierarchies.
pub fn real_mounts() -> io::Result<Vec<PathBuf>> {
    let table = fs::read("/proc/self/mountinfo")
        .map_err(|error| io::Error::other(format!("/proc must be mounted: {error}")))?;
    let lines = MountLine::all_in(&table).filter(MountLine::is_of_cgroups);
    let mut points = Vec::from_iter(lines.map(|line| line.point()));
    points.push(MOUNT_POINT.into());
    points.retain(|point| point.exists());
    points.sort();
    points.dedup_by(|later, earlier| later.starts_with(earlier));
    Ok(points)
}

/// Refuses what a program would inherit, and no cover would hide.
fn check_inheritance(programs: &[Program]) -> io::Result<()> {
    use std::os::fd::AsRawFd;
    if is_on_real_cgroupfs(Path::new(".")) {
        return Err(io::Error::other(
            "the working directory is in the real cgroup hierarchy; start somewhere else",
        ));
    }
    let given = Vec::from_iter(
        programs
            .iter()
            .flat_map(|program| &program.streams)
            .flatten()
            .map(|fd| fd.as_raw_fd().to_string()),
    );
    for entry in fs::read_dir("/proc/self/fd")?
        .flatten()
        .filter(|entry| is_on_real_cgroupfs(&entry.path()))
    {
        let number = entry.file_name().to_string_lossy().into_owned();
        let info = fs::read_to_string(format!("/proc/self/fdinfo/{number}")).unwrap_or_default();
        let flags = info
            .lines()
            .find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok());
        if given.contains(&number) || flags.is_some_and(|flags| flags & libc::O_CLOEXEC == 0) {
            return Err(io::Error::other(format!(
                "descriptor {number} is open on the real cgroup hierarchy; close it first"
            )));
        }
    }
    Ok(())
}

/// Landlock only allows, so this allows everything beside the way down to each mount.
fn ruleset(mounts: &[PathBuf]) -> io::Result<OwnedFd> {
    let leads_there = |path: &Path| mounts.iter().any(|mount| mount.starts_with(path));
    let folders = mounts.iter().flat_map(|mount| mount.ancestors().skip(1));
    let entries = folders.flat_map(fs::read_dir).flatten().flatten();
    let others = entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
        .map(|entry| entry.path());
    let allowed = others
        .filter(|path| !leads_there(path))
        .chain(mounts.is_empty().then(|| "/".into()));
    let writing = AccessFs::from_write(ABI::V3);
    let rules = || {
        Ruleset::default()
            .handle_access(writing)?
            .create()?
            .add_rules(path_beneath_rules(allowed, writing))
    };
    Option::from(rules().map_err(io::Error::other)?)
        .ok_or_else(|| io::Error::other("the kernel does not have it"))
}

fn own_mounts(programs: &[Program], real: &[PathBuf], as_user: bool) -> io::Result<Confinement> {
    let mut mounts = Mounts {
        as_user,
        covers: Vec::new(),
        stand_in: None,
        private: private_run::plan(programs)?,
    };
    for folder in real {
        let mut options = StandIn::Forbidden.joined_options();
        if folder == Path::new(MOUNT_POINT) {
            let first = StandIn::Mount(StandIn::FIRST).joined_options();
            mounts.stand_in = Some((c_path(folder)?, CString::new(first)?));
            // Once that has been unmounted, this is a folder like any other.
            options = "size=4k".into();
        }
        mounts
            .covers
            .push((c_path(folder)?, CString::new(options)?));
    }
    Ok(Confinement::Mounts(mounts))
}

/// Starts a supervisor under the first confinement that this host allows. Says whether that is a mount namespace.
pub fn supervise(
    programs: &[Program],
    mounts: &[PathBuf],
    execution: Execution,
) -> io::Result<(Supervisor, bool)> {
    check_inheritance(programs)?;
    let ways: [(&str, &dyn Fn() -> io::Result<Confinement>); 3] = [
        ("a mount namespace", &|| own_mounts(programs, mounts, false)),
        ("a user namespace", &|| own_mounts(programs, mounts, true)),
        ("Landlock", &|| ruleset(mounts).map(Confinement::Ruleset)),
    ];
    let is_root = rustix::process::geteuid().is_root();
    let start = |way: Confinement| {
        let is_covered = matches!(way, Confinement::Mounts(_));
        let is_trapped = if is_covered || is_root {
            traps::is_always_trapped
        } else {
            traps::is_trapped_without_user_namespace
        };
        Ok((
            Supervisor::start(programs, &way, is_trapped, execution)?,
            is_covered,
        ))
    };
    let mut failures = Vec::new();
    for (name, way) in ways.into_iter().skip(if is_root { 0 } else { 1 }) {
        match way().map_err(StartError::Confinement).and_then(start) {
            Ok(started) => return Ok(started),
            Err(StartError::Confinement(error)) => failures.push(format!("{name}: {error}")),
            Err(error) => return Err(io::Error::other(error)),
        }
    }
    Err(io::Error::other(format!(
        "the real cgroup hierarchy cannot be protected here ({}); allow user namespaces, or use a kernel with Landlock",
        failures.join("; ")
    )))
}
