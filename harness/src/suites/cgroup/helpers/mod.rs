//! Libraries of cgroup helpers, called with generated scripts and faults, and held to a contract.

mod driver;
pub mod generate;
pub mod library;
pub mod reference;
pub mod slurm;
mod slurm_defects;
mod system_calls;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use understudy_model::cgroup::cause::{Cause, Situation};
use understudy_model::cgroup::contract::{self, Circumstances, Function, Returned, Truth};
use understudy_model::cgroup::system::{Entry, Event, Operation};
use understudy_model::cgroup::{Birth, Cgroupfs, INIT, Kernel, Layout, Pid, TaskState, World};
use understudy_model::machine::scheduler::Replay;
use understudy_model::machine::{Choice, Chooser};
use understudy_model::{Fault, Violation};

use crate::engine::Description;
use crate::engine::program::{fault_named, timeline};
use crate::engine::rules::{CRASH, HANG};
use crate::error::{Error, Result};
use crate::report::{Line, Moment, Picture};
use system_calls::SystemCall;

/// Two processes outside the cgroup, and one that has gone. Members come after them.
pub const OUTSIDE: [Pid; 2] = [4_100_001, 4_100_002];
pub const GONE: Pid = 4_100_003;
pub const FIRST_MEMBER: Pid = 4_101_000;
/// Enough for a list of more than a page.
pub const MEMBERS_MAX: u16 = 600;
const CALLS_MAX: usize = 100;

/// What the path that the helpers are given leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Target {
    /// A cgroup with this many processes.
    Cgroup(u16),
    Nothing,
    File,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Script {
    pub kernel: Kernel,
    /// Under v1 and hybrid, the cgroup is in the `pids` hierarchy.
    pub layout: Layout,
    pub target: Target,
    pub calls: Vec<Function>,
    pub faults: Vec<Choice>,
}

/// How a call has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Returned(Returned),
    Crashed(i32),
    Hung,
}

/// What a library did with a script.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Performance {
    calls: Vec<(Outcome, Circumstances)>,
    /// For each of the calls. Reads in a row that end alike count as one.
    system_calls: Vec<Vec<SystemCall>>,
    timeline: Vec<Moment>,
}

impl Script {
    pub fn check(&self) -> Result<()> {
        let is_plain = |text: &str| {
            (1..32).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
        };
        let is_sound = |call: &Function| {
            call.pids().len() <= 16
                && call.pids().iter().all(|pid| *pid >= OUTSIDE[0])
                && !matches!(call, Function::SetText(text) if !is_plain(text))
        };
        if matches!(self.target, Target::Cgroup(members) if members > MEMBERS_MAX)
            || self.calls.len() > CALLS_MAX
            || !self.calls.iter().all(is_sound)
        {
            return Err(Error::new(format!(
                "a script has at most {MEMBERS_MAX} members and {CALLS_MAX} calls, each with a short word or at most 16 pids from {}",
                OUTSIDE[0]
            )));
        }
        self.faults
            .iter()
            .try_for_each(|choice| fault_named::<super::Machine>(choice.fault.name()).map(drop))
    }

    /// From the mount point.
    pub fn path(&self) -> PathBuf {
        Path::new(if self.layout == Layout::V2 {
            ""
        } else {
            "pids"
        })
        .join(if self.target == Target::File {
            "cgroup.procs"
        } else {
            "job"
        })
    }

    pub fn chooser(&self) -> Chooser {
        Chooser::new(Replay::new(self.faults.clone()))
    }

    pub fn initial_state(&self) -> Cgroupfs {
        type Known = std::sync::Mutex<Vec<((Kernel, Layout, Target), Cgroupfs)>>;
        static KNOWN: LazyLock<Known> = LazyLock::new(Known::default);
        let (key, mut known) = (
            (self.kernel, self.layout, self.target),
            KNOWN.lock().expect("nothing panics with it"),
        );
        let position = known
            .iter()
            .position(|(other, _)| *other == key)
            .unwrap_or_else(|| {
                known.push((key, self.build_state().expect("a new hierarchy allows it")));
                known.len() - 1
            });
        known[position].1.clone()
    }

