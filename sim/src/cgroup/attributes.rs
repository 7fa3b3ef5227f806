//! The calls on extended attributes.

use std::path::Path;

use understudy_model::cgroup::system::attributes::VALUE_LEN_MAX;

use super::server::{Server, done};
use crate::process::syscall::{AttributeCall, Buffer};
use crate::process::{Call, Halt, Handled, Memory, Verdict};

/// An empty buffer asks only for the length.
fn give(call: &Call, bytes: &[u8], buffer: Buffer) -> Handled {
    if buffer.len > 0 {
        if buffer.len < bytes.len() {
            return Err(Halt::Errno(libc::ERANGE));
        }
        call.write(buffer.address, bytes)?;
    }
    Ok(Verdict::Return(bytes.len() as i64))
}

pub fn answer(server: &mut Server, call: &Call, path: &Path, request: AttributeCall) -> Handled {
    let credentials = server.members[call.tid].credentials;
    let system = &mut server.system;
    let changes = matches!(
        request,
        AttributeCall::Set { .. } | AttributeCall::Remove { .. }
    );
    let wanted = if changes { libc::W_OK } else { libc::F_OK };
    system
        .check_access(path, wanted as u32, credentials)
        .map_err(Halt::Errno)?;
    system.record_attributes(path, changes);
    let is_dir = system.fs.metadata(path).is_ok_and(|found| found.is_dir);
    let inode = system.inode_of(path, is_dir);
    let all = &mut system.attributes;
    match request {
        AttributeCall::List(buffer) => give(call, &all.list(inode), buffer),
        AttributeCall::Get { name, value } => give(
            call,
            &all.get(inode, &call.string(name)?).map_err(Halt::Errno)?,
            value,
        ),
        AttributeCall::Set { value, .. } if value.len > VALUE_LEN_MAX => {
            Err(Halt::Errno(libc::E2BIG))
        }
        AttributeCall::Set { name, value, flags } => {
            let value = call.read(value.address, value.len)?;
            done(all.set(
                inode,
                call.string(name)?,
                value,
                flags,
                credentials.is_root(),
            ))
        }
        AttributeCall::Remove { name } => {
            done(all.remove(inode, &call.string(name)?, credentials.is_root()))
        }
    }
}
