//! The reasons for which a run is incomplete.

use std::fmt;

use indicatif::HumanCount;
use serde::{Deserialize, Serialize};

use super::words::{counted, percent};

/// The kind of a reason in [`Run::incomplete`](super::Run::incomplete).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum IncompleteKind {
    /// The machine lacks something, or has reached a limit of its own.
    NotReady,
    /// No case was judged.
    NothingJudged,
    /// Fewer cases were judged than were required.
    TooLittleJudged,
    /// No fault could be tried: the program has no call at which one applies, or it fails even without faults.
    NothingExplored,
    /// The oracle or a stand-in cannot handle a case.
    Unsupported,
    /// A violation, or a program's run, did not happen again.
    DoesNotReplay,
    /// A safety limit of understudy was reached.
    Limit,
    /// A signal ended the run.
    Interrupted,
    /// A shard of the search was not given.
    MissingShards,
    /// The result does not say, or its kind is newer than this release.
    #[serde(other)]
    Unknown,
}

/// Something that a run should have judged, and has not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Gap {
    Interrupted {
        work: String,
        signal: i32,
    },
    /// With the remedy.
    NotReady(String),
    Limit(Limit),
    /// The oracle or a stand-in says what it cannot handle.
    Unsupported(String),
    DoesNotReplay {
        rule: String,
        cause: String,
        count: u64,
    },
    DoesNotRepeat,
    ScheduleIsStale,
    NoCall {
        callee: String,
    },
    NoFaultSite,
    /// The program has left out what the suite is there to judge.
    Shortcoming(String),
    /// Faults are limited to these paths, and none could strike there.
    NoFaultSiteIn(Vec<String>),
    FailsWithoutFaults,
    NothingJudged(Unjudged),
    TooFewJudged {
        judged: u64,
        required: u64,
    },
    TooSmallShareJudged {
        judged: u64,
        of: u64,
        required_permille: u64,
    },
    MissingShards {
        shown: Vec<u32>,
        more: usize,
        of: u32,
        has_strangers: bool,
    },
}

/// What became of the cases of a run that judged none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Unjudged {
    NoRun,
    NoCase,
    Skipped,
    Refused,
    Undecided,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Limit {
    /// The subject has died or hung on each of this many cases.
    Silence(u64),
    Hangs(u64),
    Crashes(u64),
    Schedules(usize),
    Differences(usize),
    OutputMebibytes(u64),
    Tasks(usize),
    StepsPerInstruction(usize),
}

impl Gap {
    pub fn interrupted(work: &str, signal: i32) -> Self {
        Self::Interrupted {
            work: work.into(),
            signal,
        }
    }

    pub fn kind(&self) -> IncompleteKind {
        match self {
            Self::Interrupted { .. } => IncompleteKind::Interrupted,
            Self::NotReady(_) => IncompleteKind::NotReady,
            Self::Limit(_) => IncompleteKind::Limit,
            Self::Unsupported(_) => IncompleteKind::Unsupported,
            Self::DoesNotReplay { .. } | Self::DoesNotRepeat | Self::ScheduleIsStale => {
                IncompleteKind::DoesNotReplay
            }
            Self::NoCall { .. }
            | Self::Shortcoming(_)
            | Self::NoFaultSite
            | Self::NoFaultSiteIn(_)
            | Self::FailsWithoutFaults => IncompleteKind::NothingExplored,
            Self::NothingJudged(_) => IncompleteKind::NothingJudged,
            Self::TooFewJudged { .. } | Self::TooSmallShareJudged { .. } => {
                IncompleteKind::TooLittleJudged
            }
            Self::MissingShards { .. } => IncompleteKind::MissingShards,
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Interrupted { work, signal } => write!(out, "the {work} was interrupted by signal {signal}"),
            Self::NotReady(reason) | Self::Unsupported(reason) => out.write_str(reason),
            Self::Limit(limit) => limit.fmt(out),
            Self::DoesNotReplay { rule, cause, count } => write!(
                out,
                "{} broke the rule `{rule}` ({cause}), which did not happen again on a replay; \
                 the subject depends on earlier cases, on chance or on the time",
                counted(*count, "case")
            ),
            Self::DoesNotRepeat => out.write_str(
                "the program does not repeat itself: with the same faults it did something else. \
                 Runs share the real file system, so keep their files in $TMPDIR",
            ),
            Self::ScheduleIsStale => out.write_str(
                "the program no longer comes to the faults of this schedule; \
                 run it in the same folder and environment, or explore it again",
            ),
            Self::NoCall { callee } => write!(
                out,
                "the program made no call on {callee}, so nothing was judged; `run --trace` shows what it does"
            ),
            Self::Shortcoming(what) => out.write_str(what),
            Self::NoFaultSite => {
                out.write_str("none of the faults could strike at any call of the program; give other --faults")
            }
            Self::NoFaultSiteIn(paths) => write!(
                out,
                "none of the faults could strike at or below {}; give --faults-in a cgroup that the program uses",
                paths.join(" or ")
            ),
            Self::FailsWithoutFaults => {
                out.write_str("the program fails with no fault at all, so no fault was tried; make that run succeed (with several tasks, it may be a race)")
            }
            Self::NothingJudged(unjudged) => unjudged.fmt(out),
            Self::TooFewJudged { judged, required } => write!(
                out,
                "it judged {}, and --min-judged requires {}",
                counted(*judged, "case"),
                HumanCount(*required)
            ),
            Self::TooSmallShareJudged { judged, of, required_permille } => write!(
                out,
                "it judged {} of its cases, and --min-judged requires {}",
                percent(*judged, *of),
                percent(*required_permille, 1000)
            ),
            Self::MissingShards { shown, more, of, has_strangers } => {
                let noun = if shown.len() == 1 { "shard" } else { "shards" };
                let names: Vec<String> = shown.iter().map(|index| format!("{index}/{of}")).collect();
                write!(out, "missing {noun} {}", names.join(", "))?;
                if *more > 0 {
                    write!(out, " and {more} more")?;
                }
                if *has_strangers {
                    out.write_str("; the other shards that were given had other options, or another program")?;
                }
                Ok(())
            }
        }
    }
}

impl fmt::Display for Unjudged {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::NoRun => "the result has no run, so nothing was judged",
            Self::NoCase => "the input has no case, so nothing was judged",
            Self::Skipped => {
                "every case was skipped, so nothing was judged; choose another subject or input"
            }
            Self::Refused => "the subject refused every case, so there was nothing to judge",
            Self::Undecided => {
                "the subject was unsure of every case that it answered, so nothing was judged"
            }
        })
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Silence(cases) => write!(
                out,
                "stopped after {cases} cases, because the subject has answered none"
            ),
            Self::Hangs(count) => write!(
                out,
                "stopped at the limit of {count} hangs; fix the hang, or raise --timeout if the subject is only slow"
            ),
            Self::Crashes(count) => write!(
                out,
                "stopped at the limit of {count} crashes; fix the crash to see the rest"
            ),
            Self::Schedules(count) => write!(
                out,
                "stopped at the limit of {count} schedules; give fewer --faults, or a lower --depth"
            ),
            Self::StepsPerInstruction(count) => write!(
                out,
                "a function's paths did not settle within the limit of {count} steps for each instruction"
            ),
            Self::Differences(count) => {
                write!(out, "stopped at the limit of {count} kinds of difference")
            }
            Self::OutputMebibytes(len) => write!(
                out,
                "a run has written more than the limit of {len} MiB; send the program's output to a file"
            ),
            Self::Tasks(count) => write!(
                out,
                "a run has reached the limit of {count} processes and threads; have the program start fewer"
            ),
        }
    }
}