    fn build_state(&self) -> Result<Cgroupfs, understudy_model::cgroup::Refusal> {
        let mut fs = Cgroupfs::new(World::default().kernel(self.kernel).layout(self.layout));
        let make = |fs: &mut Cgroupfs, child| {
            fs.give_birth(Birth {
                parent: INIT,
                child,
                is_thread: false,
                into: None,
            })
        };
        OUTSIDE
            .into_iter()
            .try_for_each(|pid| make(&mut fs, pid).map(drop))?;
        if self.layout == Layout::V2 {
            fs.write("cgroup.subtree_control", "+pids")?;
        }
        if let Target::Cgroup(members) = self.target {
            fs.mkdir(self.path())?;
            for pid in (FIRST_MEMBER..).take(members.into()) {
                make(&mut fs, pid)
                    .and_then(|_| fs.write(self.path().join("cgroup.procs"), pid.to_string()))?;
            }
        }
        Ok(fs)
    }

    /// From a journal in which each call that has returned is followed by `note STATUS VALUE…`.
    pub fn performance(&self, entries: &[Entry], otherwise: Outcome) -> Performance {
        let is_note = |entry: &Entry| matches!(entry.event, Event::Note(_));
        let (path, mut state, mut is_disturbed) = (self.path(), &self.initial_state(), false);
        let (mut calls, mut shown) = (Vec::new(), Vec::new());
        let mut system_calls = Vec::new();
        for (function, during) in self
            .calls
            .iter()
            .zip(entries.split_inclusive(is_note).chain([&[][..]]))
        {
            let (note, during) = during
                .split_last()
                .filter(|(last, _)| is_note(last))
                .map_or((None, during), |(note, rest)| (Some(note), rest));
            let truth = |fs: &Cgroupfs| {
                let exists = fs.metadata(&path).is_ok_and(|found| found.is_dir);
                Truth {
                    exists,
                    members: fs.members(&path).into_iter().filter(|_| exists).collect(),
                    alive: function
                        .pids()
                        .iter()
                        .copied()
                        .filter(|pid| fs.task_state(*pid) == Some(TaskState::Running))
                        .collect(),
                    limit: fs.clone().read_to_string(path.join("pids.max")).ok(),
                }
            };
            // A library that reads a byte at a time makes thousands of calls that change nothing.
            let steps = during.chunk_by(|a, b| {
                a.event == Event::Call(Operation::Read) && (&a.what, a.errno) == (&b.what, b.errno)
            });
            system_calls.push(
                steps
                    .clone()
                    .filter_map(|run| SystemCall::of(&run[0]))
                    .collect(),
            );
            let states = [state]
                .into_iter()
                .chain(steps.flat_map(|run| run.last()?.after.as_ref()));
            let can_be_retried = |entry: &Entry| {
                matches!(
                    entry.event,
                    Event::Call(_) | Event::Fault(Fault::Eintr | Fault::ShortRead)
                )
            };
            is_disturbed |= !during.iter().all(can_be_retried);
            let around = Circumstances {
                truths: states.clone().map(truth).collect(),
                errnos: during.iter().filter_map(|entry| entry.errno).collect(),
                is_disturbed,
            };
            state = states.last().unwrap_or(state);
            shown.extend_from_slice(during);
            let Some(
                note @ Entry {
                    event: Event::Note(report),
                    ..
                },
            ) = note
            else {
                calls.push((otherwise, around));
                break;
            };
            let mut words = report.split(' ');
            let returned = Returned {
                status: words
                    .next()
                    .and_then(|word| word.parse().ok())
                    .unwrap_or(i64::MIN),
                values: words.flat_map(str::parse).collect(),
            };
            shown.push(Entry {
                actor: Some("caller".into()),
                what: function.name().into(),
                result: format!("returns {}", returned.status),
                ..note.clone()
            });
            calls.push((Outcome::Returned(returned), around));
        }
        Performance {
            calls,
            system_calls,
            timeline: timeline::of(&shown),
        }
    }

