//! What keeps programs from the host's real cgroups, whichever suite runs them.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};

use super::mount_lines::MountLine;
use super::syscall::Buffer;
use super::{Confinement, Handled, Memory, Program, StartError};

/// Where the hierarchies are on nearly every host.
const MOUNT_POINT: &str = "/sys/fs/cgroup";

/// A confinement's name, and what makes it.
type Way<'a> = (&'a str, &'a dyn Fn() -> io::Result<Confinement>);

pub fn is_on_real_cgroupfs(path: &Path) -> bool {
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
pub fn check_inheritance(programs: &[Program]) -> io::Result<()> {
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

/// systemd's buses, and every socket in its folders, such as those of Varlink.
pub fn is_systemds(path: &Path) -> bool {
    let is_in_its_folder = path.iter().any(|name| name == "systemd");
    let is_bus = path.ends_with("dbus/system_bus_socket") || path.ends_with("bus");
    path.starts_with("/run") && (is_in_its_folder || is_bus)
}

/// The path in the address of a Unix socket.
pub fn socket_path(memory: &impl Memory, address: Buffer) -> Handled<Option<PathBuf>> {
    let bytes: Vec<u8> = memory.read(
        address.address,
        address.len.min(size_of::<libc::sockaddr_un>()),
    )?;
    let Some(path) = bytes.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes()) else {
        return Ok(None);
    };
    let path = path.split(|byte| *byte == 0).next().unwrap_or_default();
    Ok((!path.is_empty()).then(|| OsStr::from_bytes(path).into()))
}

/// Starts something under the first confinement that keeps it from the `real` mounts and that this host allows.
///
/// `own_mounts` plans a mount namespace, and is told whether that is inside a user namespace.
pub fn first_allowed<T>(
    real: &[PathBuf],
    own_mounts: impl Fn(bool) -> io::Result<Confinement>,
    start: impl Fn(Confinement) -> Result<T, StartError>,
) -> io::Result<T> {
    let all: [Way; 3] = [
        ("a mount namespace", &|| own_mounts(false)),
        ("a user namespace", &|| own_mounts(true)),
        ("Landlock", &|| ruleset(real).map(Confinement::Ruleset)),
    ];
    // Only root may make the first.
    let is_root = rustix::process::geteuid().is_root();
    let ways = if is_root { &all[..] } else { &all[1..] };
    let mut failures = Vec::new();
    for (name, way) in ways {
        match way().map_err(StartError::Confinement).and_then(&start) {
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
