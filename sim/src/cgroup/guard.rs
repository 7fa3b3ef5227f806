//! Keeps programs from the host's real cgroups.
//!
//! The server answers every path that leads there, but a thread could change a path after it has
//! been looked at. So the kernel is made to refuse too: the mounts are detached or covered for good, or Landlock forbids
//! writing to them.

use std::ffi::CString;
use std::io;
use std::path::{Path, PathBuf};

use understudy_model::cgroup::MOUNT_POINT;

use super::stand_ins::StandIn;
use super::traps;
use crate::process::guard::{check_inheritance, first_allowed};
use crate::process::private_run::{self, c_path};
use crate::process::{Confinement, Execution, Mounts, Program, Supervisor};

fn own_mounts(programs: &[Program], real: &[PathBuf], as_user: bool) -> io::Result<Confinement> {
    let mut mounts = Mounts {
        as_user,
        keeps_ids: false,
        closed: Vec::new(),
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
    first_allowed(
        mounts,
        |as_user| own_mounts(programs, mounts, as_user),
        start,
    )
}