    /// Each with the position of its call.
    pub fn judge(&self, performance: &Performance) -> Vec<(usize, Violation<Cause>)> {
        let verdicts =
            self.calls
                .iter()
                .zip(&performance.calls)
                .map(|(function, (outcome, around))| {
                    let after = around.situation();
                    match outcome {
                        Outcome::Returned(returned) => contract::judge(function, returned, around),
                        Outcome::Crashed(_) => {
                            vec![CRASH.broken(Cause::In(function.name(), after))]
                        }
                        Outcome::Hung => {
                            vec![HANG.broken(Cause::In(function.name(), Situation::Any))]
                        }
                    }
                });
        verdicts
            .enumerate()
            .flat_map(|(index, all)| all.into_iter().map(move |one| (index, one)))
            .collect()
    }

    pub fn features(&self, performance: &Performance, features: &mut crate::engine::Features) {
        features.add_transitions(self.calls.iter().zip(&performance.calls).map(
            |(function, (outcome, around))| {
                let succeeds = if let Outcome::Returned(returned) = outcome {
                    Some(returned.status == 0)
                } else {
                    None
                };
                (
                    function.name(),
                    succeeds,
                    around.errnos.last(),
                    around.is_disturbed,
                )
            },
        ));
    }

    pub fn listing(&self, label: Option<(usize, String)>) -> Picture {
        let start = match self.target {
            Target::Cgroup(members) => {
                format!("a cgroup with {members} of the processes from {FIRST_MEMBER}")
            }
            Target::Nothing => "missing".into(),
            Target::File => "an interface file".into(),
        };
        let mut lines = vec![Line::new(format!(
            "/* kernel {}, layout {}: /{} is {start} */",
            self.kernel,
            self.layout,
            self.path().display()
        ))];
        lines.extend(self.calls.iter().enumerate().map(|(index, function)| {
            let arguments = arguments(function).into_iter().map(|word| {
                if word == GONE.to_string() {
                    format!("{word} /* gone */")
                } else {
                    word
                }
            });
            let label = label
                .clone()
                .filter(|(at, _)| *at == index)
                .map(|(_, label)| label);
            Line {
                text: format!(
                    "{}({})",
                    function.name(),
                    Vec::from_iter(arguments).join(", ")
                ),
                label,
            }
        }));
        Picture::Listing { lines }
    }

    pub fn describe(&self, performance: &Performance, violation: &Violation<Cause>) -> Description {
        let at = self
            .judge(performance)
            .iter()
            .find(|(_, other)| other == violation)
            .map_or(0, |(at, _)| *at);
        let label = match (&performance.calls[at], &self.calls[at]) {
            ((Outcome::Crashed(0), _), _) => "ends the process".into(),
            ((Outcome::Crashed(signal), _), _) => {
                format!(
                    "is killed by {}",
                    signal_hook::low_level::signal_name(*signal).unwrap_or("a signal")
                )
            }
            ((Outcome::Hung, _), _) => "never returns".into(),
            ((Outcome::Returned(returned), around), Function::GetPids) if returned.status == 0 => {
                format!(
                    "gives {} pids for {} processes",
                    returned.values.len(),
                    around.truths[0].members.len()
                )
            }
            ((Outcome::Returned(returned), _), _) => format!("returns {}", returned.status),
        };
        Description {
            summary: match performance.calls[at].0 {
                Outcome::Crashed(_) => format!("crashes in `{}`", self.calls[at].name()),
                Outcome::Hung => format!("hangs in `{}`", self.calls[at].name()),
                Outcome::Returned(_) => {
                    format!("in `{}`: {}", self.calls[at].name(), violation.rule.summary)
                }
            },
            pictures: vec![
                self.listing(Some((at, label))),
                super::tree::picture(&self.initial_state(), "at the start"),
                Picture::Timeline {
                    moments: performance.timeline.clone(),
                },
            ],
            notes: Vec::new(),
        }
    }
}

pub fn arguments(function: &Function) -> Vec<String> {
    match function {
        Function::SetText(text) => vec![text.clone()],
        Function::SetNumber(number) => vec![number.to_string()],
        _ => function.pids().iter().map(ToString::to_string).collect(),
    }
}
