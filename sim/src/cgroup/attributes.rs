//! Extended attributes, in which systemd and the container runtimes keep notes about a cgroup.

use std::path::Path;

use super::server::Server;
use crate::process::{Call, Halt, Handled, Verdict};

const VALUE_LEN_MAX: u64 = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attribute {
    Set,
    Get,
    List,
    Remove,
}

impl Server {
    pub(super) fn on_attribute(&mut self, call: &Call, path: &Path, action: Attribute) -> Handled {
        let [_, b, c, d, flags, _] = call.arguments;
        let name = if action == Attribute::List {
            b"user.".to_vec()
        } else {
            call.string(b)?
        };
        let changes = matches!(action, Attribute::Set | Attribute::Remove);
        self.check_access(call, path, if changes { libc::W_OK } else { libc::F_OK })?;
        let is_dir = self.tree.fs.metadata(path).is_ok_and(|found| found.is_dir);
        let (inode, is_root) = (
            self.inode_of(path, is_dir),
            self.members[&call.tid].identity.effective()[0] == 0,
        );
        let all = self.attributes.entry(inode).or_default();
        let give = |bytes: &[u8], buffer: u64, len: u64| match len {
            1.. if len < bytes.len() as u64 => Err(Halt::Errno(libc::ERANGE)),
            _ => call
                .write(buffer, &bytes[..bytes.len().min(len as usize)])
                .map(|()| Verdict::Return(bytes.len() as i64)),
        };
        let errno = match (
            action,
            name.split(|byte| *byte == b'.').next().unwrap_or_default(),
            all.get(&name),
        ) {
            (_, kind, _) if !matches!(kind, b"user" | b"trusted" | b"security") => libc::EOPNOTSUPP,
            (_, b"trusted" | b"security", _) if changes && !is_root => libc::EPERM,
            (Attribute::List, ..) => {
                return give(
                    &Vec::from_iter(all.keys().flat_map(|name| [name, &b"\0"[..]].concat())),
                    b,
                    c,
                );
            }
            (Attribute::Get, _, Some(value)) => return give(value, c, d),
            (Attribute::Set, ..) if d > VALUE_LEN_MAX => libc::E2BIG,
            (Attribute::Set, _, Some(_)) if flags == libc::XATTR_CREATE as u64 => libc::EEXIST,
            (Attribute::Set, _, old) if old.is_some() || flags != libc::XATTR_REPLACE as u64 => {
                all.insert(name, call.read(c, d as usize)?);
                return Ok(Verdict::Return(0));
            }
            (Attribute::Remove, _, Some(_)) => {
                all.remove(&name);
                return Ok(Verdict::Return(0));
            }
            _ => libc::ENODATA,
        };
        Err(Halt::Errno(errno))
    }
}
