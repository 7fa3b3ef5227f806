//! When to give up on a subject that keeps dying or hanging.

use super::{Response, host};
use crate::error::Result;
use crate::report::Limit;

/// Each of these costs a whole timeout.
pub const HANGS_MAX: u64 = 6;
/// Each of these costs a new process.
const DEATHS_MAX: u64 = 5000;
/// A subject that has never answered gets fewer tries.
const SILENT_HANGS_MAX: u64 = 1;
const SILENT_DEATHS_MAX: u64 = 20;

/// How a stretch of cases was responded to.
#[derive(Clone, Copy, Default)]
pub struct Patience {
    replies: u64,
    deaths: u64,
    hangs: u64,
}

impl Patience {
    pub fn count<A>(&mut self, response: &Response<A>) {
        match response {
            Response::Died(_) => self.deaths += 1,
            Response::Hung(_) => self.hangs += 1,
            _ => self.replies += 1,
        }
    }

    pub fn absorb(&mut self, later: Self) {
        self.replies += later.replies;
        self.deaths += later.deaths;
        self.hangs += later.hangs;
    }

    /// Whether there have been cases, and the subject has died or hung on each.
    pub fn is_silent(&self) -> bool {
        self.replies == 0 && self.deaths + self.hangs > 0
    }

    /// Whether a subject that has answered nothing has had its tries.
    pub fn silence(&self) -> Option<Limit> {
        let has_had_its_tries = self.hangs > SILENT_HANGS_MAX || self.deaths >= SILENT_DEATHS_MAX;
        if self.is_silent() && has_had_its_tries {
            Some(Limit::Silence(self.deaths + self.hangs))
        } else {
            None
        }
    }

    /// The limit that has been reached. `is_from_the_start` says that the stretch began with the run's first case.
    pub fn limit(&self, is_from_the_start: bool) -> Option<Limit> {
        if is_from_the_start && let Some(silence) = self.silence() {
            Some(silence)
        } else if self.hangs >= HANGS_MAX {
            Some(Limit::Hangs(HANGS_MAX))
        } else if self.deaths >= DEATHS_MAX {
            Some(Limit::Crashes(DEATHS_MAX))
        } else {
            None
        }
    }

    /// A runtime that cannot reserve its heap dies before it reads a case, and that is not the subject's fault.
    pub fn check_host(&self) -> Result<()> {
        if self.replies == 0 && self.deaths >= SILENT_DEATHS_MAX {
            return host::require_unlimited_address_space("the subject dies on every case");
        }
        Ok(())
    }
}
