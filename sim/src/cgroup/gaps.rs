//! What a program meets that is not modelled. The user is told, and a search knows that it has not judged everything.

use super::server::Server;
use crate::process::{Call, Halt, Handled};

/// The differences from Linux that a run has met.
#[derive(Clone, Default)]
pub struct Gaps {
    /// Each may have changed the outcome, whatever that is.
    pub certain: Vec<String>,
    /// Programs probe for these and do without them, so they matter only to a run that fails.
    pub possible: Vec<String>,
}

fn add_once(list: &mut Vec<String>, what: &str) {
    const LEN_MAX: usize = 100;
    if list.len() < LEN_MAX && !list.iter().any(|known| known == what) {
        list.push(what.into());
    }
}

fn failing(what: &str) -> String {
    format!("{what} is not modelled, and fails")
}

impl Server {
    pub(super) fn complain_of(&mut self, what: String) {
        add_once(&mut self.gaps.certain, &what);
        self.complaints.add(what);
    }

    /// For something that programs can often do without.
    pub(super) fn warn_of(&mut self, what: String) {
        add_once(&mut self.gaps.possible, &what);
        self.complaints.add(what);
    }

    /// For what programs try as a matter of course. The user hears of it only if some process fails.
    pub(super) fn keep_in_mind(&mut self, what: String) {
        add_once(&mut self.gaps.possible, &what);
    }

    pub(super) fn tell_all_doubts(&mut self) {
        for what in &self.gaps.possible {
            self.complaints.add(what.clone());
        }
    }

    pub(super) fn refuse(&mut self, what: &str, errno: i32) -> Halt {
        self.complain_of(failing(what));
        Halt::Errno(errno)
    }

    /// As [`Self::refuse`], with an answer that a real machine may give too.
    pub(super) fn doubt(&mut self, what: &str, errno: i32) -> Halt {
        self.warn_of(failing(what));
        Halt::Errno(errno)
    }

    /// Has the host make a call that the model allows, and names the cause if the host does not.
    pub(super) fn perform_privileged(
        &mut self,
        call: &mut Call,
        arguments: [u64; 6],
    ) -> Handled<u64> {
        let result = call.perform(arguments);
        if result == Err(Halt::Errno(libc::EPERM)) {
            self.note_host_refusal(call);
        }
        result
    }

    /// For a program that has opened a cgroup, as it would for these calls. They cannot be seen to fail.
    pub(super) fn name_refused_calls(&mut self) {
        for name in std::mem::take(&mut self.refused_calls) {
            self.complaints.add(format!(
                "this host's seccomp profile refuses `{name}`, so it fails with a cgroup too; in Docker, add --security-opt seccomp=unconfined"
            ));
        }
    }

    pub(super) fn note_host_refusal(&mut self, call: &Call) {
        let name = call.name();
        if !self.is_covered {
            self.complain_of(format!(
                "`{name}` fails: this host allows no user namespace, so programs cannot mount or make namespaces"
            ));
        } else if self.real_owner.is_some() {
            self.keep_in_mind(format!(
                "`{name}` fails: the host does not allow it in a user namespace, where root could make it"
            ));
        }
    }
}
