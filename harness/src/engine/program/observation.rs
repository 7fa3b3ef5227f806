//! What one run of a program has shown.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use understudy_model::Rule;
use understudy_model::machine::Decisions;
use understudy_sim::process::{StackCopy, TASKS_MAX};

use super::limits::OUTPUT_LEN_MAX;
use super::{Stop, Trace};
use crate::report::{Gap, Limit, Moment, Picture, names_in};

/// How a program has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    Exit(i32),
    Signal(i32),
    Stopped(Stop),
}

impl fmt::Display for End {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exit(status) => write!(out, "exits with {status}"),
            Self::Signal(signal) => match signal_hook::low_level::signal_name(*signal) {
                Some(name) => write!(out, "is killed by {name}"),
                None => write!(out, "is killed by signal {signal}"),
            },
            Self::Stopped(stop) => stop.fmt(out),
        }
    }
}

/// A rule that a program has broken while it ran.
pub struct Mistake {
    pub rule: &'static Rule,
    pub cause: String,
    /// What the program does, to follow its name.
    pub text: String,
    /// The status of a process that did this by exiting.
    pub at_exit: Option<i32>,
    /// Of a leak.
    pub size: Option<u64>,
    /// The different ways in which the run has made it.
    pub instances: BTreeSet<String>,
    /// The first is the one to blame.
    pub traces: Vec<Trace>,
}

pub struct Observation {
    pub main: End,
    pub check: Option<End>,
    pub decisions: Decisions,
    /// Whether the main program has used what is simulated.
    pub has_made_calls: bool,
    pub timeline: Vec<Moment>,
    pub state: Option<Picture>,
    pub stacks: Vec<StackCopy>,
    /// As [`Record`](super::Record) has these three.
    pub fault_traces: BTreeMap<usize, Vec<Trace>>,
    pub files: BTreeSet<String>,
    pub shortcoming: Option<String>,
    pub has_python: bool,
    /// The end of its output.
    pub said: String,
    pub mistakes: Vec<Mistake>,
    pub complaints: Vec<String>,
    pub warnings: Vec<String>,
    pub unsupported: Vec<String>,
}

impl Observation {
    /// Of a run that has made calls, and has nothing to show but how it has ended.
    pub fn bare(main: End, check: Option<End>, decisions: Decisions) -> Self {
        Self {
            main,
            check,
            decisions,
            has_made_calls: true,
            timeline: Vec::new(),
            state: None,
            stacks: Vec::new(),
            fault_traces: BTreeMap::new(),
            files: BTreeSet::new(),
            shortcoming: None,
            has_python: false,
            said: String::new(),
            mistakes: Vec::new(),
            complaints: Vec::new(),
            warnings: Vec::new(),
            unsupported: Vec::new(),
        }
    }

    /// Whether it has run into a limit. A deadlock is known at once.
    pub fn hangs(&self) -> bool {
        matches!(&self.main, End::Stopped(stop) if !matches!(stop, Stop::Deadlock(_)))
    }

    /// Those in the paths of what it has used.
    pub fn names(&self) -> BTreeSet<String> {
        self.decisions
            .objects
            .iter()
            .flat_map(|path| names_in(path))
            .map(String::from)
            .collect()
    }

    /// The reasons for which its ending says nothing about the program.
    pub fn gaps(&self) -> Vec<Gap> {
        let mut gaps: Vec<Gap> = self
            .unsupported
            .iter()
            .cloned()
            .map(Gap::Unsupported)
            .collect();
        for end in self.check.iter().chain([&self.main]) {
            match end {
                End::Stopped(Stop::Flood) => {
                    gaps.push(Gap::Limit(Limit::OutputMebibytes(OUTPUT_LEN_MAX >> 20)))
                }
                End::Stopped(Stop::TooManyTasks) => gaps.push(Gap::Limit(Limit::Tasks(TASKS_MAX))),
                _ => {}
            }
        }
        gaps
    }
}
