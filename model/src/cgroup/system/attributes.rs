//! Extended attributes, in which systemd and the container runtimes keep notes about a cgroup. See xattr(7).

use std::collections::BTreeMap;

use super::{Answer, System};
use crate::cgroup::errno::{E2BIG, EEXIST, EINVAL, EOPNOTSUPP, EPERM};
use crate::cgroup::permissions::{Metadata, READ, STICKY, WRITE};

/// `XATTR_SIZE_MAX`.
pub const VALUE_LEN_MAX: usize = 1 << 16;

const ENODATA: i32 = 61;
const XATTR_CREATE: i32 = 1;
const XATTR_REPLACE: i32 = 2;

/// Those of every file, by its inode.
#[derive(Clone, Default, Hash)]
pub struct ExtendedAttributes(BTreeMap<u64, BTreeMap<Vec<u8>, Vec<u8>>>);

/// kernfs has handlers for three namespaces (`kernfs_xattr_handlers`). Says whether the name is in that of users.
fn is_for_users(name: &[u8]) -> Answer<bool> {
    let dot = name.iter().position(|byte| *byte == b'.');
    match name.split_at(dot.map_or(0, |dot| dot + 1)) {
        (b"user." | b"trusted." | b"security.", b"") => Err(EINVAL.code()),
        (b"user.", _) => Ok(true),
        (b"trusted." | b"security.", _) => Ok(false),
        _ => Err(EOPNOTSUPP.code()),
    }
}

impl System {
    /// As `xattr_permission`.
    pub fn may_use_attribute(&self, file: &Metadata, name: &[u8], changes: bool) -> Answer<()> {
        let fs = &self.fs;
        let is_trusted = name.starts_with(b"trusted.");
        if is_trusted || name.starts_with(b"security.") {
            return match (fs.user().is_root(), changes) {
                (false, true) => Err(EPERM.code()),
                (false, false) if is_trusted => Err(ENODATA),
                _ => Ok(()),
            };
        }
        let is_sticky = file.is_dir && file.mode & u32::from(STICKY) != 0;
        if changes && is_sticky && name.starts_with(b"user.") && !fs.owns(file) {
            return Err(EPERM.code());
        }
        fs.may_access(file, if changes { WRITE } else { READ })
            .map_err(|refusal| refusal.errno.code())
    }
}

impl ExtendedAttributes {
    /// As `getxattr`.
    pub fn get(&self, inode: u64, name: &[u8]) -> Answer<Vec<u8>> {
        is_for_users(name)?;
        self.0
            .get(&inode)
            .and_then(|all| all.get(name))
            .cloned()
            .ok_or(ENODATA)
    }

    /// As `listxattr`: each name, and a zero after it.
    pub fn list(&self, inode: u64, is_root: bool) -> Vec<u8> {
        let names = self.0.get(&inode).into_iter().flat_map(BTreeMap::keys);
        names
            .filter(|name| is_root || !name.starts_with(b"trusted."))
            .flat_map(|name| name.iter().copied().chain([0]))
            .collect()
    }

    /// As `setxattr`.
    pub fn set(&mut self, inode: u64, name: Vec<u8>, value: Vec<u8>, flags: i32) -> Answer<()> {
        is_for_users(&name)?;
        let all = self.0.entry(inode).or_default();
        match (flags, all.contains_key(&name)) {
            _ if value.len() > VALUE_LEN_MAX => Err(E2BIG.code()),
            (XATTR_CREATE, true) => Err(EEXIST.code()),
            (XATTR_REPLACE, false) => Err(ENODATA),
            _ => {
                all.insert(name, value);
                Ok(())
            }
        }
    }

    /// As `removexattr`.
    pub fn remove(&mut self, inode: u64, name: &[u8]) -> Answer<()> {
        is_for_users(name)?;
        let removed = self.0.get_mut(&inode).and_then(|all| all.remove(name));
        removed.map(drop).ok_or(ENODATA)
    }
}
