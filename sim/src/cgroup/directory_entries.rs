//! `getdents` on a simulated directory.

use understudy_model::cgroup::system::Operation;
use understudy_model::cgroup::system::listing::Listed;
use understudy_model::cgroup::system::open_files::FileNumber;

use super::server::Server;
use crate::process::syscall::{Buffer, EntryForm};
use crate::process::{Call, Halt, Handled, Memory, Verdict};

/// As `struct linux_dirent64`, or as `struct linux_dirent`.
fn directory_entry(listed: &Listed, form: EntryForm) -> Vec<u8> {
    let kind = match (listed.is_dir, listed.is_link) {
        (true, _) => libc::DT_DIR,
        (_, true) => libc::DT_LNK,
        _ => libc::DT_REG,
    };
    let name = listed.name.as_encoded_bytes();
    // The inode, the position, the length, the type and the name's final zero.
    let len = (8 + 8 + 2 + 1 + name.len() + 1).next_multiple_of(8);
    let mut bytes = [
        &listed.inode.to_ne_bytes()[..],
        &listed.next_position.to_ne_bytes(),
        &(len as u16).to_ne_bytes(),
    ]
    .concat();
    if form == EntryForm::TypeBeforeName {
        bytes.push(kind);
    }
    bytes.extend(name);
    bytes.resize(len, 0);
    if form == EntryForm::TypeLast {
        bytes[len - 1] = kind;
    }
    bytes
}

pub fn list(
    server: &mut Server,
    call: &mut Call,
    file: FileNumber,
    buffer: Buffer,
    form: EntryForm,
) -> Handled {
    if server.system.files[file].is_dir() && server.system.begins_listing(file) {
        server.enter_file(call, Operation::List, file)?;
    } else {
        server.enter_without_turn(call)?;
    }
    let mut bytes = Vec::new();
    let take = |listed: &Listed| {
        let entry = directory_entry(listed, form);
        let has_room = bytes.len() + entry.len() <= buffer.len as u32 as usize;
        if has_room {
            bytes.extend(entry);
        }
        has_room
    };
    server.system.list_file(file, take).map_err(Halt::Errno)?;
    call.write(buffer.address, &bytes)?;
    Ok(Verdict::Return(bytes.len() as i64))
}
