//! How a subject's process has ended, and what tells that from its other ways to end.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::report::without_numbers;

/// A shell reports its command's signal as this much more.
pub const SHELL_SIGNAL_BASE: i32 = 128;
const ABORT: i32 = SHELL_SIGNAL_BASE + libc::SIGABRT;
const RUST_PANIC: &str = r"(?m)^thread .* panicked at .*\n(.*)";

/// What runtimes print before they end with a status. Any other output may vary with the case, so it is no part of a cause.
const LAST_WORDS: [(i32, &str); 7] = [
    // Python's uncaught exception.
    (1, r"(?m)^([\w.]*(?:Error|Exception))\b.*\z"),
    // The sanitizers.
    (1, r"(?m)^SUMMARY: (\w+Sanitizer: [\w-]+)"),
    // Go.
    (2, r"(?m)^(panic: .*)"),
    // Rust, when it unwinds and when it aborts.
    (101, RUST_PANIC),
    (ABORT, RUST_PANIC),
    // glibc's `assert`, and libstdc++'s uncaught exception.
    (ABORT, r"(Assertion .* failed)"),
    (ABORT, r"terminate called after (throwing .*)"),
];

static PATTERNS: LazyLock<[(i32, Regex); LAST_WORDS.len()]> = LazyLock::new(|| {
    LAST_WORDS.map(|(status, pattern)| (status, Regex::new(pattern).expect("it is a constant")))
});

#[derive(Clone, Debug, PartialEq)]
pub struct Death {
    pub status: ExitStatus,
    /// The end of its standard error, trimmed.
    pub log: String,
}

impl Death {
    /// Its own, or that of a command of a shell.
    pub fn signal(&self) -> Option<i32> {
        let of_command = self.status.code().map(|code| code - SHELL_SIGNAL_BASE);
        self.status
            .signal()
            .or(of_command)
            .filter(|signal| *signal > 0)
    }

    pub fn cause(&self) -> String {
        let mut cause = self.ending();
        if self.status.signal().is_some() {
            // Its name is there too.
            cause = without_numbers(&cause);
        }
        if let Some(words) = self.last_words() {
            cause += &format!("; {}", without_numbers(words));
        }
        cause
    }

    fn ending(&self) -> String {
        match self.status.signal() {
            // Whether a core was dumped depends on the machine, not on the bug.
            Some(signal) => format!("ended by {}", ExitStatus::from_raw(signal)),
            None => format!("ended with {}", self.status),
        }
    }

    fn last_words(&self) -> Option<&str> {
        let status = match self.signal() {
            Some(signal) => SHELL_SIGNAL_BASE + signal,
            None => self.status.code()?,
        };
        let mut patterns = PATTERNS.iter().filter(|(own, _)| *own == status);
        let captures = patterns.find_map(|(_, pattern)| pattern.captures_iter(&self.log).last())?;
        Some(captures.get(1)?.as_str())
    }
}

impl fmt::Display for Death {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.ending())?;
        out.write_str(&log_note(&self.log))
    }
}

/// What follows the first line of a crash or a hang.
pub fn log_note(log: &str) -> String {
    if log.is_empty() {
        String::new()
    } else {
        format!("\nits standard error ends with:\n{log}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_has_the_status_and_a_runtimes_last_words_but_no_other_output() {
        for (status, log, cause) in [
            (139, "case s.f7\nSegmentation fault", "139"),
            (139, "KeyError: caught", "139"),
            (1, "KeyError: caught\ngiving up on s.f7", "1"),
            (
                1,
                "Traceback (most recent call last):\n  File \"l.py\"\nKeyError: 'f7'",
                "1; KeyError",
            ),
            (
                2,
                "panic: index 7 out of range\n\ngoroutine 1",
                "2; panic: index N out of range",
            ),
            (
                101,
                "thread 'main' panicked at a.rs:1:2:\nwidth 7\nnote: run with",
                "101; width N",
            ),
            (
                134,
                "l: l.c:9: main: Assertion `ok' failed.\nAborted",
                "134; Assertion `ok' failed",
            ),
        ] {
            let death = Death {
                status: ExitStatus::from_raw(status << 8),
                log: log.into(),
            };
            assert_eq!(death.cause(), format!("ended with exit status: {cause}"));
        }
    }
}
