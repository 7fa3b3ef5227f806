//! Extended attributes, in which systemd and the container runtimes keep notes about a cgroup. See xattr(7).

use std::collections::BTreeMap;

use super::Answer;
use crate::cgroup::errno::{E2BIG, EEXIST, EOPNOTSUPP, EPERM};

/// `XATTR_SIZE_MAX`.
pub const VALUE_LEN_MAX: usize = 1 << 16;

const ENODATA: i32 = 61;
const XATTR_CREATE: i32 = 1;
const XATTR_REPLACE: i32 = 2;

/// Those of every file, by its inode.
#[derive(Clone, Default, Hash)]
pub struct ExtendedAttributes(BTreeMap<u64, BTreeMap<Vec<u8>, Vec<u8>>>);

/// kernfs has handlers for three namespaces (`kernfs_xattr_handlers`).
fn needs_root_to_change(name: &[u8]) -> Answer<bool> {
    match name.split(|byte| *byte == b'.').next() {
        Some(b"user") => Ok(false),
        Some(b"trusted" | b"security") => Ok(true),
        _ => Err(EOPNOTSUPP.code()),
    }
}

fn check_change(name: &[u8], is_root: bool) -> Answer<()> {
    if needs_root_to_change(name)? && !is_root {
        return Err(EPERM.code());
    }
    Ok(())
}

impl ExtendedAttributes {
    /// As `getxattr`.
    pub fn get(&self, inode: u64, name: &[u8]) -> Answer<Vec<u8>> {
        needs_root_to_change(name)?;
        self.0
            .get(&inode)
            .and_then(|all| all.get(name))
            .cloned()
            .ok_or(ENODATA)
    }

    /// As `listxattr`: each name, and a zero after it.
    pub fn list(&self, inode: u64) -> Vec<u8> {
        let names = self.0.get(&inode).into_iter().flat_map(BTreeMap::keys);
        names
            .flat_map(|name| name.iter().copied().chain([0]))
            .collect()
    }

    /// As `setxattr`.
    pub fn set(
        &mut self,
        inode: u64,
        name: Vec<u8>,
        value: Vec<u8>,
        flags: i32,
        is_root: bool,
    ) -> Answer<()> {
        check_change(&name, is_root)?;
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
    pub fn remove(&mut self, inode: u64, name: &[u8], is_root: bool) -> Answer<()> {
        check_change(name, is_root)?;
        let removed = self.0.get_mut(&inode).and_then(|all| all.remove(name));
        removed.map(drop).ok_or(ENODATA)
    }
}
