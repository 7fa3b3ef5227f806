//! A thread's capabilities. The rules are those of `security/commoncap.c`, and no file has any.

use super::errno::{EINVAL, EPERM, Result};

/// One capability, by its number in capabilities(7).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capability(u8);

#[allow(missing_docs)]
impl Capability {
    pub const CHOWN: Self = Self(0);
    pub const DAC_OVERRIDE: Self = Self(1);
    pub const DAC_READ_SEARCH: Self = Self(2);
    pub const FOWNER: Self = Self(3);
    pub const FSETID: Self = Self(4);
    pub const SETGID: Self = Self(6);
    pub const SETUID: Self = Self(7);
    pub const SETPCAP: Self = Self(8);
    pub const SYS_CHROOT: Self = Self(18);
    pub const SYS_ADMIN: Self = Self(21);
    pub const SYS_NICE: Self = Self(23);
    pub const SYS_RESOURCE: Self = Self(24);
    const LAST: Self = Self(40);

    /// Fails for a number that no capability has.
    pub fn numbered(number: u64) -> Result<Self> {
        EINVAL.when(number > Self::LAST.0.into(), "there is no such capability")?;
        Ok(Self(number as u8))
    }

    /// Its place in a set.
    pub const fn bit(self) -> u64 {
        1 << self.0
    }
}

const ALL: u64 = Capability::LAST.bit() * 2 - 1;
/// `CAP_FS_SET`: the first five, `CAP_LINUX_IMMUTABLE`, `CAP_MKNOD` and `CAP_MAC_OVERRIDE`.
const FOR_FILES: u64 = 0x1f | 1 << 9 | 1 << 27 | 1 << 32;

const SECBIT_NOROOT: u32 = 1;
const SECBIT_NO_SETUID_FIXUP: u32 = 1 << 2;
const SECBIT_KEEP_CAPS: u32 = 1 << 4;
const SECBIT_NO_CAP_AMBIENT_RAISE: u32 = 1 << 6;
/// The bit above each of those locks it.
const SECURE_LOCKS: u32 = 0xaa;

/// The five sets, each with a bit for a capability, and the secure bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Capabilities {
    pub effective: u64,
    pub permitted: u64,
    pub inheritable: u64,
    pub bounding: u64,
    pub ambient: u64,
    pub secure_bits: u32,
}

/// Which of a thread's users are the root of its user namespace.
#[derive(Clone, Copy)]
pub(crate) struct RootIds {
    pub real: bool,
    pub effective: bool,
    pub saved: bool,
    pub for_files: bool,
}

impl RootIds {
    fn any(self) -> bool {
        self.real || self.effective || self.saved
    }
}

impl Capabilities {
    /// Those of root, and of whoever has just entered a user namespace.
    pub const FULL: Self = Self {
        effective: ALL,
        permitted: ALL,
        ..Self::NONE
    };
    /// Those of any other user.
    pub const NONE: Self = Self {
        effective: 0,
        permitted: 0,
        inheritable: 0,
        bounding: ALL,
        ambient: 0,
        secure_bits: 0,
    };

    /// Whether it is in the effective set.
    pub fn has(&self, capability: Capability) -> bool {
        self.effective & capability.bit() != 0
    }

    /// As `cap_capset`.
    pub fn set(&mut self, effective: u64, permitted: u64, inheritable: u64) -> Result<()> {
        let [effective, permitted, inheritable] =
            [effective, permitted, inheritable].map(|set| set & ALL);
        let mut may_inherit = self.inheritable | self.bounding;
        if !self.has(Capability::SETPCAP) {
            may_inherit &= self.inheritable | self.permitted;
        }
        let gained = inheritable & !may_inherit | permitted & !self.permitted;
        EPERM.when(
            gained != 0 || effective & !permitted != 0,
            "a thread cannot give itself a capability",
        )?;
        self.effective = effective;
        self.permitted = permitted;
        self.inheritable = inheritable;
        self.ambient &= permitted & inheritable;
        Ok(())
    }

