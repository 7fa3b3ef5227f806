//! The rules that every suite has.

use understudy_model::Rule;

use super::Suite;

pub static CRASH: Rule = Rule {
    name: "crash",
    summary: "the subject panics, is killed by a signal or exits",
    explanation: "A subject must answer or refuse every case. Subjects run in a process of their own, so the one that crashed is started again and the run goes on.",
    source: "common to all suites",
};

pub static HANG: Rule = Rule {
    name: "hang",
    summary: "the subject does not answer in time",
    explanation: "A subject must answer each case within --timeout. Only the time in which it computes or sleeps counts, and not the time in which it waits for a core or the host is suspended. The one that did not answer is killed and started again, and the run goes on. An exec: subject that buffers its output looks the same: flush after every reply.",
    source: "common to all suites",
};

/// A suite's rules, with the common ones.
pub fn of<S: Suite>() -> Vec<&'static Rule> {
    S::rules().iter().copied().chain([&CRASH, &HANG]).collect()
}
