//! What systemd does for `Delegate=yes`, in every hierarchy.

use std::path::PathBuf;

use understudy_model::cgroup::{Cgroupfs, Layout, Pid, Refusal, mounts};

/// The cgroup that a delegated user owns.
pub const DELEGATED: &str = "delegated";

/// The top of a container's tree can hand controllers down only once its processes have left.
fn clear_top(fs: &mut Cgroupfs) -> Result<(), Refusal> {
    if fs.metadata("init").is_err() {
        fs.mkdir("init")?;
    }
    for pid in fs.read_to_string("cgroup.procs")?.lines() {
        fs.write("init/cgroup.procs", pid)?;
    }
    Ok(())
}

/// Gives a user a cgroup, and makes a process that user's, in it.
pub fn delegate(fs: &mut Cgroupfs, pid: Pid, user: u32) -> Result<(), Refusal> {
    if fs.world().is_container() && fs.world().layout_kind() == Layout::V2 {
        clear_top(fs)?;
    }
    for hierarchy in mounts(fs.world()) {
        let root = PathBuf::from(hierarchy.folder);
        let home = root.join(DELEGATED);
        if hierarchy.is_v2() {
            let offered = fs.read_to_string(root.join("cgroup.controllers"))?;
            let additions =
                String::from_iter(offered.split_whitespace().map(|name| format!("+{name} ")));
            fs.write(root.join("cgroup.subtree_control"), additions)?;
        }
        if fs.metadata(&home).is_err() {
            fs.mkdir(&home)?;
        }
        if root.ends_with("cpuset") {
            for name in ["cpuset.cpus", "cpuset.mems"] {
                let all = fs.read(root.join(name))?;
                fs.write(home.join(name), all)?;
            }
        }
        let own_files: &[&str] = if hierarchy.is_v2() {
            &[
                "",
                "cgroup.procs",
                "cgroup.threads",
                "cgroup.subtree_control",
            ]
        } else {
            &["", "cgroup.procs", "tasks"]
        };
        for name in own_files {
            fs.chown(home.join(name), Some(user), Some(user))?;
        }
        fs.write(home.join("cgroup.procs"), pid.to_string())?;
    }
    fs.set_user(pid, user, user)
}
