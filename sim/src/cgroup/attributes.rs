//! The calls on extended attributes.

use understudy_model::cgroup::system::Status;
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

pub fn is_change(request: AttributeCall) -> bool {
    matches!(
        request,
        AttributeCall::Set { .. } | AttributeCall::Remove { .. }
    )
}

fn read_name(call: &Call, address: u64) -> Handled<Vec<u8>> {
    const NAME_LEN_MAX: usize = 255;
    let name = call.string(address)?;
    if name.is_empty() || name.len() > NAME_LEN_MAX {
        return Err(Halt::Errno(libc::ERANGE));
    }
    Ok(name)
}

pub fn answer(server: &mut Server, call: &Call, file: Status, request: AttributeCall) -> Handled {
    let is_root = server.credentials(call.tid)?.is_root();
    let system = &mut server.system;
    let mut key = Vec::new();
    if let AttributeCall::Get { name, .. }
    | AttributeCall::Set { name, .. }
    | AttributeCall::Remove { name } = request
    {
        key = read_name(call, name)?;
        system
            .may_use_attribute(&file.metadata, &key, is_change(request))
            .map_err(Halt::Errno)?;
    }
    let inode = file.inode;
    let all = &mut system.attributes;
    match request {
        AttributeCall::List(buffer) => give(call, &all.list(inode, is_root), buffer),
        AttributeCall::Get { value, .. } => {
            give(call, &all.get(inode, &key).map_err(Halt::Errno)?, value)
        }
        AttributeCall::Set { value, .. } if value.len > VALUE_LEN_MAX => {
            Err(Halt::Errno(libc::E2BIG))
        }
        AttributeCall::Set { value, flags, .. } => {
            let value = call.read(value.address, value.len)?;
            done(all.set(inode, key, value, flags))
        }
        AttributeCall::Remove { .. } => done(all.remove(inode, &key)),
    }
}
