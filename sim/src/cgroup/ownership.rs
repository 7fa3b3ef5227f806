//! Without a user namespace, the caller's files have the caller's ids. They are shown as root's, whom the program takes itself for.

use std::mem::offset_of;

use linux_raw_sys::general::{stat, statx};

use crate::process::syscall::{FileAction, StatusForm};
use crate::process::{Call, Handled, Memory, Verdict};

/// The caller's user and group.
pub type Owner = [u32; 2];

/// For a call on one of the host's files, which would be made with these arguments. `None` if owners do not come into it.
pub fn answer(
    call: &mut Call,
    mut arguments: [u64; 6],
    action: FileAction,
    owner: Owner,
) -> Option<Handled> {
    let fields = match action {
        FileAction::Status(StatusForm::Stat(address)) => {
            [offset_of!(stat, st_uid), offset_of!(stat, st_gid)]
                .map(|offset| address + offset as u64)
        }
        FileAction::Status(StatusForm::Statx(address)) => {
            [offset_of!(statx, stx_uid), offset_of!(statx, stx_gid)]
                .map(|offset| address + offset as u64)
        }
        FileAction::Chown {
            user,
            group,
            argument,
        } => {
            for (index, id) in [user, group].into_iter().enumerate() {
                if id == Some(0) {
                    arguments[argument + index] = owner[index].into();
                }
            }
            return Some(Ok(Verdict::Rewrite(arguments)));
        }
        _ => return None,
    };
    Some(show_as_roots(call, arguments, fields, owner))
}

fn show_as_roots(call: &mut Call, arguments: [u64; 6], fields: [u64; 2], owner: Owner) -> Handled {
    call.perform(arguments)?;
    for (field, own) in fields.into_iter().zip(owner) {
        if call.get::<u32>(field)? == own {
            call.put(field, 0u32)?;
        }
    }
    Ok(Verdict::Return(0))
}
