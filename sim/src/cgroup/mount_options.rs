//! Which hierarchy a program mounts, by the type and the options. See `cgroup2_parse_param` and `cgroup1_root_to_use`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use understudy_model::cgroup::credentials::Capability;
use understudy_model::cgroup::mounts;

use super::server::Server;
use crate::process::{Halt, Handled, Pid};

/// What they change is not modelled, and decides no answer here.
const WITHOUT_EFFECT: [&str; 8] = [
    "",
    "ro",
    "rw",
    "none",
    "xattr",
    "favordynmods",
    "memory_recursiveprot",
    "memory_hugetlb_accounting",
];

fn telling_options(options: &[u8]) -> BTreeSet<String> {
    let text = String::from_utf8_lossy(options);
    let tells = |option: &&str| !WITHOUT_EFFECT.contains(option) && !option.starts_with("source=");
    text.split(',').filter(tells).map(String::from).collect()
}

/// As `apply_cgroup_root_flags`.
fn apply_v2_options(server: &mut Server, thread: Pid, options: &[u8]) -> Handled<()> {
    let mut options = telling_options(options);
    let has_nsdelegate = options.remove("nsdelegate");
    if let Some(other) = options.first() {
        if other.ends_with("_localevents") {
            return Err(server.refuse(&format!("the mount option `{other}`"), libc::EINVAL));
        }
        return Err(Halt::Errno(libc::EINVAL));
    }
    if server.system.fs.is_in_first_namespace(thread) {
        server.system.fs.set_nsdelegate(has_nsdelegate);
        server.system.record_change_to_everything();
    }
    Ok(())
}

/// For a remount of a simulated directory.
pub fn reconfigure(server: &mut Server, thread: Pid, path: &Path, options: &[u8]) -> Handled<()> {
    let all = mounts(server.system.fs.world());
    let unified = all.iter().find(|mount| mount.is_v2());
    if unified.is_some_and(|mount| {
        server
            .system
            .are_in_one_hierarchy(path, mount.folder.as_ref())
    }) {
        return apply_v2_options(server, thread, options);
    }
    Ok(())
}

/// The root of the thread's cgroup namespace, in the hierarchy that it asks for.
pub fn choose_root(
    server: &mut Server,
    thread: Pid,
    kind: &[u8],
    options: &[u8],
) -> Handled<PathBuf> {
    let owner = server
        .namespaces
        .owner_of_cgroups(server.members[thread].cgroup_namespace);
    if !server
        .system
        .fs
        .is_capable_in(server.credentials(thread)?, owner, Capability::SYS_ADMIN)
    {
        return Err(Halt::Errno(libc::EPERM));
    }
    let all = mounts(server.system.fs.world());
    let position = match kind {
        b"cgroup2" => all.iter().position(|mount| mount.is_v2()),
        b"cgroup" => {
            let mut wanted = telling_options(options);
            wanted.retain(|option| {
                option != "clone_children" && !option.starts_with("release_agent=")
            });
            let is_wanted = |selector: String| telling_options(selector.as_bytes()) == wanted;
            all.iter()
                .position(|mount| !mount.is_v2() && is_wanted(mount.selector()))
        }
        _ => None,
    };
    let Some(position) = position else {
        let what = "a mount of a hierarchy that this --layout does not have";
        return Err(server.doubt(what, libc::EBUSY));
    };
    if kind == b"cgroup2" {
        apply_v2_options(server, thread, options)?;
    }
    let root = server
        .system
        .fs
        .namespace_roots(thread)
        .swap_remove(position);
    root.ok_or_else(|| server.refuse("a mount of a cgroup that has been removed", libc::ENOENT))
}
