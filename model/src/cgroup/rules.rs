//! The rules of the `cgroup` suite.

use crate::Rule;

const KERNEL: &str = "Documentation/admin-guide/cgroup-v2.rst in Linux, under \"Organizing Processes and Threads\"";

/// Every rule, in the order of the manual.
pub static ALL: &[&Rule] = &[&FALSE_MOVED, &FALSE_DELETED, &NEEDLESS_FAILURE, &MODEL_DIFFERS];

/// A process that is said to have moved has.
pub static FALSE_MOVED: Rule = Rule {
    name: "false-moved",
    summary: "a process is reported as moved, and never was",
    explanation: "Whoever says that a process has entered or left a cgroup must be right for at least one moment between the call and its return; others may undo it at once. A caller that is told so goes on to remove the cgroup, or to start a job that it believes to be confined. A list that could not be read is not an empty list. A process that is exiting may count as either.",
    source: KERNEL,
};

/// A cgroup that is said to be gone is.
pub static FALSE_DELETED: Rule = Rule {
    name: "false-deleted",
    summary: "a cgroup is reported as deleted, and never was",
    explanation: "Whoever says that a cgroup is gone must be right for at least one moment between the call and its return. rmdir fails with EBUSY while a thread is still exiting, although cgroup.procs is already empty, and a cgroup that is left behind then stays until the next boot.",
    source: KERNEL,
};

/// Failure has a reason.
pub static NEEDLESS_FAILURE: Rule = Rule {
    name: "needless-failure",
    summary: "failure is reported, although the job was done or nothing was in its way",
    explanation: "A protocol may give up when others interfere, or when it has run out of descriptors. It may not when nobody else acts and it has only to wait for a cgroup that lists no process, nor when its job has been done ever since the last path that it looked up: a cgroup that somebody else has deleted is deleted.",
    source: KERNEL,
};

/// The model is faithful.
pub static MODEL_DIFFERS: Rule = Rule {
    name: "model-differs",
    summary: "the model and a real kernel answer an operation differently",
    explanation: "After the same operations, the model must give the same bytes or the same errno as the kernel, apart from the masks that the manual lists. A difference is a bug in the model, or a change in a point release that the model does not follow yet. The saved case holds the kernel's answers, so it replays without a guest.",
    source: "the Debian kernel that `understudy cgroup conform` boots",
};
