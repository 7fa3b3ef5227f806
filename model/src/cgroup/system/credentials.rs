//! Who a thread is. The rules are those of setuid(2), setreuid(2) and setresuid(2), and root has every capability.

use super::Answer;
use crate::cgroup::errno::EPERM;

/// The three users of a thread, or its three groups.
#[derive(Clone, Copy, Debug, Default, Hash)]
#[allow(missing_docs)]
pub struct Ids {
    pub real: u32,
    pub effective: u32,
    pub saved: u32,
}

/// An id of `None` is left as it is. `is_root` says whether the caller's effective user is.
impl Ids {
    /// As `setresuid`.
    pub fn set_all(
        &mut self,
        [real, effective, saved]: [Option<u32>; 3],
        is_root: bool,
    ) -> Answer<()> {
        let is_own = |id: u32| [self.real, self.effective, self.saved].contains(&id);
        if !is_root && ![real, effective, saved].into_iter().flatten().all(is_own) {
            return Err(EPERM.code());
        }
        self.real = real.unwrap_or(self.real);
        self.effective = effective.unwrap_or(self.effective);
        self.saved = saved.unwrap_or(self.saved);
        Ok(())
    }

    /// As `setuid`.
    pub fn set(&mut self, id: Option<u32>, is_root: bool) -> Answer<()> {
        let wanted = if is_root { [id; 3] } else { [None, id, None] };
        self.set_all(wanted, is_root)
    }

    /// As `setreuid`.
    pub fn set_real_and_effective(
        &mut self,
        real: Option<u32>,
        effective: Option<u32>,
        is_root: bool,
    ) -> Answer<()> {
        let saves = real.is_some() || effective.is_some_and(|id| id != self.real);
        let saved = saves.then(|| effective.unwrap_or(self.effective));
        self.set_all([real, effective, saved], is_root)
    }
}

/// The host's idea of a program's user never changes.
#[derive(Clone, Copy, Debug, Default, Hash)]
#[allow(missing_docs)]
pub struct Credentials {
    pub user: Ids,
    pub group: Ids,
}

impl Credentials {
    /// A user, with the group of the same number.
    pub fn of(id: u32) -> Self {
        let ids = Ids {
            real: id,
            effective: id,
            saved: id,
        };
        Self {
            user: ids,
            group: ids,
        }
    }

    /// Whether the effective user is root.
    pub fn is_root(&self) -> bool {
        self.user.effective == 0
    }

    /// An exec saves the effective ids.
    pub fn execute(&mut self) {
        self.user.saved = self.user.effective;
        self.group.saved = self.group.effective;
    }
}
