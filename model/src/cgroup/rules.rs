//! The rules of the `cgroup` suite.

use crate::Rule;
pub use crate::rule::{CHECK_FAILED, EXIT_STATUS, MODEL_DIFFERS};

const KERNEL: &str =
    "Documentation/admin-guide/cgroup-v2.rst in Linux, under \"Organizing Processes and Threads\"";

/// Every rule, in the order of the manual.
pub static ALL: &[&Rule] = &[
    &FALSE_MOVED,
    &FALSE_DELETED,
    &FALSE_CREATED,
    &NEEDLESS_FAILURE,
    &UNMOVED_REST,
    &WRONG_CONTENTS,
    &STRAY_STATUS,
    &NULL_PATH,
    &EXIT_STATUS,
    &CHECK_FAILED,
    &MODEL_DIFFERS,
];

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

/// A cgroup that is said to exist does.
pub static FALSE_CREATED: Rule = Rule {
    name: "false-created",
    summary: "a cgroup is reported as made, and there is none",
    explanation: "mkdir gives EEXIST for an interface file too, and cgroups share their directory with those. A job or a user that is named like one, such as `tasks`, has no cgroup after that.",
    source: "Documentation/admin-guide/cgroup-v2.rst in Linux, under \"Avoid Name Collisions\"",
};

/// One process that has ended does not keep the others out.
pub static UNMOVED_REST: Rule = Rule {
    name: "unmoved-rest",
    summary: "live processes are left out, because another could not be moved",
    explanation: "Any list of pids is out of date by the time it is used, and a write of one that has ended gives ESRCH. The rest must still be moved, or they escape the cgroup's limits.",
    source: KERNEL,
};

/// What is read or written is what the file has.
pub static WRONG_CONTENTS: Rule = Rule {
    name: "wrong-contents",
    summary: "what was read or written is not what the file holds",
    explanation: "A list must have each process that was a member throughout, and none twice. The kernel hands it out a page at a time, and repeats a process that is moved out and back in between. A value must be the file's at some moment of the call, and `max` is the largest number or an error.",
    source: KERNEL,
};

/// A status is one of the two that callers know.
pub static STRAY_STATUS: Rule = Rule {
    name: "stray-status",
    summary: "a status is neither success nor failure",
    explanation: "A function that returns 0 or -1 must not return an errno at times. A caller that compares with -1, or tests for a negative number, takes it for success.",
    source: "SLURM_SUCCESS and SLURM_ERROR in Slurm's slurm_errno.h",
};

/// A path is a string.
pub static NULL_PATH: Rule = Rule {
    name: "null-path",
    summary: "a system call is given a null pointer for a path",
    explanation: "The kernel answers EFAULT, but the C library declares the argument as never null, so the compiler may remove later checks of it, and the error message prints it.",
    source: "open(2), under EFAULT",
};
