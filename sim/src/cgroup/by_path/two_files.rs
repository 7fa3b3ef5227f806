//! `rename` and `link`.

use std::path::Path;

use understudy_model::cgroup::system::Operation;

use super::{pass_on, removed};
use crate::cgroup::locate::{self, Inside, Target};
use crate::cgroup::server::{Server, done};
use crate::process::syscall::{FileName, TwoFileAction};
use crate::process::{Call, Halt, Handled, STAT_AT, Verdict};

/// For its error.
fn look_up_on_host(call: &mut Call, name: FileName) -> Handled<()> {
    if let FileName::Path(name) = name {
        let folder = name.folder.unwrap_or(libc::AT_FDCWD);
        let flags = if name.follows {
            0
        } else {
            libc::AT_SYMLINK_NOFOLLOW
        };
        let status = call.scratch()?;
        call.inject(
            STAT_AT,
            &[folder as u64, name.address, status, flags as u64],
        )?;
    }
    Ok(())
}

pub fn on_two_files(
    server: &mut Server,
    call: &mut Call,
    old: FileName,
    new: FileName,
    action: TwoFileAction,
) -> Handled {
    let targets = [
        locate::target(server, call, old)?,
        locate::target(server, call, new)?,
    ];
    for target in &targets {
        match target {
            Target::Inside(Inside {
                start: Some(start), ..
            }) => server.system.start_lookups_at(start.clone()),
            Target::Removed(place) => {
                removed::look_up(server, call, place)?;
                return Err(Halt::Errno(libc::ENOENT));
            }
            _ => {}
        }
    }
    let (source, destination) = match targets {
        [Target::Inside(from), Target::Inside(to)] if from.entrance == to.entrance => (from, to),
        [Target::Host, Target::Inside(_)] if matches!(action, TwoFileAction::Link) => {
            look_up_on_host(call, old)?;
            return Err(Halt::Errno(libc::EXDEV));
        }
        [Target::Inside(_), _] | [_, Target::Inside(_)] => return Err(Halt::Errno(libc::EXDEV)),
        [from, to] => return pass_on(call, &[(old, from.detour()), (new, to.detour())]),
    };
    if source.entrance.is_read_only {
        return Err(Halt::Errno(libc::EROFS));
    }
    if source.is_mount_root && source.entrance.root.is_some() {
        return Err(Halt::Errno(libc::EXDEV));
    }
    let (from, to) = (source.path, destination.path);
    let TwoFileAction::Rename(flags) = action else {
        let operation = Operation::Other("link");
        server.enter_at(call, operation, &from)?;
        note_lookups(server, &from, &to);
        return done(
            server
                .system
                .plain(operation, &to, "", |fs| fs.link(&fs.metadata(&from)?, &to)),
        );
    };
    server.enter_at(call, Operation::Other("rename"), &from)?;
    note_lookups(server, &from, &to);
    server
        .system
        .rename(&from, &to, flags)
        .map_err(Halt::Errno)?;
    server.watches.note_rename(&mut server.system, &from, &to);
    Ok(Verdict::Return(0))
}

fn note_lookups(server: &mut Server, from: &Path, to: &Path) {
    server.system.note_lookup(from);
    if server.system.fs.metadata(from).is_ok() {
        server.system.note_lookup(to);
    }
}