    /// As `PR_CAPBSET_DROP`.
    pub fn drop_from_bounding(&mut self, number: u64) -> Result<()> {
        EPERM.when(!self.has(Capability::SETPCAP), "that needs CAP_SETPCAP")?;
        self.bounding &= !Capability::numbered(number)?.bit();
        Ok(())
    }

    /// As `PR_CAP_AMBIENT_RAISE`.
    pub fn raise_ambient(&mut self, capability: Capability) -> Result<()> {
        EPERM.when(
            self.permitted & self.inheritable & capability.bit() == 0
                || self.secure_bits & SECBIT_NO_CAP_AMBIENT_RAISE != 0,
            "an ambient capability must be permitted and inheritable",
        )?;
        self.ambient |= capability.bit();
        Ok(())
    }

    /// As `PR_SET_SECUREBITS`.
    pub fn set_secure_bits(&mut self, bits: u64) -> Result<()> {
        let locks = self.secure_bits & SECURE_LOCKS;
        let changed = bits ^ u64::from(self.secure_bits);
        EPERM.when(
            bits > 0xff || changed & u64::from(locks | locks >> 1) != 0,
            "a secure bit is unknown or locked",
        )?;
        EPERM.when(!self.has(Capability::SETPCAP), "that needs CAP_SETPCAP")?;
        self.secure_bits = bits as u32;
        Ok(())
    }

    /// As `PR_GET_KEEPCAPS`.
    pub fn are_kept(&self) -> bool {
        self.secure_bits & SECBIT_KEEP_CAPS != 0
    }

    /// As `PR_SET_KEEPCAPS`.
    pub fn keep(&mut self, value: u64) -> Result<()> {
        EINVAL.when(value > 1, "the value is 0 or 1")?;
        EPERM.when(
            self.secure_bits & SECBIT_KEEP_CAPS << 1 != 0,
            "the secure bit is locked",
        )?;
        self.secure_bits &= !SECBIT_KEEP_CAPS;
        if value == 1 {
            self.secure_bits |= SECBIT_KEEP_CAPS;
        }
        Ok(())
    }

    /// As `cap_emulate_setxuid`.
    pub(crate) fn follow_users(&mut self, old: RootIds, new: RootIds) {
        if self.secure_bits & SECBIT_NO_SETUID_FIXUP != 0 {
            return;
        }
        if old.any() && !new.any() {
            if !self.are_kept() {
                self.permitted = 0;
                self.effective = 0;
            }
            self.ambient = 0;
        }
        if old.effective != new.effective {
            self.effective = if new.effective { self.permitted } else { 0 };
        }
    }

    /// As `cap_task_fix_setuid` after `setfsuid`.
    pub(crate) fn follow_user_for_files(&mut self, old: RootIds, new: RootIds) {
        if self.secure_bits & SECBIT_NO_SETUID_FIXUP != 0 || old.for_files == new.for_files {
            return;
        }
        if new.for_files {
            self.effective |= self.permitted & FOR_FILES;
        } else {
            self.effective &= !FOR_FILES;
        }
    }

    /// As `access_override_creds`.
    pub(crate) fn follow_real_user(&mut self, is_root: bool) {
        if self.secure_bits & SECBIT_NO_SETUID_FIXUP == 0 {
            self.effective = if is_root { self.permitted } else { 0 };
        }
    }

    /// What a program without file capabilities would be permitted, as `handle_privileged_root` has it.
    pub(crate) fn granted_by_exec(&self, ids: RootIds) -> u64 {
        if self.secure_bits & SECBIT_NOROOT == 0 && (ids.real || ids.effective) {
            self.bounding | self.inheritable
        } else {
            0
        }
    }

    /// As the end of `cap_bprm_creds_from_file`.
    pub(crate) fn follow_exec(&mut self, ids: RootIds, granted: u64, is_set_id: bool) {
        if is_set_id {
            self.ambient = 0;
        }
        self.permitted = granted | self.ambient;
        if self.secure_bits & SECBIT_NOROOT == 0 && ids.effective {
            self.effective = self.permitted;
        } else {
            self.effective = self.ambient;
        }
        self.secure_bits &= !SECBIT_KEEP_CAPS;
    }
}
