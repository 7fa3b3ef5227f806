//! Keeps programs from the host's real cgroups.
//!
//! The server answers every path that leads there, but a thread could change a path after it has
//! been looked at. So the kernel is made to refuse too: the mounts are covered, or Landlock forbids
//! writing to them.

use std::ffi::{CString, OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};
use understudy_model::cgroup::MOUNT_POINT;

use crate::process::syscall::{Buffer, Syscall};
use crate::process::{
    Call, Confinement, Execution, Handled, Memory, Program, StartError, Supervisor,
};

pub fn is_on_real_cgroupfs(path: &Path) -> bool {
    rustix::fs::statfs(path).is_ok_and(|found| {
        [libc::CGROUP_SUPER_MAGIC, libc::CGROUP2_SUPER_MAGIC].contains(&found.f_type)
    })
}

/// Whether a socket's address is that of systemd, which would change the real hierarchy on the program's behalf.
pub fn is_service_manager(call: &Call, address: Buffer) -> Handled<bool> {
    let bytes: Vec<u8> = call.read(
        address.address,
        address.len.min(size_of::<libc::sockaddr_un>()),
    )?;
    let Some(path) = bytes.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes()) else {
        return Ok(false);
    };
    let path = OsStr::from_bytes(path.split(|byte| *byte == 0).next().unwrap_or_default());
    let Ok(path) = call.proc_fs().resolve(call.tid, None, path).canonicalize() else {
        return Ok(false);
    };
    let ends = ["systemd/private", "dbus/system_bus_socket", "bus"];
    Ok(path.starts_with("/run") && ends.iter().any(|end| path.ends_with(end)))
}

/// The mount point in a line of `mountinfo` or `mounts`, and whether the line is about cgroups.
pub fn mount_in(line: &[u8]) -> Option<(PathBuf, bool)> {
    let fields = Vec::from_iter(line.split(|byte| *byte == b' '));
    let (point, kind) = match fields.iter().skip(6).position(|field| *field == b"-") {
        Some(optional) => (fields[4], fields.get(optional + 7)?),
        None => (*fields.get(1)?, fields.get(2)?),
    };
    let mut parts = point.split(|byte| *byte == b'\\');
    let mut point = parts.next()?.to_vec();
    for part in parts {
        let (code, rest) = part.split_at_checked(3)?;
        point.extend(
            [
                &[u8::from_str_radix(str::from_utf8(code).ok()?, 8).ok()?],
                rest,
            ]
            .concat(),
        );
    }
    let point = PathBuf::from(OsString::from_vec(point));
    let is_about_cgroups =
        point.starts_with(MOUNT_POINT) || matches!(*kind, b"cgroup" | b"cgroup2" | b"cpuset");
    Some((point, is_about_cgroups))
}

/// The folders that hold all real hierarchies.
pub fn real_mounts() -> io::Result<Vec<PathBuf>> {
    let table = fs::read("/proc/self/mountinfo")
        .map_err(|error| io::Error::other(format!("/proc must be mounted: {error}")))?;
    let points = table
        .split(|byte| *byte == b'\n')
        .filter_map(mount_in)
        .filter(|(_, is_cgroup)| *is_cgroup);
    let mut points = Vec::from_iter(
        points
            .map(|(point, _)| point)
            .chain([MOUNT_POINT.into()])
            .filter(|point| point.exists()),
    );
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

/// Starts a supervisor under the first confinement that this host allows.
pub fn supervise(
    programs: &[Program],
    mounts: &[PathBuf],
    is_trapped: fn(&Syscall) -> bool,
    execution: Execution,
) -> io::Result<Supervisor> {
    check_inheritance(programs)?;
    let covers = |as_user| {
        let folders = mounts
            .iter()
            .map(|mount| CString::new(mount.as_os_str().as_bytes()))
            .collect::<Result<_, _>>()?;
        Ok(Confinement::Covers { folders, as_user })
    };
    let ways: [(&str, &dyn Fn() -> io::Result<Confinement>); 3] = [
        ("a mount namespace", &|| covers(false)),
        ("a user namespace", &|| covers(true)),
        ("Landlock", &|| ruleset(mounts).map(Confinement::Ruleset)),
    ];
    let mut failures = Vec::new();
    for (name, way) in ways
        .into_iter()
        .skip(usize::from(!rustix::process::geteuid().is_root()))
    {
        match way()
            .map_err(StartError::Confinement)
            .and_then(|way| Supervisor::start(programs, &way, is_trapped, execution))
        {
            Ok(supervisor) => return Ok(supervisor),
            Err(StartError::Confinement(error)) => failures.push(format!("{name}: {error}")),
            Err(error) => return Err(io::Error::other(error)),
        }
    }
    Err(io::Error::other(format!(
        "the real cgroup hierarchy cannot be protected here ({}); allow user namespaces, or use a kernel with Landlock",
        failures.join("; ")
    )))
}
